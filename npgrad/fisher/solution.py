"""The result of a solver, and the operator interface of its matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from npgrad.base.errors import require_shape
from npgrad.base.types import Array

SolverStatus = Literal[
    "converged",
    "approximate",
    "max_iterations",
    "stalled",
    "zero_curvature",
    "negative_curvature",
    "not_finite",
]


class Operator(Protocol):
    """A linear operator that supports `@`, such as an array, a Fisher or a SciPy operator."""

    def __matmul__(self, v: Array, /) -> Array: ...


@dataclass(frozen=True)
class FunctionOperator:
    """An adapter from a function v ↦ Av to the Operator interface."""

    function: Callable[[Array], Array]

    def __matmul__(self, v: Array) -> Array:
        Av = np.asarray(self.function(v.copy()))  # the function may modify v in place
        require_shape("Av", Av, v.shape)
        return Av


@dataclass(frozen=True)
class Solution:
    """A solution of (F + λI)x = g, with its residual and status.

    Attributes
    ----------
    x : (P,) array
        The solution vector.
    residual : float
        ‖g − (F + λI)x‖ / ‖g‖, recomputed from x.
    iterations : int
        The number of CG iterations; 0 for the other solvers.
    status : str
        "converged"; for CG "max_iterations", "stalled" (rounding keeps the true residual above the
        tolerance, as in float32), "zero_curvature", "negative_curvature" or "not_finite"; and for
        the others "approximate".
    iterates : (iterations + 1, P) array or None
        CG's x after 0, 1, … iterations, if `keep_iterates` is set.
    """

    x: Array
    residual: float
    iterations: int
    status: SolverStatus
    iterates: Array | None = None

    @property
    def converged(self) -> bool:
        """Whether x solves the system, to CG's tolerance or to a direct solver's precision."""
        return self.status == "converged"


def compute_relative_residual(matrix: Operator, damping: float, x: Array, g: Array) -> float:
    """Return ‖g − (F + λI)x‖ / ‖g‖, and 0 for g = 0."""
    scale = np.abs(g).max()  # normalize, so that squares neither overflow nor underflow
    if scale == 0:
        return 0.0
    x, g = x / scale, g / scale
    return float(np.linalg.norm(g - matrix @ x - damping * x) / np.linalg.norm(g))
