"""Section 4: estimates of F from sampled actions and from a subsample of the states."""

from dataclasses import dataclass

import numpy as np

from npgrad.base.types import Array
from npgrad.fisher.cg import conjugate_gradient
from npgrad.fisher.fisher import Fisher
from npgrad.inspection.linear_system import (
    LinearSystem,
    SectionSkipped,
    compute_angle,
    sample_probe_vectors,
)

REPEAT_COUNT = 3
MAX_SAMPLES = 6000  # the batch size replaces this limit if it is larger


@dataclass(frozen=True)
class FisherEstimates:
    """One estimator F̂ at each number of `samples`. The arrays are (sizes,), means over repeats.

    kind: "sampled actions", one for each state, reusing states beyond N samples; or
        "state subsample", with the expectation over actions exact.
    error: ‖F̂ − F‖ / ‖F‖ in the Frobenius norm, estimated from products with random vectors.
    angle: between the directions that CG finds with F̂ + λI and with F + λI, in degrees.
    """

    kind: str
    samples: Array
    error: Array
    angle: Array


def compare_fisher_estimates(
    system: LinearSystem, left_out: dict[str, str]
) -> tuple[FisherEstimates, ...]:
    """Return the errors of both estimators relative to the exact F."""
    exact, rng = system.fisher, np.random.default_rng(0)
    vectors = sample_probe_vectors(exact, rng).T
    products = exact @ vectors
    if not products.any():
        raise SectionSkipped("F is zero")

    def solve_direction(fisher: Fisher) -> Array:
        return conjugate_gradient(fisher, system.g, 50, 1e-3, damping=system.damping).x

    x, state_indices = solve_direction(exact), np.flatnonzero(exact.weights)

    def measure_errors(size: int, is_sampled: bool) -> tuple[float, float]:
        rows = np.resize(rng.permutation(state_indices), size)
        actions = exact.policy.distribution.sample(exact.trace.outputs[rows], rng)
        weights = exact.weights[rows] / exact.weights[rows].sum()
        sampled_actions = actions if is_sampled else None
        estimate = Fisher(exact.policy, exact.theta, exact.obs[rows], weights, sampled_actions)
        error = np.linalg.norm(estimate @ vectors - products) / np.linalg.norm(products)
        return float(error), compute_angle(solve_direction(estimate), x)

    def evaluate_estimator(kind: str, sizes: Array, is_sampled: bool) -> FisherEstimates:
        errors = [[measure_errors(n, is_sampled) for n in sizes] for _ in range(REPEAT_COUNT)]
        return FisherEstimates(kind, sizes, *np.mean(errors, axis=0).T)

    sizes = np.unique(np.ceil(len(state_indices) * 2.0 ** np.arange(-5, 4)).astype(int))
    action_sample_sizes = sizes[sizes <= max(MAX_SAMPLES, len(state_indices))]
    state_sample_sizes = sizes[sizes < max(len(state_indices), 2)]
    return (
        evaluate_estimator("sampled actions", action_sample_sizes, is_sampled=True),
        evaluate_estimator("state subsample", state_sample_sizes, is_sampled=False),
    )
