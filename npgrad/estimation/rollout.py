"""The Rollout: collected transitions, and the episodes that ended among them."""

from dataclasses import dataclass, field

import numpy as np

from npgrad.base.types import Array, Features


@dataclass(frozen=True)
class Episodes:
    """The results of K finished episodes.

    Attributes
    ----------
    returns : (K,) array
        Each one's undiscounted sum of rewards.
    lengths : (K,) array of int
        Its number of steps.
    envs : (K,) array of int
        The index of its sub-environment.
    capped : (K,) array of bool
        Whether `episode_cap` truncated it, and not the environment.
    info : dict of (K,) arrays
        For each of `info_keys`, its sum over the episode's steps, or NaN if none had it.
    """

    returns: Array = field(default_factory=lambda: np.zeros(0))
    lengths: Array = field(default_factory=lambda: np.zeros(0, int))
    envs: Array = field(default_factory=lambda: np.zeros(0, int))
    capped: Array = field(default_factory=lambda: np.zeros(0, bool))
    info: dict[str, Array] = field(default_factory=dict)

    @property
    def mean_return(self) -> float:
        """The mean of the returns, or NaN if there are none."""
        if not len(self.returns):
            return np.nan
        first = self.returns[0]
        return float(first + (self.returns - first).mean())  # exact if all returns are equal

    @property
    def standard_error(self) -> float:
        """The standard error of `mean_return`, or NaN with fewer than two episodes."""
        if (count := len(self.returns)) < 2:
            return np.nan
        norm = np.hypot.reduce(self.returns - self.mean_return)  # squares could overflow
        return float(norm / np.sqrt(count * (count - 1)))


@dataclass(frozen=True)
class Rollout:
    """N transitions in time order, grouped by sub-environment.

    Attributes
    ----------
    obs, next_obs : (N, features) array, OneHot or Masked
        The states before and after each step. At the end of an episode, next_obs is the final
        observation, not the next episode's first.
    actions : (N, *action_shape) array
        As sampled, before any clipping.
    rewards : (N,) array
        The reward of each step.
    terminated : (N,) array of bool
        Where the episode reached a terminal state.
    truncated : (N,) array of bool
        Where the episode was truncated: by a time limit, or by the end of collection.
    episodes : Episodes
        Those that finished in this rollout, including their steps in earlier rollouts.
    bonus : (N,) array or None
        Intrinsic rewards, such as an exploration bonus, which are not part of the task's return.
    info : dict of (N,) arrays
        For each of `info_keys`, that entry of each step's info, or NaN where it has none.
    """

    obs: Features
    actions: Array
    rewards: Array
    next_obs: Features
    terminated: Array
    truncated: Array
    episodes: Episodes = field(default_factory=Episodes)
    bonus: Array | None = None
    info: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def ends(self) -> Array:
        """Whether each row is the last of its episode within this rollout, (N,)."""
        ends = np.logical_or(self.terminated, self.truncated)
        ends[-1] = True
        return ends

    def find_episode_starts(self) -> Array:
        """Return, for each row, the index of its episode's first row in this rollout, (N,)."""
        starts = np.concatenate([[True], self.ends[:-1]])
        rows: Array = np.flatnonzero(starts)[starts.cumsum() - 1]
        return rows
