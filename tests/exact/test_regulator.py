"""The regulator's return, gradient and Fisher matrix, against finite differences and sampling."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npgrad
from npgrad import InputError, exact
from npgrad.algorithms.reinforce import Reinforce
from npgrad.check import check_gradient


def create_random_regulator(rng, n, m, gamma):
    Q, R = (np.eye(k) + np.cov(rng.normal(size=(k, 5))) for k in (n, m))
    A, B = rng.normal(0, 0.4, (n, n)), rng.normal(0, 0.7, (n, m))
    problem = exact.Regulator(A, B, Q, R, gamma, noise=0.3)
    return problem, rng.normal(0, 0.2, problem.policy.size)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(1, 3), st.integers(1, 2), st.floats(0.1, 0.95))
def test_gradient_matches_finite_differences_and_vanishes_at_optimum(seed, n, m, gamma):
    problem, theta = create_random_regulator(np.random.default_rng(seed), n, m, gamma)
    assume(problem.expected_return(theta) > -1e3)
    report = check_gradient(problem.expected_return, problem.gradient, theta)
    assert report, report
    assert np.abs(problem.gradient(problem.optimal_theta())).max() < 1e-8
    assert problem.optimal_return() > problem.expected_return(theta)


def test_scalar_returns_match_closed_forms():
    # With A = B = Q = R = 1 and γ = ½, Riccati's P = 1 + γP / (1 + γP) gives P = √2.
    problem = exact.Regulator([[1]], [[1]], [[1]], [[1]], gamma=0.5)
    assert problem.optimal_return() == pytest.approx(-np.sqrt(2))
    # K = −1 and σ = 1 give x′ = u + x ~ N(0, 1) and E u² = 2, so each step costs 3.
    assert problem.expected_return(np.array([-1.0, 0.0])) == pytest.approx(-3 / (1 - 0.5))
    assert problem.expected_return(np.array([0.5, 0.0])) == -np.inf  # γ · 1.5² > 1
    with pytest.raises(InputError, match="cost is infinite"):
        problem.gradient(np.array([0.5, 0.0]))


@pytest.mark.parametrize(
    ("problem", "theta"),
    [
        (exact.double_integrator(gamma=0.7), np.array([-0.5, -0.5, 0.5])),
        create_random_regulator(np.random.default_rng(0), 3, 2, 0.7),
    ],
)
def test_sampled_gradient_matches_within_four_standard_errors(problem, theta):
    rng, policy, batch_count, episodes = np.random.default_rng(0), problem.policy, 40, 500
    collector = npgrad.Collector(problem.env(episodes, 40), seed=0)  # γ⁴⁰ is below 1e-6
    options = {"gamma": problem.gamma, "gae_lambda": 1, "critic": "none", "standardize": False}
    samples, returns = {"discounted_to_go": [], "to_go": []}, []
    for _ in range(batch_count):
        rollout = collector.collect(policy, theta, episodes=episodes)
        returns.append(rollout.rewards.reshape(episodes, 40) @ problem.gamma ** np.arange(40))
        for name, gradients in samples.items():
            reinforce = Reinforce.from_keywords({"returns": name, **options})
            batch = reinforce.estimate(policy, theta, rollout, {}, rng)[0]
            gradients.append(npgrad.policy_gradient(policy, theta, batch))

    def compute_max_z_score(sample, expected):
        standard_error = np.std(sample, axis=0, ddof=1) / np.sqrt(len(sample))
        return np.max(np.abs(np.mean(sample, axis=0) - expected) / standard_error)

    assert compute_max_z_score(np.ravel(returns), problem.expected_return(theta)) < 4
    assert compute_max_z_score(samples["discounted_to_go"], problem.gradient(theta)) < 4
    assert compute_max_z_score(samples["to_go"], problem.gradient(theta)) > 4  # "to_go" omits γᵗ


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"A": np.eye(2)}, "A has shape"),
        ({"R": [[-1e-20]]}, "R must be positive semi-definite"),
        ({"gamma": 1, "noise": 0.1}, "gamma"),
        ({"noise": -1}, "noise"),
        ({"A": [[2]], "B": [[0]]}, "no gain"),
    ],
)
def test_invalid_argument_raises_error_that_names_it(overrides, message):
    with pytest.raises(InputError, match=message):
        exact.Regulator(**dict.fromkeys("ABQR", ((1,),)) | overrides).optimal_return()


def test_undiscounted_returns_and_gradient_with_semidefinite_state_cost():
    # The cost (x₁ + x₂)² + u² depends only on y = x₁ + x₂, and y′ = y + u has P = (1 + √5) / 2.
    A = np.array([[0.75, 0.25], [0.25, 0.75]])
    problem = npgrad.exact.Regulator(A, [[0.5], [0.5]], np.ones((2, 2)), [[1]], gamma=1)
    assert problem.optimal_return() == pytest.approx(-2 * (1 + 5**0.5) / 2)
    assert problem.expected_return(np.array([-0.5, -0.5, 0.0])) == -np.inf
    K = np.array([[-0.3, -0.6]])
    assert npgrad.check_gradient(
        lambda K: problem.expected_return(problem.theta_of(K)),
        problem.gradient(problem.theta_of(K))[None, :2],
        K,
    )


def test_fisher_matches_estimate_from_visited_states():
    problem, theta = npgrad.exact.double_integrator(gamma=0.5), np.array([-1.0, -2.0, -0.5])
    rollout = npgrad.Collector(problem.env(4000, 20)).collect(problem.policy, theta, episodes=4000)
    weights = np.tile(0.5 ** np.arange(20), 4000)
    sampled = npgrad.Fisher(problem.policy, theta, rollout.obs, weights / weights.sum())
    assert problem.fisher(theta).dense() == pytest.approx(sampled.dense(), abs=0.2)


def test_cost_matrix_solves_lyapunov_equation_with_200_states():
    rng, n = np.random.default_rng(0), 200
    A = rng.normal(size=(n, n)) * 0.9 / n**0.5
    problem = npgrad.exact.Regulator(A, np.ones((n, 1)), np.eye(n), [[1]], gamma=1)
    P = problem.cost_matrix(problem.theta_of(np.zeros((1, n))))
    np.testing.assert_allclose(P, np.eye(n) + A.T @ P @ A, atol=1e-11)
