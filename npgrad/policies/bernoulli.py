"""Independent binary actions, one logit each."""

import numpy as np

from npgrad.base.types import Array
from npgrad.nn.activations import sigmoid, softplus
from npgrad.policies.categorical import validate_indices
from npgrad.policies.distribution import Distribution


class Bernoulli(Distribution):
    """Independent binary actions: P(aᵢ = 1) = pᵢ = sigmoid(zᵢ).

    Parameters
    ----------
    count : int, optional
        The number of entries in an action; actions are then 0 or 1, (N, count). Without it, one
        logit chooses between two actions, (N,). Unlike a softmax over two logits, that has no
        redundant direction, along which the policy is constant.
    """

    def __init__(self, count: int | None = None) -> None:
        self.count, self.size = count, count or 1
        self.action_shape = () if count is None else (count,)

    def probabilities(self, z: Array) -> Array:
        if self.action_shape:
            return super().probabilities(z)
        return np.hstack([sigmoid(-z), sigmoid(z)])

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        return self.mode(z + rng.logistic(size=z.shape))

    def mode(self, z: Array) -> Array:
        return (z > 0).astype(np.intp).reshape(len(z), *self.action_shape)

    def log_prob(self, z: Array, actions: Array) -> Array:
        log_prob: Array = -softplus(np.where(self.encode_actions(actions), -z, z)).sum(axis=1)
        return log_prob

    def score(self, z: Array, actions: Array) -> Array:
        return np.where(self.encode_actions(actions), sigmoid(-z), -sigmoid(z))  # a − p

    def kl(self, z_old: Array, z_new: Array) -> Array:
        one_term = sigmoid(z_old) * (softplus(-z_new) - softplus(-z_old))
        zero_term = sigmoid(-z_old) * (softplus(z_new) - softplus(z_old))
        kl: Array = np.maximum((one_term + zero_term).sum(axis=1), 0)  # rounding can give < 0
        return kl

    def kl_gradient(self, z_old: Array, z_new: Array) -> Array:
        return sigmoid(z_new) - sigmoid(z_old)

    def entropy(self, z: Array) -> Array:
        entropy: Array = (sigmoid(z) * softplus(-z) + sigmoid(-z) * softplus(z)).sum(axis=1)
        return entropy

    def entropy_gradient(self, z: Array) -> Array:
        dz: Array = -z * sigmoid(z) * sigmoid(-z)
        return dz

    def fisher_root(self, z: Array) -> Array:
        """Return the square root of M = diag(p(1 − p))."""
        root: Array = np.sqrt(sigmoid(z) * sigmoid(-z))
        return root

    def validate_actions(self, actions: Array, rows: int) -> Array:
        return validate_indices(super().validate_actions(actions, rows), 2)
