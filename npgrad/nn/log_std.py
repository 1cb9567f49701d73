"""The layer that gives a Gaussian policy a state-independent log σ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npgrad.base.types import Array
from npgrad.nn.layer import Factors, Layer, Params


@dataclass(frozen=True)
class LogStd(Layer):
    """The layer y = [x, log σ], which appends the same learned log σ to every row.

    Parameters
    ----------
    size : int
        The number of action dimensions.
    initial : float or sequence of float
        The initial log σ, for all dimensions or for each.
    """

    size: int
    initial: Sequence[float] | float = 0.0
    name = "log_std"

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"log_std": (self.size,)}

    def init(self, rng: np.random.Generator) -> Params:
        return {"log_std": np.full(self.size, self.initial, float)}

    def forward(self, params: Params, x: Array) -> Array:
        return self._append_columns(x, params["log_std"])

    def backward(self, params: Params, kept: Array, dy: Array) -> Array:
        return dy[:, : -self.size]

    def tangent(self, params: Params, kept: Array, dx: Array) -> Array:
        return self._append_columns(dx, 0.0)

    def block_backward(self, params: Params, kept: Array, dy: Array) -> dict[str, Factors]:
        return {"log_std": (dy[:, -self.size :],)}

    def block_tangent(self, params: Params, kept: Array, dparams: Params) -> Array:
        return self._append_columns(np.zeros_like(kept), dparams["log_std"])

    def _append_columns(self, x: Array, row: Array | float) -> Array:
        y = np.empty((len(x), x.shape[1] + self.size), x.dtype, order="F")
        y[:, : -self.size] = x
        y[:, -self.size :] = row
        return y
