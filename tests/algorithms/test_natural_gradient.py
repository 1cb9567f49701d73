"""The step length, the Fisher subsample, and the line search's boundary cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad.algorithms.natural_gradient import step_length
from tests.strategies import assert_close, cases, sample_softmax_case


@given(cases(), st.floats(1e-4, 10), st.floats(1e-3, 10), st.sampled_from([1e-200, 1, 1e200]))
def test_step_length_satisfies_damped_constraint_at_any_scale(case, delta, damping, scale):
    x = scale * case.rng.normal(size=len(case.theta))
    step = step_length(case.fisher, x, delta, damping) * x
    assert step @ (case.fisher.dense() @ step + damping * step) / 2 == pytest.approx(delta)


def test_step_length_is_zero_at_zero_or_infinite_curvature():
    case = sample_softmax_case()
    assert step_length(case.fisher, 0 * case.theta, 0.01, 0.1) == 0
    assert step_length(case.fisher, case.theta, 0.01, np.inf) == 0


def test_fisher_states_samples_distinct_states_with_nonzero_weight():
    policy, theta, batch, rng = sample_softmax_case(states=6)
    F = npgrad.Fisher(policy, theta, batch.obs, np.array([0, 1, 1, 0, 1, 1]) / 4)
    g, ridge = rng.normal(size=len(theta)), 0.1 * np.eye(len(theta))

    def solve_with_subsample(states, rng):
        npg = npgrad.NPG(solver="cholesky", damping=0.1, fisher_states=states).filled()
        return npg.solve(F, g, batch.actions, rng).x

    assert_close(
        solve_with_subsample(4, None), np.linalg.solve(F.dense() + ridge, g)
    )  # all 4 states
    subsets = [[2, 4, 5], [1, 4, 5], [1, 2, 5], [1, 2, 4]]
    matrices = [
        npgrad.Fisher(policy, theta, batch.obs[indices]).dense() + ridge for indices in subsets
    ]
    for x in (solve_with_subsample(3, rng) for _ in range(10)):
        assert any(np.allclose(matrix @ x, g) for matrix in matrices)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"memory_limit"}),
        ({"solver": "cholesky"}, {"cg_iterations", "cg_tolerance"}),
        ({"step_size": 1}, {"memory_limit", "kl_limit"}),
    ],
)
def test_unused_step_options_are_inactive(options, expected):
    names = npgrad.NPG(**options).filled().get_inactive_options()
    assert {name for name in names if not name.startswith("critic")} == expected


def test_fixed_step_size_reports_no_step_for_constant_advantages():
    policy, theta, batch, _ = sample_softmax_case()
    constant_batch = npgrad.Batch(batch.obs, batch.actions, np.ones(40))
    report = npgrad.npg_step(policy, theta, constant_batch, step_size=0.3)[1]
    assert (report.status, report.beta, report.accepted) == ("constant_advantages", 0, False)


def test_line_search_accepts_kl_equal_to_limit():
    search = npgrad.line_search(np.sum, lambda x: 0.01, np.full(1, 5.0), np.ones(1))
    assert (search.status, search.fraction, search.trials[0].gain) == ("accepted", 1, 1)


def test_line_search_fails_after_default_max_trials():
    search = npgrad.line_search(np.sum, lambda x: 0.0101, np.zeros(1), np.ones(1))
    assert [trial.fraction for trial in search.trials] == [0.8**j for j in range(15)]
    assert (search.status, search.fraction) == ("line_search_failed", 0)
