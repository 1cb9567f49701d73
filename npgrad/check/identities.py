"""The elementary checks from which those of layers, distributions and policies are built."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from npgrad.base.types import Array
from npgrad.check.gradients import check_jacobian
from npgrad.check.report import CheckReport, CheckRow, create_verdict_report

Checks = Mapping[str, Callable[[], CheckReport]]

# A policy has dozens of identities, so each uses random directions from a lower number of entries.
MAX_ENTRIES = 40
# The round-off between two float64 computations of one array, relative to its largest entry. It
# allows cancellation to cost 7 of the 16 digits.
RELATIVE_TOLERANCE = 1e-9
PERTURBATION_STD = 0.5  # large enough to expose a missing term, too small to saturate tanh


def run_checks(checks: Checks) -> CheckReport:
    """Run `checks` and combine their reports by name. A check that raises gets a failing row."""
    reports = {}
    for name, check in checks.items():
        try:
            reports[name] = check()
        except Exception as error:
            cause = f"raises {type(error).__name__}: {error}".removesuffix(": ")
            reports[name] = create_verdict_report("fail", cause)
    return CheckReport.combine(reports)


def check_close(
    actual: Array, expected: Array, cause: str, tolerance: float | None = None, scale: float = 0.0
) -> CheckReport:
    """Check that |actual − expected| ≤ `tolerance` in every entry, and fail with `cause` if not.

    The default tolerance is RELATIVE_TOLERANCE · max|expected|. The resolution is relative to
    max(max|expected|, `scale`), so pass `scale` if `expected` is small by cancellation.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        return create_verdict_report("fail", f"wrong shape: {actual.shape}, not {expected.shape}")
    max_entry = float(abs(expected).max())
    if tolerance is None:
        tolerance = RELATIVE_TOLERANCE * max_entry
    error = abs(actual - expected)
    index = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
    row = CheckRow("x", "pass", index, float(actual[index]), float(expected[index]), tolerance)
    if scale := max(max_entry, scale):
        row = replace(row, resolution=2 * tolerance / scale)
    if not error[index] <= tolerance:
        row = replace(row, verdict="fail", cause=cause)
    return CheckReport((row,))


def check_line_derivative(
    line: Callable[[float], Array | float], actual: Array | float
) -> CheckReport:
    """Check that `actual` is the derivative at 0 of `line`, which varies on a scale of about 1."""
    # The steps are proportional to x, so shift the point to x = 1.
    return check_jacobian(lambda x: line(x - 1), actual, 1.0)


def check_curvature(line: Callable[[float], Array | float], actual: Array | float) -> CheckReport:
    """Check that `actual` is the second derivative at 0 of f = `line`, where f(0) = 0.

    With E(s) = f(s) + f(−s), 8·E(√t / 2) − E(√t) = f″(0)·t + O(t²), which turns the second
    derivative into a first one. The weights cancel a term in |s|³, such as a Laplace KL has.
    """

    def transform_line(t: float) -> Array | float:
        s = abs(t) ** 0.5
        return math.copysign(1, t) * (8 * (line(s / 2) + line(-s / 2)) - line(s) - line(-s))

    return check_line_derivative(transform_line, actual)


def perturb_blocks(blocks: Mapping[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    """Return `blocks` plus noise, because initial zeros and ones would conceal a missing term.

    A matrix's noise has standard deviation PERTURBATION_STD / √fan_in, so that the variance of its
    outputs does not grow with its number of inputs.
    """
    perturbed = {}
    for name, block in blocks.items():
        fan_in = len(block) if block.ndim > 1 else 1
        perturbed[name] = block + rng.normal(0, PERTURBATION_STD / fan_in**0.5, block.shape)
    return perturbed
