"""Section 5: the update's full step, and the trials of its line search."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from npgrad.algorithms.line_search import Trial
from npgrad.algorithms.penalty import Penalty
from npgrad.base.types import Array
from npgrad.inspection.linear_system import (
    NO_STEP_REASONS,
    LinearSystem,
    SectionSkipped,
)

STEP_FRACTIONS = np.linspace(0, 1.25, 51)


@dataclass(frozen=True)
class StepPath:
    """θ + fraction · Δ along the full `step` Δ (P,). The other arrays are (points,).

    gain, linear_gain: the true increase of the surrogate, and gᵀΔ · fraction.
    kl, quadratic_kl: the true mean KL, and ½ ΔᵀFΔ · fraction².
    objective: what the line search maximizes: the gain, minus c · KL for the penalty method.
    state_kls: each state's term of the mean KL at the full step, (N,).
    angle: between Δ and the exact damped direction (F + λI)⁻¹g, in degrees.
    """

    step: Array
    fractions: Array
    gain: Array
    linear_gain: Array
    kl: Array
    quadratic_kl: Array
    objective: Array
    state_kls: Array
    angle: float


@dataclass(frozen=True)
class LineSearch:
    """The update's `trials`, the reason for each verdict, and the `path` that they lie on.

    An algorithm with no line search has no trials, and its path is along the step that it took.
    `kl_limit` is δ, or None for an algorithm that has none.
    """

    kl_limit: float | None
    trials: tuple[Trial, ...]
    reasons: tuple[str, ...]
    path: StepPath


def analyze_line_search(system: LinearSystem, left_out: dict[str, str]) -> LineSearch:
    """Return the update's trials, with the gain and the KL along its full step."""
    snapshot = system.snapshot
    report, options = snapshot.report, snapshot.options
    if report.status in NO_STEP_REASONS:
        raise SectionSkipped(f"no step was tried: {NO_STEP_REASONS[report.status]}")
    kl_limit = options.get("kl_limit")
    penalty = None
    if "penalty_kl" in options:
        penalty = Penalty(**{k: options[k] for k in ("penalty", "penalty_kl") if k in options})
    reasons = tuple(_explain_verdict(x, kl_limit, penalty is not None) for x in report.trials)
    path = _evaluate_path(system, snapshot.full_step, penalty)
    return LineSearch(kl_limit, report.trials, reasons, path)


def _evaluate_path(system: LinearSystem, step: Array, penalty: Penalty | None) -> StepPath:
    surrogate, trials = system.surrogate, system.snapshot.report.trials
    fractions = np.union1d(STEP_FRACTIONS, [1.0, *(trial.fraction for trial in trials)])
    objective = partial(penalty.objective, surrogate) if penalty else surrogate.gain
    with np.errstate(all="ignore"):  # a rejected step may overflow
        thetas = (surrogate.theta + fraction * step for fraction in fractions)
        points = [(surrogate.gain(t), surrogate.kl(t), objective(t)) for t in thetas]
        state_kls = surrogate.batch.weights * surrogate.kls(surrogate.theta + step)
    gains, kls, objectives = np.transpose(points)
    return StepPath(
        step=step,
        fractions=fractions,
        gain=gains,
        linear_gain=fractions * float(system.gradient @ step),
        kl=kls,
        quadratic_kl=fractions**2 * system.fisher.quadratic_form(step) / 2,
        objective=objectives,
        state_kls=state_kls,
        angle=system.compute_angle_to_exact(step),
    )


def _explain_verdict(trial: Trial, kl_limit: float | None, has_penalty: bool) -> str:
    objective = "the surrogate minus the KL penalty" if has_penalty else "the surrogate"
    kl_text = f"the KL is {trial.kl / (kl_limit or math.inf):.4g} × δ"
    gain_text = f"{objective} is unchanged"
    if trial.gain != 0:
        gain_text = f"{objective} {'increases' if trial.gain > 0 else 'decreases'}"
    return {
        "accepted": f"{gain_text}, and {kl_text}" if kl_limit else gain_text,
        "kl_too_large": f"{kl_text}, {'though' if trial.gain > 0 else 'and'} {gain_text}",
        "no_improvement": f"{gain_text}, though {kl_text}" if kl_limit else gain_text,
        "not_finite": "the surrogate or the KL overflows",
    }.get(trial.verdict, trial.verdict)
