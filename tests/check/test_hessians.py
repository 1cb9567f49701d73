"""`check_hessian` on a Fisher-vector product, with common implementation faults."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad import check_hessian

rng = np.random.default_rng(0)
POLICY = npgrad.Policy(npgrad.mlp(3, (4,), 3), npgrad.Categorical(3))
THETA, OBS = rng.normal(size=POLICY.size), rng.normal(size=(32, 3))
F = npgrad.Fisher(POLICY, THETA, OBS).dense()
LAST_BLOCK_MASK = np.arange(POLICY.size) >= POLICY.size - 3


def mean_kl(blocks):
    return POLICY.kl(THETA, np.concatenate([b.ravel() for b in blocks.values()]), OBS).mean()


def check(product):
    def multiply_blocks(v):
        return POLICY.blocks(product(np.concatenate([block.ravel() for block in v.values()])))

    return check_hessian(mean_kl, multiply_blocks, POLICY.blocks(THETA))


def test_correct_hessian_passes_as_matrix_or_product():
    for hessian in (F, F.tolist(), npgrad.Fisher(POLICY, THETA, OBS)):
        report = check_hessian(mean_kl, hessian, POLICY.blocks(THETA))
        assert report, report
        assert report.resolution < 1e-4, report
    assert check(F.dot)


@pytest.mark.parametrize(
    ("product", "row", "cause"),
    [
        (lambda v: F @ v + 0.1 * v, "dense0.weight", "damping left in: it is H + λI with λ = 0.1"),
        (lambda v: F @ v + 1e-4 * v, "dense0.weight", "λ = 0.0001"),
        (lambda v: 32 * F @ v, "dense0.weight", "32 times the true value; a sum for a mean"),
        (lambda v: 32 * F @ v + 0.01 * v, "dense0.weight", "32 H + λI with λ = 0.01"),
        (lambda v: -F @ v, "dense0.weight", "sign"),
        (lambda v: np.triu(F) @ v, "symmetric", "not symmetric"),
        (lambda v: F @ np.tanh(v), "linear", "not linear"),
        (lambda v: F @ v + LAST_BLOCK_MASK * (F @ (LAST_BLOCK_MASK * v)), "dense1.bias", "2 times"),
        (
            lambda v: F * (LAST_BLOCK_MASK[:, None] == LAST_BLOCK_MASK) @ v,
            "dense0.weight with dense1.bias",
            "couple",
        ),
        (lambda v: np.nan * v, "linear", "NaN"),
    ],
)
def test_hessian_failure_names_the_cause_and_block(product, row, cause):
    first = check(product).failures[0]
    assert (first.name, cause in first.cause) == (row, True), first


@given(st.integers(0, 2**32), st.floats(-6, 6), st.sampled_from(["f4", "f8"]))
def test_indefinite_hessian_is_checked_in_any_units(seed, power, dtype):
    x, unit = np.random.default_rng(seed).normal(size=4), 10**power
    point = (x * unit).astype(dtype)
    H = np.diag(-np.sin(point / unit) / unit**2)

    def f(z):
        return np.sin(z / unit).sum()

    assert check_hessian(f, H, point).verdict in ["pass", *["inconclusive"] * (dtype == "f4")]
    assert not check_hessian(f, 1.05 * H, point)


def test_hessian_passes_linear_blocks_but_not_nondifferentiable_points():
    x = np.array([0.5, -1.0]), np.array([2.0, 3.0])
    assert check_hessian(lambda a, b: a @ a + a @ b, lambda u, v: (2 * u + v, u), x)
    assert (
        check_hessian(lambda x: abs(x - 1) + x * x, 2.0 * np.ones((1, 1)), 1.0).verdict
        == "inconclusive"
    )


@pytest.mark.parametrize("curvature", [0, 1, 2])
def test_discontinuous_second_derivative_is_inconclusive(curvature):
    report = check_hessian(lambda x: np.square(x.clip(0)).sum(), curvature * np.eye(3), np.zeros(3))
    assert report.verdict == "inconclusive"


def test_hessian_check_handles_bilinear_and_quadratic_functions():
    x = np.array([0.5, -1.0, 2.0])
    assert check_hessian(lambda a, b: a @ b, lambda u, v: (v, u), (x, x + 1))
    assert "sign" in check_hessian(lambda x: x @ x / 2, -np.eye(3), x).failures[0].cause
