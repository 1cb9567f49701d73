"""Checks and workarounds for Gymnasium's wrappers and vector environments."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from npgrad.base.errors import InputError
from npgrad.base.types import Array

# This attribute is True while NormalizeObservation or NormalizeReward updates its statistics.
UPDATE_FLAG = "update_running_mean"


def reject_running_statistics(env: Any) -> None:
    """Raise InputError if a wrapper of `env` rescales by statistics that it still updates."""
    for wrapper_name in _find_updating_wrappers(env):
        raise InputError(
            f"{wrapper_name} keeps running statistics, which a run cannot save, so each "
            "sub-environment and each evaluation would be a different task. Remove it: the option "
            "normalize standardizes observations and is saved with the policy, and "
            f"TransformReward scales rewards by a constant. Or freeze it with {UPDATE_FLAG} = False"
        )


def _find_updating_wrappers(env: Any) -> Iterator[str]:
    """Yield the names of the wrappers, at any depth, whose statistics are not frozen."""
    if getattr(env, UPDATE_FLAG, False) is True:
        yield type(env).__name__
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from _find_updating_wrappers(env.env)
    elif isinstance(env, AsyncVectorEnv):
        # Requesting an attribute that a sub-environment lacks would terminate its process.
        if all(env.call("has_wrapper_attr", UPDATE_FLAG)) and any(env.get_attr(UPDATE_FLAG)):
            yield "NormalizeObservation or NormalizeReward"
    elif isinstance(env, VectorEnv):
        for sub_env in getattr(env, "envs", ()):
            yield from _find_updating_wrappers(sub_env)


def get_autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    """Return how a vector environment starts a sub-environment's next episode."""
    base_env = env.unwrapped
    if isinstance(base_env, SyncVectorEnv | AsyncVectorEnv) and env.metadata is base_env.metadata:
        # Gymnasium 1.3 writes the mode into the metadata of the sub-environments' class, where
        # the next vector environment of that class overwrites it.
        return AutoresetMode(base_env.autoreset_mode)
    return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


class PartialResetOptions(dict[str, Any]):
    """The `options` of a partial reset, whose `reset_mask` (n,) stays readable after `pop`.

    Gymnasium's vector environments pop the mask. RecordEpisodeStatistics reads it afterwards, and
    without it would discard the episodes of all the other sub-environments.
    """

    def __init__(self, reset_mask: Array) -> None:
        super().__init__(reset_mask=reset_mask)
        self._reset_mask = reset_mask

    def __contains__(self, key: object) -> bool:
        return key == "reset_mask" or super().__contains__(key)

    def __missing__(self, key: str) -> Array:
        if key != "reset_mask":
            raise KeyError(key)
        return self._reset_mask

    def pop(self, key: str, *default: Any) -> Any:
        return super().pop(key, *([self._reset_mask] if key == "reset_mask" else default))
