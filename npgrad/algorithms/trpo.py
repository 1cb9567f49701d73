"""Trust region policy optimization (Schulman et al., 2015): NPG's step, and a line search."""

from dataclasses import dataclass

from numpy.random import Generator

from npgrad.algorithms.algorithm import Step
from npgrad.algorithms.line_search import DEFAULT_MAX_TRIALS, DEFAULT_SHRINK, line_search
from npgrad.algorithms.natural_gradient import KL_LIMIT, NaturalGradient, build_report, step_length
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.kinds import Integer, Real
from npgrad.base.options import defer_option, document_options, option
from npgrad.base.schedules import Schedulable
from npgrad.base.types import State


@document_options()
@dataclass(frozen=True, kw_only=True)
class TRPO(NaturalGradient):
    """Maximize the surrogate L subject to a mean KL(old ‖ new) of at most δ.

    Parameters
    ----------
    {options}

    Examples
    --------
    An option that is None is resolved by `train`, from the preset or the environment.

    >>> import npgrad
    >>> trpo = npgrad.TRPO(kl_limit=0.01, solver="cholesky")
    >>> trpo.kl_limit, trpo.damping
    (0.01, None)
    >>> run = npgrad.train("CartPole-v1", trpo, steps=3000)
    >>> bool(run.history["kl"].max() <= 0.01)
    True
    """

    name = "trpo"

    kl_limit: Schedulable[float] = defer_option(*KL_LIMIT)
    shrink: float = option(DEFAULT_SHRINK, Real(0, 1), "the factor α between line-search trials")
    max_trials: int = defer_option(
        DEFAULT_MAX_TRIALS, Integer(1, 1000), "the maximum number of line-search trials"
    )

    def step(self, surrogate: Surrogate, state: State, rng: Generator) -> Step:
        theta, delta = surrogate.theta, self.kl_limit
        g = surrogate.compute_gradient_or_zero()  # g = ∇L at θ, or 0 if that is only rounding error
        F = surrogate.fisher()  # F = the Hessian of the mean KL at θ
        solution = self.solve(F, g, surrogate.actions, rng)
        x = solution.x  # x ≈ (F + λI)⁻¹g, by default from conjugate gradient
        beta = step_length(F, x, delta, self.damping)  # β = √(2δ / xᵀ(F + λI)x)
        search = line_search(  # the first θ + αʲβx with a gain in L and KL ≤ δ; or else θ
            surrogate.gain, surrogate.kl, theta, beta * x, delta, self.shrink, self.max_trials
        )
        return search.theta, state, build_report(surrogate, solution, beta, search)
