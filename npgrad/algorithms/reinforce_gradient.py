"""An unbiased estimate of ∇J from complete episodes."""

from typing import Any

import numpy as np

from npgrad.algorithms.reinforce import Reinforce
from npgrad.algorithms.surrogate import policy_gradient
from npgrad.base.errors import InputError
from npgrad.base.options import require_known
from npgrad.base.types import Array, State
from npgrad.estimation.estimator import Estimator
from npgrad.estimation.rollout import Rollout
from npgrad.policies.policy import Policy

UNBIASED_OPTIONS = {"returns": "discounted_to_go", "critic": "none", "standardize": False}


def reinforce_gradient(
    policy: Policy,
    theta: Array,
    rollout: Rollout,
    *,
    gamma: float,
    state: State | None = None,
    seed: int = 0,
    **options: Any,
) -> Array:
    """Return ĝ = (1/K) Σ_τ Σₜ γᵗ ∇log π(aₜ|sₜ) · Gₜ, where Gₜ is the discounted return from t on.

    Its expectation is ∇J. `estimate_batch` followed by `policy_gradient` is biased: like most
    implementations, it omits γᵗ, averages over steps, and standardizes the advantages.

    Parameters
    ----------
    policy : Policy
    theta : (P,) array
        The parameters of the policy that collected the rollout.
    rollout : Rollout
        K complete episodes, from ``collect(policy, theta, episodes=K)``. J includes no reward
        after a truncation.
    gamma : float
        The discount γ.
    state : dict, optional
        With a critic, its state from `estimate_batch`.
    seed : int
        Seeds the critic.
    **options
        Those of `Reinforce`, to depart from the unbiased estimator: ``returns="to_go"`` omits γᵗ,
        and `standardize`, `critic` and `gae_lambda` change the advantages.

    Returns
    -------
    (P,) array

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> collector = npgrad.Collector("CartPole-v1")
    >>> policy = npgrad.make_policy(collector.observation_space, collector.action_space)
    >>> theta = policy.init(np.random.default_rng(0))
    >>> rollout = collector.collect(policy, theta, episodes=2)
    >>> npgrad.reinforce_gradient(policy, theta, rollout, gamma=0.99).shape == theta.shape
    True
    """
    require_known(options, [*Estimator.get_option_names(), "returns"])
    _validate_complete_episodes(rollout)
    estimator = Reinforce.from_keywords(UNBIASED_OPTIONS | options | {"gamma": gamma})
    estimator.make_critic().validate(policy, rollout.obs.shape[1], len(rollout))
    batch = estimator.estimate(policy, theta, rollout, state or {}, np.random.default_rng(seed))[0]
    return policy_gradient(policy, theta, batch)


def _validate_complete_episodes(rollout: Rollout) -> None:
    lengths = rollout.episodes.lengths
    if not len(lengths) and not rollout.truncated.any():
        return  # a manually constructed rollout has no episode records
    if len(lengths) != rollout.ends.sum() or lengths.sum() != len(rollout):
        raise InputError(
            "rollout contains parts of episodes, expected complete episodes; "
            "collect with episodes=, not steps="
        )
