"""The linear system (F + λI)x = g of one update, which all sections share."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from npgrad.algorithms.natural_gradient import step_length
from npgrad.algorithms.npg import NPG
from npgrad.base.errors import InputError, MemoryLimitError, SolverError
from npgrad.base.types import Array
from npgrad.fisher.block_diagonal import iterate_diagonal_blocks
from npgrad.fisher.direct import solve_cholesky
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.gram import compute_gram_matrix, estimate_gram_bytes
from npgrad.fisher.memory import validate_memory
from npgrad.fisher.solve import solve
from npgrad.fisher.solvers import SOLVER_TABLE
from npgrad.inspection.update_source import UpdateSnapshot
from npgrad.nn.one_hot import OneHot, strip_mask

NO_STEP_REASONS = {
    "constant_advantages": "the advantages are all equal, so no action is better than another",
    "zero_gradient": "the gradient is zero, up to rounding",
    "no_curvature": "F + λI has no curvature along the direction, so the step length is undefined",
}
NO_EXACT_SOLUTION = "no solver within memory_limit finds the exact direction"
PROBE_VECTOR_COUNT = 8


class SectionSkipped(Exception):
    """A section of the inspection cannot be computed. The message gives the reason."""


class LinearSystem:
    """F and g (P,) in float64, whatever θ's dtype, as the reference for all sections.

    λ, δ, the CG iteration count and the memory limit come from `options` or NPG's defaults. `g` is
    `gradient` scaled to a largest entry of 1, which changes no direction, relative error or step.
    """

    def __init__(self, snapshot: UpdateSnapshot, options: dict[str, Any]) -> None:
        npg = NPG.from_keywords(options)
        self.snapshot = snapshot
        self.kl_limit, self.damping = npg.kl_limit, npg.damping
        self.cg_iterations, self.memory_limit = npg.cg_iterations, npg.memory_limit
        self.surrogate = snapshot.build_surrogate(float)
        self.fisher, self.gradient = self.surrogate.fisher(), self.surrogate.gradient()
        self.g = self.gradient / (np.abs(self.gradient).max() or 1.0)
        # B has N · rank rows, and F = BᵀB has the non-zero eigenvalues of BBᵀ: use the smaller.
        self._is_gram_smaller = self.fisher.rank * len(snapshot.batch) < snapshot.policy.size
        self._solutions: dict[float, Array | None] = {}

    def require_gradient(self) -> None:
        """Raise SectionSkipped if g is zero up to the rounding error of θ's dtype."""
        snapshot = self.snapshot
        if status := snapshot.build_surrogate(snapshot.theta.dtype).zero_gradient_reason:
            if snapshot.options["algo"] == "ddpg":
                raise SectionSkipped("ddpg has no advantages, and so no g")
            raise SectionSkipped(NO_STEP_REASONS[status])

    def solve_exactly(self, damping: float) -> Array | None:
        """Return (F + λI)⁺g, (P,), or None if no solver within the memory limit finds it."""
        if damping not in self._solutions:
            self._solutions[damping] = self._compute_solution(damping)
        return self._solutions[damping]

    def _compute_solution(self, damping: float) -> Array | None:
        if damping and self._tabular_blocks:
            with suppress(np.linalg.LinAlgError):
                x = np.empty_like(self.g)
                for rows, block in self._tabular_blocks:
                    x[rows] = solve_cholesky(block + damping * np.eye(len(block)), self.g[rows])
                return x
        direct_solver = "gram" if self._is_gram_smaller else "cholesky"
        for solver in [direct_solver, "pinv", "cg"] if damping else ["pinv"]:
            with suppress(InputError, SolverError):
                solution = solve(self.fisher, self.g, solver, damping, 500, 1e-8, self.memory_limit)
                if solution.converged or SOLVER_TABLE[solver].accepts_singular:
                    return solution.x
        return None

    def compute_angle_to_exact(self, x: Array) -> float:
        """Return the angle in degrees between x (P,) and (F + λI)⁺g, or NaN without the latter."""
        return compute_angle(x, self.solve_exactly(self.damping))

    def compute_gain_fraction(self, x: Array) -> float:
        """Return the predicted gain βgᵀx along x (P,), over that along the exact direction.

        Each β scales its direction to the boundary ½ Δᵀ(F + λI)Δ = δ, so the maximum is 1.
        """
        exact = self.solve_exactly(self.damping)
        if exact is None:
            return math.nan
        gain, exact_gain = (
            step_length(self.fisher, v, self.kl_limit, self.damping) * float(self.g @ v)
            for v in (x, exact)
        )
        return gain / exact_gain if exact_gain else math.nan

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """F's eigenvalues (P,), descending, and g's components along those that are positive.

        Eigenvalues below P · eps of the largest are set to 0. This may raise MemoryLimitError.
        """
        fisher, size = self.fisher, self.fisher.shape[0]
        required_bytes = (
            estimate_gram_bytes(fisher)
            if self._is_gram_smaller
            else 2 * fisher.estimate_dense_bytes()
        )
        validate_memory("the spectrum", size, required_bytes, self.memory_limit)
        g = fisher.root_product(self.g).T.ravel() if self._is_gram_smaller else self.g
        eigenvalues, components = np.empty((2, len(g)))
        for rows, block in self._tabular_blocks or self._compute_diagonal_blocks():
            eigenvalues[rows], eigenvectors = np.linalg.eigh(block)
            components[rows] = g[rows] @ eigenvectors
        order = np.argsort(-eigenvalues)
        order = order[eigenvalues[order] > size * np.finfo(float).eps * eigenvalues.max(initial=0)]
        # If u is an eigenvector of BBᵀ, then Bᵀu / √eigenvalue is one of F.
        components = components[order] / (eigenvalues[order] ** 0.5 if self._is_gram_smaller else 1)
        return np.pad(eigenvalues[order], (0, size - len(order))), components

    def _compute_diagonal_blocks(self) -> list[tuple[Array | slice, Array]]:
        """Return the row indices and entries of each diagonal block of F, or of BBᵀ if smaller."""
        matrix = (
            compute_gram_matrix(self.fisher)
            if self._is_gram_smaller
            else self.fisher.dense(math.inf)
        )
        return list(iterate_diagonal_blocks(matrix))

    @cached_property
    def _tabular_blocks(self) -> list[tuple[Array | slice, Array]]:
        """The diagonal blocks of a tabular F, which are small enough to cache for all dampings."""
        is_tabular = isinstance(strip_mask(self.fisher.obs), OneHot)
        fits_in_memory = self.fisher.estimate_dense_bytes() <= 1e9 * self.memory_limit
        if self._is_gram_smaller or not (is_tabular and fits_in_memory):
            return []
        blocks = self._compute_diagonal_blocks()
        return blocks if len(blocks) > 1 else []

    def compute_condition_number(self, damping: float) -> float:
        """Return κ(F + λI), or NaN. For λ = 0 it excludes F's null space, which is normal to g."""
        try:
            eigenvalues = self.spectrum[0] + damping
        except MemoryLimitError:
            return math.nan
        positive = eigenvalues[eigenvalues > 0]
        return float(positive[0] / positive[-1]) if len(positive) else math.nan


def format_skip_reason(error: Exception) -> str:
    """Return the message of a solver's `error` without its advice to use another solver."""
    reason = str(error).partition("; ")[0]
    return f"{reason}; raise memory_limit" if isinstance(error, MemoryLimitError) else reason


def compute_angle(x: Array | None, y: Array | None) -> float:
    """Return the angle between x and y, both (P,), in degrees, or NaN if either is None or zero."""
    if x is None or y is None or not (x.any() and y.any()):
        return math.nan
    u, v = (w / np.linalg.norm(w.astype(float)) for w in (x, y))
    # Unlike the arccosine of uᵀv, this formula is accurate for small angles.
    return math.degrees(2 * math.atan2(np.linalg.norm(u - v), np.linalg.norm(u + v)))


def sample_probe_vectors(fisher: Fisher, rng: np.random.Generator) -> Array:
    """Return Gaussian vectors (count, P), to compare matrices through products alone."""
    return rng.standard_normal((PROBE_VECTOR_COUNT, fisher.shape[0]))
