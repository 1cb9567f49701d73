"""Each preset resolves to the values that the docs and the other libraries state."""

import numpy as np
import pytest
from gymnasium import spaces

import npgrad
from npgrad.estimation.critic import Experience
from npgrad.estimation.estimator import Estimator
from npgrad.estimation.network_critics import build_critic_network
from npgrad.training.resolve import resolve_config
from tests.strategies import assert_close, jacobian, sample_softmax_case


def resolve_options(**options):
    return resolve_config(options, npgrad.Collector("Pendulum-v1")).to_options()


@pytest.mark.parametrize("critic", ["mlp", "linear", "q", "none"])
@pytest.mark.parametrize(
    ("preset", "algo", "expected"),
    [
        ("textbook", "trpo", 0.95),
        ("textbook", "reinforce", 1),
        ("sb3", "ppo", 0.95),
        ("spinningup", "trpo", 0.97),
    ],
)
def test_preset_gae_lambda_is_independent_of_critic(preset, algo, expected, critic):
    assert resolve_options(preset=preset, algo=algo, critic=critic)["gae_lambda"] == expected


@pytest.mark.parametrize(("preset", "std"), [("sb3", 1), ("spinningup", 0.61), ("textbook", 1.4)])
def test_preset_initial_std_on_actions_with_half_range_2(preset, std):
    collector = npgrad.Collector("Pendulum-v1")
    architecture = resolve_config({"preset": preset}, collector).architecture
    policy = architecture.make_policy(collector.observation_space, collector.action_space)
    z = policy.outputs(policy.init(np.random.default_rng(0)), np.zeros((1, 3)))
    assert np.exp(z[0, 1]) == pytest.approx(std)


@pytest.mark.parametrize("log_std", ["free", "network"])
@pytest.mark.parametrize(("squash", "mean"), [(False, 0.5), (True, 20 + 10 * np.tanh(0.5))])
def test_rescale_actions_false_uses_action_units(squash, mean, log_std):
    options = {"hidden": (), "initial_std": 0.3, "squash": squash, "log_std": log_std}
    policy = npgrad.make_policy(
        spaces.Box(-1, 1, (1,)), spaces.Box(10, 30, (1,)), rescale_actions=False, **options
    )
    theta = policy.init(np.random.default_rng(0))
    policy.network.split(theta)[0]["bias"][0] = 0.5
    assert policy.outputs(theta, np.zeros((1, 1)))[0] == pytest.approx([mean, np.log(0.3)])


@pytest.mark.usefixtures("float64_critics")
def test_spinningup_critic_descends_squared_error_of_raw_rewards_to_go():
    options = resolve_options(preset="spinningup", critic_hidden=3, critic_epochs=1)
    names = Estimator.get_option_names()
    critic = Estimator(**{name: options[name] for name in names if name in options}).make_critic()
    policy, theta, batch, rng = sample_softmax_case(states=3)
    is_last, next_obs = np.arange(3) == 2, np.r_[batch.obs[1:], rng.normal(size=(1, 3))]
    rewards = np.array([100.0, 200, 400])
    terminated = np.zeros(3, bool)
    rollout = npgrad.Rollout(batch.obs, batch.actions, rewards, next_obs, terminated, is_last)
    experience = Experience(policy, theta, rollout, 0.5, 0)
    estimate, state = critic.estimate({}, experience, np.random.default_rng(1))

    network = build_critic_network([3], 3)
    weights = network.init(np.random.default_rng(1), float)
    values, next_values = (network.forward(weights, obs)[:, 0] for obs in (batch.obs, next_obs))
    targets = [300, 400, 400] + next_values[-1] * 0.5 ** np.array([3, 2, 1])
    assert_close(estimate.targets, targets)
    assert_close(estimate.advantages, rewards + 0.5 * next_values - values)
    g = jacobian(lambda w: -np.mean((network.forward(w, batch.obs).T - targets) ** 2) / 2, weights)
    assert_close(state["adam"]["mean"], 0.1 * g, 1e-6)
