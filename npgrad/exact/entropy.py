"""A finite MDP whose reward includes the policy's entropy."""

import copy
from typing import Any

import numpy as np

from npgrad.algorithms.surrogate import policy_gradient
from npgrad.base.errors import InputError
from npgrad.base.kinds import POSITIVE
from npgrad.base.options import parse_value
from npgrad.base.types import Array
from npgrad.estimation.batch import Batch
from npgrad.exact.bellman import VALUE_RTOL, expectation
from npgrad.exact.validation import validate_probabilities
from npgrad.policies.categorical import log_softmax
from npgrad.policies.policy import Policy


class EntropyRegularizedMDP:
    """J = E Σₜ γᵗ (rₜ − τ log π(aₜ|sₜ)) for a TabularMDP and a `temperature` τ. `pi` is (S, A).

    For a fixed policy, J is the return of the unregularized MDP with the rewards r − τ log π. The
    same holds for ∇J, since the gradient of −τ log π has mean 0 under π.
    """

    def __init__(self, mdp: Any, temperature: float) -> None:
        if mdp.gamma == 1:
            raise InputError(
                "with_entropy requires gamma < 1, got gamma=1, at which the entropy of an episode "
                "that never terminates is unbounded"
            )
        self.mdp, self.temperature = mdp, parse_value("temperature", POSITIVE, temperature)

    def expected_return(self, pi: Array) -> float:
        """Return J."""
        return float(self._add_entropy_rewards(pi).expected_return(pi))

    def values(self, pi: Array) -> Array:
        """Return V(s) = Σₐ π(a|s) (Q(s, a) − τ log π(a|s)), (S,)."""
        return np.asarray(self._add_entropy_rewards(pi).values(pi))

    def q_values(self, pi: Array) -> Array:
        """Return Q(s, a) = r(s, a) + γ E V(s′), (S, A). The first step has no entropy term."""
        outcomes = self.mdp.outcomes
        next_values = self.values(pi)[outcomes.next_state] * ~outcomes.terminated
        expected_next_values = expectation(outcomes.probability, next_values)
        q: Array = self.mdp.rewards + self.mdp.gamma * expected_next_values
        return np.where(self.mdp.available, q, -np.inf)

    def policy_return(self, policy: Policy, theta: Array) -> float:
        """Return J(θ) for θ (P,)."""
        return self.expected_return(self.mdp.probabilities(policy, theta))

    def batch(self, policy: Policy, theta: Array) -> Batch:
        """Return every (s, a) with its weight, and the advantage Q − τ log π − V."""
        pi = self.mdp.probabilities(policy, theta)
        batch: Batch = self._add_entropy_rewards(pi).batch(policy, theta)
        return batch

    def gradient(self, policy: Policy, theta: Array) -> Array:
        """Return ∇J, (P,), for θ (P,)."""
        return policy_gradient(policy, theta, self.batch(policy, theta))

    def optimal_probabilities(self) -> Array:
        """Return the optimal policy, (S, A), by soft policy iteration: π ← softmax(Q / τ)."""
        available = self.mdp.available
        q = self.q_values(available / available.sum(axis=1, keepdims=True))
        while True:
            pi = np.exp(log_softmax(q / self.temperature))
            previous_q, q = q, self.q_values(pi)
            # Q increases monotonically, so stop once the increase is within rounding error.
            increase = (q[available] - previous_q[available]).max()
            if increase <= VALUE_RTOL * np.abs(q[available]).max() / (1 - self.mdp.gamma):
                return np.exp(log_softmax(q / self.temperature))

    def optimal_return(self) -> float:
        """Return the optimal J."""
        return self.expected_return(self.optimal_probabilities())

    def _add_entropy_rewards(self, pi: Array) -> Any:
        """Return the unregularized MDP whose rewards are r − τ log π."""
        pi = validate_probabilities("probabilities", pi, self.mdp.rewards.shape)
        problem = copy.copy(self.mdp)
        problem.rewards = self.mdp.rewards - self.temperature * np.log(np.where(pi > 0, pi, 1))
        return problem
