"""Default options learn. scripts/bench/tiny_tasks.py measures this on more seeds."""

import gymnasium
import numpy as np
import pytest

import npgrad

TARGET_RETURNS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "MountainCar-v0": -110,
    "MountainCarContinuous-v0": 90,
    "Blackjack-v1": -0.06,
    "FrozenLake-v1": 0.7,
    "FrozenLake8x8-v1": 0.85,
    "CliffWalking-v1": -15,
    "CliffWalkingSlippery-v1": -75,
    "Taxi-v4": 7.5,
}
CLASSIC_CONTROL, TABULAR_IDS = list(TARGET_RETURNS)[:3], list(TARGET_RETURNS)[6:]


def train_to_target(env, steps=10**6, **options):
    """Train until the target is reached, which usually takes a fraction of `steps`."""
    return npgrad.train(env, steps=steps, target_return=TARGET_RETURNS[env], **options)


def count_solved_seeds(env, seed_count, steps, **options):
    runs = (train_to_target(env, steps, seed=seed, **options) for seed in range(seed_count))
    return sum(run.reached_target for run in runs)


@pytest.mark.parametrize("env", list(TARGET_RETURNS)[:6])
@pytest.mark.slow
def test_confirmed_policy_reaches_its_target_in_gymnasium(env):
    run = train_to_target(env, 200_000 if env in CLASSIC_CONTROL else 10**6)
    returns = npgrad.evaluate(run, episodes=2000 if env == "Blackjack-v1" else 20).returns
    assert run.reached_target
    assert returns.mean() + 2 * returns.std() / len(returns) ** 0.5 >= TARGET_RETURNS[env]


@pytest.mark.filterwarnings("ignore:Taxi-v4 offers an action mask")
@pytest.mark.parametrize("env", TABULAR_IDS)
def test_confirmed_tabular_policy_reaches_its_target_exactly(env):
    run, mdp = train_to_target(env), npgrad.TabularMDP.from_env(env, gamma=1)
    deterministic = np.eye(mdp.actions)[run.policy.mode(run.theta, mdp.features)]
    horizon = gymnasium.spec(env).max_episode_steps
    assert run.reached_target
    assert mdp.expected_return(deterministic, horizon) >= TARGET_RETURNS[env]


@pytest.mark.slow
@pytest.mark.parametrize("env", CLASSIC_CONTROL)
def test_trpo_solves_classic_control_on_nine_of_ten_seeds(env):
    assert count_solved_seeds(env, 10, 100_000) >= 9


each_other_algorithm = pytest.mark.parametrize(
    "options",
    [
        {"algo": "npg", "solver": "inverse"},
        {"algo": "npg", "solver": "cg"},
        {"algo": "reinforce"},
        {"algo": "penalty"},
        {"algo": "ppo"},
        {"algo": "ppo", "kl_target": 0.02},
        {"critic": "q"},
    ],
    ids=str,
)


@each_other_algorithm
def test_other_algorithms_solve_cartpole(options):
    assert train_to_target("CartPole-v1", 500_000, **options).reached_target


@pytest.mark.slow
@each_other_algorithm
def test_non_default_algorithms_solve_cartpole_on_four_of_five_seeds(options):
    assert count_solved_seeds("CartPole-v1", 5, 500_000, **options) >= 4


@pytest.mark.slow
def test_ppo_solves_pendulum_on_four_of_five_seeds():
    assert count_solved_seeds("Pendulum-v1", 5, 300_000, algo="ppo") >= 4


@pytest.mark.slow
def test_ddpg_solves_pendulum():
    assert train_to_target("Pendulum-v1", 30_000, algo="ddpg").reached_target


@pytest.mark.slow
def test_literal_estimator_learns_cartpole():
    literal = {"returns": "whole", "gamma": 1, "critic": "none", "standardize": False}
    plain_sgd = {"normalize": "off", "optimizer": "plain", "learning_rate": 3e-5}
    run = npgrad.train("CartPole-v1", "reinforce", steps=5e5, **literal, **plain_sgd)
    returns = run.history["mean_return"]
    assert returns[-50:].mean() > 5 * returns[:50].mean()


@pytest.mark.parametrize(
    ("env", "state", "steps"),
    [("CliffWalking-v1", 36, 8000), ("CliffWalkingSlippery-v1", 36, 40_000)],
)
def test_tabular_critic_approximates_the_exact_values(env, state, steps):
    run = npgrad.train(env, steps=steps)
    mdp = npgrad.TabularMDP.from_env(env, run.options["gamma"])
    exact = mdp.values(mdp.probabilities(run.policy, run.theta))[state]
    assert run.values([state]) == pytest.approx(exact, rel=0.15)
