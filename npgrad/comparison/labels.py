"""Display names of methods. A method's full label is only a key, and is never parsed."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

MAX_NAME_LENGTH = 36  # in characters; a longer name has its settings replaced by a number

Setting = tuple[str, str]  # an option's name and its value, both as the user typed them


class MethodName(NamedTuple):
    """The parts of a method's name.

    `base` is the SPEC's algorithm, which may be empty, or the user's label if `is_custom`.
    `number` is the method's position in the comparison, counted from 1, or 0 if it is not shown.
    """

    base: str
    settings: tuple[Setting, ...] = ()
    is_custom: bool = False
    number: int = 0

    @property
    def suffix(self) -> str:
        """The text that follows `base`, such as " #2"."""
        return f" #{self.number}" if self.number else ""

    def with_settings(self, settings: Mapping[str, str]) -> "MethodName":
        """Return the name with `settings` appended."""
        return self._replace(settings=(*self.settings, *settings.items()))

    def __str__(self) -> str:
        return ":".join(filter(None, [self.base + self.suffix, *map("=".join, self.settings)]))


class DisplayNames(NamedTuple):
    """Each method's abbreviated name by its label, and the settings that these names omit."""

    names: dict[str, MethodName]
    omitted: list[MethodName]


def abbreviate_names(full_names: Mapping[str, MethodName]) -> DisplayNames:
    """Omit the settings that all SPECs of an algorithm share, and number what remains ambiguous."""
    names, omitted = dict(full_names), []
    groups: dict[str, list[str]] = {}
    for label, name in full_names.items():
        if name.base and not name.is_custom:
            groups.setdefault(name.base, []).append(label)
    for algorithm, labels in groups.items():
        first = full_names[labels[0]]
        shared = tuple(
            setting
            for setting in first.settings
            if all(setting in full_names[label].settings for label in labels)
        )
        if shared and (len(labels) > 1 or len(str(first)) > MAX_NAME_LENGTH):
            omitted.append(MethodName(algorithm, shared))
            for label in labels:
                distinct = (item for item in full_names[label].settings if item not in shared)
                names[label] = MethodName(algorithm, tuple(distinct))

    use_counts = Counter(map(str, names.values()))
    for number, (label, name) in enumerate(names.items(), 1):
        is_too_long = bool(name.settings) and len(str(name)) > MAX_NAME_LENGTH
        if not name.is_custom and (use_counts[str(name)] > 1 or is_too_long):
            names[label] = MethodName(name.base or "method", number=number)
            if name.settings:
                omitted.append(names[label]._replace(settings=name.settings))
    return DisplayNames(names, omitted)
