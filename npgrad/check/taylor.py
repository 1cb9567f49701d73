"""The Taylor test: with correct derivatives, an expansion's remainder decreases at a known rate."""

from dataclasses import dataclass, field

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.derivative_comparison import MAX_RELATIVE_TOLERANCE
from npgrad.check.adaptive.flat_function import (
    Derivative,
    Probe,
    create_scalar_function,
)
from npgrad.check.function_caller import Function, Point
from npgrad.check.report import Verdict

SLOPE_TOLERANCE = 0.1  # a slope that is fitted at finite steps deviates slightly from its limit
FITTED_STEP_COUNT = 3  # few, so that higher-order terms do not bias the slope
MIN_REMAINDER_TO_ERROR_RATIO = 100  # a remainder is fitted only if it is known to 1%


@dataclass(frozen=True)
class TaylorReport:
    """The slope of log remainder against log step. True only for a pass."""

    verdict: Verdict
    slope: float | None  # None if the remainder never exceeds round-off
    order: int  # the minimum slope of a correct expansion
    steps: Array = field(repr=False, compare=False)  # (K,)
    remainders: Array = field(repr=False, compare=False)  # (K,)
    resolution: float  # the smallest relative error in gᵀv that is always detected

    def __bool__(self) -> bool:
        return self.verdict == "pass"


@np.errstate(all="ignore")
def taylor_test(
    f: Function, grad: Derivative, x: Point, *, hessian: Function | None = None, seed: int = 0
) -> TaylorReport:
    """Test that f(x + hv) − f(x) − h·gᵀv decreases as h², along a random direction v.

    Parameters
    ----------
    f, grad, x
        A scalar function, its gradient g and the point, as in `check_gradient`.
    hessian : callable, optional
        A function from a flat vector v (P,) to Hv (P,). Then ½h²·vᵀHv is subtracted as well, and
        the remainder must decrease as h³.
    seed : int
        Seeds v.

    Returns
    -------
    TaylorReport
        True only for a pass. It has the `verdict`, the `slope` of log remainder against log step,
        and the `order` that this slope must reach. `plot_check` plots it.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> report = npgrad.taylor_test(lambda x: np.exp(x).sum(), np.exp, np.array([0.5, -1.0]))
    >>> report.verdict, round(report.slope, 1)
    ('pass', 2.0)
    """
    function = create_scalar_function(f, x, grad is True)
    jacobian = function.compute_jacobian(grad)
    probe = Probe.sample(np.arange(len(function.x)), np.random.default_rng(seed))
    linear = probe.project(jacobian)[0]
    quadratic = probe.weights @ hessian(probe.weights.copy()) / 2 if hessian else 0.0
    order = 3 if hessian else 2
    estimate, line = function.differentiate(probe), function.restrict_to(probe)
    steps = estimate.steps

    # The larger of the two sides: on one of them, terms of different order could cancel.
    h = np.array([steps, -steps])
    changes = np.array([[line(t)[0] for t in side] for side in h]) - function.value
    remainders = abs(changes - linear * h - quadratic * h**2).max(axis=0)
    rounding = function.epsilon * abs(changes).max(axis=0)
    errors = estimate.noise + estimate.error_bound * steps + rounding
    is_accurate = np.isfinite(remainders) & (remainders > MIN_REMAINDER_TO_ERROR_RATIO * errors)
    # Fit the shortest steps above round-off: at long steps, curvature dominates the remainder.
    fitted = np.flatnonzero(is_accurate)[:FITTED_STEP_COUNT]
    slope = None
    if len(fitted) > 1:
        slope = float(np.polyfit(np.log(steps[fitted]), np.log(remainders[fitted]), 1)[0])

    verdict: Verdict = "pass"
    resolution = MIN_REMAINDER_TO_ERROR_RATIO * float(estimate.error_bound[0] / estimate.secant[0])
    is_resolved = estimate.has_signal and resolution < MAX_RELATIVE_TOLERANCE
    is_below_order = slope is not None and slope < order - SLOPE_TOLERANCE
    if function.find_uncheckable_reason() or function.caller.mutation_warnings or not is_resolved:
        verdict = "inconclusive"
    elif not np.isfinite(linear + quadratic) or is_below_order:
        verdict = "fail"
    return TaylorReport(verdict, slope, order, steps, remainders, resolution)
