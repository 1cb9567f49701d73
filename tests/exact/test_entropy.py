"""Entropy-regularized problems, against a series, finite differences and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad import exact

problems = st.builds(
    lambda seed: exact.random_mdp(np.random.default_rng(seed), 4, 3, 0.8, ending=0.2),
    st.integers(0, 2**32),
)
temperatures = st.floats(0.01, 10)


@given(problems, temperatures)
def test_values_and_gradient_include_entropy_rewards(mdp, temperature):
    regularized, policy = mdp.with_entropy(temperature), mdp.make_policy()
    theta, values = np.random.default_rng(0).normal(size=policy.size), np.zeros(4)
    pi, transitions = mdp.probabilities(policy, theta), mdp.transitions
    for _ in range(150):
        q = mdp.rewards + 0.8 * transitions @ values
        values = (pi * (q - temperature * np.log(pi))).sum(axis=1)
    assert regularized.values(pi) == pytest.approx(values)
    assert regularized.q_values(pi) == pytest.approx(q)
    assert npgrad.check_gradient(
        lambda theta: regularized.policy_return(policy, theta),
        regularized.gradient(policy, theta),
        theta,
    )


@given(problems, temperatures)
def test_optimal_return_matches_soft_value_iteration(mdp, temperature):
    values, transitions = np.zeros(4), mdp.transitions
    for _ in range(150):
        q = (mdp.rewards + 0.8 * transitions @ values) / temperature
        values = temperature * np.logaddexp.reduce(q, axis=1)
    assert mdp.with_entropy(temperature).optimal_return() == pytest.approx(mdp.start @ values)
