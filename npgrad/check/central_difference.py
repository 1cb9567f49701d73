"""A gradient checker with a fixed step and a fixed tolerance.

By Taylor's theorem, the central difference (f(x + hv) − f(x − hv)) / 2h is the derivative of f
along v, plus a truncation error of order h². Rounding f to relative precision ε adds an error of
order ε·|f| / h. If x, f and its derivatives are of order 1, the sum is smallest near h = ε^(1/3).

For other scales no fixed h works, so adaptive/ calls `compute_differences` at many steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npgrad.base.errors import require_shape
from npgrad.base.types import Array

LineFunction = Callable[[float], Array]  # t ↦ f(x + t·v)

DEFAULT_STEP = 1e-5  # about ε^(1/3) in float64
DEFAULT_RELATIVE_TOLERANCE = 1e-6  # far above the error at DEFAULT_STEP, which is about 1e-10


class Differences(NamedTuple):
    """The finite differences of f at one step h along a direction v."""

    right: Array  # f(x + hv) − f(x)
    left: Array  # f(x − hv) − f(x)
    central: Array  # (right − left) / 2h, which approximates the directional derivative


def restrict_to_line(f: Callable[[Array], Any], x: Array, direction: Array) -> LineFunction:
    """Return t ↦ f(x + t·direction), whose derivative at t = 0 is the directional derivative."""
    return lambda t: np.asarray(f(x + t * direction))


def compute_differences(line: LineFunction, value_at_zero: Array, step: float) -> Differences:
    """Return the finite differences of `line` at t = 0, where its value is `value_at_zero`."""
    right = line(step) - value_at_zero
    left = line(-step) - value_at_zero
    return Differences(right, left, central=(right - left) / (2 * step))


def compute_absolute_error(analytic: Array, numerical: Array) -> Array:
    """Return |analytic − numerical|, with NaN replaced by infinity so that it never passes."""
    error = abs(analytic - numerical)
    return np.where(np.isnan(error), np.inf, error)


def check_with_fixed_step(
    f: Callable[[Array], Any],
    gradient: Array,
    x: Array,
    step: float = DEFAULT_STEP,
    tolerance: float = DEFAULT_RELATIVE_TOLERANCE,
) -> bool:
    """Return whether `gradient` matches the central differences of the scalar function `f` at `x`.

    Each entry may differ by `tolerance` times the largest entry of the numerical gradient.
    """
    x, gradient = np.asarray(x, float), np.asarray(gradient, float)
    require_shape("gradient", gradient, x.shape)
    value_at_x = np.asarray(f(x.copy()))
    numerical = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        direction = np.zeros_like(x)
        direction[index] = 1
        line = restrict_to_line(f, x, direction)
        numerical[index] = compute_differences(line, value_at_x, step).central
    max_error = compute_absolute_error(gradient, numerical).max()
    return bool(np.isfinite(max_error) and max_error <= tolerance * abs(numerical).max())
