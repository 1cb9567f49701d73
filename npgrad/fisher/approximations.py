"""Solvers that replace F with an approximation that is cheap to invert."""

import numpy as np

from npgrad.base.types import Array
from npgrad.fisher.fisher import Fisher


def solve_diagonal(fisher: Fisher, g: Array, damping: float) -> Array:
    """Return g / (diag F + λ), (P,), which ignores the off-diagonal entries of F."""
    return g / (fisher.diagonal() + damping)


def solve_kfac(fisher: Fisher, g: Array, damping: float) -> Array:
    """Return the K-FAC direction (Martens and Grosse, 2015), (P,).

    K-FAC ignores the blocks of F between layers. Within a layer with input x and output gradient
    d, it approximates E[xxᵀ ⊗ ddᵀ] by E[xxᵀ] ⊗ E[ddᵀ]. The eigenvalues of a Kronecker product are
    the products of its factors' eigenvalues, and `damping` is added to each product.
    """
    input_moments: dict[int, Array] = {}
    output_moments: dict[int, Array] = {}
    for chunk_weight, chunk in fisher.iterate_chunks():
        weights = chunk.weights.astype(g.dtype)
        groups = chunk.compute_groups()
        for i, (_, left, right) in enumerate(groups):
            rows = right.reshape(-1, right.shape[2])  # already scaled by √weights
            input_moments[i] = input_moments.get(i, 0) + chunk_weight * (left.T * weights) @ left
            output_moments[i] = output_moments.get(i, 0) + chunk_weight * (rows.T @ rows)
    x = np.empty_like(g)
    for i, (span, _, _) in enumerate(groups):
        input_eigenvalues, input_basis = np.linalg.eigh(input_moments[i])
        output_eigenvalues, output_basis = np.linalg.eigh(output_moments[i])
        eigenvalues = np.outer(input_eigenvalues.clip(0), output_eigenvalues.clip(0)) + damping
        rotated = input_basis.T @ g[span].reshape(eigenvalues.shape) @ output_basis
        x[span] = (input_basis @ (rotated / eigenvalues) @ output_basis.T).ravel()
    return x


def estimate_kfac_bytes(fisher: Fisher) -> int:
    """Estimate the peak memory of `solve_kfac`: five square matrices of the widest layer."""
    return 5 * fisher.max_layer_width**2 * fisher.dtype.itemsize
