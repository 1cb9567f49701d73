"""Observation normalization by running statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npgrad.base.types import Array, Features
from npgrad.nn.fold import InputChange


@dataclass(frozen=True)
class Normalizer:
    """Standardizes the features marked `active` by the statistics of `count` observations.

    active, mean and variance are (features,). Nothing is clipped, so the map is affine, and a
    Dense layer can absorb any change in it.
    """

    active: Array
    mean: Array
    variance: Array
    count: int = 0

    @classmethod
    def identity(cls, active: Array) -> "Normalizer":
        """Return a normalizer with no statistics yet, which is the identity map."""
        return cls(active, np.zeros(len(active)), np.zeros(len(active)))

    @property
    def constant(self) -> Array:
        """Whether each feature is constant up to rounding error, (features,)."""
        return np.sqrt(self.variance) <= 1e-12 * np.abs(self.mean)

    @cached_property
    def scale(self) -> Array:
        """Each feature's standard deviation, or 1 if it is constant, (features,)."""
        return np.where(self.constant, 1.0, np.sqrt(self.variance))

    def __call__(self, features: Features) -> Array:
        """Return the standardized values of raw `features` (N, features)."""
        standardized: Array = (np.asarray(features) - self.mean) / self.scale
        return standardized

    def with_observations(self, features: Features) -> "Normalizer":
        """Return a Normalizer whose statistics also include raw `features` (N, features)."""
        count = self.count + len(features)
        batch_weight = len(features) / count
        columns = np.ascontiguousarray(np.asarray(features).T, float)
        mean_shift = self.active * (columns.mean(axis=1) - self.mean)
        variance = self.active * columns.var(axis=1)
        within_variance = (1 - batch_weight) * self.variance + batch_weight * variance
        between_variance = batch_weight * (1 - batch_weight) * mean_shift**2
        mean = self.mean + batch_weight * mean_shift
        return Normalizer(self.active, mean, within_variance + between_variance, count)

    def compute_input_change(self, new: "Normalizer") -> InputChange:
        """Return the affine map from the outputs of `new` to the outputs of this normalizer."""
        return InputChange(new.scale / self.scale, (new.mean - self.mean) / self.scale)
