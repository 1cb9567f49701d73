"""Elementwise activation layers."""

import numpy as np

from npgrad.base.types import Array
from npgrad.nn.layer import Layer, Params


def softplus(x: Array) -> Array:
    """Return log(1 + eˣ) without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def sigmoid(x: Array) -> Array:
    """Return 1 / (1 + e⁻ˣ), accurate in both tails."""
    return np.exp(-softplus(-x))


class Activation(Layer):
    """An elementwise layer y = f(x).

    A subclass implements `function` and its derivative `slope`, for any shape of x. The Jacobian is
    diagonal, so `backward` and `tangent` both multiply by f′(x).

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> class Sine(npgrad.Activation):
    ...     def function(self, x):
    ...         return np.sin(x)
    ...
    ...     def slope(self, x, y):
    ...         return np.cos(x)
    >>> npgrad.check_layer(Sine(), 3).verdict
    'pass'
    """

    def function(self, x: Array) -> Array:
        """Return f(x), of the same shape as x."""
        raise NotImplementedError

    def slope(self, x: Array, y: Array) -> Array:
        """Return f′(x), of the same shape as x, given y = f(x)."""
        raise NotImplementedError

    def forward(self, params: Params, x: Array) -> Array:
        return self.function(x)

    def keep(self, params: Params, x: Array, y: Array) -> Array:
        return self.slope(x, y)

    def backward(self, params: Params, kept: Array, dy: Array) -> Array:
        return kept * dy

    def tangent(self, params: Params, kept: Array, dx: Array) -> Array:
        return kept * dx


class Tanh(Activation):
    """The activation y = tanh x, with derivative 1 − y²."""

    def function(self, x: Array) -> Array:
        return np.tanh(x)

    def slope(self, x: Array, y: Array) -> Array:
        square: Array = y * y
        return np.subtract(1, square, out=square if square.ndim else None)  # 1 − y², in place


class ReLU(Activation):
    """The activation y = max(x, 0), with derivative 0 at x = 0."""

    def function(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def slope(self, x: Array, y: Array) -> Array:
        return (x > 0).astype(x.dtype)


class Sigmoid(Activation):
    """The activation y = 1 / (1 + e⁻ˣ), with derivative y(1 − y)."""

    def function(self, x: Array) -> Array:
        return sigmoid(x)

    def slope(self, x: Array, y: Array) -> Array:
        derivative: Array = y * (1 - y)
        return derivative


class Softplus(Activation):
    """The activation y = log(1 + eˣ), whose derivative is the sigmoid of x."""

    def function(self, x: Array) -> Array:
        return softplus(x)

    def slope(self, x: Array, y: Array) -> Array:
        return sigmoid(x)


class Rescale(Activation):
    """The fixed map y = scale · x + shift, which converts a network's outputs to action units.

    Parameters
    ----------
    scale, shift : (width,) array
        Constants for each column. They are not learned.
    """

    def __init__(self, scale: Array, shift: Array) -> None:
        self.scale, self.shift = np.asarray(scale, float), np.asarray(shift, float)

    def function(self, x: Array) -> Array:
        y: Array = (self.scale * x + self.shift).astype(x.dtype, copy=False)
        return y

    def slope(self, x: Array, y: Array) -> Array:
        return self.scale.astype(x.dtype)


class Squash(Activation):
    """Maps each column into its bounds `low` and `high`, (width,), which may be infinite.

    Two bounds must be ±1, and give a tanh. One bound gives a softplus, and none the identity.
    """

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = np.asarray(low, float), np.asarray(high, float)
        self._is_bounded = np.isfinite(self.low) & np.isfinite(self.high)

    def function(self, x: Array) -> Array:
        one_sided = x + softplus(self.low - x) - softplus(x - self.high)
        return np.where(self._is_bounded, np.tanh(x), one_sided).astype(x.dtype, copy=False)

    def slope(self, x: Array, y: Array) -> Array:
        one_sided = sigmoid(x - self.low) * sigmoid(self.high - x)
        return np.where(self._is_bounded, 1 - y * y, one_sided).astype(x.dtype, copy=False)


ACTIVATIONS = {"tanh": Tanh, "relu": ReLU, "sigmoid": Sigmoid, "softplus": Softplus}
