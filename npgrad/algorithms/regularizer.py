"""Per-state regularization terms of an objective, which keep a policy stochastic."""

from dataclasses import dataclass

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.policies.distribution import Distribution
from npgrad.policies.policy import MASKED_LOGIT
from npgrad.policies.product import flatten_parts


@dataclass(frozen=True)
class Regularizer:
    """entropy_bonus · H(π) − log_barrier · KL(uniform ‖ π), in the units of the advantages.

    The entropy's gradient vanishes as an action's probability does, and so does the policy
    gradient. The log barrier's does not, so the probability of an action can recover from near 0.
    For a Product, the barrier applies to the discrete parts only.
    """

    entropy_bonus: float = 0.0
    log_barrier: float = 0.0

    def validate(self, distribution: Distribution) -> None:
        """Raise InputError if `distribution` does not support an enabled term."""
        if self.log_barrier and distribution.is_continuous:
            raise InputError(
                f"log_barrier={self.log_barrier} needs discrete actions, but the policy's "
                f"{type(distribution).__name__} is continuous; use entropy_bonus"
            )
        self.gradient(distribution, np.zeros((1, distribution.size)))

    def value(self, distribution: Distribution, z: Array) -> Array:
        """Return each state's regularization term, (N,), for outputs z (N, size)."""
        value = np.zeros(len(z))
        if self.entropy_bonus:
            value += self.entropy_bonus * distribution.entropy(z)
        if self.log_barrier:
            value -= self.log_barrier * distribution.kl(_get_uniform_outputs(distribution, z), z)
        return value

    def gradient(self, distribution: Distribution, z: Array) -> Array:
        """Return the gradient of `value` with respect to each state's outputs z, (N, size)."""
        dz = np.zeros_like(z)
        if self.entropy_bonus:
            dz += self.entropy_bonus * distribution.entropy_gradient(z)
        if self.log_barrier:
            dz -= self.log_barrier * distribution.kl_gradient(
                _get_uniform_outputs(distribution, z), z
            )
        return dz


def _get_uniform_outputs(distribution: Distribution, z: Array) -> Array:
    """Return the outputs (N, size) under which all legal actions are equally likely.

    A continuous part keeps its values from z, so it contributes 0 to the KL and its gradient.
    """
    uniform: Array = z * ((np.abs(z) >= -MASKED_LOGIT) | _find_continuous_outputs(distribution))
    return uniform


def _find_continuous_outputs(distribution: Distribution) -> Array:
    """Return a mask (size,) of the outputs that belong to a continuous part."""
    parts = flatten_parts(distribution)
    return np.repeat([part.is_continuous for part in parts], [part.size for part in parts])


NO_REGULARIZER = Regularizer()
