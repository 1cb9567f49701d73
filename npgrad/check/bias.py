"""A statistical test of an estimator's bias in one block."""

import math
from dataclasses import replace

import numpy as np

from npgrad.base.types import Array
from npgrad.check.pytree import Leaf
from npgrad.check.report import CheckRow
from npgrad.check.running_moments import RunningMoments


class BiasTest:
    """The errors of the draws in one block, whose true value is `exact`, (P,).

    Each error is accumulated in 2P + 1 columns:

    - its P entries;
    - its component parallel to `exact`, which detects a scale error that no single entry would;
    - the P entries of its orthogonal component, whose mean is 0 if only the scale is wrong.
    """

    def __init__(self, leaf: Leaf, exact: Array) -> None:
        self.leaf, self.exact = leaf, exact
        self.max_entry = float(abs(exact).max())
        # Its largest entry is 1, so that all columns are in the units of an entry.
        self.direction = exact / (self.max_entry or 1.0)
        self.squared_norm = float(self.direction @ self.direction) or 1.0
        size = len(exact)
        self.entries, self.parallel, self.orthogonal = slice(size), size, slice(size + 1, None)
        self.moments = RunningMoments(2 * size + 1)

    def add_draws(self, draws: Array) -> None:
        """Accumulate the errors of `draws` (n, P)."""
        errors = draws - self.exact
        parallel = (errors @ self.direction / self.squared_norm)[:, None]
        self.moments.add(np.hstack([errors, parallel, errors - parallel * self.direction]))

    def estimate_scale(self) -> tuple[float, float]:
        """Return the multiple of `exact` that is nearest to the mean, and its standard error."""
        max_entry = self.max_entry or math.nan
        scale = 1 + self.moments.mean[self.parallel] / max_entry
        return float(scale), float(self.moments.standard_error[self.parallel] / max_entry)

    def estimate_cosine(self) -> float:
        """Return the cosine of the angle between the estimator's expectation and `exact`."""
        mean, standard_error = self.moments.mean, self.moments.standard_error
        parallel = (self.max_entry + mean[self.parallel]) * math.sqrt(self.squared_norm)
        # E mean² = expectation² + standard_error², so uncorrected noise would lower the cosine.
        squared_orthogonal = (mean**2 - standard_error**2)[self.orthogonal].sum()
        norm = math.sqrt(parallel**2 + max(squared_orthogonal, 0.0))
        return float(parallel / norm) if norm and self.max_entry else math.nan

    def classify_bias(
        self, significance_level: float, round_off: float, reference: float, tolerance: float
    ) -> CheckRow:
        """Return the block's row for the draws so far.

        A column's threshold is its confidence bound at `significance_level`, plus `round_off`. The
        block fails if any |mean error| exceeds its threshold. Otherwise it passes if its
        resolution, max(|mean error| + threshold) / `reference`, is at most `tolerance`.
        """
        bias = self.moments.mean
        threshold = self.moments.compute_confidence_bound(significance_level) + round_off
        worst = int((abs(bias) / threshold)[self.entries].argmax())
        resolution = float((abs(bias) + threshold)[self.entries].max() / reference)
        row = CheckRow(
            self.leaf.name,
            "inconclusive",
            index=tuple(map(int, np.unravel_index(worst, self.leaf.shape))),
            analytic=float(self.exact[worst]),
            numerical=float(self.exact[worst] + bias[worst]),
            error=float(threshold[worst]),
            resolution=resolution,
        )
        if not (abs(bias) > threshold).any():
            if resolution <= tolerance:
                return replace(row, verdict="pass")
            return replace(row, cause=f"too noisy to rule out a bias of {tolerance:g}")
        if not self.moments.ranges.any():
            cause = "every draw is the same, and not exact: a fixed seed, an error or a rare event"
            return replace(row, cause=cause)
        if self.max_entry <= round_off:
            return replace(row, verdict="fail", cause="a bias where the exact value is zero")
        return replace(row, verdict="fail", cause=self._diagnose_bias(threshold, tolerance))

    def _diagnose_bias(self, threshold: Array, tolerance: float) -> str:
        """Return whether a significant bias is an error in direction or in scale, as a cause."""
        bias = abs(self.moments.mean)
        is_significant = bias > threshold
        if is_significant[self.orthogonal].any():
            counts = f"{is_significant[self.entries].sum()} of {len(self.exact)} entries are biased"
            return f"a wrong direction: cosine {self.estimate_cosine():.4f}; {counts}"
        scale, scale_error = self.estimate_scale()
        factor = f"{scale:.4g} ± {scale_error:.1g} times the true value"
        if len(self.exact) == 1:
            return f"a bias: {factor}"
        max_mean_entry = abs(scale) * self.max_entry
        if max_mean_entry <= threshold[self.parallel]:
            return f"the mean is indistinguishable from zero: {factor}"
        # A constant factor is reported only if a direction error above `tolerance` is ruled out.
        direction_error = (bias + threshold)[self.orthogonal].max() / max_mean_entry
        if is_significant[self.parallel] and direction_error <= tolerance:
            return f"a constant factor: {factor}, to {direction_error:.1g} of the largest entry"
        return f"{factor}; too noisy to distinguish a factor from a wrong direction"
