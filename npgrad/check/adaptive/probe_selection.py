"""Selection of the directions in which to test a Jacobian, and of the steps for each."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.derivative_comparison import (
    TARGET_RELATIVE_TOLERANCE,
    DerivativeComparison,
    estimate_noise_floor,
    estimate_sensitivity,
)
from npgrad.check.adaptive.discontinuities import find_small_discontinuity
from npgrad.check.adaptive.extrapolation import (
    FLOAT64_EPSILON,
    SAFETY_FACTOR,
    DerivativeEstimate,
    zero_nonfinite,
)
from npgrad.check.adaptive.flat_function import FlatFunction, Probe

DIRECTIONS_PER_BLOCK = 2  # errors that cancel along one random direction do not along another
# Entries that are sampled from a large failing block, so that the diagnosis has an error pattern.
SAMPLED_ENTRY_COUNT = 6
TARGET_RELATIVE_TOLERANCE_FLOAT32 = 1e-3  # float32 rarely reaches TARGET_RELATIVE_TOLERANCE
# A solver's tolerance cannot explain an error above this fraction of the largest entry, so larger
# errors do not trigger the search for discontinuities.
MAX_DISCONTINUITY_RELATIVE_ERROR = 0.5
# The search's radii, relative to each entry of x. They are below 1, so no entry changes sign.
DISCONTINUITY_SEARCH_RADII = (0.1, 0.3, 0.3, 0.9)
# In that search, an entry below the median is perturbed as if it were up to this many times larger.
MAX_SEARCH_MAGNIFICATION = 1e6
# At a stationary point, the scale is the derivative at this distance from x, relative to x.
STATIONARY_RELATIVE_RADIUS = 0.1


class ProbeSelector:
    """Selects probes for each block of x, and compares `jacobian` (M, P) with f along them."""

    def __init__(
        self, function: FlatFunction, jacobian: Array, use_random_directions: bool, seed: int
    ) -> None:
        self.function, self.jacobian, self.rng = function, jacobian, np.random.default_rng(seed)
        self.magnitudes = abs(function.x)
        self.probes: list[list[Probe]] = []  # one list per block
        for leaf in function.leaves:
            indices = np.arange(leaf.span.start, leaf.span.stop)
            magnitudes = self.magnitudes[leaf.span]
            magnitudes[magnitudes == 0] = magnitudes.max() or function.max_magnitude
            if use_random_directions and len(indices) > DIRECTIONS_PER_BLOCK:
                probes = [Probe.sample(indices, self.rng) for _ in range(DIRECTIONS_PER_BLOCK)]
            else:
                probes = [Probe.from_index(index) for index in indices]
            self.probes.append(probes)

    def compare_blocks(self) -> list[DerivativeComparison]:
        """Return the final comparison for each block."""
        blocks = self._estimate_and_refine()
        errors = [
            block.error.max() / block.scale for block in blocks if block.exceeds_tolerance.any()
        ]
        may_be_noise = errors and max(errors) < MAX_DISCONTINUITY_RELATIVE_ERROR
        if may_be_noise and self._detect_discontinuities(blocks):
            blocks = self._estimate_and_refine()
        if not any(block.is_wrong.any() for block in blocks):
            blocks = self._create_comparisons([self._reduce_noise(block) for block in blocks])
        pairs = zip(blocks, self.function.leaves, strict=True)
        return [self._localize_error(block, leaf.shape) for block, leaf in pairs]

    def _estimate_and_refine(self) -> list[DerivativeComparison]:
        """Estimate every derivative with the coarse steps, and uncertain ones with all steps."""
        function = self.function
        is_float64 = function.epsilon == FLOAT64_EPSILON
        target = TARGET_RELATIVE_TOLERANCE if is_float64 else TARGET_RELATIVE_TOLERANCE_FLOAT32
        estimates = [
            [function.differentiate(probe, coarse=True) for probe in probes]
            for probes in self.probes
        ]
        is_coarse = [np.ones(len(probes), bool) for probes in self.probes]
        while True:
            blocks, is_converged = self._create_comparisons(estimates), True
            for i, block in enumerate(blocks):
                # One confirmed failure decides a block, so only its worst error is refined.
                if block.is_wrong[~is_coarse[i]].any():
                    continue
                if block.is_wrong.any():
                    probe_indices = [block.find_worst()[0]]
                else:
                    is_uncertain = block.exceeds_tolerance | block.is_tolerance_above(target)
                    probe_indices = np.flatnonzero(is_coarse[i] & is_uncertain.any(axis=1)).tolist()
                for j in probe_indices:
                    estimates[i][j] = function.differentiate(self.probes[i][j])
                    is_coarse[i][j] = is_converged = False
            if is_converged:
                return blocks

    def _reduce_noise(self, block: DerivativeComparison) -> list[DerivativeEstimate]:
        """Return the estimates of `block`, with noisy ones replaced by averaged ones if better."""
        estimates = list(block.estimates)
        # Averaging cannot recover a derivative whose tolerance exceeds the largest entry.
        is_recoverable = ~block.is_tolerance_above(1)
        is_noisy = block.is_tolerance_above(TARGET_RELATIVE_TOLERANCE) & is_recoverable
        for i in np.flatnonzero((block.is_unconfirmed & is_noisy).any(axis=1)):
            old = estimates[i]
            step = float(np.median(old.step))
            new = self.function.differentiate_with_averaging(block.probes[i], step)
            agrees = abs(new.value - old.value) <= new.error_bound + old.error_bound
            if (agrees & (new.error_bound < old.error_bound) & ~old.is_nondifferentiable).all():
                estimates[i] = new
        return estimates

    def _create_comparisons(
        self, estimates: list[list[DerivativeEstimate]]
    ) -> list[DerivativeComparison]:
        """Return each block's comparison. The noise and the scales depend on all blocks."""
        all_estimates = [estimate for block in estimates for estimate in block]
        magnitudes = [
            self.function.get_magnitude(probe) for group in self.probes for probe in group
        ]
        sensitivity = estimate_sensitivity(all_estimates, magnitudes)
        noise_floor = estimate_noise_floor(all_estimates)
        blocks = [
            DerivativeComparison(
                probes,
                list(block_estimates),
                self.jacobian,
                self.function.epsilon,
                sensitivity,
                noise_floor,
                self.magnitudes,
            )
            for probes, block_estimates in zip(self.probes, estimates, strict=True)
        ]
        pairs = zip(blocks, self._compute_scales(blocks), strict=True)
        return [replace(block, scale=float(scale)) for block, scale in pairs]

    def _compute_scales(self, blocks: list[DerivativeComparison]) -> Array:
        """Return, for each block, the magnitude of the derivative to which errors are relative."""
        x, spans = self.function.x, [leaf.span for leaf in self.function.leaves]
        is_stationary = not any(
            (np.fmax(abs(block.analytic), abs(block.numerical)) > block.uncertainty).any()
            for block in blocks
        )
        scales = np.zeros(len(blocks))
        for i, (block, span) in enumerate(zip(blocks, spans, strict=True)):
            if is_stationary:  # the derivative at x is 0, so use the derivatives around x
                radius = STATIONARY_RELATIVE_RADIUS * abs(x[span]).max()
                nearby = [
                    np.fmax(estimate.secant, radius * estimate.curvature)
                    for estimate in block.estimates
                ]
                scales[i] = zero_nonfinite(np.array(nearby)).max()
                continue
            analytic = zero_nonfinite(abs(self.jacobian[:, span])).max()
            numerical = np.nan_to_num(abs(block.numerical) - block.error_bound).max()
            # A derivative along a random direction sums many entries, so it overstates the largest.
            use_numerical = block.probes[0].is_single_entry or not analytic
            scales[i] = max(analytic, numerical) if use_numerical else analytic
        # Blocks may have different units. So another block's scale applies only up to the value
        # that has the same effect on f, where effect = scale · magnitude of x.
        magnitudes = np.array([abs(x[span]).max() or self.function.max_magnitude for span in spans])
        equivalent_scales = (scales * magnitudes).max() / magnitudes
        return np.asarray(np.maximum(scales, np.minimum(scales.max(), equivalent_scales)))

    def _detect_discontinuities(self, blocks: list[DerivativeComparison]) -> bool:
        """Search for small discontinuities around x. If any is found, add it to f's noise.

        An iterative solver's result is discontinuous where its iteration count changes. Between
        those points it is smooth, but its derivative is inexact, as its value is.
        """
        function, magnitudes = self.function, abs(self.function.x)
        first_block = next(block for block in blocks if block.exceeds_tolerance.any())
        _, output_index = first_block.find_worst()
        magnified = np.minimum(function.median_magnitude, MAX_SEARCH_MAGNIFICATION * magnitudes)
        magnitudes = np.maximum(magnitudes, magnified)
        magnitudes[magnitudes == 0] = function.median_magnitude
        height = 0.0
        for radius in DISCONTINUITY_SEARCH_RADII:
            weights = magnitudes * self.rng.uniform(-1, 1, len(magnitudes))
            line = function.restrict_to(Probe(np.arange(len(weights)), weights))
            height = max(height, find_small_discontinuity(line, output_index, radius))
        noise = max(
            float(estimate.noise[output_index]) for block in blocks for estimate in block.estimates
        )
        if height > SAFETY_FACTOR * noise:
            function.discontinuity_height += height
            return True
        return False

    def _localize_error(
        self, block: DerivativeComparison, shape: tuple[int, ...]
    ) -> DerivativeComparison:
        """If a random direction has an error, add a wrong entry and `error_ranges` to `block`."""
        if not block.exceeds_tolerance.any() or block.probes[0].is_single_entry:
            return block

        def compare_along(probes: list[Probe]) -> DerivativeComparison:
            estimates = [self.function.differentiate(probe) for probe in probes]
            return replace(block, probes=probes, estimates=estimates)

        def has_error(probe: Probe) -> bool:
            return bool(compare_along([probe]).exceeds_tolerance.any())

        failing = block.probes[block.find_worst()[0]]
        indices, weights = failing.indices.reshape(shape), failing.weights.reshape(shape)

        def count_correct_slices(axis: int, order: Array) -> int:
            """Return the number of slices along `axis`, in this `order`, before the first error."""

            def has_error_within(count: int) -> bool:
                prefix = (array.take(order[:count], axis).ravel() for array in (indices, weights))
                return has_error(Probe(*prefix))

            if has_error_within(1):
                return 0
            return bisect_left(range(1, len(order)), True, key=has_error_within)

        error_ranges = tuple(
            range(
                count_correct_slices(axis, np.arange(length)),
                length - count_correct_slices(axis, np.arange(length)[::-1]),
            )
            for axis, length in enumerate(shape)
        )
        sampled_indices = self.rng.permutation(failing.indices)[:SAMPLED_ENTRY_COUNT]
        parts = [block, compare_along([Probe.from_index(index) for index in sampled_indices])]
        if parts[-1].verdict != "fail":
            # Bisect. The errors of the two halves sum to the total, so at least one half has one.
            while not failing.is_single_entry:
                middle = len(failing.indices) // 2
                first = Probe(failing.indices[:middle], failing.weights[:middle])
                second = Probe(failing.indices[middle:], failing.weights[middle:])
                failing = first if has_error(first) else second
            parts.append(compare_along([Probe.from_index(failing.indices[0])]))
        probes = [probe for part in parts for probe in part.probes]
        estimates = [estimate for part in parts for estimate in part.estimates]
        return replace(block, probes=probes, estimates=estimates, error_ranges=error_ranges)
