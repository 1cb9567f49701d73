"""Discounted sums along a rollout, and generalized advantage estimation (Schulman et al., 2016)."""

import numpy as np
from numpy.typing import ArrayLike

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError, require_shape
from npgrad.base.types import Array
from npgrad.estimation.rollout import Rollout

ROUNDING_EPSILONS = 256  # a relative difference up to this many machine epsilons is rounding error


def discounted_sums(x: Array, discount: float, ends: Array) -> Array:
    """Return yₜ = xₜ + discount · yₜ₊₁ for x (N, …), where each sum stops at a row in `ends`.

    `ends` is (N,), or shaped like x. This is a parallel prefix scan: each pass doubles the number
    of terms in every sum, so an episode of T steps takes log₂ T passes.
    """
    sums = x + 0.0
    carry = (discount * ~ends).astype(sums.dtype).reshape(*ends.shape, *[1] * (x.ndim - ends.ndim))
    stride = 1
    while stride < len(x) and carry.any():
        sums[:-stride] += carry[:-stride] * sums[stride:]
        carry[:-stride] = carry[:-stride] * carry[stride:]
        stride *= 2
    return sums


def gae(
    rewards: Rollout | ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    gamma: float,
    gae_lambda: float,
    *,
    terminated: ArrayLike | None = None,
    truncated: ArrayLike | None = None,
) -> Array:
    """Return generalized advantage estimates: Âₜ = Σₖ (γλ)ᵏ eₜ₊ₖ, with e = r + γV(s′) − V(s).

    After a termination V(s′) is 0, and after a truncation it is bootstrapped. The sum of the
    temporal-difference errors e stops at both, and at the last row.

    Parameters
    ----------
    rewards : (T,) or (T, envs) array or tensor, or Rollout
        The reward of each step, with time along the first axis. A Rollout includes the flags.
    values, next_values : shaped like the rewards
        V before and after each step. At the end of an episode, the state after the step is the
        final observation, not the next episode's first.
    gamma : float
        The discount γ.
    gae_lambda : float
        λ, from 0 for the one-step temporal-difference error to 1 for the reward-to-go minus V.
    terminated, truncated : shaped like the rewards
        True or 1 where that step reached a terminal state, and where the episode was truncated.

    Returns
    -------
    array
        The advantages, shaped like the rewards.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> zeros = np.zeros(3)  # with V = 0 and λ = 1, the advantages are the rewards-to-go
    >>> npgrad.gae([1, 1, 1], zeros, zeros, 0.5, 1, terminated=[0, 0, 1], truncated=zeros)
    array([1.75, 1.5 , 1.  ])
    """
    if isinstance(rewards, Rollout):
        if terminated is not None or truncated is not None:
            raise InputError(
                "rewards is a Rollout, which has its own flags; omit terminated= and truncated="
            )
        terminated, truncated, rewards = rewards.terminated, rewards.truncated, rewards.rewards
    rewards = to_real_array("rewards", rewards)
    if rewards.ndim not in (1, 2):
        raise InputError(f"rewards has shape {rewards.shape}, expected (T,) or (T, envs)")
    values = _parse_step_array("values", values, rewards)
    next_values = _parse_step_array("next_values", next_values, rewards)
    terminated = _parse_flags("terminated", terminated, rewards)
    truncated = _parse_flags("truncated", truncated, rewards)

    errors = rewards + gamma * np.where(terminated, 0, next_values) - values
    return discounted_sums(errors, gamma * gae_lambda, terminated | truncated)


def _parse_step_array(name: str, value: ArrayLike, rewards: Array) -> Array:
    array = to_real_array(name, value)
    require_shape(name, array, rewards.shape)
    return array


def _parse_flags(name: str, value: ArrayLike | None, rewards: Array) -> Array:
    if value is None:  # with a default, the sums could cross episode boundaries
        raise InputError(f"with an array of rewards, pass {name}= too, even if it is all false")
    flags = _parse_step_array(name, value, rewards)
    if flags.dtype != bool and len(invalid := flags[~np.isin(flags, (0, 1))]):
        raise InputError(f"{name} must contain only true and false, or 1 and 0, got {invalid[0]}")
    return flags.astype(bool, copy=False)


def is_constant(x: Array, magnitude: float = 0.0) -> bool:
    """Return whether x (N,) varies only by rounding error, for terms of this `magnitude`."""
    low, high = float(x.min()), float(x.max())
    relative_tolerance = ROUNDING_EPSILONS * float(np.finfo(x.dtype).eps)
    return high - low <= relative_tolerance * max(high, -low, magnitude)


def standardize(advantages: Array, magnitude: float = 0.0) -> Array:
    """Return advantages (N,) with mean 0 and variance 1, or zeros if they are constant."""
    if is_constant(advantages, magnitude):
        return np.zeros_like(advantages)
    centered = advantages - advantages.mean()
    standardized: Array = centered / root_mean_square(centered)
    return standardized


def root_mean_square(x: Array) -> float:
    """Return √mean(x²), scaling x first so that its squares cannot overflow."""
    scale = float(np.abs(x).max())
    return scale * float(np.sqrt(np.square(x / scale).mean())) if scale else 0.0


def explained_variance(targets: Array, errors: Array) -> float:
    """Return 1 − Var(errors) / Var(targets), both (N,), or NaN for constant targets."""
    if is_constant(targets):
        return np.nan
    std = root_mean_square(targets - targets.mean())
    return 1 - (root_mean_square(errors - errors.mean()) / std) ** 2
