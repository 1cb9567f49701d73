"""Blockwise solves of a block-diagonal matrix, against NumPy on the full matrix."""

import numpy as np
import pytest

import npgrad
from npgrad.fisher.block_diagonal import iterate_diagonal_blocks
from npgrad.nn.one_hot import OneHot


def test_blockwise_solve_keeps_transitively_connected_rows_together():
    rng = np.random.default_rng(0)
    adjacency = np.diag(np.arange(1, 300) % 5 > 0, 1)  # paths of five rows
    permutation = rng.permutation(300)
    A, g = (
        (3 * np.eye(300) + adjacency + adjacency.T)[np.ix_(permutation, permutation)],
        rng.standard_normal(300),
    )
    assert len(list(iterate_diagonal_blocks(A))) > 1
    for solver in ("inverse", "cholesky", "pinv"):
        assert npgrad.solve(A, g, solver, 0).x == pytest.approx(np.linalg.solve(A, g))


@pytest.mark.parametrize("hidden", [(), (3,)])
def test_tabular_fisher_with_unvisited_states_matches_numpy(hidden):
    rng = np.random.default_rng(0)
    layers = npgrad.mlp(60, hidden, 3, last_gain=1) if hidden else [npgrad.Dense(60, 3, bias=False)]
    policy = npgrad.Policy(layers, npgrad.Categorical(3))
    theta, obs = policy.init(rng), OneHot(rng.integers(0, 40, 600), 60)
    batch = npgrad.Batch(obs, policy.sample(theta, obs, rng), rng.standard_normal(600))
    F = npgrad.Fisher(policy, theta, obs) @ np.eye(policy.size)
    g = npgrad.policy_gradient(policy, theta, batch)
    inspection = npgrad.inspect_update(
        policy, theta, batch, sections="fisher,line_search", damping=0.01
    )
    np.testing.assert_allclose(inspection.fisher.dense, F, atol=1e-15)
    np.testing.assert_allclose(
        inspection.fisher.eigenvalues, np.linalg.eigvalsh(F)[::-1], atol=1e-13
    )
    x, step = np.linalg.solve(F + 0.01 * np.eye(len(g)), g), inspection.line_search.path.step
    chord = np.linalg.norm(x / np.linalg.norm(x) - step / np.linalg.norm(step))
    assert inspection.line_search.path.angle == pytest.approx(np.degrees(chord), 1e-3, 1e-9)
    assert npgrad.solve(F, g, "pinv", 0).x == pytest.approx(np.linalg.pinv(F, 1e-12) @ g, abs=1e-6)
