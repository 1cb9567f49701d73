"""The options of advantage estimation, and the conversion of a Rollout to a Batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from npgrad.base.kinds import FRACTION, POSITIVE, Choice, Flag, Integer, Widths
from npgrad.base.options import Options, defer_option, document_options, option
from npgrad.base.schedules import Schedulable, Scheduled
from npgrad.base.timing import time_phase
from npgrad.base.types import Array, State
from npgrad.estimation.batch import Batch
from npgrad.estimation.critic import Critic, Experience, NoCritic
from npgrad.estimation.linear_critic import MAX_FEATURES, LinearCritic
from npgrad.estimation.network_critics import QCritic, ValueCritic
from npgrad.estimation.returns import explained_variance, standardize
from npgrad.estimation.rollout import Rollout
from npgrad.estimation.table_critic import TableCritic
from npgrad.policies.policy import Policy

AnyEstimator = TypeVar("AnyEstimator", bound="Estimator")
CRITICS: dict[str, type[Critic]] = {
    critic.name: critic for critic in (NoCritic, LinearCritic, TableCritic, ValueCritic, QCritic)
}
# DDPG has these options too.
GAMMA = FRACTION, "the discount γ"
CRITIC_HIDDEN = (64, 64), Widths(), "the critic's hidden layers"
CRITIC_RATE = 3e-3, POSITIVE, "Adam's step size for the critic"


class CriticKind(Choice):
    """A built-in critic's name, or a custom Critic as a class or an instance."""

    def parse(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Critic):
            value = value()
        return value if isinstance(value, Critic) else super().parse(value)


@dataclass(frozen=True, kw_only=True)
class Estimator(Options):
    """The options of advantage estimation."""

    gamma: float = defer_option(0.995, *GAMMA)
    critic: str | Critic = defer_option("linear", CriticKind(CRITICS), "the value estimator")
    gae_lambda: Schedulable[float] = defer_option(
        None, Scheduled(FRACTION), "GAE's λ: 0 uses one TD error, 1 the reward-to-go"
    )
    standardize: bool = defer_option(
        True, Flag(), "give each batch's advantages mean 0 and variance 1"
    )
    # The options of the built-in critics.
    critic_features: int = option(
        200, Integer(0, MAX_FEATURES), "the linear critic's random Fourier features"
    )
    critic_hidden: Sequence[int] = option(*CRITIC_HIDDEN)
    critic_rate: float = defer_option(*CRITIC_RATE)
    critic_epochs: int = defer_option(10, Integer(1), "the critic's passes over each batch")
    critic_minibatch: int = defer_option(128, Integer(1), "samples in each step of the critic")
    critic_target: Literal["lambda_return", "reward_to_go"] = option(
        "lambda_return", Choice(["lambda_return", "reward_to_go"]), "what a network critic fits"
    )
    critic_standardize: bool = option(True, Flag(), "standardize a network critic's targets")

    @time_phase("critic")
    def estimate(
        self, policy: Policy, theta: Array, rollout: Rollout, state: State, rng: np.random.Generator
    ) -> tuple[Batch, State, float]:
        """Return the batch, the critic's new state, and its explained variance."""
        critic = self.make_critic()
        experience = Experience(policy, theta, rollout, self.gamma, self.gae_lambda)
        bonuses = [] if rollout.bonus is None else [rollout.bonus]
        estimates, state = critic.estimate_multiple(state, experience, bonuses, rng)
        _, predictions, targets = estimates[0]
        advantages = np.sum([estimate.advantages for estimate in estimates], axis=0)
        advantages, weights, scale = self.weight_advantages(rollout, advantages)
        if self.standardize:
            advantages = standardize(advantages, float(np.abs(predictions).max()))
        batch = Batch(rollout.obs, rollout.actions, advantages, weights, scale)
        return batch, state, explained_variance(targets, targets - predictions)

    def weight_advantages(
        self, rollout: Rollout, advantages: Array
    ) -> tuple[Array, Array | None, float]:
        """Return the batch's advantages, weights and scale: by default a uniform mean."""
        return advantages, None, 1.0

    def make_critic(self) -> Critic:
        """Return the custom critic, or construct the built-in one with its options."""
        if isinstance(self.critic, Critic):
            return self.critic
        critic = CRITICS[self.critic]
        return critic(**{name: getattr(self, name) for name in critic.get_option_names()})

    def with_defaults(self: AnyEstimator, **overrides: Any) -> AnyEstimator:
        """Apply the defaults, and then the critic's to the options still None, such as λ."""
        resolved = Options.with_defaults(self, **overrides)
        return Options.with_defaults(resolved, **resolved.make_critic().defaults)

    def get_inactive_options(self) -> dict[str, str]:
        critic = self.make_critic()
        names = {name for cls in CRITICS.values() for name in cls.get_option_names()}
        return dict.fromkeys(names - set(critic.get_option_names()), f"with critic={critic.name}")


@document_options(Estimator)
def estimate_batch(
    policy: Policy,
    theta: Array,
    rollout: Rollout,
    state: State,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[Batch, State]:
    """Estimate a rollout's advantages, and fit the critic to it.

    Parameters
    ----------
    policy : Policy
    theta : (P,) array
        The parameters of the policy that collected the rollout.
    rollout : Rollout
    state : dict
        The critic's state from the previous call, or {} initially.
    rng : numpy.random.Generator
    {options}

    Returns
    -------
    batch : Batch
    state : dict
        The critic's new state.

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> rng, collector = np.random.default_rng(0), npgrad.Collector("CartPole-v1")
    >>> policy = npgrad.make_policy(collector.observation_space, collector.action_space)
    >>> theta = policy.init(rng)
    >>> rollout = collector.collect(policy, theta, steps=200)
    >>> batch, critic = npgrad.estimate_batch(policy, theta, rollout, {}, rng, gamma=0.99)
    >>> batch.advantages.shape
    (200,)
    """
    estimator = Estimator.from_keywords(options)
    estimator.make_critic().validate(policy, rollout.obs.shape[1], len(rollout))
    return estimator.estimate(policy, theta, rollout, state, rng)[:2]
