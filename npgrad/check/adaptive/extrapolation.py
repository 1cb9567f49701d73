"""The derivative at 0 of a function of one variable, with an error bound, from its values alone.

A long step has truncation error and may cross a non-differentiable point. A short step has
round-off error. So the derivative is estimated at each step h of a geometric sequence, with

    error_bound(h) = SAFETY_FACTOR · max(noise(h) / h, derivative_gap(h)),

where noise is the error in the function's values, and derivative_gap is half the difference between
the right and left derivatives. The result is the estimate with the smallest bound that is
consistent with the estimates at all shorter steps.

Arrays are (K, M) unless marked: a row for each step, in ascending order, and a column per output.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.discontinuities import find_discontinuity
from npgrad.check.central_difference import LineFunction, compute_differences

FLOAT64_EPSILON = float(np.finfo(float).eps)
FLOAT64_TINY = float(np.finfo(float).tiny)

# The noise is estimated from a few values, so it can be several times too low.
SAFETY_FACTOR = 4.0
# Each order cancels one more even power of h, but needs one more step.
RICHARDSON_ORDER_COUNT = 4
# Steps within this ratio of the shortest have only round-off error. They share one noise estimate,
# because one or two differences can agree by coincidence.
NOISE_POOLING_STEP_RATIO = 200
# A quantity is independent of h if it changes by less than this fraction between steps. A term
# in h, h² or 1/h would change severalfold.
MAX_CONSTANT_RELATIVE_CHANGE = 0.01
# A change in the function that exceeds the noise by this ratio cannot be round-off.
MIN_SIGNAL_TO_NOISE_RATIO = 1000
# Steps whose error bound is within this ratio of the smallest are tied. The shortest is selected,
# because it is the least likely to cross a non-differentiable point.
MAX_TIED_BOUND_RATIO = 1.5
# Steps whose error bound is within this ratio of the selected one still describe the neighborhood
# of 0. The longest of them gives the secant, and the test for non-differentiability.
MAX_LOCAL_BOUND_RATIO = 100
# A relative difference between one-sided derivatives below this is attributed to round-off.
MIN_RELATIVE_DERIVATIVE_GAP = 1e-9


class NoiseModel(NamedTuple):
    """The sources of error in a function's values that are known before differencing."""

    output_epsilon: float  # the machine epsilon of the output's dtype
    step_error: float  # x + h is rounded, so the actual step differs from h by up to this much
    discontinuity_height: Array  # (M,): the heights of discontinuities along other directions


@dataclass(frozen=True)
class DerivativeEstimate:
    """The directional derivative of M outputs. Fields are (M,) unless marked."""

    value: Array
    error_bound: Array
    step: Array  # the step that gave `value`
    noise: Array  # the largest error in the function's values at steps up to `step`
    has_signal: Array  # whether the change at any step far exceeds `noise`
    is_flat: Array  # whether the change at `step` is exactly 0
    secant: Array  # |change| / h at a nearby step: the magnitude of the derivative around 0
    is_nondifferentiable: Array  # whether the right and left derivatives differ
    curvature: Array  # the magnitude of the second derivative, or 0 if it is below the noise
    steps: Array  # (K,), ascending
    central: Array  # (K, M): the central difference at each step, before extrapolation
    second_differences: Array  # (K, M): f(h) + f(−h) − 2f(0) at each step


def zero_nonfinite(magnitudes: Array) -> Array:
    """Return the non-negative `magnitudes` with NaN and infinity replaced by 0."""
    return np.asarray(np.nan_to_num(magnitudes, posinf=0))


@np.errstate(all="ignore")
def estimate_derivative(
    line: LineFunction, value_at_zero: Array, steps: Array, noise_model: NoiseModel
) -> DerivativeEstimate:
    """Estimate the derivative of `line` at 0 from `value_at_zero` (M,) and its values at ±steps."""
    h, step_ratio = steps[:, None], steps[1] / steps[0]
    differences = [compute_differences(line, value_at_zero, step) for step in steps]
    right, left, central = np.stack(differences, axis=1)
    change = np.maximum(abs(right), abs(left))
    values, residuals, gaps = _extrapolate(central, (right + left) / (2 * h), step_ratio)
    derivative_gap = _select_constant_gaps(gaps)

    # Rounding to nearest errs by at most half an epsilon, in the output and in x + h.
    output_rounding = noise_model.output_epsilon * (abs(value_at_zero) + change)
    rounding = (output_rounding + noise_model.step_error * abs(central)) / 2 + FLOAT64_TINY
    noise = _estimate_noise(residuals * h, rounding, change, step_ratio)
    noise = np.maximum(noise, noise_model.discontinuity_height)

    output_indices = np.arange(len(value_at_zero))
    while True:
        bounds = SAFETY_FACTOR * np.maximum(noise / h, derivative_gap)
        step_indices = _select_step(values, bounds)
        best = step_indices, output_indices
        # A quantized f has many small discontinuities. A short step can fall between two of them
        # and give the wrong derivative. So if a longer step disagrees with the selected one, search
        # for a discontinuity, count its height as noise, and select again.
        is_longer = h > steps[step_indices]
        is_different = (abs(values - values[best]) > 2 * bounds) & (abs(values) > 2 * bounds)
        leaves_plateau = (change[best] == 0) & (change > SAFETY_FACTOR * noise[best])
        heights = np.zeros_like(value_at_zero)
        for disagrees in (is_different & is_longer, leaves_plateau & is_longer):
            for i in np.flatnonzero(disagrees.any(axis=0)).tolist():
                # Search between the first long step that disagrees, and the short step that
                # differs most from it.
                long = disagrees[:, i].argmax()
                disagreement = abs(values[:, i] - values[long, i]) / bounds[:, i]
                short = disagreement[: step_indices[i] + 1].argmax()
                height = find_discontinuity(
                    line, i, value_at_zero[i], values[short, i], steps[short], steps[long]
                )
                heights[i] = max(heights[i], height)
        if not (heights > 2 * noise[0]).any():  # each repetition at least doubles the noise
            break
        noise = np.maximum(noise, heights)

    is_local = bounds <= MAX_LOCAL_BOUND_RATIO * bounds[best]
    longest_local = len(steps) - 1 - is_local[::-1].argmax(axis=0), output_indices
    local_gap = derivative_gap[longest_local]
    # A gap matters if it accounts for at least half of the error bound.
    is_nondifferentiable = (2 * SAFETY_FACTOR * local_gap > bounds[best]) & (local_gap > 0)
    is_flat, secants = change[best] == 0, zero_nonfinite(change / h)
    secant = np.select(
        [is_nondifferentiable, is_flat],
        [secants[best], secants.max(axis=0)],
        secants[longest_local],
    )
    is_signal = np.isfinite(change) & (change > MIN_SIGNAL_TO_NOISE_RATIO * noise[best])
    # The second difference sums two changes, so it has twice their noise.
    second_difference = np.maximum(abs(right + left)[best] - 2 * SAFETY_FACTOR * noise[best], 0)
    curvature = zero_nonfinite(second_difference / steps[step_indices] ** 2)
    return DerivativeEstimate(
        value=values[best],
        error_bound=bounds[best],
        step=steps[step_indices],
        noise=noise[best],
        has_signal=is_signal.any(axis=0),
        is_flat=is_flat,
        secant=secant,
        is_nondifferentiable=is_nondifferentiable,
        curvature=np.where(is_nondifferentiable, 0, curvature),
        steps=steps,
        central=central,
        second_differences=right + left,
    )


@np.errstate(all="ignore")
def estimate_second_derivative(first: DerivativeEstimate) -> tuple[float, float]:
    """Return a scalar function's second derivative and its error bound, from the data in `first`.

    The bound is SAFETY_FACTOR · noise / h², or infinity if the second derivative does not exist.
    """
    h, step_ratio = first.steps[:, None], first.steps[1] / first.steps[0]
    # If the right and left second derivatives differ, the central difference has a term in h.
    side_gaps = np.diff(first.central, axis=0, append=np.nan) / np.diff(h, axis=0, append=np.nan)
    values, residuals, gaps = _extrapolate(first.second_differences / h**2, side_gaps, step_ratio)
    noise = np.fmax(residuals * h**2, 2 * first.noise + FLOAT64_EPSILON * abs(first.central) * h)
    # A second difference of 0 may be a rounded value as large as the first non-zero one.
    is_zero = first.second_differences == 0
    if not is_zero.all():
        noise = np.fmax(noise, is_zero * abs(first.second_differences[~is_zero][0]))
    bounds = SAFETY_FACTOR * np.maximum.accumulate(noise) / h**2
    step_index = _select_step(values, bounds)[0]
    value, error_bound = float(values[step_index, 0]), float(bounds[step_index, 0])

    first_derivatives_differ = (
        first.is_nondifferentiable[0]
        and first.error_bound[0] > MIN_RELATIVE_DERIVATIVE_GAP * first.secant[0]
    )
    nearby_gaps = gaps[max(step_index - 1, 0) :, 0][:3]
    gap = abs(nearby_gaps[0])
    second_derivatives_differ = (
        np.ptp(nearby_gaps) < MAX_CONSTANT_RELATIVE_CHANGE * gap
        and MIN_RELATIVE_DERIVATIVE_GAP * abs(value) < gap
    )
    is_discontinuous = not np.isfinite(first.error_bound[0])
    if is_discontinuous or first_derivatives_differ or second_derivatives_differ:
        return value, np.inf
    return value, error_bound


def _extrapolate(central: Array, side_gaps: Array, step_ratio: float) -> tuple[Array, Array, Array]:
    """Return each step's extrapolated derivative, its residual, and its extrapolated side gap.

    For a smooth function, central = f′ + a·h² + b·h⁴ + … and side_gaps = c·h + d·h³ + …, so two
    consecutive steps can cancel the leading term (Richardson extrapolation). At a
    non-differentiable point, side_gaps has a constant term, which remains. The residual is the
    larger of the side gap and the difference from the next step's derivative. Each step keeps the
    order of extrapolation with the smallest residual.
    """
    values, gaps = np.full_like(central, np.nan), np.full_like(central, np.nan)
    residuals = np.full_like(central, np.inf)
    for order in range(RICHARDSON_ORDER_COUNT):
        increments = np.diff(central, axis=0)
        gap_increments = np.diff(side_gaps, axis=0)
        side_gaps = side_gaps[:-1] - gap_increments / (step_ratio ** (2 * order + 1) - 1)
        new_residuals = np.maximum(abs(increments), abs(side_gaps))
        step_count = len(new_residuals)  # each order loses the longest step
        is_better = new_residuals < residuals[:step_count]
        for best, new in ((values, central[:-1]), (residuals, new_residuals), (gaps, side_gaps)):
            np.copyto(best[:step_count], new, where=is_better)
        central = central[:-1] - increments / (step_ratio ** (2 * order + 2) - 1)
    return values, residuals, gaps


def _select_constant_gaps(gaps: Array) -> Array:
    """Return, for each step, the largest gap up to that step that is due to non-differentiability.

    Such a gap is constant over three consecutive steps. A gap that is due to round-off varies.
    """
    is_constant = abs(np.diff(gaps, axis=0)) < MAX_CONSTANT_RELATIVE_CHANGE * abs(gaps[1:])
    constant_gaps = np.zeros_like(gaps)
    constant_gaps[:-2] = np.where(is_constant[1:] & is_constant[:-1], abs(gaps[:-2]), 0)
    return np.maximum.accumulate(constant_gaps)


def _estimate_noise(measured: Array, rounding: Array, change: Array, step_ratio: float) -> Array:
    """Return the error in the function's values at each step: max(measured, rounding) so far."""
    noise = np.fmin(np.maximum(measured, rounding), np.inf)  # fmin replaces NaN by infinity
    noise = np.maximum.accumulate(noise)  # noise at a short step is present at longer ones too
    pooled_count = min(round(math.log(NOISE_POOLING_STEP_RATIO, step_ratio)), len(noise) // 3)
    noise[:pooled_count] = noise[pooled_count]
    # A change that does not decrease with the step is a discontinuity at 0: no derivative exists.
    variation = abs(change[: 2 * pooled_count] - change[0])
    is_constant = (variation < MAX_CONSTANT_RELATIVE_CHANGE * change[0]).all(axis=0)
    noise[:, is_constant & (change[0] > MIN_SIGNAL_TO_NOISE_RATIO * rounding[0])] = np.inf
    return noise


def _select_step(values: Array, bounds: Array) -> Array:
    """Return each output's index (M,) of the most accurate step that agrees with shorter ones."""
    is_consistent = np.maximum.accumulate(values - bounds) <= np.minimum.accumulate(values + bounds)
    bounds = np.where(is_consistent, bounds, np.inf)
    return np.asarray((bounds <= MAX_TIED_BOUND_RATIO * bounds.min(axis=0)).argmax(axis=0))
