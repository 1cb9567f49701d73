"""Each critic on a problem whose advantages are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest

import npgrad
from npgrad.estimation.critic import Experience
from npgrad.estimation.estimator import Estimator
from npgrad.estimation.network_critics import build_critic_network, compute_action_statistics
from tests.strategies import assert_close, jacobian

GAMMA = 0.5
POLICY = npgrad.Policy(npgrad.mlp(1, [], 2), npgrad.Categorical(2))
THETA = np.zeros(POLICY.size)
CRITICS = ["linear", "mlp", "q"]


def sample_rollout(rng, scale=1.0):
    """s′ = s/2 and r = s + a, with a = 0 or 1 equally likely, so the advantage is a − ½."""
    obs, actions = rng.uniform(-2, 2, (500, 1)), rng.integers(2, size=500)
    terminated = np.zeros(500, bool)
    return npgrad.Rollout(
        obs, actions, scale * (obs[:, 0] + actions), obs / 2, terminated, ~terminated
    )


def fit_critic(critic, scale=1.0):
    rng, state = np.random.default_rng(0), {}
    for _ in range(12):
        batch, state = npgrad.estimate_batch(
            POLICY,
            THETA,
            sample_rollout(rng, scale),
            state,
            rng,
            critic=critic,
            gamma=GAMMA,
            standardize=False,
        )
    return batch, state


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("critic", CRITICS)
def test_critic_converges_to_true_advantages_at_any_reward_scale(critic, scale):
    batch, _ = fit_critic(critic, scale)
    assert np.abs(batch.advantages / scale - (batch.actions - 0.5)).mean() < 0.1


@pytest.mark.parametrize("critic", ["none", *CRITICS])
@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_single_sample_has_zero_advantage(critic, reward):
    one, truncated = np.ones((1, 1)), np.ones(1, bool)
    rollout = npgrad.Rollout(one, np.zeros(1, int), np.full(1, reward), one, ~truncated, truncated)
    rng = np.random.default_rng(0)
    batch, _ = npgrad.estimate_batch(POLICY, THETA, rollout, {}, rng, critic=critic, gamma=1)
    assert batch.advantages.tolist() == [0]


@pytest.mark.parametrize("name", ["mlp", "q"])
@pytest.mark.usefixtures("float64_critics")
def test_network_critic_preserves_predictions_when_target_scale_changes(name):
    # With a negligible learning rate, only the target scaling changes.
    critic = Estimator(critic=name, critic_rate=1e-300).filled().make_critic()
    rng, state = np.random.default_rng(1), fit_critic(name)[1]
    experience = Experience(POLICY, THETA, sample_rollout(rng, 7), GAMMA, 0.9)
    first, new_state = critic.estimate(state, experience, rng)
    assert new_state["mean"] == pytest.approx(first.targets.mean())
    assert new_state["spread"] == pytest.approx(first.targets.std())
    assert_close(critic.estimate(new_state, experience, rng)[0].predictions, first.predictions)
    zero_reward_experience = Experience(POLICY, THETA, sample_rollout(rng, 0), 0, 0)
    assert (
        critic.estimate(new_state, zero_reward_experience, rng)[1]["spread"]
        == new_state["spread"] / 2
    )


def test_q_critic_averages_continuous_actions_under_the_policy():
    policy = npgrad.Policy([npgrad.Dense(1, 1), npgrad.LogStd(1)], npgrad.Gaussian(1))
    theta, rng, state = np.array([2.0, 5.0, -1.0]), np.random.default_rng(0), {}
    for _ in range(8):
        obs, ends = rng.normal(size=(500, 1)), np.ones(500, bool)
        actions = policy.sample(theta, obs, rng)
        rollout = npgrad.Rollout(obs, actions, actions[:, 0], obs, ends, ~ends)
        options = {"critic": "q", "critic_hidden": (), "critic_rate": 0.03, "standardize": False}
        batch, state = npgrad.estimate_batch(policy, theta, rollout, state, rng, **options)
    errors = batch.advantages - (actions - policy.mode(theta, obs))[:, 0]
    assert errors.std() < 1.2 * np.exp(-1) / 8**0.5  # the standard error of 8 action samples


def test_linear_critic_solves_lstd_equations():
    critic = Estimator(critic_features=3).filled().make_critic()
    rng, state = np.random.default_rng(0), {}
    for _ in range(3):
        rollout = sample_rollout(rng)
        rollout = replace(rollout, terminated=rollout.actions == 1)
        estimate, state = critic.estimate(state, Experience(POLICY, THETA, rollout, GAMMA, 0), rng)
        phi, next_phi = (
            np.c_[np.ones(500), x, np.cos(x @ state["frequencies"] + state["phases"])]
            for x in (rollout.obs / state["unit"], rollout.next_obs / state["unit"])
        )
        A = phi.T @ (phi - GAMMA * next_phi * ~rollout.terminated[:, None])
        ridge = 2e-3 * 1 * 500 * np.diag([0, 1, 1, 1, 1])
        v = np.linalg.solve(A + ridge, rollout.rewards @ phi)
        assert_close(estimate.predictions, phi @ v, 1e-4)


def test_explained_variance_uses_critic_residuals():
    rng = np.random.default_rng(0)
    estimator, rollout = Estimator(gamma=0, standardize=False).filled(), sample_rollout(rng)
    batch, _, explained = estimator.estimate(POLICY, THETA, rollout, {}, rng)
    expected = 1 - batch.advantages.var() / rollout.rewards.var()
    assert explained == pytest.approx(expected)


def test_linear_critic_is_invariant_to_observation_scale():
    def estimate_advantages(scale):
        rng = np.random.default_rng(0)
        rollout = sample_rollout(rng)
        rollout = replace(rollout, obs=scale * rollout.obs, next_obs=scale * rollout.next_obs)
        return npgrad.estimate_batch(POLICY, THETA, rollout, {}, rng)[0].advantages

    assert_close(estimate_advantages(2.0**20), estimate_advantages(1))


@pytest.mark.usefixtures("float64_critics")
def test_network_critic_starts_at_zero_and_descends_standardized_loss():
    options = {"critic_hidden": 3, "critic_epochs": 1, "critic_minibatch": 500}
    critic = Estimator(critic="mlp", critic_rate=0.1, **options).filled().make_critic()
    rollout, network = sample_rollout(np.random.default_rng(0), 0.01), build_critic_network([3], 1)
    experience = Experience(POLICY, THETA, rollout, GAMMA, 0)
    estimate, state = critic.estimate({}, experience, np.random.default_rng(1))
    assert not estimate.predictions.any()

    initial_theta, r = network.init(np.random.default_rng(1), float), rollout.rewards
    standardized = (r - r.mean()) / r.std()
    g = jacobian(
        lambda w: -np.mean((network.forward(w, rollout.obs).T - standardized) ** 2) / 2,
        initial_theta,
    )
    theta, adam = npgrad.adam_step(initial_theta, g, npgrad.adam_init(initial_theta), 0.1)
    assert_close(state["adam"]["mean"], adam["mean"], 1e-7)
    values = r.mean() + r.std() * network.forward(theta, rollout.obs)[:, 0]
    assert_close(critic.state_values(state, POLICY, THETA, rollout.obs, GAMMA), values, 1e-5)


@pytest.mark.parametrize("name", ["mlp", "q"])
def test_constant_targets_set_only_network_critic_mean(name):
    critic, rng = Estimator(critic=name).filled().make_critic(), np.random.default_rng(0)
    rollout = replace(sample_rollout(rng), rewards=np.full(500, 3.0))
    state = critic.estimate({}, Experience(POLICY, THETA, rollout, GAMMA, 0), rng)[1]
    assert state["adam"]["steps"] == 0
    assert_close(critic.state_values(state, POLICY, THETA, rollout.obs, GAMMA), rollout.rewards)


def test_constant_action_dimension_has_unit_scale():
    statistics = compute_action_statistics(np.array([[0.0, 5.0], [0.5, 5.0]]))
    np.testing.assert_equal(statistics, {"action_mean": [0.25, 5], "action_spread": [0.25, 1]})
