"""The function under test as a map from a float64 vector (P,) to a float64 vector (M,)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.check.adaptive.extrapolation import (
    FLOAT64_EPSILON,
    DerivativeEstimate,
    NoiseModel,
    estimate_derivative,
)
from npgrad.check.central_difference import LineFunction, restrict_to_line
from npgrad.check.function_caller import Function, FunctionCaller, Point, get_argument_names
from npgrad.check.pytree import find_constant_indices, to_float_array

Derivative = Any  # a value with the structure of x, a function that returns it, or True if f does

# The ratio of consecutive steps. A power of 2 would repeat the same rounding error at every step,
# so the noise estimate would not detect it.
STEP_RATIO = 3.7
# The full sequence starts at a few hundred epsilons of x in float64, and at a few in float32, so
# that its first steps measure only round-off. It ends beyond x, for functions that vary slowly.
MIN_RELATIVE_STEP_FLOAT64, MIN_RELATIVE_STEP_FLOAT32 = 1e-13, 3e-7
MAX_RELATIVE_STEP = 8
# The minimum ratio of an entry to the largest, which bounds the length of the step sequence.
MIN_RELATIVE_MAGNITUDE = 1e-40
# The coarse sequence is a cheaper first attempt. It does not change the sign of an entry.
COARSE_STEP_COUNT = 10
MIN_COARSE_STEP_FLOAT64, MIN_COARSE_STEP_FLOAT32 = 1e-11, 3e-6
MAX_COARSE_STEP = 0.37
# Zero has no scale. So the steps for a zero entry start lower by this factor, and if all of x is
# zero, they end at MAX_RELATIVE_STEP times this magnitude.
ZERO_ENTRY_STEP_FACTOR = 1e-12
ZERO_VECTOR_MAGNITUDE = 1e11

AVERAGED_VALUE_COUNT = 24  # averaging divides independent rounding errors by √24, about 5
DETERMINISM_TEST_CALL_COUNT = 8  # a fair binary choice inside f is missed with probability 2⁻⁸


def sample_weights(shape: int | tuple[int, ...], rng: np.random.Generator) -> Array:
    """Sample weights with random signs and magnitudes in [1, 2), so that no error is attenuated."""
    return np.asarray(rng.choice([-1, 1], shape) * rng.uniform(1, 2, shape))


@dataclass(frozen=True)
class Probe:
    """A sparse direction v: `weights` (n,) at `indices` (n,) of the flat x, and 0 elsewhere."""

    indices: Array
    weights: Array

    @classmethod
    def from_index(cls, index: int) -> "Probe":
        """Return the unit vector of one entry."""
        return cls(np.array([index]), np.ones(1))

    @classmethod
    def sample(cls, indices: Array, rng: np.random.Generator) -> "Probe":
        """Sample a random direction over `indices`."""
        if len(indices) == 1:
            return cls.from_index(indices[0])
        return cls(indices, sample_weights(len(indices), rng))

    @property
    def is_single_entry(self) -> bool:
        """Whether v has one non-zero entry."""
        return len(self.indices) == 1

    def project(self, jacobian: Array) -> Array:
        """Return the directional derivative Jv (M,) for the Jacobian J (M, P)."""
        return np.asarray(jacobian[:, self.indices] @ self.weights)


class FlatFunction:
    """The function f around the point x.

    If `returns_derivative`, f returns the pair (value, derivative). Integer arguments, such as
    class labels, are constants until `convert_constants` makes them variables.
    """

    def __init__(self, f: Function, x: Point, returns_derivative: bool = False) -> None:
        if not callable(f):
            raise InputError(f"f must be a function of x, not {type(f).__name__}")
        self.f, self.returns_derivative = f, returns_derivative
        self._point, self._argument_names = x, get_argument_names(f, x)
        constant_indices = find_constant_indices(x if self._argument_names else [x])
        try:
            self.output_shape = self._initialize(constant_indices)
        except Exception as error:
            if not constant_indices:
                raise
            try:  # f may require floats, as a negative power or a torch matrix product does
                self.output_shape = self._initialize(())
            except Exception:
                raise error from error.__cause__

    def convert_constants(self, indices: Iterable[int]) -> bool:
        """Convert each constant leaf at `indices` to float64, unless f then raises.

        Return whether any was converted, which changes `x`, `tree` and `leaves`.
        """
        initial_indices = self.tree.constant_indices
        for index in sorted(indices):
            previous_indices = self.tree.constant_indices
            try:
                self._initialize(previous_indices - {index})
            except Exception:  # f uses it as an index or a shape
                self._initialize(previous_indices)
        return self.tree.constant_indices != initial_indices

    def evaluate(self, flat: Array) -> Array:
        """Return f's value (M,) at `flat` (P,), or NaN if `flat` is outside f's domain."""
        try:
            result, _ = self.caller.call(self.f, flat)
            value = to_float_array("f(x)", result[0] if self.returns_derivative else result)
            return value.astype(float).reshape(self.value.shape)
        except Exception:  # f succeeded at x, so an exception indicates a domain error
            return np.full_like(self.value, np.nan)

    def restrict_to(self, probe: Probe) -> LineFunction:
        """Return t ↦ f(x + t·v) for the direction v of `probe`."""
        direction = np.zeros_like(self.x)
        direction[probe.indices] = probe.weights
        return restrict_to_line(self.evaluate, self.x, direction)

    def get_magnitude(self, probe: Probe) -> float:
        """Return the largest magnitude among the entries of x that `probe` perturbs."""
        return float(abs(self.x[probe.indices]).max())

    def differentiate(self, probe: Probe, coarse: bool = False) -> DerivativeEstimate:
        """Estimate the derivative along `probe`, with the full or the `coarse` step sequence."""
        steps = self._compute_coarse_steps(probe) if coarse else self._compute_steps(probe)
        noise_model = self._create_noise_model(probe)
        return estimate_derivative(self.restrict_to(probe), self.value, steps, noise_model)

    def differentiate_with_averaging(self, probe: Probe, step: float) -> DerivativeEstimate:
        """Estimate the derivative at seven steps around `step`, from means of many values of f.

        Each step averages over the same fractions of itself, so the truncation error is still a
        power series in the step, and extrapolation applies.
        """
        line = self.restrict_to(probe)
        fractions = np.linspace(0.6, 1, AVERAGED_VALUE_COUNT)[:, None]
        steps = step * STEP_RATIO ** np.arange(-3.0, 4)
        offsets = np.linspace(-steps[0], steps[0], 2 * AVERAGED_VALUE_COUNT)
        value_at_zero = np.mean([line(t) for t in offsets], axis=0)

        def evaluate_mean(t: float) -> Array:
            values = np.array([line(fraction * t) for fraction in fractions.flat])
            return np.asarray(value_at_zero + ((values - value_at_zero) / fractions).mean(axis=0))

        noise_model = self._create_noise_model(probe, AVERAGED_VALUE_COUNT**-0.5)
        return estimate_derivative(evaluate_mean, value_at_zero, steps, noise_model)

    def compute_jacobian(self, derivative: Derivative) -> Array:
        """Return the analytic `derivative` at x as an (M, P) matrix, and update `epsilon`.

        An integer argument becomes a variable if `derivative` has a value for it, or if
        `derivative` raises while it is an integer.
        """
        try:
            value = self._evaluate_derivative(derivative)
        except Exception:
            if not self.convert_constants(self.tree.constant_indices):
                raise
            value = self._evaluate_derivative(derivative)
        if self.convert_constants(self.tree.find_constants_with_derivative(value)):
            value = self._evaluate_derivative(derivative)
        blocks = self.tree.extract_blocks("the derivative", value, self.output_shape)
        self.update_epsilon(*blocks)
        output_count = math.prod(self.output_shape)
        return np.hstack([block.reshape(output_count, -1) for block in blocks]).astype(float)

    def update_epsilon(self, *arrays: Array) -> None:
        """Raise `epsilon` to the machine epsilon of the least precise of `arrays`."""
        self.epsilon: float = max(
            self.epsilon, *(float(np.finfo(array.dtype).eps) for array in arrays)
        )

    def find_uncheckable_reason(self) -> str | None:
        """Return the reason why finite differences of f at x are meaningless, or None."""
        if not np.isfinite(self.value).all():
            return "f is NaN or infinite at x"
        values = (self.evaluate(self.x) for _ in range(DETERMINISM_TEST_CALL_COUNT))
        if any((value != self.value).any() for value in values):
            return (
                "f is random: calls at the same x differ. "
                "Seed it inside f, or sample its noise beforehand"
            )
        return None

    def get_notes(self) -> list[str]:
        """Return the report's notes about f itself."""
        notes = list(self.caller.mutation_warnings)
        if names := [leaf.name for leaf in self.tree.leaves if leaf.is_constant]:
            notes.append(f"passed unchanged and not differentiated: {', '.join(names)}")
        if self.epsilon > FLOAT64_EPSILON:
            notes.append("float32 limits the resolution; use float64 throughout to improve it")
        if height := self.discontinuity_height.max():
            notes.append(
                "f has small discontinuities, as from a solver's tolerance; "
                f"they are treated as noise of ±{height:.0e}"
            )
        return notes

    def _initialize(self, constant_indices: Iterable[int]) -> tuple[int, ...]:
        """Set the attributes that depend on which leaves are variables. Return f(x).shape."""
        self.caller = FunctionCaller(self._point, self._argument_names, set(constant_indices))
        self.tree = self.caller.tree
        self.x, self.leaves = self.tree.flat, [leaf for leaf in self.tree.leaves if leaf.size]

        value = self.caller.call_and_detect_mutation("f", self.f)
        self._initial_derivative = None
        if self.returns_derivative:
            if not (isinstance(value, tuple | list) and len(value) == 2):
                raise InputError(
                    "f must return (value, derivative) when the derivative argument is True; "
                    f"it returned a {type(value).__name__}"
                )
            value, self._initial_derivative = value
        value = to_float_array("f(x)", value)
        if not value.size:
            raise InputError(f"f(x) has no entries (shape {value.shape}); expected at least one")
        self.value = value.astype(float).ravel()
        # (M,): the heights of the discontinuities found in f so far.
        self.discontinuity_height = 0.0 * self.value

        epsilons = [float(np.finfo(leaf.dtype).eps) for leaf in self.leaves]
        self._input_epsilon = np.repeat(epsilons, [leaf.size for leaf in self.leaves])
        self._output_epsilon = float(np.finfo(value.dtype).eps)
        # The machine epsilon of the least precise dtype. Precision is never inferred from values.
        self.epsilon = max(self._output_epsilon, float(self._input_epsilon.max()))

        magnitudes = abs(self.x[self.x != 0])
        self.max_magnitude = float(magnitudes.max()) if magnitudes.size else ZERO_VECTOR_MAGNITUDE
        self.median_magnitude = float(np.median(magnitudes)) if magnitudes.size else 1.0
        self._min_magnitude = float(magnitudes.min()) if magnitudes.size else 1.0
        return value.shape

    def _evaluate_derivative(self, derivative: Derivative) -> Any:
        if self.returns_derivative:  # use the derivative from the first call once, then call again
            value, self._initial_derivative = self._initial_derivative, None
            return self.caller.call(self.f, self.x)[0][1] if value is None else value
        if callable(derivative):
            self.evaluate(self.x)  # `derivative` may read values that f caches
            return self.caller.call_and_detect_mutation("the derivative", derivative)
        return derivative

    def _compute_steps(self, probe: Probe) -> Array:
        is_float64 = self._input_epsilon[probe.indices].min() == FLOAT64_EPSILON
        magnitude = self.get_magnitude(probe) or ZERO_ENTRY_STEP_FACTOR * self._min_magnitude
        min_step = MIN_RELATIVE_STEP_FLOAT64 if is_float64 else MIN_RELATIVE_STEP_FLOAT32
        min_step *= max(magnitude, MIN_RELATIVE_MAGNITUDE * self.max_magnitude)
        max_step = MAX_RELATIVE_STEP * self.max_magnitude
        interval_count = np.ceil(np.log(max_step / min_step) / np.log(STEP_RATIO))
        return np.asarray(max_step * STEP_RATIO ** np.arange(-interval_count, 1.0))

    def _compute_coarse_steps(self, probe: Probe) -> Array:
        is_float64 = self.epsilon == FLOAT64_EPSILON
        min_step = MIN_COARSE_STEP_FLOAT64 if is_float64 else MIN_COARSE_STEP_FLOAT32
        magnitude = self.get_magnitude(probe) or self.median_magnitude
        return magnitude * np.geomspace(min_step, MAX_COARSE_STEP, COARSE_STEP_COUNT)

    def _create_noise_model(self, probe: Probe, factor: float = 1.0) -> NoiseModel:
        step_error = float(self._input_epsilon[probe.indices].max()) * self.get_magnitude(probe)
        return NoiseModel(
            factor * self._output_epsilon, factor * step_error, self.discontinuity_height
        )


def create_scalar_function(f: Function, x: Point, returns_derivative: bool = False) -> FlatFunction:
    """Return the FlatFunction of f around x. Raise InputError unless f(x) has one entry."""
    function = FlatFunction(f, x, returns_derivative)
    if function.value.size != 1:
        raise InputError(
            f"f returns shape {function.output_shape}, not a scalar; use check_jacobian"
        )
    function.output_shape = ()
    return function
