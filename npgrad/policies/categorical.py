"""The softmax over a finite set of actions."""

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.policies.distribution import Distribution
from npgrad.policies.fisher_factor import FisherRoot, SoftmaxRoot, densify_root


def log_softmax(z: Array) -> Array:
    """Return log p = z − log Σ exp z for each row, without overflow."""
    shifted = z - z.max(axis=1, keepdims=True)
    log_p: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return log_p


def validate_indices(actions: Array, count: int) -> Array:
    """Return `actions` as integers. Raise InputError unless all are in 0, …, `count` − 1."""
    indices = actions.astype(np.intp, copy=False)
    is_invalid = (indices != actions) | (indices < 0) | (indices >= count)
    if is_invalid.any():
        raise InputError(
            f"actions must be integers from 0 to {count - 1}, got {actions[is_invalid][0]}"
        )
    return indices


class Categorical(Distribution):
    """The softmax distribution: π(a) = p_a with p = softmax(z).

    Parameters
    ----------
    size : int
        The number of actions. The logits z are (N, size), and actions are integers, (N,).

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> softmax, z = npgrad.Categorical(2), np.log([[1.0, 3.0]])
    >>> softmax.probabilities(z)
    array([[0.25, 0.75]])
    >>> softmax.score(z, np.array([0]))  # the action as a one-hot row, minus p
    array([[ 0.75, -0.75]])
    """

    def __init__(self, size: int) -> None:
        self.size = size

    def probabilities(self, z: Array) -> Array:
        return np.exp(log_softmax(z))

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        return self.mode(z + rng.gumbel(size=z.shape))  # the Gumbel-max trick

    def mode(self, z: Array) -> Array:
        actions: Array = z.argmax(axis=1)
        return actions

    def log_prob(self, z: Array, actions: Array) -> Array:
        return log_softmax(z)[np.arange(len(z)), actions]

    def score(self, z: Array, actions: Array) -> Array:
        return self.encode_actions(actions) - self.probabilities(z)

    def kl(self, z_old: Array, z_new: Array) -> Array:
        log_old = log_softmax(z_old)
        kl: Array = (np.exp(log_old) * (log_old - log_softmax(z_new))).sum(axis=1)
        return np.maximum(kl, 0)  # rounding can leave it just below 0

    def kl_gradient(self, z_old: Array, z_new: Array) -> Array:
        return self.probabilities(z_new) - self.probabilities(z_old)

    def entropy(self, z: Array) -> Array:
        log_p = log_softmax(z)
        entropy: Array = -(np.exp(log_p) * log_p).sum(axis=1)
        return entropy

    def entropy_gradient(self, z: Array) -> Array:
        log_p = log_softmax(z)
        dz: Array = -np.exp(log_p) * (log_p + self.entropy(z)[:, None])
        return dz

    def fisher_root(self, z: Array) -> Array:
        return densify_root(SoftmaxRoot(self.probabilities(z)), z)

    def build_root_operator(self, z: Array) -> FisherRoot:
        return SoftmaxRoot(self.probabilities(z))

    def encode_actions(self, actions: Array) -> Array:
        one_hot: Array = (np.arange(self.size)[:, None] == actions).T
        return one_hot

    def validate_actions(self, actions: Array, rows: int) -> Array:
        return validate_indices(super().validate_actions(actions, rows), self.size)
