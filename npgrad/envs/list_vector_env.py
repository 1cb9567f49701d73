"""A vector environment that steps a list of single environments sequentially."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from npgrad.base.errors import InputError
from npgrad.envs.actions import select_action
from npgrad.envs.batched import AnyVectorEnv
from npgrad.envs.observations import Encoder
from npgrad.envs.registry import Env


class ListVectorEnv(AnyVectorEnv):
    """A lightweight SyncVectorEnv that returns lists, including a list of infos.

    Gymnasium's spends more time on merging arrays and infos than a small task spends on its step.

    Attributes
    ----------
    observations : list
        The latest observation of each sub-environment, as it was returned.
    stepped_indices : sequence of int
        The sub-environments that `step` advances. The others repeat their last observation.
    """

    def __init__(self, envs: Sequence[Env]) -> None:
        self.envs, self.num_envs = envs, len(envs)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = self.observation_space = envs[0].observation_space
        self.single_action_space = self.action_space = envs[0].action_space
        expected_spaces = self.observation_space, self.action_space
        for env in envs:
            if (env_spaces := (env.observation_space, env.action_space)) != expected_spaces:
                raise InputError(
                    f"all sub-environments must have the same spaces, got {expected_spaces} "
                    f"and {env_spaces}"
                )
        self._stack = Encoder(self.single_observation_space).stack
        self.observations: list[Any] = [None] * len(envs)
        self.stepped_indices: Sequence[int] = range(len(envs))
        self._infos: list[Any] = [{}] * len(envs)
        self._needs_reset = [False] * len(envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        indices = (
            np.flatnonzero(options["reset_mask"]).tolist() if options else range(self.num_envs)
        )
        for i in indices:
            env_seed = None if seed is None else seed + i
            self.observations[i], self._infos[i] = self.envs[i].reset(seed=env_seed)
            self._needs_reset[i] = False
        return self._stack(self.observations), self._infos

    def step(self, actions: Any) -> Any:
        num_envs, observations, infos = self.num_envs, self.observations, self._infos
        if isinstance(actions, (tuple, dict)):
            actions = [select_action(actions, i) for i in range(num_envs)]
        rewards: list[Any] = [0.0] * num_envs
        terminations, truncations = [False] * num_envs, [False] * num_envs
        for i in self.stepped_indices:
            if self._needs_reset[i]:
                observations[i], infos[i] = self.envs[i].reset()
                self._needs_reset[i] = False
                continue
            observations[i], reward, terminated, truncated, infos[i] = self.envs[i].step(actions[i])
            is_scalar_array = isinstance(reward, np.ndarray) and reward.size == 1
            rewards[i] = np.asarray(reward).item() if is_scalar_array else reward
            if terminated or truncated:
                terminations[i], truncations[i] = bool(terminated), bool(truncated)
                self._needs_reset[i] = True
        return self._stack(observations), rewards, terminations, truncations, infos

    def close_extras(self, **kwargs: Any) -> None:
        for env in self.envs:
            env.close()
