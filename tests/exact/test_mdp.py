"""TabularMDP against the definitions of its quantities, enumeration and sampling."""

import itertools

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import npgrad
from npgrad import InputError, exact
from npgrad.exact import AverageRewardMDP, TabularMDP

SEEDS = st.integers(0, 2**32)


def create_random_arrays(rng, states=3, actions=2):
    """Return transitions, rewards, start and ends, with some transition probabilities 0."""
    probabilities = rng.dirichlet(np.ones(states + 1), (states, actions))
    probabilities[..., :-1] *= rng.random((states, actions, states)) < 0.7
    probabilities /= probabilities.sum(axis=2, keepdims=True)
    rewards, start = rng.normal(size=(states, actions)), rng.dirichlet(np.ones(states))
    return probabilities[..., :-1], rewards, start, probabilities[..., -1]


def create_deterministic_mdp(next_states, rewards, gamma=1):
    """Return the MDP that starts in state 0, where the next state −1 is termination."""
    transitions = np.eye(len(next_states) + 1)[np.array(next_states)]
    start = np.eye(len(next_states))[0]
    return TabularMDP(transitions[..., :-1], rewards, start, gamma, ends=transitions[..., -1])


def enumerate_policies(mdp):
    for actions in itertools.product(range(mdp.actions), repeat=mdp.states):
        yield np.eye(mdp.actions)[list(actions)]


@given(SEEDS, st.floats(0, 0.9), st.none() | st.integers(1, 5))
def test_values_and_visitation_equal_sums_over_time(seed, gamma, horizon):
    rng = np.random.default_rng(seed)
    P, r, start, ends = create_random_arrays(rng)
    mdp, pi = TabularMDP(P, r, start, gamma, ends=ends), rng.dirichlet([1, 1], 3)
    transitions = gamma * np.einsum("sa,sat->st", pi, P)
    powers = [np.eye(3)]
    for _ in range((horizon or 300) - 1):
        powers.append(powers[-1] @ transitions)
    step_rewards = np.array(powers) @ (pi * r).sum(axis=1)
    values, q = step_rewards.sum(axis=0), r + gamma * P @ step_rewards[:-1].sum(axis=0)
    assert_allclose(mdp.transitions, P, atol=1e-15)
    assert_allclose(mdp.values(pi, horizon), values, atol=1e-11)
    assert_allclose(mdp.q_values(pi, horizon), q, atol=1e-11)
    assert_allclose(mdp.advantages(pi, horizon), q - values[:, None], atol=1e-11)
    assert_allclose(mdp.visitation(pi, horizon), start @ np.sum(powers, axis=0), atol=1e-11)
    assert mdp.expected_return(pi, horizon) == pytest.approx(start @ values, abs=1e-11)


@given(SEEDS, st.floats(0, 1) | st.just(1))
def test_optimal_return_is_maximum_over_deterministic_policies(seed, gamma):
    P, r, start, ends = create_random_arrays(np.random.default_rng(seed))
    mdp = TabularMDP(P, r, start, gamma, ends=ends)
    assert mdp.optimal_return() == pytest.approx(
        max(map(mdp.expected_return, enumerate_policies(mdp)))
    )


@settings(max_examples=10)
@given(SEEDS)
def test_finite_horizon_optimal_return_is_maximum_over_time_dependent_policies(seed):
    mdp = exact.random_mdp(np.random.default_rng(seed), 2, 2, 1)
    policies = itertools.product(enumerate_policies(mdp), repeat=3)
    assert mdp.optimal_return(3) == pytest.approx(max(mdp.expected_return(p, 3) for p in policies))


@settings(max_examples=15)
@given(SEEDS)
def test_average_reward_equals_long_run_increment_of_return(seed):
    rng = np.random.default_rng(seed)
    P, rewards = 0.1 + 0.7 * rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
    mdp, pi = AverageRewardMDP(P, rewards, [1, 0, 0]), rng.dirichlet([1, 1], 3)
    average = mdp.expected_return(pi)
    assert average == pytest.approx(mdp.expected_return(pi, 81) - mdp.expected_return(pi, 80))
    assert_allclose(mdp.q_values(pi), mdp.q_values(pi, 80) - 80 * average, atol=1e-9)
    assert mdp.optimal_return() == pytest.approx(
        max(map(mdp.expected_return, enumerate_policies(mdp)))
    )


@pytest.mark.parametrize(
    ("next_states", "rewards", "expected"),
    [
        ([[0, -1]], [[0, 1]], 1),  # waiting indefinitely ties in Q with taking the reward
        ([[0, -1]], [[0, -1]], 0),  # waiting indefinitely is optimal
        ([[1, -1], [1, 1]], [[5, 2], [-1, -1]], 2),  # a high reward leads to an infinite loss
        ([[1, 0], [1, 1]], [[3, -1], [0, 0]], 3),  # an absorbing state instead of termination
        ([[0, -1]], [[1, 9]], np.inf),
        ([[0, 0]], [[-1, -2]], -np.inf),
    ],
)
def test_undiscounted_optimal_return_handles_nonterminating_policies(
    next_states, rewards, expected
):
    assert create_deterministic_mdp(next_states, rewards).optimal_return() == expected


def test_nonterminating_policy_has_infinite_return_or_raises():
    corridor, left = exact.short_corridor(), [[1, 0]] * 3
    assert corridor.expected_return(left) == -np.inf
    assert corridor.expected_return(left, horizon=7) == -7
    with pytest.raises(InputError, match="never terminate"):
        corridor.visitation(left)
    with pytest.raises(InputError, match="precision of float64"):
        corridor.gradient(corridor.make_policy(one_logit=True), np.array([40.0]))
    with pytest.raises(InputError, match="both positive and negative"):
        create_deterministic_mdp([[1], [0]], [[1], [-1]]).expected_return([[1], [1]])


def test_unreachable_infinite_value_does_not_affect_gradient():
    mdp = create_deterministic_mdp([[-1, -1], [1, 1]], [[0, 1], [-1, -1]])
    policy, theta = mdp.make_policy(one_logit=True), np.zeros(2)
    assert_allclose(mdp.values(mdp.probabilities(policy, theta)), [0.5, -np.inf])
    assert_allclose(mdp.gradient(policy, theta), [0.25, 0])


def test_npg_takes_no_step_when_rewards_are_constant():
    base = exact.random_mdp(np.random.default_rng(0))
    mdp = TabularMDP(base.transitions, np.full((5, 3), 0.1), base.start, 0.99)
    policy, theta = mdp.make_policy(), np.random.default_rng(1).normal(size=15)
    new_theta, report = npgrad.npg_step(policy, theta, mdp.batch(policy, theta))
    assert report.status == "constant_advantages"
    assert (new_theta == theta).all()


def test_gradient_is_float32_for_float32_theta():
    mdp = TabularMDP.from_env("CliffWalking-v1", 1)  # long episodes would magnify Σπ ≠ 1
    policy, theta = mdp.make_policy(), np.random.default_rng(0).normal(0, 0.3, 192)
    single, double = (mdp.gradient(policy, theta.astype(t)) for t in (np.float32, np.float64))
    assert single.dtype == np.float32
    assert np.linalg.norm(single - double) < 1e-4 * np.linalg.norm(double)


@pytest.mark.parametrize(
    "mdp",
    [
        exact.short_corridor(),
        exact.random_mdp(np.random.default_rng(0), gamma=1, ending=0.2),
        TabularMDP.from_env(gymnasium.make("CliffWalkingSlippery-v1"), 1),
    ],
)
def test_sampled_returns_match_exact_return(mdp):
    policy = mdp.make_policy()
    theta = np.random.default_rng(0).normal(size=policy.size)
    rollout = npgrad.Collector(mdp.env(4000, 15)).collect(policy, theta, episodes=4000)
    returns = rollout.episodes.returns
    error = returns.mean() - mdp.policy_return(policy, theta, horizon=15)
    assert abs(error) < 4 * returns.std() / np.sqrt(4000)


def test_probabilities_of_trained_run_match_its_actions():
    mdp = exact.random_mdp(np.random.default_rng(0), ending=0.2, features=4)
    run = npgrad.train(mdp.env(8), algo="trpo", steps=5000, gamma=mdp.gamma, batch_steps=500)
    table = run.policy.probabilities(run.theta, run.features(mdp.observations))
    assert table.argmax(axis=1).tolist() == [run.act(x) for x in mdp.observations]
    assert mdp.expected_return(table) > mdp.expected_return(np.full((5, 3), 1 / 3))


SELF_LOOPS, ZEROS, HALVES = np.eye(2)[[[0, 0], [1, 1]]], np.zeros((2, 2)), np.full((2, 2), 0.5)
STATIC_MDP = TabularMDP(SELF_LOOPS, ZEROS, [1, 0], 0.9)
POLICY = STATIC_MDP.make_policy()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TabularMDP(SELF_LOOPS / 2, ZEROS, [1, 0]), r"sum to 1, got 0.5 at \[0, 0\]"),
        (lambda: TabularMDP(SELF_LOOPS[0], ZEROS, [1, 0]), "transitions has shape"),
        (lambda: TabularMDP(SELF_LOOPS, ZEROS + np.nan, [1, 0]), "rewards must be finite, got nan"),
        (lambda: TabularMDP(SELF_LOOPS, [[0], [0, 1]], [1, 0]), "rewards .* an array"),
        (lambda: TabularMDP(SELF_LOOPS, ZEROS, [2, -1]), "start must be non-negative"),
        (lambda: TabularMDP(SELF_LOOPS, ZEROS, [1, 0], 1.5), "gamma"),
        (lambda: TabularMDP(SELF_LOOPS, ZEROS, [1, 0], features=[1, 1]), "features has shape"),
        (lambda: STATIC_MDP.expected_return([0.5, 0.5]), "probabilities has shape"),
        (lambda: STATIC_MDP.expected_return(HALVES * 2), "probabilities must sum to 1"),
        (lambda: STATIC_MDP.expected_return(HALVES, horizon=2.5), "horizon"),
        (lambda: STATIC_MDP.env(0), "num_envs"),
        (lambda: STATIC_MDP.env(1, 0), "max_episode_steps"),
        (lambda: TabularMDP.from_env("CartPole-v1"), "no transition table"),
        (lambda: TabularMDP.from_env("FrozenPond-v1"), "cannot make"),
        (lambda: TabularMDP.from_env(STATIC_MDP), "toy-text Env"),
        (
            lambda: AverageRewardMDP(SELF_LOOPS, ZEROS, [1, 0]).expected_return(HALVES),
            "several recurrent classes",
        ),
        (
            lambda: TabularMDP(SELF_LOOPS, ZEROS, [1, 0], 1).batch(POLICY, np.zeros(4)),
            "all their rewards are 0",
        ),
        (
            lambda: exact.guaranteed_step(STATIC_MDP, POLICY, np.zeros(4), penalty=1),
            "fixes penalty",
        ),
        (lambda: exact.penalty_coefficient(exact.two_state_mdp(), POLICY, np.zeros(4)), "gamma"),
    ],
)
def test_invalid_argument_raises_error_that_names_it(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_from_env_rejects_inner_wrapper_that_changes_rewards():
    env = gymnasium.wrappers.ClipReward(gymnasium.make("CliffWalking-v1"), -1, 0)
    with pytest.raises(InputError, match="ClipReward"):
        TabularMDP.from_env(gymnasium.wrappers.TimeLimit(env, 10))
