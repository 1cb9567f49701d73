"""The Beta distribution's closed forms against quadrature, finite differences and SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import npgrad
from tests.strategies import assert_close, assert_derivative, rngs

# α, β, an action, and the logpdf and entropy of scipy.stats.beta(α, β, -2, 5) in SciPy 1.17.1.
SCIPY_VALUES = [
    (1.5, 1.25, -1.0, -1.775674015507707, 1.567963336548457),
    (4.0, 2.0, 0.5, -1.3862943611198906, 1.2470389722134436),
    (1.01, 60.0, -1.9, 1.3005443698085732, -1.4919029051871064),
    (800.0, 300.0, 1.6, 1.6203752945638599, -1.2827957622168242),
]
# The trapezoidal rule in logit(x) converges exponentially, even where log x is unbounded.
LOGIT_STEP = 0.02
NODES = 1 / (1 + np.exp(-np.arange(-34, 34, LOGIT_STEP)))

BOUNDS = [(0, 1), (-2, 3), (-1e-3, 0), (100, 400)]
scalar_betas = st.sampled_from([npgrad.Beta(*bounds) for bounds in BOUNDS])
vector_betas = st.sampled_from(
    [npgrad.Beta(0, 1), npgrad.Beta([-2, 0], [3, 1e-3]), npgrad.Beta([0, 5, -1], [9, 5, 1])]
)
scalar_outputs = arrays(float, (1, 2), elements=st.floats(-8, 100))


def build_quadrature(distribution, z):
    """Return `z` repeated for each node, the nodes' actions, and their probabilities.

    The density is normalized numerically, so it does not depend on any special function.
    """
    alpha, beta = 1 + np.logaddexp(0, z[0])
    weights = NODES**alpha * (1 - NODES) ** beta  # the density times dx / d logit(x)
    actions = distribution.low + (distribution.high - distribution.low) * NODES[:, None]
    return np.repeat(z, len(NODES), axis=0), actions, weights / weights.sum()


def compute_fisher(distribution, z):
    root = distribution.fisher_root(z)[0]
    return root @ root.T


@pytest.mark.parametrize(("alpha", "beta", "action", "log_density", "entropy"), SCIPY_VALUES)
def test_log_prob_and_entropy_match_scipy(alpha, beta, action, log_density, entropy):
    excess = np.array([[alpha, beta]]) - 1
    distribution, z = npgrad.Beta(-2, 3), excess + np.log(-np.expm1(-excess))  # inverse softplus
    assert distribution.log_prob(z, np.array([[action]])) == pytest.approx(log_density, abs=1e-11)
    assert distribution.entropy(z) == pytest.approx(entropy, abs=1e-11)


@given(scalar_betas, scalar_outputs)
def test_density_matches_numerically_normalized_density(distribution, z):
    repeated_z, actions, probabilities = build_quadrature(distribution, z)
    interval_lengths = (distribution.high - distribution.low) * NODES * (1 - NODES) * LOGIT_STEP
    density = np.exp(distribution.log_prob(repeated_z, actions))
    assert_close(density * interval_lengths, probabilities)


@given(scalar_betas, scalar_outputs, scalar_outputs)
def test_kl_and_entropy_match_quadrature(distribution, z, z_new):
    repeated_z, actions, probabilities = build_quadrature(distribution, z)
    log_prob = distribution.log_prob(repeated_z, actions)
    new_log_prob = distribution.log_prob(np.repeat(z_new, len(actions), axis=0), actions)
    expected_kl = probabilities @ (log_prob - new_log_prob)
    assert distribution.kl(z, z_new) == pytest.approx(expected_kl, abs=1e-9)
    assert distribution.entropy(z) == pytest.approx(-probabilities @ log_prob, abs=1e-9)


@given(scalar_betas, scalar_outputs)
def test_score_has_zero_mean_and_fisher_covariance_by_quadrature(distribution, z):
    repeated_z, actions, probabilities = build_quadrature(distribution, z)
    scores = distribution.score(repeated_z, actions)
    assert (abs(probabilities @ scores) <= 1e-9 * (probabilities @ abs(scores))).all()
    covariance = scores.T @ (probabilities[:, None] * scores)
    np.testing.assert_allclose(compute_fisher(distribution, z), covariance, 1e-8)


@given(scalar_betas, scalar_outputs)
def test_mode_maximizes_log_prob(distribution, z):
    repeated_z, actions, _ = build_quadrature(distribution, z)
    max_log_prob = distribution.log_prob(repeated_z, actions).max()
    assert distribution.log_prob(z, distribution.mode(z)) >= max_log_prob - 1e-11


@given(vector_betas, rngs)
def test_gradients_match_finite_differences(distribution, rng):
    old, z = 3 * rng.normal(size=(2, 1, distribution.size))
    actions = distribution.sample(old, rng)
    for gradient, function in [
        (distribution.score(z, actions), lambda x: distribution.log_prob(x[None], actions)),
        (distribution.kl_gradient(old, z), lambda x: distribution.kl(old, x[None])),
        (distribution.entropy_gradient(z), lambda x: distribution.entropy(x[None])),
    ]:
        assert_derivative(gradient, function, z[0])


@given(vector_betas, rngs)
def test_fisher_is_hessian_of_kl(distribution, rng):
    z = 3 * rng.normal(size=(1, distribution.size))
    fisher = compute_fisher(distribution, z)
    assert_derivative(fisher, lambda x: distribution.kl_gradient(z, x[None])[0], z[0])


@given(vector_betas, rngs)
def test_root_operator_rmatvec_is_transpose_of_root(distribution, rng):
    z, dz = 3 * rng.normal(size=(2, 5, distribution.size))
    expected = np.einsum("nkr,nk->nr", distribution.fisher_root(z), dz)
    assert_close(distribution.build_root_operator(z).rmatvec(dz), expected)


@pytest.mark.parametrize("z", [[-30, -30], [0, 0], [5, -3], [40, 90]])
def test_samples_match_cumulative_distribution(z):
    distribution, z, sample_count = npgrad.Beta(-2, 3), np.array([z], float), 20_000
    _, actions, probabilities = build_quadrature(distribution, z)
    samples = distribution.sample(np.repeat(z, sample_count, axis=0), np.random.default_rng(0))
    empirical = np.searchsorted(np.sort(samples[:, 0]), actions[:, 0]) / sample_count
    expected = probabilities.cumsum() - probabilities / 2
    assert abs(empirical - expected).max() < 2 / math.sqrt(sample_count)  # Kolmogorov, p = 0.0007


def test_constant_entry_has_no_outputs_and_does_not_change_log_prob():
    distribution, reference = npgrad.Beta([0, 5, -1], [9, 5, 1]), npgrad.Beta([0, -1], [9, 1])
    rng = np.random.default_rng(0)
    z = rng.normal(size=(6, 4))
    actions = distribution.sample(z, rng)
    assert distribution.size == 4
    assert (actions[:, 1] == 5).all()
    assert_close(distribution.log_prob(z, actions), reference.log_prob(z, actions[:, [0, 2]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bounds", [(0, 1), (-0.1, 0.3), (1000, 1001)])
def test_extreme_outputs_and_actions_at_bounds_give_finite_values(bounds, dtype):
    distribution, values = npgrad.Beta(*bounds), [-1e30, -1000, -40, 0, 40, 1e4, 1e9, 1e18]
    z = np.array([[first, second] for first in values for second in values], dtype)
    results = [distribution.kl(z, z[::-1]), distribution.kl_gradient(z, z[::-1])]
    results += [distribution.entropy(z), distribution.entropy_gradient(z)]
    results.append(distribution.fisher_root(z))
    at_bounds = [np.full((len(z), 1), bound, dtype) for bound in bounds]
    samples = distribution.sample(z, np.random.default_rng(0))
    for actions in [*at_bounds, samples, distribution.mode(z)]:
        distribution.validate_actions(actions, len(z))
        results += [actions, distribution.log_prob(z, actions), distribution.score(z, actions)]
    for result in results:
        assert np.isfinite(result).all()
        assert result.dtype == dtype


def test_float32_kl_is_accurate_for_large_concentrations():
    distribution, z = npgrad.Beta(0, 1), np.array([[3000, 2000]], np.float32)
    step = np.array([1, -1], np.float32)
    expected = 0.5 * step @ compute_fisher(distribution, z.astype(float)) @ step
    assert distribution.kl(z, z + step) == pytest.approx(expected, rel=1e-3)


@given(vector_betas, rngs, st.sampled_from([0, 1e-16, 1e-12, 1e-8]))
def test_kl_is_nonnegative_and_zero_for_equal_outputs(distribution, rng, distance):
    z = 30 * rng.normal(size=(50, distribution.size))
    kl = distribution.kl(z, z + distance * rng.normal(size=z.shape))
    assert (kl >= 0).all()
    assert distance or not kl.any()


@pytest.mark.parametrize(
    ("low", "high", "message"),
    [
        (0, np.inf, "must be finite"),
        (np.nan, 1, "must be finite"),
        (None, 1, "must be finite"),
        ([[0, 0]], 1, "scalars or vectors"),
        ([0, 0], [1, 1, 1], "same shape"),
        ("low", 1, "must be numbers"),
        ([0, 2], 1, "low ≤ high in every entry"),
        (1, 1, "low < high in one"),
        ([], [], "low < high in one"),
    ],
)
def test_invalid_bounds_raise_input_error(low, high, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.Beta(low, high)


def test_action_outside_bounds_raises_input_error():
    policy = npgrad.Policy([npgrad.Dense(1, 4)], npgrad.Beta([0, -2], [1, 2]))
    with pytest.raises(npgrad.InputError, match=r"actions\[0, 1\] is 2.5, .* \[-2, 2\]"):
        policy.log_prob(np.zeros(policy.size), np.zeros((1, 1)), np.array([[0.5, 2.5]]))
