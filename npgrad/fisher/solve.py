"""Solving (F + λI)x = g with a solver selected by name: validation, dispatch and status."""

import math
from collections.abc import Callable

import numpy as np

from npgrad.base.blas_threads import limit_blas_threads
from npgrad.base.errors import InputError, SolverError, require_shape
from npgrad.base.kinds import NON_NEGATIVE, Choice, Integer
from npgrad.base.options import parse_value
from npgrad.base.types import Array
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.memory import DEFAULT_MEMORY_LIMIT_GB, validate_memory
from npgrad.fisher.solution import Solution, compute_relative_residual
from npgrad.fisher.solvers import SOLVER_TABLE, Solver, format_solver_names

SOLVER_CHOICE = Choice(SOLVER_TABLE)


def solve(
    fisher: Fisher | Array | Callable[[Array], Array],
    g: Array,
    solver: str = "cg",
    damping: float = 1e-2,
    max_iterations: int = 10,
    tolerance: float = 1e-10,
    memory_limit: float = DEFAULT_MEMORY_LIMIT_GB,
) -> Solution:
    """Solve (F + λI)x = g. For a policy gradient g, x is the natural gradient.

    Parameters
    ----------
    fisher : Fisher, (P, P) array or callable
        F, which is symmetric. Only "cg" accepts a function v ↦ Fv.
    g : (P,) array
        The right-hand side.
    solver : str
        "cg" is iterative. "inverse", "cholesky" and "pinv" form F. "gram" is exact and works in
        sample space, and "kfac" and "diagonal" approximate F; these three require a Fisher and
        λ > 0.
    damping : float
        λ.
    max_iterations : int
        The maximum number of iterations of "cg".
    tolerance : float
        The relative residual at which "cg" stops.
    memory_limit : float
        The maximum memory that the solver may allocate, in GB.

    Returns
    -------
    Solution
        x (P,), with its residual and status.

    Raises
    ------
    SolverError
        If the system is singular.
    MemoryLimitError
        If the solver would need more than `memory_limit`.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> npgrad.solve(np.diag([1.0, 3.0]), np.ones(2), "cholesky", damping=1).x
    array([0.5 , 0.25])
    """
    solver = parse_value("solver", SOLVER_CHOICE, solver)
    damping = parse_value("damping", NON_NEGATIVE, damping)
    max_iterations = parse_value("max_iterations", Integer(0), max_iterations)
    if callable(fisher):
        entry = SOLVER_TABLE[solver]
        if not _accepts_function(entry):
            raise InputError(
                f"solver {solver} requires a matrix or a Fisher, but fisher is a function; "
                f"only {format_solver_names(_accepts_function)} can use a function v ↦ Fv"
            )
        solution: Solution = entry.function(fisher, g, max_iterations, tolerance, damping=damping)
        return solution
    if not isinstance(fisher, Fisher):
        fisher = np.asarray(fisher) + 0.0  # converts integers to float64, and preserves float32
        require_shape("fisher", fisher, (len(fisher), len(fisher)))
    g = np.asarray(g, fisher.dtype)
    require_shape("g", g, fisher.shape[:1])
    state_count = len(fisher.obs) if isinstance(fisher, Fisher) else len(g)
    with limit_blas_threads(estimate_update_work(solver, state_count, len(g))):
        return solve_unchecked(fisher, g, solver, damping, max_iterations, tolerance, memory_limit)


def solve_unchecked(
    fisher: Fisher | Array,
    g: Array,
    solver: str,
    damping: float,
    max_iterations: int,
    tolerance: float,
    memory_limit: float,
) -> Solution:
    """Solve (F + λI)x = g as `solve` does, for a caller that has already parsed the options."""
    entry, g = SOLVER_TABLE[solver], np.asarray(g, fisher.dtype)
    validate_solver(fisher, solver, damping, memory_limit)
    if entry.is_iterative:
        solution: Solution = entry.function(fisher, g, max_iterations, tolerance, damping=damping)
        return solution
    if not np.isfinite(g).all():
        raise InputError("g must be finite, but contains NaN or infinity")
    try:
        with np.errstate(all="ignore"):
            x = entry.function(fisher, g, damping)
            residual = compute_relative_residual(fisher, damping, x, g)
    except np.linalg.LinAlgError:
        residual = math.inf
    epsilon = float(np.finfo(g.dtype).eps)
    # An exact solver must reach a residual of ε^¼. Any finite residual is valid for the others.
    is_acceptable = residual <= epsilon**0.25 if entry.is_exact else math.isfinite(residual)
    if not is_acceptable:
        alternatives = format_solver_names(lambda other: other.accepts_singular)
        advice = "" if entry.accepts_singular else f", or use solver {alternatives}"
        raise SolverError(
            f"solver {solver} cannot solve this system: F + λI is singular, or nearly so in "
            f"{g.dtype}, at damping {damping:g}; increase damping{advice}"
        )
    is_converged = entry.is_exact or residual <= epsilon**0.5
    return Solution(x, residual, 0, "converged" if is_converged else "approximate")


def estimate_update_work(solver: object, state_count: int, parameter_count: int) -> float:
    """Estimate the multiplications in the largest matrix operation of an update.

    `solver` is a solver's name, or None for an algorithm that has no solver.
    """
    entry = SOLVER_TABLE.get(str(solver))
    solver_work = entry.estimate_work(state_count, parameter_count) if entry else 0
    return max(state_count * parameter_count, solver_work)


def validate_solver(
    fisher: Fisher | Array,
    solver: str,
    damping: float,
    memory_limit: float,
    state_count: int | None = None,
) -> None:
    """Raise InputError if `solver` does not support this system or exceeds `memory_limit` GB.

    Memory is estimated for a batch of `state_count` states, by default the batch of `fisher`.
    """
    entry, is_fisher = SOLVER_TABLE[solver], isinstance(fisher, Fisher)
    if entry.needs_fisher and not is_fisher:
        raise InputError(f"solver {solver} requires a Fisher, but fisher is an array")
    if entry.needs_damping and not damping > 0:
        raise InputError(f"solver {solver} requires damping > 0, got {damping:g}")

    def fits_in_memory(candidate: Solver) -> bool:
        is_supported = is_fisher or not candidate.needs_fisher
        return is_supported and candidate.estimate_bytes(fisher, state_count) <= memory_limit * 1e9

    if not fits_in_memory(entry):
        advice = f"use a solver that fits: {format_solver_names(fits_in_memory)}"
        if entry.memory_advice:
            advice += f"; or {entry.memory_advice}"
        required_bytes = entry.estimate_bytes(fisher, state_count)
        validate_memory(f"solver {solver}", fisher.shape[0], required_bytes, memory_limit, advice)


def _accepts_function(entry: Solver) -> bool:
    return entry.is_iterative and not entry.needs_fisher
