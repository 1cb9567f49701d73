"""A report's error location, likely cause and stated resolution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npgrad import check_backward, check_gradient, check_hessian, check_jacobian

TIMES = np.linspace(1e-4, 1e-3, 5)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def rosenbrock_hessian(x):
    diagonal = np.append(1200 * x[:-1] ** 2 - 400 * x[1:] + 2, 0) + 200 * (np.arange(len(x)) > 0)
    return np.diag(diagonal) + np.diag(-400 * x[:-1], 1) + np.diag(-400 * x[:-1], -1)


@pytest.mark.parametrize("index", [(7, 7), (49, 49), (24, 25), (31, 30)])
def test_hessian_failure_reports_the_wrong_index(index):
    x = np.random.default_rng(1).normal(size=50)
    H = rosenbrock_hessian(x)
    H[index] *= 1.01
    for hessian in (H, H.dot):
        assert check_hessian(rosenbrock, hessian, x).failures[-1].index == index


def test_hessian_error_of_the_stated_resolution_is_detected():
    x = np.random.default_rng(2).normal(size=50)
    H = rosenbrock_hessian(x)
    report = check_hessian(rosenbrock, H, x)
    assert report, report
    for unit in np.eye(50)[::10]:
        wrong = H + report.resolution * abs(H).max() * np.diag(unit)
        assert not check_hessian(rosenbrock, wrong, x)


def test_missing_block_coupling_is_found_within_the_call_budget():
    x, calls = np.random.default_rng(3).normal(size=20), []
    H = rosenbrock_hessian(x)
    H[17, 18] = H[18, 17] = 0

    def f(blocks):
        calls.append(None)
        return rosenbrock(np.concatenate(blocks))

    (row,) = check_hessian(f, H, np.split(x, 10)).failures
    assert (row.name, row.index) == ("x[8] with x[9]", (17, 18))
    assert len(calls) < 45 * 4 * 50 / 2  # half of what the 45 pairs would take


def compute_charge(p):
    return p[1] / (p[0] + p[1]) * -np.expm1(-TIMES * (1 / p[0] + 1 / p[1]) / p[2])


@given(st.floats(0, 8), st.integers(0, 2))
def test_jacobian_column_is_compared_in_its_units(power, column):
    p = np.array([30, 200, 1e-5]) * 10 ** (power * np.array([1, 1, -1]))
    J = np.transpose([compute_charge(p + 1e-40j * unit).imag / 1e-40 for unit in np.eye(3)])
    assert check_jacobian(compute_charge, J, p)
    J[:, column] *= 1.01
    cause = check_jacobian(compute_charge, J, p).failures[0].cause
    assert f"in column {column}, by a constant factor: 1.01 times" in cause


def test_outputs_and_hessian_entries_are_compared_in_their_units():
    A, x = np.array([[1e6, 2e6], [1.0, 3.0]]), np.array([30, 1e-5])
    assert "row 1" in check_jacobian(A.dot, A * [[1], [1.01]], [1.0, 2.0]).failures[0].cause
    H = np.diag(-1 / x**2)
    assert check_hessian(lambda x: np.log(x).sum(), H, x)
    assert check_hessian(lambda x: np.log(x).sum(), H * [1.01, 1], x).failures[0].index == (0, 0)


def test_inconclusive_headline_states_no_resolution():
    x = np.array([0.5, 1.0])
    report = check_gradient(lambda x: x @ x, 2.00001 * x, x)
    assert report.verdict == "inconclusive"
    assert "detected" not in str(report)


@pytest.mark.parametrize("size", [3, 18])
@pytest.mark.parametrize("triangle", ["lower", "upper"])
def test_diagnosis_names_a_function_that_reads_one_triangle(size, triangle):
    A = np.cov(np.random.default_rng(4).normal(size=(size, 30)))
    v = np.linalg.eigh(A).eigenvectors[:, -1]
    report = check_gradient(lambda A: np.linalg.eigvalsh(A, triangle[0])[-1], np.outer(v, v), A)
    assert f"f reads only the {triangle} triangle" in report.failures[0].cause
    assert check_gradient(lambda A: np.linalg.eigvalsh((A + A.T) / 2)[-1], np.outer(v, v), A)


def test_diagnosis_suggests_solver_tolerance_for_small_errors():
    def euler(rates):
        return ((1 - rates / 50) ** 50).sum()

    for rates in (np.array([2.0]), np.array([0.5, 2.0, 3.0])):
        assert "tolerance" in check_gradient(euler, -np.exp(-rates), rates).rows[0].cause
        assert "tolerance" not in check_gradient(euler, np.exp(rates), rates).rows[0].cause


@pytest.mark.parametrize(
    ("shape", "part", "location"),
    [
        ((3, 16), np.s_[:, 4:8], "in columns 4 to 7:"),
        ((16, 3), np.s_[12:], "in rows 12 to 15:"),
        ((16,), np.s_[8:12], "in entries 8 to 11:"),
        ((6, 5), np.s_[::5, 1:3], "in rows 0, 5 and columns 1 to 2:"),
        ((2, 3, 4), np.s_[:, 1], "in axis 1 at 1:"),
        ((12, 40), np.s_[:, 10:20], "in columns 10 to 19"),
        ((40, 12), np.s_[30:], "in rows 30 to 39"),
    ],
)
def test_diagnosis_names_the_wrong_rows_or_columns(shape, part, location):
    x = np.random.default_rng(5).normal(size=shape)
    slope = np.cos(x)
    slope[part] += 0.5 + x[part] ** 2
    assert location in check_gradient(lambda x: np.sin(x).sum(), slope, x).failures[0].cause
    assert location in check_backward(np.sin, lambda x, dy: slope * dy, x).failures[0].cause


def test_random_gradient_is_inconclusive():
    x, rng = np.array([0.5, -1.0]), np.random.default_rng(6)

    def estimate(x):
        return 4 * x * rng.integers(2)

    for report in (
        check_gradient(lambda x: x @ x, estimate, x),
        check_gradient(lambda x: (x @ x, estimate(x)), True, x),
        check_backward(np.square, lambda x, dy: estimate(x) * dy, x),
    ):
        assert report.verdict == "inconclusive"
        assert "check_estimator" in report.rows[0].cause
