"""The diagnostics of one update."""

from dataclasses import dataclass, field, replace
from math import nan
from typing import Literal

from npgrad.algorithms.line_search import Search, Trial
from npgrad.base.types import Array
from npgrad.fisher.solution import Solution, SolverStatus

UpdateStatus = Literal[
    "accepted",
    "constant_advantages",
    "zero_gradient",
    "no_curvature",
    "line_search_failed",
]


@dataclass(frozen=True)
class Report:
    """The diagnostics of one update. A value that the algorithm does not measure is NaN.

    Attributes
    ----------
    status : str
        "accepted" if θ changed, and otherwise the reason why it did not.
    kl, gain : float
        The true mean KL(old ‖ new), and the true increase of the surrogate.
    max_kl, max_ratio : float
        The largest KL in any state of the batch, and its largest ratio π′(a|s) / π(a|s).
    predicted_kl, predicted_gain : float
        ½ ΔᵀFΔ and gᵀΔ for the step Δ that was taken.
    beta : float
        The factor β of the full step βx.
    residual, iterations, solver_status
        The solver's, for (F + λI)x = g.
    trials : tuple of Trial
        Every trial of the line search.
    full_step : (P,) array or None
        The step that the line search started from.
    entropy : float
        The old policy's mean entropy.
    explained_variance : float
        The fraction of the variance of the critic's targets that its predictions explain.
    clip_fraction : float
        The fraction of the ratios that lie outside PPO's clip range.
    penalty : float
        The coefficient of the KL that was used.
    seconds : dict
        The duration of each phase.
    """

    status: UpdateStatus = "accepted"
    kl: float = nan
    predicted_kl: float = nan
    gain: float = nan
    predicted_gain: float = nan
    beta: float = nan
    residual: float = nan
    iterations: int = 0
    solver_status: SolverStatus | Literal[""] = ""
    trials: tuple[Trial, ...] = ()
    full_step: Array | None = field(default=None, repr=False, compare=False)
    entropy: float = nan
    explained_variance: float = nan
    clip_fraction: float = nan
    penalty: float = nan
    max_kl: float = nan
    max_ratio: float = nan
    seconds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_solution(cls, solution: Solution, search: Search | None) -> "Report":
        """Return a report with the diagnostics of `solution` and, unless it is None, `search`."""
        report = cls(
            residual=solution.residual,
            iterations=solution.iterations,
            solver_status=solution.status,
        )
        if search is None:
            return report
        return replace(report, status=search.status, trials=search.trials, full_step=search.step)

    @property
    def accepted(self) -> bool:
        """Whether θ changed."""
        return self.status == "accepted"

    @property
    def backtracks(self) -> int:
        """The number of trials that the line search rejected."""
        return sum(trial.verdict != "accepted" for trial in self.trials)
