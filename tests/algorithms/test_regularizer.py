"""The entropy bonus and the log barrier in the surrogate."""

import numpy as np
import pytest
from hypothesis import given

import npgrad
from npgrad.algorithms.regularizer import Regularizer
from tests.strategies import assert_derivative, rngs, sample_case, sample_softmax_case


@given(rngs)
def test_surrogate_includes_entropy_bonus_and_log_barrier(rng):
    policy, old_theta, batch, _ = sample_case(sample_softmax_case().policy, rng, weighted=True)
    batch.scale, new_theta = 2.0, old_theta + 0.2 * rng.normal(size=len(old_theta))

    def objective(theta):
        p = policy.probabilities(theta, batch.obs)
        bonus = -0.3 * (p * np.log(p)).sum(axis=1) + 0.7 * np.log(p).mean(axis=1)
        return npgrad.surrogate(policy, old_theta, theta, batch) + 2 * batch.weights @ bonus

    surrogate = npgrad.Surrogate(
        policy, old_theta, batch, Regularizer(entropy_bonus=0.3, log_barrier=0.7)
    )
    assert surrogate.gain(new_theta) == pytest.approx(objective(new_theta) - objective(old_theta))
    assert_derivative(surrogate.gradient(), objective, old_theta)


@pytest.mark.parametrize("step", [npgrad.trpo_step, npgrad.npg_step, npgrad.penalty_step])
def test_entropy_bonus_increases_entropy_at_zero_advantages(step):
    policy, theta, batch, _ = sample_softmax_case()
    zero_advantage_batch = npgrad.Batch(batch.obs, batch.actions, np.zeros(40))
    new_theta = step(policy, theta, zero_advantage_batch, entropy_bonus=0.5)[0]
    assert policy.entropy(new_theta, batch.obs).mean() > policy.entropy(theta, batch.obs).mean()


def test_log_barrier_rejects_continuous_actions():
    with pytest.raises(npgrad.InputError, match="needs discrete actions"):
        npgrad.train("Pendulum-v1", log_barrier=0.1)
