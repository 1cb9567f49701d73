"""`to_weights`: the exported arrays act as the run does."""

from dataclasses import replace
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad.policies.normalizer import Normalizer
from tests.strategies import assert_close, rngs

OBSERVATION_SPACE = spaces.Box(-np.inf, np.inf, (5,), np.float64)
BOUNDED_SPACE = spaces.Box(np.array([-2.0, 1.0]), np.array([2.0, 7.0]), dtype=np.float64)
ACTION_SPACES = [
    spaces.Discrete(2),
    spaces.Discrete(4),
    spaces.Box(-1, 1, (1,), np.float64),
    spaces.Box(-np.inf, np.inf, (3,), np.float64),
    BOUNDED_SPACE,
]


@cache
def train_run(env):
    return npgrad.train(env, steps=2000, eval_episodes=0)


@given(
    rngs,
    st.sampled_from(ACTION_SPACES),
    st.lists(st.integers(1, 6), max_size=3),
    st.sampled_from(["tanh", "relu", "sigmoid", "softplus"]),
    st.booleans(),
    st.booleans(),
)
def test_round_trip_acts_as_the_run_does(rng, action_space, hidden, activation, bias, squash):
    options = {"hidden": hidden, "activation": activation, "bias": bias}
    options |= {"squash": squash} if isinstance(action_space, spaces.Box) else {}
    obs = rng.normal(rng.normal(0, 100, 5), 10 ** rng.uniform(-2, 2, 5) * [1, 1, 1, 1, 0], (8, 5))
    normalizer = Normalizer.identity(rng.random(5) < 0.8).with_observations(obs)
    policy = npgrad.make_policy(OBSERVATION_SPACE, action_space, **options)
    run = replace(
        train_run("CartPole-v1"),
        policy=policy.with_normalizer(normalizer),
        theta=rng.normal(size=policy.size),
        observation_space=OBSERVATION_SPACE,
        action_space=action_space,
    )
    copy, theta = npgrad.from_weights(npgrad.to_weights(run), activation)
    assert type(copy.distribution) is type(policy.distribution)
    assert_close(copy.outputs(theta, obs), run.policy.outputs(run.theta, obs), 1e-8)
    action = copy.sample(theta, obs[:1], np.random.default_rng(0))[0]
    if isinstance(action_space, spaces.Box):
        action = action.clip(action_space.low, action_space.high)
    assert_close(action, run.act(obs[0], np.random.default_rng(0)), 1e-8)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_documented_forward_pass_reproduces_a_trained_run(env):
    run, space = train_run(env), gymnasium.make(env).observation_space
    weights = npgrad.to_weights(run)
    space.seed(0)
    outputs = features = run.features([space.sample() for _ in range(10)])
    for index in range(0, 2 * sum(key.endswith(".weight") for key in weights), 2):
        outputs = np.tanh(outputs) if index else outputs
        outputs = outputs @ weights[f"{index}.weight"].T + weights[f"{index}.bias"]
    if env == "Pendulum-v1":
        mean = weights["tanh_scale"] * np.tanh(outputs) + weights["tanh_shift"]
        outputs = np.hstack([mean, np.tile(weights["log_std"], (10, 1))])
    assert_close(outputs, run.policy.outputs(run.theta.astype(float), features))


def test_weights_do_not_share_memory_with_theta():
    policy = npgrad.make_policy(OBSERVATION_SPACE, BOUNDED_SPACE)
    theta = np.ones(policy.size)
    assert not any(np.shares_memory(theta, x) for x in npgrad.to_weights(policy, theta).values())


@pytest.mark.parametrize(
    ("action_space", "options", "message"),
    [
        (spaces.Discrete(2), {"layer_norm": True}, "LayerNorm"),
        (spaces.Discrete(2), {"one_logit": True}, "Bernoulli"),
        (spaces.MultiDiscrete([2, 3]), {}, "MultiCategorical"),
        (spaces.Tuple([spaces.Discrete(2), BOUNDED_SPACE]), {}, "Product"),
        (spaces.Box(0, np.inf, (1,)), {}, "Squash"),
        (BOUNDED_SPACE, {"log_std": "network", "squash": False}, "log_std='network'"),
    ],
)
def test_unsupported_architecture_raises_with_its_name(action_space, options, message):
    policy = npgrad.make_policy(OBSERVATION_SPACE, action_space, **options)
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.to_weights(policy, np.zeros(policy.size))


@pytest.mark.parametrize(
    ("activations", "message"),
    [([npgrad.Tanh(), npgrad.ReLU()], "layer 3, ReLU"), ([npgrad.Dense(2, 2)], "layer 1, Dense")],
)
def test_irregular_layer_sequence_raises_with_the_layer(activations, message):
    dense = npgrad.Dense(2, 2)
    layers = [dense, *(layer for activation in activations for layer in (activation, dense))]
    policy = npgrad.Policy(layers, npgrad.Categorical(2))
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.to_weights(policy, np.zeros(policy.size))


def test_policy_without_theta_raises():
    with pytest.raises(npgrad.InputError, match="a Policy and theta"):
        npgrad.to_weights(train_run("CartPole-v1").policy)


def test_policy_repr_lists_the_layers_and_the_distribution():
    layers = [npgrad.Dense(2, 3), npgrad.Rescale([2], [1]), npgrad.Tanh()]
    distribution = npgrad.Product([npgrad.Bernoulli(), npgrad.Gaussian(1)])
    assert repr(npgrad.Policy(layers, distribution)).splitlines() == [
        "<Policy with 9 parameters:",
        "  Dense(inputs=2, outputs=3, bias=True, gain=1.0)",
        "  Rescale(scale=[2.0], shift=[1.0])",
        "  Tanh()",
        "  Product(parts=[Bernoulli(count=None), Gaussian(dimensions=1)])>",
    ]
