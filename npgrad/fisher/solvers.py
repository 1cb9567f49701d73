"""The solver table. To add a solver, write its function and add an entry to SOLVER_TABLE.

The option `solver`, its validation, the memory limit and `inspect_update` all read this table.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from npgrad.base.types import Array
from npgrad.fisher.approximations import estimate_kfac_bytes, solve_diagonal, solve_kfac
from npgrad.fisher.cg import conjugate_gradient
from npgrad.fisher.direct import solve_cholesky, solve_inverse, solve_pinv
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.gram import estimate_gram_bytes, solve_gram

# NumPy's LAPACK routines work on float64 copies: 8 bytes per entry, plus workspace.
LAPACK_BYTES_PER_ENTRY = 9


@dataclass(frozen=True, kw_only=True)
class Solver:
    """A method of solving (F + λI)x = g, with its costs and properties.

    Attributes
    ----------
    display_name : str
        The label in figures.
    function : callable
        `function(F, g, damping)` returns x, (P,), and raises LinAlgError for a singular system.
        If `is_iterative`, `function(F, g, max_iterations, tolerance, damping=)` returns a Solution.
    estimate_bytes : callable
        `estimate_bytes(F, state_count)` returns the peak memory for a batch of `state_count`
        states, or for the batch of F if that is None. The default, 0, means O(P) memory.
    estimate_work : callable
        `estimate_work(state_count, parameter_count)` returns the number of multiplications in the
        largest factorization, which determines the number of BLAS threads.
    is_iterative : bool
        Whether it takes `max_iterations` and `tolerance`.
    is_exact : bool
        Whether x must solve the system up to rounding, so that a large residual is a SolverError.
    accepts_singular : bool
        Whether it returns the least-squares solution of a singular system.
    needs_fisher : bool
        Whether F must be a Fisher, rather than an array or a function.
    needs_damping : bool
        Whether λ must be positive.
    memory_advice : str
        How to reduce its memory, for the MemoryLimitError.
    """

    display_name: str
    function: Callable[..., Any]
    estimate_bytes: Callable[[Any, int | None], int] = lambda fisher, state_count: 0
    estimate_work: Callable[[int, int], float] = lambda state_count, parameter_count: 0
    is_iterative: bool = False
    is_exact: bool = False
    accepts_singular: bool = False
    needs_fisher: bool = False
    needs_damping: bool = False
    memory_advice: str = ""


def _solve_dense(
    solve_matrix: Callable[[Array, Array], Array], fisher: Fisher | Array, g: Array, damping: float
) -> Array:
    """Form A = F + λI, (P, P), and return `solve_matrix(A, g)`."""
    matrix = fisher.dense(math.inf) if isinstance(fisher, Fisher) else fisher.copy()
    matrix[np.diag_indices(len(g))] += damping
    return solve_matrix(matrix, g)


def _estimate_dense_bytes(copy_count: int, fisher: Fisher | Array, state_count: int | None) -> int:
    """Return the memory of `copy_count` matrices (P, P), which does not depend on the batch."""
    return int(copy_count * LAPACK_BYTES_PER_ENTRY * fisher.shape[0] ** 2)


def _estimate_dense_work(state_count: int, parameter_count: int) -> float:
    return parameter_count**3 / 10


SOLVER_TABLE = {
    "inverse": Solver(
        display_name="inverse",
        function=partial(_solve_dense, solve_inverse),
        estimate_bytes=partial(_estimate_dense_bytes, 4),
        estimate_work=_estimate_dense_work,
        is_exact=True,
    ),
    "cholesky": Solver(
        display_name="Cholesky",
        function=partial(_solve_dense, solve_cholesky),
        estimate_bytes=partial(_estimate_dense_bytes, 3),
        estimate_work=_estimate_dense_work,
        is_exact=True,
    ),
    "pinv": Solver(
        display_name="pseudo-inverse",
        function=partial(_solve_dense, solve_pinv),
        estimate_bytes=partial(_estimate_dense_bytes, 6),
        estimate_work=_estimate_dense_work,
        accepts_singular=True,
    ),
    "cg": Solver(display_name="CG", function=conjugate_gradient, is_iterative=True),
    "gram": Solver(
        display_name="Gram matrix",
        function=solve_gram,
        estimate_bytes=estimate_gram_bytes,
        estimate_work=lambda state_count, parameter_count: state_count**3 / 10,
        is_exact=True,
        needs_fisher=True,
        needs_damping=True,
        memory_advice="reduce the number of states with batch_steps or fisher_states",
    ),
    "kfac": Solver(
        display_name="K-FAC",
        function=solve_kfac,
        estimate_bytes=lambda fisher, state_count: estimate_kfac_bytes(fisher),
        needs_fisher=True,
        needs_damping=True,
    ),
    "diagonal": Solver(
        display_name="diagonal", function=solve_diagonal, needs_fisher=True, needs_damping=True
    ),
}


def format_solver_names(predicate: Callable[[Solver], bool]) -> str:
    """Return the comma-separated names of the solvers that satisfy `predicate`."""
    return ", ".join(name for name, solver in SOLVER_TABLE.items() if predicate(solver))
