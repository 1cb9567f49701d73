import numpy as np
import pytest
from hypothesis import given

import npgrad
from npgrad.nn.adam import iterate_minibatches
from npgrad.nn.fold import InputChange, fold_input_change
from tests.strategies import SMOOTH_ACTIVATIONS, assert_close, assert_derivative, cases, rngs


@given(cases())
def test_backward_matches_finite_differences(case):
    network, obs = case.policy.network, case.batch.obs
    trace = network.trace(case.theta, obs)
    u = case.rng.standard_normal(trace.outputs.shape)

    def compute_sample_losses(theta):
        return (u * network.forward(theta, obs)).sum(axis=1)

    def compute_loss_from_inputs(x):
        return (u * network.forward(case.theta, x.reshape(obs.shape))).sum()

    assert_derivative(trace.sample_gradients(u), compute_sample_losses, case.theta)
    assert_derivative(
        trace.gradient(u), lambda theta: compute_sample_losses(theta).sum(), case.theta
    )
    assert_derivative(trace.input_gradient(u).ravel(), compute_loss_from_inputs, obs.ravel())


@given(cases())
def test_tangent_matches_finite_differences(case):
    network, obs, v = case.policy.network, case.batch.obs, case.rng.normal(size=len(case.theta))
    tangent = network.trace(case.theta, obs).tangent(v)
    assert_derivative(
        tangent[..., None], lambda t: network.forward(case.theta + t * v, obs), np.zeros(1)
    )


@given(cases([*SMOOTH_ACTIVATIONS, npgrad.ReLU]))
def test_backward_is_transpose_of_tangent(case):
    trace = case.policy.trace(case.theta, case.batch.obs)
    u, v = case.rng.normal(size=trace.outputs.shape), case.rng.normal(size=len(case.theta))
    terms = u * trace.tangent(v)
    assert abs(terms.sum() - trace.gradient(u) @ v) <= 1e-12 * (1 + np.abs(terms).sum())


def test_relu_zeroes_output_and_gradient_for_nonpositive_input():
    x, dy = np.array([[-2.0, 0.0, 3.0]]), np.array([[5.0, 6.0, 7.0]])
    relu = npgrad.ReLU()
    y = relu.forward({}, x)
    assert y.tolist() == [[0, 0, 3]]
    assert relu.backward({}, relu.keep({}, x, y), dy).tolist() == [[0, 0, 7]]


def test_blocks_are_named_views_in_order():
    network = npgrad.Network([*npgrad.mlp(2, [3], 1, layer_norm=True), npgrad.LogStd(1)])
    theta = np.arange(float(network.size))
    blocks = network.blocks(theta)
    assert {name: block.shape for name, block in blocks.items()} == {
        "dense0.weight": (2, 3),
        "dense0.bias": (3,),
        "layernorm0.gain": (3,),
        "layernorm0.bias": (3,),
        "dense1.weight": (3, 1),
        "dense1.bias": (1,),
        "log_std": (1,),
    }
    assert np.array_equal(np.concatenate([block.ravel() for block in blocks.values()]), theta)
    assert all(np.shares_memory(block, theta) for block in blocks.values())


@given(rngs)
def test_fold_preserves_network_outputs(rng):
    network = npgrad.Network(npgrad.mlp(3, [4], 2, last_gain=1))
    theta, x = rng.normal(size=network.size), rng.normal(size=(5, 3))
    change = InputChange(rng.uniform(0.1, 10, 3), rng.normal(size=3))
    assert_close(
        network.forward(
            fold_input_change(network, theta, change), (x - change.shift) / change.scale
        ),
        network.forward(theta, x),
    )


def test_adam_step_equals_learning_rate_for_constant_gradient():
    theta, g = np.zeros(3), np.array([1e3, -2.0, 0.5])
    state = npgrad.adam_init(theta)
    for _ in range(5):
        theta, state = npgrad.adam_step(theta, g, state, rate=0.1)
    assert_close(theta, 0.5 * np.sign(g), 1e-7)


def test_adam_second_step_matches_closed_form():
    theta, state = npgrad.adam_step(np.zeros(1), np.ones(1), npgrad.adam_init(np.zeros(1)), 1)
    step = npgrad.adam_step(theta, np.array([3.0]), state, 1)[0] - theta
    mean, square = (0.9 * 1 + 3) / 1.9, (0.999 * 1 + 9) / 1.999
    assert step[0] == pytest.approx(mean / square**0.5)


def test_minibatches_partition_samples_into_equal_sizes():
    batches = list(iterate_minibatches(9, 4, 1, np.random.default_rng(0)))
    assert sorted(np.concatenate(batches)) == list(range(9))
    assert [len(indices) for indices in batches] == [3, 3, 3]


@pytest.mark.parametrize(("row_count", "batch_size"), [(1, 1), (1, 3), (3, 3)])
def test_bind_matches_closed_form_for_each_row_count(row_count, batch_size):
    rng = np.random.default_rng(0)
    network = npgrad.Network(npgrad.mlp(2, [3], 3))
    theta, x = rng.normal(size=network.size), rng.normal(size=(batch_size, 2))
    W0, b0, W1, b1 = network.blocks(theta).values()
    assert_close(network.bind(theta, row_count)(x), np.tanh(x @ W0 + b0) @ W1 + b1)
