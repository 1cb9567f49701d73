"""Layers and distributions written outside the package."""

import numpy as np
import pytest

import npgrad
from npgrad.check import check_distribution, check_layer, check_policy


class Gain(npgrad.Layer):
    def shapes(self):
        return {"log_gain": (3,)}

    def forward(self, params, x):
        return np.exp(params["log_gain"]) * x

    def backward(self, params, kept, dy):
        return np.exp(params["log_gain"]) * dy

    tangent = backward

    def block_backward(self, params, kept, dy):
        return {"log_gain": (self.forward(params, kept) * dy,)}

    def block_tangent(self, params, kept, dparams):
        return self.forward(params, kept) * dparams["log_gain"]


class Laplace(npgrad.Distribution):
    """One action with density exp(−|a − μ| / b) / 2b, for z = [μ, log b]."""

    size, action_shape = 2, (1,)

    def sample(self, z, rng):
        return rng.laplace(z[:, :1], np.exp(z[:, 1:]))

    def mode(self, z):
        return z[:, :1]

    def log_prob(self, z, actions):
        return -abs(actions[:, 0] - z[:, 0]) / np.exp(z[:, 1]) - z[:, 1] - np.log(2)

    def score(self, z, actions):
        gap, b = actions[:, 0] - z[:, 0], np.exp(z[:, 1])
        return np.column_stack([np.sign(gap) / b, abs(gap) / b - 1])

    def kl(self, z_old, z_new):
        gap, old, new = abs(z_old[:, 0] - z_new[:, 0]), np.exp(z_old[:, 1]), np.exp(z_new[:, 1])
        return np.log(new / old) + (gap + old * np.exp(-gap / old)) / new - 1

    def entropy(self, z):
        return 1 + np.log(2) + z[:, 1]

    def fisher_root(self, z):
        return np.column_stack([np.exp(-z[:, 1]), np.ones(len(z))])


def create_variant(base, **methods):
    return type(base.__name__, (base,), methods)()


def test_custom_layer_and_distribution_pass_and_train():
    policy = npgrad.Policy([npgrad.Dense(3, 3), Gain(), npgrad.Dense(3, 2, gain=0.01)], Laplace())
    report = check_policy(policy)
    assert report, report
    run = npgrad.train("Pendulum-v1", policy=policy, steps=3000, batch_steps=500)
    assert policy.blocks(run.theta)["gain0.log_gain"].all()
    assert (run.history["kl"] <= run.history["kl_limit"]).all()


def scale_in_place(self, params, kept, dy):
    dy *= np.exp(params["log_gain"])
    return dy


@pytest.mark.parametrize(
    ("rule", "method", "cause"),
    [
        # Correct only at 0.
        ("backward", lambda self, params, kept, dy: dy, "missing or extra term"),
        ("backward", scale_in_place, "changes its arguments"),
        ("backward", lambda self, params, kept, dy: dy.T, "wrong shape"),
        ("tangent", npgrad.Layer.tangent, "raises NotImplementedError"),
        ("forward", lambda self, params, x: x - x.mean(axis=0), "depends on the other rows"),
        ("block_backward", lambda self, params, kept, dy: {"log_gain": dy}, "needs a tuple"),
    ],
)
def test_check_layer_names_the_faulty_rule(rule, method, cause):
    report = check_layer(create_variant(Gain, **{rule: method}), 3)
    assert cause in {row.name: row.cause for row in report.failures}[f"gain: {rule}"]


def test_check_layer_detects_swapped_factors():
    class Swapped(npgrad.Dense):
        def block_backward(self, params, kept, dy):
            return {"weight": (dy, kept), "bias": (dy,)}

    assert "must not depend on dy" in check_layer(Swapped(3, 3)).failures[0].cause


@pytest.mark.parametrize(
    ("rule", "method", "row"),
    [
        ("sample", lambda self, z, rng: rng.normal(z[:, :1], np.exp(z[:, 1:])), "sample"),
        ("entropy", lambda self, z: 1 + z[:, 1], "entropy"),
        ("fisher_root", lambda self, z: Laplace().fisher_root(z) ** 2, "fisher_root = Hessian"),
        ("kl", lambda self, old, new: Laplace().kl(old, new) + 1e-6, "kl with itself"),
    ],
)
def test_check_distribution_names_the_faulty_method(rule, method, row):
    report = check_distribution(create_variant(Laplace, **{rule: method}))
    assert any(failure.name.startswith(f"laplace: {row}") for failure in report.failures)


def test_constant_entropy_passes():
    class UnitGaussian(npgrad.Gaussian):
        def _split_outputs(self, z):
            return z[:, :1], np.zeros((len(z), 1))

        def _join_derivatives(self, z, d_mean, d_log_std):
            return np.hstack([d_mean, 0 * d_log_std])

    assert np.ptp(UnitGaussian(1).entropy(np.eye(2))) == 0
    report = check_distribution(UnitGaussian(1))
    assert report, report


def test_wide_float32_relu_policy_passes_at_initialization():
    policy = npgrad.Policy(npgrad.mlp(8, (64, 64), 1, npgrad.ReLU), npgrad.Bernoulli())
    report = check_policy(policy, policy.init(np.random.default_rng(0), np.float32))
    assert report, report


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check_layer(Gain), "instance"),
        (lambda: check_layer(Gain()), "no input width"),
        (lambda: check_layer(Gain(), np.ones(3)), "shape"),
        (lambda: check_distribution(Laplace(), np.ones((2, 3))), "shape"),
        (lambda: check_policy(npgrad.Policy([Gain()], npgrad.Categorical(3))), "pass obs"),
    ],
)
def test_component_checks_reject_invalid_input(call, message):
    with pytest.raises(npgrad.InputError, match=message):
        call()
