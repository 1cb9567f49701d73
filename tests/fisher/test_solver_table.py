"""Each property in the solver table against the behavior of its solver."""

from contextlib import nullcontext

import numpy as np
import pytest

import npgrad
from npgrad.fisher.solvers import SOLVER_TABLE, Solver

each_solver = pytest.mark.parametrize("name", SOLVER_TABLE)


@pytest.fixture
def fisher():
    rng = np.random.default_rng(0)
    policy = npgrad.Policy(npgrad.mlp(3, [4], 3), npgrad.Categorical(3))
    return npgrad.Fisher(policy, rng.normal(size=policy.size), rng.normal(size=(20, 3)))


@each_solver
def test_is_iterative_matches_iteration_count(name, fisher):
    solution = npgrad.solve(fisher, np.ones(fisher.shape[0]), name, max_iterations=2)
    assert solution.iterations == (2 if SOLVER_TABLE[name].is_iterative else 0)


@pytest.mark.parametrize("name", [name for name, entry in SOLVER_TABLE.items() if entry.is_exact])
def test_exact_solver_matches_numpy(name, fisher):
    identity, g = np.eye(fisher.shape[0]), np.ones(fisher.shape[0])
    expected = np.linalg.solve(fisher @ identity + 0.1 * identity, g)
    assert npgrad.solve(fisher, g, name, 0.1).x == pytest.approx(expected)


@each_solver
def test_function_is_accepted_only_by_matrix_free_solver(name):
    entry = SOLVER_TABLE[name]
    is_supported = entry.is_iterative and not entry.needs_fisher
    with nullcontext() if is_supported else pytest.raises(npgrad.InputError, match="a function"):
        assert npgrad.solve(lambda v: 3 * v, np.ones(1), name, 1).x == pytest.approx([0.25])


def test_memory_error_lists_only_solvers_that_support_an_array():
    with pytest.raises(npgrad.MemoryLimitError, match=r"fits: cg$"):
        npgrad.solve(np.eye(10), np.ones(10), "inverse", memory_limit=1e-9)


def test_solve_dispatches_on_table_entry_and_not_on_name(monkeypatch):
    entry = Solver(display_name="scaled identity", function=lambda F, g, damping: g / damping)
    monkeypatch.setitem(SOLVER_TABLE, "cg", entry)
    solution = npgrad.solve(np.eye(2), np.ones(2), "cg", damping=2)
    assert solution.x.tolist() == [0.5, 0.5]
    assert (solution.status, solution.residual) == ("approximate", 0.5)
