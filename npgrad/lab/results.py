"""Comparing and formatting a function's actual and expected results."""

import textwrap
from numbers import Real
from typing import Any

import numpy as np

from npgrad.base.types import Array

MAX_PRINTED_ELEMENTS = 12  # a larger array is abbreviated
# These tolerances allow for float32 arithmetic, and for a 1e-8 added to a divisor.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 2e-5, 2e-7


def is_close(actual: Any, expected: Any) -> bool:
    """Return whether two results match in type, shape and value. NaN equals NaN."""
    if describe_type_mismatch(actual, expected):
        return False
    if isinstance(expected, tuple):
        return all(map(is_close, actual, expected))
    return not _find_mismatches(actual, expected).any()


def describe_type_mismatch(actual: Any, expected: Any) -> str:
    """Return how the type or shape of `actual` differs from `expected`, or "" if it does not."""
    if actual is None:
        return "it returns None, so a `return` is missing"
    if isinstance(expected, tuple):
        if not isinstance(actual, tuple | list) or len(actual) != len(expected):
            return f"it must return {len(expected)} arrays"
        messages = enumerate(map(describe_type_mismatch, actual, expected), 1)
        return next((f"as result {index}, {message}" for index, message in messages if message), "")
    requirement = f"should return {_describe_shape(np.shape(expected))}"
    if not isinstance(actual, np.ndarray | Real) or np.asarray(actual).dtype.kind not in "biuf":
        return f"it returns a value of type {type(actual).__name__}, and {requirement}"
    if (shape := np.asarray(actual).shape) != np.shape(expected):
        return f"it returns {_describe_shape(shape)}, and {requirement}"
    return ""


def flatten_result(result: Any) -> Array:
    """Return all elements of a scalar, an array or a tuple of arrays as one vector."""
    arrays = result if isinstance(result, tuple | list) else [result]
    return np.concatenate([np.ravel(array) for array in arrays]).astype(float)


def format_comparison(actual: Any, expected: Any) -> str:
    """Format both results. For a large array, show only a slice that ends at a mismatch."""
    subscript = ""
    if isinstance(expected, tuple) and not describe_type_mismatch(actual, expected):
        index = [*map(is_close, actual, expected)].index(False)
        actual, expected, subscript = actual[index], expected[index], f"[{index}]"
    if not describe_type_mismatch(actual, expected) and np.size(expected) > MAX_PRINTED_ELEMENTS:
        *row, last = np.argwhere(_find_mismatches(actual, expected))[-1].tolist()
        first = max(last - 3, 0)
        actual, expected = (x[(*row, slice(first, last + 1))] for x in (actual, expected))
        subscript += f"[{', '.join([*map(str, row), f'{first}:{last + 1}'])}]"
    expected_text = format_result(f"expected{subscript}", expected)
    return f"{expected_text}\n{format_result(f'returned{subscript}', actual)}"


def format_result(label: str, result: Any) -> str:
    """Return `result` after `label`, with continuation lines aligned."""
    values = result if isinstance(result, tuple) else [result]
    with np.printoptions(precision=6, suppress=True, threshold=MAX_PRINTED_ELEMENTS, edgeitems=2):
        text = "\n".join(f"{x:.7g}" if isinstance(x, float) else str(x) for x in values)
    return f"{label}: {textwrap.indent(text, ' ' * (len(label) + 2)).lstrip()}"


def _describe_shape(shape: tuple[int, ...]) -> str:
    return f"an array of shape {shape}" if shape else "a scalar"


def _find_mismatches(actual: Any, expected: Any) -> Array:
    """Return a mask of the elements that differ, relative to the largest expected magnitude."""
    scale = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(initial=0)
    tolerance = RELATIVE_TOLERANCE * scale + ABSOLUTE_TOLERANCE
    return np.asarray(~np.isclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True))
