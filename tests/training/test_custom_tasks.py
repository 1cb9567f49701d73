"""The defaults on small tasks that are unlike Gymnasium's, each with a known optimal return."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import npgrad
from npgrad.envs.classic_control import CartPole
from tests.envs.fake_envs import Task


def compute_learning_curve(create_env, **options):
    """Return the deterministic actions' mean return after each update."""
    mean_returns = []

    def evaluate_update(update):
        episodes = npgrad.Collector(create_env(), 9).play(
            update.policy, update.theta_new, 20, False
        )
        mean_returns.append(episodes.mean_return)

    npgrad.train(create_env(), callback=evaluate_update, **options)
    return np.array(mean_returns)


def draw_sign(rng, count):
    return rng.choice([-1.0, 1.0], count)


def test_solved_task_stays_solved_when_advantages_are_noise():
    mean_returns = compute_learning_curve(lambda: CartPole(20, 50), steps=60_000)
    assert mean_returns[len(mean_returns) // 2 :].min() == 50


@pytest.mark.parametrize(
    ("low", "high", "optimum", "algo", "steps"),
    [
        (-2000, 2000, -1200, "ppo", 150_000),
        (0, 1e6, 7e5, "trpo", 100_000),
        (100, np.inf, 105, "trpo", 250_000),
    ],
)
@pytest.mark.slow
def test_optimal_action_is_learned_and_retained_within_any_bounds(low, high, optimum, algo, steps):
    scale = min(high - low, abs(optimum))
    actions = Box(low, high, (1,), float)
    mean_returns = compute_learning_curve(
        lambda: Task(actions, lambda x, a: -(((a - optimum) / scale) ** 2)), algo=algo, steps=steps
    )
    errors = np.sqrt(-mean_returns)
    assert errors[-5:].max() < 2e-3
    assert errors[len(errors) // 2 :].max() < 0.02


@pytest.mark.parametrize(("algo", "min_return"), [("ppo", 75), ("penalty", 90)])
@pytest.mark.slow
def test_narrow_reward_is_learned_and_retained_on_two_of_three_seeds(algo, min_return):
    """PPO's return plateaus below 90, and an update occasionally moves it off the reward."""

    def create_env():
        return Task(
            Box(-1, 1), lambda x, a: abs(a - x) < 0.05, lambda g, n: g.uniform(-1, 1, n), 100
        )

    curves = [
        compute_learning_curve(create_env, algo=algo, seed=seed, steps=130_000) for seed in range(3)
    ]
    assert sum(returns[-10:].min() > min_return for returns in curves) >= 2


@pytest.mark.parametrize("seed", range(3))
def test_training_is_invariant_to_a_reward_offset(seed):
    def train_theta(offset):
        env = Task(Discrete(2), lambda x, a: offset + (a == (x > 0)), draw_sign, 10)
        run = npgrad.train(env, seed=seed, steps=5000)
        assert npgrad.evaluate(run, env, 20).mean_return == 10 * offset + 10
        return run.theta

    np.testing.assert_allclose(train_theta(100), train_theta(0), atol=1e-3)


def test_outlier_observation_does_not_degrade_the_policy():
    call_count = [0]

    def draw_with_outlier(rng, count):
        call_count[0] += 1
        return draw_sign(rng, count) * (1e6 if call_count[0] == 400 else 1)

    env = Task(Discrete(2), lambda x, a: a == (x > 0), draw_with_outlier, 10)
    assert npgrad.evaluate(npgrad.train(env, steps=15_000), env, 20).mean_return == 10
