"""A chain of layers over one flat θ, and the chain rule along it."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from npgrad.base.array_conversion import reject_foreign_theta
from npgrad.base.errors import InputError, require_shape
from npgrad.base.types import Array, Features
from npgrad.nn.activations import Tanh
from npgrad.nn.dense import Dense
from npgrad.nn.layer import Factors, Layer, Params
from npgrad.nn.layer_norm import LayerNorm
from npgrad.nn.one_hot import OneHot, convert_to_features

MAX_PARAMETERS = 50_000_000
MAX_BATCH_ELEMENTS = (
    100_000_000  # elements per batch; an update allocates a few arrays of this size
)


def validate_batch_elements(step_count: int, width: int, description: str, advice: str) -> None:
    """Raise InputError if `step_count` steps of `width` elements exceed MAX_BATCH_ELEMENTS."""
    if step_count * width > MAX_BATCH_ELEMENTS:
        raise InputError(
            f"a batch of {step_count:,} steps with {width:,} {description} exceeds the limit of "
            f"{MAX_BATCH_ELEMENTS:,} elements; use {advice}, or a batch_steps of at most "
            f"{MAX_BATCH_ELEMENTS // width:,}"
        )


def _validate_theta_type(theta: object) -> None:
    if not isinstance(theta, np.ndarray):
        reject_foreign_theta(theta)
        raise InputError(f"theta must be an array, not a {type(theta).__name__}")


class Block(NamedTuple):
    """One named array within θ."""

    name: str  # "dense0.weight"
    key: str  # "weight", the name within its layer
    span: slice
    shape: tuple[int, ...]


class Network:
    """A chain of layers, whose parameters are concatenated in one vector θ.

    Parameters
    ----------
    layers : sequence of Layer
        From the inputs to the outputs. At least one must have parameters.

    Attributes
    ----------
    size : int
        P, the length of θ.
    inputs : int or None
        The width of the inputs, if the first layer defines `inputs`.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> network = npgrad.Network([npgrad.Dense(2, 1)])
    >>> theta, x = np.array([1.0, 2.0, 0.5]), np.array([[3.0, 4.0]])  # θ is W, then b
    >>> network.forward(theta, x)
    array([[11.5]])
    >>> network.trace(theta, x).gradient(np.ones((1, 1)))
    array([3., 4., 1.])
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = tuple(layers)
        self.layout: list[list[Block]] = []
        self.size = 0
        layer_counts: Counter[str] = Counter()
        for layer in self.layers:
            blocks = []
            for key, shape in layer.shapes().items():
                name = f"{layer.name}{layer_counts[layer.name]}.{key}"
                if name == f"{key}0.{key}":  # "log_std0.log_std" is just "log_std"
                    name = key
                span = slice(self.size, self.size + math.prod(shape))
                blocks.append(Block(name, key, span, shape))
                self.size = span.stop
            self.layout.append(blocks)
            layer_counts[layer.name] += 1
        if self.size == 0:
            raise InputError(
                f"layers must include a layer with parameters, got {list(self.layers)}"
            )
        if self.size > MAX_PARAMETERS:
            raise InputError(
                f"layers have {self.size:,} parameters, which exceeds the limit of "
                f"{MAX_PARAMETERS:,}; use narrower layers"
            )
        self.inputs: int | None = getattr(self.layers[0], "inputs", None)
        # Only Dense can multiply a OneHot; any other first layer receives a dense array.
        self._convert_input: Callable[[Any, Any], Features] = (
            convert_to_features if type(self.layers[0]) is Dense else np.asarray
        )

    def validate_batch_size(self, step_count: int) -> None:
        """Raise InputError if a batch's inputs and activations exceed MAX_BATCH_ELEMENTS."""
        unit_count = sum(layer.outputs for layer in self.layers if isinstance(layer, Dense))
        width = (self.inputs or 0) + unit_count
        validate_batch_elements(step_count, width, "features and units", "narrower layers")

    def init(self, rng: np.random.Generator, dtype: DTypeLike = np.float64) -> Array:
        """Return a random initial θ, (P,), of the given dtype."""
        theta = np.empty(self.size, dtype)
        for layer, params in zip(self.layers, self.split(theta), strict=True):
            for key, value in layer.init(rng).items():
                params[key][...] = value
        return theta

    def split(self, theta: Array) -> list[Params]:
        """Return each layer's blocks by name, as views of θ (P,)."""
        _validate_theta_type(theta)
        require_shape("theta", theta, (self.size,))
        if theta.dtype.kind != "f":
            raise InputError(f"theta must have a floating-point dtype, not {theta.dtype}")
        return [
            {key: theta[span].reshape(shape) for _, key, span, shape in blocks} if blocks else {}
            for blocks in self.layout
        ]

    def blocks(self, theta: Array) -> Params:
        """Return views of θ (P,) in order, by name: "dense0.weight", "dense0.bias", …"""
        return {
            block.name: params[block.key]
            for blocks, params in zip(self.layout, self.split(theta), strict=True)
            for block in blocks
        }

    def bind(self, theta: Array, row_count: int = 1) -> Callable[[Features], Array]:
        """Return the function x (N, in) → outputs (N, out) at this θ.

        Each Dense bias is repeated in `row_count` rows, which must be 1 or N: on a small batch,
        broadcasting takes longer than the addition itself.
        """
        stages = []
        for layer, params in zip(self.layers, self.split(theta), strict=True):
            if type(layer) is Dense and layer.bias:
                params["bias"] = params["bias"][:, None].repeat(row_count, axis=1).T
            stages.append((layer.forward, params))

        def compute_outputs(x: Features) -> Array:
            x = self._convert_input(x, theta.dtype)
            for forward, params in stages:
                x = forward(params, x)
            return np.asfortranarray(x)  # column-major is faster when there are few columns

        return compute_outputs

    def forward(self, theta: Array, x: Features) -> Array:
        """Return the outputs, (N, out), at θ (P,) for inputs x (N, in)."""
        return self.bind(theta)(self.validate_input(theta, x))

    def trace(self, theta: Array, x: Features) -> "Trace":
        """Run a forward pass, and cache the values that its derivatives need.

        Parameters
        ----------
        theta : (P,) array
            The parameters.
        x : (N, in) array
            The inputs.

        Returns
        -------
        Trace
            It has the `outputs` (N, out), the backward pass `gradient(dy)` and the forward-mode
            derivative `tangent(v)`.
        """
        return Trace(self, theta, self.validate_input(theta, x))

    def validate_input(self, theta: Array, x: Features) -> Features:
        """Convert x to the first layer's input type and θ's dtype, and validate its shape."""
        _validate_theta_type(theta)
        x = self._convert_input(x, theta.dtype)
        require_shape("obs", x, (None, self.inputs))
        return x


class Trace:
    """A cached forward pass, with derivatives. Dₙ is the Jacobian in θ of row n of `outputs`."""

    def __init__(self, network: Network, theta: Array, x: Features) -> None:
        self.network = network
        self._stages = []
        for layer, blocks, params in zip(
            network.layers, network.layout, network.split(theta), strict=True
        ):
            y = layer.forward(params, x)
            self._stages.append((layer, blocks, params, layer.keep(params, x, y)))
            x = y
        self.outputs = np.asfortranarray(x)
        self._ones = np.ones(len(x), theta.dtype)

    def backpropagate(self, dy: Array) -> Iterator[tuple[Block, Factors]]:
        """Backpropagate dy (N, out): yield each block, last first, with its gradient's factors."""
        dy = dy.astype(self._ones.dtype, copy=False)
        for depth, (layer, blocks, params, kept) in reversed(list(enumerate(self._stages))):
            if blocks:
                factors = layer.block_backward(params, kept, dy)
                for block in reversed(blocks):
                    yield block, factors[block.key]
            if depth > 0:
                dy = layer.backward(params, kept, dy)

    def gradient(self, dy: Array) -> Array:
        """Return Σₙ Dₙᵀ dyₙ, (P,): the gradient of a sum whose gradient in the outputs is dy."""
        gradient = np.empty(self.network.size, self._ones.dtype)
        for block, factors in self.backpropagate(dy):
            # Σₙ leftₙ ⊗ rightₙ = leftᵀ right. With only one factor, left is all ones.
            left: Any = factors[0] if len(factors) == 2 else self._ones
            product = left.transposed_dot if isinstance(left, OneHot) else left.T.dot
            gradient[block.span] = product(factors[-1]).ravel()
        return gradient

    def sample_gradients(self, dy: Array) -> Array:
        """Return Dₙᵀ dyₙ for each sample, (N, P)."""
        gradients = np.empty((len(dy), self.network.size), self._ones.dtype)
        for block, factors in self.backpropagate(dy):
            outer = np.asarray(factors[0], factors[-1].dtype)
            if len(factors) == 2:
                outer = np.einsum("ni,nj->nij", outer, factors[1])
            gradients[:, block.span] = outer.reshape(len(dy), -1)
        return gradients

    def input_gradient(self, dy: Array) -> Array:
        """Return the gradient in the inputs, (N, in), for a gradient dy (N, out) in the outputs."""
        dy = dy.astype(self._ones.dtype, copy=False)
        for layer, _, params, kept in reversed(self._stages):
            dy = layer.backward(params, kept, dy)
        return dy

    def tangent(self, v: Array) -> Array:
        """Return Dₙ v for each sample, (N, out): the directional derivative along v (P,)."""
        dy = None  # the inputs do not depend on θ
        for (layer, blocks, params, kept), dparams in zip(
            self._stages, self.network.split(v), strict=True
        ):
            if dy is not None:
                dy = layer.tangent(params, kept, dy)
            if blocks:
                block_dy = layer.block_tangent(params, kept, dparams)
                dy = block_dy if dy is None else dy + block_dy
        return np.asfortranarray(dy)


def mlp(
    inputs: int,
    hidden: Sequence[int],
    outputs: int,
    activation: Callable[[], Layer] = Tanh,
    *,
    bias: bool = True,
    layer_norm: bool = False,
    last_gain: float = 0.01,
) -> list[Layer]:
    """Return the layers of a multilayer perceptron.

    Parameters
    ----------
    inputs : int
        The width of the inputs.
    hidden : sequence of int
        The width of each hidden layer. If it is empty, the network is linear.
    outputs : int
        The width of the outputs.
    activation : callable
        Creates the activation layer that follows each hidden layer.
    bias : bool
        Whether the Dense layers have biases.
    layer_norm : bool
        Whether a LayerNorm comes before each activation.
    last_gain : float
        The last layer's gain. A small gain initializes the outputs near 0.

    Returns
    -------
    list of Layer
        For a `Network` or a `Policy`.

    Examples
    --------
    >>> import npgrad
    >>> [layer.name for layer in npgrad.mlp(4, (8,), 2)]
    ['dense', 'tanh', 'dense']
    """
    layers: list[Layer] = []
    widths = [inputs, *hidden]
    for input_width, output_width in pairwise(widths):
        norm = [LayerNorm(output_width)] if layer_norm else []
        layers += [Dense(input_width, output_width, bias), *norm, activation()]
    return [*layers, Dense(widths[-1], outputs, bias, last_gain)]
