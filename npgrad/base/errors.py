"""The errors that npgrad raises, and the validation of array arguments."""

import numpy as np

from npgrad.base.types import Array


class NpgradError(Exception):
    """The base of npgrad's errors. Its message is written for the user, and needs no traceback."""


class InputError(NpgradError, ValueError):
    """An invalid argument, option or file."""


class MemoryLimitError(InputError):
    """A computation that would exceed the memory limit. It is raised before the allocation."""


class SolverError(NpgradError, ArithmeticError):
    """A linear system with no numerically reliable solution."""


class RunError(NpgradError, RuntimeError):
    """A run that started and could not continue."""


def require_shape(name: str, array: Array, shape: tuple[int | None, ...]) -> None:
    """Raise InputError for another shape, which NumPy might broadcast. None matches any length."""
    is_match = len(array.shape) == len(shape)
    for expected_length, length in zip(shape, array.shape, strict=False):
        is_match = is_match and expected_length in (length, None)
    if not is_match:
        raise InputError(
            f"{name} has shape {array.shape}, expected {str(shape).replace('None', 'N')}"
        )


def validate_weights(weights: Array | None, row_count: int) -> Array:
    """Return sample weights (row_count,) that sum to 1; uniform ones for None."""
    if row_count == 0:
        raise InputError("there are no samples; expected at least 1 row")
    if weights is None:
        return np.full(row_count, 1 / row_count)
    weights = np.asarray(weights, float)
    require_shape("weights", weights, (row_count,))
    if not (weights.min() >= 0 and abs(weights.sum() - 1) < 1e-5):
        raise InputError(
            f"weights must be non-negative and sum to 1, got minimum {weights.min():g} and sum "
            f"{weights.sum():g}; divide them by their sum"
        )
    return weights
