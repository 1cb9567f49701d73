"""`check_backward` on NumPy layers and on tensor functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npgrad import InputError, check_backward, check_gradient
from tests.tensor import Tensor

rng = np.random.default_rng(0)
X, W, B = rng.normal(size=(2, 3)), rng.normal(size=(3, 4)), rng.normal(size=4)


def affine(x, w, b):
    return x @ w + b


def affine_backward(x, w, b, dy):
    return dy @ w.T, x.T @ dy, dy.sum(axis=0)


def test_backward_accepts_separate_or_tuple_arguments():
    assert check_backward(affine, affine_backward, (X, W, B))
    assert check_backward(affine, lambda x, dy: affine_backward(*x, dy), (X, W, B))


def test_backward_failure_names_the_block():
    def backward(x, w, b, dy):
        return dy @ w.T, x.T @ dy, dy.mean(axis=0)

    (row,) = check_backward(affine, backward, (X, W, B)).failures
    assert (row.name, row.cause) == ("b", "a constant factor: 1/2 of the true value")


@pytest.mark.slow
@given(st.integers(0, 2**32), st.sampled_from(["f4", "f8"]))
def test_backward_localizes_a_wrong_jacobian_entry(seed, dtype):
    rng = np.random.default_rng(seed)
    A, x = rng.normal(size=(4, 3)).astype(dtype), rng.normal(size=3).astype(dtype)
    wrong, column = A.copy(), rng.integers(3)
    wrong[rng.integers(4), column] += 0.5
    assert check_backward(A.dot, lambda x, dy: dy @ A, x, seed=seed).verdict != "fail"
    assert check_backward(A.dot, lambda x, dy: dy @ wrong, x).failures[0].index == (column,)


def test_backward_that_ignores_dy_fails():
    assert check_backward(np.sin, lambda x, dy: np.cos(x), X).verdict == "fail"


def test_backward_supports_pytree_outputs_caches_and_mutated_dy():
    cache = {}

    def f(x):
        cache["h"] = np.tanh(x)
        return {"h": cache["h"], "total": x.sum()}

    def backward(x, dy):
        dy["h"] *= 1 - cache.pop("h") ** 2
        return dy["h"] + dy["total"]

    assert check_backward(f, backward, X)


def test_backward_rejects_invalid_input():
    assert "wrong shape" in check_backward(np.sin, lambda x, dy: dy.T, X).rows[0].cause
    with pytest.raises(InputError, match="must be functions"):
        check_backward(np.sin, X, X)
    with pytest.raises(InputError, match=r"f\(x\) must be .*real numbers"):
        check_backward(lambda x: None, np.multiply, X)


def test_check_passes_arrays_or_tensors_as_each_function_requires():
    def f(x):
        return Tensor(np.sin(x.values).sum())

    assert check_gradient(f, np.cos, Tensor(B))
    assert not check_gradient(f, Tensor(np.sin(B)), Tensor(B))
    assert check_backward(f, lambda x, dy: Tensor(dy.values * np.cos(x.values)), Tensor(B))


def square_in_place(x):
    return x.mul_(x.values)


def test_in_place_tensor_function_is_checked_at_the_original_x():
    x = Tensor(B.copy())
    assert check_backward(square_in_place, lambda x, dy: 2 * x * dy, x)
    assert check_backward(square_in_place, lambda x, dy: 2 * x.values * dy.values, x)
    assert check_backward(square_in_place, lambda x, dy: x * dy, x).verdict == "fail"
    assert check_gradient(lambda p: square_in_place(p["w"]).values.sum(), {"w": 2 * B}, {"w": x})
    np.testing.assert_array_equal(x.values, B)


def test_in_place_tensor_function_that_preserves_x_allows_autograd_in_backward():
    def backward(x, dy):
        assert x.requires_grad
        return dy

    assert check_backward(lambda x: x.mul_(1.0), backward, Tensor(B))


def test_in_place_numpy_function_does_not_corrupt_the_argument_of_backward():
    report = check_backward(lambda x: np.square(x, out=x), lambda x, dy: 2 * x * dy, B)
    assert (report.verdict, report.rows[0].cause) == (
        "inconclusive",
        "f changes its input in place",
    )


def test_function_that_rejects_every_tensor_format_raises_input_error():
    def f(x):
        assert x.requires_grad
        return square_in_place(x)

    with pytest.raises(InputError, match=r"(?s)x\.clone\(\).*in-place operation"):
        check_backward(f, np.multiply, Tensor(B))
