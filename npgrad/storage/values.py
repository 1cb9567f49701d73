"""Python values as JSON-serializable data, with their types preserved.

JSON has no tuples, sets, arrays or non-string keys. Each such value is encoded as an object with
one key, a tag that starts with "$": the tuple (2, 1) becomes {"$tuple": [2, 1]}. A dict with a key
of its own that starts with "$" is encoded as a list of pairs, so no user's key is read as a tag.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array

UNSAVED = "<not saved>"

_JSON_SCALARS = (type(None), bool, int, float, str)
_COLLECTIONS = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}
_TYPES = (*_JSON_SCALARS, list, dict, bytes, complex, range, np.ndarray, *_COLLECTIONS.values())
_ARRAY_KINDS = "biufcSU"  # dtype kinds: booleans, numbers, bytes and strings
_DECODERS: dict[str, Callable[[Any], Any]] = {
    **_COLLECTIONS,
    "$dict": dict,
    "$bytes": bytes.fromhex,
    "$complex": lambda parts: complex(*parts),
    "$range": lambda parts: range(*parts),
    "$ndarray": lambda parts: np.array(parts["data"], parts["dtype"]).reshape(parts["shape"]),
    "$scalar": lambda array: array[()],
}


def encode_value(value: Any) -> Any:
    """Return `value` as JSON-serializable data, or UNSAVED if it would not decode to its type."""
    try:
        return _encode(value, _encode_array, exact_types=True)
    except (InputError, RecursionError):
        return UNSAVED


def encode_tree(tree: Any, store_array: Callable[[Array], Any]) -> Any:
    """Return `tree` as JSON-serializable data, with each array replaced by `store_array(array)`.

    An instance of a subclass, such as a named tuple, is encoded as its built-in base class.
    """
    return _encode(tree, store_array, exact_types=False)


def decode_value(data: Any, load_array: Callable[[str], Array] | None = None) -> Any:
    """Return the value that was encoded. `load_array` resolves each {"$array": name}."""
    if isinstance(data, list):
        return [decode_value(item, load_array) for item in data]
    if not isinstance(data, dict):
        return data
    decoded = {key: decode_value(item, load_array) for key, item in data.items()}
    tag = next(iter(decoded)) if len(decoded) == 1 else ""
    decode = load_array if tag == "$array" else _DECODERS.get(tag)
    return decode(decoded[tag]) if decode else decoded


def copy_as_stored(value: Any) -> Any:
    """Return the deep copy of `value` that saving and loading would give, or UNSAVED."""
    return decode_value(encode_value(value))


def is_same_value(first: Any, second: Any) -> bool:
    """Return whether two values are stored as equal data, in which NaN equals NaN."""
    first, second = (
        json.loads(json.dumps(encode_value(value)), parse_constant=lambda name: (name,))
        for value in (first, second)
    )
    return bool(first == second)


def is_unsaved(value: Any) -> bool:
    """Return whether `value` is the placeholder for a value that could not be stored."""
    return isinstance(value, str) and value == UNSAVED


def encode_env_args(env_args: Mapping[str, Any]) -> dict[str, Any]:
    """Encode each environment argument separately, so that one UNSAVED leaves the others."""
    return {name: encode_value(value) for name, value in env_args.items()}


def decode_env_args(encoded: Mapping[str, Any]) -> dict[str, Any]:
    """Invert `encode_env_args`."""
    return {name: decode_value(data) for name, data in encoded.items()}


def _encode(value: Any, store_array: Callable[[Array], Any], exact_types: bool) -> Any:
    def encode(item: Any) -> Any:
        return _encode(item, store_array, exact_types)

    if isinstance(value, np.generic):
        return {"$scalar": _encode_array(np.asarray(value))}
    if not (type(value) in _TYPES if exact_types else isinstance(value, _TYPES)):
        raise InputError(
            f"cannot save a {type(value).__name__}; use arrays, numbers, strings and containers"
        )
    if isinstance(value, _JSON_SCALARS):
        return value
    if isinstance(value, np.ndarray):
        return store_array(value)
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    if isinstance(value, complex):
        return {"$complex": [value.real, value.imag]}
    if isinstance(value, range):
        return {"$range": [value.start, value.stop, value.step]}
    tag = next(tag for tag, collection in _COLLECTIONS.items() if isinstance(value, collection))
    items = [encode(item) for item in value]
    # A set's iteration order varies between processes, and equal sets must encode equally.
    return {tag: items if tag == "$tuple" else sorted(items, key=repr)}


def _encode_array(array: Array) -> Any:
    """Return an array inline, as its dtype, shape and entries."""
    if array.dtype.kind not in _ARRAY_KINDS or array.dtype.char in "gG":  # long doubles
        raise InputError(f"cannot save an array of dtype {array.dtype}")
    data = _encode(array.ravel().tolist(), _encode_array, exact_types=True)
    return {"$ndarray": {"dtype": array.dtype.str, "shape": list(array.shape), "data": data}}
