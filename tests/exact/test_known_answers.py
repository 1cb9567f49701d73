"""Published results and closed forms for the predefined problems."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad import exact
from npgrad.plots.style import create_axes, import_pyplot
from scripts.papers.exact_results import reproduce_agarwal, reproduce_fazel, reproduce_kakade


def run_updates(step, mdp, policy, theta, updates, **options):
    for _ in range(updates):
        theta, _ = step(policy, theta, mdp.batch(policy, theta), **options)
    return theta


@given(st.floats(1e-4, 1 - 1e-4))
def test_short_corridor_return_matches_closed_form(p):
    actual = exact.short_corridor().expected_return([[1 - p, p]] * 3)
    assert actual == pytest.approx((2 * p - 4) / (p * (1 - p)), rel=1e-9)


def test_npg_finds_optimal_stochastic_policy_of_short_corridor():
    mdp = exact.short_corridor()
    policy = mdp.make_policy(one_logit=True)
    # A step of fixed KL would oscillate around the maximum; a fixed step size converges.
    theta = run_updates(npgrad.npg_step, mdp, policy, np.zeros(1), 40, step_size=0.02, damping=0)
    assert mdp.probabilities(policy, theta)[:, 1] == pytest.approx(2 - np.sqrt(2), abs=1e-5)
    assert mdp.policy_return(policy, theta) == pytest.approx(-(6 + 4 * np.sqrt(2)), abs=1e-8)
    assert mdp.optimal_return() == -3  # for a policy that can distinguish the states


@given(st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_two_state_average_reward_matches_closed_form(p, q):
    # The flows between the two states balance, so d ∝ (1 − q, 1 − p).
    expected = ((1 - q) * p + (1 - p) * 2 * q) / (2 - p - q)
    assert exact.two_state_mdp().expected_return([[1 - p, p], [1 - q, q]]) == pytest.approx(
        expected
    )


@pytest.mark.slow
def test_two_state_gradient_flows_reach_documented_times():
    results = dict(reproduce_kakade(create_axes(1, 2), quick=False))
    import_pyplot().close("all")
    assert results["plain: time to a reward of 1.9"] == pytest.approx(2.7e6, abs=0.05e6)
    assert results["natural: time to a reward of 1.9"] == pytest.approx(2.4, abs=0.05)
    assert results["natural: minimum visitation of the second state"] > 0.05
    assert exact.two_state_mdp().optimal_return() == 2


@pytest.mark.parametrize(
    ("name", "gamma", "has_time_limit", "optimum", "digits"),
    [
        ("FrozenLake-v1", 1, True, 0.7442, 4),
        ("FrozenLake8x8-v1", 1, True, 0.9132, 4),
        ("Taxi-v4", 1, True, 7.93, 2),
        ("FrozenLake-v1", 1, False, round(14 / 17, 12), 12),
        ("CliffWalking-v1", 1, False, -13, 12),
        ("CliffWalkingSlippery-v1", 1, False, -64.71, 2),
        ("Taxi-v4", 0.99, False, 6.33, 2),
        ("CliffWalking-v1", 0.99, False, -12.25, 2),
    ],
)
def test_toy_text_optimal_returns_match_known_values(name, gamma, has_time_limit, optimum, digits):
    horizon = gymnasium.spec(name).max_episode_steps if has_time_limit else None
    assert round(exact.TabularMDP.from_env(name, gamma).optimal_return(horizon), digits) == optimum


def test_trpo_solves_stalling_chain_and_plain_gradient_does_not():
    mdp = exact.stalling_chain(states=20, gamma=0.95)
    policy, start = mdp.make_policy(), np.zeros(80)
    optimum = 0.95**19 / (1 - 0.95)  # 19 steps to the last state, then reward 1 per step
    assert mdp.optimal_return() == pytest.approx(optimum)
    theta = start
    for _ in range(100):
        theta = theta + 100 * mdp.gradient(policy, theta)
    assert mdp.policy_return(policy, theta) < 1e-6 * optimum
    theta = run_updates(
        npgrad.trpo_step, mdp, policy, start, 100, kl_limit=0.05, solver="cholesky", damping=1e-6
    )
    assert mdp.policy_return(policy, theta) > 0.99 * optimum


@pytest.mark.parametrize("gap", [10.0, 20.0, 40.0])
@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_trpo_recovers_from_saturated_suboptimal_bandit_policy(gap, solver):
    # xᵀFx is about e^−gap, so without λ in β even the shortest trial would be far too long.
    mdp = exact.TabularMDP(np.zeros((1, 2, 1)), [[0, 1]], [1], 1, ends=[[1, 1]])
    policy, theta = mdp.make_policy(), np.array([gap, 0.0])
    for _ in range(50):
        batch = mdp.batch(policy, theta)
        theta, report = npgrad.trpo_step(
            policy, theta, batch, kl_limit=0.01, damping=1e-2, solver=solver
        )
        assert report.accepted
        assert report.kl <= 0.01
    assert mdp.policy_return(policy, theta) > 0.99


def test_large_kl_limit_is_exceeded_by_npg_and_respected_by_trpo():
    mdp = exact.short_corridor()
    policy, theta = mdp.make_policy(one_logit=True), np.log([0.05 / 0.95])
    npg, trpo = (
        step(policy, theta, mdp.batch(policy, theta), kl_limit=0.5, damping=0)[1]
        for step in (npgrad.npg_step, npgrad.trpo_step)
    )
    p = 1 / (1 + np.exp(-theta[0] - np.sqrt(2 * 0.5 / (0.05 * 0.95))))  # F = p(1 − p)
    assert npg.kl == pytest.approx(0.05 * np.log(0.05 / p) + 0.95 * np.log(0.95 / (1 - p)))
    assert 0 < trpo.kl <= 0.5 < npg.kl / 3


@pytest.mark.slow
def test_agarwal_and_fazel_bounds_hold():
    results = dict(
        [
            *reproduce_agarwal(create_axes(1, 2), quick=False),
            *reproduce_fazel(create_axes(1, 2), quick=True),
        ]
    )
    import_pyplot().close("all")
    assert results["maximum ratio of the gap to the 1/T bound"] < 1
    assert results["relative error of the compatible fit against F⁺∇J"] < 1e-9
    gauss_newton = float(results["Gauss-Newton: maximum contraction factor"])
    assert gauss_newton < results["the theorem's contraction factor for Gauss-Newton"]
