"""The diagonal Gaussian."""

import math

import numpy as np

from npgrad.base.types import Array
from npgrad.policies.distribution import Distribution

LOG_STD_FLOOR = -20.0  # 1/σ² does not overflow float32
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Gaussian(Distribution):
    """The diagonal Gaussian: aᵢ ~ N(μᵢ, σᵢ²), with z = [μ, log σ].

    log σ is clipped from below at LOG_STD_FLOOR. Where it is clipped, every derivative in it is 0.

    Parameters
    ----------
    dimensions : int
        The length of an action. z is (N, 2 · dimensions), and actions are (N, dimensions).

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> old, new = np.array([[0.0, 0.0]]), np.array([[1.0, 0.0]])  # μ moves by one σ
    >>> npgrad.Gaussian(1).kl(old, new)
    array([0.5])
    """

    is_continuous = True

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.size = 2 * dimensions
        self.action_shape = (dimensions,)

    def _split_outputs(self, z: Array) -> tuple[Array, Array]:
        return self.mode(z), np.maximum(z[:, self.dimensions :], LOG_STD_FLOOR)

    def _join_derivatives(self, z: Array, d_mean: Array, d_log_std: Array) -> Array:
        """Return derivatives in μ and log σ as one array like z, with 0 where log σ is clipped."""
        is_unclipped = z[:, self.dimensions :] >= LOG_STD_FLOOR
        return np.concatenate([d_mean, d_log_std * is_unclipped], axis=1, dtype=z.dtype)

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        mean, log_std = self._split_outputs(z)
        return mean + np.exp(log_std) * rng.standard_normal(mean.shape, z.dtype)

    def mode(self, z: Array) -> Array:
        return z[:, : self.dimensions]

    def log_prob(self, z: Array, actions: Array) -> Array:
        mean, log_std = self._split_outputs(z)
        noise = (actions - mean) / np.exp(log_std)
        log_prob: Array = -(0.5 * noise**2 + log_std + HALF_LOG_TWO_PI).sum(axis=1)
        return log_prob

    def score(self, z: Array, actions: Array) -> Array:
        mean, log_std = self._split_outputs(z)
        std = np.exp(log_std)
        noise = (actions - mean) / std
        return self._join_derivatives(z, noise / std, noise**2 - 1)

    def kl(self, z_old: Array, z_new: Array) -> Array:
        """Return ½ Σ (Δμ/σ_new)² + r − 1 − log r, where r = σ_old² / σ_new²."""
        mean_old, log_std_old = self._split_outputs(z_old)
        mean, log_std = self._split_outputs(z_new)
        shift = (mean - mean_old) / np.exp(log_std)
        log_r = 2 * (log_std_old - log_std)
        kl: Array = 0.5 * (shift**2 + np.maximum(np.expm1(log_r) - log_r, 0)).sum(axis=1)
        return kl

    def kl_gradient(self, z_old: Array, z_new: Array) -> Array:
        mean_old, log_std_old = self._split_outputs(z_old)
        mean, log_std = self._split_outputs(z_new)
        std = np.exp(log_std)
        shift = (mean - mean_old) / std
        log_r = 2 * (log_std_old - log_std)
        return self._join_derivatives(z_new, shift / std, -(shift**2) - np.expm1(log_r))

    def entropy(self, z: Array) -> Array:
        entropy: Array = (self._split_outputs(z)[1] + HALF_LOG_TWO_PI + 0.5).sum(axis=1)
        return entropy

    def entropy_gradient(self, z: Array) -> Array:
        zeros = np.zeros_like(self.mode(z))
        return self._join_derivatives(z, zeros, zeros + 1)

    def fisher_root(self, z: Array) -> Array:
        """Return the square root of the diagonal M: 1/σ² for each μ and 2 for each log σ."""
        log_std = self._split_outputs(z)[1]
        return self._join_derivatives(z, np.exp(-log_std), np.full_like(log_std, math.sqrt(2)))

    def validate_actions(self, actions: Array, row_count: int) -> Array:
        actions = super().validate_actions(actions, row_count)
        return np.asfortranarray(actions)  # column-major like z, for faster arithmetic
