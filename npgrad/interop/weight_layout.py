"""Conversion of vectors between another library's parameter order and θ's."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError, require_shape
from npgrad.base.types import Array
from npgrad.interop.layer_order import infer_chain
from npgrad.interop.parameter_names import (
    MEAN_WORDS,
    SQUASH_KEYS,
    LayerKeys,
    find_log_std,
    flatten_mapping,
    parse_layers,
    reject_other_heads,
    split_words,
)
from npgrad.nn.dense import Dense
from npgrad.policies.categorical import Categorical
from npgrad.policies.distribution import Distribution
from npgrad.policies.gaussian import Gaussian
from npgrad.policies.product import flatten_parts


class WeightLayout:
    """The index in θ of each entry of a perceptron's weights, for converting vectors both ways.

    A list or a flat vector follows the order of the mapping's keys. For a torch module's
    `state_dict()`, that is the order of `parameters()` and of `parameters_to_vector`.

    Parameters
    ----------
    weights, distribution, log_std, order, matrices
        As for `from_weights`.

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> layout = npgrad.WeightLayout({"weight": np.zeros((2, 3)), "bias": np.zeros(2)})
    >>> layout.to_theta([[[1, 2, 3], [4, 5, 6]], [7, 8]])
    array([1., 4., 2., 5., 3., 6., 7., 8.])
    >>> layout.to_flat(_)
    array([1., 2., 3., 4., 5., 6., 7., 8.])
    """

    def __init__(
        self,
        weights: Mapping[str, Any],
        *,
        distribution: Distribution | None = None,
        log_std: str | None = None,
        order: Sequence[str] | None = None,
        matrices: str | None = None,
    ) -> None:
        if not isinstance(weights, Mapping):
            raise InputError(
                "weights must map names to arrays, as a module's state_dict() does, but is a "
                f"{type(weights).__name__}"
            )
        if not isinstance(distribution, Distribution | None):
            raise InputError(
                "distribution must be a Distribution instance, such as npgrad.Bernoulli(3), not "
                f"{distribution!r}"
            )
        self.shapes = {
            key: to_real_array(repr(key), value).shape
            for key, value in _select_parameters(weights).items()
        }
        self.size = sum(map(math.prod, self.shapes.values()))

        # log σ is either a vector with a key of its own, or the output of a second head.
        self.log_std = log_std if log_std in list(self.shapes) else find_log_std(self.shapes)
        linear_shapes = {key: shape for key, shape in self.shapes.items() if key != self.log_std}
        layers = parse_layers(linear_shapes)
        if log_std not in (None, self.log_std, *layers):
            raise InputError(
                f"log_std must be a key or a layer of {[*self.shapes]}, not {log_std!r}"
            )
        head_name = (log_std or find_log_std(layers)) if distribution else None
        log_std_head = layers.pop(head_name, None) if head_name else None
        if log_std in layers:
            raise InputError(
                f"log_std={log_std!r} names a layer, so also pass "
                "distribution=npgrad.Gaussian(dimensions)"
            )
        if order is None:
            reject_other_heads(layers, has_distribution=distribution is not None)
        chain, layout = infer_chain(layers, linear_shapes, order, matrices)

        # Number the entries in their flat order, and arrange those numbers as θ is arranged.
        indices = self._split_vector(np.arange(self.size))
        blocks = [_get_blocks(indices, layers[name], layout) for name in chain]
        last_name = list(chain)[-1]
        log_std_size = 0
        if log_std_head:
            head_blocks = _get_blocks(indices, log_std_head, layout)
            blocks[-1] = _concatenate_heads(blocks[-1], head_blocks, last_name)
            log_std_size = head_blocks[0].shape[1]
        self.layers = [Dense(len(W), W.shape[1], bias=bool(bias)) for W, *bias in blocks]
        if self.log_std:
            blocks.append([indices[self.log_std]])
            log_std_size = indices[self.log_std].size
        self._indices = np.concatenate([block.ravel() for layer in blocks for block in layer])
        self.distribution = distribution or self._infer_distribution(last_name)
        self._validate_distribution(last_name, log_std_size)

    def _infer_distribution(self, last_name: str) -> Distribution:
        """Return a Gaussian if the weights have a log σ, and otherwise a Categorical."""
        outputs = self.layers[-1].outputs
        if self.log_std:
            return Gaussian(outputs)
        if outputs == 1 or split_words(last_name) & MEAN_WORDS:
            raise InputError(
                f"the last layer, {last_name!r}, has {outputs} output(s) that may not be softmax "
                "logits. For a sigmoid, pass distribution=npgrad.Bernoulli(). For a Gaussian's "
                "mean, add its log σ to the weights as 'log_std'. Otherwise pass distribution="
            )
        return Categorical(outputs)

    def _validate_distribution(self, last_name: str, log_std_size: int) -> None:
        """Raise InputError unless the last layer's outputs and log σ fit the distribution."""
        last_part, outputs = flatten_parts(self.distribution)[-1], self.layers[-1].outputs
        distribution_name = type(self.distribution).__name__
        if log_std_size and not isinstance(last_part, Gaussian):
            raise InputError(
                f"weights has a log σ, so distribution must be a Gaussian or a Product that ends "
                f"with one, not a {distribution_name}"
            )
        if self.log_std:
            size, shape = last_part.size // 2, self.shapes[self.log_std]
            if shape not in [(size,), (1, size), (size, 1)]:
                raise InputError(
                    f"{self.log_std!r} has shape {shape}, expected one log σ for each of the "
                    f"{size} action dimensions"
                )
            outputs += size
        if outputs != self.distribution.size:
            raise InputError(
                f"distribution must take the {outputs} outputs of {last_name!r} and any log σ, but "
                f"this {distribution_name} takes {self.distribution.size}"
            )

    def to_theta(self, values: Any) -> Array:
        """Return weights, a gradient or any such vector in θ's order, (P,).

        `values` is a mapping with the weights' keys, an iterable of their arrays or tensors, or one
        flat vector. The result is float32 if all of them are, and otherwise float64.
        """
        if isinstance(values, Mapping):
            values = _select_parameters(values)
            if mismatched := values.keys() ^ self.shapes.keys():
                raise InputError(f"values' keys differ from the weights' in {sorted(mismatched)}")
            values = [values[key] for key in self.shapes]
        if isinstance(values, Iterable) and not hasattr(values, "shape"):
            values = self._concatenate_arrays(list(values))
        flat = to_real_array("values", values)
        require_shape("values", flat, (self.size,))
        return np.asarray(flat[self._indices], np.float32 if flat.dtype == np.float32 else float)

    def to_flat(self, vector: Array) -> Array:
        """Return a `vector` in θ's order (P,) in the other library's flat order, (P,)."""
        vector = to_real_array("vector", vector)
        require_shape("vector", vector, (self.size,))
        flat = np.empty_like(vector)
        flat[self._indices] = vector
        return flat

    def to_mapping(self, vector: Array) -> dict[str, Array]:
        """Return a `vector` in θ's order (P,) as arrays with the weights' keys and shapes."""
        return self._split_vector(self.to_flat(vector))

    def to_list(self, vector: Array) -> list[Array]:
        """Return a `vector` in θ's order (P,) as arrays with the weights' order and shapes."""
        return list(self.to_mapping(vector).values())

    def _concatenate_arrays(self, values: list[Any]) -> Array:
        if len(values) != len(self.shapes):
            raise InputError(
                f"values has {len(values)} items, expected one for each of {self.shapes}"
            )
        arrays = []
        for (key, shape), value in zip(self.shapes.items(), values, strict=True):
            arrays.append(to_real_array(repr(key), value))
            require_shape(repr(key), arrays[-1], shape)
        return np.concatenate([array.ravel() for array in arrays])

    def _split_vector(self, flat: Array) -> dict[str, Array]:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self.shapes.values()])[:-1])
        return {
            key: part.reshape(shape)
            for (key, shape), part in zip(self.shapes.items(), parts, strict=True)
        }


def _select_parameters(weights: Mapping[str, Any]) -> dict[str, Any]:
    """Return `weights` flattened, without the constants that are not part of θ."""
    return {key: value for key, value in flatten_mapping(weights).items() if key not in SQUASH_KEYS}


def _get_blocks(arrays: dict[str, Array], keys: LayerKeys, layout: str) -> list[Array]:
    """Return a layer's matrix as (in, out), followed by its bias if it has one."""
    matrix = arrays[keys.matrix] if layout == "in_out" else arrays[keys.matrix].T
    return [matrix, arrays[keys.bias]] if keys.bias else [matrix]


def _concatenate_heads(mean: list[Array], log_std: list[Array], mean_name: str) -> list[Array]:
    """Return the blocks of one layer whose outputs are [μ, log σ], from those of the two heads."""
    mean_shapes, log_std_shapes = ([block.shape for block in head] for head in (mean, log_std))
    if mean_shapes != log_std_shapes:
        raise InputError(
            f"the head for log σ has shapes {log_std_shapes}, expected {mean_shapes} as in the "
            f"head for the mean, {mean_name!r}"
        )
    return [np.concatenate(pair, axis=-1) for pair in zip(mean, log_std, strict=True)]
