"""log Γ and its first two derivatives, for x > 0, in float64.

Stirling's series is accurate only for large arguments. With the Bernoulli numbers Bₙ, it is

    log Γ(y) ≈ (y − ½) log y − y + ½ log 2π + Σ Bₙ / (n (n − 1) yⁿ⁻¹),    n = 2, 4, 6, …

So it is evaluated at y = x + SHIFT, and the recurrence Γ(x + 1) = x Γ(x) leads back to x:

    log Γ(x) = log Γ(y) − Σ log(x + k),    k = 0, …, SHIFT − 1.

Differentiating both formulas term by term gives the digamma and trigamma functions.
"""

import math

import numpy as np

from npgrad.base.types import Array

SHIFT = 10  # for y ≥ 10, the first omitted term of each series is below 1e-16
BERNOULLI_NUMBERS = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6])
BERNOULLI_INDICES = np.arange(2, 16, 2)  # the n of each Bₙ


def log_gamma(x: Array) -> Array:
    """Return log Γ(x), elementwise."""
    y, recurrence_terms = _shift_argument(x)
    series = _sum_series(BERNOULLI_NUMBERS / (BERNOULLI_INDICES * (BERNOULLI_INDICES - 1)), y) / y
    stirling = (y - 0.5) * np.log(y) - y + 0.5 * math.log(2 * math.pi) + series
    result: Array = stirling - np.log(recurrence_terms).sum(axis=0)
    return result


def digamma(x: Array) -> Array:
    """Return ψ(x), the derivative of log Γ(x), elementwise."""
    y, recurrence_terms = _shift_argument(x)
    series = _sum_series(BERNOULLI_NUMBERS / BERNOULLI_INDICES, y) / y
    stirling = np.log(y) - (0.5 + series) / y
    result: Array = stirling - (1 / recurrence_terms).sum(axis=0)
    return result


def trigamma(x: Array) -> Array:
    """Return ψ′(x), the second derivative of log Γ(x), elementwise."""
    y, recurrence_terms = _shift_argument(x)
    series = _sum_series(BERNOULLI_NUMBERS, y) / y
    stirling = (1 + (0.5 + series) / y) / y
    result: Array = stirling + np.square(1 / recurrence_terms).sum(axis=0)
    return result


def _shift_argument(x: Array) -> tuple[Array, Array]:
    """Return y = x + SHIFT, and x + k for each k < SHIFT along a new first axis."""
    x = np.asarray(x, np.float64)
    return x + SHIFT, np.add.outer(np.arange(SHIFT, dtype=np.float64), x)


def _sum_series(coefficients: Array, y: Array) -> Array:
    """Return c₀ + c₁/y² + c₂/y⁴ + … for these `coefficients`."""
    total: Array = np.polyval(coefficients[::-1], np.square(1 / y))
    return total
