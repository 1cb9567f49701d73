import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npgrad.base.errors import InputError
from npgrad.check import check_gradient, check_jacobian, numerical_gradient
from scripts.bench.collection import generate_cases

X = np.random.default_rng(0).normal(size=6)
A = np.random.default_rng(1).normal(size=(3, 3))

seeds = st.integers(0, 2**32)
units = st.floats(-9, 9).map(lambda power: 10**power)


def sum_sines(x):
    return np.sin(x).sum()


@pytest.mark.slow
def test_hard_function_collection_has_no_wrong_verdict():
    counts = Counter(
        (c.expected, check_gradient(c.f, c.gradient, c.x).verdict) for c in generate_cases(0)
    )
    assert counts["pass", "fail"] == counts["fail", "pass"] == 0
    assert counts["inconclusive", "pass"] == counts["inconclusive", "fail"] == 0
    assert counts["inconclusive", "inconclusive"] > 0
    inconclusive_count = counts["pass", "inconclusive"] + counts["fail", "inconclusive"]
    assert inconclusive_count <= 0.02 * (counts["pass", "pass"] + counts["fail", "fail"])


@given(seeds, units, units)
def test_verdict_is_invariant_to_units(seed, f_unit, x_unit):
    x = np.random.default_rng(seed).normal(size=3)
    gradient = np.cos(x) * f_unit / x_unit
    wrong = gradient + 1e-4 * abs(gradient).max() * np.eye(3)[1]

    def f(z):
        return f_unit * sum_sines(z / x_unit)

    assert check_gradient(f, gradient, x * x_unit).verdict == "pass"
    assert check_gradient(f, wrong, x * x_unit).failures[0].index == (1,)


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=8), st.integers(-30, 30), units)
def test_error_bound_covers_a_polynomial_derivative(coefficients, tenths, unit):
    polynomial, x = np.polynomial.Polynomial([*coefficients, 1]), tenths / 10
    value, error = numerical_gradient(lambda z: polynomial(z / unit), x * unit)
    terms = np.polynomial.Polynomial(abs(polynomial.coef)).deriv()(max(abs(x), 1))
    assert abs(value - polynomial.deriv()(x) / unit) <= error + 1e-15 * terms / unit
    assert error < 1e-9 * terms / unit


def test_numerical_gradient_has_output_axes_before_input_axes():
    value, error = numerical_gradient(lambda p: p["w"] @ p["v"], {"w": A, "v": X[:3]})
    assert error["w"].shape == (3, 3, 3)
    np.testing.assert_allclose(value["v"], A, atol=1e-13)
    np.testing.assert_allclose(value["w"], np.einsum("ij,k->ijk", np.eye(3), X[:3]), atol=1e-13)


@pytest.mark.parametrize(
    "x", [A.T, A[::2, ::-1], np.broadcast_to(X, (2, 6)), np.arange(3), 0.3, [1, 2], X.astype("f4")]
)
def test_check_gradient_accepts_any_memory_layout_without_mutation(x):
    before = np.copy(x)
    assert check_gradient(sum_sines, np.cos, x)
    np.testing.assert_array_equal(x, before)


CORRECT_CASES = {
    "a minimum at zero": (lambda x: x @ x, [0, 0], [0, 0]),
    "a minimum elsewhere": (lambda x: 3 + (x - X) @ (x - X), 0 * X, X),
    "a flat region": (lambda x: np.maximum(x, 0).sum(), [0, 0], [-1, -2]),
    "a function that raises outside its domain": (math.log, 1e12, 1e-12),
    "entries of very different size": (lambda x: np.log(x).sum(), [1e12, 1e-6], [1e-12, 1e6]),
    "a non-differentiable point 1e-7 away": (lambda x: abs(x - X - 1e-7).sum(), -np.ones(6), X),
    "a small oscillation": (
        lambda x: x @ x + 1e-6 * sum_sines(1e6 * x),
        2 * X + np.cos(1e6 * X),
        X,
    ),
    "a constant that cancels": (lambda x: (1e7 + sum_sines(x)) - 1e7 + x @ x, np.cos(X) + 2 * X, X),
    "a saturated softmax": (lambda x: -np.log(1 + np.exp(-x)), 1 / (1 + np.exp(12)), 12.0),
    "a discontinuous second derivative": (
        lambda x: np.where(x > 0, x, np.expm1(x)).sum(),
        [1, 1],
        [0, 1],
    ),
    "a block that f ignores": (
        lambda p: sum_sines(p["a"]),
        {"a": np.cos(X), "b": 0 * X},
        {"a": X, "b": X},
    ),
}


@pytest.mark.parametrize("name", CORRECT_CASES)
def test_correct_gradient_of_a_hard_function_passes(name):
    report = check_gradient(*CORRECT_CASES[name])
    assert report, report


def replace_entry(value):
    return np.where(np.arange(6) == 2, value, np.cos(X))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((sum_sines, 2 * np.cos(X), X), "factor: 2 times"),
        ((sum_sines, np.cos(X) / 6, X), "factor: 1/6 of"),
        ((sum_sines, -np.cos(X), X), "sign"),
        ((lambda w: (A * w).sum(), A.T, A), "transposed"),
        ((lambda w: (X.reshape(2, 3) * w).sum(), X.reshape(3, 2).T, A[:2]), "transposed"),
        ((sum_sines, 0 * X, X), "missing term"),
        ((sum_sines, replace_entry(0), X), "missing term"),
        ((sum_sines, replace_entry(5), X), "one entry"),
        ((sum_sines, replace_entry(np.nan), X), "NaN"),
        ((sum_sines, np.cos(X)[:, None], X), "wrong shape: the derivative is (6, 1), not (6,)"),
        ((lambda p: sum_sines(p["a"]), {"b": X}, {"a": X}), "has blocks ['b'], not ['a']"),
        ((lambda x: x @ x + 1e-6 * sum_sines(1e6 * x), 2 * X, X), "missing or extra term"),
    ],
)
def test_failure_names_its_cause(arguments, cause):
    report = check_gradient(*arguments)
    assert not report
    assert cause in report.failures[0].cause


def double_in_place(x):
    x *= 2
    return sum_sines(x / 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((abs, 0.0, 0.0), "not differentiable"),
        ((lambda x: 1 + abs(x) + x * x, 0.0, 0.0), "not differentiable"),
        ((np.max, [1, 0], [1, 1]), "not differentiable"),
        ((lambda x: (x > 0) + x, 1.0, 0.0), "discontinuous"),
        ((math.sqrt, 0.0, 0.0), "domain"),
        ((lambda x: 1e20 + sum_sines(x), np.cos, X), "round-off"),
        ((lambda x: 1e20 + sum_sines(x), 0 * X, X), "round-off"),
        ((lambda x: round(sum_sines(x), 2), np.cos, X), "round-off"),
        ((lambda x: math.nan, np.cos, X), "NaN"),
        ((lambda x: sum_sines(x) + 1e-9 * np.random.default_rng().normal(), np.cos, X), "random"),
        ((double_in_place, np.cos, X), "f changes its input"),
        ((sum_sines, lambda x: np.cos(x, out=x), X), "the derivative changes its input"),
    ],
)
def test_undecidable_case_is_inconclusive_with_a_cause(arguments, cause):
    report = check_gradient(*arguments)
    assert (report.verdict, bool(report)) == ("inconclusive", False)
    assert cause in report.rows[0].cause


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sum_sines(x.astype("f4")),
        lambda x: float(np.float32(sum_sines(x))),
        lambda x: sum_sines(x.astype("f4").astype(float)),
    ],
)
def test_internal_float32_rounding_is_treated_as_noise(f):
    report = check_gradient(f, np.cos, X)
    assert report
    assert report.resolution > 1e-6
    assert check_gradient(f, 1.01 * np.cos(X), X).verdict == "fail"
    assert "float32" in str(check_gradient(f, np.cos, X.astype("f4")))
    assert "float32" not in str(check_gradient(sum_sines, np.cos, X))


def test_each_block_is_compared_in_its_units():
    report = check_gradient(
        lambda p: sum_sines(1e9 * p["small"]) + sum_sines(p["large"] / 1e9),
        {"small": 1e9 * np.cos(X), "large": (np.cos(X) + 1e-3 * X) / 1e9},
        {"small": X / 1e9, "large": X * 1e9},
    )
    assert [(row.name, row.verdict) for row in report.rows] == [
        ("small", "pass"),
        ("large", "fail"),
    ]
    assert "in this block alone" in report.rows[1].cause


def test_jacobian_failure_is_indexed_by_output_and_input():
    wrong = A.copy()
    wrong[2, 1] += 1e-3
    row = check_jacobian(A.dot, wrong, X[:3]).failures[0]
    assert (row.index, row.analytic) == ((2, 1), wrong[2, 1])
    assert abs(row.numerical - A[2, 1]) <= row.error
    assert check_jacobian(A.dot, A, X[:3])
    assert check_jacobian(A.dot, A.T, X[:3]).rows[0].cause == "transposed"


def test_coincidentally_consistent_round_off_does_not_fail():
    # For about 1 output in 5,000, round-off agrees at the shortest steps; f(x) = 0 conceals it.
    z, v = np.random.default_rng(3).normal(size=(2, 3, 30_000))

    def f(t):
        return np.log(np.exp(z + (t - 1) * v).sum(axis=0)) - np.log(np.exp(z).sum(axis=0))

    report = check_jacobian(f, np.average(v, axis=0, weights=np.exp(z)), 1.0)
    assert report, report


def test_large_problem_is_localized_to_the_wrong_entry():
    rng, calls = np.random.default_rng(2), []
    x = {"w": rng.normal(size=(100, 50)), "b": rng.normal(size=50)}
    gradient = {name: np.cos(block) for name, block in x.items()}

    def f(p):
        calls.append(None)
        return sum_sines(p["w"]) + sum_sines(p["b"])

    assert check_gradient(f, gradient, x)
    gradient["w"][71, 13] += 1e-4
    report = check_gradient(f, gradient, x)
    assert [(row.name, row.index) for row in report.failures] == [("w", (71, 13))]
    assert "random directions" in str(report)
    assert len(calls) < x["w"].size


def test_report_renders_as_text_and_html():
    report = check_gradient(lambda p: p["<w>"] ** 2, {"<w>": 12.0}, {"<w>": 3.0})
    assert repr(report).splitlines()[2].split()[:5] == ["<w>", "fail", "-", "12", "6"]
    assert "&lt;w&gt;" in report._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1.0, X, X), "f must be a function"),
        ((np.sin, X, X), "use check_jacobian"),
        ((sum_sines, X, [np.nan]), "NaN"),
        ((sum_sines, X, []), "no entries"),
        ((sum_sines, X, X * 1j), "real numbers"),
        ((sum_sines, X, [[1], [1, 2]]), "x cannot be .* array"),
        ((lambda x: None, X, X), "NoneType"),
        ((sum_sines, lambda x: None, X), "the derivative must be .*real numbers"),
    ],
)
def test_check_gradient_rejects_invalid_input(arguments, message):
    with pytest.raises(InputError, match=message):
        check_gradient(*arguments)
