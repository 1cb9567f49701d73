"""Measuring a run's solver against the exact solution of (F + λI)x = g, on the run's batches."""

import math
from contextlib import suppress

import numpy as np

from npgrad.algorithms.regularizer import Regularizer
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.errors import SolverError
from npgrad.base.types import Array
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.solve import solve
from npgrad.training.callback import Update
from npgrad.training.options import ALGORITHMS

MAX_EXACT_PARAMETERS = 2000  # an exact solve at this P takes about 100 MB and a few tenths of 1 s
MEASUREMENTS_PER_RUN = 5


class SolverAccuracyCallback:
    """A `train` callback that adds the history columns "solver_angle" and "solver_gain_fraction".

    It measures the first update that takes a step in each of MEASUREMENTS_PER_RUN equal parts of
    the step budget. A custom algorithm is skipped, since its step need not follow its solver's x.
    """

    def __init__(self) -> None:
        self._next_measurement_steps = 0.0

    def __call__(self, update: Update) -> None:
        steps = update.row["steps"]
        if steps < self._next_measurement_steps:  # tested first, since `update.run` is a deep copy
            return
        options = update.run.options
        is_measurable = (
            options["algo"] in ALGORITHMS
            and "solver" in options
            and update.policy.size <= MAX_EXACT_PARAMETERS
            and update.report.accepted
        )
        if not is_measurable:
            return
        interval = options["steps"] / MEASUREMENTS_PER_RUN
        self._next_measurement_steps = (steps // interval + 1) * interval

        theta = update.theta.astype(float)
        bonus = Regularizer(update.row["entropy_bonus"], options["log_barrier"])
        surrogate = Surrogate(update.policy, theta, update.batch, bonus)
        # Backtracking can leave a step so short that rounding θ changes its direction.
        full_step = update.report.full_step
        direction = update.theta_new - theta if full_step is None else full_step.astype(float)
        if direction.any():
            with suppress(SolverError):  # F + λI is numerically singular: there is no reference
                update.row["solver_angle"], update.row["solver_gain_fraction"] = measure_accuracy(
                    surrogate.fisher(), surrogate.gradient(), update.row["damping"], direction
                )


def measure_accuracy(F: Fisher, g: Array, damping: float, x: Array) -> tuple[float, float]:
    """Return the angle in degrees between x (P,) and x* = (F + λI)⁻¹g, and x's gain fraction.

    A step along x with ½ Δᵀ(F + λI)Δ = δ has the predicted gain √(2δ) · gᵀx / √(xᵀ(F + λI)x). The
    gain fraction is that divided by the same for x*, which maximizes it. δ cancels.
    """

    def predict_gain(direction: Array) -> float:
        return float(g @ direction) / math.sqrt(F.quadratic_form(direction) + damping)

    exact = _normalize(solve(F, g, "cholesky" if damping else "pinv", damping).x)
    x = _normalize(x)
    # arccos(xᵀx*) would lose half the digits of a small angle.
    angle = 2 * math.atan2(np.linalg.norm(x - exact), np.linalg.norm(x + exact))
    return math.degrees(angle), predict_gain(x) / predict_gain(exact)


def _normalize(vector: Array) -> Array:
    scaled = vector / np.abs(vector).max()  # so that the squares neither overflow nor underflow
    return np.asarray(scaled / np.linalg.norm(scaled))
