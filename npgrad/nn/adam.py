"""Adam (Kingma and Ba, 2015), and minibatch sampling."""

import math
from collections.abc import Iterator

import numpy as np

from npgrad.base.types import Array, State

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8  # β₁, β₂ and ε in the paper


def adam_init(theta: Array) -> State:
    """Return Adam's state before its first step.

    Parameters
    ----------
    theta : (P,) array
        The parameters, for their shape and dtype.

    Returns
    -------
    dict
        The count "steps", and the gradient's first and second moments "mean" and "square", (P,).
    """
    return {"steps": 0, "mean": np.zeros_like(theta), "square": np.zeros_like(theta)}


def adam_step(theta: Array, gradient: Array, state: State, rate: float) -> tuple[Array, State]:
    """Take one gradient-ascent step of Adam: θ + rate · m / (√v + ε).

    m and v are the bias-corrected exponential moving averages of g and g².

    Parameters
    ----------
    theta : (P,) array
        The parameters.
    gradient : (P,) array
        The gradient g of the objective, which is maximized.
    state : dict
        From `adam_init`, or from the last step.
    rate : float
        The learning rate.

    Returns
    -------
    theta : (P,) array
        The new parameters.
    state : dict
        The state for the next step.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> theta = np.zeros(2)
    >>> state = npgrad.adam_init(theta)
    >>> theta, state = npgrad.adam_step(theta, np.array([100.0, -1.0]), state, rate=0.1)
    >>> theta.round(3)  # the step is invariant to the gradient's scale
    array([ 0.1, -0.1])
    """
    steps = state["steps"] + 1
    mean = MEAN_DECAY * state["mean"] + (1 - MEAN_DECAY) * gradient
    square = SQUARE_DECAY * state["square"] + (1 - SQUARE_DECAY) * gradient * gradient
    mean_correction = 1 - MEAN_DECAY**steps
    sqrt_correction = math.sqrt(1 - SQUARE_DECAY**steps)
    step = mean / (np.sqrt(square) + EPSILON * sqrt_correction)
    step *= rate * sqrt_correction / mean_correction
    return theta + step, {"steps": steps, "mean": mean, "square": square}


def iterate_minibatches(
    sample_count: int, max_size: int, epochs: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the indices of each minibatch, in `epochs` shuffled passes over the samples.

    Minibatches have nearly equal sizes up to `max_size`, so the last is never a small remainder.
    """
    for _ in range(epochs):
        yield from np.array_split(rng.permutation(sample_count), math.ceil(sample_count / max_size))
