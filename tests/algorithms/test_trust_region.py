"""The steps of NPG and TRPO: the KL constraint, the invariances and the line search."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import npgrad
from npgrad.fisher.solve import SOLVER_CHOICE
from tests.strategies import assert_close, cases, rngs, sample_case, sample_softmax_case

STEP_FUNCTIONS = [npgrad.npg_step, npgrad.trpo_step]
kl_limits = st.sampled_from([1e-4, 1e-2, 1.0, 100.0])


def with_advantages(batch, advantages):
    return npgrad.Batch(batch.obs, batch.actions, advantages, batch.weights)


@given(cases())
def test_policy_gradient_is_gradient_of_surrogate(case):
    policy, theta, batch, rng = case
    g = npgrad.policy_gradient(policy, theta, batch)
    # With a small σ the ratio has too much curvature for a fixed stencil, so use adaptive steps.
    report = npgrad.check_gradient(
        lambda new_theta: npgrad.surrogate(policy, theta, new_theta, batch), g, theta
    )
    assert report, report
    new_theta = theta + 0.1 * rng.normal(size=len(theta))
    old_log_prob, new_log_prob = (
        policy.log_prob(x, batch.obs, batch.actions) for x in (theta, new_theta)
    )
    expected = batch.weights @ (np.exp(new_log_prob - old_log_prob) * batch.advantages)
    assert npgrad.surrogate(policy, theta, new_theta, batch) == pytest.approx(expected)


@given(
    cases(min_states=2),
    kl_limits,
    st.sampled_from(SOLVER_CHOICE.names),
    st.sampled_from(["exact", "sampled"]),
)
def test_predicted_kl_is_at_most_kl_limit(case, limit, solver, fisher):
    options = {"kl_limit": limit, "solver": solver, "fisher": fisher, "fisher_states": 5}
    theta, report = npgrad.npg_step(*case, damping=0.1, **options)
    step, g = theta - case.theta, npgrad.policy_gradient(*case[:3])
    kl = step @ case.fisher.dense() @ step / 2
    assert report.predicted_kl == pytest.approx(kl)
    assert report.predicted_kl <= limit
    assert report.predicted_gain == pytest.approx(g @ step)
    assert kl + 0.1 * step @ step / 2 == pytest.approx(limit)


@given(cases(min_states=2, max_depth=0), kl_limits)
def test_predicted_kl_equals_kl_limit_without_damping(case, limit):
    _, report = npgrad.npg_step(*case, kl_limit=limit, solver="pinv", damping=0)
    assert report.predicted_kl == pytest.approx(limit)


@given(cases(min_states=2), kl_limits)
def test_trpo_is_npg_with_line_search(case, limit):
    policy, theta, batch, _ = case
    npg_theta, _ = npgrad.npg_step(*case, kl_limit=limit)
    new_theta, report = npgrad.trpo_step(*case, kl_limit=limit, max_trials=3)
    if not report.accepted:
        assert np.array_equal(new_theta, theta)
        assert report.kl == 0
        assert len(report.trials) == 3
        return
    assert report.backtracks > 0 or np.array_equal(new_theta, npg_theta)
    assert_close(new_theta, theta + report.trials[-1].fraction * (npg_theta - theta))
    assert report.kl == pytest.approx(batch.weights @ policy.kl(theta, new_theta, batch.obs))
    assert report.kl <= limit
    assert npgrad.surrogate(policy, theta, new_theta, batch) > npgrad.surrogate(
        policy, theta, theta, batch
    )


@given(cases(min_states=2, max_depth=0))
def test_natural_gradient_is_invariant_to_linear_reparameterization(case):
    size = len(case.theta)
    fisher, g = case.fisher.dense(), npgrad.policy_gradient(*case[:3])
    eigenvalues = np.linalg.eigvalsh(fisher) / np.abs(fisher).max()
    assume(not ((eigenvalues > 1e-15) & (eigenvalues < 1e-6)).any())  # unambiguous numerical rank
    # With θ = Aφ, the gradient is Aᵀg and the Fisher matrix AᵀFA.
    A = np.linalg.qr(case.rng.normal(size=(size, size)))[0] * case.rng.uniform(0.3, 3, size)
    direct = npgrad.solve(case.fisher, g, "pinv", damping=0).x
    reparameterized = A @ np.linalg.lstsq(A.T @ fisher @ A, A.T @ g, rcond=1e-10)[0]
    scores = case.policy.score(case.theta, case.batch.obs, case.batch.actions)
    assert_close(scores @ reparameterized, scores @ direct, 1e-6)


@given(rngs)
def test_undamped_step_is_invariant_to_observation_scale(rng):
    policy = npgrad.Policy([npgrad.Dense(3, 1, bias=False)], npgrad.Bernoulli())
    _, theta, batch, _ = sample_case(policy, rng, states=30)
    scales = np.array([1e-3, 1, 1e3])
    rescaled = npgrad.Batch(batch.obs * scales, batch.actions, batch.advantages)
    options = {"solver": "inverse", "damping": 0}
    unscaled_theta = npgrad.npg_step(policy, theta, batch, **options)[0]
    assert_close(
        scales * npgrad.npg_step(policy, theta / scales, rescaled, **options)[0],
        unscaled_theta,
        1e-8,
    )


def test_fixed_step_size_replaces_beta():
    case = sample_softmax_case()
    theta, report = npgrad.npg_step(*case, step_size=0.3, solver="cholesky", damping=0.1)
    damped = case.fisher.dense() + 0.1 * np.eye(len(theta))
    assert_close(
        theta, case.theta + 0.3 * np.linalg.solve(damped, npgrad.policy_gradient(*case[:3]))
    )
    assert report.beta == 0.3


@pytest.mark.parametrize("step", STEP_FUNCTIONS)
@pytest.mark.parametrize("scale", [1e-200, 1e-10, 1e200])
def test_step_is_invariant_to_advantage_scale(step, scale):
    policy, theta, batch, _ = sample_softmax_case()
    scaled = step(policy, theta, with_advantages(batch, scale * batch.advantages))[0]
    assert_close(scaled, step(policy, theta, batch)[0], 1e-8)


@pytest.mark.parametrize("step", STEP_FUNCTIONS)
@pytest.mark.parametrize("advantages", [[0.0], [0.3, 0.1 + 0.2]])
def test_constant_advantages_leave_theta_unchanged(step, advantages):
    policy, theta, batch, _ = sample_softmax_case()
    new_theta, report = step(policy, theta, with_advantages(batch, np.resize(advantages, 40)))
    assert np.array_equal(new_theta, theta)
    assert report.status == "constant_advantages"


@pytest.mark.parametrize("step", STEP_FUNCTIONS)
@pytest.mark.parametrize("advantages", [[1, -1, 0], [0.1, 0.2, -0.3]])
def test_canceling_gradient_leaves_theta_unchanged(step, advantages):
    policy, theta, batch, _ = sample_softmax_case()
    repeated_batch = npgrad.Batch(batch.obs[[0, 0, 0]], batch.actions[[0, 0, 0]], advantages)
    new_theta, report = step(policy, theta, repeated_batch)
    assert np.array_equal(new_theta, theta)
    assert report.status == "zero_gradient"


def test_fisher_subsample_is_drawn_once_per_solve():
    case = sample_softmax_case()
    steps = [
        npgrad.npg_step(*case[:3], np.random.default_rng(1), fisher_states=8, **options)[0]
        for options in ({"cg_iterations": 200}, {"solver": "cholesky"})
    ]
    assert_close(*steps, 1e-8)
    assert not np.allclose(steps[1], npgrad.npg_step(*case, solver="cholesky")[0])


def test_single_step_rejects_batch_options():
    with pytest.raises(npgrad.InputError, match="gamma does not apply to a step"):
        npgrad.trpo_step(*sample_softmax_case(), gamma=0.9)


def test_line_search_backtracks_to_first_trial_within_kl_limit():
    search = npgrad.line_search(np.sum, lambda x: x @ x, np.zeros(1), np.ones(1), 0.1, shrink=0.5)
    assert [trial.verdict for trial in search.trials] == ["kl_too_large"] * 2 + ["accepted"]
    assert search.theta == [0.25]


@pytest.mark.parametrize(
    ("objective", "kl", "verdict"),
    [
        (lambda x: -x.sum(), lambda x: 0, "no_improvement"),
        (lambda x: 0, lambda x: 0, "no_improvement"),
        (np.sum, lambda x: 1, "kl_too_large"),
        (np.sum, lambda x: np.nan, "not_finite"),
        (lambda x: np.nan, lambda x: 0, "not_finite"),
    ],
)
def test_failed_line_search_returns_bit_identical_theta(objective, kl, verdict):
    theta = np.array([0.1, -0.0])
    search = npgrad.line_search(objective, kl, theta, np.ones(2))
    assert search.theta.tobytes() == theta.tobytes()
    assert not search.accepted
    assert {trial.verdict for trial in search.trials} == {verdict}
