"""The base class of a vector environment whose dynamics are vectorized with NumPy."""

import copy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from npgrad.base.types import Array
from npgrad.envs.observations import Space

AnyVectorEnv = VectorEnv[Any, Any, Any]


class BatchedEnv(AnyVectorEnv):
    """A Gymnasium vector environment that steps all its sub-environments in one NumPy pass.

    A subclass implements `start`, `advance` and `observe`. Its `state` has one column for each
    sub-environment. The step after an episode ends is an autoreset, as in NEXT_STEP mode.

    Parameters
    ----------
    num_envs : int
        The number of sub-environments.
    max_episode_steps : int or None
        The time limit, if any.
    observations, actions : gymnasium.Space
        The spaces of one sub-environment.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> from gymnasium.spaces import Discrete
    >>> class Corridor(npgrad.BatchedEnv):
    ...     def start(self, count):
    ...         return np.zeros(count, int)
    ...
    ...     def advance(self, state, actions):
    ...         return state + actions, np.full(len(state), -1.0), state + actions == 3
    ...
    ...     def observe(self, state):
    ...         return state.copy()
    >>> env = Corridor(2, 10, Discrete(4), Discrete(2))
    >>> _ = env.reset(seed=0)
    >>> env.step(np.array([1, 0]))[0]
    array([1, 0])
    """

    _needs_reset: Array

    def __init__(
        self, num_envs: int, max_episode_steps: int | None, observations: Space, actions: Space
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.single_observation_space, self.single_action_space = observations, actions
        self.observation_space = batch_space(observations, num_envs)
        self.action_space = batch_space(actions, num_envs)

    def start(self, count: int) -> Array:
        """Return `count` initial states, (…, count), drawn with `self.np_random`."""
        raise NotImplementedError

    def advance(self, state: Array, actions: Any) -> tuple[Array, Array, Array]:
        """Step n sub-environments. Return new arrays, and leave the arguments unchanged.

        Parameters
        ----------
        state : (…, n) array
            The current states.
        actions : (n, …) array
            The actions. For a Tuple or Dict space, a tuple or dict of such arrays.

        Returns
        -------
        state : (…, n) array
            The next states.
        rewards : (n,) array
            The step's rewards.
        terminated : (n,) array of bool
            Where the episode has terminated. `step` applies the time limit.
        """
        raise NotImplementedError

    def observe(self, state: Array) -> Array:
        """Return the observations, (n, …), of the states (…, n), in a new array."""
        raise NotImplementedError

    def with_num_envs(self, num_envs: int) -> "BatchedEnv":
        """Return the same task with `num_envs` sub-environments. Reset it before use."""
        env = copy.copy(self)
        spaces = self.single_observation_space, self.single_action_space
        BatchedEnv.__init__(env, num_envs, self.max_episode_steps, *spaces)
        return env

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "reset_mask" in options:  # a partial reset, as in SyncVectorEnv
            self._reset_partially(options["reset_mask"])
            self._needs_reset = self._needs_reset & ~options["reset_mask"]
        else:
            self.state, self._step_count = self.start(self.num_envs), 0
            self._truncation_steps = np.full(self.num_envs, self.max_episode_steps or np.inf, float)
            self._needs_reset = np.zeros(self.num_envs, bool)
        return self.observe(self.state), {}

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if self.single_action_space.shape is not None:  # a Tuple or Dict has no shape
            actions = np.asarray(actions)
        self.state, rewards, terminated = self.advance(self.state, actions)
        self._step_count += 1
        reset_mask = self._needs_reset
        if np.count_nonzero(reset_mask):
            self._reset_partially(reset_mask)
            rewards[reset_mask], terminated[reset_mask] = 0, False
        truncated = self._truncation_steps <= self._step_count
        self._needs_reset = terminated | truncated
        return self.observe(self.state), rewards, terminated, truncated, {}

    def _reset_partially(self, reset_mask: Array) -> None:
        self.state[..., reset_mask] = self.start(int(np.count_nonzero(reset_mask)))
        self._truncation_steps[reset_mask] = self._step_count + (self.max_episode_steps or np.inf)
