"""The penalty method's objective, gradient and iterations."""

import numpy as np
import pytest
from hypothesis import given

import npgrad
from tests.strategies import assert_close, assert_derivative, rngs, sample_case, sample_softmax_case

POLICY = sample_softmax_case().policy


@pytest.mark.parametrize("penalty_kl", ["mean", "max"])
@given(rngs)
def test_objective_and_gradient_match_formula(penalty_kl, rng):
    policy, old_theta, batch, _ = sample_case(POLICY, rng, weighted=True)
    batch.scale, new_theta = 3.0, old_theta + 0.2 * rng.normal(size=len(old_theta))
    max_kl_index = policy.kl(old_theta, new_theta, batch.obs).argmax()

    def objective(theta):
        new_log_prob, old_log_prob = (
            policy.log_prob(x, batch.obs, batch.actions) for x in (theta, old_theta)
        )
        gain = 3 * batch.weights @ ((np.exp(new_log_prob - old_log_prob) - 1) * batch.advantages)
        kls = policy.kl(old_theta, theta, batch.obs)
        return gain - 1.5 * (kls[max_kl_index] if penalty_kl == "max" else batch.weights @ kls)

    penalty = npgrad.Penalty(penalty=1.5, penalty_kl=penalty_kl)
    surrogate = npgrad.Surrogate(policy, old_theta, batch)
    assert penalty.objective(surrogate, new_theta) == pytest.approx(objective(new_theta))
    assert_derivative(penalty.gradient(surrogate, new_theta), objective, new_theta)


def test_first_iteration_maximizes_quadratic_model_and_later_ones_improve_it():
    case, options = sample_softmax_case(), {"penalty": 5, "solver": "cholesky", "damping": 0.1}
    first_theta, report = npgrad.penalty_step(*case, penalty_steps=1, **options)
    damped = case.fisher.dense() + 0.1 * np.eye(len(first_theta))
    x = np.linalg.solve(damped, npgrad.policy_gradient(*case[:3]))
    assert_close(first_theta, case.theta + x / 5)
    later_report = npgrad.penalty_step(*case, penalty_steps=3, **options)[1]
    assert later_report.gain - 5 * later_report.kl > report.gain - 5 * report.kl > 0
    assert later_report.trials == report.trials
    assert later_report.penalty == 5


def test_overshooting_step_is_halved_until_objective_improves():
    report = npgrad.penalty_step(
        *sample_softmax_case(), penalty=0.01, penalty_kl="max", damping=1e-4
    )[1]
    assert report.accepted
    assert report.backtracks > 1
    assert [trial.fraction for trial in report.trials] == [
        0.5**j for j in range(len(report.trials))
    ]
