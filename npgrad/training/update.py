"""One update: the heuristics, then the algorithm. `train` and `inspect_update` both call it."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from npgrad.algorithms.algorithm import Algorithm
from npgrad.algorithms.report import Report
from npgrad.base.errors import RunError
from npgrad.base.types import Array
from npgrad.estimation.batch import Batch
from npgrad.estimation.rollout import Rollout
from npgrad.training.config import Config
from npgrad.training.heuristics.heuristic import UpdateInputs
from npgrad.training.state import TrainingState

AnyState = TypeVar("AnyState", bound=TrainingState)


class UpdateResult(NamedTuple):
    """The result of an update. The first three fields are its inputs, after the heuristics."""

    algorithm: Algorithm
    theta: Array
    rollout: Rollout
    batch: Batch
    report: Report
    heuristic_columns: dict[str, float]


def run_update(config: Config, state: AnyState, rollout: Rollout) -> tuple[AnyState, UpdateResult]:
    """Learn from a rollout of the state's policy, and return the next state."""
    inputs = UpdateInputs(state, config.get_algorithm(state.steps), rollout)
    heuristic_states, heuristic_columns = {}, dict[str, float]()
    for heuristic in config.heuristics:
        result = heuristic.apply(inputs, state.heuristic_states.get(heuristic.name, {}))
        inputs, heuristic_states[heuristic.name] = result.inputs, result.state
        heuristic_columns |= result.columns

    start, algorithm, rollout = inputs
    rng = np.random.default_rng(0)
    rng.bit_generator.state = state.random_state
    outcome = algorithm.update(start.policy, start.theta, start.state, rollout, rng)
    if not np.isfinite(outcome.theta).all():
        raise RunError(f"update {state.updates + 1} made θ NaN or infinite; lower the step size")

    next_state = replace(
        state,
        policy=start.policy,
        theta=outcome.theta,
        random_state=dict(rng.bit_generator.state),
        state=outcome.state,
        heuristic_states={
            heuristic.name: heuristic.observe_update(
                heuristic_states[heuristic.name], outcome.report
            )
            for heuristic in config.heuristics
        },
        steps=state.steps + len(rollout),
        updates=state.updates + 1,
    )
    return next_state, UpdateResult(
        algorithm, start.theta, rollout, outcome.batch, outcome.report, heuristic_columns
    )
