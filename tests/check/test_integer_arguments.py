"""Integer arguments are passed unchanged, unless the derivative has a value for them."""

import numpy as np
import pytest

import npgrad
from npgrad import check_backward, check_gradient, check_hessian, check_jacobian

Z, LABELS = np.random.default_rng(0).normal(size=(4, 3)), np.array([0, 2, 1, 2])


def compute_loss(z, labels):
    return np.log(np.exp(z).sum(axis=1)).sum() - z[np.arange(len(z)), labels].sum()


def compute_gradient(z, labels):
    return np.exp(z) / np.exp(z).sum(axis=1, keepdims=True) - np.eye(3)[labels]


@pytest.mark.parametrize("labels", [LABELS, LABELS.tolist(), LABELS.astype(np.uint8)])
@pytest.mark.parametrize("placeholder", [None, 0 * LABELS, np.zeros(4, [("float0", "V")])])
def test_class_labels_are_not_differentiated(labels, placeholder):
    gradient = compute_gradient(Z, labels)
    report = check_gradient(compute_loss, (gradient, placeholder), (Z, labels))
    assert [(row.name, row.verdict) for row in report.rows] == [("z", "pass")]
    assert "not differentiated: labels" in repr(report)
    assert check_gradient(compute_loss, (2 * gradient, placeholder), (Z, labels)).verdict == "fail"


@pytest.mark.parametrize("constant", [(3, 4), 2, True, "mean", None, {"stride": 1, "mode": "same"}])
def test_constant_keeps_its_type_and_value(constant):
    received = []

    def f(z, option):
        received.append(option)
        return np.sin(z).sum()

    assert check_gradient(f, lambda z, option: (np.cos(z), None), (Z, constant))
    assert {repr(option) for option in received} == {repr(constant)}


def test_constant_is_copied_for_each_call():
    def f(z, labels):
        labels -= 1
        return compute_loss(z, labels)

    labels = LABELS + 1
    assert check_gradient(f, (compute_gradient(Z, LABELS), None), (Z, labels))
    np.testing.assert_array_equal(labels, LABELS + 1)


def test_every_check_accepts_integer_arguments():
    x, gradient, mask = (Z, LABELS), compute_gradient(Z, LABELS), Z > 0
    assert check_backward(
        lambda z, shape: z.reshape(shape),
        lambda z, shape, dy: (dy.reshape(z.shape), None),
        (Z, (2, 6)),
    )
    assert check_jacobian(
        lambda p: p["z"][p["i"]], {"i": None, "z": np.eye(3)[LABELS]}, {"i": LABELS, "z": Z[0]}
    )
    assert check_gradient(lambda *x: (compute_loss(*x), (compute_gradient(*x), None)), True, x)
    assert npgrad.taylor_test(compute_loss, (gradient, None), x)
    for hessian in (np.diag(2.0 * mask.ravel()), lambda v, mask: (2 * mask * v, None)):
        assert check_hessian(lambda z, mask: (mask * z**2).sum(), hessian, (Z, mask))
    value, error = npgrad.numerical_gradient(compute_loss, x)
    np.testing.assert_allclose(value[0], gradient, atol=1e-10)
    assert (value[1], error[1]) == (None, None)


def test_integer_argument_with_a_derivative_is_checked():
    def f(z, scale, labels):
        return scale * compute_loss(z, labels)

    x, gradient = (Z, 2, LABELS), 2 * compute_gradient(Z, LABELS)
    assert check_gradient(f, (gradient, compute_loss(Z, LABELS), None), x)
    assert [row.name for row in check_gradient(f, (gradient, 0, None), x).failures] == ["scale"]
    assert npgrad.numerical_gradient(f, x).value[1] == pytest.approx(compute_loss(Z, LABELS))
    for hessian in ([[0, 1], [1, 0]], lambda u, v: (v, u)):
        assert check_hessian(lambda a, b: a * b, hessian, (0.5, 2))


@pytest.mark.parametrize("f", [lambda a, b: a @ b**-1, lambda a, b: a @ (1 / b)])
def test_integer_argument_is_converted_if_f_or_the_derivative_requires_floats(f):
    assert check_gradient(f, lambda a, b: (1 / b, -a * b**-2), (Z[0], np.arange(1, 4)))


def test_first_argument_is_converted_if_all_are_integers():
    assert check_gradient(lambda x: x @ x, [2, 4], [1, 2])
    assert check_gradient(lambda x, i: x[i] ** 2, ([0, 4], None), (np.array([1, 2]), 1))


def test_none_is_rejected_as_the_derivative_of_a_float_argument():
    with pytest.raises(npgrad.InputError, match=r"block 'b'.*NoneType"):
        check_gradient(lambda a, b: a * b, (3.0, None), (2.0, 3.0))


def test_error_in_f_is_raised_for_the_unchanged_arguments():
    with pytest.raises(IndexError, match="out of bounds"):
        check_gradient(compute_loss, (Z, None), (Z, LABELS + 5))
