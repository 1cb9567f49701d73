"""The first-order algorithms, REINFORCE and PPO, against their formulas."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import npgrad
from npgrad.algorithms.ppo import PPO
from npgrad.algorithms.reinforce import Reinforce
from tests.strategies import assert_close, assert_derivative, cases, rngs, sample_softmax_case

VANILLA_REINFORCE = {
    "returns": "whole",
    "gamma": 1,
    "critic": "none",
    "standardize": False,
    "optimizer": "plain",
}


@pytest.mark.parametrize(
    ("overrides", "returns_per_step"),
    [
        ({}, [3, 3, 28, 28, 28]),
        ({"returns": "to_go"}, [3, 2, 28, 24, 16]),
        ({"gamma": 0.5}, [2, 2, 12, 12, 12]),
        ({"returns": "discounted_to_go", "gamma": 0.5}, [2, 1, 12, 8, 4]),
    ],
)
def test_reinforce_update_matches_formula(overrides, returns_per_step):
    policy, theta, batch, rng = sample_softmax_case(states=5)
    ends = np.array([0, 1, 0, 0, 1], bool)
    rollout = npgrad.Rollout(batch.obs, batch.actions, 2.0 ** np.arange(5), batch.obs, ends, ends)
    reinforce = Reinforce.from_keywords({**VANILLA_REINFORCE, "learning_rate": 0.1, **overrides})
    g = returns_per_step @ policy.score(theta, batch.obs, batch.actions) / 2
    assert_close(reinforce.update(policy, theta, {}, rollout, rng).theta, theta + 0.1 * g)


@given(cases(), st.booleans())
def test_ppo_gradient_matches_finite_differences(case, is_clipped):
    policy, old_theta, batch, rng = case
    ppo = PPO.from_keywords(
        {"entropy_bonus": 0.3, **({"clip": 0.05} if is_clipped else {"kl_target": 0.01})}
    )
    theta, penalty = old_theta + 0.1 * rng.normal(size=len(old_theta)), 0.0 if is_clipped else 2.0

    def compute_ratios(theta):
        new_log_prob, old_log_prob = (
            policy.log_prob(x, batch.obs, batch.actions) for x in (theta, old_theta)
        )
        return np.exp(new_log_prob - old_log_prob)

    def objective(theta):
        r = compute_ratios(theta)
        clipped = r.clip(0.95, 1.05) if is_clipped else r
        gain = np.minimum(r * batch.advantages, clipped * batch.advantages)
        bonus = 0.3 * policy.entropy(theta, batch.obs)
        return (gain + bonus - penalty * policy.kl(old_theta, theta, batch.obs)).mean()

    assume(np.abs(np.abs(compute_ratios(theta) - 1) - 0.05).min() > 0.005)  # differentiable at θ
    gradient = ppo.gradient(
        npgrad.Surrogate(policy, old_theta, batch, ppo.bonus), theta, np.arange(len(batch)), penalty
    )
    assert_derivative(gradient, objective, theta)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ppo_gradient_is_finite_at_overflowing_ratio(dtype):
    policy = npgrad.Policy([npgrad.Dense(1, 2, bias=False)], npgrad.Categorical(2))
    surrogate = npgrad.Surrogate(
        policy, np.array([1000, 0], dtype), npgrad.Batch([[1.0]], [1], [-1])
    )
    assert np.isfinite(
        PPO.from_keywords({}).gradient(surrogate, np.zeros(2, dtype), np.arange(1), 0)
    ).all()


@pytest.mark.parametrize(("target", "expected"), [(1e-9, 2.0), (10, 0.5)])
def test_adaptive_penalty_moves_kl_towards_target(target, expected):
    *arguments, rng = sample_softmax_case()
    _, state, report = PPO.from_keywords({"kl_target": target}).step(
        npgrad.Surrogate(*arguments), {}, rng
    )
    assert (report.penalty, state["penalty"]) == (1.0, expected)


def test_ppo_reports_true_kl_and_clip_fraction():
    policy, theta, batch, rng = sample_softmax_case()
    ppo = PPO.from_keywords({"learning_rate": 0.03, "clip": 0.1})
    new_theta, _, report = ppo.step(npgrad.Surrogate(policy, theta, batch), {}, rng)
    new_p, old_p = (
        policy.probabilities(x, batch.obs)[np.arange(40), batch.actions] for x in (new_theta, theta)
    )
    assert 0 < report.clip_fraction == np.mean(np.abs(new_p / old_p - 1) > 0.1)
    assert report.kl == pytest.approx(policy.kl(theta, new_theta, batch.obs).mean())


@pytest.mark.parametrize(("kl_ratio", "factor"), [(0.6, 0.5), (0.7, 1), (1.4, 1), (1.6, 2)])
def test_adaptive_penalty_changes_only_beyond_factor_of_1_5(kl_ratio, factor):
    surrogate, state = npgrad.Surrogate(*sample_softmax_case()[:3]), {"penalty": 3.0}

    def take_step(target):
        return (
            npgrad.PPO(kl_target=target).filled().step(surrogate, state, np.random.default_rng(0))
        )

    assert take_step(take_step(1)[2].kl / kl_ratio)[1]["penalty"] == 3 * factor


def test_ppo_and_reinforce_preserve_adam_state_across_steps():
    *arguments, rng = sample_softmax_case()
    surrogate = npgrad.Surrogate(*arguments)
    ppo, reinforce = npgrad.PPO(epochs=3, minibatch=15).filled(), npgrad.Reinforce().filled()
    assert ppo.step(surrogate, ppo.step(surrogate, {}, rng)[1], rng)[1]["adam"]["steps"] == 18
    theta, state, report = reinforce.step(surrogate, {}, rng)
    assert_close(
        theta - arguments[1], 0.01 * np.sign(surrogate.gradient()), 1e-3
    )  # Adam's first step
    assert reinforce.step(surrogate, state, rng)[1]["steps"] == 2
    assert report.entropy == pytest.approx(
        arguments[0].entropy(arguments[1], arguments[2].obs).mean()
    )


@pytest.mark.parametrize("returns", ["whole", "to_go", "discounted_to_go"])
@given(rngs, st.lists(st.integers(1, 5), min_size=1, max_size=4), st.floats(0, 1))
def test_reinforce_weights_each_step_by_return_over_episode_count(returns, rng, sizes, gamma):
    episodes, obs = [rng.normal(size=size) for size in sizes], np.zeros((sum(sizes), 1))
    ends = np.concatenate([np.arange(size) == size - 1 for size in sizes])
    terminated = ends & (rng.random(len(ends)) < 0.5)
    rollout = npgrad.Rollout(obs, obs, obs[:, 0], obs, terminated, ends & ~terminated)
    reinforce = Reinforce(returns=returns, gamma=gamma)
    advantages, weights, scale = reinforce.weight_advantages(rollout, np.concatenate(episodes))
    expected = [
        {"whole": x[0], "to_go": x[t], "discounted_to_go": gamma**t * x[t]}[returns] / len(sizes)
        for x in episodes
        for t in range(len(x))
    ]
    assert_close(scale * weights * advantages, np.array(expected))
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("penalty", "kl", "expected"),
    [(900, 9, 1000), (0.0015, 0, 0.001), (3, 1.5, 3), (3, 1 / 1.5, 3)],
)
def test_adaptive_penalty_at_its_bounds_and_thresholds(penalty, kl, expected):
    assert PPO(kl_target=1)._adapt_penalty(penalty, kl) == expected


@pytest.mark.parametrize(("log_ratio", "expected"), [(19.9, -np.exp(19.9) / 2), (20.1, 0)])
def test_ppo_gradient_is_zero_above_max_log_ratio(log_ratio, expected):
    policy = npgrad.Policy([npgrad.Dense(1, 1, bias=False)], npgrad.Bernoulli())
    old_theta = np.array([-log_ratio - np.log(2)])
    surrogate = npgrad.Surrogate(policy, old_theta, npgrad.Batch([[1.0]], [1], [-1]))
    assert PPO.from_keywords({}).gradient(surrogate, np.zeros(1), np.arange(1), 0) == pytest.approx(
        [expected]
    )


def test_clip_and_kl_target_are_mutually_exclusive():
    *arguments, rng = sample_softmax_case()
    assert PPO.from_keywords({}).step(npgrad.Surrogate(*arguments), {}, rng)[1]["penalty"] == 0
    with_penalty = PPO(kl_target=1).filled().get_inactive_options()
    assert with_penalty.keys() - PPO().filled().get_inactive_options().keys() == {"clip"}


def test_ppo_gradient_is_unclamped_at_max_log_ratio(monkeypatch):
    monkeypatch.setattr("npgrad.algorithms.ppo.MAX_LOG_RATIO", 0.0)
    surrogate = npgrad.Surrogate(*sample_softmax_case()[:3])
    g = PPO.from_keywords({}).gradient(surrogate, surrogate.theta, np.arange(40), 0)
    assert_close(g, surrogate.gradient())


def test_clip_fraction_excludes_ratios_at_the_boundary(monkeypatch):
    *arguments, rng = sample_softmax_case(states=4)
    surrogate = npgrad.Surrogate(*arguments)
    monkeypatch.setattr(surrogate, "log_ratios", lambda _: np.log1p([-0.26, -0.25, 0.25, 0.26]))
    assert PPO.from_keywords({"clip": 0.25}).step(surrogate, {}, rng)[2].clip_fraction == 0.5
