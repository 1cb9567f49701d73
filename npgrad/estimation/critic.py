"""The Critic base class, and NoCritic, whose V is 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.options import Options
from npgrad.base.types import Array, State
from npgrad.estimation.returns import gae
from npgrad.estimation.rollout import Rollout
from npgrad.nn.fold import InputChange
from npgrad.policies.policy import Policy

MAX_GAMMA = 0.999  # for solving the Bellman equation: at γ = 1, a continuing task's V diverges


class Estimate(NamedTuple):
    """A critic's advantages (N,), its predictions (N,), and their regression targets (N,)."""

    advantages: Array
    predictions: Array
    targets: Array


class Experience(NamedTuple):
    """A rollout of the policy at θ, with GAE's γ and λ."""

    policy: Policy
    theta: Array
    rollout: Rollout
    gamma: float
    gae_lambda: float

    def standardized(self) -> tuple[Array, Array]:
        """Return the rollout's obs and next_obs, (N, features), standardized by the policy."""
        standardized = self.policy.standardized
        return standardized(self.rollout.obs), standardized(self.rollout.next_obs)

    def with_rewards(self, rewards: Array) -> "Experience":
        """Return the same transitions with `rewards` (N,) in place of the rollout's."""
        return self._replace(rollout=replace(self.rollout, rewards=rewards))

    def gae(self, values: Array, next_values: Array) -> Estimate:
        """Return GAE's estimate, for V (N,) at the rollout's obs and next_obs."""
        advantages = gae(self.rollout, values, next_values, self.gamma, self.gae_lambda)
        return Estimate(advantages, values, values + advantages)


@dataclass(frozen=True, kw_only=True)
class Critic(Options):
    """Estimates a rollout's advantages, and fits a value function to the rollout.

    A subclass is a frozen dataclass that implements `estimate`. Its `defaults` set its default
    `gae_lambda`.
    """

    defaults = {"gae_lambda": 0.95}

    def validate(self, policy: Policy, feature_count: int, batch_steps: int) -> None:
        """Raise InputError before training if the policy or the batch size is unsupported."""

    def estimate(
        self, state: State, experience: Experience, rng: np.random.Generator
    ) -> tuple[Estimate, State]:
        """Estimate the advantages of a rollout, and fit the value function to it.

        Parameters
        ----------
        state : dict
            The previous call's state, or {} initially: arrays and JSON-serializable values.
        experience : Experience
            The rollout, with the policy that collected it. Its method `gae` returns an Estimate.
        rng : numpy.random.Generator

        Returns
        -------
        estimate : Estimate
        state : dict
        """
        raise NotImplementedError

    def estimate_multiple(
        self,
        state: State,
        experience: Experience,
        extra_rewards: Sequence[Array],
        rng: np.random.Generator,
    ) -> tuple[list[Estimate], State]:
        """Return the estimate for the task's rewards, and one for each of `extra_rewards` (N,).

        Each extra estimate starts from an empty state, so the returned state is the task's alone.
        """
        task_estimate, state = self.estimate(state, experience, rng)
        extra_estimates = [
            self.estimate({}, experience.with_rewards(rewards), rng)[0] for rewards in extra_rewards
        ]
        return [task_estimate, *extra_estimates], state

    def state_values(
        self, state: State, policy: Policy, theta: Array, obs: Array, gamma: float
    ) -> Array:
        """Return V (N,) at unstandardized obs (N, features), for `Run.values`."""
        raise InputError(f"critic {self.name} has no method state_values; implement it to get V")

    def restandardize(self, state: State, change: InputChange) -> State:
        """Return `state` adjusted to `change` in the observation statistics, preserving V."""
        return state


@dataclass(frozen=True, kw_only=True)
class NoCritic(Critic):
    """V = 0, so the advantages are the discounted rewards-to-go."""

    name = "none"
    defaults = {"gae_lambda": 1.0}

    def estimate(
        self, state: State, experience: Experience, rng: np.random.Generator
    ) -> tuple[Estimate, State]:
        zeros = np.zeros(len(experience.rollout))
        return experience.gae(zeros, zeros), state
