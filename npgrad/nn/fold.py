"""Folding a change of input normalization into the first layer, which preserves the outputs."""

from typing import NamedTuple

from npgrad.base.types import Array
from npgrad.nn.dense import Dense
from npgrad.nn.network import Network


class InputChange(NamedTuple):
    """An affine map: old input = scale · new input + shift, each (features,)."""

    scale: Array
    shift: Array


def can_fold(network: Network) -> bool:
    """Return whether the network starts with a Dense layer that has a bias."""
    first_layer = network.layers[0]
    return type(first_layer) is Dense and first_layer.bias


def fold_input_change(network: Network, theta: Array, change: InputChange) -> Array:
    """Return parameters (P,) whose outputs on new inputs equal those of `theta` on old inputs.

    (scale · x + shift) W + b = x (scale · W) + (shift W + b). The weights of inputs beyond
    `len(change.scale)`, such as a Q network's actions, are unchanged.
    """
    theta = theta.copy()
    first_params = network.split(theta)[0]
    weight = first_params["weight"][: len(change.scale)]
    first_params["bias"] += change.shift @ weight
    weight *= change.scale[:, None]
    return theta
