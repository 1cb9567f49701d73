"""The natural gradient and the step length, shared by NPG, TRPO and the penalty method."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from npgrad.algorithms.algorithm import PolicyGradient, StepBatches
from npgrad.algorithms.line_search import Search
from npgrad.algorithms.report import Report
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.kinds import NON_NEGATIVE, POSITIVE, Choice, Integer
from npgrad.base.options import defer_option, option
from npgrad.base.schedules import Scheduled
from npgrad.base.timing import time_phase
from npgrad.base.types import Array
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.memory import DEFAULT_MEMORY_LIMIT_GB
from npgrad.fisher.solution import Solution
from npgrad.fisher.solve import SOLVER_CHOICE, solve_unchecked, validate_solver
from npgrad.fisher.solvers import SOLVER_TABLE
from npgrad.policies.policy import Policy

# NPG's and TRPO's option, with the TRPO paper's value.
KL_LIMIT = 0.01, Scheduled(POSITIVE), "the limit δ on an update's mean KL"


@dataclass(frozen=True, kw_only=True)
class NaturalGradient(PolicyGradient, StepBatches):
    """An algorithm that steps along the natural direction x = (F + λI)⁻¹g."""

    solver: str = option("cg", SOLVER_CHOICE, "the solver of (F + λI)x = g")
    damping: float = defer_option(0.003, Scheduled(NON_NEGATIVE), "the damping λ")
    cg_iterations: int = defer_option(10, Integer(1), "the maximum iterations of solver cg")
    cg_tolerance: float = option(
        1e-10, NON_NEGATIVE, "the relative residual at which solver cg stops"
    )
    fisher: Literal["exact", "sampled"] = option(
        "exact", Choice(["exact", "sampled"]), "the solver's F: over all actions, or those taken"
    )
    fisher_states: int | None = option(
        None, Integer(1), "a random subsample of states for the solver's F; none takes all"
    )
    memory_limit: float = option(
        DEFAULT_MEMORY_LIMIT_GB, POSITIVE, "the solver's memory limit, in GB"
    )

    @time_phase("solve")
    def solve(self, F: Fisher, g: Array, actions: Array, rng: np.random.Generator) -> Solution:
        """Solve (F + λI)x = g, (P,), with the exact F or the estimate that the options select.

        `actions` is used only with fisher="sampled", and `rng` only with `fisher_states`.
        """
        if self.fisher == "sampled":
            F = Fisher(F.policy, F.theta, F.obs, F.weights, actions, trace=F.trace)
        states = np.flatnonzero(F.weights)
        if self.fisher_states is not None and self.fisher_states < len(states):
            F = F.select_states(rng.choice(states, self.fisher_states, replace=False))
        limits = self.cg_iterations, self.cg_tolerance, self.memory_limit
        return solve_unchecked(F, g, self.solver, self.damping, *limits)

    def validate(self, policy: Policy, theta: Array, obs: Array) -> None:
        super().validate(policy, theta, obs)
        state_count = min(self.max_batch_steps, self.fisher_states or self.max_batch_steps)
        F = Fisher(policy, theta, obs)
        validate_solver(F, self.solver, self.damping, self.memory_limit, state_count)

    def get_inactive_options(self) -> dict[str, str]:
        is_iterative = SOLVER_TABLE[self.solver].is_iterative
        names = ["memory_limit"] if is_iterative else ["cg_iterations", "cg_tolerance"]
        return super().get_inactive_options() | dict.fromkeys(names, f"with solver={self.solver}")


def step_length(F: Fisher, x: Array, delta: float, damping: float) -> float:
    """Return β = √(2δ / xᵀ(F + λI)x) for a direction x (P,), or 0 if its curvature is 0.

    λ keeps β bounded as the policy becomes deterministic and xᵀFx vanishes.
    """
    max_abs = float(np.abs(x).max()) or 1.0
    u = x / max_abs  # normalized, so that its squares can neither overflow nor underflow
    curvature = F.quadratic_form(u) + damping * float(u @ u)
    return math.sqrt(2 * delta / curvature) / max_abs if 0 < curvature < math.inf else 0.0


def build_report(
    surrogate: Surrogate, solution: Solution, beta: float, search: Search | None = None
) -> Report:
    """Return the report of the step βx, or of the fraction of it that `search` accepted."""
    step = (search.fraction if search else 1.0) * beta * solution.x
    report = Report.from_solution(solution, search)
    if not (beta and solution.x.any()):
        report, beta = replace(report, status=surrogate.zero_gradient_reason or "no_curvature"), 0.0
    report = replace(
        report,
        beta=beta,
        predicted_gain=float(surrogate.gradient() @ step),
        predicted_kl=surrogate.fisher().quadratic_form(step) / 2,
    )
    return surrogate.measure(search.theta if search else surrogate.theta + step, report)
