"""TRPO's backtracking line search."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from npgrad.base.types import Array

DEFAULT_SHRINK, DEFAULT_MAX_TRIALS = 0.8, 15
TrialVerdict = Literal["accepted", "kl_too_large", "no_improvement", "not_finite"]


@dataclass(frozen=True)
class Trial:
    """One point θ + fraction · step: the objective's gain there, the KL, and the verdict."""

    fraction: float
    gain: float
    kl: float
    verdict: TrialVerdict


@dataclass(frozen=True)
class Search:
    """A line search's result: the final θ (P,), the `fraction` of `step` taken, and all trials."""

    theta: Array
    step: Array
    fraction: float
    trials: tuple[Trial, ...]

    @property
    def accepted(self) -> bool:
        """Whether a trial was accepted."""
        return self.fraction > 0

    @property
    def status(self) -> Literal["accepted", "line_search_failed"]:
        """The reason why the search terminated."""
        return "accepted" if self.accepted else "line_search_failed"


def line_search(
    objective: Callable[[Array], float],
    kl: Callable[[Array], float],
    theta: Array,
    step: Array,
    kl_limit: float = 0.01,
    shrink: float = DEFAULT_SHRINK,
    max_trials: int = DEFAULT_MAX_TRIALS,
) -> Search:
    """Find the first θ + αʲ · step, j = 0, 1, …, that increases the objective with KL ≤ δ.

    Parameters
    ----------
    objective, kl : function
        Each maps a candidate θ′ (P,) to a number.
    theta, step : (P,) array
        The initial parameters, and the full step.
    kl_limit : float
        The limit δ.
    shrink : float
        The factor α between trials.
    max_trials : int

    Returns
    -------
    Search
        Its `theta` is the accepted trial, or the unchanged θ if there is none. It also has
        `accepted`, `fraction` and `trials`.

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> search = npgrad.line_search(np.sum, lambda x: x @ x, np.zeros(1), np.ones(1), kl_limit=0.5)
    >>> [trial.verdict for trial in search.trials], search.theta
    (['kl_too_large', 'kl_too_large', 'accepted'], array([0.64]))
    """
    initial_objective = objective(theta)
    trials = []
    for j in range(max_trials if np.any(step) else 0):
        fraction = shrink**j
        candidate = theta + fraction * step
        with np.errstate(all="ignore"):  # a trial that overflows is rejected as not_finite
            gain, divergence = float(objective(candidate) - initial_objective), float(kl(candidate))
        verdict = _classify_trial(gain, divergence, kl_limit)
        trials.append(Trial(fraction, gain, divergence, verdict))
        if verdict == "accepted":
            return Search(candidate, step, fraction, tuple(trials))
    return Search(theta, step, 0.0, tuple(trials))


def _classify_trial(gain: float, kl: float, kl_limit: float) -> TrialVerdict:
    if not (math.isfinite(gain) and math.isfinite(kl)):
        return "not_finite"
    if kl > kl_limit:
        return "kl_too_large"
    return "accepted" if gain > 0 else "no_improvement"
