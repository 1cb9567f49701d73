"""A run's environment arguments, which must recreate the problem that it was trained on."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from npgrad.base.errors import InputError
from npgrad.storage.migrations import is_same_untyped_value, list_ambiguous_env_args
from npgrad.storage.values import copy_as_stored, is_same_value, is_unsaved
from npgrad.training.run import Run


def copy_env_args(env_args: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of the arguments, with UNSAVED for each that cannot be stored."""
    return {name: copy_as_stored(value) for name, value in env_args.items()}


def merge_env_args(run: Run, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return a copy of the run's arguments, updated with `overrides`, to create an environment."""
    env_args = {**copy_env_args(run.env_args), **(overrides or {})}
    if missing := [name for name, value in env_args.items() if is_unsaved(value)]:
        raise InputError(f"env_args {', '.join(missing)} could not be saved; pass them again")
    if ambiguous := _list_unconfirmed_names(run, overrides or {}):
        warnings.warn(
            f"env_args {', '.join(ambiguous)} were saved in a format that turned tuples into lists "
            "and keys into strings; if they contained either, pass them again",
            stacklevel=2,
        )
    return env_args


def update_env_args(run: Run, env_args: Mapping[str, Any]) -> Run:
    """Return the run with the arguments that were passed again to resume it.

    Raise InputError if one differs from the run's.
    """
    for name, value in env_args.items():
        if not (name in run.env_args and _is_stored_value(run, run.env_args[name], value)):
            raise InputError(
                f"the run has env_args {run.env_args}, and cannot be resumed with {name}={value!r}"
            )
    return replace(
        run,
        env_args=run.env_args | copy_env_args(env_args),
        env_args_lost_types=bool(_list_unconfirmed_names(run, env_args)),
    )


def _is_stored_value(run: Run, stored: Any, value: Any) -> bool:
    if is_unsaved(stored) or is_same_value(stored, value):
        return True
    return run.env_args_lost_types and is_same_untyped_value(stored, value)


def _list_unconfirmed_names(run: Run, overrides: Mapping[str, Any]) -> list[str]:
    """Return the arguments whose types may have been lost, and that were not passed again."""
    names = list_ambiguous_env_args(run.env_args) if run.env_args_lost_types else []
    return [name for name in names if name not in overrides]
