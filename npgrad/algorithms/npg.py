"""The natural policy gradient (Kakade, 2001)."""

from dataclasses import dataclass

from numpy.random import Generator

from npgrad.algorithms.algorithm import Step
from npgrad.algorithms.natural_gradient import KL_LIMIT, NaturalGradient, build_report, step_length
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.kinds import POSITIVE
from npgrad.base.options import defer_option, document_options, option
from npgrad.base.schedules import Schedulable
from npgrad.base.types import State


@document_options()
@dataclass(frozen=True, kw_only=True)
class NPG(NaturalGradient):
    """Maximize gᵀΔ subject to ½ Δᵀ(F + λI)Δ ≤ δ, and take that step without a line search.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import npgrad
    >>> run = npgrad.train("CartPole-v1", npgrad.NPG(solver="inverse"), steps=2000)
    >>> str(run.history["solver_status"][0])
    'converged'
    """

    name = "npg"

    kl_limit: Schedulable[float] = defer_option(*KL_LIMIT)
    step_size: float | None = option(None, POSITIVE, "a fixed β; none derives it from kl_limit")

    def step(self, surrogate: Surrogate, state: State, rng: Generator) -> Step:
        theta, delta, damping = surrogate.theta, self.kl_limit, self.damping
        g = surrogate.compute_gradient_or_zero()  # g = ∇L at θ, or 0 if that is only rounding error
        F = surrogate.fisher()  # F = the Hessian of the mean KL at θ
        solution = self.solve(F, g, surrogate.actions, rng)
        x = solution.x  # x ≈ (F + λI)⁻¹g, by default from conjugate gradient
        beta = self.step_size or step_length(F, x, delta, damping)  # β = √(2δ / xᵀ(F + λI)x)
        return theta + beta * x, state, build_report(surrogate, solution, beta)

    def get_inactive_options(self) -> dict[str, str]:
        inactive = {"kl_limit": "with a fixed step_size"} if self.step_size else {}
        return super().get_inactive_options() | inactive
