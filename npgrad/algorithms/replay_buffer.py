"""The replay buffer: the latest transitions of a run, as named arrays."""

import numpy as np

from npgrad.base.types import State
from npgrad.estimation.rollout import Rollout

COLUMNS = ("obs", "actions", "rewards", "next_obs", "terminated", "truncated")


def append_transitions(replay: State | None, rollout: Rollout, capacity: int) -> State:
    """Return the latest `capacity` transitions, or all of `rollout` if it is longer.

    `Rollout(**replay)` converts the result to a Rollout.
    """
    new = {name: np.asarray(getattr(rollout, name)) for name in COLUMNS}
    retained_count = capacity - len(rollout)
    if replay is None or retained_count <= 0:
        return new
    return {name: np.concatenate([replay[name][-retained_count:], new[name]]) for name in COLUMNS}
