"""Section 2: conjugate gradient and steepest descent, iteration by iteration."""

import math
from dataclasses import dataclass

import numpy as np

from npgrad.base.types import Array
from npgrad.fisher.cg import conjugate_gradient
from npgrad.fisher.memory import validate_memory
from npgrad.inspection.linear_system import NO_EXACT_SOLUTION, LinearSystem

MIN_ITERATIONS, MAX_ITERATIONS = 50, 500


@dataclass(frozen=True)
class Convergence:
    """Both methods on A = F + λI for one λ. Entry k of each array is after k iterations.

    error: ‖xₖ − x‖_A / ‖x‖_A in the norm ‖v‖²_A = vᵀAv that CG minimizes; NaN if x is unknown.
    residual: ‖g − Axₖ‖ / ‖g‖. It and `error` are shorter if CG stops early.
    bound: 2((√κ − 1) / (√κ + 1))ᵏ, the upper bound on `error` for the `condition` number κ.
    descent_error, descent_residual: the error and the residual of steepest descent.
    """

    damping: float
    condition: float
    error: Array
    residual: Array
    bound: Array
    descent_error: Array
    descent_residual: Array


def measure_convergence(system: LinearSystem, left_out: dict[str, str]) -> tuple[Convergence, ...]:
    """Return the convergence at λ / 100, λ and 100λ, or at 0, 1e-4 and 1e-2 if λ = 0."""
    system.require_gradient()
    damping, size = system.damping, len(system.g)
    iterations = max(MIN_ITERATIONS, min(system.cg_iterations, MAX_ITERATIONS))
    required_bytes = 3 * iterations * system.g.nbytes
    validate_memory("storing CG's iterates", size, required_bytes, system.memory_limit)
    dampings = (damping / 100, damping, damping * 100) if damping else (0.0, 1e-4, 1e-2)
    unsolved = [
        f"{damping_value:g}"
        for damping_value in dampings
        if system.solve_exactly(damping_value) is None
    ]
    if unsolved:
        left_out["CG's error"] = f"{NO_EXACT_SOLUTION} at damping {', '.join(unsolved)}"
    return tuple(
        _measure_at_damping(system, damping_value, iterations) for damping_value in dampings
    )


def _measure_at_damping(system: LinearSystem, damping: float, iterations: int) -> Convergence:
    solution = conjugate_gradient(
        system.fisher, system.g, iterations, 1e-12, damping=damping, keep_iterates=True
    )
    assert solution.iterates is not None
    error, residual = _measure_iterates(system, damping, solution.iterates)
    condition = system.compute_condition_number(damping)
    bound = 2 * (1 - 2 / (math.sqrt(condition) + 1)) ** np.arange(iterations + 1)
    descent = _measure_iterates(system, damping, run_steepest_descent(system, damping, iterations))
    return Convergence(damping, condition, error, residual, bound, *descent)


def run_steepest_descent(system: LinearSystem, damping: float, iterations: int) -> Array:
    """Return the iterates of steepest descent, with an exact line search along each residual."""
    iterates, r = [np.zeros_like(system.g)], system.g
    for _ in range(iterations):
        Ar = system.fisher @ r + damping * r
        step_size = (r @ r) / (r @ Ar) if r @ Ar > 0 else 0.0
        iterates.append(iterates[-1] + step_size * r)
        r = r - step_size * Ar
    return np.array(iterates)


def _measure_iterates(system: LinearSystem, damping: float, iterates: Array) -> tuple[Array, Array]:
    """Return each iterate's relative error and residual."""
    g, exact = system.g, system.solve_exactly(damping)
    errors, residuals = np.full((2, len(iterates)), math.nan)
    for k, x in enumerate(iterates):
        r = g - system.fisher @ x - damping * x
        residuals[k] = np.linalg.norm(r) / np.linalg.norm(g)
        if exact is not None and exact @ g > 0:
            errors[k] = math.sqrt(abs((exact - x) @ r) / (exact @ g))  # as r = A(exact − x)
    return errors, residuals
