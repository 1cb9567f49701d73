"""Check a backward pass: the product of an upstream gradient with a function's Jacobian."""

import functools
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.signatures import get_signature
from npgrad.base.types import Array
from npgrad.check.adaptive.flat_function import FlatFunction, sample_weights
from npgrad.check.adaptive.jacobian_check import DEFAULT_MAX_ENTRIES, run_jacobian_check
from npgrad.check.function_caller import Function, Point
from npgrad.check.pytree import ArrayFormat, PyTree
from npgrad.check.report import CheckReport

UPSTREAM_GRADIENT_COUNT = 2  # errors that cancel for one upstream gradient do not for another


def check_backward(
    f: Function,
    backward: Function,
    x: Point,
    *,
    max_entries: int = DEFAULT_MAX_ENTRIES,
    seed: int = 0,
) -> CheckReport:
    """Check the backward pass of an array-valued function against finite differences.

    For an upstream gradient dy, ``backward(x, dy)`` must be the gradient of ``sum(dy * f(x))``.
    That is checked for two random dy, so the Jacobian is never formed.

    Parameters
    ----------
    f : callable
        A deterministic function from x to an array, or to nested dicts, lists and tuples of arrays.
    backward : callable
        ``backward(x, dy)`` is structured like x, for a dy that is structured like f(x). If x is a
        tuple of arguments, it may also be ``backward(*x, dy)``. f is called at x just before it,
        so it may read what f has cached.
    x, max_entries
        As in `check_gradient`.
    seed : int
        Seeds the upstream gradients and the random directions.

    Returns
    -------
    CheckReport
        A row for each array of x.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> x = np.array([0.5, -2.0, 1.0])
    >>> npgrad.check_backward(np.cumsum, lambda x, dy: dy[::-1].cumsum()[::-1], x).verdict
    'pass'
    >>> npgrad.check_backward(np.cumsum, lambda x, dy: dy.cumsum(), x).verdict
    'fail'
    """
    if not (callable(f) and callable(backward)):
        raise InputError(
            "f and backward must be functions, f(x) and backward(x, dy); "
            f"got {type(f).__name__} and {type(backward).__name__}"
        )

    @functools.cache
    def sample_upstream_gradients(size: int) -> Array:
        rng = np.random.default_rng([seed, 1])  # independent of the stream of the directions
        weights = sample_weights((UPSTREAM_GRADIENT_COUNT, size), rng)
        return np.asarray(weights.astype(np.float16), float)  # every dtype holds these exactly

    function: FlatFunction
    y: PyTree  # the output of the latest call of f

    @functools.wraps(f)  # f's signature names the blocks
    def compute_losses(*arguments: Any) -> Array:
        """Return sum(dy · f(x)) for each upstream gradient, in the least precise dtype of f(x)."""
        nonlocal y
        y = PyTree(f(*arguments), "f(x)")
        dtype = min((leaf.dtype for leaf in y.leaves), key=lambda dtype: dtype.itemsize)
        return np.asarray(sample_upstream_gradients(len(y.flat)) @ y.flat, dtype)

    def compute_gradient(loss_index: int, *arguments: Any) -> Any:
        dy_format: ArrayFormat = "tensor"
        if "f" in function.caller.mutating_names:
            # f would overwrite `arguments`, and it has just been called on another copy of x.
            dy_format = "array" if function.caller.latest_format == "array" else "tensor"
        else:
            # An autograd graph that f caches must start at the objects that `backward` receives.
            compute_losses(*arguments)
        dy = y.unflatten(sample_upstream_gradients(len(y.flat))[loss_index], dy_format)
        if len(arguments) > 1 and _can_take_two_arguments(backward):
            return backward(arguments, dy)
        return backward(*arguments, dy)

    function = FlatFunction(compute_losses, x)
    function.output_shape = ()  # each loss has a gradient that is structured like x
    gradients = [functools.partial(compute_gradient, k) for k in range(UPSTREAM_GRADIENT_COUNT)]
    return run_jacobian_check(
        function, lambda: np.vstack([*map(function.compute_jacobian, gradients)]), max_entries, seed
    )


def _can_take_two_arguments(function: Function) -> bool:
    try:
        get_signature(function).bind(None, None)
    except (TypeError, ValueError):
        return False
    return True
