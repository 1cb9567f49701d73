"""A policy: a network whose outputs parameterize a distribution."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from npgrad.base.errors import InputError, require_shape
from npgrad.base.representation import format_value
from npgrad.base.types import Array, Features
from npgrad.nn.layer import Layer, Params
from npgrad.nn.network import Network, Trace
from npgrad.nn.one_hot import Masked, strip_mask
from npgrad.policies.bernoulli import Bernoulli
from npgrad.policies.categorical import Categorical
from npgrad.policies.distribution import Distribution
from npgrad.policies.normalizer import Normalizer
from npgrad.policies.product import flatten_parts

# The logit of an illegal action. Its exponential is exactly 0, and unlike −∞, 0 times it is 0.
MASKED_LOGIT = -1e30


class Policy:
    """A stochastic policy π_θ(a | s) = distribution(a | z), with z = network(θ, s).

    It never holds θ. In every method θ is (P,), obs is (N, features), and actions are (N,
    *distribution.action_shape).

    Parameters
    ----------
    layers : sequence of Layer
        The network, from the features to z.
    distribution : Distribution
        The distribution that z parameterizes.
    normalizer : Normalizer, optional
        A fixed first step that standardizes obs, so callers pass them raw. `train` supplies it.

    Attributes
    ----------
    size : int
        P, the length of θ.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> policy = npgrad.Policy([npgrad.Dense(1, 2, bias=False)], npgrad.Categorical(2))
    >>> theta, obs = np.zeros(policy.size), np.array([[2.0]])
    >>> policy.probabilities(theta, obs)
    array([[0.5, 0.5]])
    >>> policy.score(theta, obs, np.array([1]))
    array([[-1.,  1.]])
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        distribution: Distribution,
        normalizer: Normalizer | None = None,
    ) -> None:
        self.network = Network(layers)
        self.distribution, self.normalizer = distribution, normalizer
        self.size = self.network.size

    def __repr__(self) -> str:
        normalization = ", normalized observations" if self.normalizer else ""
        lines = [f"Policy with {self.size:,} parameters{normalization}:"]
        lines += map(format_value, [*self.network.layers, self.distribution])
        return "<" + "\n  ".join(lines) + ">"

    def init(self, rng: np.random.Generator, dtype: DTypeLike = np.float64) -> Array:
        """Return a random initial θ, (P,), of the given dtype."""
        return self.network.init(rng, dtype)

    def blocks(self, theta: Array) -> Params:
        """Return views of θ in order, by name: "dense0.weight" (in, out), …, "log_std"."""
        return self.network.blocks(theta)

    def with_normalizer(self, normalizer: Normalizer | None) -> "Policy":
        """Return a copy of the policy with `normalizer`, which may be None."""
        policy = copy.copy(self)
        policy.normalizer = normalizer
        return policy

    def standardized(self, obs: Features) -> Features:
        """Return the network's inputs, (N, features)."""
        obs = strip_mask(obs)
        if self.normalizer is None:
            return obs
        obs = np.asarray(obs)
        require_shape("obs", obs, (None, len(self.normalizer.mean)))
        return self.normalizer(obs)

    def bind(self, theta: Array, row_count: int = 1) -> Callable[[Features], Array]:
        """Return the function obs → z at `theta`. For speed, it does not validate shapes.

        With a `row_count` above 1 it accepts only that many observations, and avoids broadcasting.
        """
        network, normalizer = self.network.bind(theta, row_count), self.normalizer
        if normalizer:
            mean, variance = (
                x[None].repeat(row_count, axis=0) for x in (normalizer.mean, normalizer.variance)
            )
            normalizer = replace(normalizer, mean=mean, variance=variance)
        zero_columns = _get_mask_columns(self.distribution)[1]

        def compute_outputs(obs: Features) -> Array:
            if isinstance(obs, Masked):
                return _mask_logits(compute_outputs(obs.features), obs.mask, zero_columns)
            return network(normalizer(obs) if normalizer else obs)

        return compute_outputs

    def outputs(self, theta: Array, obs: Features) -> Array:
        """Return z, (N, distribution.size)."""
        return self._apply_mask(self.network.forward(theta, self.standardized(obs)), obs)

    def trace(self, theta: Array, obs: Features) -> Trace:
        """Return the forward pass to z, with the intermediate values that derivatives need."""
        trace = self.network.trace(theta, self.standardized(obs))
        trace.outputs = self._apply_mask(trace.outputs, obs)
        return trace

    def _apply_mask(self, z: Array, obs: Features) -> Array:
        """Validate the shape of `z`, and apply the action mask of `obs`, if it has one.

        An illegal action then has probability 0, and every derivative with respect to its logit is
        0, so backpropagation needs no change.
        """
        require_shape("the last layer's output", z, (len(z), self.distribution.size))
        if not isinstance(obs, Masked):
            return z
        width, zero_columns = _get_mask_columns(self.distribution)
        if not width:
            raise InputError(
                "an action mask needs a Categorical, a Bernoulli or a Product that starts with "
                f"one, got {type(self.distribution).__name__}"
            )
        # The mask may end before the first Bernoulli part, unless that would leave it empty.
        if not (zero_columns and zero_columns[0] and obs.mask.shape == (len(z), zero_columns[0])):
            require_shape("the action mask", obs.mask, (len(z), width))
        return np.asfortranarray(_mask_logits(z, obs.mask, zero_columns))

    def sample(self, theta: Array, obs: Features, rng: np.random.Generator) -> Array:
        """Return a random action for each of obs (N, features), as (N, *action_shape)."""
        return self.distribution.sample(self.outputs(theta, obs), rng)

    def mode(self, theta: Array, obs: Features) -> Array:
        """Return the deterministic action for each of obs (N, features), (N, *action_shape)."""
        return self.distribution.mode(self.outputs(theta, obs))

    def probabilities(self, theta: Array, obs: Features) -> Array:
        """Return π(a | s) for each of A discrete actions, (N, A)."""
        return self.distribution.probabilities(self.outputs(theta, obs))

    def log_prob(self, theta: Array, obs: Features, actions: Array) -> Array:
        """Return the log-probability of each action, or its log-density if it is continuous.

        Parameters
        ----------
        theta : (P,) array
            The policy's parameters.
        obs : (N, features) array
            The observations, not yet standardized.
        actions : (N, *action_shape) array
            The action taken in each state.

        Returns
        -------
        (N,) array
            log π(a | s).
        """
        actions = self.distribution.validate_actions(actions, len(obs))
        return self.distribution.log_prob(self.outputs(theta, obs), actions)

    def score(self, theta: Array, obs: Features, actions: Array) -> Array:
        """Return each sample's score ∇_θ log π(a | s) = Dᵀ ∇_z log π, with D = ∂z/∂θ.

        Parameters
        ----------
        theta : (P,) array
            The policy's parameters.
        obs : (N, features) array
            The observations, not yet standardized.
        actions : (N, *action_shape) array
            The action taken in each state.

        Returns
        -------
        (N, P) array
            One gradient in each row.
        """
        actions = self.distribution.validate_actions(actions, len(obs))
        trace = self.trace(theta, obs)
        return trace.sample_gradients(self.distribution.score(trace.outputs, actions))

    def kl(self, theta_old: Array, theta_new: Array, obs: Features) -> Array:
        """Return the KL divergence between the policy at two values of θ, in each state.

        Parameters
        ----------
        theta_old, theta_new : (P,) array
            The parameters before and after a step.
        obs : (N, features) array
            The observations, not yet standardized.

        Returns
        -------
        (N,) array
            KL(π_old(· | s) ‖ π_new(· | s)).
        """
        return self.distribution.kl(self.outputs(theta_old, obs), self.outputs(theta_new, obs))

    def entropy(self, theta: Array, obs: Features) -> Array:
        """Return the entropy of π(· | s), (N,)."""
        return self.distribution.entropy(self.outputs(theta, obs))


def _get_mask_columns(distribution: Distribution) -> tuple[int, list[int]]:
    """Return the width of a full action mask, and its columns for the value 0 of a binary action.

    A mask covers the leading Categorical and Bernoulli parts. A softmax logit has one column, and
    a Bernoulli logit has two: whether 0 is legal, and whether 1 is.
    """
    width = 0
    zero_columns: list[int] = []
    for part in flatten_parts(distribution):
        if isinstance(part, Categorical):
            width += part.size
        elif isinstance(part, Bernoulli):
            zero_columns += range(width, width + 2 * part.size, 2)
            width += 2 * part.size
        else:
            break
    return width, zero_columns


def _mask_logits(z: Array, mask: Array, zero_columns: list[int]) -> Array:
    """Return `z` with MASKED_LOGIT for each illegal action. `mask` covers its first columns.

    A Bernoulli logit is that of the value 1, so it becomes −MASKED_LOGIT if the value 0 is illegal.
    """
    if zero_columns and zero_columns[0] < mask.shape[1]:
        is_zero_legal, mask = mask[:, zero_columns], np.delete(mask, zero_columns, axis=1)
        binary_logits = np.array(zero_columns) - np.arange(len(zero_columns))
        z = z.copy()
        z[:, binary_logits] = np.where(is_zero_legal, z[:, binary_logits], -MASKED_LOGIT)
    logit_count = mask.shape[1]
    masked = np.where(mask, z[:, :logit_count], MASKED_LOGIT)
    return masked if logit_count == z.shape[1] else np.hstack([masked, z[:, logit_count:]])
