"""The cost of a regulator's gain, and the optimal gain from Riccati's equation.

Costs are passed as factors: a step costs ‖Cx‖² + ‖Du‖², so Q = CᵀC and R = DᵀD.
"""

import numpy as np
from numpy.linalg import LinAlgError

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.exact.lyapunov import (
    CANCELLATION_RTOL,
    EPSILON,
    LyapunovEquation,
    compute_observable_projection,
    compute_state_scales,
    compute_uncontrollable_radius,
    factor_semidefinite,
    multiply_and_flush,
    round_scales,
)

MAX_WELL_CONDITIONED_GROWTH = 1 - 1e-6  # a discounted growth rate above this magnifies rounding
MAX_NEWTON_ITERATIONS = 500  # far from the solution, an iteration may only halve the error
RICCATI_RTOL = 1e-8  # the largest accepted residual of Riccati's equation, relative to P


def compute_cost_matrix(
    A: Array, B: Array, C: Array, D: Array, K: Array, gamma: float
) -> Array | None:
    """Return the cost matrix P (n, n) of u = Kx, or None if the cost is infinite."""
    equation, S = LyapunovEquation(A, B, K, np.vstack([C, D @ K])), np.eye(len(A))
    if gamma * equation.growth_rate > MAX_WELL_CONDITIONED_GROWTH:
        # A mode that is unobservable through both C and K may grow at no cost, so remove it.
        S, S_inverse = compute_observable_projection(A, np.vstack([C, K]))
        A, B, C = _project_system(A, B, C, S, S_inverse)
        K = K @ S_inverse
        equation = LyapunovEquation(A, B, K, np.vstack([C, D @ K]))
    return S.T @ equation.solve(gamma) @ S if gamma * equation.growth_rate < 1 else None


def compute_optimal_gain(A: Array, B: Array, C: Array, D: Array, gamma: float) -> Array:
    """Return the gain K (m, n) for which u = Kx has the least discounted cost."""
    # Modes that are unobservable through C cost nothing, so the optimal gain ignores them.
    S, S_inverse = compute_observable_projection(A, C)
    A, B, C = _project_system(A, B, C, S, S_inverse)
    radius = compute_uncontrollable_radius(A, B)
    if gamma * radius**2 > 1 - 8 * len(A) * EPSILON:
        raise InputError(
            "no gain keeps the discounted cost finite: A has an eigenvalue of magnitude "
            f"{radius:g} that Q observes and B cannot control; expected gamma * {radius:g}**2 < 1, "
            f"got gamma={gamma:g}"
        )
    try:
        with np.errstate(over="raise", invalid="raise"):
            return np.asarray(_solve_riccati(A, B, C, D, gamma) @ S)
    except (FloatingPointError, LinAlgError) as error:
        raise InputError(
            f"the optimal gain at gamma={gamma:g} is beyond the range or precision of float64: "
            "stabilizing A through B requires too large a gain; try a lower gamma"
        ) from error


def _project_system(
    A: Array, B: Array, C: Array, S: Array, S_inverse: Array
) -> tuple[Array, Array, Array]:
    """Return A, B and C for the reduced state Sx."""
    reduced_A = multiply_and_flush(multiply_and_flush(S, A), S_inverse)
    return reduced_A, multiply_and_flush(S, B), multiply_and_flush(C, S_inverse)


def _solve_riccati(A: Array, B: Array, C: Array, D: Array, gamma: float) -> Array:
    """Return the optimal K (m, n) by policy iteration, which here is Newton's method."""
    K, lowest_costs = _find_stabilizing_gain(A, B, gamma), np.full(len(A), np.inf)
    converged_gain = None
    for _ in range(MAX_NEWTON_ITERATIONS):
        equation = LyapunovEquation(A, B, K, np.vstack([C, D @ K]))
        if gamma * equation.growth_rate >= 1:
            break
        greedy_gain, costs, residuals = _improve_gain(equation, B, D, K, gamma)
        if (residuals <= RICCATI_RTOL * (costs + EPSILON * costs.max(initial=0))).all():
            converged_gain = K
            if (costs >= lowest_costs).all():  # only rounding error remains
                break
        K, lowest_costs = greedy_gain, np.minimum(lowest_costs, costs)
    if converged_gain is None:
        raise LinAlgError(
            f"policy iteration did not converge to rtol={RICCATI_RTOL:g} at gamma={gamma:g}"
        )
    return converged_gain


def _improve_gain(
    equation: LyapunovEquation, B: Array, D: Array, K: Array, gamma: float
) -> tuple[Array, Array, Array]:
    """Return the greedy gain (m, n), and the diagonals (n,) of K's P and of its Riccati residual.

    The greedy action minimizes ‖Du‖² + γ‖Lx′‖², where P = LᵀL. This least-squares problem needs no
    inverse of R. Where its solution is not unique, the minimum-norm correction to K is taken.
    """
    L = factor_semidefinite(equation.solve_transformed(gamma))
    costs = np.square(L @ equation.T).sum(axis=0)
    matrix = np.vstack([D, np.sqrt(gamma) * L @ (equation.T @ B)])
    targets = np.vstack([D @ K, np.sqrt(gamma) * L @ equation.M @ equation.T])
    action_scales = round_scales(np.abs(matrix).sum(axis=0))
    matrix = matrix / action_scales
    correction = np.linalg.lstsq(matrix, targets, rcond=CANCELLATION_RTOL)[0]
    residuals = np.square(matrix @ correction).sum(axis=0)
    return K - correction / action_scales[:, None], costs, residuals


def _find_stabilizing_gain(A: Array, B: Array, gamma: float) -> Array:
    """Return a gain K (m, n) with a finite cost, from which Newton's method can start.

    Any gain has a finite cost at a small enough discount. Improving it there lowers the growth
    rate, which allows a larger discount, and so on up to γ.
    """
    # These auxiliary costs measure states and actions by the actions' effects, so that a weakly
    # controllable mode is stabilized as early as the others.
    action_scales = round_scales(np.abs(B).sum(axis=0))
    state_scales = round_scales(compute_state_scales(A.T, (B / action_scales).T))
    C, D = np.diag(1 / state_scales), np.diag(action_scales)
    K, discount = np.zeros(B.T.shape), 0.0
    for _ in range(MAX_NEWTON_ITERATIONS):
        equation = LyapunovEquation(A, B, K, np.vstack([C, D @ K]))
        if discount >= gamma or discount * equation.growth_rate > 1 - 8 * EPSILON:
            break
        # Go halfway to the discount at which the cost is infinite, or to 2 if that is lower.
        discount = min(gamma, (discount + 1 / max(equation.growth_rate, 0.5)) / 2)
        K = _improve_gain(equation, B, D, K, discount)[0]
    return K
