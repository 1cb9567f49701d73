"""Solvers of Ax = g that factorize the dense symmetric matrix A, (P, P)."""

import numpy as np
from numpy.linalg import LinAlgError

from npgrad.base.types import Array
from npgrad.fisher.block_diagonal import apply_blockwise


@apply_blockwise
def solve_inverse(A: Array, g: Array) -> Array:
    """Return A⁻¹g by forming A⁻¹, as the textbook formula is written."""
    inverse = np.linalg.inv(A)
    _validate_pivots(1 / np.abs(np.diagonal(A) * np.diagonal(inverse)))
    return inverse @ g


@apply_blockwise
def solve_cholesky(A: Array, g: Array) -> Array:
    """Return A⁻¹g from A = LLᵀ and two triangular solves, at 1/6 of the cost of A⁻¹."""
    L = np.linalg.cholesky(A)
    _validate_pivots(np.diagonal(L) ** 2 / np.diagonal(A))
    y = _solve_lower_triangular(L, g)
    # With its rows and columns reversed, Lᵀ is lower triangular too.
    return _solve_lower_triangular(L.T[::-1, ::-1], y[::-1])[::-1]


@apply_blockwise
def solve_pinv(A: Array, g: Array) -> Array:
    """Return A⁺g, the minimum-norm least-squares solution, which has no null-space component.

    The curvature of a rarely visited state is tiny but accurate, and a threshold relative to the
    largest eigenvalue would discard it. So the null space is computed after scaling A to a unit
    diagonal. Solving in the eigenbasis would lose the precision of that state's entries of x, so
    the eigenvectors only select an invertible submatrix, which is solved by Gaussian elimination.
    """
    float_info = np.finfo(A.dtype)
    # Zero the subnormal rows: they have lost precision, and their reciprocals would overflow.
    is_normal = np.abs(A).max(axis=1) >= float_info.tiny
    A = A * is_normal * is_normal[:, None]
    # Rows close to underflow are imprecise, so scale them by the largest entry, not their own.
    diagonal, largest = np.abs(np.diagonal(A)), np.abs(A).max() or 1
    scales = np.sqrt(np.where(diagonal > float_info.tiny / float_info.eps, diagonal, largest))
    scaled = A / scales / scales[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(scaled)
    rank_tolerance = len(A) * float_info.eps * np.abs(eigenvalues).max()
    scaled_null_basis = eigenvectors[:, np.abs(eigenvalues) <= rank_tolerance]
    is_pivot = _select_independent_rows(scaled_null_basis)

    def solve_submatrix(b: Array) -> Array:
        x = np.zeros_like(b)
        submatrix = scaled[np.ix_(is_pivot, is_pivot)]
        x[is_pivot] = np.linalg.solve(submatrix, (b.T / scales).T[is_pivot])
        return np.asarray((x.T / scales).T)

    # Each excluded column is a linear combination of the pivot columns, which gives a null vector.
    null_basis = -solve_submatrix(A[:, ~is_pivot])
    null_basis[~is_pivot] = np.eye(scaled_null_basis.shape[1])
    null_basis /= np.abs(null_basis).max(axis=0)
    if not np.isfinite(null_basis).all():  # LAPACK would print its own error message before raising
        raise LinAlgError

    def project_onto_range(v: Array) -> Array:
        return np.asarray(v - null_basis @ np.linalg.lstsq(null_basis, v)[0])

    outside_range = np.hypot.reduce(
        (g / scales) @ scaled_null_basis
    )  # a norm that cannot underflow
    is_in_range = abs(outside_range) <= float_info.eps**0.5 * abs(np.hypot.reduce(g / scales))
    return project_onto_range(solve_submatrix(g if is_in_range else project_onto_range(g)))


def _select_independent_rows(null_basis: Array) -> Array:
    """Return a mask (P,) of independent rows, which excludes one row per null vector (P, k)."""
    is_pivot, squared_norms = np.ones(len(null_basis), bool), np.square(null_basis).sum(axis=1)
    basis = np.zeros((null_basis.shape[1], null_basis.shape[1]), null_basis.dtype)
    for k in range(len(basis)):  # Gram–Schmidt on the rows, pivoting on the largest norm
        row = np.where(is_pivot, squared_norms, -1).argmax()
        remainder = null_basis[row] - (basis[:k] @ null_basis[row]) @ basis[:k]
        is_pivot[row] = False
        basis[k] = remainder / np.linalg.norm(remainder)
        squared_norms -= np.square(null_basis @ basis[k])
    return is_pivot


def _validate_pivots(relative_pivots: Array) -> None:
    """Raise LinAlgError if a relative pivot is at most 16ε, so that A is numerically singular."""
    # LAPACK raises only for a pivot of exactly 0, and otherwise returns a meaningless result.
    if not relative_pivots.min() > 16 * np.finfo(relative_pivots.dtype).eps:
        raise LinAlgError


def _solve_lower_triangular(L: Array, b: Array, block_size: int = 64) -> Array:
    """Return L⁻¹b for lower triangular L, in blocks of rows. NumPy has no triangular solver."""
    x = np.empty_like(b)
    for start in range(0, len(b), block_size):
        rows = slice(start, start + block_size)
        x[rows] = np.linalg.solve(L[rows, rows], b[rows] - L[rows, :start] @ x[:start])
    return x
