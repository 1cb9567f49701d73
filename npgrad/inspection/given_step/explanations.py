"""Enumeration of the small sets of known departures from TRPO that reproduce a given step.

The length and the line search are tested along the step's own direction. Those tests are therefore
accurate to several digits, however much rounding has changed the direction.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np

from npgrad.algorithms.line_search import line_search
from npgrad.algorithms.natural_gradient import step_length
from npgrad.algorithms.npg import NPG
from npgrad.algorithms.trpo import TRPO
from npgrad.base.errors import InputError, SolverError
from npgrad.base.types import Array
from npgrad.inspection.given_step import departures
from npgrad.inspection.given_step.departures import Departures
from npgrad.inspection.given_step.directions import DirectionMatcher, build_sampled_fisher
from npgrad.inspection.linear_system import LinearSystem, compute_angle
from npgrad.policies.categorical import Categorical

COMMON_DAMPINGS = (0.0, 1e-3, 1e-2, 0.1)
COMMON_SHRINK_FACTORS = (0.5, 0.8, 0.9)
MAX_DEPARTURES = 3  # with more, some combination would match any length by coincidence
LENGTH_RTOL, MAX_LENGTH_RTOL = 2e-4, 0.02
KL_RTOL = 1e-3
# The rounding error of β = √(2δ / gᵀx) may be these multiples of the largest measured one, up to
# a limit that keeps the trials of a line search distinct.
BETA_ERROR_FACTORS, MAX_BETA_RTOL = (1, 3), 0.05


@dataclass(frozen=True)
class Explanation:
    """The departures at each stage of the step. None means that the stage is unexplained.

    The length matches within `beta_error_factor` times the rounding error of β = √(2δ / gᵀx).
    """

    direction: Departures | None
    length: Departures | None
    search: Departures | None
    beta_error_factor: int = 0

    @property
    def departures(self) -> Departures:
        """The departures of all stages, without duplicates."""
        stages = self.direction, self.length, self.search
        return tuple(dict.fromkeys(name for stage in stages for name in stage or ()))

    @property
    def cost(self) -> tuple[int, int, bool]:
        """The number of unexplained stages, the number of assumptions, and a tie-breaker.

        Rounding in β is an assumption like a departure, so it cannot hide a departure that gives
        the length exactly. It loses a tie if it exceeds the measured error.
        """
        unexplained_count = (self.direction is None) + (self.length is None)
        assumption_count = len(self.departures) + (self.beta_error_factor > 0)
        return unexplained_count, assumption_count, self.beta_error_factor > 1


class StepExplainer:
    """Tests combinations of departures against a non-zero `step` (P,)."""

    def __init__(self, system: LinearSystem, algorithm: TRPO | NPG, step: Array) -> None:
        self.system, self.algorithm, self.step = system, algorithm, step
        self.sign = -1 if system.g @ step < 0 else 1
        self.matcher = DirectionMatcher(system, algorithm, self.sign * step)
        # θ_new is rounded to its precision, which gives the step an error of about eps · ‖θ‖.
        epsilon = np.finfo(self.matcher.precision).eps
        rounding_rtol = epsilon * np.linalg.norm(system.surrogate.theta) / np.linalg.norm(step)
        self.length_rtol = min(LENGTH_RTOL + float(rounding_rtol), MAX_LENGTH_RTOL)

    def generate_explanations(self) -> Iterator[Explanation]:
        """Yield every explanation that matches, including those with unexplained stages."""
        sign_error = (departures.DOWNHILL,) if self.sign < 0 else ()
        for changes, delta, damping in self._generate_hyperparameters():
            matches = list(self._match_direction(damping, vary_iterations=not changes))
            directions = [sign_error + changes + names for names in matches]
            # By the direction alone, a scaled KL is indistinguishable from another damping.
            if delta == self.system.kl_limit:
                yield from (Explanation(direction, None, None) for direction in directions)
            for length, full_scale in self._generate_full_scales(delta, damping):
                searches = self._match_line_search(full_scale, delta, self.length_rtol)
                for search, direction in product(searches, [*directions, None]):
                    # The direction and the length must use the same F.
                    if departures.SAMPLED_FISHER in set(length) - set(direction or ()):
                        continue
                    explanation = Explanation(direction, changes + length, search)
                    if len(explanation.departures) + 2 * (direction is None) <= MAX_DEPARTURES:
                        yield explanation
                if () in matches and set(length) <= {departures.MISSING_TWO}:
                    for search, factor in self._match_rounded_beta(full_scale, delta, damping):
                        explanation = Explanation(
                            sign_error + changes, changes + length, search, factor
                        )
                        # With this tolerance, two departures or another shrink match too often.
                        names = explanation.departures
                        if len(names) <= 1 and departures.OTHER_SHRINK not in names:
                            yield explanation
        yield Explanation(None, None, None)

    def _generate_hyperparameters(self) -> Iterator[tuple[Departures, float, float]]:
        """Yield (departures, δ, λ). Dividing the KL by c is equivalent to using cδ and cλ."""
        delta, damping, snapshot = self.system.kl_limit, self.system.damping, self.system.snapshot
        distribution = snapshot.policy.distribution
        action_count = distribution.size if type(distribution) is Categorical else 1
        kl_divisors = {
            departures.KL_MEAN_OVER_DIMENSIONS: math.prod(distribution.action_shape),
            departures.KL_MEAN_OVER_ACTIONS: action_count,
            departures.KL_SUM_OVER_STATES: 1 / len(snapshot.batch),
        }
        yield (), delta, damping
        for name, c in kl_divisors.items():
            if c != 1:
                yield (name,), c * delta, c * damping
        for other_damping in COMMON_DAMPINGS:
            if other_damping != damping:
                yield (departures.OTHER_DAMPING,), delta, other_damping

    def _match_direction(self, damping: float, vary_iterations: bool) -> Iterator[Departures]:
        """Yield each set of departures that gives the step's direction at `damping`."""
        matcher = self.matcher
        for is_sampled in sorted({matcher.is_sampled, True}):
            with suppress(InputError, SolverError):  # some solvers reject damping = 0
                if matcher.match_solver(is_sampled, damping):
                    yield () if is_sampled == matcher.is_sampled else (departures.SAMPLED_FISHER,)
                    vary_iterations &= is_sampled != matcher.is_sampled
        if compute_angle(matcher.step, self.system.g) <= matcher.min_tolerance:
            yield (departures.PLAIN_GRADIENT,)
        if vary_iterations and matcher.match_other_iteration_count(damping):
            yield (departures.OTHER_CG_ITERATIONS,)

    def _generate_full_scales(
        self, delta: float, damping: float
    ) -> Iterator[tuple[Departures, float]]:
        """Yield, for each formula for β, its departures and the full step's length over ‖step‖."""
        sampled_fisher = build_sampled_fisher(self.system.surrogate)
        fishers = {(): self.system.fisher, (departures.SAMPLED_FISHER,): sampled_fisher}
        deltas = {(): delta, (departures.MISSING_TWO,): delta / 2}
        dampings = {(): damping} | ({(departures.UNDAMPED_BETA,): 0.0} if damping else {})
        for fisher_key, delta_key, damping_key in product(fishers, deltas, dampings):
            F = fishers[fisher_key]
            if full_scale := step_length(F, self.step, deltas[delta_key], dampings[damping_key]):
                yield fisher_key + delta_key + damping_key, full_scale

    def _match_rounded_beta(
        self, full_scale: float, delta: float, damping: float
    ) -> Iterator[tuple[Departures, int]]:
        """Yield each search that matches within a factor of β's rounding error, with the factor."""
        beta_error = self.matcher.measure_beta_error(damping)
        for factor in BETA_ERROR_FACTORS:
            rtol = self.length_rtol + min(factor * beta_error, MAX_BETA_RTOL)
            for search in self._match_line_search(full_scale, delta, rtol):
                yield search, factor

    def _match_line_search(
        self, full_scale: float, delta: float, rtol: float
    ) -> Iterator[Departures]:
        """Yield the departures of each line search that backtracks to the step from its multiple.

        `full_scale` is that multiple up to the relative error `rtol`, and `delta` is the KL limit.
        """
        if not isinstance(self.algorithm, TRPO):  # NPG always takes the full step
            if abs(full_scale - 1) <= rtol:
                yield ()
            return
        surrogate, max_trials = self.system.surrogate, self.algorithm.max_trials
        kl_functions = {(): surrogate.kl, (departures.KL_REVERSED,): self._compute_reversed_kl}
        for shrink in sorted({self.algorithm.shrink, *COMMON_SHRINK_FACTORS}):
            j = round(-math.log(full_scale) / math.log(shrink))  # the step's trial index, from 0
            if not 0 <= j < max_trials or abs(full_scale * shrink**j - 1) > rtol:
                continue
            shrink_change = () if shrink == self.algorithm.shrink else (departures.OTHER_SHRINK,)
            for kl_change, kl in kl_functions.items():
                # A trial whose KL is within KL_RTOL of δ may be either accepted or rejected.
                if any(
                    self._count_rejections(kl, kl_limit, shrink, j, self.sign) == j
                    for kl_limit in (delta * (1 - KL_RTOL), delta * (1 + KL_RTOL))
                ):
                    yield shrink_change + kl_change
            if j == 0:
                yield (*shrink_change, departures.NO_LINE_SEARCH)
            elif self._count_rejections(surrogate.kl, delta, shrink, j, 1) > j:
                yield (*shrink_change, departures.REJECTED_TRIAL_KEPT)

    def _count_rejections(
        self,
        kl: Callable[[Array], float],
        kl_limit: float,
        shrink: float,
        j: int,
        sign: int,
    ) -> int:
        """Count the rejections by a line search on `sign` · gain, whose trial j is the step."""
        surrogate = self.system.surrogate
        theta, full_step = surrogate.theta, self.step / shrink**j
        search = line_search(
            lambda x: sign * surrogate.gain(x), kl, theta, full_step, kl_limit, shrink, j + 1
        )
        return len(search.trials) - search.accepted

    def _compute_reversed_kl(self, theta_new: Array) -> float:
        """Return the mean KL(new ‖ old)."""
        surrogate = self.system.surrogate
        kls = surrogate.distribution.kl(surrogate.outputs(theta_new), surrogate.z)
        return float(surrogate.batch.weights @ kls)
