"""The Dense layer."""

import math
from dataclasses import dataclass

import numpy as np

from npgrad.base.types import Array, Features
from npgrad.nn.layer import Factors, Layer, Params
from npgrad.nn.one_hot import OneHot


def matmul(x: Features, W: Array) -> Array:
    """Return the matrix product xW, in column-major order.

    NumPy's loops are fastest along contiguous memory, and a batch has more rows than columns.
    """
    # `dot` and not `@`, which is several times slower when one side has a single column.
    xW: Array = x.dot(W) if len(x) == 1 or isinstance(x, OneHot) else W.T.dot(x.T).T
    return xW


@dataclass(frozen=True)
class Dense(Layer):
    """The fully connected layer y = xW + b.

    In the derivative rules, `kept` is x.

    Parameters
    ----------
    inputs, outputs : int
        The widths of x and y. W is (inputs, outputs), and b is (outputs,).
    bias : bool
        Whether the layer has the bias b.
    gain : float
        W is initialized with variance gain² / inputs, so unit-scale x gives y of scale `gain`.
    """

    inputs: int
    outputs: int
    bias: bool = True
    gain: float = 1.0

    def shapes(self) -> dict[str, tuple[int, ...]]:
        weight = {"weight": (self.inputs, self.outputs)}
        return {**weight, "bias": (self.outputs,)} if self.bias else {**weight}

    def init(self, rng: np.random.Generator) -> Params:
        weight = rng.normal(0, self.gain / math.sqrt(self.inputs), (self.inputs, self.outputs))
        return super().init(rng) | {"weight": weight}

    def forward(self, params: Params, x: Features) -> Array:
        y = matmul(x, params["weight"])
        if self.bias:
            y += params["bias"]
        return y

    def backward(self, params: Params, kept: Array, dy: Array) -> Array:
        return matmul(dy, params["weight"].T)

    def tangent(self, params: Params, kept: Array, dx: Array) -> Array:
        return matmul(dx, params["weight"])

    def block_backward(self, params: Params, kept: Array, dy: Array) -> dict[str, Factors]:
        # One sample's gradient in W is x ⊗ dy.
        return {"weight": (kept, dy), "bias": (dy,)} if self.bias else {"weight": (kept, dy)}

    def block_tangent(self, params: Params, kept: Array, dparams: Params) -> Array:
        return self.forward(dparams, kept)  # y is linear in W and b
