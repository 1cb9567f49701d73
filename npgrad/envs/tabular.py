"""Transition tables of finite MDPs, and the batched environment that samples from them."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from npgrad.base.errors import InputError
from npgrad.base.signatures import get_signature
from npgrad.base.types import Array
from npgrad.envs.batched import BatchedEnv


class TransitionTable(NamedTuple):
    """The K outcomes of each state and action, (S, A, K), and the distribution `start` (S,)."""

    probability: Array
    next_state: Array
    reward: Array
    terminated: Array
    start: Array

    @classmethod
    def from_env(cls, env: gymnasium.Env[Any, Any]) -> "TransitionTable":
        """Return the table of a toy-text environment, ignoring its wrappers and time limit."""
        base_env: Any = env.unwrapped
        if not (hasattr(base_env, "P") and hasattr(base_env, "initial_state_distrib")):
            raise InputError(f"{base_env} has no transition table P and initial_state_distrib")
        if getattr(base_env, "fickle_passenger", False):
            raise InputError(
                "the transition table does not cover fickle_passenger=True; set it to False"
            )
        transitions = [
            [base_env.P[s][a] for a in range(len(base_env.P[s]))] for s in range(len(base_env.P))
        ]
        max_outcomes = max(len(outcomes) for row in transitions for outcomes in row)
        padded = [
            [outcomes + [(0, 0, 0, 0)] * (max_outcomes - len(outcomes)) for outcomes in row]
            for row in transitions
        ]
        probability, next_state, reward, terminated = np.moveaxis(np.array(padded, float), -1, 0)
        start = np.asarray(base_env.initial_state_distrib, float)
        return cls(probability, next_state.astype(int), reward, terminated.astype(bool), start)

    def remap_actions(self, actions: Array) -> "TransitionTable":
        """Return the table in which action a in state s has the outcomes of actions[s, a]."""
        pairs = np.arange(len(actions))[:, None], actions
        probability, next_state, reward, terminated = (table[pairs] for table in self[:4])
        return TransitionTable(probability, next_state, reward, terminated, self.start)


def get_available_actions(env: gymnasium.Env[Any, Any]) -> Array | None:
    """Return the legal actions (S, A) of a toy-text environment that has a mask, as Taxi does."""
    base_env: Any = env.unwrapped
    try:
        get_signature(base_env.action_mask).bind(0)
    except (AttributeError, TypeError):  # no such method, or it takes no state
        return None
    return np.array([base_env.action_mask(state) for state in range(len(base_env.P))], bool)


class TabularEnv(BatchedEnv):
    """Samples `outcomes`. It observes the state's index, or its row of `features` (S, features).

    `available` (S, A), if given, marks the legal actions, which `action_masks` then returns.
    """

    def __init__(
        self,
        outcomes: TransitionTable,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        features: Array | None = None,
        available: Array | None = None,
    ) -> None:
        state_count, action_count, _ = outcomes.probability.shape
        self.outcomes, self.features, self.available = outcomes, features, available
        observations: Discrete | Box = Discrete(state_count)
        if features is not None:
            observations = Box(-np.inf, np.inf, features.shape[1:], np.float64)
        super().__init__(num_envs, max_episode_steps, observations, Discrete(action_count))
        # Make the cumulative sums end at exactly 1, so that no draw falls past the last outcome.
        cumulative, start = outcomes.probability.cumsum(axis=2), outcomes.start.cumsum()
        self._cumulative, self._start = cumulative / cumulative[..., -1:], start / start[-1]

    def start(self, count: int) -> Array:
        states: Array = self._start.searchsorted(self.np_random.random(count), side="right")
        return states

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        draws = self.np_random.random((len(state), 1))
        outcome = (draws < self._cumulative[state, actions]).argmax(axis=1)
        index = state, actions, outcome
        table = self.outcomes
        return table.next_state[index], table.reward[index], table.terminated[index]

    def action_masks(self) -> Array | None:
        """Return each sub-environment's legal actions, (n, A), or None without `available`."""
        return None if self.available is None else self.available[self.state]

    def observe(self, state: Array) -> Array:
        return state.copy() if self.features is None else self.features[state]
