"""Observation normalization: running statistics that preserve the networks' outputs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from npgrad.base.timing import time_phase
from npgrad.base.types import Array, State
from npgrad.nn.fold import fold_input_change
from npgrad.training.heuristics.heuristic import Heuristic, HeuristicResult, UpdateInputs


class Normalization(Heuristic):
    """Adds each rollout to the observation statistics.

    θ and the algorithm's state are adjusted so that their networks' outputs do not change.
    """

    name = option_name = "normalize"
    off_value = "off"

    @time_phase("collect")
    def apply(self, inputs: UpdateInputs, state: State) -> HeuristicResult:
        before, algorithm, rollout = inputs
        old = before.policy.normalizer
        if self.setting != "running" or old is None or not old.active.any():
            return HeuristicResult(inputs, state)
        new = old.with_observations(np.asarray(rollout.obs))
        policy, change = before.policy.with_normalizer(new), old.compute_input_change(new)
        after = replace(
            before,
            policy=policy,
            theta=fold_input_change(policy.network, before.theta, change),
            state=before.state and algorithm.restandardize(policy, before.state, change),
        )
        return HeuristicResult(inputs._replace(training_state=after), state)

    def has_acted(self, history: Mapping[str, Array], has_normalizer: bool) -> bool:
        return has_normalizer and self.setting != self.off_value
