"""The counts of every transition collected so far: an empirical model of a finite MDP."""

from typing import NamedTuple

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array, Features, State
from npgrad.estimation.rollout import Rollout
from npgrad.nn.one_hot import OneHot, join_rows, strip_mask

TERMINAL_STATE = -1  # the state that follows a termination
MAX_FEATURE_ENTRIES = 2**27  # the number of states times the number of features


class TransitionCounts(NamedTuple):
    """S states, indexed in order of first visit, and the T distinct transitions among them.

    obs: each state's features, (S, features).
    transitions: the state, the action and the next state or TERMINAL_STATE, (T, 3).
    visits, rewards: each transition's visit count, and the sum of its rewards, (T,).
    """

    obs: Features
    transitions: Array
    visits: Array
    rewards: Array

    @classmethod
    def from_state(cls, state: State | None, obs_template: Features) -> "TransitionCounts":
        """Return the counts in `state`, or empty ones for observations like `obs_template`."""
        if not state:
            return cls(
                strip_mask(obs_template)[:0], np.zeros((0, 3), int), np.zeros(0), np.zeros(0)
            )
        obs = state["obs"]
        if obs.ndim == 1:  # one-hot rows are stored as their indices
            obs = OneHot(obs, obs_template.shape[1])
        return cls(obs, state["transitions"], state["visits"], state["rewards"])

    def to_state(self) -> State:
        """Return the counts as a dict of arrays."""
        obs = self.obs.indices if isinstance(self.obs, OneHot) else self.obs
        return self._asdict() | {"obs": obs}

    def with_rollout(self, rollout: Rollout) -> tuple["TransitionCounts", Array, Array]:
        """Return the counts including `rollout`, and the indices of its states and next states."""
        known_obs, states = assign_state_indices(self.obs, strip_mask(rollout.obs))
        known_obs, next_states = assign_state_indices(known_obs, strip_mask(rollout.next_obs))
        successors = np.where(rollout.terminated, TERMINAL_STATE, next_states)
        transitions = np.vstack([self.transitions, np.c_[states, rollout.actions, successors]])
        # Encode each transition as an integer, to merge duplicates. + 1 maps TERMINAL_STATE to 0.
        keys = np.ravel_multi_index(tuple(transitions.T + 1), transitions.max(axis=0) + 2)
        _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
        visits = np.bincount(groups, np.r_[self.visits, np.ones(len(rollout))])
        rewards = np.bincount(groups, np.r_[self.rewards, rollout.rewards])
        counts = TransitionCounts(known_obs, transitions[first_rows], visits, rewards)
        return counts, states, next_states


def assign_state_indices(known_obs: Features, obs: Features) -> tuple[Features, Array]:
    """Return `known_obs` (S, features) with any new rows of `obs` appended, and each index."""
    # Hash each row. With integer features and multipliers the sum has no rounding error.
    multipliers = np.random.default_rng(0).integers(2**40, size=known_obs.shape[1])
    keys = np.r_[known_obs.dot(multipliers), obs.dot(multipliers)]
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    known_count = len(known_obs)
    new = obs[np.sort(first_rows[first_rows >= known_count]) - known_count]
    if not (isinstance(known_obs, OneHot) and isinstance(new, OneHot)):
        known_obs, new = np.asarray(known_obs), np.asarray(new)
        _validate_new_states(new, known_obs.size + new.size)
    state_indices = first_rows.argsort().argsort()  # number the groups in order of first appearance
    return join_rows([known_obs, new]), state_indices[groups[known_count:]]


def _validate_new_states(obs: Array, entry_count: int) -> None:
    if len(non_integers := obs[obs % 1 != 0]):
        raise InputError(
            f"critic table needs integer observations, got {non_integers[0]:g}; "
            "use critic linear or mlp"
        )
    if entry_count > MAX_FEATURE_ENTRIES:
        raise InputError(
            f"critic table stores up to {MAX_FEATURE_ENTRIES:,} observation entries, got "
            f"{entry_count:,}; use critic linear or mlp"
        )
