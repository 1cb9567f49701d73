"""REINFORCE (Williams, 1992): a step along the policy gradient of complete episodes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from npgrad.algorithms.algorithm import LEARNING_RATE, THROTTLE_KL, PolicyGradient, Step
from npgrad.algorithms.report import Report
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.kinds import Choice, Integer
from npgrad.base.options import defer_option, document_options, option
from npgrad.base.schedules import Schedulable
from npgrad.base.types import Array, State
from npgrad.estimation.rollout import Rollout
from npgrad.nn.adam import adam_init, adam_step


@document_options()
@dataclass(frozen=True, kw_only=True)
class Reinforce(PolicyGradient):
    """ĝ = (1/K) Σ_τ Σₜ ∇log π(aₜ|sₜ) · Ψₜ over K episodes, then θ ← θ + η ĝ or Adam's step.

    Ψₜ is the "whole" return R(τ), or the return from t on: "to_go", or "discounted_to_go" with
    the factor γᵗ that makes ĝ unbiased. A critic subtracts its V as a baseline.

    Parameters
    ----------
    {options}
    """

    name = "reinforce"
    # A baseline fitted to the current batch would bias ĝ. The mlp critic is fitted only afterwards.
    defaults = {"critic": "mlp", "gae_lambda": 1.0, "novelty": 0.0, "num_envs": 10}

    returns: Literal["whole", "to_go", "discounted_to_go"] = option(
        "to_go", Choice(["whole", "to_go", "discounted_to_go"]), "the return that weights a score"
    )
    learning_rate: Schedulable[float] = defer_option(1e-2, *LEARNING_RATE)
    episodes: int = option(10, Integer(1, 10**6), "complete episodes for each update")
    optimizer: Literal["adam", "plain"] = option(
        "adam", Choice(["adam", "plain"]), "Adam, or plain gradient ascent θ + ηg"
    )
    throttle_kl: float = defer_option(*THROTTLE_KL)

    def weight_advantages(self, rollout: Rollout, advantages: Array) -> tuple[Array, Array, float]:
        """Return the advantages, weights and scale whose product is Ψₜ / K, for K episodes."""
        episode_starts = rollout.find_episode_starts()
        if self.returns == "whole":
            advantages = advantages[episode_starts]  # R(τ) is the return from the first step on
        times = np.arange(len(rollout)) - episode_starts
        weights = (self.gamma if self.returns == "discounted_to_go" else 1.0) ** times
        return advantages, weights / weights.sum(), weights.sum() / rollout.ends.sum()

    def scale_step_size(self, factor: float) -> "Reinforce":
        return self.with_values({"learning_rate": self.learning_rate * factor})

    def request(self, steps: int) -> dict[str, Any]:
        return {"episodes": self.episodes}

    def step(self, surrogate: Surrogate, state: State, rng: np.random.Generator) -> Step:
        theta, g, learning_rate = surrogate.theta, surrogate.gradient(), self.learning_rate
        if self.optimizer == "adam":
            theta, state = adam_step(theta, g, state or adam_init(theta), learning_rate)
        else:
            theta = theta + learning_rate * g
        return theta, state, surrogate.measure(theta, Report())
