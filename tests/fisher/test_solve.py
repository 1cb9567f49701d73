import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad.fisher.solve import solve_unchecked
from tests.strategies import (
    DISTRIBUTIONS,
    assert_close,
    cases,
    rngs,
    sample_case,
    sample_softmax_case,
)


def build_symmetric_matrix(eigenvalues, rng):
    basis = np.linalg.qr(rng.normal(size=(len(eigenvalues),) * 2))[0]
    return basis * eigenvalues @ basis.T


@pytest.mark.parametrize("solver", ["inverse", "cholesky", "pinv", "cg", "gram"])
@given(cases())
def test_exact_solvers_match_numpy_on_damped_system(solver, case):
    fisher, g = case.fisher, case.rng.normal(size=len(case.theta))
    dense = fisher @ np.eye(len(g))
    damping = 0.01 * max(np.trace(dense), 1)
    solution = npgrad.solve(fisher, g, solver, damping, max_iterations=500, tolerance=1e-12)
    assert_close(solution.x, np.linalg.solve(dense + damping * np.eye(len(g)), g), 1e-9)
    assert solution.converged
    assert solution.residual < 1e-10


@pytest.mark.parametrize("solver", ["inverse", "cholesky", "pinv", "cg"])
@pytest.mark.parametrize("size", [1, 5, 150])
def test_solve_accepts_array_and_does_not_modify_it(solver, size):
    rng = np.random.default_rng(0)
    matrix, x = build_symmetric_matrix(rng.uniform(1, 10, size), rng), rng.normal(size=size)
    original = matrix.copy()
    assert_close(npgrad.solve(matrix, matrix @ x + x, solver, 1, max_iterations=200).x, x, 1e-8)
    assert np.array_equal(matrix, original)


@given(st.sampled_from(DISTRIBUTIONS), st.booleans(), st.booleans(), rngs)
def test_kfac_is_exact_for_one_dense_layer_and_one_state(
    distribution, bias, has_log_std_layer, rng
):
    layers = [npgrad.Dense(3, distribution.size, bias)]
    if has_log_std_layer and isinstance(distribution, npgrad.Gaussian):
        layers = [
            npgrad.Dense(3, distribution.size // 2, bias),
            npgrad.LogStd(distribution.size // 2),
        ]
    fisher = sample_case(npgrad.Policy(layers, distribution), rng, states=1).fisher
    g = rng.normal(size=fisher.shape[0])
    assert_close(npgrad.solve(fisher, g, "kfac").x, npgrad.solve(fisher, g, "cholesky").x, 1e-7)


def test_approximate_solvers_report_true_residual():
    fisher = sample_softmax_case().fisher
    g, damped = np.ones(fisher.shape[0]), fisher.dense() + 0.01 * np.eye(fisher.shape[0])
    assert_close(npgrad.solve(fisher, g, "diagonal", 0.01).x, g / np.diagonal(damped))
    for solver in ("diagonal", "kfac"):
        solution = npgrad.solve(fisher, g, solver, 0.01)
        assert solution.status == "approximate"
        assert solution.residual == pytest.approx(
            np.linalg.norm(g - damped @ solution.x) / len(g) ** 0.5
        )


@pytest.mark.parametrize("solver", ["inverse", "cholesky"])
@given(st.integers(0, 10**6), st.sampled_from([(), (3,)]))
def test_undamped_softmax_fisher_raises_solver_error(solver, seed, hidden):
    case = sample_softmax_case(seed, hidden)
    with pytest.raises(npgrad.SolverError, match=r"damping.*pinv"):
        npgrad.solve(case.fisher, npgrad.policy_gradient(*case[:3]), solver, damping=0)


def test_pinv_returns_minimum_norm_solution_of_singular_system():
    case = sample_softmax_case(hidden=())
    g = npgrad.policy_gradient(*case[:3])
    expected = np.linalg.lstsq(case.fisher.dense(), g, rcond=1e-10)[0]
    assert_close(npgrad.solve(case.fisher, g, "pinv", damping=0).x, expected)


@pytest.mark.parametrize("solver", ["gram", "kfac", "diagonal"])
def test_structured_solvers_require_fisher_and_damping(solver):
    fisher = sample_softmax_case().fisher
    for matrix, damping, message in [
        (fisher, 0, "requires damping > 0, got 0"),
        (fisher.dense(), 1, "requires a Fisher"),
    ]:
        with pytest.raises(npgrad.InputError, match=message):
            npgrad.solve(matrix, np.ones(fisher.shape[0]), solver, damping)


@given(rngs, st.integers(1, 4))
def test_cg_needs_one_iteration_for_each_distinct_eigenvalue(rng, distinct):
    matrix = build_symmetric_matrix(np.resize(np.arange(1.0, distinct + 1), 12), rng)
    solution = npgrad.conjugate_gradient(matrix, rng.normal(size=12), 50, keep_iterates=True)
    assert (solution.iterations, solution.status) == (distinct, "converged")
    assert np.array_equal(solution.iterates[-1], solution.x)
    assert len(solution.iterates) == distinct + 1


@pytest.mark.parametrize(
    ("diagonal", "b", "status"),
    [
        (1.0, 0.0, "converged"),
        (1.0, 1.0, "converged"),
        (0.0, 1.0, "zero_curvature"),
        (-1.0, 1.0, "negative_curvature"),
        (np.nan, 1.0, "not_finite"),
    ],
)
def test_cg_reports_termination_status(diagonal, b, status):
    solution = npgrad.conjugate_gradient(diagonal * np.eye(3), np.full(3, b), tolerance=0)
    assert solution.status == status
    assert np.isfinite(solution.x).all()


@given(rngs, st.sampled_from([1e-200, 1e-9, 1e9, 1e200]))
def test_cg_solution_scales_with_right_hand_side(rng, scale):
    matrix, b = build_symmetric_matrix(rng.uniform(1, 100, 20), rng), rng.normal(size=20)
    unscaled, scaled = (npgrad.conjugate_gradient(matrix, c * b, 8, 1e-2) for c in (1, scale))
    assert_close(scaled.x / scale, unscaled.x)
    assert scaled.iterations == unscaled.iterations


def test_cg_reports_true_residual_when_recursive_residual_drifts():
    rng = np.random.default_rng(0)
    matrix = build_symmetric_matrix(np.logspace(0, 6, 20), rng).astype(np.float32)
    b = rng.normal(size=20).astype(np.float32)
    solution = npgrad.conjugate_gradient(matrix, b, 2000, tolerance=1e-8)
    true_residual = np.linalg.norm(b - matrix.astype(float) @ solution.x) / np.linalg.norm(b)
    assert solution.status == "stalled"
    assert true_residual > 1e-5
    assert true_residual / 3 < solution.residual < 3 * true_residual  # float32 rounding error


def test_unchecked_solve_still_validates_memory_and_matrix_type():
    matrix, g = np.diag([1.0, 3.0]), np.ones(2)
    for solver in ("cg", "cholesky"):
        assert solve_unchecked(matrix, g, solver, 1, 10, 0, 1).x == pytest.approx([0.5, 0.25])
    with pytest.raises(npgrad.MemoryLimitError):
        solve_unchecked(matrix, g, "cholesky", 1, 10, 0, 1e-9)
    with pytest.raises(npgrad.InputError, match="requires a Fisher"):
        solve_unchecked(matrix, g, "kfac", 1, 10, 0, 1)


@pytest.mark.parametrize(("dtype", "small"), [(np.float64, 1e-300), (np.float32, 1e-33)])
def test_pinv_solves_tiny_rows_and_ignores_subnormal_rows(dtype, small):
    block = np.array([[1, -1], [-1, 1]])
    matrix = np.kron(np.diag([small, small * 1e-10]), block).astype(dtype)
    g = matrix @ np.array([1, -1, 1, -1], dtype)
    assert npgrad.solve(matrix, g, "pinv", damping=0).x == pytest.approx([1, -1, 0, 0])
    assert not npgrad.solve(matrix[2:, 2:], g[2:], "pinv", damping=0).x.any()


def test_pinv_returns_least_squares_solution_for_tiny_g_outside_range():
    x = npgrad.solve(np.ones((2, 2)), np.array([4e-200, 0]), "pinv", damping=0).x
    assert x * 1e200 == pytest.approx([1, 1])


def test_pinv_error_does_not_suggest_pinv():
    with pytest.raises(npgrad.SolverError, match=r"increase damping$"):
        npgrad.solve(np.array([[1e-200]]), np.array([1e200]), "pinv", damping=0)  # x overflows
