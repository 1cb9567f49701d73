"""Access to a vector environment's info, which is a list of dicts or a dict of arrays."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError
from npgrad.base.types import Array


def get_info_entries(info: Any, key: str, num_envs: int) -> list[Any]:
    """Return each sub-environment's entry under `key`, or None where it has none."""
    if isinstance(info, list):
        return [env_info.get(key) if env_info else None for env_info in info]
    if key not in info:
        return [None] * num_envs
    values, is_present = info[key], info.get(f"_{key}", [True] * num_envs)
    if isinstance(values, dict):  # Gymnasium merges a nested dict key by key
        names = [name for name in values if name[0] != "_"]
        columns = {name: get_info_entries(values, name, num_envs) for name in names}
        values = [{name: columns[name][i] for name in names} for i in range(num_envs)]
    return [values[i] if is_present[i] else None for i in range(num_envs)]


def extract_info_values(info: Any, keys: Sequence[str], was_reset: Array) -> Array:
    """Return one step's scalars under `keys`, (n, keys), with NaN for a missing entry.

    A sub-environment that `was_reset` (n,) within the step has its entries in info["final_info"].
    """
    num_envs = len(was_reset)
    values = np.full((num_envs, len(keys)), np.nan)
    for column, key in enumerate(keys):
        entries = get_info_entries(info, key, num_envs)
        for i in was_reset.nonzero()[0].tolist():
            entries[i] = (get_info_entries(info, "final_info", num_envs)[i] or {}).get(key)
        for i, entry in enumerate(entries):
            if entry is not None:
                values[i, column] = _convert_to_scalar(f"info[{key!r}]", entry)
    return values


def _convert_to_scalar(name: str, value: Any) -> Any:
    array = to_real_array(name, value)
    if array.size != 1:
        raise InputError(f"{name} must be a scalar to be in info_keys, got {reprlib.repr(value)}")
    return array.item()
