"""One run of a comparison, serialized so that another process can train it."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector.utils import CloudpickleWrapper

from npgrad.base.errors import InputError, NpgradError, RunError
from npgrad.comparison.metrics import add_evaluation_columns
from npgrad.comparison.solver_accuracy import SolverAccuracyCallback
from npgrad.envs.env_factory import EnvSource
from npgrad.envs.registry import is_same_id
from npgrad.storage.records import Record
from npgrad.training.run import serialize_run
from npgrad.training.train import train

Job = Callable[[], Any]


def create_job(env: EnvSource, env_args: Mapping[str, Any], options: Mapping[str, Any]) -> Job:
    """Return a job that trains and returns a Record. Classes of `__main__` are pickled by value."""
    keywords = {"env_args": env_args, **options}
    function: Any = partial(_train_record, env, _collect_registrations(env), keywords)
    return CloudpickleWrapper(function)


def validate_picklable(job: Any) -> None:
    """Raise InputError if `job` cannot be sent to another process."""
    try:
        job.__getstate__()
    except Exception as error:
        raise InputError(
            f"cannot send env and the options to a worker process ({error}); pass an id, or a "
            "function that creates the environment and all its resources"
        ) from error


def describe_failure(error: BaseException) -> str:
    """Return a one-line description of a run's exception."""
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, NpgradError) else f"{type(error).__name__}: {first_line}"


def _train_record(env: EnvSource, registrations: list[EnvSpec], keywords: dict[str, Any]) -> Record:
    gymnasium.registry.update({spec.id: spec for spec in registrations})
    try:
        # An Env instance is copied, since the jobs of a thread pool would otherwise share it.
        env = env if callable(env) else copy.deepcopy(env)
        run = train(env, callback=SolverAccuracyCallback(), **keywords)
        return add_evaluation_columns(serialize_run(run))
    except Exception as error:
        # The original exception references the Run, whose classes may not be picklable.
        raise RunError(describe_failure(error)) from None


def _collect_registrations(env: EnvSource) -> list[EnvSpec]:
    """Return the Gymnasium registrations that a worker needs: the id's, or all for a function."""
    registrations = []
    for spec in gymnasium.registry.values():
        if callable(env) or is_same_id(env, spec.id):
            entry_point: Any = spec.entry_point
            if isinstance(entry_point, str) and entry_point.startswith("__main__:"):
                entry_point = load_env_creator(entry_point)  # a worker has a different __main__
                spec = replace(spec, entry_point=entry_point)
            registrations.append(spec)
    return registrations
