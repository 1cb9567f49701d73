"""Conversion between a flat vector and a pytree: arrays in nested dicts, lists and tuples."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

import numpy as np

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError
from npgrad.base.types import Array

# The format of each leaf that was read from a tensor. Other leaves are always NumPy arrays.
ArrayFormat = Literal["array", "tensor", "tensor that requires grad"]


class ShapeMismatchError(InputError):
    """A derivative or an estimate whose structure or shape differs from the expected one."""


class Leaf(NamedTuple):
    """One array of a pytree. Reports call it a block."""

    name: str
    span: slice  # the leaf's indices in the flat vector
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    source: Any = None  # the array, tensor, number or list that it was read from
    is_constant: bool = False  # if so, it has no entries in the flat vector, and no derivative

    @property
    def size(self) -> int:
        """The number of entries."""
        return int(self.span.stop - self.span.start)

    @property
    def is_tensor(self) -> bool:
        """Whether this is a variable that was read from a torch tensor."""
        return hasattr(self.source, "new_tensor") and not self.is_constant

    def read(self, flat: Array, array_format: ArrayFormat) -> Any:
        """Return a copy of this leaf's entries of `flat` (P,), in its shape and dtype."""
        if self.is_constant:
            return deepcopy(self.source)
        array = flat[self.span].astype(self.dtype).reshape(self.shape)
        if array_format == "array" or not self.is_tensor:
            return array
        template = self.source if self.source.is_floating_point() else self.source.double()
        return template.new_tensor(array, requires_grad=array_format != "tensor")


def to_float_array(name: str, value: Any) -> Array:
    """Return a copy of `value` in float64, or in its own dtype if that is float16 or float32."""
    array = to_real_array(name, value)
    return array.astype(array.dtype if array.dtype in (np.float16, np.float32) else float)


def to_float64_array(name: str, value: Any) -> Array:
    """Return a copy of `value` in float64."""
    return to_float_array(name, value).astype(float)


def is_container(value: object) -> bool:
    """Return whether `value` contains arrays. A nested list of scalars is itself one array."""
    if isinstance(value, list | tuple):
        return any(is_container(item) or getattr(item, "ndim", 0) for item in value)
    return isinstance(value, Mapping)


def find_constant_indices(values: Sequence[Any]) -> set[int]:
    """Return the indices of the leaves under `values` that are integers, booleans, strings or None.

    If all leaves are, the first is excluded, so that there is a variable to differentiate by.
    """
    is_discrete = [_is_discrete(leaf) for value in values for leaf in _iter_leaf_values(value)]
    indices = set(np.flatnonzero(is_discrete).tolist())
    return indices - {0} if all(is_discrete) else indices


class PyTree:
    """The `leaves` of a value, and all their entries as the float64 vector `flat`, (P,).

    `name` identifies the value in leaf names and messages. If `argument_names` is not empty, the
    value is a tuple of arguments with those names, even if all of them are scalars. The leaves at
    `constant_indices` are not converted to floats, and `unflatten` returns copies of them.
    """

    def __init__(
        self,
        value: Any,
        name: str = "x",
        argument_names: Sequence[str] = (),
        constant_indices: Collection[int] = (),
    ) -> None:
        self.name, self.constant_indices = name, frozenset(constant_indices)
        self.leaves: list[Leaf] = []
        self._arrays: list[Array] = []
        if argument_names:
            self._root: Any = tuple(map(self._parse, value, argument_names))
        else:
            self._root = self._parse(value, "")
        if not any(array.size for array in self._arrays):
            raise InputError(f"{name} has no entries; expected at least one number")
        self.flat = np.concatenate(self._arrays, axis=None).astype(float)
        if not np.isfinite(self.flat).all():
            raise InputError(f"{name} contains NaN or infinity; expected finite numbers")

    def unflatten(self, flat: Array, array_format: ArrayFormat) -> Any:
        """Return `flat` (P,) with this tree's structure, shapes and dtypes."""
        return _map_leaves(self._root, lambda leaf: leaf.read(flat, array_format))

    def unflatten_float64(self, rows: Array, leading_shape: tuple[int, ...] = ()) -> Any:
        """Return `rows` (M, P) with this tree's structure, and None for each constant.

        The M rows become `leading_shape`.
        """
        return _map_leaves(
            self._root,
            lambda leaf: (
                None
                if leaf.is_constant
                else rows[..., leaf.span].astype(float).reshape(leading_shape + leaf.shape)
            ),
        )

    def extract_blocks(
        self, name: str, value: Any, leading_shape: tuple[int, ...] = ()
    ) -> list[Array]:
        """Return the arrays of `value`, each of shape `leading_shape` + its leaf's shape."""
        blocks = []
        for leaf, item in self._pair_leaves(self._root, name, value):
            if leaf.is_constant:
                continue
            label = name if leaf is self._root else f"{name} (block {leaf.name!r})"
            block, expected_shape = to_float_array(label, item), leading_shape + leaf.shape
            if block.shape != expected_shape:
                hint = "; is it transposed?" if block.shape[::-1] == expected_shape else ""
                raise ShapeMismatchError(
                    f"wrong shape: {label} is {block.shape}, not {expected_shape}{hint}"
                )
            blocks.append(block)
        return blocks

    def find_constants_with_derivative(self, derivative: Any) -> list[int]:
        """Return the indices of the constant leaves for which `derivative` has a value."""
        items = [item for _, item in self._pair_leaves(self._root, "the derivative", derivative)]
        # JAX marks the absent derivative of an integer with the dtype float0, instead of None.
        return [
            i
            for i in sorted(self.constant_indices)
            if items[i] is not None and "float0" not in str(getattr(items[i], "dtype", ""))
        ]

    def _parse(self, value: Any, path: str) -> Any:
        """Return `value` with each array replaced by a Leaf, which is appended to `leaves`."""
        if isinstance(value, Mapping):
            prefix = f"{path}." if path else ""
            return {key: self._parse(value[key], f"{prefix}{key}") for key in value}
        if is_container(value):
            items = [self._parse(item, f"{path or self.name}[{i}]") for i, item in enumerate(value)]
            return _create_sequence_like(value, items)
        is_constant = len(self.leaves) in self.constant_indices
        label = f"{self.name} (block {path!r})" if path else self.name
        array = np.empty(0) if is_constant else to_float_array(label, value)
        start = self.leaves[-1].span.stop if self.leaves else 0
        span = slice(start, start + array.size)
        self.leaves.append(
            Leaf(path or self.name, span, array.shape, array.dtype, value, is_constant)
        )
        self._arrays.append(array)
        return self.leaves[-1]

    def _pair_leaves(self, node: Any, name: str, value: Any) -> Iterator[tuple[Leaf, Any]]:
        """Yield each leaf under `node` with the corresponding item of `value`."""
        if value is None and not isinstance(node, Leaf):  # one None stands for a whole subtree
            value = _map_leaves(node, lambda _: None)
        if isinstance(value, Mapping) != isinstance(node, dict):
            raise ShapeMismatchError(f"wrong shape: only one of {self.name} and {name} is a dict")
        if isinstance(node, Leaf):
            yield node, value
        elif isinstance(node, dict):
            if set(value) != set(node):
                raise ShapeMismatchError(
                    f"wrong shape: {name} has blocks {[*value]}, not {[*node]}"
                )
            for key in node:
                yield from self._pair_leaves(node[key], name, value[key])
        elif isinstance(value, list | tuple) and len(value) == len(node):
            for child, item in zip(node, value, strict=True):
                yield from self._pair_leaves(child, name, item)
        else:
            raise ShapeMismatchError(
                f"wrong shape: {name} is not a list or tuple of {len(node)} items"
            )


def _iter_leaf_values(value: Any) -> Iterator[Any]:
    if not is_container(value):
        yield value
        return
    for item in value.values() if isinstance(value, Mapping) else value:
        yield from _iter_leaf_values(item)


def _is_discrete(value: Any) -> bool:
    try:
        return isinstance(value, str | None) or to_real_array("x", value).dtype.kind != "f"
    except InputError:  # PyTree raises it again, with the name of the leaf
        return False


def _map_leaves(node: Any, function: Callable[[Leaf], Any]) -> Any:
    if isinstance(node, Leaf):
        return function(node)
    if isinstance(node, dict):
        return {key: _map_leaves(child, function) for key, child in node.items()}
    return _create_sequence_like(node, [_map_leaves(child, function) for child in node])


def _create_sequence_like(template: Any, items: list[Any]) -> Any:
    return getattr(template, "_make", type(template))(items)  # a named tuple has `_make`
