"""The penalty method: maximize the surrogate minus a multiple of the KL."""

from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Literal

import numpy as np

from npgrad.algorithms.algorithm import THROTTLE_KL, Step
from npgrad.algorithms.line_search import line_search
from npgrad.algorithms.natural_gradient import NaturalGradient
from npgrad.algorithms.report import Report
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.kinds import POSITIVE, Choice, Integer
from npgrad.base.options import defer_option, document_options, option
from npgrad.base.types import Array, State

MAX_HALVINGS = 40  # the maximum KL can have far higher curvature than F, the mean KL's Hessian


@document_options()
@dataclass(frozen=True, kw_only=True)
class Penalty(NaturalGradient):
    """Maximize L(θ′) − c · KL(θ ‖ θ′) by steps (F + λI)⁻¹∇ / c, each halved until it improves.

    The first step is x / c, the maximum of the quadratic model, and is NPG's step if c = 1/β. With
    the theorem's C and the maximum KL, the objective is a lower bound on the gain in J, so no step
    decreases J. That is minorization-maximization.

    Parameters
    ----------
    {options}
    """

    name = "penalty"

    penalty: float = defer_option(0.5, POSITIVE, "the coefficient c of the KL")
    penalty_kl: Literal["mean", "max"] = option(
        "mean", Choice(["mean", "max"]), "whether the mean or the maximum KL is penalized"
    )
    penalty_steps: int = option(2, Integer(1), "ascent steps on each batch")
    throttle_kl: float = defer_option(*THROTTLE_KL)

    def step(self, surrogate: Surrogate, state: State, rng: np.random.Generator) -> Step:
        theta, F, c = surrogate.theta, surrogate.fisher(), self.penalty
        objective, iterations = partial(self.objective, surrogate), []
        for _ in range(self.penalty_steps):
            g = self.gradient(surrogate, theta)
            solution = self.solve(F, g, surrogate.actions, rng)  # x = (F + λI)⁻¹g
            search = line_search(
                objective, surrogate.kl, theta, solution.x / c, inf, 0.5, MAX_HALVINGS
            )
            theta = search.theta
            iterations.append((solution, search))
            if not search.accepted:
                break
        report = Report.from_solution(*iterations[0])  # the first iteration's solver and trials
        return theta, state, surrogate.measure(theta, replace(report, penalty=c))

    def objective(self, surrogate: Surrogate, theta_new: Array) -> float:
        """Return L(θ′) − L(θ) − c · KL(θ ‖ θ′) for θ′ (P,)."""
        kls = surrogate.kls(theta_new)
        kl = float(self._compute_kl_weights(surrogate, kls) @ kls)
        return surrogate.gain(theta_new) - self.penalty * kl

    def gradient(self, surrogate: Surrogate, theta_new: Array) -> Array:
        """Return the objective's gradient at θ′, (P,)."""
        trace = surrogate.policy.trace(theta_new, surrogate.batch.obs)
        distribution, z = surrogate.distribution, trace.outputs
        weights = self._compute_kl_weights(surrogate, distribution.kl(surrogate.z, z))
        dz = surrogate.gradient_in_outputs(z)
        dz -= self.penalty * weights[:, None] * distribution.kl_gradient(surrogate.z, z)
        return trace.gradient(dz)

    def scale_step_size(self, factor: float) -> "Penalty":
        return self.with_values({"penalty": self.penalty / factor})

    def _compute_kl_weights(self, surrogate: Surrogate, kls: Array) -> Array:
        """Return each state's weight (N,) in the penalized KL."""
        is_max = np.arange(len(kls)) == kls.argmax()
        return is_max if self.penalty_kl == "max" else surrogate.batch.weights
