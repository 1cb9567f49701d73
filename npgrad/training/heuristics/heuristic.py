"""The interface of a training heuristic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from npgrad.algorithms.algorithm import Algorithm
from npgrad.algorithms.report import Report
from npgrad.base.types import Array, State
from npgrad.estimation.rollout import Rollout
from npgrad.training.state import TrainingState


class UpdateInputs(NamedTuple):
    """The inputs of an update, which a heuristic may replace."""

    training_state: TrainingState
    algorithm: Algorithm
    rollout: Rollout


class HeuristicResult(NamedTuple):
    """The inputs for the update, the heuristic's new state, and its history columns."""

    inputs: UpdateInputs
    state: State
    columns: Mapping[str, float] = {}


@dataclass(frozen=True)
class Heuristic:
    """An optional training technique that is part of neither the algorithm nor the critic.

    A subclass names the option that switches it, and overrides any of the methods. `setting` is
    that option's value, or `off_value` under an algorithm that lacks the option. A heuristic's
    `state` is a dict of arrays and JSON values, initially {}, which is saved with the run.
    """

    name: ClassVar[str]  # in `run.aids`
    option_name: ClassVar[str]
    off_value: ClassVar[Any] = 0.0

    setting: Any

    def apply(self, inputs: UpdateInputs, state: State) -> HeuristicResult:
        """Adjust the inputs, between collection and the update."""
        return HeuristicResult(inputs, state)

    def observe_update(self, state: State, report: Report) -> State:
        """Return the state after an update with this report."""
        return state

    def has_acted(self, history: Mapping[str, Array], has_normalizer: bool) -> bool:
        """Return whether the heuristic affected a run with this history."""
        return bool(self.setting != self.off_value)
