"""The policy-gradient theorems, checked on random MDPs with the training code."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import npgrad
from npgrad import exact
from npgrad.algorithms.reinforce import Reinforce

ARCHITECTURES = [{}, {"bias": True}, {"hidden": 3}, {"hidden": (3, 2), "activation": "softplus"}]
DISCOUNTS = st.floats(0.05, 0.99)


@st.composite
def draw_case(draw, gammas=DISCOUNTS, tabular=False, max_states=6):
    """Draw an MDP, a policy, a θ far from the nearly uniform initial policy, and a generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states, actions = draw(st.integers(2, max_states)), draw(st.integers(2, 3))
    gamma = draw(gammas)
    ending = 0.3 if gamma == 1 else draw(st.sampled_from([0, 0.3]))
    features = None if tabular else draw(st.sampled_from([None, 2]))
    mdp = exact.random_mdp(rng, states, actions, gamma, ending=ending, features=features)
    options = {} if tabular else draw(st.sampled_from(ARCHITECTURES))
    one_logit = actions == 2 and not tabular and draw(st.booleans())
    policy = mdp.make_policy(one_logit=one_logit, **options)
    return mdp, policy, rng.normal(0, 0.7, policy.size), rng


def assert_gradient_equals_differences(mdp, policy, theta, horizon=None):
    forward, backward = (
        np.array([mdp.policy_return(policy, x, horizon) for x in theta + h * np.eye(policy.size)])
        for h in (1e-4, -1e-4)
    )
    numerical = (forward - backward) / 2e-4
    error = np.linalg.norm(mdp.gradient(policy, theta, horizon) - numerical)
    assert error < 1e-6 * np.linalg.norm(numerical)


@given(draw_case(DISCOUNTS | st.just(1.0)), st.none() | st.integers(1, 6))
def test_gradient_equals_finite_differences_of_return(case, horizon):
    mdp, policy, theta, _ = case
    assert_gradient_equals_differences(mdp, policy, theta, horizon)


@settings(max_examples=10)
@given(draw_case(st.just(0.9), tabular=True))
def test_average_reward_gradient_equals_finite_differences(case):
    base, policy, theta, _ = case
    transitions = base.transitions / base.transitions.sum(axis=2, keepdims=True)
    mdp = exact.AverageRewardMDP(transitions, base.rewards, base.start)
    assert_gradient_equals_differences(mdp, policy, theta)


@given(draw_case(DISCOUNTS | st.just(1.0)), st.none() | st.integers(1, 6))
def test_fisher_of_mdp_and_of_batch_equal_score_covariance(case, horizon):
    mdp, policy, theta, _ = case
    batch = mdp.batch(policy, theta, horizon)
    scores = policy.score(theta, batch.obs, batch.actions)
    covariance = scores.T @ (batch.weights[:, None] * scores)
    assert_allclose(mdp.fisher(policy, theta, horizon).dense(), covariance, atol=1e-12)
    assert_allclose(npgrad.Surrogate(policy, theta, batch).fisher().dense(), covariance, atol=1e-12)


@given(draw_case(DISCOUNTS | st.just(1.0)))
def test_surrogate_is_performance_difference_under_old_visitation(case):
    mdp, policy, theta, rng = case
    new_theta = theta + rng.normal(size=policy.size)
    pi, pi_new = mdp.probabilities(policy, theta), mdp.probabilities(policy, new_theta)
    gains = (pi_new * mdp.advantages(pi)).sum(axis=1)
    difference = mdp.expected_return(pi_new) - mdp.expected_return(pi)
    assert mdp.visitation(pi_new) @ gains == pytest.approx(difference, abs=1e-10)
    surrogate = npgrad.surrogate(policy, theta, new_theta, mdp.batch(policy, theta))
    assert surrogate == pytest.approx(mdp.visitation(pi) @ gains, abs=1e-10)


def enumerate_trajectories(mdp, pi, horizon):
    """Yield every trajectory of at most `horizon` steps as a Rollout, with its probability."""
    transitions = mdp.transitions
    pairs = list(np.ndindex(mdp.states, mdp.actions))
    for length in range(1, horizon + 1):
        is_last = np.arange(length) == length - 1
        for path in itertools.product(pairs, repeat=length):
            s, a = np.transpose(path)
            probability = (
                mdp.start[s[0]] * pi[s, a].prod() * transitions[s[:-1], a[:-1], s[1:]].prod()
            )
            if length < horizon:
                probability *= mdp.ends[s[-1], a[-1]]
            if probability:
                obs, rewards = np.asarray(mdp.features[s]), mdp.rewards[s, a]
                next_obs = np.roll(obs, -1, axis=0)
                yield (
                    probability,
                    npgrad.Rollout(obs, a, rewards, next_obs, is_last, is_last & False),
                )


def compute_expected_estimate(case, horizon, returns):
    mdp, policy, theta, rng = case
    options = {"returns": returns, "gamma": mdp.gamma, "critic": "none", "standardize": False}
    estimator = Reinforce.from_keywords(options | {"gae_lambda": 1})
    total, mean = 0.0, 0.0
    for probability, rollout in enumerate_trajectories(
        mdp, mdp.probabilities(policy, theta), horizon
    ):
        batch = estimator.estimate(policy, theta, rollout, {}, rng)[0]
        total, mean = (
            total + probability,
            mean + probability * npgrad.policy_gradient(policy, theta, batch),
        )
    assert total == pytest.approx(1, abs=1e-12)
    return mean


@pytest.mark.parametrize(
    ("returns", "gamma"),
    [("whole", 1.0), ("to_go", 1.0), ("whole", 0.6), ("discounted_to_go", 0.6)],
)
@settings(max_examples=12)
@given(data=st.data())
def test_reinforce_estimators_are_unbiased(returns, gamma, data):
    horizon = data.draw(st.sampled_from([3, 2]))
    case = data.draw(draw_case(st.just(gamma), max_states=5 - horizon))
    mdp, policy, theta, _ = case
    expected = mdp.gradient(policy, theta, horizon)
    assert_allclose(compute_expected_estimate(case, horizon, returns), expected, atol=1e-12)


def test_reinforce_without_state_discount_is_biased():
    rng = np.random.default_rng(0)
    mdp = exact.random_mdp(rng, 2, 2, 0.5)
    policy, theta = mdp.make_policy(), rng.normal(size=4)
    expected, mean = (
        mdp.gradient(policy, theta, 3),
        compute_expected_estimate((mdp, policy, theta, rng), 3, "to_go"),
    )
    assert np.linalg.norm(mean - expected) > 0.1 * np.linalg.norm(expected)


@given(draw_case(), st.floats(-4, 1))
def test_lower_bound_is_tight_at_theta_and_never_exceeds_return(case, log_size):
    mdp, policy, theta, rng = case
    start = mdp.policy_return(policy, theta)
    assert exact.lower_bound(mdp, policy, theta, theta) == pytest.approx(start, abs=1e-11)
    for direction in (mdp.gradient(policy, theta), *rng.normal(size=(3, policy.size))):
        new_theta = theta + 10**log_size * direction / np.linalg.norm(direction)
        assert (
            exact.lower_bound(mdp, policy, theta, new_theta)
            <= mdp.policy_return(policy, new_theta) + 1e-11
        )


def test_lower_bound_of_bandit_matches_closed_form():
    # Rewards 0 and 1 at γ = ½, from p = ½ to ¾: A = ∓½, C = 4, L = 1 + 2 · ¼, KL = ½ log(4/3).
    mdp = exact.TabularMDP(np.ones((1, 2, 1)), [[0, 1]], [1], 0.5)
    policy, theta = mdp.make_policy(one_logit=True), np.zeros(1)
    assert exact.penalty_coefficient(mdp, policy, theta) == pytest.approx(4)
    bound = exact.lower_bound(mdp, policy, theta, np.log([3.0]))
    assert bound == pytest.approx(1.5 - 2 * np.log(4 / 3))


@settings(max_examples=20)
@given(draw_case())
def test_guaranteed_step_increases_return_every_iteration(case):
    mdp, policy, theta, _ = case
    for _ in range(3):
        new_theta, report = exact.guaranteed_step(mdp, policy, theta, damping=1e-3)
        bound = exact.lower_bound(mdp, policy, theta, new_theta)
        assert report.penalty == exact.penalty_coefficient(mdp, policy, theta)
        assert mdp.policy_return(policy, theta) < bound <= mdp.policy_return(policy, new_theta)
        theta = new_theta


@settings(max_examples=20)
@given(draw_case(st.floats(0.8, 0.99), tabular=True))
def test_guaranteed_step_attains_quarter_of_maximum_bound_increase(case):
    # A short step with KL k in every state gains at most Σ ρ(s) σ(s) √(2k), where σ² = Σ πA².
    # Minus Ck, its maximum is (Σ ρσ)² / 2C.
    mdp, policy, theta, _ = case
    pi = mdp.probabilities(policy, theta)
    slope = mdp.visitation(pi) @ np.sqrt((pi * mdp.advantages(pi) ** 2).sum(axis=1))
    max_gain = slope**2 / (2 * exact.penalty_coefficient(mdp, policy, theta))
    new_theta, _ = exact.guaranteed_step(mdp, policy, theta, damping=1e-3)
    gain = exact.lower_bound(mdp, policy, theta, new_theta) - mdp.expected_return(pi)
    assert 0.25 * max_gain < gain < 1.1 * max_gain


@pytest.mark.slow
def test_guaranteed_steps_close_90_percent_of_optimality_gap():
    mdp = exact.random_mdp(np.random.default_rng(0), gamma=0.5)
    policy, theta = mdp.make_policy(), np.zeros(15)
    returns = [mdp.policy_return(policy, theta)]
    for _ in range(100):
        theta, _ = exact.guaranteed_step(mdp, policy, theta, damping=1e-3)
        returns.append(mdp.policy_return(policy, theta))
    assert (np.diff(returns) > 0).all()
    assert returns[-1] - returns[0] > 0.9 * (mdp.optimal_return() - returns[0])


@pytest.mark.parametrize(
    ("rewards", "gamma", "accepted"), [([0, 1], 0, True), ([3, 3], 0.9, False)]
)
def test_guaranteed_step_handles_zero_penalty_coefficient(rewards, gamma, accepted):
    mdp = exact.TabularMDP(np.ones((1, 2, 1)), [rewards], [1], gamma)
    new_theta, report = exact.guaranteed_step(mdp, mdp.make_policy(), np.zeros(2))
    assert report.accepted == accepted == (new_theta[1] > new_theta[0])


@given(draw_case(tabular=True), st.floats(-6, -3))
def test_penalty_step_at_lagrange_multiplier_equals_constrained_step(case, log_limit):
    mdp, policy, theta, _ = case
    batch, kl_limit = mdp.batch(policy, theta), 10**log_limit
    g, F = mdp.gradient(policy, theta), mdp.fisher(policy, theta).dense()
    multiplier = np.sqrt(g @ np.linalg.pinv(F, 1e-13) @ g / (2 * kl_limit))
    undamped = {"solver": "pinv", "damping": 0}
    constrained, report = npgrad.npg_step(policy, theta, batch, kl_limit=kl_limit, **undamped)
    penalized, _ = npgrad.penalty_step(
        policy, theta, batch, penalty=multiplier, penalty_kl="mean", penalty_steps=1, **undamped
    )
    assert 1 / report.beta == pytest.approx(multiplier)
    assert_allclose(penalized, constrained, rtol=0, atol=1e-9)
    assert (penalized - theta) @ F @ (penalized - theta) / 2 == pytest.approx(kl_limit)


@given(draw_case(tabular=True), st.floats(0.001, 0.1))
def test_tabular_npg_multiplies_policy_by_exponential_of_advantage(case, eta):
    base, policy, theta, _ = case
    transitions = base.transitions / base.transitions.sum(
        axis=2, keepdims=True
    )  # so Σρ = 1 / (1 − γ)
    mdp = exact.TabularMDP(transitions, base.rewards, base.start, base.gamma)
    pi, batch = mdp.probabilities(policy, theta), mdp.batch(policy, theta)
    new_theta, _ = npgrad.npg_step(policy, theta, batch, step_size=eta, solver="pinv", damping=0)
    expected = pi * np.exp(eta * mdp.advantages(pi) / (1 - mdp.gamma))
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(mdp.probabilities(policy, new_theta), expected, rtol=1e-7)
