"""The regulator's optimum on badly scaled, ill-conditioned and singular problems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from npgrad import InputError
from npgrad.exact import Regulator

GOLDEN_RATIO = (1 + 5**0.5) / 2


def solve_scalar_riccati(a, b, q=1):
    """Return the positive root of Riccati's P = q + a²P / (1 + b²P), for R = γ = 1."""
    half = (a**2 - 1 + q * b**2) / 2
    return (half + np.sqrt(half**2 + q * b**2)) / b**2


def create_transformed_regulator(A, B, Q, angle, units=(1, 1)):
    """Return an undiscounted regulator of two states z, where x = rotation · diag(units) · z."""
    U = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    T, T_inverse = U * units, (U / units).T
    return Regulator(T_inverse @ A @ T, T_inverse @ B, T.T @ Q @ T, [[1]], gamma=1)


def create_integrator_chain(n):
    """Return A and B of n chained integrators."""
    return np.eye(n) + np.eye(n, k=1), np.eye(n)[:, -1:]


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([4, 8]), st.integers(0, 2), st.booleans())
def test_results_are_independent_of_state_action_and_cost_units(seed, decades, R_rank, triangular):
    rng, n, m, gamma = np.random.default_rng(seed), 4, 2, 0.9
    A, B = rng.normal(0, 0.6, (n, n)), rng.normal(size=(n, m))
    A = np.triu(A) if triangular else A
    C, D = rng.normal(size=(n + 2, n)), rng.normal(size=(R_rank, m))
    Q, R = C.T @ C, D.T @ D
    x_units, u_units, cost_unit = (10 ** rng.uniform(-decades, decades, k) for k in (n, m, 1))
    P = Q
    for _ in range(400):  # value iteration, in the original units
        K = -np.linalg.solve(R + gamma * B.T @ P @ B, gamma * B.T @ P @ A)
        M = A + B @ K
        P = Q + K.T @ R @ K + gamma * M.T @ P @ M
    X = np.zeros((n, n))
    for _ in range(400):  # the rescaled problem's x₀ has covariance diag(x_units²) in these units
        X = np.diag(x_units**2) + gamma * M @ X @ M.T

    x_squares, u_squares = np.outer(x_units, x_units), np.outer(u_units, u_units)
    problem = Regulator(
        A * x_units / x_units[:, None],
        B * u_units / x_units[:, None],
        cost_unit * Q * x_squares,
        cost_unit * R * u_squares,
        gamma,
    )
    theta = problem.theta_of(K * x_units / u_units[:, None])
    expected_costs = cost_unit * np.diag(P * x_squares)
    assert_allclose(problem.optimal_return(), -expected_costs.sum(), rtol=1e-9)
    assert_allclose(problem.expected_return(theta), -expected_costs.sum(), rtol=1e-9)
    assert_allclose(np.diag(problem.cost_matrix(problem.optimal_theta())), expected_costs, 1e-9)
    assert_allclose(np.diag(problem.moments(theta)), np.diag(X / x_squares), rtol=1e-9)


@pytest.mark.parametrize("unit", [1, 1e4, 1e8])
def test_indefinite_cost_is_rejected_in_any_units(unit):
    with pytest.raises(InputError, match="Q must be positive semi-definite"):
        Regulator(np.eye(2), np.eye(2), [[unit**2, 2], [2, unit**-2]], np.eye(2))


# The expected costs are from the structure-preserving doubling algorithm in 120-digit arithmetic.
@pytest.mark.parametrize(
    ("n", "gamma", "expected_cost"),
    [
        (5, 0.999, 619.0530380936393),
        (5, 1, 621.3573444314038),
        (8, 0.999, 68921.21282956045),
        (12, 1, 43266248.588125125),
        (20, 0.999, 19505816216805.055),
    ],
)
def test_integrator_chain_matches_high_precision_reference(n, gamma, expected_cost):
    problem = Regulator(*create_integrator_chain(n), np.eye(n), [[1]], gamma)
    assert problem.optimal_return() == pytest.approx(-expected_cost, rel=1e-10)


def test_finely_sampled_integrator_chain_matches_high_precision_reference():
    A, B = np.eye(5) + 0.01 * np.eye(5, k=1), 0.01 * np.eye(5)[:, -1:]
    problem = Regulator(A, B, np.eye(5), [[1]], gamma=1)
    assert problem.optimal_return() == pytest.approx(-7307.440788693296, rel=1e-10)


@pytest.mark.parametrize(
    ("A", "B", "Q", "R", "expected_cost"),
    [
        pytest.param([[2]], [[1]], [[1]], [[0]], 1, id="deadbeat"),
        pytest.param([[2]], [[1, 3]], [[1]], np.zeros((2, 2)), 1, id="redundant actions"),
        pytest.param([[2]], [[1, 3]], [[1]], [[1, 3], [3, 9]], 2 + 5**0.5, id="rank-one R"),
        pytest.param([[2]], [[1, 0]], [[1]], np.diag([1, 0]), 2 + 5**0.5, id="ineffective action"),
        # x₁ is 0 from step 3 on, after x₁, x₁ + x₂ and x₁ + 2x₂ + x₃, with variances 1, 2 and 6.
        pytest.param(*create_integrator_chain(3), np.diag([1, 0, 0]), [[0]], 9, id="chain"),
        # The output x₂ − 2x₁ has the variance 5, and a zero at 2 that adds 2² − 1 to the cost.
        pytest.param(np.eye(2, k=1), [[0], [1]], [[4, -2], [-2, 1]], [[0]], 8, id="unstable zero"),
        pytest.param([[1, 1], [0, 1]], [[0.5], [1]], np.diag([1, 0]), [[0]], 1, id="zero at -1"),
    ],
)
def test_singular_action_cost_matches_closed_form(A, B, Q, R, expected_cost):
    problem = Regulator(A, B, Q, R, gamma=1)
    assert problem.optimal_return() == pytest.approx(-expected_cost, rel=1e-12)


@pytest.mark.parametrize(("a", "b"), [(1, 1e-4), (-1, 1e-6), (1.001, 1e-9), (50, 1e-12), (1, 1e9)])
def test_weakly_controllable_scalar_matches_closed_form(a, b):
    problem = Regulator([[a]], [[b]], [[1]], [[1]], gamma=1)
    assert problem.optimal_return() == pytest.approx(-solve_scalar_riccati(a, b), rel=1e-9)


def test_weakly_controllable_rotated_mode_matches_scipy():
    problem = Regulator([[2, 1], [1, 2]], [[1], [-0.99]], np.eye(2), [[1]], gamma=0.9)
    assert problem.optimal_return() == pytest.approx(-988_547.43, abs=0.005)


def test_slow_low_cost_mode_is_accurate_next_to_high_cost_mode():
    problem = Regulator(np.diag([2, 1]), np.diag([1, 1e-4]), np.diag([1e15, 1]), np.eye(2), 1)
    P = problem.cost_matrix(problem.optimal_theta())
    expected = [solve_scalar_riccati(2, 1, 1e15), solve_scalar_riccati(1, 1e-4)]
    assert np.diag(P) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("units", [(1, 1), (1e-6, 1e6)])
@pytest.mark.parametrize("angle", [0, 0.7])
@pytest.mark.parametrize(("eigenvalue", "coupling"), [(3, 0), (3, 1), (1, 0), (-1, 1)])
def test_unstable_unobservable_mode_adds_no_cost(units, angle, eigenvalue, coupling):
    A, B = [[1, 0], [coupling, eigenvalue]], [[1], [coupling]]
    problem = create_transformed_regulator(A, B, np.diag([1, 0]), angle, units)
    # Only x₁ has a cost, and with the variance 1 that is the golden ratio.
    variance = np.trace(problem.Q)
    assert problem.optimal_return() == pytest.approx(-GOLDEN_RATIO * variance, rel=1e-12, abs=0)


def test_unstable_mode_has_cost_if_observable_through_any_nonzero_weight():
    problem = Regulator(np.diag([0, 2]), [[1], [0]], np.diag([1, 0]), [[1]], 0.5, noise=1)
    theta = problem.theta_of([[0, 0]])
    assert problem.expected_return(theta) == pytest.approx(-2)  # E x₁² = 1 at every step
    assert problem.expected_return(problem.theta_of([[0, 1e-20]])) == -np.inf
    with pytest.raises(InputError, match="moments are infinite"):
        problem.moments(theta)
    weakly_observable = Regulator(np.diag([0, 2]), [[0], [1]], np.diag([1, 1e-30]), [[1]], gamma=1)
    expected = -1 - solve_scalar_riccati(2, 1, 1e-30)
    assert weakly_observable.optimal_return() == pytest.approx(expected)
    assert Regulator([[2]], [[1]], [[0]], [[1]]).optimal_return() == 0


@pytest.mark.parametrize("units", [(1, 1), (1e-6, 1e6)])
@pytest.mark.parametrize("angle", [0, 0.7])
@pytest.mark.parametrize("eigenvalue", [1, 2])
def test_unstable_observable_uncontrollable_mode_raises(units, angle, eigenvalue):
    A, B = [[0.5, 1], [0, eigenvalue]], [[1], [0]]
    with pytest.raises(InputError, match="no gain"):
        create_transformed_regulator(A, B, np.diag([1, 0]), angle, units).optimal_return()


def test_overflowing_gain_is_reported_as_float64_limit():
    with pytest.raises(InputError, match="range or precision of float64"):
        Regulator([[2]], [[1e-200]], [[1]], [[1]]).optimal_return()
