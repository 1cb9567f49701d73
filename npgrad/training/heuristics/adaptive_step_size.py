"""A KL-adaptive step size, for the algorithms that have no trust region.

The KL of a step of fixed length in θ grows without bound as the policy approaches determinism,
until a single update can collapse the return.
"""

import math
from collections.abc import Mapping

import numpy as np

from npgrad.algorithms.report import Report
from npgrad.base.types import Array, State
from npgrad.training.heuristics.heuristic import Heuristic, HeuristicResult, UpdateInputs

# The limits on the step size's change between two updates.
MAX_DECREASE_FACTOR, MAX_INCREASE_FACTOR = 10.0, 1.5


class AdaptiveStepSize(Heuristic):
    """Scales the step size by the factor ≤ 1 that would have put the last KL at its target."""

    name, option_name = "throttle", "throttle_kl"

    def apply(self, inputs: UpdateInputs, state: State) -> HeuristicResult:
        scale = compute_step_scale(self.setting, **state) if self.setting and state else 1.0
        scaled_algorithm = inputs.algorithm.scale_step_size(scale) if scale < 1 else None
        if scaled_algorithm is None:
            scale = 1.0
        else:
            inputs = inputs._replace(algorithm=scaled_algorithm)
        return HeuristicResult(inputs, {"last_scale": scale}, {"step_scale": scale})

    def observe_update(self, state: State, report: Report) -> State:
        return state | {"last_kl": report.kl}

    def has_acted(self, history: Mapping[str, Array], has_normalizer: bool) -> bool:
        return bool(np.any(history.get("step_scale", 1) < 1))


def compute_step_scale(target_kl: float, last_scale: float, last_kl: float) -> float:
    """Return the next factor on the step size. The KL grows as the square of the step."""
    overshoot = math.sqrt(last_kl / target_kl) if math.isfinite(last_kl) else math.inf
    overshoot = min(max(overshoot, 1 / MAX_INCREASE_FACTOR), MAX_DECREASE_FACTOR)
    return float(min(last_scale / overshoot, 1.0))
