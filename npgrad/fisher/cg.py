"""The conjugate gradient method."""

import math
from collections.abc import Callable

import numpy as np

from npgrad.base.errors import require_shape
from npgrad.base.types import Array
from npgrad.fisher.solution import (
    FunctionOperator,
    Operator,
    Solution,
    SolverStatus,
    compute_relative_residual,
)


def conjugate_gradient(
    A: Operator | Callable[[Array], Array],
    b: Array,
    max_iterations: int = 10,
    tolerance: float = 1e-10,
    *,
    damping: float = 0.0,
    keep_iterates: bool = False,
) -> Solution:
    """Solve (A + λI)x = b from products A @ v alone, by minimizing ½ xᵀ(A + λI)x − bᵀx.

    Each direction p is conjugate to all earlier ones, so in exact arithmetic at most P iterations
    solve the system.

    Parameters
    ----------
    A : (P, P) array, Fisher or callable
        A symmetric matrix: any object that supports `@`, or the function v ↦ Av.
    b : (P,) array
        The right-hand side.
    max_iterations : int
        The maximum number of iterations. Each costs one product.
    tolerance : float
        Stop early once ‖residual‖ ≤ tolerance · ‖b‖.
    damping : float
        λ.
    keep_iterates : bool
        Whether to also return x after every iteration.

    Returns
    -------
    Solution
        x (P,), its true residual, and the termination status.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> A, b = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([4.0, 7.0])
    >>> solution = npgrad.conjugate_gradient(A, b)
    >>> solution.x.round(6), solution.iterations, solution.status
    (array([1., 2.]), 2, 'converged')
    """
    A = FunctionOperator(A) if callable(A) else A
    b = np.asarray(b)
    require_shape("b", b, (None,))
    scale = float(np.abs(b).max()) or 1.0  # b is normalized so that rᵀr cannot underflow
    r = p = b / scale
    x = np.zeros_like(r)
    r_squared = float(r @ r)
    r_squared_threshold = tolerance**2 * r_squared
    iterates, iterations = [x], 0
    status: SolverStatus = "max_iterations"
    while iterations < max_iterations and not r_squared <= r_squared_threshold:
        Ap = A @ p + damping * p
        curvature = float(p @ Ap)
        if not 0 < curvature < math.inf:
            status = _classify_curvature(curvature)
            break
        step_size = r_squared / curvature  # exact line search along p
        x = x + step_size * p
        r = r - step_size * Ap
        r_squared, previous_r_squared = float(r @ r), r_squared
        p = r + (r_squared / previous_r_squared) * p
        iterations += 1
        if keep_iterates:
            iterates.append(x)

    # The recursively updated r drifts from the true residual, so recompute it for the status.
    residual = compute_relative_residual(A, damping, x, b / scale)
    if residual <= tolerance:
        status = "converged"
    elif r_squared <= r_squared_threshold:
        status = "stalled"
    scaled_iterates = scale * np.array(iterates) if keep_iterates else None
    return Solution(scale * x, residual, iterations, status, scaled_iterates)


def _classify_curvature(curvature: float) -> SolverStatus:
    if not math.isfinite(curvature):
        return "not_finite"
    return "zero_curvature" if curvature == 0 else "negative_curvature"
