"""The heuristics: their effect on an update, their switches, and their entries in `run.aids`."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given

import npgrad
from npgrad.nn.activations import Squash
from npgrad.nn.one_hot import OneHot
from npgrad.training.heuristics.adaptive_step_size import compute_step_scale
from npgrad.training.heuristics.exploration_bonus import (
    ExplorationBonus,
    add_bonus,
    compute_novelty,
)
from npgrad.training.heuristics.heuristic import UpdateInputs
from npgrad.training.state import TrainingState
from tests.strategies import assert_close, rngs
from tests.training.helpers import (
    collect_updates,
)


@pytest.mark.parametrize("env", ["Acrobot-v1", "MountainCar-v0"])
def test_logged_kl_equals_the_kl_between_successive_policies(env):
    updates = collect_updates(env, steps=20_000)
    for update, next_update in pairwise(updates):
        old, new = (x.policy.outputs(x.theta, update.batch.obs) for x in (update, next_update))
        kl = update.policy.distribution.kl(old, new).mean()
        assert kl == pytest.approx(update.row["kl"], abs=1e-9)
        assert kl <= update.row["kl_limit"]


@pytest.mark.parametrize(
    ("algo", "name", "value"),
    [
        ("ppo", "learning_rate", 0.1),
        ("reinforce", "learning_rate", 1.0),
        ("penalty", "penalty", 0.01),
    ],
)
@pytest.mark.usefixtures("no_final_evaluation")
def test_explicit_step_size_is_constant_and_default_step_size_adapts(algo, name, value):
    explicit = npgrad.train("Pendulum-v1", algo, steps=7000, **{name: value})
    assert explicit.history["kl"].max() > 0.03
    assert set(explicit.history[name]) == {value}
    assert "throttle" not in explicit.aids
    adaptive = npgrad.train("Pendulum-v1", algo, steps=7000, throttle_kl=1e-5)
    first, scales = adaptive.options[name], adaptive.history["step_scale"]
    assert adaptive.history[name] == pytest.approx(
        first / scales if algo == "penalty" else first * scales
    )
    assert "throttle" in adaptive.aids


@pytest.mark.parametrize(
    ("scale", "kl", "expected_scale"),
    [(1, 4, 0.5), (1, 0.1, 1), (0.5, 0.64, 0.625), (0.5, 0, 0.75), (1, 1e6, 0.1), (1, np.nan, 0.1)],
)
def test_step_scale_approaches_the_target_kl_within_limits(scale, kl, expected_scale):
    assert compute_step_scale(1.0, scale, kl) == pytest.approx(expected_scale)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_advantages_equal_gae_of_the_rewards_and_the_critic_values(env):
    for update in collect_updates(env, steps=20_000, novelty=0, standardize=False):
        run, rollout = update.run, update.rollout
        values = [run.values(obs) for obs in (rollout.obs, rollout.next_obs)]
        expected = npgrad.gae(rollout, *values, run.options["gamma"], run.options["gae_lambda"])
        np.testing.assert_allclose(update.batch.advantages, expected, atol=0.02)


def test_exploration_bonus_does_not_change_the_critic():
    with_bonus, without_bonus = (npgrad.train("Pendulum-v1", steps=1, novelty=x) for x in (1, 0))
    assert np.array_equal(with_bonus.state["critic"]["w"], without_bonus.state["critic"]["w"])
    assert "novelty" in with_bonus.aids
    assert "novelty" not in without_bonus.aids


@given(rngs)
def test_novelty_is_the_distance_from_the_mean_or_the_count_based_bonus(rng):
    obs = rng.normal(5, [1, 100, 1e-3], (50, 3))
    assert_close(
        compute_novelty(obs), np.sqrt((np.square(obs - obs.mean(0)) / obs.var(0)).sum(axis=1))
    )
    assert compute_novelty(OneHot(np.array([2, 0, 2, 2]), 5)) == pytest.approx(
        [0.75**-0.5, 2, 0.75**-0.5, 0.75**-0.5]
    )


def create_rollout(rewards, terminations=0):
    obs, ends = np.arange(len(rewards))[:, None] ** 2.0, np.arange(len(rewards)) < terminations
    return npgrad.Rollout(obs, obs, np.array(rewards, float), obs, ends, ~ends)


@pytest.mark.parametrize(
    ("rewards", "reward_scale"), [([3, 3, 9, 9], 3), ([-2] * 4, 2), ([0] * 4, 1)]
)
def test_exploration_bonus_scales_with_the_rewards(rewards, reward_scale):
    bonus = add_bonus(create_rollout(rewards), 0.5).bonus
    assert (bonus.mean(), bonus.std()) == pytest.approx((0, 0.5 * reward_scale))


def test_exploration_bonus_decays_with_terminations_and_varying_rewards():
    def compute_last_weight(*rollouts):
        state, training_state = {}, TrainingState(policy=None, theta=None, random_state={})
        for rollout in rollouts:
            inputs = UpdateInputs(training_state, None, rollout)
            _, state, columns = ExplorationBonus(2).apply(inputs, state)
        return columns["novelty_weight"]

    constant, varying = create_rollout([-1] * 10**5), create_rollout([-1, 0] * 2000)
    assert compute_last_weight(constant, create_rollout([0] * 4)) == 2
    weight = compute_last_weight(constant, varying, create_rollout([0] * 4, 3))
    assert weight == pytest.approx(2 * (1 - 0.2 - 0.2))
    assert compute_last_weight(constant, varying, create_rollout([0] * 20, 20)) == 0


def test_aids_omits_the_adaptive_step_size_if_the_algorithm_cannot_scale_its_step():
    @dataclass(frozen=True, kw_only=True)
    class FixedStep(npgrad.PolicyGradient, npgrad.StepBatches):
        throttle_kl: float = 1e-9
        rate: float = 0.1

        def step(self, surrogate, state, rng):
            theta = surrogate.theta + self.rate * surrogate.gradient()
            return theta, state, surrogate.measure(theta, npgrad.Report())

    class ScalableStep(FixedStep):
        def scale_step_size(self, factor):
            return replace(self, rate=self.rate * factor)

    fixed, scalable = (
        npgrad.train("CartPole-v1", x, steps=5000) for x in (FixedStep, ScalableStep)
    )
    assert "throttle" not in fixed.aids
    assert set(fixed.history["step_scale"]) == {1}
    assert "throttle" in scalable.aids
    assert scalable.history["kl"][-1] < fixed.history["kl"][-1] / 100


def test_aids_lists_the_active_heuristics():
    assert npgrad.train("Pendulum-v1", steps=14_000).aids == ("normalize", "novelty", "stagger")
    assert npgrad.train("FrozenLake-v1", steps=3000).aids == ("log_barrier",)


@pytest.mark.parametrize("algo", ["reinforce", "npg", "trpo", "penalty", "ppo", "ddpg"])
@pytest.mark.usefixtures("no_final_evaluation")
def test_textbook_preset_has_no_heuristic_and_no_schedule(algo):
    run = npgrad.train(
        "Pendulum-v1", algo, preset="Textbook", steps=300 if algo == "ddpg" else 4500
    )
    assert run.aids == ()
    assert run.options.get("critic", "mlp") in ("mlp", "none")
    for name in ("kl_limit", "damping", "learning_rate", "batch_steps", "gae_lambda", "penalty"):
        assert len(set(np.nan_to_num(run.history[name]))) == 1


def test_explicit_option_overrides_the_preset():
    run = npgrad.train("FrozenLake-v1", preset="spinningup", steps=1, damping=0.5, batch_steps=50)
    expected = {"damping": 0.5, "batch_steps": 50, "gae_lambda": 0.97, "hidden": (64, 64)}
    assert expected.items() <= run.options.items()
    assert run.aids == ()
    with pytest.raises(npgrad.InputError, match="sb3 has settings for trpo, ppo"):
        npgrad.train("CartPole-v1", "reinforce", preset="sb3")


def test_squash_keeps_each_column_within_its_bounds():
    layer = Squash([-1, -3, -np.inf, -np.inf], [1, np.inf, 2, np.inf])
    y = layer.forward({}, np.array([[-50.0] * 4, [50.0] * 4]))
    assert y == pytest.approx(np.array([[-1, -3, -50, -50], [1, 50, 2, 50]]))
    for x in np.random.default_rng(0).normal(0, 3, (5, 1, 4)):
        derivatives = layer.slope(x, layer.function(x))
        assert npgrad.check_gradient(lambda x: layer.function(x).sum(), derivatives, x)
