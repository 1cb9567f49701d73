"""Expanding a comparison's methods over a grid of option values."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from npgrad.base.errors import InputError
from npgrad.base.kinds import format_option_value
from npgrad.comparison.config import canonicalize_value
from npgrad.comparison.specs import (
    SHARED_ONLY_OPTIONS,
    MethodSpec,
    normalize_option_name,
    validate_unique_labels,
)

MAX_GRID_POINTS = 1000

Axes = dict[str, list[Any]]  # the values of each option of the grid


def parse_grid(grid: Mapping[str, Iterable[Any]], shared_options: Collection[str]) -> Axes:
    """Return the axes of `grid`, under canonical option names."""
    if not isinstance(grid, Mapping):
        raise InputError(
            f'grid must be a dict of lists, such as {{"kl_limit": [0.01, 0.1]}}, got {grid!r}'
        )
    axes: Axes = {}
    for typed_name, values in grid.items():
        name = normalize_option_name(typed_name)
        if name in {*axes, *shared_options, *SHARED_ONLY_OPTIONS}:
            raise InputError(
                f"{name} cannot be a grid axis: it is already set, or is the same for all methods"
            )
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        axes[name] = list(values) if is_list else []
        if not axes[name]:
            raise InputError(f"grid[{name!r}] must be a non-empty list of values, got {values!r}")
    if (point_count := math.prod(map(len, axes.values()))) > MAX_GRID_POINTS:
        raise InputError(f"grid has {point_count:,} points; the maximum is {MAX_GRID_POINTS:,}")
    return axes


def expand_grid(
    methods: list[MethodSpec], axes: Axes, find_applicable: Callable[[MethodSpec], set[str]]
) -> list[MethodSpec]:
    """Return each method at each point of the grid.

    `find_applicable` returns the options that have an effect on a method. A method is not repeated
    along any other axis.
    """
    expanded: list[MethodSpec] = []
    for method in methods:
        if conflicts := method.options.keys() & axes.keys():
            raise InputError(f"{method.label} sets {min(conflicts)}, which is an axis of the grid")
        variants: dict[str, MethodSpec] = {}
        for combination in product(*axes.values()):
            point = dict(zip(axes, combination, strict=True))
            applicable = find_applicable(replace(method, options=method.options | point))
            point = {name: value for name, value in point.items() if name in applicable}
            typed_point = {name: format_option_value(value) for name, value in point.items()}
            variant = MethodSpec(method.name, method.options | point, typed_point)
            variants[variant.label] = variant
        expanded += variants.values()

    for name, values in axes.items():
        example = next((method for method in expanded if name in method.grid_point), None)
        if example is None:
            # No method uses the axis. Passed to all, it raises or warns with the specific reason.
            return [
                replace(method, options=method.options | {name: values[0]}) for method in methods
            ]
        _validate_distinct_values(name, values, example.options)
    validate_unique_labels(expanded)
    return expanded


def _validate_distinct_values(name: str, values: list[Any], options: dict[str, Any]) -> None:
    """Raise InputError if two of `values` are equal as the option `name` of a method."""
    spellings: dict[str, str] = {}
    for value in values:
        canonical = canonicalize_value(name, options | {name: value})
        if canonical in spellings:
            raise InputError(
                f"grid has the same {name} twice, as {spellings[canonical]} and "
                f"{format_option_value(value)}; "
                "the values must be distinct"
            )
        spellings[canonical] = format_option_value(value)
