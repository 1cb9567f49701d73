"""The surrogate's zero-gradient tolerance, its measurements, and its gradients at θ′."""

import numpy as np
import pytest
from hypothesis import given

import npgrad
from npgrad.algorithms.regularizer import Regularizer
from npgrad.algorithms.report import Report
from tests.strategies import assert_derivative, cases

BERNOULLI_POLICY = npgrad.Policy([npgrad.Dense(1, 1, bias=False)], npgrad.Bernoulli())


def create_surrogate(advantages, logit=0.0, dtype=float, **bonus):
    """Return the surrogate of two samples of action 1. At logit 0, g = sum(advantages) / 4."""
    batch = npgrad.Batch([[1.0], [1.0]], [1, 1], advantages)
    return npgrad.Surrogate(BERNOULLI_POLICY, np.array([logit], dtype), batch, Regularizer(**bonus))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [2.0**-20, -(2.0**20)])
@pytest.mark.parametrize(("epsilon_count", "reason"), [(256, "zero_gradient"), (257, None)])
def test_gradient_is_zero_up_to_256_epsilons_of_its_terms(dtype, scale, epsilon_count, reason):
    residual = epsilon_count * float(np.finfo(dtype).eps)
    surrogate = create_surrogate([scale * (residual + 1), scale * (residual - 1)], dtype=dtype)
    assert surrogate.zero_gradient_reason == reason
    assert surrogate.compute_gradient_or_zero() == [0 if reason else scale * residual / 2]


@pytest.mark.parametrize(("factor", "reason"), [(1, "zero_gradient"), (1.01, None)])
def test_gradient_is_zero_up_to_underflow_threshold(factor, reason):
    float_info = np.finfo(float)
    assert (
        create_surrogate([4 * factor * float_info.tiny / float_info.eps, 0]).zero_gradient_reason
        == reason
    )


def test_entropy_bonus_permits_step_with_constant_advantages():
    assert create_surrogate([0, 0], 1.0).zero_gradient_reason == "constant_advantages"
    assert create_surrogate([0, 0], 1.0, entropy_bonus=0.1).zero_gradient_reason is None
    assert create_surrogate([0, 0], 0.0, entropy_bonus=0.1).zero_gradient_reason == "zero_gradient"


def test_measure_ignores_samples_with_zero_weight():
    batch = npgrad.Batch([[1.0], [2.0], [9.0]], [1, 0, 1], [2, 1, 5], [0.25, 0.75, 0], scale=3)
    report = npgrad.Surrogate(BERNOULLI_POLICY, np.zeros(1), batch).measure(np.log([3.0]), Report())
    kls = -np.log([4 * 0.75 * 0.25, 4 * 0.9 * 0.1]) / 2  # P(a = 1) goes from ½ to ¾ and 0.9
    assert (report.kl, report.max_kl) == pytest.approx((kls @ [0.25, 0.75], kls[1]))
    assert (report.max_ratio, report.entropy) == pytest.approx((1.5, np.log(2)))
    assert report.gain == pytest.approx(3 * (0.25 * 2 * 0.5 - 0.75 * 0.8))


@given(cases())
def test_gain_and_kl_gradients_match_finite_differences(case):
    surrogate = npgrad.Surrogate(
        case.policy, case.theta, case.batch, Regularizer(entropy_bonus=0.3)
    )
    new_theta = case.theta + 0.1 * case.rng.standard_normal(len(case.theta))
    assert_derivative(surrogate.gradient_at(new_theta), surrogate.gain, new_theta)
    assert_derivative(surrogate.kl_gradient_at(new_theta), surrogate.kl, new_theta)
