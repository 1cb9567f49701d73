"""Statistics for a few seeds, after Agarwal et al. (2021). NaN marks a missing value."""

import math
from typing import NamedTuple

import numpy as np

from npgrad.base.types import Array

RESAMPLE_COUNT = 2000


class Interval(NamedTuple):
    """An estimate and its 95% bootstrap interval, which is NaN for fewer than two samples."""

    value: float
    low: float = math.nan
    high: float = math.nan


def compute_interquartile_mean(values: Array) -> Array:
    """Return the mean over the last axis (n,), without the lowest ⌊n/4⌋ and the highest ⌊n/4⌋.

    It is less sensitive to an outlier than the mean, and has less variance than the median.
    """
    n = values.shape[-1]
    return np.asarray(np.sort(values)[..., n // 4 : n - n // 4].mean(axis=-1))


def estimate_interquartile_mean(values: Array) -> Interval:
    """Return the interquartile mean of values (n,), with its bootstrap interval."""
    values = _drop_nan(values)
    if len(values) == 0:
        return Interval(math.nan)
    return _create_interval(compute_interquartile_mean(values[_draw_resamples(len(values))]))


def estimate_win_probability(first: Array, second: Array) -> Interval:
    """Return P(x > y) + ½ P(x = y) over all pairs of an x in first (n,) and a y in second (n,).

    Entries at one index share a seed and so are not independent: they are resampled together.
    """
    x, y = np.asarray(first, float)[:, None], np.asarray(second, float)
    wins, is_pair = (x > y) + (x == y) / 2, ~np.isnan(x) & ~np.isnan(y)
    if not is_pair.any():
        return Interval(math.nan)
    # Each seed's count in each resample. A pair of seeds occurs the product of their counts times.
    counts = np.array(
        [np.bincount(row, minlength=len(y)) for row in _draw_resamples(len(y))], float
    )
    win_counts = ((counts @ wins) * counts).sum(axis=1)
    pair_counts = ((counts @ is_pair) * counts).sum(axis=1)
    probabilities = win_counts[pair_counts > 0] / pair_counts[pair_counts > 0]
    has_interval = min(is_pair.any(axis=0).sum(), is_pair.any(axis=1).sum()) > 1
    return _create_interval(probabilities if has_interval else probabilities[:1])


def compute_permutation_p_value(first: Array, second: Array) -> float:
    """Return the p-value of a two-sided permutation test on the ranks of two groups.

    It is the fraction of random splits of the pooled values whose rank sums differ at least as
    much as the observed groups' do. It cannot fall below 0.05 with under four values in each group,
    where a bootstrap interval would be misleadingly narrow.
    """
    x, y = _drop_nan(first), _drop_nan(second)
    if not (len(x) and len(y)):
        return math.nan
    pooled = np.r_[x, y]
    ranks = (pooled[:, None] > pooled).sum(axis=1) - (pooled[:, None] < pooled).sum(axis=1)
    shuffled = np.random.default_rng(0).permuted(np.tile(ranks, (RESAMPLE_COUNT, 1)), axis=1)
    # The ranks are centered on 0, so a group's sum has mean 0 under the null hypothesis.
    observed_sum, shuffled_sums = ranks[: len(x)].sum(), shuffled[:, : len(x)].sum(axis=1)
    return float((abs(shuffled_sums) >= abs(observed_sum)).mean())


def _drop_nan(values: Array) -> Array:
    values = np.asarray(values, float)
    return np.asarray(values[~np.isnan(values)])


def _draw_resamples(n: int) -> Array:
    """Return rows of n indices: the identity, and then bootstrap resamples with a fixed seed."""
    resamples = np.random.default_rng(0).integers(n, size=(RESAMPLE_COUNT if n > 1 else 0, n))
    return np.vstack([np.arange(n), resamples])


def _create_interval(statistics: Array) -> Interval:
    """Return the sample's statistic, which is the first, with the central 95% of the others."""
    bounds = np.percentile(statistics[1:], [2.5, 97.5]).tolist() if len(statistics) > 1 else []
    return Interval(float(statistics[0]), *bounds)
