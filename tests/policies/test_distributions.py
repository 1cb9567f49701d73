import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad.policies.gaussian import LOG_STD_FLOOR
from tests.expectation import expectation, iterate_weighted_actions
from tests.strategies import (
    DISTRIBUTIONS,
    assert_close,
    assert_derivative,
    cases,
    rngs,
    sample_softmax_case,
)

distributions = st.sampled_from(DISTRIBUTIONS)


@given(cases())
def test_score_is_gradient_of_log_prob(case):
    policy, obs, actions = case.policy, case.batch.obs, case.batch.actions
    score = policy.score(case.theta, obs, actions)
    assert_derivative(score, lambda theta: policy.log_prob(theta, obs, actions), case.theta)


@given(cases())
def test_score_has_zero_expectation(case):
    policy, theta, obs = case.policy, case.theta, case.batch.obs
    z = policy.outputs(theta, obs)
    mean = expectation(policy.distribution, z, lambda a: policy.score(theta, obs, a))
    magnitude = expectation(policy.distribution, z, lambda a: abs(policy.score(theta, obs, a)))
    assert np.abs(mean).max() <= 1e-10 * magnitude.max()


@given(distributions, rngs)
def test_kl_and_entropy_match_definitions(distribution, rng):
    old, new = rng.normal(size=(2, 3, distribution.size))
    log_prob = distribution.log_prob
    assert_close(
        sum(weight for _, weight in iterate_weighted_actions(distribution, old)), np.ones(3)
    )
    kl = expectation(distribution, old, lambda a: log_prob(old, a) - log_prob(new, a))
    assert_close(distribution.kl(old, new), kl, 1e-9)
    assert_close(
        distribution.entropy(old), expectation(distribution, old, lambda a: -log_prob(old, a))
    )


@given(distributions, rngs)
def test_kl_and_entropy_gradients_match_finite_differences(distribution, rng):
    old, new = rng.normal(size=(2, 1, distribution.size))
    kl_gradient = distribution.kl_gradient(old, new)
    assert_derivative(kl_gradient, lambda z: distribution.kl(old, z[None]), new[0])
    assert_derivative(
        distribution.entropy_gradient(new), lambda z: distribution.entropy(z[None]), new[0]
    )


@given(distributions, rngs, st.sampled_from([0, 1e-16, 1e-12, 1e-8]))
def test_kl_is_nonnegative_and_zero_for_equal_outputs(distribution, rng, distance):
    z = 3 * rng.normal(size=(50, distribution.size))
    kl = distribution.kl(z, z + distance * rng.normal(size=z.shape))
    assert (kl >= 0).all()
    assert distance or not kl.any()


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_samples_have_zero_mean_score_and_mode_maximizes_log_prob(distribution):
    rng, count = np.random.default_rng(0), 20_000
    z = np.tile(rng.normal(size=distribution.size), (count, 1))
    scores = distribution.score(z, distribution.sample(z, rng))
    # In these families only the correct distribution gives the score mean 0.
    assert (np.abs(scores.mean(axis=0)) <= 4 * scores.std(axis=0) / count**0.5).all()
    mode_log_prob = distribution.log_prob(z, distribution.mode(z))
    assert (mode_log_prob >= distribution.log_prob(z, distribution.sample(z, rng))).all()


def test_gaussian_log_prob_matches_closed_form():
    z = np.array([[1.0, math.log(2)]])
    density = math.exp(-((4 - 1) ** 2) / 8) / math.sqrt(8 * math.pi)
    assert npgrad.Gaussian(1).log_prob(z, np.array([[4.0]]))[0] == pytest.approx(math.log(density))


def test_bernoulli_equals_softmax_with_first_logit_zero():
    z = np.array([[-3.0], [0.5]])
    expected = npgrad.Categorical(2).probabilities(np.hstack([0 * z, z]))
    assert_close(npgrad.Bernoulli().probabilities(z), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gap", [40, 1000])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_extreme_outputs_give_finite_values(distribution, gap, dtype):
    z = (-gap * np.tri(distribution.size)[::-1]).astype(dtype)
    z = np.vstack([z, z[:, ::-1]])
    actions = distribution.sample(z, np.random.default_rng(0))
    for values in (
        distribution.log_prob(z, actions),
        distribution.score(z, actions),
        distribution.kl(z, z - 1),
        distribution.entropy(z),
        distribution.fisher_root(z),
    ):
        assert np.isfinite(values).all()
        assert values.dtype == dtype


def test_softmax_fisher_is_accurate_for_logit_gap_of_40():
    root = npgrad.Categorical(2).fisher_root(np.array([[40.0, 0.0]]))[0]
    assert_close(root @ root.T * math.exp(40), np.array([[1, -1], [-1, 1]]))


def test_log_std_below_floor_is_clipped_with_zero_derivative():
    gaussian, actions = npgrad.Gaussian(1), np.array([[1e-9]])
    low, floor = np.array([[0, -50.0]]), np.array([[0, LOG_STD_FLOOR]])
    assert gaussian.log_prob(low, actions) == gaussian.log_prob(floor, actions)
    assert gaussian.score(low, actions)[0, 1] == gaussian.fisher_root(low)[0, 1] == 0


@pytest.mark.parametrize(
    "actions", [np.zeros((40, 1)), np.full(40, -1), np.full(40, 3), np.full(40, 0.5)]
)
def test_invalid_actions_raise_input_error(actions):
    policy, theta, batch, _ = sample_softmax_case()
    with pytest.raises(npgrad.InputError, match="actions"):
        policy.log_prob(theta, batch.obs, actions)


def test_invalid_shapes_raise_input_error():
    policy, theta, batch, _ = sample_softmax_case()
    with pytest.raises(npgrad.InputError, match=r"obs has shape \(3,\), expected \(N, 3\)"):
        policy.entropy(theta, batch.obs[0])
    with pytest.raises(npgrad.InputError, match="theta has shape"):
        policy.entropy(theta[1:], batch.obs)
    with pytest.raises(npgrad.InputError, match="advantages has shape"):
        npgrad.Batch(batch.obs, batch.actions, batch.advantages[:, None])
    with pytest.raises(npgrad.InputError, match="last layer"):
        npgrad.Policy(policy.network.layers, npgrad.Categorical(2)).entropy(theta, batch.obs)
