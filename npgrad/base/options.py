"""Options: dataclass fields with a range and a help string, for Python, flags and the docs."""

import copy
import dataclasses
import difflib
import inspect
import textwrap
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeVar

from npgrad.base.errors import InputError
from npgrad.base.kinds import Kind, format_option_value
from npgrad.base.schedules import Schedule

T = TypeVar("T")
Self = TypeVar("Self", bound="Options")


class Declaration(NamedTuple):
    """An option's default, the values that it accepts, and its help string."""

    default: Any
    kind: Kind
    help: str


def option(default: Any, kind: Kind, help: str) -> Any:
    """Declare a dataclass field as an option.

    Parameters
    ----------
    default
        The value when none is passed. If it is None, the option also accepts None.
    kind : Kind
        The values that the option accepts, such as `npgrad.base.kinds.POSITIVE`.
    help : str
        Its meaning, in a few words.

    Returns
    -------
    dataclasses.Field
    """
    return dataclasses.field(default=default, metadata={"option": Declaration(default, kind, help)})


def defer_option(default: Any, kind: Kind, help: str) -> Any:
    """Declare an option that stays None until a preset, the spaces or `default` resolves it.

    The field is annotated with its resolved type, which is what every method reads.
    """
    return dataclasses.field(default=None, metadata={"option": Declaration(default, kind, help)})


def parse_value(name: str, kind: Kind, value: Any) -> Any:
    """Return `value` as `kind` parses it, or raise an InputError that names the option."""
    try:
        return kind.parse(value)
    except (InputError, ValueError, ArithmeticError) as error:
        reason = f"; {error}" if isinstance(error, InputError) else ""
        raise InputError(f"{name} must be {kind.allowed}, not {value!r}{reason}") from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen dataclass that validates its option fields, and parses those passed as strings."""

    name: ClassVar[str] = ""
    defaults: ClassVar[Mapping[str, Any]] = {}  # a subclass's overrides of declared defaults

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):  # a run stores only the fields, and is resumed from them
            raise InputError(f"{cls.__name__} takes its settings as dataclass fields, not __init__")
        # With an inherited name, a custom algorithm would be saved and resumed as its base class.
        cls.name = vars(cls).get("name", cls.__name__)
        cls.defaults = dict(ChainMap(*(vars(base).get("defaults", {}) for base in cls.__mro__)))

    def __post_init__(self) -> None:
        for name, declaration in get_declarations(type(self)).items():
            value, is_optional = getattr(self, name), getattr(type(self), name) is None
            if value is None and is_optional:
                continue
            try:
                value = parse_value(name, declaration.kind, value)
            except InputError:
                if not (is_optional and str(value).lower() == "none"):
                    raise
                value = None
            object.__setattr__(self, name, value)

    @classmethod
    def get_option_names(cls) -> list[str]:
        """Return the keywords that the constructor accepts."""
        return [field.name for field in dataclasses.fields(cls) if field.init]

    @classmethod
    def from_keywords(cls: type[Self], keywords: Mapping[str, Any]) -> Self:
        """Return the `filled` instance for a user's keywords, which may include unknown ones."""
        require_known(keywords, cls.get_option_names())
        return cls(**keywords).filled()

    def values(self) -> dict[str, Any]:
        """Return every option by name. Those that are None are left to `train`."""
        return {name: getattr(self, name) for name in self.get_option_names()}

    def filled(self: Self) -> Self:
        """Return a copy with each None at its default, and each schedule at its first value."""
        resolved = self.with_defaults()
        return resolved.with_values({name: x.first for name, x in resolved.get_schedules().items()})

    def with_defaults(self: Self, **overrides: Any) -> Self:
        """Return a copy in which each None is replaced by its override, or else its default."""
        declared = {name: x.default for name, x in get_declarations(type(self)).items()}
        defaults = ChainMap(overrides, dict(self.defaults), declared)
        unset_names = [name for name, value in self.values().items() if value is None]
        return dataclasses.replace(self, **{name: defaults.get(name) for name in unset_names})

    def with_values(self: Self, values: Mapping[str, Any]) -> Self:
        """Return a copy with these valid values. Unlike `replace`, it validates no option."""
        result = copy.copy(self)
        vars(result).update(values)
        return result

    def get_schedules(self) -> dict[str, Schedule]:
        """Return the options whose value is a schedule."""
        return {name: x for name, x in self.values().items() if isinstance(x, Schedule)}

    def get_inactive_options(self) -> dict[str, str]:
        """Return the options that have no effect because of other options, each with the reason."""
        return {}

    def require_resolved(self, *names: str) -> None:
        """Raise InputError if one of these options, or else any, is still None or a schedule."""
        declared = get_declarations(type(self))
        for name in names or declared:
            value = getattr(self, name)
            if isinstance(value, Schedule) or (
                value is None and declared[name].default is not None
            ):
                raise InputError(
                    f"{name} is unresolved ({value}); outside train, call .filled() first"
                )


def _collect_declarations(cls: type[Options]) -> dict[str, Declaration]:
    """Return a class's options by name. A field with a new default keeps its base class's kind."""
    if any(isinstance(value, dataclasses.Field) for value in vars(cls).values()):
        raise InputError(f"{cls.name} declares options, so it needs @dataclass(frozen=True)")
    return {
        field.name: field.metadata["option"]
        for base in reversed(cls.__mro__)
        if dataclasses.is_dataclass(base)
        for field in dataclasses.fields(base)
        if "option" in field.metadata
    }


get_declarations: Callable[[Any], dict[str, Declaration]] = cache(_collect_declarations)


def require_known(keywords: Collection[str], names: Collection[str]) -> None:
    """Raise InputError for a keyword that is not in `names`, and suggest the closest name."""
    if unknown := set(keywords) - set(names):
        matches = difflib.get_close_matches(name := min(unknown), names, n=1, cutoff=0.75)
        hint = f"did you mean {matches[0]}?\nThe" if matches else "the"
        raise InputError(f"unknown option {name!r}; {hint} options are {', '.join(sorted(names))}")


def document_options(*option_classes: type[Options]) -> Callable[[T], T]:
    """Return a decorator that replaces {options} in a docstring by the classes' options.

    Without `option_classes`, those of the decorated class are listed. With them, the options are
    also added to the decorated function's signature, for `help` and for completion.
    """

    def insert_options(documented: Any) -> Any:
        entries = []
        for cls in option_classes or [documented]:
            for name, (default, kind, meaning) in get_declarations(cls).items():
                default = cls.defaults.get(name, default)
                suffix = "" if default is None else f", default {format_option_value(default)}"
                sentence = textwrap.fill(f"{meaning[0].upper()}{meaning[1:]}.", 92)
                entries.append(
                    f"{name} : {kind.allowed}{suffix}\n{textwrap.indent(sentence, '    ')}"
                )
        docstring = inspect.cleandoc(documented.__doc__ or "")
        documented.__doc__ = docstring.replace("{options}", "\n".join(entries))
        if option_classes:
            signature = inspect.signature(documented)
            *explicit, variadic = signature.parameters.values()
            names = [name for cls in option_classes for name in get_declarations(cls)]
            added = [inspect.Parameter(name, variadic.KEYWORD_ONLY, default=None) for name in names]
            documented.__signature__ = signature.replace(parameters=[*explicit, *added, variadic])
        return documented

    return insert_options
