"""Quantities derived from runs' histories. The tables and the figures both use these."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from npgrad.base.types import Array
from npgrad.comparison.statistics import compute_interquartile_mean
from npgrad.storage.records import Record

History = dict[str, Array]

CURVE_POINTS = 100  # the number of x values at which several runs are averaged
NOT_EVALUATED = "not evaluated"
# The solver returns at once when g = 0, so such an update says nothing about its cost or accuracy.
SOLVER_COLUMNS = ("seconds_solve", "residual", "iterations")
ZERO_GRADIENT_STATUSES = ("constant_advantages", "zero_gradient")


class Curves(NamedTuple):
    """Several runs' values y (runs, points) at common positions x (points,)."""

    x: Array
    y: Array


def add_evaluation_columns(record: Record) -> Record:
    """Return `record` with its final evaluation in the last row of its history.

    Resuming a run replaces its evaluation but keeps its history, so the comparison's result lasts.
    """
    evaluation, history = record.get("evaluation"), record["history"]
    if evaluation is None or "final_return" in history:
        return record
    is_last = np.arange(record["updates"]) == record["updates"] - 1
    action_mode = "stochastic" if record["needs_sampling"] else "deterministic"
    columns = {
        "final_return": np.where(is_last, evaluation["returns"].mean(), math.nan),
        "final_action_mode": np.where(is_last, action_mode, ""),
        "final_capped": np.where(is_last, evaluation["capped"].sum(), math.nan),
    }
    return record | {"history": history | columns}


def get_action_mode(history: History) -> str:
    """Return the final evaluation's "deterministic" or "stochastic", or NOT_EVALUATED."""
    return str(history.get("final_action_mode", [""])[-1]) or NOT_EVALUATED


def get_final_return(history: History) -> float:
    """Return the final evaluation's mean return, or without one the last training average."""
    is_evaluated = get_action_mode(history) != NOT_EVALUATED
    return float(history["final_return" if is_evaluated else "recent_return"][-1])


def get_column(history: History, name: str) -> Array:
    """Return a numeric column (updates,), with NaN where it was not measured."""
    if name not in history:
        return np.full(len(history["steps"]), math.nan)
    column = history[name].astype(float)
    if name in SOLVER_COLUMNS:
        column[np.isin(history["status"], ZERO_GRADIENT_STATUSES)] = math.nan
    return column


def align_curves(histories: Iterable[History], x_column: str, y_column: str) -> Curves:
    """Interpolate each run's `y_column` linearly onto common values of `x_column`.

    NaN values are skipped. A run that has ended keeps its last value, since dropping it would
    leave only the slow runs. A single run keeps its own x values.
    """
    curves = []
    for history in histories:
        y = get_column(history, y_column)
        if (is_known := ~np.isnan(y)).any():
            curves.append((history[x_column][is_known], y[is_known]))
    if not curves:
        return Curves(np.zeros(0), np.zeros((1, 0)))
    if len(curves) == 1:
        return Curves(curves[0][0], curves[0][1][None])
    grid = np.linspace(max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), CURVE_POINTS)
    return Curves(grid, np.array([np.interp(grid, x, y) for x, y in curves]))


def find_threshold_crossing(histories: Sequence[History], threshold: float, unit: str) -> float:
    """Return the `unit` at which the runs' learning curve first reaches `threshold`, or infinity.

    The learning curve is the interquartile mean of the training averages, as `plot` draws it.
    """
    x, values = align_curves(histories, unit, "recent_return")
    y = compute_interquartile_mean(values.T)
    if not (y >= threshold).any():
        return math.inf
    index = int((y >= threshold).argmax())
    segment = slice(max(index - 1, 0), index + 1)
    return float(np.interp(threshold, y[segment], x[segment]))


def find_target_confirmation(history: History, unit: str) -> float:
    """Return the `unit` at which evaluation confirmed the run's `target_return`, or infinity."""
    is_confirmed = history["reached"] != ""
    return float(history[unit][is_confirmed.argmax()]) if is_confirmed.any() else math.inf
