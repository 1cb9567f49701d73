"""From a rollout to a batch: the bonus, standardization, and the choice of critic."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import npgrad
from npgrad.estimation.critic import Critic, NoCritic
from npgrad.estimation.estimator import Estimator
from npgrad.estimation.rollout import Episodes
from tests.strategies import assert_close, rngs

POLICY = npgrad.Policy(npgrad.mlp(1, [], 2), npgrad.Categorical(2))
THETA = np.zeros(POLICY.size)


class ConstantCritic(Critic):
    """V is −10⁶ everywhere."""

    def estimate(self, state, experience, rng):
        values = np.full(len(experience.rollout), -1e6)
        return experience.gae(values, values), state


def create_rollout(rewards, bonus=None):
    obs, no_ends = np.zeros((len(rewards), 1)), np.zeros(len(rewards), bool)
    actions = np.arange(len(rewards)) % 2
    return npgrad.Rollout(
        obs, actions, np.array(rewards, float), obs, no_ends, no_ends, bonus=bonus
    )


def run_estimator(rollout, state=None, **options):
    estimator = Estimator.from_keywords({"gamma": 0.5, "standardize": False} | options)
    return estimator.estimate(POLICY, THETA, rollout, state or {}, np.random.default_rng(0))


def test_bonus_is_added_to_advantages_like_a_reward():
    batch = run_estimator(create_rollout([1, 2, 4], np.array([8.0, 0, 16])), critic="none")[0]
    assert batch.advantages.tolist() == [3 + 12, 4 + 8, 4 + 16]
    assert (batch.weights.tolist(), batch.scale) == ([1 / 3] * 3, 1)


@given(rngs)
def test_bonus_estimate_is_independent_of_critic_state(rng):
    previous_rewards, rewards, bonus = rng.normal(size=(3, 6))
    state = run_estimator(create_rollout(previous_rewards), critic="table")[1]
    combined, new_state, explained = run_estimator(
        create_rollout(rewards, bonus), state, critic="table"
    )
    task_batch, task_state, task_explained = run_estimator(
        create_rollout(rewards), state, critic="table"
    )
    bonus_batch = run_estimator(create_rollout(bonus), critic="table")[0]
    assert_close(combined.advantages, task_batch.advantages + bonus_batch.advantages)
    np.testing.assert_equal((new_state, explained), (task_state, task_explained))


def test_advantages_within_rounding_error_of_values_are_zero():
    options = {"critic": ConstantCritic, "gamma": 1, "gae_lambda": 0, "standardize": True}
    assert not run_estimator(create_rollout([0, 1e-9]), **options)[0].advantages.any()
    assert run_estimator(create_rollout([0, 1e-6]), **options)[0].advantages == pytest.approx(
        [-1, 1]
    )


@pytest.mark.parametrize(
    ("critic", "expected"),
    [("none", 1), ("linear", 0.9), ("table", 0.95), ("mlp", 0.95), ("q", 0.95), (NoCritic, 1)],
)
def test_gae_lambda_defaults_to_critic_default(critic, expected):
    assert Estimator(critic=critic).filled().gae_lambda == expected
    assert Estimator(critic=critic, gae_lambda=0.3).filled().gae_lambda == 0.3


def test_options_of_other_critics_are_inactive():
    assert Estimator(critic="mlp").filled().get_inactive_options() == {
        "critic_features": "with critic=mlp"
    }


def test_rollout_computes_episode_starts_and_ends():
    flags = np.array([[0, 1, 0, 0, 1, 0, 0], [0, 0, 1, 0, 1, 0, 0]], bool)
    rollout = replace(create_rollout([0] * 7), terminated=flags[0], truncated=flags[1])
    assert rollout.ends.tolist() == [0, 1, 1, 0, 1, 0, 1]
    assert rollout.find_episode_starts().tolist() == [0, 0, 2, 3, 3, 5, 5]


def test_mean_return_is_nan_without_episodes():
    assert [len(column) for column in vars(Episodes()).values()] == [0] * 5
    assert np.isnan(Episodes().mean_return)
    assert Episodes(np.array([1, 4])).mean_return == 2.5
