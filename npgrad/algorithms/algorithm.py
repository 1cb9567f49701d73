"""The interface of an algorithm. An algorithm has no access to the environment."""

import sys
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from npgrad.algorithms.regularizer import Regularizer
from npgrad.algorithms.report import Report
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.kinds import NON_NEGATIVE, POSITIVE, Integer
from npgrad.base.options import Options, defer_option, option
from npgrad.base.schedules import Schedulable, Scheduled
from npgrad.base.types import Array, State
from npgrad.estimation.batch import Batch
from npgrad.estimation.estimator import Estimator
from npgrad.estimation.rollout import Rollout
from npgrad.nn.fold import InputChange
from npgrad.policies.policy import Policy

# Options that several algorithms declare.
LEARNING_RATE = Scheduled(POSITIVE), "the step size η for the policy"
MINIBATCH = 128, Integer(1), "samples in each gradient step"
THROTTLE_KL = (
    0.01,
    NON_NEGATIVE,
    "a heuristic: the KL above which train reduces the step size; 0 is off",
)

Step = tuple[Array, State, Report]  # the new θ (P,), the step rule's new state, and a report


class Outcome(NamedTuple):
    """The result of `Algorithm.update`.

    Attributes
    ----------
    theta : (P,) array
        The new parameters.
    state : dict
        The algorithm's new state.
    batch : Batch
        The samples and advantages that the update used.
    report : Report
        The update's diagnostics.
    """

    theta: Array
    state: State
    batch: Batch
    report: Report


@dataclass(frozen=True, kw_only=True)
class Algorithm(Options):
    """A map from θ, a state and a rollout to a new θ and state.

    A subclass is a frozen dataclass whose fields are its options, and implements `request` and
    `update`. No method mutates its arguments, so an interrupted run still holds its last complete
    update.
    """

    def request(self, steps: int) -> dict[str, Any]:
        """Return the size of the rollout after `steps` steps: {"steps": n} or {"episodes": n}."""
        raise NotImplementedError

    def update(
        self, policy: Policy, theta: Array, state: State, rollout: Rollout, rng: np.random.Generator
    ) -> Outcome:
        """Update θ and the state from a rollout.

        Parameters
        ----------
        policy : Policy
        theta : (P,) array
            The parameters of the policy that collected the rollout.
        state : dict
            The previous update's state, or {} initially: arrays and JSON-serializable values.
        rollout : Rollout
        rng : numpy.random.Generator

        Returns
        -------
        Outcome
        """
        raise NotImplementedError

    @property
    def max_batch_steps(self) -> int:
        """The maximum steps in a rollout, or 0 if that depends on the episodes' lengths."""
        first, last = self.request(0), self.request(sys.maxsize)
        return int(max(first.get("steps", 0), last.get("steps", 0)))

    def validate(self, policy: Policy, theta: Array, obs: Array) -> None:
        """Raise InputError before training if `policy` is unsupported; obs is (1, features)."""

    def scale_step_size(self, factor: float) -> "Algorithm | None":
        """Return a copy with the step size multiplied by `factor`, or None if there is none."""
        return None

    def restandardize(self, policy: Policy, state: State, change: InputChange) -> State:
        """Return `state` with `change` folded into its networks, which preserves their outputs."""
        return state


@dataclass(frozen=True, kw_only=True)
class StepBatches(Algorithm):
    """An algorithm that collects a number of steps, regardless of episode boundaries.

    Parameters
    ----------
    batch_steps : int or schedule, optional
        The steps for each update. By default it increases from 1,000 to 4,000, because later
        updates need a lower-variance gradient to avoid degrading the policy.
    """

    batch_steps: Schedulable[int] = defer_option(
        "1000..4000@100000", Scheduled(Integer(1, 10**7)), "steps for each update"
    )

    def request(self, steps: int) -> dict[str, Any]:
        self.require_resolved("batch_steps")
        return {"steps": self.batch_steps}


@dataclass(frozen=True, kw_only=True)
class PolicyGradient(Algorithm, Estimator):
    """An algorithm that converts each rollout to a Batch. A subclass implements `step`.

    It has the options of `estimate_batch`, and `entropy_bonus`, `log_barrier` and `novelty`.
    """

    entropy_bonus: Schedulable[float] = option(
        0.0, Scheduled(NON_NEGATIVE), "the coefficient of the entropy"
    )
    log_barrier: float = defer_option(
        0.0, NON_NEGATIVE, "a heuristic for discrete actions: the coefficient of KL(uniform ‖ π)"
    )
    novelty: float = defer_option(
        0.4, NON_NEGATIVE, "a heuristic: the initial weight of train's exploration bonus; 0 is off"
    )

    @property
    def bonus(self) -> Regularizer:
        """The regularization terms that are added to the surrogate."""
        return Regularizer(self.entropy_bonus, self.log_barrier)

    def step(self, surrogate: Surrogate, state: State, rng: np.random.Generator) -> Step:
        """Take one step on a batch.

        Parameters
        ----------
        surrogate : Surrogate
            The batch's objective around the current θ.
        state : dict
            The previous step's state, or {} initially.
        rng : numpy.random.Generator

        Returns
        -------
        theta : (P,) array
        state : dict
        report : Report
        """
        raise NotImplementedError

    def update(
        self, policy: Policy, theta: Array, state: State, rollout: Rollout, rng: np.random.Generator
    ) -> Outcome:
        self.require_resolved()
        if (
            not self.max_batch_steps
        ):  # the size of a batch of episodes is known only after collection
            self.make_critic().validate(policy, rollout.obs.shape[1], len(rollout))
        critic_state, step_state = state.get("critic", {}), state.get("step", {})
        batch, critic_state, explained_variance = self.estimate(
            policy, theta, rollout, critic_state, rng
        )
        surrogate = Surrogate(policy, theta, batch, self.bonus)
        theta, step_state, report = self.step(surrogate, step_state, rng)
        report = replace(report, explained_variance=explained_variance)
        return Outcome(theta, {"critic": critic_state, "step": step_state}, batch, report)

    def validate(self, policy: Policy, theta: Array, obs: Array) -> None:
        self.make_critic().validate(policy, obs.shape[1], self.max_batch_steps)
        self.bonus.validate(policy.distribution)

    def restandardize(self, policy: Policy, state: State, change: InputChange) -> State:
        return state | {"critic": self.make_critic().restandardize(state["critic"], change)}
