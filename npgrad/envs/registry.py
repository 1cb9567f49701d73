"""Resolving environment names to Gymnasium ids or classes, and creating the environments."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import registration

from npgrad.base.errors import InputError
from npgrad.base.kinds import Flag
from npgrad.base.options import parse_value
from npgrad.base.signatures import get_signature

Env = gymnasium.Env[Any, Any]


def resolve_env_id(name: str) -> str:
    """Return the versioned id of `name`, importing nothing: module:CartPole is CartPole-v1."""
    return name if _find_custom_class(name) else _add_latest_version(name.rpartition(":")[2])


def _find_custom_class(name: str) -> Any:
    """Return the class that module:Name refers to, or None if there is none or it is registered."""
    module, _, attribute_name = name.rpartition(":")
    env_class = getattr(sys.modules.get(module), attribute_name, None)
    if not callable(env_class) or attribute_name in gymnasium.registry:
        return None
    entry = getattr(
        gymnasium.registry.get(_add_latest_version(attribute_name)), "entry_point", None
    )
    return (
        None
        if entry in (env_class, name, f"{env_class.__module__}:{attribute_name}")
        else env_class
    )


def _add_latest_version(env_id: str) -> str:
    with suppress(gymnasium.error.Error):
        namespace, base, version = registration.parse_env_id(env_id)
        version = registration.find_highest_version(namespace, base) if version is None else version
        return registration.get_env_id(namespace, base, version)
    return env_id


def is_registered(name: str) -> bool:
    """Return whether `name` is registered, and any module in it is already imported."""
    module = name.rpartition(":")[0]
    return resolve_env_id(name) in gymnasium.registry and (not module or module in sys.modules)


def is_same_id(source: object, name: str) -> bool:
    """Return whether `source` is a string that resolves to the same id as `name`."""
    return isinstance(source, str) and resolve_env_id(source) == resolve_env_id(name)


def get_reward_threshold(name: str, env_args: Mapping[str, Any]) -> float | None:
    """Return the id's reward threshold, or None if it has none or `env_args` change the task."""
    spec = gymnasium.registry.get(resolve_env_id(name))
    if spec is None or spec.reward_threshold is None:
        return None
    defaults = {parameter.name: parameter.default for parameter in _get_parameters(spec)}
    defaults |= spec.kwargs | {"max_episode_steps": spec.max_episode_steps}
    for key, value in _parse_boolean_args(spec, env_args).items():
        is_default = key in defaults and np.array_equal(value, defaults[key])
        if not is_default and key not in ("render_mode", "disable_env_checker"):
            return None
    return spec.reward_threshold


def make_env(name: str, env_args: Mapping[str, Any]) -> Env:
    """Return the environment of an id, of module:Name-v0, or of the class at module:Name."""
    module, _, attribute_name = name.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        if env_class := _find_custom_class(name):
            spec = registration.EnvSpec(attribute_name, env_class)
            return gymnasium.make(spec, **_parse_boolean_args(spec, env_args))
        env_id = resolve_env_id(name)
        return gymnasium.make(
            env_id, **_parse_boolean_args(gymnasium.registry.get(env_id), env_args)
        )
    except Exception as error:
        hint = ""
        if isinstance(error, gymnasium.error.NamespaceNotFound):
            hint = "\nIf that is a saved run: no such directory, or in Python it needs npgrad.load."
        elif isinstance(error, gymnasium.error.UnregisteredEnv):
            hint = "\nTry CartPole-v1 or Pendulum-v1; gymnasium.pprint_registry() lists all."
        is_descriptive = isinstance(error, gymnasium.error.Error | InputError)
        cause = error if is_descriptive else f"{type(error).__name__}: {error}"
        raise InputError(f"cannot make {name}: {cause}{hint}") from error


def _parse_boolean_args(
    spec: registration.EnvSpec | None, env_args: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `env_args`, with the strings given for boolean parameters parsed as booleans.

    Otherwise every non-empty string would be true, including "no".
    """
    string_names = {name for name, value in env_args.items() if isinstance(value, str)}
    if not (spec and string_names):
        return dict(env_args)
    boolean_names = {name for name, value in spec.kwargs.items() if isinstance(value, bool)}
    for parameter in _get_parameters(spec):
        if isinstance(parameter.default, bool) or parameter.annotation in (bool, "bool"):
            boolean_names.add(parameter.name)
    parsed = {
        name: parse_value(name, Flag(), env_args[name]) for name in string_names & boolean_names
    }
    return {**env_args, **parsed}


def _get_parameters(spec: registration.EnvSpec) -> list[inspect.Parameter]:
    """Return the parameters of the entry point. Those of a class follow those of its bases."""
    entry: Any = spec.entry_point
    creator = registration.load_env_creator(entry) if isinstance(entry, str) else entry
    constructors: list[Callable[..., Any]] = [
        base.__init__ for base in getattr(creator, "__mro__", ())
    ]
    signatures = map(get_signature, constructors[::-1] or [creator])
    return [parameter for signature in signatures for parameter in signature.parameters.values()]
