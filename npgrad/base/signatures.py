"""Introspection of user-defined callables."""

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function` without evaluating its annotations.

    From Python 3.14, `inspect.signature` evaluates lazy annotations by default, which fails for a
    name that is imported under TYPE_CHECKING. Annotations are therefore requested as strings.
    """
    if sys.version_info >= (3, 14):
        string_format = importlib.import_module("annotationlib").Format.STRING
        return inspect.signature(function, annotation_format=string_format)
    return inspect.signature(function)
