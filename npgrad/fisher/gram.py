"""The exact damped solve in sample space."""

import numpy as np

from npgrad.base.types import Array
from npgrad.fisher.direct import solve_cholesky
from npgrad.fisher.fisher import Fisher


def solve_gram(fisher: Fisher, g: Array, damping: float) -> Array:
    """Return (BᵀB + λI)⁻¹g = (g − Bᵀ(BBᵀ + λI)⁻¹Bg) / λ, (P,), by the Woodbury identity."""
    if fisher.rank == 0:
        return g / damping
    gram = compute_gram_matrix(fisher)
    gram[np.diag_indices(len(gram))] += damping
    u = solve_cholesky(gram, fisher.root_product(g).T.ravel())
    x: Array = (g - fisher.root_transposed_product(u.reshape(fisher.rank, -1).T)) / damping
    return x


def compute_gram_matrix(fisher: Fisher) -> Array:
    """Return BBᵀ, (rank · N, rank · N), whose size is independent of P.

    Its entries are inner products of outer products, and (x ⊗ d) · (x′ ⊗ d′) = (x · x′)(d · d′),
    so B is never formed.
    """
    state_count, rank = len(fisher.obs), fisher.rank
    gram = np.zeros((0, 0), fisher.dtype)
    for _, left, right in fisher.compute_groups() if rank else ():
        rows = right.reshape(rank * state_count, -1)
        products = (rows @ rows.T).reshape(rank, state_count, rank, state_count)
        products *= (left @ left.T)[:, None, :]
        layer_gram = products.reshape(len(rows), len(rows))
        gram = np.add(gram, layer_gram, out=gram) if gram.size else layer_gram
    return gram


def estimate_gram_bytes(fisher: Fisher, state_count: int | None = None) -> int:
    """Estimate the peak memory of `solve_gram` for `state_count` states, by default all N."""
    return int(4 * (fisher.rank * (state_count or len(fisher.obs))) ** 2 * fisher.dtype.itemsize)
