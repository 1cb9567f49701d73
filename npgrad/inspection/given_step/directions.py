"""Tests of whether the algorithm's solver could have returned a direction, in its precision."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from npgrad.algorithms.natural_gradient import NaturalGradient
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.errors import SolverError
from npgrad.base.types import Array
from npgrad.fisher.cg import conjugate_gradient
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.solvers import SOLVER_TABLE
from npgrad.inspection.given_step.precision import infer_precision
from npgrad.inspection.linear_system import LinearSystem, compute_angle

MIN_TOLERANCE_DEGREES = {"float32": 1.0, "float64": 0.1}
# A faulty CG often passes within 1° of the correct path, so naming another count needs less error.
ITERATE_TOLERANCE_DEGREES = 0.1
PERTURBED_RUN_COUNT = 4
PERTURBATION_EPSILONS = 8  # the relative noise added to g, in machine epsilons
INTERPOLATION_WEIGHTS = np.linspace(0, 1, 16, endpoint=False)
MAX_CG_ITERATIONS = 50  # the search limit of `match_other_iteration_count`


class DirectionMatcher:
    """Compares `step` (P,) with the solutions of (F + λI)x = g, for the exact or the sampled F.

    Rounding delays CG's convergence: its tenth iterate in float32 may be close to the eighth in
    exact arithmetic, many degrees away. So the solver runs once in float64 as the reference, and
    several times in the step's `precision` with g perturbed by rounding error. Each run gives a
    path (iterates, P). That of a direct solver is only its solution.
    """

    def __init__(self, system: LinearSystem, algorithm: NaturalGradient, step: Array) -> None:
        self.system, self.algorithm, self.step = system, algorithm, step
        self.is_sampled = algorithm.fisher == "sampled"
        # The solver is specified by its iteration count, or by None if it is direct.
        self._iterations = (
            algorithm.cg_iterations if SOLVER_TABLE[algorithm.solver].is_iterative else None
        )
        self._paths: dict[tuple[bool, float, int | None], list[Array]] = {}
        assert system.snapshot.given_theta is not None
        self.precision = infer_precision(system.surrogate.theta, system.snapshot.given_theta)
        self.min_tolerance = MIN_TOLERANCE_DEGREES[self.precision]
        self._surrogate = system.snapshot.build_surrogate(self.precision)

    def match_solver(self, is_sampled: bool, damping: float) -> bool:
        """Return whether the solver may return the step's direction with the given options."""
        paths = self._get_paths(is_sampled, damping, self._iterations)
        return self._match_candidates(paths, self.min_tolerance)

    def match_other_iteration_count(self, damping: float) -> bool:
        """Return whether CG may return the step's direction after two or more iterations.

        The first iterate is parallel to g. The limit of many iterations is the exact solution.
        """
        exact = None if self.is_sampled else self.system.solve_exactly(damping)
        if compute_angle(self.step, exact) <= ITERATE_TOLERANCE_DEGREES:
            return True
        paths = self._get_paths(self.is_sampled, damping, MAX_CG_ITERATIONS)
        return any(
            self._match_candidates([path[: k + 1] for path in paths], ITERATE_TOLERANCE_DEGREES)
            for k in range(2, max(map(len, paths)))
        )

    def measure_angle_to_solver(self) -> tuple[float, float]:
        """Return the angle to the solver's float64 result, and the largest that would match."""
        paths = self._get_paths(self.is_sampled, self.system.damping, self._iterations)
        reference = paths[0][-1]
        angles = [
            _compute_angles(rows, reference).max() for rows in self._generate_candidates(paths)
        ]
        tolerance = max(angles) + self._compute_tolerance(paths, self.min_tolerance)
        return compute_angle(self.step, reference), float(tolerance)

    def measure_beta_error(self, damping: float) -> float:
        """Return the largest relative difference of √(2δ / gᵀx) from √(2δ / xᵀ(F + λI)x).

        The two formulas for β are equal for an exact solution and for any iterate of CG, up to
        rounding. For other solvers and for a sampled F they are different methods, and this is 0.
        """
        solver, system = SOLVER_TABLE[self.algorithm.solver], self.system
        if self.is_sampled or not (solver.is_iterative or solver.is_exact):
            return 0.0
        ratios = [
            (system.fisher.quadratic_form(x) + damping * (x @ x)) / (system.g @ x)
            for path in self._get_paths(False, damping, self._iterations)
            for x in path[-3:]  # the error varies widely between consecutive iterates
            if x.any()
        ]
        return float(np.abs(np.sqrt(np.abs(ratios)) - 1).max(initial=0))

    def _match_candidates(self, paths: list[Array], min_tolerance: float) -> bool:
        tolerance = self._compute_tolerance(paths, min_tolerance)
        return any(
            _compute_angles(rows, self.step).min() <= tolerance
            for rows in self._generate_candidates(paths)
        )

    def _compute_tolerance(self, paths: list[Array], min_tolerance: float) -> float:
        """Return the largest angle from a candidate that still matches, in degrees.

        Most of CG's rounding error lies along its path, which the candidates cover. That of a
        direct solver has a random direction, so two results can differ by twice its size.
        """
        rounding_angle = max(compute_angle(paths[0][-1], path[-1]) for path in paths)
        return min_tolerance + rounding_angle * (0.25 if len(paths[0]) > 1 else 2)

    def _generate_candidates(self, paths: list[Array]) -> Iterator[Array]:
        """Yield rows (k, P): each path's result, and its points at which another run may end."""
        g = self.system.g
        progress = [path[-1] @ g for path in paths]  # gᵀx increases with every iteration
        min_progress = min(progress) - np.ptp(progress)
        for path in paths:
            yield path[-1:]
            for start, end in pairwise(path):
                if end @ g >= min_progress:
                    points = start + INTERPOLATION_WEIGHTS[:, None] * (end - start)
                    yield np.vstack([points[points @ g >= min_progress], end])

    def _get_paths(self, is_sampled: bool, damping: float, iterations: int | None) -> list[Array]:
        """Return the reference path followed by the perturbed paths, and cache them."""
        key, g = (is_sampled, damping, iterations), self.system.g
        if key not in self._paths:
            reference, fisher = (
                build_sampled_fisher(surrogate) if is_sampled else surrogate.fisher()
                for surrogate in (self.system.surrogate, self._surrogate)
            )
            paths = [self._run_solver(reference, g, damping, iterations)]
            noise = np.random.default_rng(0).standard_normal((PERTURBED_RUN_COUNT, len(g)))
            for b in g * (1 + PERTURBATION_EPSILONS * np.finfo(self.precision).eps * noise):
                with suppress(SolverError):  # F + λI may be singular in float32 alone
                    paths.append(self._run_solver(fisher, b, damping, iterations))
            self._paths[key] = paths
        return self._paths[key]

    def _run_solver(
        self, fisher: Fisher, g: Array, damping: float, iterations: int | None
    ) -> Array:
        """Return the path of one solve in the dtype of `fisher`, converted to float64."""
        g = g.astype(fisher.dtype)
        if iterations is not None:
            tolerance = self.algorithm.cg_tolerance
            solution = conjugate_gradient(
                fisher, g, iterations, tolerance, damping=damping, keep_iterates=True
            )
            return np.asarray(solution.iterates, float)
        algorithm = replace(self.algorithm, damping=damping, fisher="exact")
        x = algorithm.solve(fisher, g, self.system.surrogate.actions, np.random.default_rng(0)).x
        return x[None].astype(float)


def _compute_angles(rows: Array, vector: Array) -> Array:
    """Return the angle in degrees from `vector` (P,) to each of `rows`; 90 for a zero row."""
    norms = np.linalg.norm(rows, axis=1) * np.linalg.norm(vector)
    angles: Array = np.degrees(np.arccos((rows @ vector / np.where(norms, norms, 1)).clip(-1, 1)))
    return angles


def build_sampled_fisher(surrogate: Surrogate) -> Fisher:
    """Return the F that is built from the scores of the batch's actions."""
    policy, batch = surrogate.policy, surrogate.batch
    return Fisher(
        policy, surrogate.theta, batch.obs, batch.weights, surrogate.actions, trace=surrogate.trace
    )
