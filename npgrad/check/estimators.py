"""Check that a random estimator, such as a sampled gradient, is unbiased."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.kinds import POSITIVE, Integer, Real
from npgrad.base.options import parse_value
from npgrad.base.types import Array
from npgrad.check.adaptive.derivative_comparison import (
    ENTRY_RELATIVE_TOLERANCE,
    compute_relative_round_off,
)
from npgrad.check.bias import BiasTest
from npgrad.check.pytree import Leaf, PyTree, ShapeMismatchError
from npgrad.check.report import CheckReport, CheckRow

MIN_DRAW_COUNT = 100  # with fewer draws, a standard error is itself uncertain by more than 7%
# Draws are accumulated in batches, for speed. The first limit bounds a batch's memory to 512 KiB.
MAX_BATCH_ENTRIES = 2**16
MIN_BATCH_DRAWS = 8


@dataclass(frozen=True, repr=False)
class EstimatorReport(CheckReport):
    """A CheckReport whose `analytic` values are the exact ones, and `numerical` the draws' means.

    Attributes
    ----------
    draws : int
        The number of calls of `draw`.
    bias, standard_error : structured like exact
        The mean of the draws minus the exact value, and that mean's standard error.
    scale, scale_error : float
        The multiple of exact that is nearest to the mean, and its standard error.
    cosine : float
        The cosine between the estimator's expectation and exact. NaN, like scale, if exact is 0.
    variance : float
        The variance of one draw, summed over its entries.
    """

    draws: int = 0
    bias: Any = None
    standard_error: Any = None
    scale: float = math.nan
    scale_error: float = math.nan
    cosine: float = math.nan
    variance: float = math.nan
    reference: str = "the largest entry"  # the quantity to which the resolution is relative

    def _format_headline(self) -> str:
        headline = f"{self.verdict} after {self.draws:,} draw{'s' * (self.draws != 1)}"
        if self.verdict == "fail" or not math.isfinite(self.resolution):
            return headline
        return f"{headline}: no entry's bias is above {self.resolution:.2g} of {self.reference}"


class NonFiniteDrawError(Exception):
    """A draw that contains NaN or infinity, and so has no mean."""


class DrawSampler:
    """Calls `draw`, and records the number of calls and the dtypes of the results."""

    def __init__(self, draw: Callable[[], Any], tree: PyTree) -> None:
        self.draw, self.tree, self.draw_count = draw, tree, 0
        self.dtypes = {leaf.dtype for leaf in tree.leaves}

    def sample_draws(self, count: int) -> Array:
        """Return (count, P) draws. Each is copied at once, since `draw` may reuse its buffer."""
        rows = np.empty((count, len(self.tree.flat)))
        for row in rows:
            self.draw_count += 1
            blocks = self.tree.extract_blocks("a draw", self.draw())
            self.dtypes.update(block.dtype for block in blocks)
            np.concatenate(blocks, axis=None, out=row)
            if not np.isfinite(row).all():
                raise NonFiniteDrawError("a draw contains NaN or infinity")
        return rows

    @property
    def epsilon(self) -> float:
        """The machine epsilon of the least precise dtype in `exact` and the draws."""
        return max(float(np.finfo(dtype).eps) for dtype in self.dtypes)


def check_estimator(
    draw: Callable[[], Any],
    exact: Any,
    *,
    tolerance: float = 0.1,
    false_alarm: float = 1e-3,
    min_draws: int = 1000,
    max_draws: int = 64_000,
) -> EstimatorReport:
    """Check that a random estimator is unbiased: that the mean of `draw()` is `exact`.

    It tests the mean after `min_draws`, and again each time that their number has doubled. It
    passes as soon as a bias above `tolerance` is ruled out. It fails only after `max_draws`,
    because an apparent bias can come from a rare outcome that has not been drawn yet.

    Parameters
    ----------
    draw : callable
        Takes no arguments and returns one estimate, structured like exact. Calls must be
        independent.
    exact : array_like, or nested dicts, lists and tuples of arrays
        The true value. Each array in it is a block, with a row in the report.
    tolerance : float
        The resolution that a pass needs, as a fraction of exact's largest entry; if exact is zero,
        of the largest standard deviation in a draw. A smaller bias fails if it is detected.
    false_alarm : float
        The maximum probability of failing an unbiased estimator, over all entries and
        tests. It does not cover outcomes that are too rare to be drawn, and larger than any drawn.
    min_draws, max_draws : int
        The number of draws at the first test and at the last. If outcomes of probability p matter
        to the mean, `max_draws` should be at least 10 / p, and so should `min_draws` for a pass.

    Returns
    -------
    EstimatorReport
        A CheckReport, true only for a pass, that also has `draws`, `bias`, `standard_error`,
        `scale`, `scale_error`, `cosine` and `variance`.

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> rng, exact = np.random.default_rng(0), np.array([3.0, -4.0])
    >>> npgrad.check_estimator(lambda: rng.normal(exact), exact).verdict
    'pass'
    >>> report = npgrad.check_estimator(lambda: 2 * rng.normal(exact), exact, max_draws=1000)
    >>> report.verdict, round(report.scale, 1), round(report.cosine, 2)
    ('fail', 2.0, 1.0)
    """
    if not callable(draw):
        raise InputError(f"draw must be a function of no arguments, not {type(draw).__name__}")
    tolerance = parse_value("tolerance", POSITIVE, tolerance)
    false_alarm = parse_value("false_alarm", Real(1e-100, 1), false_alarm)
    max_draws = parse_value("max_draws", Integer(MIN_DRAW_COUNT), max_draws)
    checkpoints = [min(parse_value("min_draws", Integer(MIN_DRAW_COUNT), min_draws), max_draws)]
    while checkpoints[-1] < max_draws:
        checkpoints.append(min(2 * checkpoints[-1], max_draws))
    sampler = DrawSampler(draw, PyTree(exact, "exact"))
    try:
        return _run_sequential_test(sampler, checkpoints, tolerance, false_alarm)
    except (ShapeMismatchError, NonFiniteDrawError) as error:
        row = CheckRow("exact", "fail", cause=str(error))
        return EstimatorReport((row,), draws=sampler.draw_count)


def _run_sequential_test(
    sampler: DrawSampler, checkpoints: list[int], tolerance: float, false_alarm: float
) -> EstimatorReport:
    """Test for bias at each draw count in `checkpoints`, and stop early only if all blocks pass."""
    tree, first_draw = sampler.tree, sampler.sample_draws(1)
    # Values are divided by a power of 2 near their magnitude. This is exact, and prevents overflow
    # and underflow of their squares.
    unit = math.ldexp(0.5, math.frexp(max(abs(tree.flat).max(), abs(first_draw).max()))[1])
    exact, size = tree.flat / unit, len(tree.flat)
    leaves = [leaf for leaf in tree.leaves if leaf.size]
    if len(leaves) > 1:  # a different factor in each block changes the overall direction
        leaves.append(Leaf("all blocks", slice(0, size), (size,), np.dtype(float)))
    tests = [BiasTest(leaf, exact[leaf.span]) for leaf in leaves]
    overall = tests[-1]
    # Every column at every checkpoint gets an equal part of false_alarm (Bonferroni correction).
    column_count = sum(len(test.moments.mean) for test in tests)
    significance_level = false_alarm / (len(checkpoints) * column_count)

    def add_draws(draws: Array) -> None:
        for test in tests:
            test.add_draws(draws[:, test.leaf.span] / unit)

    add_draws(first_draw)
    batch_size = max(MIN_BATCH_DRAWS, MAX_BATCH_ENTRIES // size)
    for checkpoint in checkpoints:
        while sampler.draw_count < checkpoint:
            add_draws(sampler.sample_draws(min(checkpoint - sampler.draw_count, batch_size)))
        max_std = math.sqrt(overall.moments.variance[overall.entries].max())
        is_zero = overall.max_entry <= ENTRY_RELATIVE_TOLERANCE * max_std  # up to round-off
        reference = (max_std if is_zero else overall.max_entry) or 1.0
        round_off = compute_relative_round_off(sampler.epsilon) * reference
        rows = [
            test.classify_bias(significance_level, round_off, reference, tolerance)
            for test in tests
        ]
        if all(row.verdict == "pass" for row in rows):
            break

    bias = overall.moments.mean[overall.entries]
    standard_error = overall.moments.standard_error[overall.entries]
    variance = float(overall.moments.variance[overall.entries].sum())
    scale, scale_error = (math.nan, math.nan) if is_zero else overall.estimate_scale()
    cosine = math.nan if is_zero else overall.estimate_cosine()
    notes = []
    if max_std:
        z = (abs(bias) / (standard_error + round_off))[standard_error > 0].max(initial=0)
        notes.append(f"the largest bias of an entry that varies is {z:.1f} standard errors")
    if not is_zero:
        variance_text = f"variance {variance / (exact @ exact):.3g} ‖exact‖²"
        notes.append(f"scale {scale:.4g} ± {scale_error:.1g}, cosine {cosine:.4f}, {variance_text}")
    # An outcome of probability 10 / n is absent from n draws with probability e⁻¹⁰, about 5e-5.
    notes.append(
        f"false-positive rate: at most {false_alarm:g}, unless the mean depends on outcomes "
        f"rarer than 1 in {sampler.draw_count // 10:,}"
    )
    resolution = max(row.resolution or 0 for row in rows)
    if max_std and resolution > tolerance and not any(row.verdict == "fail" for row in rows):
        required_draws = float(f"{sampler.draw_count * (resolution / tolerance) ** 2:.2g}")
        notes.append(
            f"try max_draws={required_draws:.0f}, more samples in a draw, or a larger tolerance"
        )
    return EstimatorReport(
        tuple(_rescale_row(row, unit) for row in rows),
        tuple(notes),
        draws=sampler.draw_count,
        bias=tree.unflatten_float64(unit * bias),
        standard_error=tree.unflatten_float64(unit * standard_error),
        scale=scale,
        scale_error=scale_error,
        cosine=cosine,
        variance=variance * unit * unit,
        reference="a draw's standard deviation" if is_zero else "the largest entry",
    )


def _rescale_row(row: CheckRow, unit: float) -> CheckRow:
    exact, mean, error = (
        unit * (array or 0.0) for array in (row.analytic, row.numerical, row.error)
    )
    return replace(row, analytic=exact, numerical=mean, error=error)
