"""A block-tridiagonal solver for linear systems with the sparsity of a transition graph."""

from itertools import pairwise

import numpy as np

from npgrad.base.blas_threads import limit_blas_threads
from npgrad.base.types import Array

MIN_BLOCK_STATES = 24  # smaller level sets are merged, since call overhead would dominate them


class BlockTridiagonalSolver:
    """Solves sparse systems by ordering the states so that the matrix is block tridiagonal.

    Row s has its off-diagonal entries in the columns `successors[s]`, where `successors` is (S, K).
    The blocks are the level sets of a breadth-first search. A grid of n × n cells has level sets of
    about n states, so no S × S matrix is stored. `storage_size` is the number of stored entries.
    """

    def __init__(self, successors: Array) -> None:
        num_states = len(successors)
        sources = np.broadcast_to(np.arange(num_states)[:, None], successors.shape)
        self._order, bounds = _compute_level_sets(sources.ravel(), successors.ravel(), num_states)
        # Each block row is stored contiguously, with the columns of its block and both neighbors.
        column_starts, column_stops = np.r_[0, bounds[:-2]], np.r_[bounds[2:], num_states]
        heights, widths = np.diff(bounds), column_stops - column_starts
        offsets = np.r_[0, np.cumsum(heights * widths)]
        self._blocks = list(zip(pairwise(bounds), column_starts, pairwise(offsets), strict=True))
        # Entry (s, s′) is stored at the index row_offsets[s] + position[s′].
        position = self._order.argsort()
        block = np.repeat(np.arange(len(heights)), heights)[position]
        row_in_block = position - bounds[block]
        row_offsets = offsets[block] + row_in_block * widths[block] - column_starts[block]
        self._indices = row_offsets[sources] + position[successors]
        self._transposed_indices = row_offsets[successors] + position[sources]
        self._diagonal_indices = row_offsets + position
        self.storage_size = offsets[-1]
        self._work_estimate = float(heights.max()) ** 3 / 10

    def solve(
        self, off_diagonal: Array, diagonal: Array, b: Array, transposed: bool = False
    ) -> Array:
        """Return x (S, k) with Ax = b or Aᵀx = b, for `off_diagonal` (S, K) and `diagonal` (S,)."""
        indices = self._transposed_indices if transposed else self._indices
        entries: Array = np.bincount(indices.ravel(), off_diagonal.ravel(), self.storage_size)
        entries[self._diagonal_indices] += diagonal
        b, eliminated = b[self._order], [np.zeros((0, b.shape[1]))]
        with limit_blas_threads(self._work_estimate):
            # Block elimination: write each block's x as y − G · (the next block's x); keep [G, y].
            for (start, stop), column_start, storage_range in self._blocks:
                rows = entries[slice(*storage_range)].reshape(stop - start, -1)
                left, right = start - column_start, stop - column_start
                lower, pivot, upper = rows[:, :left], rows[:, left:right], rows[:, right:]
                rhs = b[start:stop]
                if left:
                    update = lower @ eliminated[-1]
                    pivot, rhs = pivot - update[:, : len(pivot)], rhs - update[:, len(pivot) :]
                eliminated.append(np.linalg.solve(pivot, np.hstack([upper, rhs])))
            x = [eliminated[0]]  # empty, since no block follows the last
            for augmented in reversed(eliminated[1:]):  # back substitution
                G, y = augmented[:, : len(x[-1])], augmented[:, len(x[-1]) :]
                x.append(y - G @ x[-1])
        solution = np.empty_like(b)
        solution[self._order] = np.vstack(x[::-1])
        return solution


def _compute_level_sets(sources: Array, targets: Array, num_states: int) -> tuple[Array, Array]:
    """Return the states in breadth-first order along undirected edges, and the block boundaries."""
    if len(sources) > num_states**2 / 4:  # the graph is dense, so use one block
        return np.arange(num_states), np.array([0, num_states])
    edges = np.unique(np.r_[sources * num_states + targets, targets * num_states + sources])
    first_edges = np.searchsorted(edges, np.arange(1, num_states) * num_states)
    neighbors = np.split(edges % num_states, first_edges)
    is_unvisited, levels, bounds, visited_count = np.ones(num_states, bool), [], [0], 0
    level = np.zeros(0, int)
    while visited_count < num_states:
        if not len(level):  # start on a new connected component
            level = np.array([is_unvisited.argmax()])
        is_unvisited[level] = False
        visited_count += len(level)
        levels.append(level)
        if visited_count - bounds[-1] >= MIN_BLOCK_STATES or visited_count == num_states:
            bounds.append(visited_count)
        level = np.unique(np.concatenate([neighbors[state] for state in level]))
        level = level[is_unvisited[level]]
    return np.concatenate(levels), np.array(bounds)
