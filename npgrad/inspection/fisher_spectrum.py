"""Section 3: F itself, its spectrum, and vᵀFv by each of its three definitions."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from npgrad.base.errors import MemoryLimitError
from npgrad.base.types import Array
from npgrad.envs.actions import get_choice_counts
from npgrad.inspection.linear_system import LinearSystem, format_skip_reason, sample_probe_vectors
from npgrad.policies.distribution import Distribution
from npgrad.policies.gaussian import Gaussian
from npgrad.policies.product import Product, flatten_parts

MAX_TILES = 64  # the limit per side of each block in the heat map
MAX_ACTION_NODES = 1024  # with more actions, this many are sampled instead
SECOND_DIFFERENCE_STEP = 1e-4  # at this step, truncation and rounding errors are both 1e-8

WeightedActions = Iterable[tuple[Array, Array | float]]  # actions (N, …), weights in E_a


@dataclass(frozen=True)
class DefinitionCheck:
    """The largest relative `difference` in vᵀFv from DᵀMD's, over some random vectors v."""

    name: str
    method: str
    difference: float


@dataclass(frozen=True)
class BlockSummary:
    """A named block of θ: its `size`, its `tiles` in the heat map, and its term of tr F."""

    name: str
    size: int
    tiles: int
    trace: float


@dataclass(frozen=True)
class FisherSummary:
    """The exact F, in float64. A field that would exceed the memory limit is None or NaN.

    dense: F, (P, P).
    heat: the root mean square of F's entries over each tile, (tiles, tiles).
    eigenvalues: (P,), largest first. Any below P · eps of the largest counts as 0.
    condition: of F, infinite if it is singular. `range_condition` ignores its null space, and
        `damped_condition` is that of F + λI.
    definitions: how closely F's other two definitions agree with DᵀMD.
    """

    blocks: tuple[BlockSummary, ...]
    dense: Array | None
    heat: Array | None
    eigenvalues: Array | None
    rank: int | None
    condition: float
    range_condition: float
    damped_condition: float
    definitions: tuple[DefinitionCheck, ...]


def summarize_fisher(system: LinearSystem, left_out: dict[str, str]) -> FisherSummary:
    """Return F, its spectrum and its definitions, adding omitted items to `left_out`."""
    fisher, damping = system.fisher, system.damping
    blocks = tuple(
        BlockSummary(name, diagonal.size, min(diagonal.size, MAX_TILES), float(diagonal.sum()))
        for name, diagonal in fisher.policy.blocks(fisher.diagonal()).items()
    )
    eigenvalues, rank, condition = None, None, math.nan
    range_condition = system.compute_condition_number(0.0)
    try:
        eigenvalues = system.spectrum[0]
        rank = int(np.count_nonzero(eigenvalues))
        condition = range_condition if rank == len(eigenvalues) else math.inf
    except MemoryLimitError as error:
        left_out["spectrum"] = format_skip_reason(error)
    try:
        dense = fisher.dense(system.memory_limit)
        heat = _compute_heat_map(dense, blocks)
    except MemoryLimitError as error:
        dense, heat, left_out["heat map"] = None, None, format_skip_reason(error)
    return FisherSummary(
        blocks=blocks,
        dense=dense,
        heat=heat,
        eigenvalues=eigenvalues,
        rank=rank,
        condition=condition,
        range_condition=range_condition,
        damped_condition=system.compute_condition_number(damping) if damping else condition,
        definitions=_compare_definitions(system),
    )


def _compute_heat_map(dense: Array, blocks: tuple[BlockSummary, ...]) -> Array:
    """Return the root mean square over tiles, each of which lies within one pair of blocks."""
    sizes = [len(tile) for b in blocks for tile in np.array_split(np.arange(b.size), b.tiles)]
    starts = np.cumsum([0, *sizes[:-1]])
    bands = [np.square(band).mean(axis=0) for band in np.split(dense, starts[1:])]
    return np.sqrt(np.add.reduceat(bands, starts, axis=1) / sizes)


def _compare_definitions(system: LinearSystem) -> tuple[DefinitionCheck, ...]:
    """Return the relative differences of the score's covariance and the KL's Hessian from DᵀMD."""
    surrogate, fisher, rng = system.surrogate, system.fisher, np.random.default_rng(0)
    vectors = sample_probe_vectors(fisher, rng)
    tangents = np.array([surrogate.trace.tangent(v) for v in vectors])
    closed_form = np.array([fisher.quadratic_form(v) for v in vectors])

    method, weighted_actions = _build_action_rule(surrogate.distribution, surrogate.z, rng)
    covariance = np.zeros(len(vectors))
    for actions, weights in weighted_actions:
        score = surrogate.distribution.score(surrogate.z, actions)
        covariance += np.einsum("vnk,nk->vn", tangents, score) ** 2 @ (weights * fisher.weights)

    hessian = np.zeros(len(vectors))
    for i, v in enumerate(vectors):
        scale = math.sqrt(max(closed_form[i], np.square(tangents[i]).mean())) or 1.0
        h = SECOND_DIFFERENCE_STEP / scale
        hessian[i] = sum(surrogate.kl(surrogate.theta + sign * h * v) for sign in (1, -1)) / h**2

    def compute_error(forms: Array) -> float:
        return float(np.max(abs(forms - closed_form) / np.where(closed_form > 0, closed_form, 1)))

    return (
        DefinitionCheck("E[∇log π ∇log πᵀ]", method, compute_error(covariance)),
        DefinitionCheck("Hessian of the mean KL", "second differences", compute_error(hessian)),
    )


def _build_action_rule(
    distribution: Distribution, z: Array, rng: np.random.Generator
) -> tuple[str, WeightedActions]:
    """Return the name and the nodes of a rule for E_a that is independent of M."""
    if isinstance(distribution, Gaussian):
        mean, std = distribution.mode(z), np.exp(z[:, distribution.dimensions :])
        nodes = _generate_quadrature_nodes(distribution.dimensions)
        return "Gaussian quadrature", ((mean + std * node, weight) for node, weight in nodes)
    counts = get_choice_counts(distribution)
    if 0 < math.prod(counts) <= MAX_ACTION_NODES:
        shape = (len(z), *distribution.action_shape)
        actions = (np.tile(a, len(z)).reshape(shape) for a in product(*map(range, counts)))
        return "a sum over all actions", ((a, np.exp(distribution.log_prob(z, a))) for a in actions)
    *discrete, gaussian = flatten_parts(distribution)
    if isinstance(gaussian, Gaussian) and discrete:
        choice_count = math.prod(counts[: -gaussian.dimensions])
        if 0 < choice_count * (2 * gaussian.dimensions**2 + 1) <= MAX_ACTION_NODES:
            discrete_z, gaussian_z = z[:, : -gaussian.size], z[:, -gaussian.size :]
            pairs = (
                (np.hstack([choice, point]), probability * weight)
                for choice, probability in _build_action_rule(Product(discrete), discrete_z, rng)[1]
                for point, weight in _build_action_rule(gaussian, gaussian_z, rng)[1]
            )
            return "a sum over all choices, with Gaussian quadrature", pairs
    samples = ((distribution.sample(z, rng), 1 / MAX_ACTION_NODES) for _ in range(MAX_ACTION_NODES))
    return f"{MAX_ACTION_NODES:,} draws in each state", samples


def _generate_quadrature_nodes(d: int) -> Iterator[tuple[Array, float]]:
    """Yield 2d² + 1 nodes (d,) and weights that give N(0, I)'s moments up to the fifth exactly.

    A squared score has degree 4 in the noise.
    """
    axes = math.sqrt(3) * np.eye(d)
    yield np.zeros(d), 1 + d * (d - 7) / 18
    for sign, axis in product((1, -1), axes):
        yield sign * axis, (4 - d) / 18
    for sign1, sign2, (axis1, axis2) in product((1, -1), (1, -1), combinations(axes, 2)):
        yield sign1 * axis1 + sign2 * axis2, 1 / 36
