"""Layer normalization."""

from dataclasses import dataclass

import numpy as np

from npgrad.base.types import Array
from npgrad.nn.layer import Factors, Layer, Params

ForwardCache = tuple[Array, Array]  # x̂ and σ


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Layer normalization: y = gain · x̂ + bias, where x̂ = (x − mean) / σ within each row.

    Parameters
    ----------
    width : int
        The width of x. The learned gain and bias are (width,).
    epsilon : float
        Keeps σ above 0: σ² = variance + epsilon.
    """

    width: int
    epsilon: float = 1e-5

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"gain": (self.width,), "bias": (self.width,)}

    def init(self, rng: np.random.Generator) -> Params:
        return {"gain": np.ones(self.width), "bias": np.zeros(self.width)}

    def _standardize(self, x: Array) -> ForwardCache:
        sigma = np.sqrt(x.var(axis=1, keepdims=True) + self.epsilon)
        return (x - x.mean(axis=1, keepdims=True)) / sigma, sigma

    def forward(self, params: Params, x: Array) -> Array:
        y: Array = params["gain"] * self._standardize(x)[0] + params["bias"]
        return y

    def keep(self, params: Params, x: Array, y: Array) -> ForwardCache:
        return self._standardize(x)

    def backward(self, params: Params, kept: ForwardCache, dy: Array) -> Array:
        return _apply_standardization_jacobian(kept, params["gain"] * dy)

    def tangent(self, params: Params, kept: ForwardCache, dx: Array) -> Array:
        return params["gain"] * _apply_standardization_jacobian(kept, dx)

    def block_backward(self, params: Params, kept: ForwardCache, dy: Array) -> dict[str, Factors]:
        return {"gain": (kept[0] * dy,), "bias": (dy,)}

    def block_tangent(self, params: Params, kept: ForwardCache, dparams: Params) -> Array:
        dy: Array = dparams["gain"] * kept[0] + dparams["bias"]
        return dy


def _apply_standardization_jacobian(kept: ForwardCache, v: Array) -> Array:
    """Return (∂x̂/∂x) v = (v − mean v − x̂ · mean(x̂ v)) / σ. The Jacobian is symmetric."""
    x_hat, sigma = kept
    centered = v - v.mean(axis=1, keepdims=True)
    product: Array = (centered - x_hat * (x_hat * v).mean(axis=1, keepdims=True)) / sigma
    return product
