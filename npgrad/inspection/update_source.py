"""The sources of an update to inspect: a callback, a batch, a new run or a saved run."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from npgrad.algorithms.npg import NPG
from npgrad.algorithms.penalty import Penalty
from npgrad.algorithms.regularizer import Regularizer
from npgrad.algorithms.report import Report
from npgrad.algorithms.single_step import BATCH_OPTIONS, create_step_algorithm, take_single_step
from npgrad.algorithms.surrogate import Surrogate
from npgrad.algorithms.trpo import TRPO
from npgrad.base.errors import InputError, RunError
from npgrad.base.kinds import Choice, Integer
from npgrad.base.options import parse_value
from npgrad.base.types import Array
from npgrad.envs.env_factory import EnvSource
from npgrad.envs.registry import is_same_id
from npgrad.estimation.batch import Batch
from npgrad.estimation.estimator import CRITICS
from npgrad.policies.policy import Policy
from npgrad.training.callback import Update
from npgrad.training.env_args import merge_env_args
from npgrad.training.evaluate import create_run_collector
from npgrad.training.options import SCHEDULED_OPTIONS, TrainOptions
from npgrad.training.resolve import (
    ARCHITECTURE_OPTIONS,
    get_algorithm_class,
    resolve_resumed_config,
    select_accepted,
)
from npgrad.training.run import Run
from npgrad.training.train import train
from npgrad.training.update import run_update

BACKTRACKED, REJECTED = "backtracked", "rejected"
STEP_RULES: dict[str, type[TRPO | NPG | Penalty]] = {"trpo": TRPO, "npg": NPG, "penalty": Penalty}
DEFAULT_UPDATE_NUMBER = 5  # at update 1 the policy barely depends on the state, so F is atypical
UNLIMITED_STEPS = 10**18
COLLECTOR_OPTIONS = ("num_envs", "batched", "episode_cap")


class UpdateSelector(Integer):
    """An update number from 1, or BACKTRACKED or REJECTED for the first such update."""

    def __init__(self) -> None:
        super().__init__(1)
        self.allowed += f", {BACKTRACKED} or {REJECTED}"

    def parse(self, value: Any) -> Any:
        keyword = str(value).strip().lower()
        return keyword if keyword in (BACKTRACKED, REJECTED) else super().parse(value)


@dataclass(frozen=True)
class UpdateSnapshot:
    """A completed update from `theta` to `theta_new`, both (P,), on `batch` with `options`."""

    title: str
    policy: Policy
    theta: Array
    theta_new: Array
    batch: Batch
    report: Report
    options: dict[str, Any]
    aids: tuple[str, ...] = ()  # the heuristics that have been active in the run so far
    given_theta: Array | None = None  # the θ_new of another implementation, to diagnose

    @property
    def full_step(self) -> Array:
        """The step (P,) before any backtracking, in float64."""
        step = self.report.full_step
        return (self.theta_new - self.theta if step is None else step).astype(float)

    def build_surrogate(self, dtype: DTypeLike) -> Surrogate:
        """Return the objective that the update maximized, computed in `dtype`."""
        bonus = Regularizer(
            self.options.get("entropy_bonus", 0), self.options.get("log_barrier", 0)
        )
        return Surrogate(self.policy, self.theta.astype(dtype), self.batch, bonus)


def snapshot_update(update: Update) -> UpdateSnapshot:
    """Return the snapshot of an `update` that a callback of `train` received."""
    run = update.run
    title = f"{run.options['algo']} on {run.env}, seed {run.options['seed']}, update {run.updates}"
    scheduled_names = [name for name in SCHEDULED_OPTIONS if run.options.get(name)]
    options = run.options | {name: run.history[name][-1].item() for name in scheduled_names}
    return UpdateSnapshot(
        title, run.policy, update.theta, run.theta, update.batch, update.report, options, run.aids
    )


def step_on_batch(
    policy: Policy, theta: Array, batch: Batch, user_options: Mapping[str, Any]
) -> UpdateSnapshot:
    """Return the step that `trpo_step`, `npg_step` or `penalty_step` takes on `batch`."""
    options = dict(user_options)
    algo = parse_value("algo", Choice(STEP_RULES), options.pop("algo", "trpo"))
    seed = parse_value("seed", Integer(0), options.pop("seed", 0))
    rule, rng = create_step_algorithm(STEP_RULES[algo], options), np.random.default_rng(seed)
    theta_new, report = take_single_step(rule, policy, theta, batch, rng)
    unused_names = BATCH_OPTIONS | rule.get_inactive_options().keys()
    options = {name: value for name, value in rule.values().items() if name not in unused_names}
    options |= {"algo": algo, "seed": seed}
    title = f"{algo} on a given batch"
    return UpdateSnapshot(title, policy, theta, theta_new, batch, report, options)


def train_to_update(
    env: EnvSource,
    selector: int | str | None,
    user_options: Mapping[str, Any],
    callback: Callable[[Update], object],
) -> UpdateSnapshot:
    """Train with `user_options` up to the update that `selector` specifies, and return it.

    If `selector` is None, return the last accepted update up to number DEFAULT_UPDATE_NUMBER.
    If none was accepted, return the last one.
    """
    user_options = {**user_options, "eval_episodes": 0}
    if selector is None:
        updates: list[Update] = []

        def record_update(update: Update) -> bool:
            callback(update)
            updates.append(update)
            return len(updates) == DEFAULT_UPDATE_NUMBER

        train(env, callback=record_update, **{"steps": UNLIMITED_STEPS, **user_options})
        return snapshot_update(max(reversed(updates), key=lambda update: update.report.accepted))
    matches = []

    def stop_at_match(update: Update) -> bool:
        callback(update)
        if _is_selected(selector, update.run.updates, update.row):
            matches.append(update)
        elif selector == BACKTRACKED and update.report.accepted and not update.report.trials:
            algo = update.run.options["algo"]
            raise InputError(f"update={BACKTRACKED!r} does not apply: {algo} has no line search")
        return bool(matches)

    step_limit = {"steps": UNLIMITED_STEPS} if isinstance(selector, int) else {}
    run = train(env, callback=stop_at_match, **{**step_limit, **user_options})
    if matches:
        return snapshot_update(matches[0])
    raise RunError(
        f"the run ended after {run.updates} updates ({run.steps:,} steps), "
        f"{_describe_mismatch(selector)}; increase steps, or choose another update"
    )


def replay_update(
    run: Run,
    selector: int | str,
    env: EnvSource | None,
    user_options: Mapping[str, Any],
    callback: Callable[[Update], object],
) -> UpdateSnapshot:
    """Return a past update of `run`, by retraining from its seed and checking its history."""
    rows = [{name: x[i] for name, x in run.history.items()} for i in range(run.updates)]
    number = next((n for n, row in enumerate(rows, 1) if _is_selected(selector, n, row)), None)
    if number is None:
        raise InputError(f"the run has {run.updates} updates, {_describe_mismatch(selector)}")
    options = {name: value for name, value in user_options.items() if name != "env_args"}
    resolve_resumed_config(
        run.options,
        options,
        ["memory_limit"],
        "a past update is replayed with its original options",
    )
    create_run_collector(run, env, 0, user_options.get("env_args")).close()  # validates env

    def check_history(update: Update) -> None:
        callback(update)
        n, row = update.run.updates, rows[update.run.updates - 1]
        if update.run.steps != row["steps"] or not math.isclose(
            update.report.kl, row["kl"], rel_tol=1e-3, abs_tol=1e-12
        ):
            raise RunError(
                f"the replay diverges from the run's history at update {n}, which happens if the "
                "run was resumed, started from a given theta, or had other rounding errors; "
                "inspect an earlier update, or omit update to inspect the next one"
            )

    replay_options = {
        k: value for k, value in (run.options | options).items() if k not in ARCHITECTURE_OPTIONS
    }
    replay_options = select_accepted(replay_options, get_algorithm_class(replay_options)) | {
        "policy": run.policy
    }
    if replay_options["target_return"] is not None:
        replay_options["stop_at_target"] = False
    env, env_args = run.env if env is None else env, user_options.get("env_args") or {}
    replay_options["env_args"] = (
        merge_env_args(run, env_args) if is_same_id(env, run.env) else env_args
    )
    return train_to_update(env, number, replay_options, check_history)


def compute_next_update(
    run: Run, env: EnvSource | None, user_options: Mapping[str, Any]
) -> UpdateSnapshot:
    """Return one more update from a run's θ and critic, on a new batch."""
    options = {name: value for name, value in user_options.items() if name != "env_args"}
    frozen_names = {
        "algo",
        *ARCHITECTURE_OPTIONS,
        *TrainOptions.get_option_names(),
        "critic",
        *(x for c in CRITICS.values() for x in c.get_option_names()),
    }
    changeable_names = (run.options | options).keys() - frozen_names | {"seed", *COLLECTOR_OPTIONS}
    config = resolve_resumed_config(
        run.options, options, changeable_names, "this option cannot change in a trained run"
    )
    seed, env_args = config.training.seed, user_options.get("env_args")
    collector_options = {name: getattr(config.training, name) for name in COLLECTOR_OPTIONS}
    request = config.get_algorithm(run.steps).request(run.steps)
    with closing(create_run_collector(run, env, seed, env_args, **collector_options)) as collector:
        rollout = collector.collect(run.policy, run.theta, **request)
    random_state = dict(np.random.default_rng([seed, run.updates]).bit_generator.state)
    state, result = run_update(config, replace(run, random_state=random_state), rollout)
    return UpdateSnapshot(
        f"{config.algorithm.name} on {run.env}, a new batch after update {run.updates}",
        state.policy,
        result.theta,
        state.theta,
        result.batch,
        result.report,
        replace(config, algorithm=result.algorithm, schedules={}).to_options(),
        run.aids,
    )


def _is_selected(selector: int | str, number: int, row: Mapping[str, Any]) -> bool:
    if isinstance(selector, int):
        return number == selector
    return bool(row["backtracks"] > 0 if selector == BACKTRACKED else row["status"] != "accepted")


def _describe_mismatch(selector: int | str) -> str:
    """Return the clause of an error message for a `selector` that matches no update."""
    if isinstance(selector, int):
        return f"so update {selector} does not exist"
    return "and none backtracked" if selector == BACKTRACKED else "and none was rejected"
