"""Applying a function of one observation to each sub-environment of a vector environment."""

from collections.abc import Callable
from typing import Any

from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from npgrad.envs.adapter import VectorEnvAdapter
from npgrad.envs.list_vector_env import ListVectorEnv


class FunctionActor:
    """Computes the next batch of actions for `adapter` by calling `act` on each observation.

    `act` is never called on the final observation of an episode.
    """

    def __init__(self, act: Callable[[Any], Any], adapter: VectorEnvAdapter) -> None:
        self._act, self._adapter = act, adapter

    def __call__(self) -> Any:
        env, is_running = self._adapter.env, self._adapter.is_running
        if isinstance(env, ListVectorEnv):  # ListVectorEnv takes a list of unbatched actions
            pairs = zip(env.observations, is_running, strict=True)
            return [self._act(obs) if running else None for obs, running in pairs]
        space = env.single_action_space
        observations = iterate(env.observation_space, self._adapter.raw_observations)
        actions = [
            self._act(obs) if running else space.sample()  # an autoreset ignores its action
            for obs, running in zip(observations, is_running, strict=True)
        ]
        batch: Any = create_empty_array(space, env.num_envs)
        return concatenate(space, actions, batch)
