"""The checker on functions from applications, and on each supported argument structure."""

from collections import Counter, namedtuple

import numpy as np
import pytest

import npgrad
from npgrad import check_gradient, check_jacobian, numerical_gradient, taylor_test
from npgrad.plots.style import import_pyplot
from scripts.bench.real_functions import generate_cases

W, B = np.random.default_rng(0).normal(size=(2, 2, 3))


@pytest.mark.slow
def test_real_function_collection_has_no_wrong_verdict():
    counts = Counter(
        (c.expected, check_gradient(c.f, c.gradient, c.x).verdict) for c in generate_cases(0)
    )
    assert counts["pass", "fail"] == counts["fail", "pass"] == 0
    assert counts["pass", "pass"] + counts["fail", "fail"] >= 0.9 * counts.total()


def solve_by_bisection(a, low=0.0, high=4.0):
    while high - low > 1e-8:
        middle = (low + high) / 2
        if middle**3 + middle == a:
            return middle
        low, high = (middle, high) if middle**3 + middle < a else (low, middle)
    return (low + high) / 2


@pytest.mark.parametrize("high", [2.0, 4.0, 10.0])
def test_quantized_function_has_the_derivative_of_its_limit(high):
    def f(a):
        return solve_by_bisection(a, high=high)

    assert check_gradient(f, 1 / (3 * solve_by_bisection(2.5) ** 2 + 1), 2.5)
    assert check_gradient(f, 0.0, 2.5).verdict == "fail"
    assert not taylor_test(f, 0.0, 2.5)


def test_wrong_small_entry_fails_beside_a_large_one():
    assert check_gradient(lambda x: np.sum(x**4), [4e6, -4], [100, 1]).failures[0].index == (1,)
    assert check_gradient(np.sum, [1e-300, 0], [1, 1]).verdict == "fail"
    assert check_gradient(np.sum, [1, 1], [1e-300, 0]).verdict != "fail"


def test_f_receives_each_array_in_its_dtype():
    def f(p):
        assert (p["single"].dtype, p["integer"].dtype) == (np.float32, np.float64)
        return np.sin(p["single"]).sum() + np.sin(p["integer"]).sum()

    x = {"single": W.astype("f4"), "integer": np.arange(3)}
    assert check_gradient(f, {name: np.cos(block) for name, block in x.items()}, x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_stated_resolution_is_detected_within_the_call_budget(dtype):
    calls, x = [], np.random.default_rng(1).normal(size=30).astype(dtype)
    report = check_gradient(lambda x: calls.append(0) or np.sin(x).sum(), np.cos, x)
    assert report
    assert f"{report.resolution:.1e}" in str(report)
    assert len(calls) < 25 * len(x)
    for unit in np.eye(30)[:5]:
        wrong = np.cos(x) + 1.01 * report.resolution * unit
        assert not check_gradient(lambda x: np.sin(x).sum(), wrong.astype(dtype), x)


def test_rows_are_named_after_the_parameters_of_f():
    def f(weights, bias):
        return (weights**2 * bias).sum()

    report = check_gradient(f, lambda weights, bias: (2 * weights * bias, weights), (W, B))
    assert [(row.name, row.verdict) for row in report.rows] == [
        ("weights", "pass"),
        ("bias", "fail"),
    ]
    assert check_gradient(lambda a, b: a * b, (3, 2), (2, 3))
    assert check_gradient(np.prod, (3, 2), (2, 3))  # a tuple of scalars is one array
    assert "tuple of 2" in check_gradient(f, W, (W, B)).rows[0].cause


def test_check_gradient_accepts_nested_containers():
    Pair = namedtuple("Pair", "w b")
    x = {"layers": [Pair(W, B[0]), {"w": B}], "layers[1]": {"w": 2.0}}

    def f(p):
        first, second = p["layers"]
        return (first.w * first.b).sum() + np.sin(second["w"]).sum() * p["layers[1]"]["w"]

    value, _ = numerical_gradient(f, x)
    assert value["layers"][0].b == pytest.approx(W.sum(axis=0))
    assert check_gradient(f, value, x)
    value["layers"][1]["w"] *= -1
    assert [row.name for row in check_gradient(f, value, x).failures] == ["layers[1].w"]


def test_f_may_return_value_and_derivative():
    assert check_gradient(lambda x: (np.sin(x).sum(), np.cos(x)), True, W)
    assert not check_gradient(lambda x: (np.sin(x).sum(), np.sin(x)), True, W)
    assert check_jacobian(lambda x: (W @ x, W), True, B[0])
    with pytest.raises(npgrad.InputError, match="must return"):
        check_gradient(np.sum, True, W)


def test_solvers_accept_a_matvec_function():
    A = W.T @ W + np.eye(3)
    for solution in (npgrad.conjugate_gradient(A.dot, B[0]), npgrad.solve(A.dot, B[0], damping=0)):
        assert solution.x == pytest.approx(np.linalg.solve(A, B[0]))
    with pytest.raises(npgrad.InputError, match="only cg"):
        npgrad.solve(A.dot, B[0], "cholesky")


def test_taylor_plot_shows_the_remainders():
    ax = npgrad.plot_check(taylor_test(lambda x: x @ x, 2 * B[0], B[0]))
    steps, remainders = ax.lines[0].get_data()
    import_pyplot().close(ax.figure)
    assert np.ptp(remainders[-5:] / steps[-5:] ** 2) < 1e-9
