"""The surrogate objective: a new policy's improvement, estimated from the old one's samples."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from npgrad.algorithms.regularizer import NO_REGULARIZER, Regularizer
from npgrad.algorithms.report import Report
from npgrad.base.array_conversion import reject_foreign_theta
from npgrad.base.timing import time_phase
from npgrad.base.types import Array
from npgrad.estimation.batch import Batch
from npgrad.estimation.returns import ROUNDING_EPSILONS, is_constant
from npgrad.fisher.fisher import Fisher
from npgrad.policies.policy import Policy


class Candidate(NamedTuple):
    """A θ′ (P,) evaluated on the batch. It is cached, so a trial costs one forward pass."""

    theta: Array
    z: Array
    log_ratios: Array
    kls: Array
    gain: float


class Surrogate:
    """L(θ′) = scale · Σₙ dₙ wₙ Âₙ with ratios w = π_θ′(a|s) / π_θ(a|s), around θ (P,).

    With a `bonus`, each sample's wÂ has the bonus of its state added.

    Parameters
    ----------
    policy : Policy
    theta : (P,) array
        The parameters of the policy that collected the batch.
    batch : Batch
        Its weights are d, and its advantages Â.
    bonus : Regularizer, optional
        An entropy bonus or a log barrier.

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> policy = npgrad.Policy([npgrad.Dense(1, 1, bias=False)], npgrad.Bernoulli())
    >>> batch = npgrad.Batch(obs=[[1.0], [1.0]], actions=[0, 1], advantages=[-1, 1])
    >>> objective = npgrad.Surrogate(policy, np.zeros(1), batch)
    >>> objective.gradient(), round(objective.gain(np.array([0.4])), 3)
    (array([0.5]), 0.197)
    """

    def __init__(
        self, policy: Policy, theta: Array, batch: Batch, bonus: Regularizer = NO_REGULARIZER
    ) -> None:
        self.policy, self.theta, self.batch, self.bonus = policy, theta, batch, bonus
        self.distribution = policy.distribution
        self.actions = self.distribution.validate_actions(batch.actions, len(batch))
        self.trace = policy.trace(theta, batch.obs)
        self.z = self.trace.outputs
        self.log_prob = self.distribution.log_prob(self.z, self.actions)
        self.sample_weights = batch.scale * batch.weights  # each sample's factor in L
        self.weighted_advantages = self.sample_weights * batch.advantages
        zeros = np.zeros(len(batch), self.z.dtype)
        self._cached_candidate = Candidate(theta.copy(), self.z, zeros, zeros, 0.0)

    def gradient(self) -> Array:
        """Return g = ∇L at θ = scale · Σₙ dₙ Âₙ ∇log π(aₙ|sₙ), (P,): the policy gradient."""
        return self._gradient.copy()

    def gradient_at(self, theta_new: Array) -> Array:
        """Return ∇L at θ′ = scale · Σₙ dₙ wₙ Âₙ ∇log π_θ′(aₙ|sₙ), (P,): the gradient of `gain`."""
        trace = self.policy.trace(theta_new, self.batch.obs)
        return trace.gradient(self.gradient_in_outputs(trace.outputs))

    def compute_gradient_or_zero(self) -> Array:
        """Return g, or 0 if it is only rounding error, which β would amplify to a full step."""
        return np.zeros_like(self.theta) if self.zero_gradient_reason else self.gradient()

    @cached_property
    def zero_gradient_reason(self) -> Literal["constant_advantages", "zero_gradient"] | None:
        """The reason for treating g as zero, or None."""
        if is_constant(self.batch.advantages) and not self.bonus.entropy_bonus:
            return "constant_advantages"
        # g is a sum whose terms may cancel, so its rounding error scales with their magnitude.
        term_magnitude = np.abs(self.trace.gradient(np.abs(self._dz))).max()
        float_info = np.finfo(self.z.dtype)
        underflow_threshold = (
            float_info.tiny / float_info.eps
        )  # the terms of a smaller sum may be subnormal
        tolerance = max(ROUNDING_EPSILONS * float_info.eps * term_magnitude, underflow_threshold)
        return "zero_gradient" if np.abs(self._gradient).max() <= tolerance else None

    def fisher(self) -> Fisher:
        """Return the exact F at θ on the whole batch."""
        return self._fisher

    @cached_property
    def _dz(self) -> Array:
        return self._compute_output_gradient(
            self.z, self.weighted_advantages
        )  # at θ every ratio is 1

    @cached_property
    def _old_bonus(self) -> Array:
        return self.bonus.value(self.distribution, self.z)

    @cached_property
    @time_phase("gradient")
    def _gradient(self) -> Array:
        return self.trace.gradient(self._dz)

    @cached_property
    def _fisher(self) -> Fisher:
        return Fisher(self.policy, self.theta, self.batch.obs, self.batch.weights, trace=self.trace)

    def gradient_in_outputs(self, z: Array) -> Array:
        """Return ∂L/∂z, (N, size), where the network's outputs are z."""
        ratios = np.exp(self.distribution.log_prob(z, self.actions) - self.log_prob)
        return self._compute_output_gradient(z, self.weighted_advantages * ratios)

    def _compute_output_gradient(self, z: Array, weighted_advantages: Array) -> Array:
        dz: Array = weighted_advantages[:, None] * self.distribution.score(z, self.actions)
        return dz + self.sample_weights[:, None] * self.bonus.gradient(self.distribution, z)

    def _evaluate_candidate(self, theta_new: Array) -> Candidate:
        reject_foreign_theta(theta_new)
        if not np.array_equal(theta_new, self._cached_candidate.theta):
            with np.errstate(over="ignore", invalid="ignore"):  # NPG's step is unbounded
                z = self.policy.outputs(theta_new, self.batch.obs)
                log_ratios = self.distribution.log_prob(z, self.actions) - self.log_prob
                bonus = self.bonus.value(self.distribution, z) - self._old_bonus
                gain = float(
                    self.weighted_advantages @ np.expm1(log_ratios) + self.sample_weights @ bonus
                )
                kls = self.distribution.kl(self.z, z)
            self._cached_candidate = Candidate(theta_new.copy(), z, log_ratios, kls, gain)
        return self._cached_candidate

    def outputs(self, theta_new: Array) -> Array:
        """Return the network's outputs at θ′, (N, size)."""
        return self._evaluate_candidate(theta_new).z

    def log_ratios(self, theta_new: Array) -> Array:
        """Return log w, (N,)."""
        return self._evaluate_candidate(theta_new).log_ratios.copy()

    def gain(self, theta_new: Array) -> float:
        """Return L(θ′) − L(θ)."""
        return self._evaluate_candidate(theta_new).gain

    def kls(self, theta_new: Array) -> Array:
        """Return KL(π_θ ‖ π_θ′) in each state, (N,)."""
        return self._evaluate_candidate(theta_new).kls.copy()

    def kl(self, theta_new: Array) -> float:
        """Return the mean of KL(π_θ ‖ π_θ′) over the states."""
        return float(self.batch.weights @ self.kls(theta_new))

    def kl_gradient_at(self, theta_new: Array) -> Array:
        """Return the gradient of `kl` at θ′, (P,)."""
        trace = self.policy.trace(theta_new, self.batch.obs)
        dz = self.distribution.kl_gradient(self.z, trace.outputs)
        return trace.gradient(self.batch.weights[:, None] * dz)

    def measure(self, theta_new: Array, report: Report) -> Report:
        """Return the report with the measured KL, gain and entropy of the step to θ′."""
        _, _, log_ratios, kls, gain = self._evaluate_candidate(theta_new)
        with np.errstate(over="ignore", invalid="ignore"):
            has_weight = self.batch.weights > 0
            kl, max_kl = float(self.batch.weights @ kls), float(kls[has_weight].max())
            max_ratio = float(np.exp(log_ratios[has_weight].max()))
        entropy = float(self.batch.weights @ self.distribution.entropy(self.z))
        return replace(
            report, kl=kl, gain=gain, entropy=entropy, max_kl=max_kl, max_ratio=max_ratio
        )


def policy_gradient(policy: Policy, theta: Array, batch: Batch) -> Array:
    """Return the policy gradient g = scale · Σₙ dₙ Âₙ ∇log π_θ(aₙ|sₙ).

    Parameters
    ----------
    policy : Policy
    theta : (P,) array
    batch : Batch
        Its weights are d, and its advantages Â.

    Returns
    -------
    (P,) array

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> policy = npgrad.Policy([npgrad.Dense(1, 1, bias=False)], npgrad.Bernoulli())
    >>> batch = npgrad.Batch(obs=[[1.0], [1.0]], actions=[0, 1], advantages=[-1, 1])
    >>> npgrad.policy_gradient(policy, np.zeros(1), batch)
    array([0.5])
    """
    return Surrogate(policy, theta, batch).gradient()


def surrogate(policy: Policy, theta: Array, theta_new: Array, batch: Batch) -> float:
    """Return the surrogate objective L = scale · Σₙ dₙ Âₙ π_new(aₙ|sₙ) / π_θ(aₙ|sₙ).

    Parameters
    ----------
    policy : Policy
    theta, theta_new : (P,) array
        The parameters of the policy that collected the batch, and those to evaluate.
    batch : Batch

    Returns
    -------
    float
    """
    objective = Surrogate(policy, theta, batch)
    return math.fsum(objective.weighted_advantages) + objective.gain(theta_new)
