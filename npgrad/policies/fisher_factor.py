"""Square-root factors S of a distribution's Fisher matrix M = SSᵀ, as linear operators."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from npgrad.base.types import Array


class FisherRoot(Protocol):
    """One square-root factor S (size, rank) for each of N states."""

    size: int
    rank: int

    def matvec(self, u: Array) -> Array:
        """Return Su, (N, size), for u (N, rank)."""

    def rmatvec(self, dz: Array) -> Array:
        """Return Sᵀdz, (N, rank), for dz (N, size)."""


class DenseRoot:
    """S stored as an array: (N, size, rank), or (N, size) if it is diagonal."""

    def __init__(self, S: Array) -> None:
        self.S, self.size, self.rank = S, S.shape[1], S.shape[-1]

    def matvec(self, u: Array) -> Array:
        return self.S * u if self.S.ndim == 2 else np.einsum("nkr,nr->nk", self.S, u)

    def rmatvec(self, dz: Array) -> Array:
        return self.S * dz if self.S.ndim == 2 else np.einsum("nkr,nk->nr", self.S, dz)


class SoftmaxRoot:
    """The Cholesky factor of M = diag(p) − ppᵀ for p (N, size), with O(size) products.

    With the tail sums t_j = Σ_{i ≥ j} p_i, column j contains c_j = √(p_j t_{j+1} / t_j) in row j
    and −c_j p_i / t_{j+1} in each row i > j. No probability is subtracted from another, so there
    is no cancellation when one probability is close to 1.
    """

    def __init__(self, p: Array) -> None:
        self.size, self.rank = p.shape[1], p.shape[1] - 1
        p = np.maximum(p, np.finfo(p.dtype).tiny)
        tail_sums = np.array(p, order="F")
        _accumulate_rows(tail_sums[:, ::-1])
        self.trailing_p = p[:, 1:]
        self.diagonal = np.sqrt(p[:, :-1] / tail_sums[:, :-1] * tail_sums[:, 1:])
        self.subdiagonal_scale = self.diagonal / tail_sums[:, 1:]

    # The products work in place, since with many actions allocation costs more than arithmetic.
    def matvec(self, u: Array) -> Array:
        dz = np.zeros((len(u), self.size), self.diagonal.dtype, order="F")
        prefix_sums = np.multiply(self.subdiagonal_scale, -u, out=dz[:, 1:])
        _accumulate_rows(prefix_sums)
        prefix_sums *= self.trailing_p
        dz[:, :-1] += self.diagonal * u
        return dz

    def rmatvec(self, dz: Array) -> Array:
        suffix_sums = self.trailing_p * dz[:, 1:]
        _accumulate_rows(suffix_sums[:, ::-1])
        suffix_sums *= self.subdiagonal_scale
        u: Array = self.diagonal * dz[:, :-1]
        u -= suffix_sums
        return u


class PairwiseRoot:
    """The Cholesky factor of an M in which only the scores i and i + size/2 are correlated.

    `stds` (N, size) are the scores' standard deviations, and `correlation` is (N, size/2). A pair
    with the standard deviations σ₁ and σ₂ and the correlation ρ has the 2 × 2 factor
    diag(σ₁, σ₂) [[1, 0], [ρ, √(1 − ρ²)]].
    """

    def __init__(self, stds: Array, correlation: Array) -> None:
        self.size = self.rank = stds.shape[1]
        self.first_diagonal, second_stds = np.hsplit(stds, 2)
        self.subdiagonal = (second_stds * correlation).astype(stds.dtype)
        self.second_diagonal = (second_stds * np.sqrt(1 - correlation**2)).astype(stds.dtype)

    def matvec(self, u: Array) -> Array:
        first, second = np.hsplit(u, 2)
        return np.hstack(
            [self.first_diagonal * first, self.subdiagonal * first + self.second_diagonal * second]
        )

    def rmatvec(self, dz: Array) -> Array:
        first, second = np.hsplit(dz, 2)
        return np.hstack(
            [self.first_diagonal * first + self.subdiagonal * second, self.second_diagonal * second]
        )


class BlockDiagonalRoot:
    """The block-diagonal factor of a product of independent distributions."""

    def __init__(self, parts: Sequence[FisherRoot]) -> None:
        self.parts = parts
        *self._row_offsets, self.size = accumulate(part.size for part in parts)
        *self._column_offsets, self.rank = accumulate(part.rank for part in parts)

    def matvec(self, u: Array) -> Array:
        pairs = zip(self.parts, np.split(u, self._column_offsets, axis=1), strict=True)
        return np.hstack([part.matvec(segment) for part, segment in pairs])

    def rmatvec(self, dz: Array) -> Array:
        pairs = zip(self.parts, np.split(dz, self._row_offsets, axis=1), strict=True)
        return np.hstack([part.rmatvec(segment) for part, segment in pairs])


def densify_root(root: FisherRoot, z: Array) -> Array:
    """Return S, (N, size, rank), for outputs z (N, size)."""
    S = np.empty((*z.shape, root.rank), z.dtype)
    for column, unit_vector in enumerate(np.eye(root.rank, dtype=z.dtype)):
        S[..., column] = root.matvec(np.tile(unit_vector, (len(z), 1)))
    return S


def _accumulate_rows(x: Array) -> None:
    """Replace each row of x by its cumulative sum. With few columns, np.cumsum is far slower."""
    for previous_column, column in pairwise(x.T):
        column += previous_column
