"""A finite MDP on which any Policy has an exact return, gradient, Fisher matrix and Batch."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npgrad.algorithms.surrogate import policy_gradient
from npgrad.base.errors import InputError
from npgrad.base.kinds import Flag
from npgrad.base.options import parse_value
from npgrad.base.types import Array, Features
from npgrad.envs.make_policy import make_policy
from npgrad.envs.registry import Env
from npgrad.envs.tabular import TabularEnv, TransitionTable
from npgrad.estimation.batch import Batch
from npgrad.exact.bellman import BellmanEquations, compute_advantages
from npgrad.exact.entropy import EntropyRegularizedMDP
from npgrad.exact.validation import (
    build_outcomes,
    read_env_tables,
    validate_array,
    validate_env_sizes,
)
from npgrad.fisher.fisher import Fisher
from npgrad.nn.one_hot import Masked, OneHot
from npgrad.policies.policy import Policy


class TabularMDP(BellmanEquations):
    """An MDP with S states and A actions, whose values, returns and gradients are exact.

    Some methods take a table of action probabilities, (S, A), and others a Policy and its θ. With
    `horizon` H an episode is truncated after H steps, V, Q and A are those of the first step, and a
    table may depend on time, (H, S, A).

    Parameters
    ----------
    transitions : (S, A, S) array
        P(s′|s, a).
    rewards : (S, A) or (S, A, S) array
        Each action's reward, which may depend on the next state. With `ends`, the second form has
        one more column, for termination.
    start : (S,) array
        The initial state distribution.
    gamma : float
        The discount γ, from 0 to 1.
    ends : (S, A) array, optional
        The probability that an action terminates the episode. With the transitions it sums to 1.
    features : (S, features) array, optional
        The policy's input in each state; one-hot rows by default. States may share a row.
    available : (S, A) array of bool, optional
        The actions that each state allows; all by default. The others have probability 0, and
        their transitions may be all 0. Only a terminal state may have none.

    Attributes
    ----------
    features : (S, features) array, OneHot or Masked
        The policy's input in each state. With `available`, the rows carry it as their mask.
    available : (S, A) array of bool
        The actions that each state allows. A terminal state that was given none has action 0.
    observations : (S,) or (S, features) array
        The observation of `env` in each state: its index, or its row of `features`.

    Examples
    --------
    One state, in which only the second action is rewarded:

    >>> import numpy as np
    >>> import npgrad
    >>> mdp = npgrad.TabularMDP([[[1], [1]]], rewards=[[0, 1]], start=[1], gamma=0.5)
    >>> mdp.expected_return([[0.5, 0.5]]), mdp.optimal_return()
    (1.0, 2.0)
    >>> mdp.gradient(mdp.make_policy(), np.zeros(2))
    array([-0.5,  0.5])
    """

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike,
        gamma: float = 0.99,
        *,
        ends: ArrayLike | None = None,
        features: ArrayLike | None = None,
        available: ArrayLike | None = None,
    ) -> None:
        outcomes = build_outcomes(transitions, rewards, start, ends, available)
        self._initialize(outcomes, available, gamma, features)

    @staticmethod
    def from_env(
        env: Env | str,
        gamma: float = 0.99,
        *,
        features: ArrayLike | None = None,
        action_mask: bool = False,
    ) -> "TabularMDP":
        """Return the problem in a Gymnasium toy-text environment's transition table.

        Parameters
        ----------
        env : Env or str
            The environment or its id. Its time limit is ignored; pass `horizon` to the methods.
        gamma : float
            The discount γ, from 0 to 1.
        features : (S, features) array, optional
            The policy's input in each state; one-hot rows by default. States may share a row.
        action_mask : bool
            Whether only the actions in the environment's `action_mask(state)` are available.

        Returns
        -------
        TabularMDP
            The problem.
        """
        mdp = TabularMDP.__new__(TabularMDP)  # arrays would lose each outcome's own reward
        outcomes, available = read_env_tables(env, parse_value("action_mask", Flag(), action_mask))
        mdp._initialize(outcomes, available, gamma, features)
        return mdp

    def _initialize(
        self,
        outcomes: TransitionTable,
        available: ArrayLike | None,
        gamma: float,
        features: ArrayLike | None,
    ) -> None:
        super().__init__(outcomes, gamma, available)
        self.features: Features = OneHot(np.arange(self.states), self.states)
        self.observations: Array = np.arange(self.states)
        if features is not None:
            features = validate_array("features", features, (self.states, None))
            self.features = self.observations = features
        if available is not None:
            self.features = Masked(self.features, self.available)

    def env(self, num_envs: int = 1, max_episode_steps: int | None = None) -> TabularEnv:
        """Return a Gymnasium VectorEnv that samples the problem.

        Parameters
        ----------
        num_envs : int
            The number of sub-environments.
        max_episode_steps : int or None
            The time limit, if any.

        Returns
        -------
        BatchedEnv
            An environment for `train` or a `Collector`. Its action mask is `available`.
        """
        sizes = validate_env_sizes(num_envs, max_episode_steps)
        features = self.observations if self.observations.ndim == 2 else None
        mask = self.available if isinstance(self.features, Masked) else None
        return TabularEnv(self.outcomes, *sizes, features, mask)

    def with_entropy(self, temperature: float) -> EntropyRegularizedMDP:
        """Return the problem whose reward also has `temperature` times the policy's entropy."""
        return EntropyRegularizedMDP(self, temperature)

    def make_policy(self, **options: Any) -> Policy:
        """Return a policy that takes the problem's `features`.

        Parameters
        ----------
        **options
            Those of `npgrad.make_policy`.

        Returns
        -------
        Policy
            By default it is linear with no bias: on one-hot features, θ is the table of logits.
        """
        env = self.env()
        options = {"hidden": (), "bias": "hidden" in options, **options}
        return make_policy(env.single_observation_space, env.single_action_space, **options)

    def probabilities(self, policy: Policy, theta: Array) -> Array:
        """Return the table π_θ(a|s), (S, A), for θ (P,)."""
        return self._validate_policy(policy.probabilities(theta, self.features), None)

    def policy_return(self, policy: Policy, theta: Array, horizon: int | None = None) -> float:
        """Return the expected return J(θ) of a Policy at θ (P,)."""
        return self.expected_return(self.probabilities(policy, theta), horizon)

    def gradient(self, policy: Policy, theta: Array, horizon: int | None = None) -> Array:
        """Return the exact policy gradient ∇J = Σₛ ρ(s) Σₐ π(a|s) A(s, a) ∇log π(a|s).

        Parameters
        ----------
        policy : Policy
            A policy that takes the problem's `features`.
        theta : (P,) array
            The policy's parameters.
        horizon : int, optional
            Truncate each episode after H steps.

        Returns
        -------
        (P,) array
            ∇J.
        """
        return policy_gradient(policy, theta, self.batch(policy, theta, horizon))

    def fisher(self, policy: Policy, theta: Array, horizon: int | None = None) -> Fisher:
        """Return F at θ (P,), with the states weighted by the normalized visitation."""
        visitation = self.visitation(self.probabilities(policy, theta), horizon)
        return Fisher(policy, theta, self.features, _normalize_visitation(visitation))

    def batch(self, policy: Policy, theta: Array, horizon: int | None = None) -> Batch:
        """Return every available pair (s, a) as a Batch, with its exact weight and advantage.

        On it `policy_gradient` is ∇J and `surrogate` is L − J, with no sampling.

        Parameters
        ----------
        policy : Policy
            A policy that takes the problem's `features`.
        theta : (P,) array
            The policy's parameters.
        horizon : int, optional
            Truncate each episode after H steps. A(s, a) is then its mean over the times at which s
            is visited.

        Returns
        -------
        Batch
            A row has the advantage A(s, a), and scale · weight = ρ(s) π(a|s). The rows are ordered
            by state: if all actions are available, (s, a) has the index s · A + a.
        """
        pi = self.probabilities(policy, theta)
        if horizon is None:
            visitation, advantages = self.visitation(pi), self.advantages(pi)
            # Only unvisited pairs have infinite advantages; otherwise `visitation` would raise.
            advantages[~np.isfinite(advantages)] = 0
        else:
            visitation, advantages = self._average_over_horizon(self._validate_policy(pi, horizon))
        s, a = self.available.nonzero()
        weights = _normalize_visitation(visitation)[s] * pi[s, a]
        return Batch(self.features[s], a, advantages[s, a], weights, visitation.sum())

    def _average_over_horizon(self, pi: Array) -> tuple[Array, Array]:
        """Return ρ (S,) and Σₜ γᵗ P(sₜ = s) Aₜ(s, a) / ρ(s), (S, A), for π (H, S, A)."""
        occupancies = list(self._iterate_occupancies(pi))
        visitation, total = np.sum(occupancies, axis=0), np.zeros(pi.shape[1:])
        q_values = self._iterate_q_backwards(pi)
        for occupancy, pi_t, q in zip(occupancies[::-1], pi[::-1], q_values, strict=True):
            total += occupancy[:, None] * compute_advantages(pi_t, q)
        return visitation, total / np.where(visitation > 0, visitation, 1)[:, None]


def _normalize_visitation(visitation: Array) -> Array:
    if not visitation.any():
        raise InputError(
            "state visitation is undefined at gamma=1: this policy's episodes never terminate and "
            "all their rewards are 0; set gamma < 1"
        )
    distribution: Array = visitation / visitation.sum()
    return distribution
