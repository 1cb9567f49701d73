"""Option values that change linearly during a run."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from npgrad.base.errors import InputError
from npgrad.base.kinds import Integer, Kind, Real

Number = TypeVar("Number")


@dataclass(frozen=True, repr=False)
class Schedule:
    """A linear change from `first` to `last`, over `steps` steps or else over the whole run."""

    first: float
    last: float
    steps: int | None = None

    def get_value(self, steps: int, total_steps: int) -> float:
        """Return the value after `steps` steps of a run of `total_steps`."""
        fraction = min(steps / (self.steps or total_steps), 1)
        value = (1 - fraction) * self.first + fraction * self.last
        return round(value) if isinstance(self.last, int) else value

    def __repr__(self) -> str:
        return f"{self.first}..{self.last}" + (f"@{self.steps}" if self.steps else "")


class Schedulable(Generic[Number]):
    """The annotation of a field that a method reads as a number, but that accepts a schedule."""

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> Number: ...
        def __set__(self, instance: object, value: Number | str | None) -> None: ...


class Scheduled(Kind):
    """A number, or a Schedule of such numbers: 0.1..0.001, or 0.1..0.001@2e5."""

    def __init__(self, number_kind: Real | Integer) -> None:
        self.number_kind, self.allowed = number_kind, f"{number_kind.allowed}, or a schedule"

    def parse(self, value: Any) -> float | Schedule:
        string = str(value)
        if not re.search(r"\.\.|…|@", string):
            return self.number_kind.parse(value)
        match = re.fullmatch(r"([^@]+)\.\.([^@]+)(?:@(.+))?", string)
        # A third dot could belong to either number: 1...5 might end at 5 or at 0.5.
        if not match or len(re.findall(r"(?=\.\.)", string)) > 1:
            raise InputError(
                "a schedule is FIRST..LAST or FIRST..LAST@STEPS, with exactly two dots between "
                "its two numbers"
            )
        first, last = self.number_kind.parse(match[1]), self.number_kind.parse(match[2])
        return Schedule(first, last, Integer(1).parse(match[3]) if match[3] else None)
