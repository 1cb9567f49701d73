"""The running mean of many draws, with a confidence bound."""

import math
from statistics import NormalDist

import numpy as np

from npgrad.base.types import Array


class RunningMoments:
    """The mean, variance and range of each column of all rows so far, without keeping the rows."""

    def __init__(self, column_count: int) -> None:
        self.count = 0
        self.mean, self._sum_of_squares = np.zeros(column_count), np.zeros(column_count)
        self._min, self._max = np.full(column_count, np.inf), np.full(column_count, -np.inf)

    def add(self, rows: Array) -> None:
        """Accumulate `rows` (n, column_count). Centered squares avoid cancellation."""
        mean, weight = rows.mean(axis=0), len(rows) / (self.count + len(rows))
        shift = mean - self.mean
        centered_squares = np.square(rows - mean).sum(axis=0)
        self._sum_of_squares += centered_squares + shift**2 * self.count * weight
        self.mean += weight * shift
        self.count += len(rows)
        self._min = np.minimum(self._min, rows.min(axis=0))
        self._max = np.maximum(self._max, rows.max(axis=0))

    @property
    def variance(self) -> Array:
        """The sample variance of each column."""
        return self._sum_of_squares / (self.count - 1)

    @property
    def standard_error(self) -> Array:
        """The standard error of each column's mean."""
        return np.asarray(np.sqrt(self.variance / self.count))

    @property
    def ranges(self) -> Array:
        """Each column's maximum minus its minimum."""
        return np.asarray(self._max - self._min)

    def compute_confidence_bound(self, significance_level: float) -> Array:
        """Return a bound on each |mean − expectation| that is exceeded with probability α.

        For α = `significance_level`, it is z(α/2) · standard_error + log(1/α) / n · max(ranges).
        The second term covers skewed columns, whose mean and variance are both too small until
        their rare values occur: an outcome of probability p is absent from n rows with probability
        e^(−pn). It is assumed to be no larger than the widest range observed.
        """
        normal_term = -NormalDist().inv_cdf(significance_level / 2) * self.standard_error
        rare_outcome_term = -math.log(significance_level) / self.count * self.ranges.max()
        return np.asarray(normal_term + rare_outcome_term)
