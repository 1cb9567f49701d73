"""Creating a vector environment from an id, an Env, a VectorEnv or a factory function."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import gymnasium
from gymnasium.vector import VectorEnv

from npgrad.base.errors import InputError
from npgrad.envs.batched import AnyVectorEnv, BatchedEnv
from npgrad.envs.blackjack import Blackjack
from npgrad.envs.classic_control import (
    Acrobot,
    CartPole,
    MountainCar,
    MountainCarContinuous,
    Pendulum,
)
from npgrad.envs.gymnasium_compat import reject_running_statistics
from npgrad.envs.list_vector_env import ListVectorEnv
from npgrad.envs.registry import Env, make_env
from npgrad.envs.seeding import seed_constructor
from npgrad.envs.tabular import TabularEnv, TransitionTable, get_available_actions

# Only runs of format version 1 have "gymnasium batched".
Dynamics = Literal["npgrad batched", "gymnasium batched", "gymnasium", "given"]
EnvSource = str | Env | AnyVectorEnv | Callable[[], Env | AnyVectorEnv]

DEFAULT_NUM_ENVS = 16

# Keyed by entry point, so an id that is registered again with another class is not replaced.
# Each entry lists the keyword arguments under which its dynamics equal Gymnasium's.
_BATCHED_DYNAMICS: dict[str, tuple[Callable[[int, int | None], BatchedEnv], dict[str, Any]]] = {
    "classic_control.cartpole:CartPoleEnv": (CartPole, {}),
    "classic_control.pendulum:PendulumEnv": (Pendulum, {}),
    "classic_control.acrobot:AcrobotEnv": (Acrobot, {}),
    "classic_control.mountain_car:MountainCarEnv": (MountainCar, {}),
    "classic_control.continuous_mountain_car:Continuous_MountainCarEnv": (
        MountainCarContinuous,
        {},
    ),
    "toy_text.blackjack:BlackjackEnv": (Blackjack, {"sab": True, "natural": False}),
}
_TABULAR_ENTRY_POINTS = (
    "toy_text.frozen_lake:FrozenLakeEnv",
    "toy_text.cliffwalking:CliffWalkingEnv",
    "toy_text.taxi:TaxiEnv",
)


class CreatedEnv(NamedTuple):
    """A vector environment, its name, the origin of its dynamics, and whether npgrad owns it."""

    env: AnyVectorEnv
    name: str
    dynamics: Dynamics
    is_owned: bool


def create_vector_env(
    source: EnvSource,
    num_envs: int | None,
    batched: bool = True,
    env_args: Mapping[str, Any] | None = None,
    layout_seed: Any = 0,
) -> CreatedEnv:
    """Return a vector environment for `source`. `num_envs` applies to an id or an Env factory.

    Every sub-environment is constructed with the same draws from `layout_seed`, so that all are
    the same task.
    """
    if env_args and not isinstance(source, str):
        raise InputError(
            f"env_args needs env to be an id, got a {type(source).__name__}; a factory function "
            "can pass the arguments itself, or add a gymnasium.wrappers.TimeLimit"
        )
    is_instance = isinstance(source, gymnasium.Env | VectorEnv)

    def create_env() -> Any:
        with seed_constructor(layout_seed):
            if isinstance(source, str):
                return make_env(source, env_args or {})
            return source() if callable(source) and not is_instance else source

    first_env = create_env()
    try:
        reject_running_statistics(first_env)
    except InputError:
        if not is_instance:
            first_env.close()
        raise
    if isinstance(first_env, VectorEnv):
        return CreatedEnv(first_env, _get_env_name(first_env), "given", not is_instance)
    if not isinstance(first_env, gymnasium.Env):
        raise InputError(
            f"env must be an id, an Env, a VectorEnv or a factory function, got {first_env!r}"
        )
    for space_name in ("observation_space", "action_space"):
        if not isinstance(getattr(first_env, space_name, None), gymnasium.Space):
            raise InputError(
                f"{_get_env_name(first_env)} needs an {space_name} from gymnasium.spaces"
            )
    name, is_id = _get_env_name(first_env), isinstance(source, str)
    if isinstance(source, str):
        name = "".join(source.rpartition(":")[:2]) + name
    env_count = 1 if is_instance else num_envs or DEFAULT_NUM_ENVS
    if is_id and batched and (batched_env := _create_batched_equivalent(first_env, env_count)):
        return CreatedEnv(batched_env, name, "npgrad batched", True)
    envs = [first_env, *(create_env() for _ in range(env_count - 1))]
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise InputError(
            f"env returned the same instance more than once for num_envs={env_count}; it must "
            "create a new Env on each call"
        )
    return CreatedEnv(ListVectorEnv(envs), name, "gymnasium" if is_id else "given", not is_instance)


def _create_batched_equivalent(env: Env, num_envs: int) -> BatchedEnv | None:
    """Return npgrad's batched equivalent of an Env created from an id, if there is one."""
    spec = env.spec
    if not spec or spec.additional_wrappers or not str(spec.entry_point).startswith("gymnasium."):
        return None
    entry_point = str(spec.entry_point).removeprefix("gymnasium.envs.")
    if entry_point in _TABULAR_ENTRY_POINTS and not any(
        map(spec.kwargs.get, ["fickle_passenger", "render_mode"])
    ):
        outcomes, available = TransitionTable.from_env(env), get_available_actions(env)
        return TabularEnv(outcomes, num_envs, spec.max_episode_steps, available=available)
    env_class, arguments = _BATCHED_DYNAMICS.get(entry_point, (None, None))
    if env_class is None or spec.kwargs != arguments:
        return None
    return env_class(num_envs, spec.max_episode_steps)


def _get_env_name(env: Env | AnyVectorEnv) -> str:
    env = getattr(env.unwrapped, "envs", [env])[0]
    return env.spec.id if env.spec else type(env.unwrapped).__name__
