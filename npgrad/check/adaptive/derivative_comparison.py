"""The tolerances and the verdict for the directional derivatives of one block of x.

With error = |analytic − numerical|, a correct analytic derivative satisfies error ≤ tolerance:

    tolerance = error_bound                                  of the numerical derivative
              + INPUT_ROUNDING_EPSILONS · ε · d · √curvature  from rounding x; see `sensitivity`
              + ENTRY_RELATIVE_TOLERANCE · |numerical|        the analytic entry's own round-off
              + OUTPUT_ROUNDING_EPSILONS · ε · largest entry  round-off from the other entries

A block fails if an error clearly exceeds its tolerance. It passes if no error does, and every
tolerance is small enough to detect an error of 1%. Otherwise it is inconclusive.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.extrapolation import SAFETY_FACTOR, DerivativeEstimate, zero_nonfinite
from npgrad.check.adaptive.flat_function import Probe
from npgrad.check.central_difference import compute_absolute_error
from npgrad.check.report import Verdict

# Two limits on the tolerance, relative to the largest entry. An error of twice the tolerance is
# always detected, so the first guarantees 1% and the second 0.01%. A pass requires the first. The
# checker makes more calls of f to reach the second.
MAX_RELATIVE_TOLERANCE = 5e-3
TARGET_RELATIVE_TOLERANCE = 4e-5

# The analytic derivative sums many rounded terms, so these allow for multiples of ε.
INPUT_ROUNDING_EPSILONS = 64
OUTPUT_ROUNDING_EPSILONS = 16
MIN_OUTPUT_ROUNDING = 1e-12  # relative to the largest entry; allows for long sums in float64
ENTRY_RELATIVE_TOLERANCE = 1e-7  # allows cancellation to cost half of float64's 16 digits
# A derivative sets a scale only if it exceeds its uncertainty by this ratio, and so is known to
# better than MAX_RELATIVE_TOLERANCE.
MIN_SIGNIFICANCE_RATIO = 300

# An error is never attributed to f's own inaccuracy above this fraction of the entry itself.
MAX_MARGINAL_RELATIVE_ERROR = 0.1
# A wide tolerance comes from long steps, which may cross non-differentiable points that the error
# bound does not reflect. So a failure requires an error of this multiple of a wide tolerance.
MIN_WIDE_TOLERANCE_MULTIPLE = 3


def compute_relative_round_off(epsilon: float) -> float:
    """Return max(16 ε, 1e-7): the relative error that round-off may cause in an analytic value."""
    return max(OUTPUT_ROUNDING_EPSILONS * epsilon, ENTRY_RELATIVE_TOLERANCE)


def estimate_noise_floor(estimates: list[DerivativeEstimate]) -> Array | None:
    """Return f's smallest measured noise (M,), or None if all differences are at noise level."""
    if not any(estimate.has_signal.any() for estimate in estimates):
        return None
    noise = np.min(
        [np.where(estimate.is_flat, np.inf, estimate.noise) for estimate in estimates], axis=0
    )
    return np.where(np.isfinite(noise), noise, 0.0)


def compute_error_bounds(estimates: list[DerivativeEstimate], noise_floor: Array | None) -> Array:
    """Return the error bounds (n, M) of `estimates`.

    Where f did not change, rounding may hide a derivative of up to noise_floor / step.
    """
    bounds = np.array([estimate.error_bound for estimate in estimates])
    if noise_floor is None:
        return np.full_like(bounds, np.inf)
    rounding_bounds = [
        estimate.is_flat * SAFETY_FACTOR * noise_floor / estimate.step for estimate in estimates
    ]
    return np.asarray(np.maximum(bounds, rounding_bounds))


def estimate_sensitivity(estimates: list[DerivativeEstimate], magnitudes: list[float]) -> Array:
    """Return d (M,) such that a relative change δ in x changes derivative i by about δ·d·√Hᵢᵢ.

    d = √Σⱼ Hⱼⱼxⱼ², from |Hᵢⱼ| ≤ √(HᵢᵢHⱼⱼ). That inequality holds at a minimum, where this term
    matters most: the analytic gradient there consists only of round-off.
    """
    terms = np.sqrt([estimate.curvature for estimate in estimates]) * np.array(magnitudes)[:, None]
    return np.asarray(np.hypot.reduce(terms, axis=0))


@dataclass(frozen=True)
class DerivativeComparison:
    """Analytic and numerical derivatives of M outputs along n probes. Properties are (n, M)."""

    probes: list[Probe]
    estimates: list[DerivativeEstimate]
    jacobian: Array  # (M, P), analytic
    epsilon: float  # the machine epsilon of the least precise dtype
    sensitivity: Array  # (M,): d from `estimate_sensitivity`
    noise_floor: Array | None  # (M,): from `estimate_noise_floor`
    magnitudes: Array  # (P,): |x|, with zeros replaced by the largest magnitude in their block
    scale: float = 0.0  # the magnitude of the derivative's largest entry
    error_ranges: tuple[range, ...] = ()  # the wrong indices along each axis of a large block

    def project(self, jacobian: Array) -> Array:
        """Return the directional derivatives that `jacobian` (M, P) gives along the probes."""
        return np.array([probe.project(jacobian) for probe in self.probes])

    @cached_property
    def analytic(self) -> Array:
        """The directional derivatives under test."""
        return self.project(self.jacobian)

    @cached_property
    def numerical(self) -> Array:
        """The directional derivatives from finite differences."""
        return np.array([estimate.value for estimate in self.estimates])

    @cached_property
    def error(self) -> Array:
        """|analytic − numerical|, or infinity where that is NaN."""
        return compute_absolute_error(self.analytic, self.numerical)

    @cached_property
    def error_bound(self) -> Array:
        """The error bounds of `numerical`."""
        return compute_error_bounds(self.estimates, self.noise_floor)

    @cached_property
    def uncertainty(self) -> Array:
        """The first two terms of the tolerance, which remain where the derivative is 0."""
        root_curvature = np.sqrt([estimate.curvature for estimate in self.estimates])
        input_rounding = INPUT_ROUNDING_EPSILONS * self.epsilon * self.sensitivity * root_curvature
        return np.asarray(self.error_bound + input_rounding)

    @cached_property
    def is_significant(self) -> Array:
        """Whether `numerical` is far above its uncertainty."""
        return np.asarray(abs(self.numerical) > MIN_SIGNIFICANCE_RATIO * self.uncertainty)

    @cached_property
    def is_single_entry(self) -> Array:
        """Whether each probe perturbs one entry of x, (n,)."""
        return np.array([probe.is_single_entry for probe in self.probes])

    @cached_property
    def is_nondifferentiable(self) -> Array:
        """Whether the right and left derivatives differ."""
        return np.array([estimate.is_nondifferentiable for estimate in self.estimates])

    @cached_property
    def entry_scales(self) -> Array:
        """The scale in each entry's units: maxⱼ |Jⱼ·xⱼ| / |xᵢ|, but at most `scale`.

        The derivative for a capacitance of 1e-5 is far larger than that for a resistance of 200,
        although a change of 1% in either has a similar effect on f. So entries are compared by
        their effects |Jⱼ·xⱼ| on the same output. An insignificant derivative uses `scale`.
        """
        max_effects = (zero_nonfinite(abs(self.jacobian)) * self.magnitudes).max(axis=1)
        magnitudes = np.array([[self.magnitudes[probe.indices].min()] for probe in self.probes])
        scales = np.fmin(np.fmax(max_effects / magnitudes, abs(self.numerical)), self.scale)
        return np.where(self.is_significant, scales, self.scale)

    @cached_property
    def tolerance(self) -> Array:
        """The largest error of a correct derivative, by the formula in the module's docstring."""
        entry_rounding = ENTRY_RELATIVE_TOLERANCE * np.fmin(abs(self.numerical), self.scale)
        # All outputs share the round-off of the largest one that is significant.
        largest = (self.is_significant * self.entry_scales).max(axis=1, keepdims=True)
        largest[largest == 0] = self.scale
        relative_rounding = max(OUTPUT_ROUNDING_EPSILONS * self.epsilon, MIN_OUTPUT_ROUNDING)
        return np.asarray(self.uncertainty + entry_rounding + relative_rounding * largest)

    @cached_property
    def exceeds_tolerance(self) -> Array:
        """Whether error > tolerance."""
        return np.asarray(self.error > self.tolerance)

    @cached_property
    def is_wrong(self) -> Array:
        """Whether the error exceeds the tolerance by more than an inaccurate f could explain."""
        is_marginal = self.error < np.minimum(
            2 * TARGET_RELATIVE_TOLERANCE * self.entry_scales,
            MAX_MARGINAL_RELATIVE_ERROR * abs(self.numerical),
        )
        is_wide = self.is_tolerance_above(TARGET_RELATIVE_TOLERANCE)
        is_marginal |= is_wide & (self.error < MIN_WIDE_TOLERANCE_MULTIPLE * self.tolerance)
        return np.asarray(self.exceeds_tolerance & ~is_marginal)

    @cached_property
    def is_unconfirmed(self) -> Array:
        """Whether the error or the tolerance is too large for a pass."""
        is_wide = self.is_tolerance_above(TARGET_RELATIVE_TOLERANCE)
        is_too_wide = self.is_tolerance_above(MAX_RELATIVE_TOLERANCE)
        return np.asarray(
            self.exceeds_tolerance | is_too_wide | (self.is_nondifferentiable & is_wide)
        )

    def is_tolerance_above(self, fraction: float) -> Array:
        """Return whether the tolerance is NaN, or at least `fraction` of the largest entry.

        For a random direction, the norm of its entries of the Jacobian replaces the largest entry,
        because the directional derivative has about that magnitude.
        """
        norms = [np.hypot.reduce(self.jacobian[:, probe.indices], axis=1) for probe in self.probes]
        largest = np.fmax(self.scale, zero_nonfinite(np.array(norms)))
        return np.asarray(~(self.tolerance < fraction * largest))

    @property
    def resolution(self) -> float:
        """The smallest error that is always detected: 2 · max(tolerance) / scale."""
        return 2 * float(self.tolerance.max()) / self.scale if self.scale else np.inf

    @property
    def verdict(self) -> Verdict:
        """The verdict over all probes and outputs."""
        if self.is_wrong.any():
            return "fail"
        return "inconclusive" if self.is_unconfirmed.any() else "pass"

    def find_worst(self) -> tuple[int, int]:
        """Return the (probe, output) indices that determine the verdict. Prefer single entries."""
        if self.verdict == "fail":
            is_candidate, severity = self.is_wrong, self.error
        elif self.verdict == "inconclusive":
            is_candidate = self.is_unconfirmed
            severity = np.maximum(self.error_bound, self.exceeds_tolerance * self.error)
        else:  # the second term breaks ties between zero errors, in favor of the largest entry
            is_candidate, severity = ~self.is_wrong, self.error + 1e-20 * abs(self.analytic)
        is_entry = is_candidate & self.is_single_entry[:, None]
        severity = np.where(is_entry if is_entry.any() else is_candidate, severity, -1)
        probe_index, output_index = np.unravel_index(severity.argmax(), severity.shape)
        return int(probe_index), int(output_index)
