"""MDPs with unavailable actions, against enumeration and finite differences."""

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
from tests.strategies import assert_derivative, jacobian, rngs

S, A = 3, 3
horizons = st.none() | st.integers(1, 3)


def create_mdp_pair(rng, kind="discounted", features=None):
    """Return an MDP with and without a mask. Unavailable actions have the highest rewards."""
    available = rng.permuted(np.arange(A) <= rng.integers(A, size=(S, 1)), axis=1)
    available[0] = np.arange(A) == rng.integers(A)
    probabilities = rng.dirichlet(np.ones(S + (kind != "average")), (S, A))
    rewards, start = rng.normal(size=(S, A)) + 9 * ~available, rng.dirichlet(np.ones(S))
    mdp_class, options = AverageRewardMDP, {"features": features}
    if kind != "average":
        mdp_class, gamma = TabularMDP, 0.8 if kind == "discounted" else 1
        options |= {"gamma": gamma, "ends": probabilities[..., S]}
    unmasked = mdp_class(probabilities[..., :S], rewards, start, **options)
    return mdp_class(
        probabilities[..., :S], rewards, start, available=available, **options
    ), unmasked


kinds = st.sampled_from(["discounted", "undiscounted", "average"])


@given(rngs, kinds, horizons)
def test_masked_values_equal_unmasked_values_of_same_policy(rng, kind, horizon):
    mdp, unmasked = create_mdp_pair(rng, kind)
    pi = mdp.probabilities(mdp.make_policy(), rng.normal(size=S * A))
    assert np.array_equal(pi > 0, mdp.available)
    for name in ("expected_return", "values", "visitation", "q_values", "advantages"):
        expected = getattr(unmasked, name)(pi, horizon)
        if np.ndim(expected) == 2:
            expected[~mdp.available] = -np.inf
        assert_allclose(getattr(mdp, name)(pi, horizon), expected, atol=1e-10)


@settings(max_examples=25)
@given(rngs, kinds, st.none() | st.integers(1, 2))
def test_optimal_return_is_maximum_over_legal_policies(rng, kind, horizon):
    mdp, unmasked = create_mdp_pair(rng, kind)
    tables = np.eye(A)[list(itertools.product(*map(np.flatnonzero, mdp.available)))]
    if horizon:
        tables = np.array(list(itertools.product(tables, repeat=horizon)))
    best = max(unmasked.expected_return(table, horizon) for table in tables)
    assert mdp.optimal_return(horizon) == pytest.approx(best)
    assert not (mdp.optimal_probabilities(horizon) * ~mdp.available).any()


@settings(max_examples=20)
@given(rngs, kinds, horizons)
def test_gradient_and_fisher_match_softmax_over_available_actions(rng, kind, horizon):
    features = rng.normal(size=(S, 2))
    mdp, unmasked = create_mdp_pair(rng, kind, features)
    policy = mdp.make_policy(hidden=(2,))
    theta = rng.normal(size=policy.size)

    def compute_probabilities(theta):
        weights = np.exp(policy.outputs(theta, features)) * mdp.available
        return weights / weights.sum(axis=1, keepdims=True)

    gradient = mdp.gradient(policy, theta, horizon)
    assert_derivative(
        gradient, lambda x: unmasked.expected_return(compute_probabilities(x), horizon), theta
    )
    scores = jacobian(lambda x: np.log(compute_probabilities(x) + ~mdp.available), theta)
    visitation = unmasked.visitation(compute_probabilities(theta), horizon)
    expected = np.einsum(
        "s,sa,sai,saj->ij",
        visitation / visitation.sum(),
        compute_probabilities(theta),
        scores,
        scores,
    )
    batch = mdp.batch(policy, theta, horizon)
    assert len(batch) == mdp.available.sum()
    assert_allclose(mdp.fisher(policy, theta, horizon).dense(), expected, atol=1e-8)
    assert_allclose(npgrad.Surrogate(policy, theta, batch).fisher().dense(), expected, atol=1e-8)


@given(rngs, kinds, horizons)
def test_state_with_one_available_action_has_zero_gradient_and_fisher(rng, kind, horizon):
    mdp, _ = create_mdp_pair(rng, kind)
    policy, theta = mdp.make_policy(), rng.normal(size=S * A)
    has_choice = mdp.available & (mdp.available.sum(axis=1, keepdims=True) > 1)
    is_inactive = ~has_choice.ravel()  # θ is the table of logits
    assert is_inactive[:A].all()
    assert not mdp.gradient(policy, theta, horizon)[is_inactive].any()
    assert np.abs(mdp.fisher(policy, theta, horizon).dense()[is_inactive]).max() < 1e-300


@settings(max_examples=15)
@given(rngs)
def test_entropy_and_lower_bound_use_only_available_actions(rng):
    mdp, unmasked = create_mdp_pair(rng)
    policy, theta, regularized = mdp.make_policy(), rng.normal(size=S * A), mdp.with_entropy(0.5)
    assert_derivative(
        regularized.gradient(policy, theta), lambda x: regularized.policy_return(policy, x), theta
    )
    values = np.zeros(S)
    for _ in range(150):  # soft value iteration
        q = unmasked.rewards + 0.8 * unmasked.transitions @ values
        values = 0.5 * np.log((np.exp(q / 0.5) * mdp.available).sum(axis=1))
    assert regularized.optimal_return() == pytest.approx(mdp.start @ values)
    epsilon = np.abs(unmasked.advantages(mdp.probabilities(policy, theta)) * mdp.available).max()
    assert exact.penalty_coefficient(mdp, policy, theta) == pytest.approx(80 * epsilon)
    new, _ = exact.guaranteed_step(mdp, policy, theta, penalty_steps=2)
    before, after = (mdp.policy_return(policy, x) for x in (theta, new))
    assert before - 1e-12 <= exact.lower_bound(mdp, policy, theta, new) <= after + 1e-12


@pytest.mark.parametrize("terminal_spec", [{"ends": 1}, {"stay": 1}, {}], ids=str)
@pytest.mark.parametrize("shape", [(2, 2), (2, 2, 3)])
def test_unavailable_actions_and_terminal_states_need_no_transitions(terminal_spec, shape):
    transitions = [[[0, 0], [0, 1]], [[0, terminal_spec.get("stay", 0)]] * 2]
    rewards = np.zeros(shape)
    rewards[0, 0], rewards[0, 1], rewards[1] = -np.inf, -2, np.nan
    ends, available = [[0, 0], [terminal_spec.get("ends", 0)] * 2], [[0, 1], [0, 0]]
    mdp = TabularMDP(transitions, rewards, [1, 0], 1, ends=ends, available=available)
    assert mdp.optimal_return() == mdp.policy_return(mdp.make_policy(), np.zeros(4)) == -2
    assert mdp.available.tolist() == [[False, True], [True, False]]


def test_unavailable_termination_does_not_avoid_infinite_loss():
    mdp = TabularMDP([[[0], [1]]], [[0, -1]], [1], 1, ends=[[1, 0]], available=[[0, 1]])
    assert mdp.optimal_return() == -np.inf


def test_from_env_reads_taxi_masks_and_keeps_optimal_return():
    mdp, taxi = TabularMDP.from_env("Taxi-v4", action_mask=True), gymnasium.make("Taxi-v4")
    assert np.array_equal(mdp.available, [taxi.unwrapped.action_mask(s) for s in range(500)])
    assert mdp.optimal_return() == pytest.approx(TabularMDP.from_env(taxi).optimal_return())


@pytest.mark.parametrize("features", [None, [[0.0], [1.0], [3.0]]])
def test_sampled_return_with_mask_matches_exact_return(features):
    rng = np.random.default_rng(0)
    mdp, _ = create_mdp_pair(rng, "undiscounted", features)
    policy = mdp.make_policy()
    theta = rng.normal(size=policy.size)
    returns = npgrad.Collector(mdp.env(500), action_mask=True).play(policy, theta, 4000).returns
    assert abs(returns.mean() - mdp.policy_return(policy, theta)) < 4 * returns.std() / 4000**0.5
    assert np.array_equal(TabularMDP.from_env(mdp.env(), action_mask=True).available, mdp.available)


def create_swap_mdp(available, rewards=((0, 0), (0, 0))):
    return TabularMDP([[[0, 1]] * 2, [[1, 0]] * 2], rewards, [1, 0], available=available)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: create_swap_mdp([1, 1]),
            r"available has shape \(2,\), expected \(states, actions\)",
        ),
        (lambda: create_swap_mdp([[0], [0, 1]]), "available .* an array"),
        (lambda: create_swap_mdp([[0, 2], [1, 1]]), "1 or True"),
        (
            lambda: create_swap_mdp([[1, 1], [0, 0]]),
            "state 1 has no available action, but is not terminal",
        ),
        (lambda: TabularMDP([[[1]]], [[5]], [1], available=[[0]]), "not terminal"),
        (lambda: AverageRewardMDP([[[0]]], [[0]], [1], available=[[0]]), "has no terminal states"),
        (lambda: create_swap_mdp([[1, 0], [1, 1]], [[-np.inf, 0], [0, 0]]), "finite"),
        (
            lambda: create_swap_mdp([[1, 1], [0, 1]]).values([[1, 0]] * 2),
            "action 0, unavailable in state 1",
        ),
        (
            lambda: create_swap_mdp([[1, 1], [0, 1]]).values([[[1, 0]] * 2], 1),
            "unavailable in state 1",
        ),
        (lambda: TabularMDP.from_env("FrozenLake-v1", action_mask=True), "no method action_mask"),
    ],
)
def test_invalid_mask_raises_error_that_names_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
