"""The linear critic's random features, and its equations under any offset in the rewards."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad.estimation.critic import Experience
from npgrad.estimation.linear_critic import LinearCritic
from tests.strategies import assert_close, rngs

POLICY = npgrad.Policy(npgrad.mlp(2, [], 2), npgrad.Categorical(2))
THETA = np.zeros(POLICY.size)


def sample_feature_map(obs, feature_count):
    return LinearCritic(critic_features=feature_count)._sample_feature_map(
        obs, np.random.default_rng(0)
    )


def fit_critic(rollout, gamma, rng):
    """Return the predictions, the state, and the values that the state gives at the same obs."""
    critic = LinearCritic(critic_features=3)
    estimate, state = critic.estimate({}, Experience(POLICY, THETA, rollout, gamma, 0), rng)
    return estimate, state, critic.state_values(state, POLICY, THETA, rollout.obs, gamma)


def test_fourier_feature_fan_in_is_uniform_over_one_two_three_and_all():
    is_connected = sample_feature_map(np.ones((1, 6)), 40_000)["frequencies"] != 0
    fractions = np.bincount(is_connected.sum(axis=0)) / 40_000
    assert fractions == pytest.approx([0, 0.25, 0.25, 0.25, 0, 0, 0.25], abs=0.01)
    assert is_connected.mean(axis=1) == pytest.approx([0.5] * 6, abs=0.015)


def test_frequencies_range_from_one_to_four_at_any_fan_in():
    frequencies = sample_feature_map(np.ones((1, 6)), 40_000)["frequencies"] / np.geomspace(
        1, 4, 40_000
    )
    squares, fan_in = (frequencies**2).sum(axis=0), (frequencies != 0).sum(axis=0)
    groups = [*np.split(squares, 4), *(squares[fan_in == count] for count in (1, 2, 3, 6))]
    assert [group.mean() for group in groups] == pytest.approx([1] * 8, abs=0.06)
    assert abs(frequencies.mean()) < 0.005


def test_phases_are_uniformly_distributed():
    phases = np.sort(sample_feature_map(np.ones((1, 1)), 40_000)["phases"])
    assert_close(phases, np.linspace(0, 2 * np.pi, 40_000), 0.015)


@pytest.mark.parametrize(("obs", "expected"), [([[1.0, -7.0]], 5), ([[0.0, 0.0]], 1)])
def test_observation_scale_is_root_mean_square_of_first_batch(obs, expected):
    assert sample_feature_map(np.array(obs), 1)["unit"] == pytest.approx(expected)


@given(rngs, st.sampled_from([0.0, 0.5, 0.9]), st.sampled_from([0, -3, 50]))
def test_lstd_equations_hold_with_terminations_and_truncations(rng, gamma, offset):
    obs, final_obs = rng.normal(size=(2, 200, 2))
    terminated, truncated = rng.random((2, 200)) < 0.1
    next_obs = np.where(
        (terminated | truncated)[:, None], final_obs, np.r_[obs[1:], final_obs[-1:]]
    )
    rewards = offset + obs[:, 0] + rng.normal(size=200)
    rollout = npgrad.Rollout(obs, np.zeros(200, int), rewards, next_obs, terminated, truncated)
    estimate, state, values = fit_critic(rollout, gamma, rng)

    phi, next_phi = (
        np.c_[np.ones(200), x, np.cos(x @ state["frequencies"] + state["phases"])]
        for x in (obs / state["unit"], next_obs / state["unit"])
    )
    differences = phi - gamma * next_phi * ~terminated[:, None]
    ridge = 2e-3 * 2 * 200 * np.diag([0, 1, 1, 1, 1, 1])
    w = np.linalg.solve(phi.T @ differences + ridge, rewards @ phi)
    assert_close(estimate.predictions, phi @ w, 1e-4)
    assert_close(estimate.targets, rewards + (phi - differences) @ w, 1e-4)
    assert_close(values, phi @ w, 1e-4)


@pytest.mark.parametrize(("gamma", "horizon"), [(0.75, 4), (1, 1000)])
def test_constant_reward_value_has_float64_precision(gamma, horizon):
    rng, terminated = np.random.default_rng(0), np.zeros(20, bool)
    obs, next_obs = rng.normal(size=(2, 20, 2))
    rollout = npgrad.Rollout(
        obs, np.zeros(20, int), np.full(20, 0.7), next_obs, terminated, ~terminated
    )
    estimate, _, values = fit_critic(rollout, gamma, rng)
    assert_close(estimate.predictions, np.full(20, 0.7 * horizon))
    assert_close(values, estimate.predictions)


def test_validate_accepts_up_to_max_features():
    critic = LinearCritic(critic_features=0)
    critic.validate(POLICY, 4096, 1)
    with pytest.raises(npgrad.InputError, match="up to 4,096"):
        critic.validate(POLICY, 4097, 1)
