"""Conversion of lists and other libraries' tensors to arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array


def to_real_array(name: str, value: Any) -> Array:
    """Return `value` as a NumPy array of booleans, integers or floats, which may share its memory.

    `value` is an array, a tensor, a number, or nested lists and tuples of these. `name` identifies
    it in error messages.
    """
    try:
        array = np.asarray(_detach_tensors(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} cannot be converted to an array of numbers: {error}. An array must be "
            "rectangular; where several arrays are accepted, pass a list or dict of arrays"
        ) from error
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be an array of real numbers; "
            f"got {type(value).__name__} with dtype {array.dtype}"
        )
    return array


def reject_foreign_theta(theta: object) -> None:
    """Raise InputError if θ is a mapping or a tensor. Even a flat tensor is ordered differently."""
    if isinstance(theta, Mapping) or hasattr(theta, "detach"):
        raise InputError(
            f"theta must be one NumPy vector, not a {type(theta).__name__}; convert another "
            "library's weights with npgrad.from_weights, and its vectors with npgrad.WeightLayout"
        )


def _detach_tensors(value: Any) -> Any:
    """Return `value` with each tensor replaced by an array, even if it requires grad."""
    if isinstance(value, list | tuple):
        return [_detach_tensors(item) for item in value]
    return np.asarray(value.detach().cpu()) if hasattr(value, "detach") else value
