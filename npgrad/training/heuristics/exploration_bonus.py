"""An exploration bonus: early in a run, a small reward for reaching rarely visited states."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from npgrad.base.types import Array, State
from npgrad.estimation.returns import is_constant, root_mean_square, standardize
from npgrad.estimation.rollout import Rollout
from npgrad.nn.one_hot import OneHot, strip_mask
from npgrad.policies.normalizer import Normalizer
from npgrad.training.heuristics.heuristic import Heuristic, HeuristicResult, UpdateInputs

# The bonus decays to 0 over this many terminations, or steps in batches whose rewards vary.
DECAY_TERMINATIONS, DECAY_INFORMATIVE_STEPS = 15, 20_000


class ExplorationBonus(Heuristic):
    """Adds a bonus to the rollout, whose weight decays as real rewards are observed."""

    name = option_name = "novelty"

    def apply(self, inputs: UpdateInputs, state: State) -> HeuristicResult:
        training_state, _, rollout = inputs
        termination_count = state.get("termination_count", 0) + int(rollout.terminated.sum())
        informative_steps = state.get("informative_steps", 0)
        remaining = (
            1 - termination_count / DECAY_TERMINATIONS - informative_steps / DECAY_INFORMATIVE_STEPS
        )
        weight = self.setting * max(remaining, 0.0)
        if rollout.rewards.min() < rollout.rewards.max():
            warmup_steps = 0 if training_state.updates else training_state.steps
            informative_steps += warmup_steps + len(rollout)
        if weight:
            inputs = inputs._replace(rollout=add_bonus(rollout, weight))
        state = {"termination_count": termination_count, "informative_steps": informative_steps}
        return HeuristicResult(inputs, state, {"novelty_weight": weight})

    def has_acted(self, history: Mapping[str, Array], has_normalizer: bool) -> bool:
        return bool(np.any(history.get("novelty_weight", 0) > 0))


def add_bonus(rollout: Rollout, weight: float) -> Rollout:
    """Add a bonus of mean 0, whose standard deviation is `weight` times that of the rewards."""
    rewards = rollout.rewards
    if is_constant(rewards):
        reward_scale = abs(float(rewards[0])) or 1.0
    else:
        reward_scale = root_mean_square(rewards - rewards.mean())
    novelty = compute_novelty(strip_mask(rollout.next_obs))
    return replace(rollout, bonus=weight * reward_scale * standardize(novelty))


def compute_novelty(obs: Array) -> Array:
    """Return the distance of each of obs (N, features) from their mean, in standard deviations.

    For one-hot rows that is close to the count-based bonus 1 / √(the state's fraction of visits).
    """
    if isinstance(obs, OneHot):
        visit_fractions = np.bincount(obs.indices) / len(obs)
        return np.asarray(visit_fractions[obs.indices] ** -0.5)
    statistics = Normalizer.identity(np.ones(obs.shape[1], bool)).with_observations(obs)
    return np.asarray(np.linalg.norm(statistics(obs), axis=1))
