"""The layer interface: a forward pass, with its reverse-mode and forward-mode derivatives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npgrad.base.representation import format_constructor_call
from npgrad.base.types import Array

Params = dict[str, Array]
# One sample's gradient is the outer product of its row in each factor.
Factors = tuple[Array] | tuple[Array, Array]


class Layer:
    """A function y = f(x) that acts row by row: x is (N, in) and y is (N, out).

    A layer stores shapes, never weights. Its parameters are named arrays within θ, called blocks,
    and every method receives them as `params`. No method may modify its arguments.

    A subclass implements `forward`, `backward` and `tangent`. One with parameters also implements
    `shapes`, `block_backward` and `block_tangent`.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> class Double(npgrad.Layer):
    ...     def forward(self, params, x):
    ...         return 2 * x
    ...
    ...     def backward(self, params, kept, dy):
    ...         return 2 * dy
    ...
    ...     def tangent(self, params, kept, dx):
    ...         return 2 * dx
    >>> npgrad.check_layer(Double(), 3).verdict
    'pass'
    """

    def __repr__(self) -> str:
        return format_constructor_call(self)

    @property
    def name(self) -> str:
        """The prefix of its blocks' names."""
        return type(self).__name__.lower()

    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """Return the shape of each of its blocks of θ, by name."""
        return {}

    def init(self, rng: np.random.Generator) -> Params:
        """Return the initial value of each block, by name; zeros by default."""
        return {block: np.zeros(shape) for block, shape in self.shapes().items()}

    def forward(self, params: Params, x: Array) -> Array:
        """Return y = f(x), (N, out), for x (N, in)."""
        raise NotImplementedError

    def keep(self, params: Params, x: Array, y: Array) -> Any:
        """Return the forward-pass values to cache. The methods below receive them as `kept`."""
        return x

    def backward(self, params: Params, kept: Any, dy: Array) -> Array:
        """Return the vector-Jacobian product dx = (∂y/∂x)ᵀ dy, (N, in), for dy (N, out)."""
        raise NotImplementedError

    def tangent(self, params: Params, kept: Any, dx: Array) -> Array:
        """Return the Jacobian-vector product dy = (∂y/∂x) dx, (N, out), for dx (N, in)."""
        raise NotImplementedError

    def block_backward(self, params: Params, kept: Any, dy: Array) -> dict[str, Factors]:
        """Return (∂y/∂block)ᵀ dy for each block and each sample, not summed over the samples.

        Parameters
        ----------
        params : dict of arrays
            The layer's blocks of θ, by name.
        kept : object
            The return value of `keep`.
        dy : (N, out) array
            A gradient in the layer's outputs.

        Returns
        -------
        dict of tuples of arrays
            For each block, either one array (N, block size) of gradients; or for an (a, b) block
            two factors, (N, a) and (N, b), whose outer product is each sample's gradient. Only the
            second may depend on dy.
        """
        raise NotImplementedError

    def block_tangent(self, params: Params, kept: Any, dparams: Params) -> Array:
        """Return dy = Σ (∂y/∂block) dblock, (N, out), for a change `dparams` in its blocks."""
        raise NotImplementedError
