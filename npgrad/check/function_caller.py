"""Calls of the user's functions, with arguments that are rebuilt from a flat vector."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.signatures import get_signature
from npgrad.base.types import Array
from npgrad.check.pytree import ArrayFormat, PyTree, is_container

Point = Any  # an array, nested dicts and lists of arrays, or a tuple of several arguments
Function = Callable[..., Any]


class FunctionCaller:
    """Calls f, and functions with the same arguments, each time on a new copy of x.

    The leaves of x at `constant_indices` are passed unchanged.
    """

    def __init__(
        self, x: Point, argument_names: list[str], constant_indices: Collection[int]
    ) -> None:
        self.tree = PyTree(x, "x", argument_names, constant_indices)
        self.mutating_names: set[str] = set()  # the functions that modify their argument
        self.mutation_warnings: list[str] = []  # any warning makes a pass inconclusive
        self.latest_format: ArrayFormat = "array"  # the latest call may be in progress
        self._has_several_arguments = bool(argument_names)
        self._formats: dict[int, ArrayFormat] = {}  # by the id of each function called so far

    def call(self, function: Function, flat: Array) -> tuple[Any, Any]:
        """Call `function` at `flat` (P,). Return its result and its argument.

        If x contains tensors, the first call selects the first format for which it does not raise:
        NumPy arrays; tensors that require grad, for autograd; and tensors that do not, since torch
        rejects in-place operations on a leaf tensor that requires grad.
        """
        if id(function) in self._formats or not any(leaf.is_tensor for leaf in self.tree.leaves):
            return self._call_in_format(function, flat, self._formats.get(id(function), "array"))
        errors = {}
        for array_format in ("array", "tensor that requires grad", "tensor"):
            try:
                return self._call_in_format(function, flat, array_format)
            except Exception as error:
                errors[array_format] = error
        details = "".join(f"\n  {key}: {error!r}" for key, error in errors.items())
        raise InputError(
            "the function raised for every format of x. If it uses autograd and also modifies a "
            f"tensor in place, apply the in-place operation to x.clone(). The errors are:{details}"
        ) from errors["tensor that requires grad"]

    def call_and_detect_mutation(self, name: str, function: Function) -> Any:
        """Return `function`'s result at x, and record under `name` if it modifies its argument."""
        with np.errstate(all="ignore"):
            result, argument = self.call(function, self.tree.flat)
        try:
            blocks = self.tree.extract_blocks("x", argument)
            is_unchanged = np.array_equal(np.concatenate(blocks, axis=None), self.tree.flat)
        except InputError:  # `function` changed the argument's structure
            is_unchanged = False
        # An in-place operation is usually accidental in NumPy, but is a supported idiom in torch.
        is_torch_in_place = self._formats[id(function)] == "tensor"
        if name not in self.mutating_names and (is_torch_in_place or not is_unchanged):
            self.mutating_names.add(name)
            if not is_torch_in_place:
                self.mutation_warnings.append(f"{name} changes its input in place")
        return result

    def _call_in_format(
        self, function: Function, flat: Array, array_format: ArrayFormat
    ) -> tuple[Any, Any]:
        argument, self.latest_format = self.tree.unflatten(flat, array_format), array_format
        result = function(*argument) if self._has_several_arguments else function(argument)
        self._formats[id(function)] = array_format
        return result, argument


def get_argument_names(f: Function, x: Point) -> list[str]:
    """Return a name for each item of x if x is a tuple of arguments, and otherwise no names.

    A tuple of scalars is one array if f requires only one argument.
    """
    if type(x) is not tuple:
        return []
    try:
        parameters = list(get_signature(f).parameters.values())
    except ValueError:  # some built-in functions have no signature
        parameters = []
    positional = [
        parameter for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
    required_count = sum(parameter.default is parameter.empty for parameter in positional)
    has_varargs = any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters)
    accepts_each_array = is_container(x) and len(positional) >= len(x)
    if required_count <= 1 and not has_varargs and not accepts_each_array:
        return []
    return [positional[i].name if i < len(positional) else f"x[{i}]" for i in range(len(x))]
