"""The comparison of an externally computed step with TRPO's or NPG's, and its result."""

import math
import textwrap
from dataclasses import dataclass, replace

import numpy as np

from npgrad.algorithms.natural_gradient import step_length
from npgrad.algorithms.npg import NPG
from npgrad.algorithms.trpo import TRPO
from npgrad.base.text_tables import format_table
from npgrad.base.types import Array
from npgrad.inspection.given_step.departures import (
    AMBIGUOUS,
    DESCRIPTIONS,
    MATCHES,
    NO_STEP,
    NOT_JUDGED,
    OTHER_CG_ITERATIONS,
    OTHER_DAMPING,
    OTHER_SHRINK,
    UNEXPLAINED,
    Departures,
)
from npgrad.inspection.given_step.directions import MIN_TOLERANCE_DEGREES
from npgrad.inspection.given_step.explanations import Explanation, StepExplainer
from npgrad.inspection.linear_system import LinearSystem, compute_angle

# Omitted from `untested`: a value close to the given one can never be ruled out.
HYPERPARAMETER_DEPARTURES = {OTHER_CG_ITERATIONS, OTHER_DAMPING, OTHER_SHRINK}


@dataclass(frozen=True, repr=False)
class GivenStep:
    """The diagnosis of an external step Δ = θ_new − θ. It is truthy only if Δ has no departure.

    Attributes
    ----------
    algorithm : str
        "TRPO" or "NPG", whose step is the reference.
    departures : tuple of str
        The fewest known departures from the algorithm that explain the step. The last is
        "ambiguous" if several explanations match equally, or "unexplained" if none is complete.
    candidates : tuple of tuple of str
        The explanations that this batch cannot distinguish, if there are several.
    untested : tuple of str
        Further departures that would give the same step on this batch.
    direction, length, search : str
        The verdict on each stage: "matches", its departures, "ambiguous" or "unexplained". It is
        "not judged" if θ did not move, if g is zero, and for NPG's search.
    precision : str
        "float32" or "float64": the inferred precision of the step, which sets the tolerances.
    angle_to_gradient, angle_to_natural : float
        In degrees, to g and to the exact (F + λI)⁻¹g.
    angle_to_solver, angle_tolerance : float
        The angle to the solver's float64 result, and the largest that rounding could explain.
    fraction : float
        The length of Δ over that of the full step βx in the same direction.
    kl, kl_limit, gain : float
        The true mean KL(old ‖ new), δ, and the true increase of the surrogate.
    trpo_kl, trpo_gain : float
        The KL and the gain of the step that `trpo_step` or `npg_step` takes.
    """

    algorithm: str
    departures: Departures
    kl: float
    kl_limit: float
    gain: float
    trpo_kl: float
    trpo_gain: float
    angle_to_gradient: float
    angle_to_natural: float
    angle_to_solver: float = math.nan
    angle_tolerance: float = math.nan
    fraction: float = math.nan
    direction: str = NOT_JUDGED
    length: str = NOT_JUDGED
    search: str = NOT_JUDGED
    precision: str = NOT_JUDGED
    candidates: tuple[Departures, ...] = ()
    untested: Departures = ()

    def __bool__(self) -> bool:
        return not self.departures

    def __repr__(self) -> str:
        return f"<GivenStep: {', '.join(self.departures) or f'matches {self.algorithm}'}>"

    def __str__(self) -> str:
        rows = [
            ("angle to g, in degrees", self.angle_to_gradient, None),
            ("angle to the exact (F + λI)⁻¹g", self.angle_to_natural, None),
            ("angle to the solver's direction", self.angle_to_solver, self.angle_tolerance),
            ("length over the full step's", self.fraction, None),
            ("true KL", self.kl, self.kl_limit),
            (f"true KL of {self.algorithm}'s step", self.trpo_kl, self.kl_limit),
            ("gain", self.gain, None),
            (f"gain of {self.algorithm}'s step", self.trpo_gain, None),
        ]
        stages = [(stage, getattr(self, stage)) for stage in ("direction", "length", "search")]
        lines = [
            f"The given step is {'' if self else 'not '}{self.algorithm}'s step for these options.",
            format_table(["measure", "value", "limit"], rows),
            format_table(["stage", "verdict"], stages),
            *(textwrap.fill(text, 100, subsequent_indent="  ") for text in self._format_notes()),
        ]
        return "\n".join(lines)

    def _format_notes(self) -> list[str]:
        notes = [f"{x}: {DESCRIPTIONS[x]}" for x in self.departures if x in DESCRIPTIONS]
        if self.candidates:
            candidates = "; ".join(" with ".join(names) or "none" for names in self.candidates)
            notes.append(f"This batch cannot distinguish these explanations: {candidates}.")
        if self.direction == UNEXPLAINED:
            notes.append(
                "No known departure gives this direction. Compare g and Fv first, and check "
                "that the advantages, damping and cg_iterations are those used for the step."
            )
        if self.direction == MATCHES and self.angle_to_solver > MIN_TOLERANCE_DEGREES["float32"]:
            notes.append(
                f"The direction is {self.angle_to_solver:.3g}° from the solver's float64 result. "
                f"Rounding in {self.precision} can cause that here, but so can a few more "
                "or fewer CG iterations. To distinguish them, use float64 and more damping."
            )
        if self.direction in (UNEXPLAINED, OTHER_CG_ITERATIONS) and self.precision == "float64":
            notes.append(
                "theta_new has float64 precision, which sets the tolerance. If g or Fv was "
                "computed in float32, round theta_new to float32."
            )
        if self.direction == NOT_JUDGED and UNEXPLAINED in self.departures:
            notes.append("θ moved although this batch has a zero gradient, which gives no step.")
        if self.length == UNEXPLAINED:
            notes.append(
                "No known formula for β and line search give this length. Check that kl_limit, "
                "damping and shrink are those used for the step."
            )
        if self.untested:
            notes.append(
                "On this batch, adding any of these departures would give the same step: "
                f"{'; '.join(self.untested)}."
            )
        return notes


def diagnose_step(system: LinearSystem, algorithm: TRPO | NPG, theta_new: Array) -> GivenStep:
    """Compare the step to `theta_new` (P,) with the step that `algorithm` takes on `system`."""
    surrogate, report = system.surrogate, system.snapshot.report
    step = theta_new - surrogate.theta
    with np.errstate(all="ignore"):  # an incorrect step may overflow
        result = GivenStep(
            algorithm=type(algorithm).__name__,
            departures=(),
            kl=surrogate.kl(theta_new),
            kl_limit=system.kl_limit,
            gain=surrogate.gain(theta_new),
            trpo_kl=report.kl,
            trpo_gain=report.gain,
            angle_to_gradient=compute_angle(step, system.g),
            angle_to_natural=system.compute_angle_to_exact(step),
        )
        if np.array_equal(theta_new.astype(np.float32), surrogate.theta.astype(np.float32)):
            return replace(result, departures=(NO_STEP,) if report.accepted else ())
        if surrogate.zero_gradient_reason:  # there is no reference direction
            return replace(result, departures=(UNEXPLAINED,))
        explainer = StepExplainer(system, algorithm, step)
        matcher = explainer.matcher
        angle, tolerance = matcher.measure_angle_to_solver()
        full_scale = step_length(system.fisher, step, system.kl_limit, system.damping)
        result = replace(
            result,
            angle_to_solver=angle if explainer.sign > 0 else 180 - angle,
            angle_tolerance=tolerance,
            precision=matcher.precision,
            fraction=1 / full_scale if full_scale else math.nan,
        )
        result = _add_verdicts(result, list(explainer.generate_explanations()))
        return result if isinstance(algorithm, TRPO) else replace(result, search=NOT_JUDGED)


def _add_verdicts(result: GivenStep, explanations: list[Explanation]) -> GivenStep:
    """Return `result` with the departures that all lowest-cost `explanations` share."""
    min_cost = min(explanation.cost for explanation in explanations)
    unexplained_count = min_cost[0]
    simplest = [explanation for explanation in explanations if explanation.cost == min_cost]
    candidates = tuple(dict.fromkeys(explanation.departures for explanation in simplest))
    shared = tuple(name for name in candidates[0] if all(name in other for other in candidates))
    is_ambiguous = len(candidates) > 1
    untested = (
        name
        for explanation in explanations
        if explanation.cost[0] == unexplained_count
        and len(explanation.departures) == len(shared) + 1
        and {*shared} < {*explanation.departures}
        for name in explanation.departures
        if name not in {*shared, *HYPERPARAMETER_DEPARTURES}
    )

    def format_verdict(stage: str) -> str:
        names, *alternatives = {getattr(explanation, stage) for explanation in simplest}
        if alternatives:
            return AMBIGUOUS
        return UNEXPLAINED if names is None else ", ".join(names) or MATCHES

    return replace(
        result,
        departures=shared + (AMBIGUOUS,) * is_ambiguous + (UNEXPLAINED,) * (unexplained_count > 0),
        candidates=candidates if is_ambiguous else (),
        untested=() if is_ambiguous else tuple(dict.fromkeys(untested)),
        direction=format_verdict("direction"),
        length=format_verdict("length"),
        search=format_verdict("search"),
    )
