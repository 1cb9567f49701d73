"""The tabular critic, against a direct solution of the Bellman equations on the same counts."""

import numpy as np
import pytest
from hypothesis import given

import npgrad
from npgrad.estimation.critic import Experience
from npgrad.estimation.table_critic import TableCritic, _evaluate_policy
from npgrad.estimation.transition_counts import (
    TERMINAL_STATE,
    TransitionCounts,
    assign_state_indices,
)
from npgrad.nn.one_hot import OneHot
from tests.strategies import assert_close, rngs

S, A, GAMMA = 4, 2, 0.5
POLICY = npgrad.Policy([npgrad.Dense(S, A, bias=False)], npgrad.Categorical(A))


def create_rollout(states, actions, rewards, next_states, terminated):
    obs, next_obs = np.eye(S)[states], np.eye(S)[next_states]
    return npgrad.Rollout(obs, actions, rewards, next_obs, terminated, ~terminated)


@given(rngs)
def test_values_match_exact_solution_of_empirical_model(rng):
    states, actions = np.divmod(rng.permutation(np.arange(60) % (S * A)), A)
    next_states, terminated = rng.integers(S, size=60), rng.random(60) < 0.2
    rewards = rng.normal(size=(S, A, S + 1))[states, actions, np.where(terminated, S, next_states)]
    columns, theta, state = (
        (states, actions, rewards, next_states, terminated),
        rng.normal(size=8),
        {},
    )
    for rows in (slice(3), slice(3, None)):
        experience = Experience(
            POLICY, theta, create_rollout(*(x[rows] for x in columns)), GAMMA, 0.25
        )
        estimate, state = TableCritic().estimate(state, experience, rng)

    visits, totals, transition_counts = np.zeros((S, A)), np.zeros((S, A)), np.zeros((S, A, S))
    np.add.at(visits, (states, actions), 1)
    np.add.at(totals, (states, actions), rewards)
    np.add.at(transition_counts, (states, actions, next_states), ~terminated)
    pi = POLICY.probabilities(theta, np.eye(S))

    model = transition_counts / visits[..., None], totals / visits, np.full(S, 1 / S), GAMMA
    mdp = npgrad.TabularMDP(*model, ends=(1 - transition_counts.sum(axis=2) / visits).clip(0))
    q, v = mdp.q_values(pi)[states, actions], mdp.values(pi)
    errors = rewards + GAMMA * v[next_states] * ~terminated - q
    assert_close(estimate.predictions, v[states[3:]])
    assert_close(estimate.advantages, (q - v[states] + 0.25 * errors)[3:])


def test_gradient_is_unbiased_at_lambda_1_under_partial_observability():
    corridor, rng = npgrad.exact.short_corridor(), np.random.default_rng(0)
    policy = corridor.make_policy()
    theta = np.linspace(0, 1.5, policy.size)
    rollout = npgrad.Collector(corridor.env(500)).collect(policy, theta, episodes=30_000)
    options = {"critic": "table", "gamma": 1, "gae_lambda": 1, "standardize": False}
    batch, _ = npgrad.estimate_batch(policy, theta, rollout, {}, rng, **options)
    g = npgrad.policy_gradient(policy, theta, batch) * len(rollout) / 30_000
    exact = npgrad.numerical_gradient(lambda x: corridor.policy_return(policy, x), theta).value
    assert g == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize(
    ("env", "message"), [("CartPole-v1", "integer observations"), ("Pendulum-v1", "Discrete")]
)
def test_table_critic_rejects_continuous_spaces(env, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.train(env, critic="table")


@given(rngs)
def test_corrections_are_summed_to_episode_end(rng):
    states, next_states = rng.integers(S, size=(2, 30))
    actions, rewards = rng.integers(A, size=30), rng.normal(size=30)
    terminated, truncated = rng.random((2, 30)) < 0.15
    obs, next_obs = np.eye(S)[states], np.eye(S)[next_states]
    rollout = npgrad.Rollout(obs, actions, rewards, next_obs, terminated, truncated)
    uncorrected, corrected = (
        TableCritic().estimate({}, Experience(POLICY, np.zeros(8), rollout, GAMMA, gae_lambda), rng)
        for gae_lambda in (0, 0.7)
    )
    (advantages, values, q), state = uncorrected
    next_values = state["values"][assign_state_indices(state["counts"]["obs"], next_obs)[1]]
    errors, total, expected = rewards + GAMMA * next_values * ~terminated - q, 0, advantages.copy()
    for t in reversed(range(30)):
        total = errors[t] + (0 if rollout.ends[t] else GAMMA * 0.7 * total)
        expected[t] += 0.7 * total
    assert_close(corrected[0].advantages, expected)
    assert_close(corrected[0].targets, values + expected)


@pytest.mark.parametrize(
    ("initial_values", "v0"),
    [(None, [4, 4, 4]), (np.array([2.0, 8.0]), [2, 8, 5])],
    ids=["new", "warm"],
)
def test_one_sweep_matches_explicit_computation(initial_values, v0):
    transitions = np.array([[0, 0, 1], [0, 0, TERMINAL_STATE], [0, 1, 2], [1, 1, 0]])
    # The best constant V solves 8V = 20 + ½ · 6V. A state that is new starts at the others' mean.
    counts = TransitionCounts(
        np.eye(3), transitions, np.array([1.0, 2, 3, 2]), np.array([1.0, 5, 6, 8])
    )
    pi = np.array([[0.25, 0.75], [0.6, 0.4], [0.5, 0.5]])
    v, q = _evaluate_policy(counts, pi, 0.5, initial_values, 1)
    visited_q = (6 + v0[1] / 2) / 3, 2 + v0[2] / 2, 4 + v0[0] / 2
    mean = np.average(visited_q, weights=[3, 3, 2])
    assert_close(q, np.array([visited_q[:2], [mean, visited_q[2]], [mean, mean]]))
    assert_close(v, (pi * q).sum(axis=1))


def test_continuing_task_is_warm_started_with_gamma_below_1():
    zero = np.zeros(1, int)
    rollout = create_rollout(zero, zero, np.ones(1), zero, np.zeros(1, bool))
    experience = Experience(POLICY, np.zeros(8), rollout, 1, 0)
    state = TableCritic().estimate({}, experience, None)[1]
    assert state["values"] == pytest.approx([1000])
    state = TableCritic().estimate(state | {"values": np.zeros(1)}, experience, None)[1]
    assert state["values"] == pytest.approx([1000 * (1 - 0.999**50)])


def test_unvisited_state_has_nan_value():
    columns = [2, 0], [1, 1], [5.0, 7.0], [1, 1], [True, True]
    theta = np.tile([-50.0, 50.0], S)
    experience = Experience(POLICY, theta, create_rollout(*map(np.array, columns)), GAMMA, 0)
    state = TableCritic().estimate({}, experience, None)[1]
    values = TableCritic().state_values(state, POLICY, theta, np.eye(S), GAMMA)
    np.testing.assert_allclose(values, [7, np.nan, 5, np.nan])


@pytest.mark.parametrize("encode", [lambda x: np.eye(S)[x], lambda x: OneHot(np.array(x), S)])
def test_duplicate_transitions_are_merged_after_serialization(encode):
    actions, ends = np.array([1, 0, 1, 1]), np.array([0, 0, 0, 1], bool)
    obs, next_obs = encode([3, 1, 3, 3]), encode([1, 0, 1, 1])
    rollout = npgrad.Rollout(obs, actions, 2.0 ** np.arange(4), next_obs, ends, ~ends)
    to_state = TransitionCounts.from_state(None, obs).with_rollout(rollout)[0].to_state()
    counts, states, next_states = TransitionCounts.from_state(to_state, obs).with_rollout(rollout)
    assert np.array_equal(np.asarray(counts.obs), np.eye(S)[[3, 1, 0]])
    assert (states.tolist(), next_states.tolist()) == ([0, 1, 0, 0], [1, 2, 1, 1])
    assert counts.transitions.tolist() == [[0, 1, TERMINAL_STATE], [0, 1, 1], [1, 0, 2]]
    assert (counts.visits.tolist(), counts.rewards.tolist()) == ([2, 4, 2], [16, 10, 4])


def test_assign_state_indices_accepts_integers_up_to_max_entries(monkeypatch):
    monkeypatch.setattr("npgrad.estimation.transition_counts.MAX_FEATURE_ENTRIES", 6)
    known_obs = np.array([[1.0, 2], [2, 1]])
    assert assign_state_indices(known_obs, np.array([[3.0, -1], [2, 1]]))[1].tolist() == [2, 1]
    for obs, message in ([[3.0, 0], [4, 0]], "up to 6 .* got 8"), ([[0.5, 0]], "integer .* 0.5"):
        with pytest.raises(npgrad.InputError, match=message):
            assign_state_indices(known_obs, np.array(obs))


def test_initial_counts_are_empty():
    shapes = [array.shape for array in TransitionCounts.from_state(None, np.eye(S))]
    assert shapes == [(0, S), (0, 3), (0,), (0,)]
