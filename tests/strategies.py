"""Random policies at random points, and reference finite differences."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import npgrad

SMOOTH_ACTIVATIONS = [npgrad.Tanh, npgrad.Sigmoid, npgrad.Softplus]
DISTRIBUTIONS = [
    npgrad.Categorical(2),
    npgrad.Categorical(4),
    npgrad.MultiCategorical([2, 1, 3]),
    npgrad.Bernoulli(),
    npgrad.Bernoulli(3),
    npgrad.Gaussian(1),
    npgrad.Gaussian(2),
    npgrad.Product([npgrad.Categorical(3), npgrad.Gaussian(1)]),
    npgrad.Product(
        [npgrad.Gaussian(1), npgrad.Product([npgrad.Bernoulli(), npgrad.Categorical(2)])]
    ),
]
seeds = st.integers(0, 2**32 - 1)
rngs = seeds.map(np.random.default_rng)


class Case(NamedTuple):
    policy: npgrad.Policy
    theta: np.ndarray
    batch: npgrad.Batch
    rng: np.random.Generator

    @property
    def fisher(self):
        return npgrad.Fisher(self.policy, self.theta, self.batch.obs, self.batch.weights)


def sample_case(policy, rng, states=12, scale=1.0, weighted=False):
    theta = 0.5 * rng.standard_normal(policy.size)
    obs = scale * rng.standard_normal((states, policy.network.inputs))
    weights = rng.dirichlet(np.ones(states)) if weighted else None
    actions = policy.sample(theta, obs, rng)
    return Case(
        policy, theta, npgrad.Batch(obs, actions, rng.standard_normal(states), weights), rng
    )


def sample_softmax_case(seed=0, hidden=(5,), states=40):
    policy = npgrad.Policy(npgrad.mlp(3, hidden, 3), npgrad.Categorical(3))
    return sample_case(policy, np.random.default_rng(seed), states)


@st.composite
def cases(draw, activations=SMOOTH_ACTIVATIONS, min_states=1, max_depth=2):
    distribution = draw(st.sampled_from(DISTRIBUTIONS))
    has_log_std_layer = isinstance(distribution, npgrad.Gaussian) and draw(st.booleans())
    outputs = distribution.size // 2 if has_log_std_layer else distribution.size
    hidden = draw(st.lists(st.integers(1, 4), max_size=max_depth))
    layers = npgrad.mlp(
        draw(st.integers(1, 4)),
        hidden,
        outputs,
        draw(st.sampled_from(activations)),
        bias=draw(st.booleans()),
        # With fewer than three entries, a LayerNorm is nearly a step function.
        layer_norm=min(hidden, default=0) > 2 and draw(st.booleans()),
    )
    policy = npgrad.Policy(layers + [npgrad.LogStd(outputs)] * has_log_std_layer, distribution)
    states, scale = draw(st.integers(min_states, 12)), draw(st.sampled_from([0.01, 1.0, 2.0]))
    return sample_case(policy, draw(rngs), states, scale, draw(st.booleans()))


def jacobian(f, x):
    """Return ∂f/∂x, (…, P), by a seven-point stencil that is independent of npgrad."""
    h = 1e-4
    steps = h * np.eye(len(x))
    weights = {1: 45, 2: -9, 3: 1}
    differences = [
        sum(w * (f(x + k * s) - f(x - k * s)) for k, w in weights.items()) for s in steps
    ]
    return np.stack(differences, axis=-1) / (60 * h)


def assert_derivative(actual, f, x):
    """Assert that `actual` is ∂f/∂x. The stencil's rounding error is about 1e-11 · |f|."""
    expected = jacobian(f, x)
    tolerance = 1e-6 * np.abs(expected).max() + 1e-10 * max(np.abs(f(x)).max(), 1)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, 0, tolerance)


def assert_close(actual, expected, tolerance=1e-10):
    """Assert that |actual − expected| ≤ tolerance · max|expected| + 1e-15 in every entry."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max() + 1e-15)
