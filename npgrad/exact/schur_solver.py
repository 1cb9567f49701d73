"""A Schur-complement solver for transition graphs in which a few states have a high degree."""

import numpy as np

from npgrad.base.blas_threads import limit_blas_threads
from npgrad.base.types import Array
from npgrad.exact.block_tridiagonal import BlockTridiagonalSolver


class SchurSolver:
    """Solves the sparse systems of `successors` (S, K) as bordered block-tridiagonal systems.

    A state that all others lead to puts them within two edges of each other, and so in one large
    level set. Moving it to the border (`is_border`, (S,)) keeps the level sets of the interior
    states small, at the cost of one dense row and one dense column.
    """

    def __init__(self, successors: Array, is_border: Array) -> None:
        self.successors, self._is_border = successors, is_border
        self._border_states = np.flatnonzero(is_border)
        self._is_border_edge = is_border[:, None] | is_border[successors]
        self_loops = np.arange(len(is_border))[:, None]
        self._interior = BlockTridiagonalSolver(
            np.where(self._is_border_edge, self_loops, successors)
        )
        self.storage_size = self._interior.storage_size + _count_border_entries(is_border)

    def solve(
        self, off_diagonal: Array, diagonal: Array, b: Array, transposed: bool = False
    ) -> Array:
        """Return x (S, k) with Ax = b or Aᵀx = b, for `off_diagonal` (S, K) and `diagonal` (S,)."""
        border = self._border_states
        if not len(border):
            return self._interior.solve(off_diagonal, diagonal, b, transposed)
        sources, targets = np.broadcast_arrays(np.arange(len(b))[:, None], self.successors)
        if transposed:
            sources, targets = targets, sources
        rows = self._gather_border_rows(sources, targets, off_diagonal)
        columns = self._gather_border_rows(targets, sources, off_diagonal).T
        # Write the interior x as y − G · (the border's x), where y and G are 0 on the border.
        rhs = np.hstack([b, columns])
        rhs[border] = 0
        interior_solution = self._interior.solve(
            np.where(self._is_border_edge, 0, off_diagonal),
            np.where(self._is_border, 1, diagonal),
            rhs,
            transposed,
        )
        y, G = np.hsplit(interior_solution, [b.shape[1]])
        # That leaves the border's equations, whose matrix is the Schur complement.
        with limit_blas_threads(len(b) * len(border) ** 2):
            complement = np.diag(diagonal[border]) + rows[:, border] - rows @ G
            x_border = np.linalg.solve(complement, b[border] - rows @ y)
            x: Array = y - G @ x_border
        x[border] = x_border
        return x

    def _gather_border_rows(self, sources: Array, targets: Array, entries: Array) -> Array:
        """Return the rows (border states, S) of the matrix with `entries` at [sources, targets]."""
        rows = np.zeros((len(self._border_states), len(entries)))
        is_selected = self._is_border[sources]
        row_indices = self._border_states.searchsorted(sources[is_selected])
        np.add.at(rows, (row_indices, targets[is_selected]), entries[is_selected])
        return rows


def build_schur_solver(successors: Array) -> SchurSolver:
    """Return the solver with the least storage, among borders of the highest-degree states."""
    num_states = len(successors)
    edges = np.unique(np.arange(num_states)[:, None] * num_states + successors)
    degrees = np.bincount(np.r_[edges // num_states, edges % num_states])
    best, threshold = SchurSolver(successors, np.zeros(num_states, bool)), degrees.max() / 2
    while threshold >= 1:
        is_border = degrees > threshold
        if _count_border_entries(is_border) >= best.storage_size:
            break
        best = min(best, SchurSolver(successors, is_border), key=lambda solver: solver.storage_size)
        threshold = degrees[~is_border].max(initial=0) / 2
    return best


def _count_border_entries(is_border: Array) -> int:
    """Return the number of entries in the border's dense rows and columns."""
    return 2 * len(is_border) * int(is_border.sum())
