"""Inference of the floating-point precision in which a step was computed."""

import numpy as np

from npgrad.base.types import Array

FLOAT32_SIGNIFICANDS = range(2**23, 2**24)
SIGNIFICANDS_PER_CHUNK = 2**16
TESTED_ENTRY_COUNT = 32


def infer_precision(theta: Array, theta_new: Array) -> str:
    """Return "float32" or "float64" for the step from `theta` to `theta_new`, both (P,) float64.

    It is float32 if `theta_new` was rounded to float32, or if the step is a float32 direction times
    a float64 β, which NumPy promotes to float64.
    """
    if np.array_equal(theta_new.astype(np.float32), theta_new):
        return "float32"
    rounding_error = 8 * np.finfo(float).eps * np.abs([theta, theta_new]).max()
    return "float32" if _is_scaled_float32(theta_new - theta, rounding_error) else "float64"


def _is_scaled_float32(step: Array, rounding_error: float) -> bool:
    """Return whether `step` is within `rounding_error` of a multiple of a float32 vector.

    Scale the largest entry to each float32 significand, and test whether the others are float32.
    """
    largest, *others = np.sort(np.abs(step))[::-1][:TESTED_ENTRY_COUNT]
    tolerance = FLOAT32_SIGNIFICANDS.stop * rounding_error / largest
    for start in FLOAT32_SIGNIFICANDS[::SIGNIFICANDS_PER_CHUNK]:
        significands = np.arange(start, start + SIGNIFICANDS_PER_CHUNK, dtype=float)
        for entry in others:
            scaled = significands * (entry / largest)
            significands = significands[np.abs(scaled - scaled.astype(np.float32)) <= tolerance]
            if not significands.size:
                break
        else:
            return True
    return False
