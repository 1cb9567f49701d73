import numpy as np
import pytest
from hypothesis import given

import npgrad
from tests.expectation import expectation
from tests.strategies import (
    SMOOTH_ACTIVATIONS,
    assert_close,
    assert_derivative,
    cases,
    sample_case,
    sample_softmax_case,
)


@given(cases([*SMOOTH_ACTIVATIONS, npgrad.ReLU]))
def test_fisher_is_expected_outer_product_of_scores(case):
    policy, theta, obs = case.policy, case.theta, case.batch.obs

    def compute_outer_products(actions):
        score = policy.score(theta, obs, actions)
        return score[:, :, None] * score[:, None, :]

    per_state = expectation(policy.distribution, policy.outputs(theta, obs), compute_outer_products)
    assert_close(case.fisher.dense(), np.tensordot(case.batch.weights, per_state, 1), 1e-9)


@given(cases())
def test_fisher_is_hessian_of_mean_kl(case):
    policy, old = case.policy, case.policy.outputs(case.theta, case.batch.obs)

    def compute_kl_gradient(theta):
        trace = policy.trace(theta, case.batch.obs)
        dz = policy.distribution.kl_gradient(old, trace.outputs)
        return trace.gradient(case.batch.weights[:, None] * dz)

    assert_derivative(case.fisher.dense(), compute_kl_gradient, case.theta)


@given(cases([*SMOOTH_ACTIVATIONS, npgrad.ReLU]))
def test_products_and_diagonal_match_dense_fisher(case):
    fisher, v = case.fisher, case.rng.normal(size=len(case.theta))
    dense = fisher.dense()
    assert_close(dense, dense.T, 1e-14)
    assert np.linalg.eigvalsh(dense).min() >= -1e-13 * np.abs(dense).max()
    assert_close(fisher @ np.eye(len(v)), dense)
    assert_close(fisher.matvec(v), dense @ v)
    assert_close(fisher.diagonal(), np.diagonal(dense))
    assert fisher.quadratic_form(v) == pytest.approx(v @ dense @ v, rel=1e-8, abs=1e-14)


@given(cases())
def test_sampled_fisher_is_mean_outer_product_of_sampled_scores(case):
    policy, theta, batch, _ = case
    score = policy.score(theta, batch.obs, batch.actions)
    sampled = npgrad.Fisher(policy, theta, batch.obs, batch.weights, batch.actions)
    assert_close(sampled.dense(), (score.T * batch.weights) @ score)


@given(cases(max_depth=0))
def test_sampled_fisher_converges_to_exact_fisher(case):
    policy, theta, obs = case.policy, case.theta, np.tile(case.batch.obs[:1], (20_000, 1))
    actions, v = policy.sample(theta, obs, case.rng), case.rng.normal(size=len(theta))
    exact = npgrad.Fisher(policy, theta, obs[:1]).quadratic_form(v)
    sampled = npgrad.Fisher(policy, theta, obs, actions=actions).quadratic_form(v)
    z = policy.outputs(theta, obs[:1])
    # Quadrature of the fourth moment is inexact for log σ, so use the larger of two estimates.
    fourth_moment = expectation(
        policy.distribution, z, lambda a: (policy.score(theta, obs[:1], a) @ v) ** 4
    )
    fourth_moment = max(fourth_moment[0], np.mean((policy.score(theta, obs, actions) @ v) ** 4))
    assert abs(sampled - exact) <= 5 * np.sqrt(fourth_moment / len(obs))


def test_dense_fisher_sums_chunks_with_zero_weight_states():
    policy, theta, batch, rng = sample_softmax_case(states=1500)
    weights = np.r_[np.zeros(600), rng.dirichlet(np.ones(900))]
    fisher = npgrad.Fisher(policy, theta, batch.obs, weights)
    assert_close(fisher.dense(), fisher @ np.eye(policy.size))


def test_fisher_preserves_float32():
    policy = npgrad.Policy([*npgrad.mlp(3, [4], 2), npgrad.LogStd(2)], npgrad.Gaussian(2))
    _, theta, batch, _ = case = sample_case(policy, np.random.default_rng(0))
    fisher = npgrad.Fisher(policy, theta.astype(np.float32), batch.obs)
    assert {x.dtype for x in (fisher, fisher.dense(), fisher @ theta, fisher.diagonal())} == {
        np.dtype("f4")
    }
    assert_close(fisher.dense(), case.fisher.dense(), 1e-5)


def test_fisher_is_zero_for_single_action():
    policy = npgrad.Policy(npgrad.mlp(2, [], 1), npgrad.Categorical(1))
    fisher = sample_case(policy, np.random.default_rng(0)).fisher
    assert not fisher.dense().any()
    assert not (fisher @ np.ones(3)).any()


def test_dense_fisher_above_memory_limit_raises():
    policy = npgrad.Policy(npgrad.mlp(500, [64, 64], 6), npgrad.Categorical(6))
    fisher = npgrad.Fisher(policy, np.zeros(policy.size), np.eye(500))
    with pytest.raises(npgrad.MemoryLimitError, match="P = 36,614"):
        fisher.dense()
    with pytest.raises(npgrad.MemoryLimitError, match=r"bytes.*P = 36,614.*fits: cg, gram, kfac"):
        npgrad.solve(fisher, np.ones(policy.size), "inverse")
