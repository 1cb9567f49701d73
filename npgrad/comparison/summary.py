"""The statistics of a comparison, as typed records. Their field names are the JSON keys."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from npgrad.base.types import Array
from npgrad.comparison.labels import DisplayNames
from npgrad.comparison.metrics import (
    History,
    find_target_confirmation,
    find_threshold_crossing,
    get_action_mode,
    get_column,
    get_final_return,
)
from npgrad.comparison.statistics import (
    Interval,
    compute_permutation_p_value,
    estimate_interquartile_mean,
    estimate_win_probability,
)
from npgrad.storage.records import Record
from npgrad.training.options import list_active_heuristics

MAX_METHODS_FOR_ALL_PAIRS = 4  # with more methods, each is compared only with the best


@dataclass(frozen=True)
class MethodRuns:
    """One method's record for each seed, which is None if that run has not finished."""

    label: str
    options: dict[str, Any]
    target: float | None
    records_by_seed: list[Record | None]

    @property
    def records(self) -> list[Record]:
        """The finished runs."""
        return [record for record in self.records_by_seed if record]

    @property
    def histories(self) -> list[History]:
        """The finished runs' histories."""
        return [record["history"] for record in self.records]

    @property
    def confirms_target(self) -> bool:
        """Whether the runs had a `target_return`. Otherwise `target` is a registered threshold."""
        return self.options.get("target_return") is not None

    def get_final_returns(self) -> Array:
        """Return each seed's final return, (seeds,), which is NaN for an unfinished run."""
        return self._map_histories(get_final_return, math.nan)

    def find_times_to_target(self, unit: str) -> Array:
        """Return each seed's "steps" or "seconds" to the target, (seeds,), or infinity."""

        def find_time(history: History) -> float:
            if self.target is None or self.confirms_target:
                return find_target_confirmation(history, unit)
            return find_threshold_crossing([history], self.target, unit)

        return self._map_histories(find_time, math.inf)

    def aggregate_time_to_target(self, unit: str) -> float:
        """Return the median time to a confirmed target, or else the learning curve's time."""
        if self.target is None or self.confirms_target:
            return float(np.median(self.find_times_to_target(unit)))
        return find_threshold_crossing(self.histories, self.target, unit)

    def _map_histories(self, function: Callable[[History], float], default: float) -> Array:
        records = self.records_by_seed
        return np.array([function(record["history"]) if record else default for record in records])


class MethodSummary(NamedTuple):
    """One method's statistics; docs/comparing.md defines them. NaN means not measured."""

    method: str
    runs: int
    final_return: Interval
    action_modes: dict[str, int]
    capped_episodes: int
    training_return: Interval
    steps: float
    seconds: float
    reached: int
    steps_to_target: float
    seconds_to_target: float
    parameters: int | None
    solver_ms: float
    residual: float
    solver_angle: float
    solver_gain_fraction: float
    updates: float
    updates_without_step: float
    statuses: dict[str, int]
    kl_violations: float | None
    kl_violation_fraction: float
    largest_kl: float
    largest_kl_over_limit: float
    backtracks: float
    by_seed: dict[str, list[float]]
    options: dict[str, Any]
    info: dict[str, float]
    aids: list[str]


class PairSummary(NamedTuple):
    """The probabilities that a run of method `a` beats a run of `b`, and the p-values."""

    a: str
    b: str
    higher_return: Interval
    fewer_steps: Interval
    p_return: float
    p_steps: float


class Failure(NamedTuple):
    """A run that raised an exception, or whose process died."""

    method: str
    seed: int
    error: str


class ComparisonSummary(NamedTuple):
    """Everything that the tables show. Methods are identified by their full labels."""

    env: str
    env_args: dict[str, Any]
    seeds: list[int]
    target: float | None
    is_target_confirmed: bool
    differences: dict[str, list[Any]]
    display_names: DisplayNames
    methods: list[MethodSummary]
    baseline: str | None
    pairs: list[PairSummary]
    failures: list[Failure]

    def get_name(self, label: str) -> str:
        """Return the abbreviated name of the method `label`."""
        return str(self.display_names.names[label])


def summarize_method(runs: MethodRuns) -> MethodSummary:
    """Return the statistics of one method's runs."""
    histories, options, records = runs.histories, runs.options, runs.records

    def pool_column(name: str) -> Array:
        return np.concatenate([[], *(get_column(history, name) for history in histories)])

    def get_last_values(name: str) -> Array:
        return np.array([get_column(history, name)[-1] for history in histories])

    def average_per_run(total: float) -> float:
        return float(total / len(histories)) if histories else math.nan

    def average_last_quarter(name: str) -> float:
        columns = (get_column(history, name) for history in histories)
        means = [_reduce_known(np.mean, column[3 * len(column) // 4 :]) for column in columns]
        return average_per_run(sum(means))

    statuses = Counter(status for history in histories for status in history["status"].tolist())
    kls, kl_limits = pool_column("kl"), pool_column("kl_limit")
    has_kl_limit, violation_count = bool(options.get("kl_limit")), int((kls > kl_limits).sum())
    step_count = statuses["accepted"]
    final_returns, steps_to_target = runs.get_final_returns(), runs.find_times_to_target("steps")
    aids = [
        list_active_heuristics(options, record["history"], bool(record["normalizer"]))
        for record in records
    ]
    return MethodSummary(
        method=runs.label,
        runs=len(histories),
        final_return=estimate_interquartile_mean(final_returns),
        action_modes=dict(Counter(map(get_action_mode, histories))),
        capped_episodes=int(np.nansum(get_last_values("final_capped"))),
        training_return=estimate_interquartile_mean(get_last_values("recent_return")),
        steps=average_per_run(get_last_values("steps").sum()),
        seconds=average_per_run(get_last_values("seconds").sum()),
        reached=int(np.isfinite(steps_to_target).sum()),
        steps_to_target=runs.aggregate_time_to_target("steps"),
        seconds_to_target=runs.aggregate_time_to_target("seconds"),
        parameters=len(records[0]["theta"]) if records else None,
        solver_ms=1e3 * _reduce_known(np.median, pool_column("seconds_solve")),
        residual=_reduce_known(np.median, pool_column("residual")),
        solver_angle=_reduce_known(np.median, pool_column("solver_angle")),
        solver_gain_fraction=_reduce_known(np.median, pool_column("solver_gain_fraction")),
        updates=average_per_run(statuses.total()),
        updates_without_step=average_per_run(statuses.total() - step_count),
        statuses=dict(statuses),
        kl_violations=average_per_run(violation_count) if has_kl_limit else None,
        kl_violation_fraction=(
            violation_count / step_count if has_kl_limit and step_count else math.nan
        ),
        largest_kl=_reduce_known(np.max, kls),
        largest_kl_over_limit=_reduce_known(np.max, kls / kl_limits),
        backtracks=average_per_run(pool_column("backtracks").sum()),
        by_seed={
            "return": final_returns.tolist(),
            "steps_to_target": steps_to_target.tolist(),
            "seconds_to_target": runs.find_times_to_target("seconds").tolist(),
        },
        options=options,
        info={key: average_last_quarter(f"info_{key}") for key in options.get("info_keys", ())},
        aids=sorted(set().union(*aids)),
    )


def summarize_pairs(methods: list[MethodSummary]) -> tuple[str | None, list[PairSummary]]:
    """Return the label of the baseline method, if there is one, and the pairwise comparisons."""
    if len(methods) <= MAX_METHODS_FOR_ALL_PAIRS:
        return None, [_summarize_pair(a, b) for a, b in combinations(methods, 2)]
    best = max(methods, key=lambda method: np.nan_to_num(method.final_return.value, nan=-math.inf))
    return best.method, [_summarize_pair(method, best) for method in methods if method is not best]


def serialize_rows(rows: Iterable[MethodSummary | PairSummary | Failure]) -> list[dict[str, Any]]:
    """Return the rows as dicts. `final_return` gets the key "return", which is a Python keyword."""
    return [
        {
            "return" if name == "final_return" else name: (
                value._asdict() if isinstance(value, Interval) else value
            )
            for name, value in row._asdict().items()
        }
        for row in rows
    ]


def _summarize_pair(a: MethodSummary, b: MethodSummary) -> PairSummary:
    returns = np.array([a.by_seed["return"], b.by_seed["return"]])
    negated_steps = -np.array([a.by_seed["steps_to_target"], b.by_seed["steps_to_target"]])
    if np.isinf(negated_steps).all():  # no run reached the target, which is no evidence of a tie
        negated_steps[:] = math.nan
    return PairSummary(
        a.method,
        b.method,
        estimate_win_probability(*returns),
        estimate_win_probability(*negated_steps),
        compute_permutation_p_value(*returns),
        compute_permutation_p_value(*negated_steps),
    )


def _reduce_known(reduce: Callable[[Array], Any], values: Array) -> float:
    """Return `reduce` of the values that are not NaN, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(reduce(known)) if len(known) else math.nan
