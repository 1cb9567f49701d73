"""DDPG's update against the paper's equations, with finite-difference gradients."""

from dataclasses import replace

import numpy as np
import pytest

import npgrad
from npgrad.algorithms.ddpg import DDPG, actor_gradient
from npgrad.algorithms.replay_buffer import append_transitions
from tests.strategies import assert_close, assert_derivative, jacobian

POLICY = npgrad.Policy([*npgrad.mlp(2, [3], 1), npgrad.LogStd(1)], npgrad.Gaussian(1))
Q = npgrad.Network(npgrad.mlp(3, [4], 1))
DDPG_OPTIONS = {"critic_hidden": 4, "minibatch": 16, "gamma": 0.7, "target_rate": 0.3}
DDPG_OPTIONS |= {"critic_rate": 0.02, "learning_rate": 0.05}


def sample_rollout(rng, steps):
    obs, next_obs = rng.normal(size=(2, steps, 2))
    terminated = np.arange(steps) % 2 == 1
    actions, rewards = rng.normal(3, 2, (steps, 1)), rng.normal(0, 5, steps)
    return npgrad.Rollout(obs, actions, rewards, next_obs, terminated, ~terminated)


def test_update_matches_published_algorithm():
    rng, ddpg = np.random.default_rng(0), DDPG.from_keywords(DDPG_OPTIONS)
    first, second = sample_rollout(rng, 9), sample_rollout(rng, 1)
    theta, state, *_ = ddpg.update(POLICY, rng.normal(size=POLICY.size), {}, first, rng)
    # The target networks differ from the online networks, so that confusing them is detected.
    state |= {"target": rng.normal(size=POLICY.size), "q_target": rng.normal(size=Q.size)}
    new_theta, new_state, batch, report = ddpg.update(
        POLICY, theta, state, second, np.random.default_rng(1)
    )

    indices = np.random.default_rng(1).integers(10, size=16)
    s, a, r, next_obs, terminated = (
        np.concatenate([getattr(first, name), getattr(second, name)])[indices]
        for name in ("obs", "actions", "rewards", "next_obs", "terminated")
    )

    def compute_q(weights, obs, actions):
        standardized = (actions - first.actions.mean()) / first.actions.std()
        return Q.forward(weights, np.hstack([obs, standardized]))[:, 0]

    next_q = compute_q(state["q_target"], next_obs, POLICY.mode(state["target"], next_obs))
    y = r / np.sqrt(np.mean(first.rewards**2)) + 0.7 * np.where(terminated, 0, next_q)
    g = jacobian(lambda w: -np.mean((compute_q(w, s, a) - y) ** 2) / 2, state["q"])
    weights = npgrad.adam_step(state["q"], g, state["q_adam"], 0.02)[0]
    g = jacobian(lambda t: compute_q(weights, s, POLICY.mode(t, s)).mean(), theta)
    expected = npgrad.adam_step(theta, g, state["adam"], 0.05)[0]

    assert_close(new_state["q"], weights, 1e-7)
    assert_close(new_theta, expected, 1e-7)
    assert_close(new_state["target"], 0.7 * state["target"] + 0.3 * expected, 1e-7)
    assert_close(new_state["q_target"], 0.7 * state["q_target"] + 0.3 * weights, 1e-7)
    assert (
        new_state["adam"]["steps"] == new_state["q_adam"]["steps"] == 10
    )  # one for each environment step
    assert report.kl == pytest.approx(POLICY.kl(theta, new_theta, second.obs).mean())
    assert np.isnan(report.gain)
    assert not batch.advantages.any()


@pytest.mark.parametrize(
    ("capacity", "expected_rows"),
    [(99, range(7)), (5, range(2, 7)), (4, range(3, 7)), (3, range(4, 7))],
)
def test_replay_buffer_retains_latest_transitions(capacity, expected_rows):
    def create_indexed_rollout(indices):
        return npgrad.Rollout(*[np.array(indices)] * 6)

    replay = append_transitions(
        append_transitions(None, create_indexed_rollout([0, 1, 2, 3]), 99),
        create_indexed_rollout([4, 5, 6]),
        capacity,
    )
    assert [column.tolist() for column in replay.values()] == [list(expected_rows)] * 6


def test_replay_buffer_retains_rollout_longer_than_capacity():
    rollout = sample_rollout(np.random.default_rng(0), 5)
    replay = append_transitions(append_transitions(None, rollout, 2), rollout, 2)
    assert np.array_equal(replay["rewards"], rollout.rewards)


def test_actor_gradient_matches_finite_differences_with_scaled_actions():
    rng, q_network = np.random.default_rng(0), npgrad.Network(npgrad.mlp(5, [4], 1))
    policy = npgrad.Policy([*npgrad.mlp(3, [3], 2), npgrad.LogStd(2)], npgrad.Gaussian(2))
    theta, weights, obs = (rng.normal(size=size) for size in (policy.size, q_network.size, (7, 3)))
    units = {"action_mean": np.array([1.0, -2.0]), "action_spread": np.array([0.5, 3.0])}

    def compute_mean_q(theta):
        actions = (policy.mode(theta, obs) - [1, -2]) / [0.5, 3]
        return q_network.forward(weights, np.c_[obs, actions]).mean()

    assert_derivative(
        actor_gradient(policy, theta, q_network, weights, units, obs), compute_mean_q, theta
    )


def test_first_nonzero_reward_sets_reward_scale():
    rng, ddpg = np.random.default_rng(0), DDPG.from_keywords(DDPG_OPTIONS)
    rollout, theta, state, units = sample_rollout(rng, 4), rng.normal(size=POLICY.size), {}, []
    for reward in (0.0, -3.0, 8.0):
        rewarded_rollout = replace(rollout, rewards=np.full(4, reward))
        theta, state, *_ = ddpg.update(POLICY, theta, state, rewarded_rollout, rng)
        units.append(state["reward_unit"])
    assert units == [0, 3, 3]
    actions = (POLICY.mode(theta, rollout.obs) - rollout.actions.mean()) / rollout.actions.std()
    expected = 3 * Q.forward(state["q"], np.c_[rollout.obs, actions])[:, 0]
    assert_close(ddpg.state_values(state, POLICY, theta, rollout.obs), expected, 1e-6)


def test_ddpg_rejects_discrete_actions():
    ddpg = DDPG.from_keywords({})
    discrete = npgrad.Policy(npgrad.mlp(2, [], 2), npgrad.Categorical(2))
    ddpg.validate(POLICY, np.zeros(POLICY.size), np.zeros((1, 2)))
    with pytest.raises(npgrad.InputError, match="needs continuous"):
        ddpg.validate(discrete, np.zeros(discrete.size), np.zeros((1, 2)))
