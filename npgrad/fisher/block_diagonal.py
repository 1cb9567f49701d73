"""Splitting a matrix that is block diagonal, up to a permutation, into its diagonal blocks.

In a tabular policy no two states share a parameter, so F is block diagonal. The cost of a
factorization is cubic in the size, so many small blocks cost far less than the whole matrix.
"""

from collections.abc import Callable, Iterator
from functools import wraps

import numpy as np

from npgrad.base.types import Array

MAX_UNSPLIT_ROWS = 128  # splitting a matrix up to this size saves no time
SEARCH_START_ROWS = 16  # per block, since the call overhead of tiny blocks exceeds the saving
MAX_BLOCK_ROW_FRACTION = 0.8  # copying a larger block would use more memory than splitting saves

MatrixSolver = Callable[[Array, Array], Array]


def iterate_diagonal_blocks(A: Array) -> Iterator[tuple[Array | slice, Array]]:
    """Yield (rows, A[rows, rows]) such that the symmetric A is zero outside these blocks."""
    blocks = list(_find_connected_rows(A)) if len(A) > MAX_UNSPLIT_ROWS else []
    if blocks and max(map(len, blocks)) <= MAX_BLOCK_ROW_FRACTION * len(A):
        yield from ((rows, A[np.ix_(rows, rows)]) for rows in blocks)
    else:
        yield slice(None), A


def _find_connected_rows(A: Array) -> Iterator[Array]:
    """Yield unions of connected components of the graph A ≠ 0, by breadth-first search."""
    is_adjacent, is_unvisited = A != 0, np.ones(len(A), bool)
    while is_unvisited.any():
        was_unvisited = is_unvisited.copy()
        frontier = np.flatnonzero(is_unvisited)[:SEARCH_START_ROWS]
        while len(frontier):
            is_unvisited[frontier] = False
            frontier = np.flatnonzero(is_adjacent[frontier].any(axis=0) & is_unvisited)
        yield np.flatnonzero(was_unvisited & ~is_unvisited)


def apply_blockwise(solve_matrix: MatrixSolver) -> MatrixSolver:
    """Return a solver of Ax = g that applies `solve_matrix` to each diagonal block of A."""

    @wraps(solve_matrix)
    def solve_blocks(A: Array, g: Array) -> Array:
        x = np.empty(g.shape, np.result_type(A, g))
        for rows, block in iterate_diagonal_blocks(A):
            x[rows] = solve_matrix(block, g[rows])
        return x

    return solve_blocks
