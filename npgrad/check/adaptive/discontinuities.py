"""Searches for the discontinuities that rounding or a solver's tolerance leaves in a function.

Both searches repeatedly halve an interval. The change across a discontinuity stays constant, while
the change across a continuous interval at least halves each time.
"""

import math

import numpy as np

from npgrad.base.types import Array
from npgrad.check.central_difference import LineFunction

# The bisection's limits on its interval, as fractions of the short step. It may report continuity
# only below the first, because a steep but continuous rise is indistinguishable at larger widths.
MAX_CONTINUITY_TEST_WIDTH = 1e-3
MIN_BISECTION_WIDTH = 1e-9

GRID_POINT_COUNT = 41  # the size of the initial grid
DIFFERENCE_ORDER = 6  # cancels polynomials up to degree 5
# A discontinuity of height 1 gives differences up to this binomial coefficient, which is 10.
MAX_UNIT_DISCONTINUITY_DIFFERENCE = math.comb(DIFFERENCE_ORDER - 1, DIFFERENCE_ORDER // 2)
REFINEMENT_COUNT = 16  # reduces a continuous function's differences by at least 2¹⁶
# A discontinuity above this fraction of the function's range is part of the function, not noise.
MAX_RELATIVE_HEIGHT = 1e-2


def find_discontinuity(
    line: LineFunction,
    output_index: int,
    value_at_zero: float,
    derivative: float,
    short_step: float,
    radius: float,
) -> float:
    """Return the height of a discontinuity of `line` within ±radius, or 0 if none is found.

    Subtract the tangent with the `derivative` that was estimated at `short_step`. Then bisect, and
    keep the half over which the residual changes more.
    """

    def evaluate_residual(t: float) -> tuple[float, float]:
        return t, line(t)[output_index] - value_at_zero - derivative * t

    def is_decreasing(changes: list[float]) -> bool:
        # Four bisections divide a continuous change by about 16. They divide a discontinuity by at
        # most 2, which happens if f takes an intermediate value at it. 5 separates the two.
        return not changes[-1] > changes[-5] / 5

    low, middle, high = evaluate_residual(-radius), (0.0, 0.0), evaluate_residual(radius)
    changes = []
    while high[0] - low[0] > MIN_BISECTION_WIDTH * short_step and low[0] < middle[0] < high[0]:
        if abs(middle[1] - low[1]) > abs(high[1] - middle[1]):
            high = middle
        else:
            low = middle
        changes.append(abs(high[1] - low[1]))
        if high[0] - low[0] < MAX_CONTINUITY_TEST_WIDTH * short_step and is_decreasing(changes):
            return 0.0
        middle = evaluate_residual((low[0] + high[0]) / 2)
    return 0.0 if is_decreasing(changes) else changes[-1]


def find_small_discontinuity(line: LineFunction, output_index: int, radius: float) -> float:
    """Return the height of a discontinuity within ±radius that is far below the range of `line`.

    High-order differences on a grid are nearly 0 where the function is smooth, so the grid is
    refined around the largest one. Return 0 if that difference decreases under refinement.
    """

    def evaluate(points: Array) -> Array:
        return np.array([line(point)[output_index] for point in points])

    t = np.linspace(-radius, radius, GRID_POINT_COUNT)
    y = evaluate(t)
    if not np.isfinite(y).all():  # a pole at the boundary of the domain resembles a discontinuity
        return 0.0
    value_range, heights = np.ptp(y), []
    for _ in range(REFINEMENT_COUNT):
        differences = np.nan_to_num(abs(np.diff(y, DIFFERENCE_ORDER)), posinf=0)
        heights.append(float(differences.max()) / MAX_UNIT_DISCONTINUITY_DIFFERENCE)
        # Six refinements divide a continuous change by about 64, and a discontinuity by about 1.
        # 8 is the geometric mean of the two.
        if len(heights) > 6 and not heights[-1] > heights[-7] / 8:
            return 0.0
        window = slice(differences.argmax(), differences.argmax() + DIFFERENCE_ORDER + 1)
        t = np.linspace(t[window][0], t[window][-1], 2 * DIFFERENCE_ORDER + 1)
        y = np.insert(y[window], range(1, DIFFERENCE_ORDER + 1), evaluate(t[1::2]))
    return heights[-1] if heights[-1] < MAX_RELATIVE_HEIGHT * value_range else 0.0
