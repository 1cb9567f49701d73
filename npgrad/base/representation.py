"""The `repr` of layers and distributions."""

import inspect

import numpy as np


def format_constructor_call(instance: object) -> str:
    """Return "Class(name=value, …)" for the constructor's arguments that are also attributes."""
    names = inspect.signature(type(instance).__init__).parameters
    arguments = (
        f"{name}={format_value(getattr(instance, name))}"
        for name in names
        if hasattr(instance, name)
    )
    return f"{type(instance).__name__}({', '.join(arguments)})"


def format_value(value: object) -> str:
    """Return `repr(value)`, with a constructor call in place of any default `repr`."""
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    has_default_repr = type(value).__repr__ is object.__repr__
    return format_constructor_call(value) if has_default_repr else repr(value)
