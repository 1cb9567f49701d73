"""Checks of a gradient or a Jacobian against finite differences."""

from typing import Any, NamedTuple

import numpy as np

from npgrad.base.errors import InputError
from npgrad.check.adaptive.derivative_comparison import compute_error_bounds, estimate_noise_floor
from npgrad.check.adaptive.flat_function import (
    Derivative,
    FlatFunction,
    Probe,
    create_scalar_function,
)
from npgrad.check.adaptive.jacobian_check import DEFAULT_MAX_ENTRIES, run_jacobian_check
from npgrad.check.function_caller import Function, Point
from npgrad.check.report import CheckReport


class NumericalGradient(NamedTuple):
    """A derivative and the error bound of each entry, both structured like x."""

    value: Any
    error: Any


def numerical_gradient(f: Function, x: Point) -> NumericalGradient:
    """Estimate ∇f(x) by finite differences, with error bounds.

    It takes about 55 calls of f for each entry of x.

    Parameters
    ----------
    f : callable
        A deterministic function of x. If it returns an array, the result is its Jacobian.
    x : array_like, or nested dicts, lists and tuples of arrays
        The point, as in `check_gradient`.

    Returns
    -------
    value, error : structured like x
        The derivative and each entry's error bound. Each array has shape ``f(x).shape + x.shape``.
        Both are None for an integer argument that f does not accept as a float.

    Examples
    --------
    >>> import npgrad
    >>> value, error = npgrad.numerical_gradient(lambda x: x @ x, [1.0, 2.0])
    >>> value.round(6)
    array([2., 4.])
    """
    function = FlatFunction(f, x)
    function.convert_constants(function.tree.constant_indices)
    if reason := function.find_uncheckable_reason():
        raise InputError(reason)
    probes = [Probe.from_index(index) for index in range(len(function.x))]
    estimates = [function.differentiate(probe) for probe in probes]
    values = np.array([estimate.value for estimate in estimates])
    error_bounds = compute_error_bounds(estimates, estimate_noise_floor(estimates))
    value = function.tree.unflatten_float64(values.T, function.output_shape)
    error = function.tree.unflatten_float64(error_bounds.T, function.output_shape)
    return NumericalGradient(value, error)


def check_gradient(
    f: Function,
    grad: Derivative,
    x: Point,
    *,
    max_entries: int = DEFAULT_MAX_ENTRIES,
    seed: int = 0,
) -> CheckReport:
    """Check the gradient of a scalar function against finite differences.

    There is no step or tolerance to choose: both are selected from f's values.

    Parameters
    ----------
    f : callable
        A deterministic function from x to one number.
    grad : structured like x, callable or True
        The gradient at x, a function of x that returns it, or True if f returns (value, gradient).
    x : array_like, or nested dicts, lists and tuples of arrays
        The point, which is never changed. Each array in it is a block, with a row in the report.
        A tuple holds several arguments, for ``f(*x)``. Integer arguments whose gradient is None,
        such as class labels or a shape, are passed unchanged.
    max_entries : int
        If x has more entries, each block is checked along random directions, not entry by entry.
    seed : int
        Seeds the random directions.

    Returns
    -------
    CheckReport
        True only if every block passes.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> x = np.array([0.5, -2.0, 1.0])
    >>> npgrad.check_gradient(lambda x: x @ x, 2 * x, x).verdict
    'pass'
    >>> npgrad.check_gradient(lambda x: x @ x, -2 * x, x).failures[0].cause
    'the sign is flipped'
    """
    function = create_scalar_function(f, x, grad is True)
    return run_jacobian_check(function, lambda: function.compute_jacobian(grad), max_entries, seed)


def check_jacobian(
    f: Function,
    jacobian: Derivative,
    x: Point,
    *,
    max_entries: int = DEFAULT_MAX_ENTRIES,
    seed: int = 0,
) -> CheckReport:
    """Check the Jacobian of an array-valued function against finite differences.

    Parameters
    ----------
    f : callable
        A deterministic function from x to an array.
    jacobian : structured like x, callable or True
        The derivative at x, of shape ``f(x).shape + x.shape`` for each array of x. It may also be
        a function of x that returns this, or True if f returns (value, Jacobian).
    x, max_entries, seed
        As in `check_gradient`.

    Returns
    -------
    CheckReport
        A row for each array of x.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> x = np.array([0.5, -2.0])
    >>> npgrad.check_jacobian(np.sin, np.diag(np.cos(x)), x).verdict
    'pass'
    """
    function = FlatFunction(f, x, jacobian is True)
    return run_jacobian_check(
        function, lambda: function.compute_jacobian(jacobian), max_entries, seed
    )
