"""The Fisher matrix from backpropagation's Kronecker factors, without per-sample gradients."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from npgrad.base.types import Array
from npgrad.nn.layer import Factors
from npgrad.nn.network import Block


class KroneckerGroup(NamedTuple):
    """A span of θ in which row (n, r) of B is the outer product left[n] ⊗ right[r, n]."""

    span: slice
    left: Array  # (N, I)
    right: Array  # (rank, N, O)


def build_kronecker_groups(
    passes: Sequence[Iterable[tuple[Block, Factors]]],
) -> list[KroneckerGroup]:
    """Return the groups in θ's order, from one backward pass per column of S.

    A bias is a weight whose input is always 1, so it is merged into the group of its weight matrix.
    """
    groups: list[KroneckerGroup] = []
    previous_factor = None
    for block_passes in reversed(list(zip(*passes, strict=True))):
        block, factors = block_passes[0]
        state_count, dtype = len(factors[-1]), factors[-1].dtype
        ones = np.ones((state_count, 1), dtype)
        is_bias = len(factors) == 1 and factors[0] is previous_factor
        if is_bias:
            span, left, right = groups.pop()
            merged_span = slice(span.start, block.span.stop)
            groups.append(KroneckerGroup(merged_span, np.hstack([left, ones]), right))
        else:
            left = np.asarray(factors[0], dtype) if len(factors) == 2 else ones
            gradients = [pass_factors[-1] for _, pass_factors in block_passes]
            right = np.stack([gradient.reshape(state_count, -1) for gradient in gradients])
            groups.append(KroneckerGroup(block.span, left, right))
        previous_factor = factors[-1]
    return groups


def sum_group_products(chunks: Iterable[tuple[float, list[KroneckerGroup]]]) -> Array:
    """Return Σ chunk_weight · BᵀB, (P, P), over chunks of states.

    Between groups a and b,  F[(i, j), (k, l)] = Σₙ (leftᵃᵢ leftᵇₖ) (Σᵣ rightᵃⱼ rightᵇₗ).
    The sum over r comes first, so the one large product does not grow with the number of
    actions. Within one group both brackets are symmetric, which saves three quarters of it.
    """
    sums: dict[tuple[int, int], Array] = {}
    for chunk_weight, groups in chunks:
        # An input that is 0 throughout the chunk contributes nothing, as with most one-hot inputs.
        nonzero = [np.flatnonzero(group.left.any(axis=0)) for group in groups]
        lefts = [group.left.T[inputs][None] for group, inputs in zip(groups, nonzero, strict=True)]
        rights = [np.ascontiguousarray(group.right.transpose(0, 2, 1)) for group in groups]
        for a, b in combinations_with_replacement(range(len(groups)), 2):
            left_pairs = _compute_pair_products(chunk_weight * lefts[a], lefts[b], a == b)
            product = left_pairs @ _compute_pair_products(rights[a], rights[b], a == b).T
            del left_pairs  # this array can be as large as F
            widths = groups[a].left.shape[1], groups[b].left.shape[1]
            pair_count = math.comb(widths[0] + 1, 2) if a == b else math.prod(widths)
            if len(product) == pair_count:
                sums[a, b] = np.add(product, sums.get((a, b), 0), out=product)
                continue
            if (a, b) not in sums:
                sums[a, b] = np.zeros((pair_count, product.shape[1]), product.dtype)
            pairs = _compute_pair_indices(nonzero[a][:, None], widths[1], a == b)[:, nonzero[b]]
            sums[a, b][pairs[np.tril_indices(len(pairs))] if a == b else pairs.ravel()] += product

    # Rearrange each sum from [(i, k), (j, l)] to F's order, [(i, j), (k, l)].
    size = groups[-1].span.stop
    matrix = np.empty((size, size), product.dtype)
    for (a, b), total in sums.items():
        output_indices = np.arange(rights[a].shape[1])[:, None]
        columns = _compute_pair_indices(output_indices, rights[b].shape[1], a == b)
        block = matrix[groups[a].span, groups[b].span]
        for i, row_block in enumerate(np.split(block, groups[a].left.shape[1])):
            rows = _compute_pair_indices(i, groups[b].left.shape[1], a == b)
            row_block[...] = total[rows][:, columns].transpose(1, 0, 2).reshape(row_block.shape)
        if a != b:
            matrix[groups[b].span, groups[a].span] = block.T
    return matrix


def _compute_pair_products(a: Array, b: Array, symmetric: bool) -> Array:
    """Return Σᵣ a[r, i] b[r, k], (pairs, N), for all pairs (i, k), or only k ≤ i if symmetric."""
    if not symmetric:
        pairs: Array = np.einsum("rin,rkn->ikn", a, b).reshape(-1, a.shape[2])
        return pairs
    pairs = np.empty((math.comb(a.shape[1] + 1, 2), a.shape[2]), a.dtype)
    for i in range(a.shape[1]):
        start = math.comb(i + 1, 2)
        np.einsum("rn,rkn->kn", a[:, i], b[:, : i + 1], out=pairs[start : start + i + 1])
    return pairs


def _compute_pair_indices(i: int | Array, width_b: int, symmetric: bool) -> Array:
    """Return the row of each pair (i, k) in `_compute_pair_products`, for every k: (…, width_b)."""
    k = np.arange(width_b)
    larger = np.maximum(i, k)
    return larger * (larger + 1) // 2 + np.minimum(i, k) if symmetric else i * width_b + k
