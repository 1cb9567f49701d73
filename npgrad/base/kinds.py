"""The types of option values, parsed from Python values or from command-line strings."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any


class Kind:
    """A set of values. `allowed` describes it; `parse` returns a member or raises ValueError."""

    allowed: str

    def parse(self, value: Any) -> Any:
        raise NotImplementedError


class Integer(Kind):
    """An integer, also written 1e5, 100_000 or 100,000."""

    def __init__(self, low: int, high: int = 10**18) -> None:
        self.low, self.high = low, high
        bounds = f"≥ {low}" if high == 10**18 else f"from {low} to {high:,}"
        self.allowed = f"an integer {bounds}"

    def parse(self, value: Any) -> int:
        digits = re.sub(r"(?<=\d),(?=\d{3}\b)", "", str(value))  # remove thousands separators
        number = Decimal(digits)  # exact, where a float would round a large seed
        if not self.low <= number <= self.high or number != int(number):
            raise ValueError
        return int(number)


class Real(Kind):
    """A finite number in an interval, whose `ends` are written as in mathematics: "(]"."""

    def __init__(self, low: float = -math.inf, high: float = math.inf, ends: str = "()") -> None:
        self.low, self.high, self.ends = low, high, ends
        self.allowed = "a number"
        if high < math.inf:
            self.allowed += f" in {ends[0]}{low:g}, {high:g}{ends[1]}"
        elif low > -math.inf:
            self.allowed += f" {'≥' if ends[0] == '[' else '>'} {low:g}"

    def parse(self, value: Any) -> float:
        number = float(str(value))
        is_above_low = number >= self.low if self.ends[0] == "[" else number > self.low
        is_below_high = number <= self.high if self.ends[1] == "]" else number < self.high
        if not (is_above_low and is_below_high):
            raise ValueError
        return number


class Choice(Kind):
    """One of `names`, case-insensitively."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self.allowed = "one of " + ", ".join(self.names)

    def parse(self, value: Any) -> Any:
        name = value.__name__ if isinstance(value, type) else str(value)  # np.float32 is "float32"
        return self.names[self.names.index(name.strip().lower().replace("-", "_"))]


class Flag(Kind):
    """True or false."""

    allowed = "true or false"

    def parse(self, value: Any) -> bool:
        literals = ("false", "true", "no", "yes", "off", "on", "0", "1")
        return literals.index(str(value).strip().lower()) % 2 == 1


class Widths(Kind):
    """The widths of hidden layers: (64, 64), 64 or "64,64". Empty or "none" is no layer."""

    allowed = "widths like 64,64, each up to 100000, or () for no layer"

    def parse(self, value: Any) -> tuple[int, ...]:
        if isinstance(value, str):
            value = re.findall(r"[^\s,x()\[\]]+", value.lower().removeprefix("none"))
        widths = value if isinstance(value, Iterable) else [value]
        return tuple(Integer(1, 100_000).parse(width) for width in widths)


class Names(Kind):
    """A tuple of names: ["cost", "is_success"] or "cost,is_success"."""

    allowed = "names like cost,is_success"

    def parse(self, value: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            value = [] if value.lower() == "none" else re.findall(r"[^\s,]+", value)
        if not (isinstance(value, Iterable) and all(isinstance(name, str) for name in value)):
            raise ValueError
        return tuple(dict.fromkeys(value))


POSITIVE = Real(0)
NON_NEGATIVE = Real(0, ends="[)")
FRACTION = Real(0, 1, "[]")


def format_option_value(value: Any) -> str:
    """Return an option's value as it is written on the command line."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "none"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    name = getattr(value, "name", None)  # algorithms and critics have a `name`
    return name if isinstance(name, str) else str(getattr(value, "__name__", value))
