"""Proximal policy optimization (Schulman et al., 2017), clipped or with an adaptive KL penalty."""

from dataclasses import dataclass
from math import inf

import numpy as np

from npgrad.algorithms.algorithm import (
    LEARNING_RATE,
    MINIBATCH,
    THROTTLE_KL,
    PolicyGradient,
    Step,
    StepBatches,
)
from npgrad.algorithms.report import Report
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.kinds import POSITIVE, Integer, Real
from npgrad.base.options import defer_option, document_options, option
from npgrad.base.schedules import Schedulable, Scheduled
from npgrad.base.types import Array, State
from npgrad.nn.adam import adam_init, adam_step, iterate_minibatches

MAX_LOG_RATIO = 20.0  # ratios are clamped to e²⁰, whose square does not overflow float32


@document_options()
@dataclass(frozen=True, kw_only=True)
class PPO(PolicyGradient, StepBatches):
    """Minibatch Adam on mean[min(wÂ, clip(w, 1 − ε, 1 + ε)Â)], plus any bonus.

    With a `kl_target` the objective is mean[wÂ] − c · KL instead, and c doubles or halves after
    an update whose KL differs from the target by more than a factor of 1.5.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import npgrad
    >>> run = npgrad.train("CartPole-v1", npgrad.PPO(learning_rate=1e-3, epochs=2), steps=3000)
    >>> run.history["learning_rate"].tolist()
    [0.001, 0.001]
    """

    name = "ppo"

    learning_rate: Schedulable[float] = defer_option(3e-3, *LEARNING_RATE)
    minibatch: int = defer_option(*MINIBATCH)
    epochs: int = defer_option(5, Integer(1), "passes over each batch")
    clip: Schedulable[float] = defer_option(0.2, Scheduled(Real(0, 1)), "the clip range ε")
    kl_target: float | None = option(
        None, POSITIVE, "the target KL of an adaptive penalty, which replaces the clip"
    )
    throttle_kl: float = defer_option(*THROTTLE_KL)

    def step(self, surrogate: Surrogate, state: State, rng: np.random.Generator) -> Step:
        theta, adam_state = surrogate.theta, state.get("adam") or adam_init(surrogate.theta)
        penalty = state.get("penalty", 1.0) if self.kl_target else 0.0
        for indices in iterate_minibatches(len(surrogate.batch), self.minibatch, self.epochs, rng):
            g = self.gradient(surrogate, theta, indices, penalty)
            theta, adam_state = adam_step(theta, g, adam_state, self.learning_rate)
        report = self._build_report(surrogate, theta, penalty)
        return (
            theta,
            {"adam": adam_state, "penalty": self._adapt_penalty(penalty, report.kl)},
            report,
        )

    def gradient(self, surrogate: Surrogate, theta: Array, indices: Array, penalty: float) -> Array:
        """Return the objective's gradient at θ, (P,), on the samples with these `indices`."""
        distribution, batch = surrogate.distribution, surrogate.batch
        clip = inf if self.kl_target else self.clip
        trace = surrogate.policy.trace(theta, batch.obs[indices])
        z, actions, advantages = (
            trace.outputs,
            surrogate.actions[indices],
            batch.advantages[indices],
        )
        log_ratios = distribution.log_prob(z, actions) - surrogate.log_prob[indices]
        ratios = np.exp(np.minimum(log_ratios, MAX_LOG_RATIO))
        # Once the ratio has moved by ε in the direction of Â's sign, the min selects the clipped
        # term, whose gradient is 0.
        is_clipped = (np.sign(advantages) * (ratios - 1) > clip) | (log_ratios > MAX_LOG_RATIO)
        dz = np.where(is_clipped, 0, ratios * advantages)[:, None] * distribution.score(z, actions)
        if penalty:
            dz -= penalty * distribution.kl_gradient(surrogate.z[indices], z)
        dz += surrogate.bonus.gradient(distribution, z)
        return trace.gradient(dz / len(indices))

    def scale_step_size(self, factor: float) -> "PPO":
        return self.with_values({"learning_rate": self.learning_rate * factor})

    def get_inactive_options(self) -> dict[str, str]:
        inactive = {"clip": "with kl_target, which replaces the clip"} if self.kl_target else {}
        return super().get_inactive_options() | inactive

    def _adapt_penalty(self, penalty: float, kl: float) -> float:
        """Return the next c, bounded so that it recovers quickly from many equal adjustments."""
        if not self.kl_target or 1 / 1.5 <= kl / self.kl_target <= 1.5:
            return penalty
        return float(np.clip(penalty * (2 if kl > self.kl_target else 0.5), 1e-3, 1e3))

    def _build_report(self, surrogate: Surrogate, theta: Array, penalty: float) -> Report:
        if self.kl_target:
            return surrogate.measure(theta, Report(penalty=penalty))
        log_ratios, clip = surrogate.log_ratios(theta), self.clip
        is_clipped = (log_ratios > np.log1p(clip)) | (log_ratios < np.log1p(-clip))
        return surrogate.measure(theta, Report(clip_fraction=float(is_clipped.mean())))
