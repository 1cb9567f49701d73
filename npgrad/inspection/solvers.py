"""Section 1: every solver on the same system, and the step that each would take."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from npgrad.algorithms.natural_gradient import step_length
from npgrad.base.errors import InputError, SolverError
from npgrad.base.types import Array
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.solution import compute_relative_residual
from npgrad.fisher.solve import solve, validate_solver
from npgrad.fisher.solvers import SOLVER_TABLE
from npgrad.inspection.linear_system import (
    NO_EXACT_SOLUTION,
    LinearSystem,
    format_skip_reason,
)

CG_ITERATION_COUNTS = (2, 5, 10, 20, 50)
# A solver is skipped if its estimated work exceeds both this multiple of the cheapest exact
# solver's and this number of multiplications, below which it takes only milliseconds.
MAX_WORK_RATIO, NEGLIGIBLE_MULTIPLICATIONS = 1000, 1e8


@dataclass(frozen=True)
class SolverRow:
    """One solver's direction x, and the step βx that the quadratic model allows along it.

    peak_bytes: the peak memory of NumPy's arrays, excluding LAPACK's workspace.
    residual: ‖g − (F + λI)x‖ / ‖g‖.
    angle: between x and the exact direction, in degrees.
    """

    solver: str
    seconds: float
    peak_bytes: int
    residual: float
    angle: float
    predicted_kl: float
    kl: float
    predicted_gain: float
    gain: float


def compare_solvers(system: LinearSystem, left_out: dict[str, str]) -> tuple[SolverRow, ...]:
    """Return a row for each solver, run in θ's dtype, and add any others to `left_out`."""
    system.require_gradient()
    snapshot = system.snapshot
    fisher = snapshot.build_surrogate(snapshot.theta.dtype).fisher()
    g = system.g.astype(fisher.dtype)

    def solve_direction(solver: str, iterations: int = 0) -> Array:
        return solve(fisher, g, solver, system.damping, iterations, 0.0, system.memory_limit).x

    counts = sorted({*CG_ITERATION_COUNTS, system.cg_iterations})
    solvers: dict[str, Callable[[], Array]] = {}
    for name in _select_solvers(fisher, system, left_out):
        if SOLVER_TABLE[name].is_iterative:
            solvers |= {f"{name} {n}": partial(solve_direction, name, n) for n in counts}
        else:
            solvers[name] = partial(solve_direction, name)
    rows = [_build_row(system, "gradient", g, 0.0, 0)]
    for name, compute_direction in solvers.items():
        try:
            rows.append(_build_row(system, name, *_profile_solver(compute_direction)))
        except (InputError, SolverError) as error:
            left_out[name] = format_skip_reason(error)
    if system.solve_exactly(system.damping) is None:
        left_out["angles"] = NO_EXACT_SOLUTION
    return tuple(rows)


def _select_solvers(fisher: Fisher, system: LinearSystem, left_out: dict[str, str]) -> list[str]:
    """Return the solvers that apply and are not too slow. Add the others to `left_out`."""
    row_count, size = fisher.rank * len(fisher.obs), fisher.shape[0]  # the shape of B in F = BᵀB
    work = {}
    for name, entry in SOLVER_TABLE.items():
        try:
            validate_solver(fisher, name, system.damping, system.memory_limit)
            work[name] = entry.estimate_work(row_count, size)
        except InputError as error:
            left_out[name] = format_skip_reason(error)
    if exact_names := [name for name in work if SOLVER_TABLE[name].is_exact]:
        cheapest = min(exact_names, key=work.__getitem__)
        for name in work:
            if work[name] > max(MAX_WORK_RATIO * work[cheapest], NEGLIGIBLE_MULTIPLICATIONS):
                left_out[name] = (
                    f"its factorization would take about {work[name]:.1g} multiplications, against "
                    f"{work[cheapest]:.1g} for solver {cheapest}; npgrad.solve can still run it"
                )
    return [name for name in work if name not in left_out]


def _profile_solver(compute_direction: Callable[[], Array]) -> tuple[Array, float, int]:
    """Call `compute_direction`; return its result, its seconds and its peak memory in bytes."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        baseline_bytes = tracemalloc.get_traced_memory()[0]
        x, seconds = _time_solver(compute_direction)
        peak_bytes = tracemalloc.get_traced_memory()[1] - baseline_bytes
    finally:
        if not was_tracing:
            tracemalloc.stop()
    if seconds < 0.1:  # tracemalloc's overhead matters only for fast solves: time them again
        seconds = min(seconds, _time_solver(compute_direction)[1])
    return x, seconds, peak_bytes


def _time_solver(compute_direction: Callable[[], Array]) -> tuple[Array, float]:
    start_time = time.perf_counter()
    return compute_direction(), time.perf_counter() - start_time


def _build_row(
    system: LinearSystem, name: str, x: Array, seconds: float, peak_bytes: int
) -> SolverRow:
    surrogate, damping, x = system.surrogate, system.damping, x.astype(float)
    xFx = system.fisher.quadratic_form(x)
    beta = step_length(system.fisher, x, system.kl_limit, damping)
    with np.errstate(all="ignore"):  # a poor direction's step may overflow
        theta = surrogate.theta + beta * x
        kl, gain = surrogate.kl(theta), surrogate.gain(theta)
    return SolverRow(
        solver=name,
        seconds=seconds,
        peak_bytes=peak_bytes,
        residual=compute_relative_residual(system.fisher, damping, x, system.g),
        angle=system.compute_angle_to_exact(x),
        predicted_kl=beta**2 * xFx / 2,
        kl=kl,
        predicted_gain=beta * float(system.gradient @ x),
        gain=gain,
    )
