"""Import and export of a policy as named arrays, in the form of a torch `state_dict()`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError, require_shape
from npgrad.base.types import Array
from npgrad.interop.parameter_names import SQUASH_KEYS
from npgrad.interop.weight_layout import WeightLayout
from npgrad.nn.activations import ACTIVATIONS, Activation, Rescale, Squash, Tanh
from npgrad.nn.dense import Dense
from npgrad.nn.layer import Layer
from npgrad.nn.log_std import LogStd
from npgrad.policies.categorical import Categorical
from npgrad.policies.distribution import Distribution
from npgrad.policies.gaussian import LOG_STD_FLOOR, Gaussian
from npgrad.policies.policy import Policy
from npgrad.training.run import Run


def from_weights(
    weights: Mapping[str, Any],
    activation: str | Callable[[], Layer],
    *,
    distribution: Distribution | None = None,
    log_std: str | None = None,
    order: Sequence[str] | None = None,
    matrices: str | None = None,
) -> tuple[Policy, Array]:
    """Return the policy and θ of a perceptron from torch, Flax, Keras or `to_weights`.

    If the layers' order or layout is ambiguous, the InputError names the keyword that resolves it.
    Weights do not show operations that have no parameters, so compare `log_prob` once.

    Parameters
    ----------
    weights : mapping of str to array or tensor
        NAME.weight or NAME.kernel and any NAME.bias of each linear layer, any log σ, and any
        "tanh_scale" and "tanh_shift" as in `to_weights`. Mappings may be nested.
    activation : str or callable
        What follows each layer but the last: "tanh", "relu", "sigmoid", "softplus", or a function
        that creates a Layer.
    distribution : Distribution, optional
        The distribution that the outputs parameterize. The default is a Gaussian if the weights
        have a log σ vector, and otherwise one Categorical. Pass it for MultiDiscrete or MultiBinary
        actions, for one sigmoid output, and for a σ that depends on the state.
    log_std : str, optional
        The key of log σ, or with `distribution` the layer that outputs it. It is not needed for a
        name that ends as "log_std" or "actor_logstd" does.
    order : sequence of str, optional
        The layers' names from first to last, if their shapes and numbers do not determine it.
    matrices : {"out_in", "in_out"}, optional
        The matrices' layout. A kernel is (in, out) by default. For NAME.weight it is required
        unless the shapes fit only torch's (out, in).

    Returns
    -------
    policy : Policy
    theta : (P,) array
        A copy of the weights. `WeightLayout` converts gradients and other vectors.

    Examples
    --------
    >>> import npgrad
    >>> weights = {"log_std": [0.0], "fc.weight": [[1.0, 2.0]], "fc.bias": [0.5]}
    >>> policy, theta = npgrad.from_weights(weights, activation="tanh")
    >>> policy.mode(theta, [[3.0, 4.0]])
    array([[11.5]])
    """
    layout = WeightLayout(
        weights, distribution=distribution, log_std=log_std, order=order, matrices=matrices
    )
    create_activation = _parse_activation(activation)
    theta = layout.to_theta(weights)
    *hidden, last = layout.layers
    layers = [*(layer for dense in hidden for layer in (dense, create_activation())), last]
    constants = _parse_squash_constants(weights, last.outputs)
    if not all(np.isfinite(array).all() for array in (theta, *constants)):
        raise InputError("weights must be finite, but contains NaN or infinity")
    if constants:
        layers += [Tanh(), Rescale(*constants)]
    if layout.log_std:
        layers.append(LogStd(layout.distribution.size - last.outputs))
    return Policy(layers, layout.distribution), theta


def _parse_activation(activation: str | Callable[[], Layer]) -> Callable[[], Layer]:
    create_layer = ACTIVATIONS.get(activation) if isinstance(activation, str) else activation
    try:
        if create_layer is not None and isinstance(create_layer(), Layer):
            return create_layer
    except TypeError:  # such as torch.tanh, which requires an argument
        pass
    raise InputError(
        f"activation must be one of {list(ACTIVATIONS)} or create an npgrad Layer, "
        f"not {activation!r}"
    )


def _parse_squash_constants(weights: Mapping[str, Any], width: int) -> list[Array]:
    """Return the scale and the shift, each (width,), or an empty list if `weights` has neither."""
    constants = {key: to_real_array(key, weights[key]) for key in SQUASH_KEYS if key in weights}
    if len(constants) == 1:
        raise InputError(f"weights has only {[*constants]}, expected both of {[*SQUASH_KEYS]}")
    for key, array in constants.items():
        require_shape(key, array, (width,))
    return [array.astype(float) for array in constants.values()]


def to_weights(run: Run | Policy, theta: Array | None = None) -> dict[str, Array]:
    """Return a categorical or Gaussian policy as arrays for a torch `nn.Sequential`.

    The observation statistics are folded into the first layer, so the network takes
    unstandardized features. `from_weights` is the inverse.

    Parameters
    ----------
    run : Run or Policy
    theta : (P,) array, optional
        The parameters. It is required with a Policy, and defaults to `run.theta`.

    Returns
    -------
    dict of str to float64 array
        "0.weight" (out, in), "0.bias", "2.weight" and so on, for linear layers that alternate with
        the activation. A Gaussian also has "log_std". If the last layer's output y is squashed,
        there are "tanh_scale" and "tanh_shift", and the mean is tanh_scale · tanh(y) + tanh_shift.

    Raises
    ------
    InputError
        If the policy has a layer or a distribution that these arrays cannot express.

    Examples
    --------
    >>> import npgrad
    >>> run = npgrad.train("CartPole-v1", hidden=(8,), steps=1)
    >>> {key: array.shape for key, array in npgrad.to_weights(run).items()}
    {'0.weight': (8, 4), '0.bias': (8,), '2.weight': (2, 8), '2.bias': (2,)}
    """
    if isinstance(run, Run):
        policy, theta = run.policy, run.theta if theta is None else theta
    elif isinstance(run, Policy) and theta is not None:
        policy = run
    else:
        raise InputError(f"to_weights takes a Run, or a Policy and theta, not {type(run).__name__}")
    perceptron, output_layers = _split_layers(policy)
    params = policy.network.split(theta)
    matrices = [
        layer_params["weight"].astype(float) for layer_params in params[: len(perceptron) : 2]
    ]
    biases = [
        np.array(layer_params.get("bias", np.zeros(W.shape[1])), float)
        for layer_params, W in zip(params[::2], matrices, strict=False)
    ]
    if normalizer := policy.normalizer:  # ((x − mean) / scale) W + b = x W′ + (b − mean W′)
        matrices[0] /= normalizer.scale[:, None]
        biases[0] -= normalizer.mean @ matrices[0]

    scale, shift = np.ones(len(biases[-1])), np.zeros(len(biases[-1]))
    if isinstance(rescale := output_layers.get(Rescale), Rescale):
        scale, shift = scale * rescale.scale, shift + rescale.shift
    output_weights = {}
    if Tanh in output_layers:
        output_weights = dict(zip(SQUASH_KEYS, (scale, shift), strict=True))
    else:
        matrices[-1], biases[-1] = matrices[-1] * scale, biases[-1] * scale + shift
    if LogStd in output_layers:
        output_weights["log_std"] = np.maximum(params[-1]["log_std"].astype(float), LOG_STD_FLOOR)

    weights: dict[str, Array] = {}
    for index, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        weights |= {f"{2 * index}.weight": matrix.T.copy(), f"{2 * index}.bias": bias}
    return weights | output_weights


def _split_layers(policy: Policy) -> tuple[list[Layer], dict[type, Layer]]:
    """Return the layers up to the last Dense, and the later ones by type.

    Raise InputError unless the former alternate between Dense and one type of activation, and the
    latter are any of Tanh, Rescale and LogStd, in that order.
    """
    layers, distribution_type = list(policy.network.layers), type(policy.distribution)
    if distribution_type not in (Categorical, Gaussian):
        raise InputError(
            f"to_weights cannot express the distribution {distribution_type.__name__}; "
            "it supports Categorical and Gaussian"
        )
    if (distribution_type is Gaussian) != (type(layers[-1]) is LogStd):
        raise InputError(
            "to_weights cannot express a σ that depends on the state, as with log_std='network'; "
            "the last layer must be a LogStd if and only if the distribution is a Gaussian"
        )
    output_layers: dict[type, Layer] = {}
    for layer_type in (LogStd, Rescale, Tanh):
        if type(layers[-1]) is layer_type:
            output_layers[layer_type] = layers.pop()
        if not layers:
            raise InputError(f"to_weights requires a Dense layer, but the policy is {policy!r}")
    for index, layer in enumerate(layers):
        is_supported = type(layer) is Dense
        if index % 2:
            is_hidden = index < len(layers) - 1 and type(layer) is type(layers[1])
            is_activation = isinstance(layer, Activation) and not isinstance(
                layer, Rescale | Squash
            )
            is_supported = is_hidden and is_activation
        if not is_supported:
            raise InputError(
                f"to_weights cannot express layer {index}, {layer!r}; it supports Dense layers "
                "that alternate with one activation, followed by any of Tanh, Rescale and LogStd"
            )
    return layers, output_layers
