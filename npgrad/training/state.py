"""The state of training: everything that the next update, and the next target test, depend on."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npgrad.base.types import Array, State
from npgrad.policies.policy import Policy


class ReturnSummary(NamedTuple):
    """A summary of the episodes that finished when the run had taken `steps` steps."""

    steps: int
    episode_count: int
    lowest_return: float


@dataclass(frozen=True)
class StoppingState:
    """The persistent state of `EarlyStopping`. `recent_returns` cover the run's latest half."""

    last_test_steps: int = 0
    failed_test_count: int = 0
    is_confirmed: bool = False
    recent_returns: tuple[ReturnSummary, ...] = ()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TrainingState:
    """The state after a complete update. It is saved with the run, and never modified in place.

    Attributes
    ----------
    policy : Policy
        With its observation statistics.
    theta : (P,) array
    random_state : dict
        The state of the generator that updates draw from.
    state : dict
        The algorithm's state, which includes its critic's and its optimizer's.
    heuristic_states : dict
        Each heuristic's state, by its name.
    stopping_state : StoppingState
    steps, updates : int
        The totals so far.
    steps_under_way : int
        The steps of the episodes in progress, summed over the sub-environments.
    """

    policy: Policy
    theta: Array
    random_state: dict[str, Any]
    state: State = field(default_factory=dict)
    heuristic_states: dict[str, State] = field(default_factory=dict)
    stopping_state: StoppingState = field(default_factory=StoppingState)
    steps: int = 0
    updates: int = 0
    steps_under_way: int = 0
