"""A seeded collection of correct and wrong gradients, on which any checker can be scored."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from npgrad.base.types import Array
from npgrad.check.report import Verdict

ScalarFunction = Callable[[Array], float]
Problem = tuple[ScalarFunction, Array]  # a function, and its gradient at the given point
Family = Callable[[Array, np.random.Generator], Problem]

UNIT_SCALES = (1e-9, 1e-3, 1.0, 1e3, 1e9)
OFFSETS = (0.0, 1e3, 1e6)  # constants added to f, as multiples of its variation


@dataclass(frozen=True)
class Case:
    """A function, an analytic gradient at x, and the expected verdict."""

    name: str
    f: ScalarFunction
    gradient: Array
    x: Array
    expected: Verdict


def _create_quadratic(x: Array, rng: np.random.Generator) -> Problem:
    a, b = rng.normal(size=(len(x), len(x))), rng.normal(size=len(x))
    return lambda z: z @ a @ z + b @ z, (a + a.T) @ x + b


def _create_log_sum_exp(x: Array, rng: np.random.Generator) -> Problem:
    a = rng.normal(size=(4, len(x)))
    return lambda z: np.log(np.exp(a @ z).sum()), np.exp(a @ x) @ a / np.exp(a @ x).sum()


def _create_network(x: Array, rng: np.random.Generator) -> Problem:
    a, b, c = rng.normal(size=(6, len(x))), rng.normal(size=6), rng.normal(size=6)
    return lambda z: c @ np.tanh(a @ z + b), (c / np.cosh(a @ x + b) ** 2) @ a


def _create_canceling(x: Array, rng: np.random.Generator) -> Problem:
    """A large constant cancels, so the round-off of f far exceeds ε·|f|."""
    constant = 10 ** rng.uniform(2, 6)
    return lambda z: (constant + np.sin(z).sum()) - constant + z @ z, np.cos(x) + 2 * x


def _create_oscillation(x: Array, rng: np.random.Generator) -> Problem:
    k, phase = 10 ** rng.uniform(2, 5), rng.normal(size=len(x))
    return lambda z: np.sin(k * z + phase).sum(), k * np.cos(k * x + phase)


def _create_steep_sigmoid(x: Array, rng: np.random.Generator) -> Problem:
    k, u = 10 ** rng.uniform(2, 6), rng.normal(size=len(x))
    return lambda z: np.tanh(k * (z - x) + u).sum() + z @ z, k / np.cosh(u) ** 2 + 2 * x


def _create_near_nondifferentiable(x: Array, rng: np.random.Generator) -> Problem:
    threshold = x + rng.choice([-1, 1], len(x)) * 10 ** rng.uniform(-3, -1, len(x))
    gradient = (x > threshold) + np.cos(x)
    return lambda z: np.maximum(z - threshold, 0).sum() + np.sin(z).sum(), gradient


def _create_near_boundary(x: Array, rng: np.random.Generator) -> Problem:
    boundary = x - 10 ** rng.uniform(-7, -1, len(x))
    return lambda z: np.log(z - boundary).sum(), 1 / (x - boundary)


def _create_nondifferentiable(x: Array, rng: np.random.Generator) -> Problem:
    side = rng.choice([-1, 0, 1])
    return lambda z: abs(z[0] - x[0]) + np.sin(z).sum(), np.cos(x) + side * np.eye(len(x))[0]


def _create_round_off_dominated(x: Array, rng: np.random.Generator) -> Problem:
    constant = 10 ** rng.uniform(14, 20)
    return lambda z: constant + np.sin(z).sum(), np.cos(x)


DECIDABLE_FAMILIES: dict[str, Family] = {
    "quadratic": _create_quadratic,
    "log-sum-exp": _create_log_sum_exp,
    "network": _create_network,
    "canceling": _create_canceling,
    "oscillation": _create_oscillation,
    "steep sigmoid": _create_steep_sigmoid,
    "near a non-differentiable point": _create_near_nondifferentiable,
    "near the domain boundary": _create_near_boundary,
}
UNDECIDABLE_FAMILIES: dict[str, Family] = {
    "non-differentiable": _create_nondifferentiable,
    "dominated by round-off": _create_round_off_dominated,
}


def generate_cases(seed: int, units: tuple[float, ...] = UNIT_SCALES) -> Iterator[Case]:
    """Yield every family with each offset and no, some or all entries at 0, in random units.

    Each decidable problem comes with its true gradient and four wrong ones.
    """
    rng = np.random.default_rng(seed)
    families = DECIDABLE_FAMILIES | UNDECIDABLE_FAMILIES
    for family, offset, zero_count in itertools.product(families, OFFSETS, (0, 2, 5)):
        point = rng.normal(size=5)
        point[rng.permutation(5)[:zero_count]] = 0
        f_unit, x_unit = rng.choice(units, 2)
        unscaled, gradient = families[family](point, rng)
        f, x = _rescale_function(unscaled, offset, f_unit, x_unit), point * x_unit
        gradient = gradient * f_unit / x_unit
        name = f"{family}, offset {offset:g}, {zero_count} zeros, f in {f_unit:g}, x in {x_unit:g}"
        if family in UNDECIDABLE_FAMILIES:
            yield Case(name, f, gradient, x, "inconclusive")
            continue
        yield Case(name, f, gradient, x, "pass")
        relative_errors = 1e-4, 10 ** rng.uniform(-4, 0)
        for relative_error, is_every_entry in itertools.product(relative_errors, (True, False)):
            signs = rng.choice([-1, 1], 5)
            pattern = signs if is_every_entry else signs * (rng.permutation(5) == 0)
            wrong = gradient + relative_error * abs(gradient).max() * pattern
            fault = f"off by {relative_error:.2g} in {'every' if is_every_entry else 'one'} entry"
            yield Case(f"{name}, {fault}", f, wrong, x, "fail")


def _rescale_function(
    f: ScalarFunction, offset: float, f_unit: float, x_unit: float
) -> ScalarFunction:
    # Every family varies by about 1 around its point.
    return lambda x: f_unit * (f(x / x_unit) + offset)
