"""The likely cause of a verdict, inferred from the pattern of the errors."""

from collections.abc import Iterator

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.derivative_comparison import (
    TARGET_RELATIVE_TOLERANCE,
    DerivativeComparison,
)
from npgrad.check.adaptive.flat_function import FlatFunction
from npgrad.check.pytree import Leaf

SOLVER_ADVICE = "if f runs a solver, its tolerance may be the cause: tighten it"
# A loose solver tolerance can cause an error of this fraction of the largest entry.
MAX_SOLVER_RELATIVE_ERROR = 0.1
MAX_LISTED_RANGES = 4  # more index ranges along one axis are not a useful error pattern
MAX_FACTOR_UNCERTAINTY = 0.01  # relative; a less certain factor would fit unrelated errors
MIN_FACTOR = 1e-100  # a smaller factor is a zero derivative, not a scaled one


def diagnose_inconclusive(block: DerivativeComparison, function: FlatFunction) -> str:
    """Return the reason why `block` is inconclusive."""
    if not all(np.isfinite(estimate.error_bound).all() for estimate in block.estimates):
        return "f is discontinuous at x, or x is on the boundary of its domain"
    if (block.is_nondifferentiable & block.is_unconfirmed).any():
        return "f is not differentiable at x: the left and right derivatives differ"
    if (block.exceeds_tolerance & ~block.is_tolerance_above(TARGET_RELATIVE_TOLERANCE)).any():
        return f"a difference after the fourth digit: a small error; or, {SOLVER_ADVICE}"
    if block.exceeds_tolerance.any():
        return f"a difference that is close to the noise level; {SOLVER_ADVICE}"
    if function.discontinuity_height.any():
        return f"small discontinuities in f limit the accuracy; {SOLVER_ADVICE}"
    if block.noise_floor is None:
        return "f is constant, or its changes are below its round-off or noise"
    return "round-off, noise or non-differentiable points near x limit the accuracy"


def diagnose_failure(
    block: DerivativeComparison, function: FlatFunction, leaf: Leaf, other_blocks_pass: bool
) -> str:
    """Return the simplest cause that explains the errors in `block`, the comparison for `leaf`."""
    analytic = block.analytic
    if not np.isfinite(analytic).all():
        return "the derivative contains NaN or infinity"
    if not analytic.any():
        return "a missing term: the derivative is zero here"

    def is_within_tolerance(candidate: Array) -> bool:
        return not (abs(candidate - block.numerical) > block.tolerance).any()

    if is_within_tolerance(-analytic):
        return "the sign is flipped"
    for cause, columns in _iter_layout_corrections(block.jacobian[:, leaf.span], leaf.shape):
        corrected = block.jacobian.copy()
        corrected[:, leaf.span] = columns.reshape(len(corrected), -1)
        if is_within_tolerance(block.project(corrected)):
            return cause

    is_small = block.error.max() < MAX_SOLVER_RELATIVE_ERROR * block.scale
    advice = f"; or, {SOLVER_ADVICE}" if is_small or function.discontinuity_height.any() else ""
    # One wrong entry fits any factor, so a factor needs two, unless there is only one entry.
    is_scalar = block.is_wrong.size == 1
    if (block.is_wrong.sum() > 1 or is_scalar) and (
        factor := _fit_factor(block, np.isfinite(analytic))
    ):
        return describe_factor(factor) + (advice if is_scalar else "")

    is_entry = block.is_single_entry
    if not block.is_wrong[is_entry].any():
        return "a small error distributed over many entries" + advice
    has_error = block.exceeds_tolerance & is_entry[:, None]
    location = _describe_location(block, function.output_shape, leaf.shape)
    if not analytic[has_error].any():
        return f"a missing term{location}: the wrong entries are zero"
    if location and has_error.sum() > 1 and (factor := _fit_factor(block, has_error)):
        return f"wrong{location}, by {describe_factor(factor)}"
    wrong_count, tested_count = has_error.sum(), has_error[is_entry].size
    if not function.output_shape:  # in check_backward, all outputs test the same gradient entry
        wrong_count, tested_count = has_error.any(axis=1).sum(), is_entry.sum()
    if wrong_count == 1 and not location:
        if is_entry.all():
            return "one entry is wrong" + advice
        return "this entry is wrong, and perhaps others" + advice
    location = location or (" in this block alone" if other_blocks_pass else "")
    counts = f"{wrong_count} of {tested_count} tested entries are wrong"
    return f"a missing or extra term{location}: {counts}{advice}"


def describe_factor(factor: float) -> str:
    """Describe an analytic derivative that is `factor` times the true one."""
    if abs(factor) < 0.9:  # a mean in place of a sum is recognizable as 1/N
        return f"a constant factor: 1/{1 / factor:.6g} of the true value"
    digit_count = 7 if abs(factor - 1) < 0.01 else 6
    return f"a constant factor: {factor:.{digit_count}g} times the true value"


def _fit_factor(block: DerivativeComparison, mask: Array) -> float | None:
    """Return c such that analytic = c · numerical wherever `mask` (n, M) is true, or None."""
    analytic, numerical = block.analytic[mask], block.numerical[mask]
    tolerance = block.tolerance[mask]
    best_index = np.nan_to_num(abs(numerical) / tolerance).argmax()
    factor = analytic[best_index] / numerical[best_index]
    uncertainty = tolerance[best_index] / abs(numerical[best_index])
    is_outlier = abs(analytic / factor - numerical) > tolerance + uncertainty * abs(numerical)
    if abs(factor) > MIN_FACTOR and uncertainty < MAX_FACTOR_UNCERTAINTY and not is_outlier.any():
        return float(factor)
    return None


def _describe_location(
    block: DerivativeComparison, output_shape: tuple[int, ...], shape: tuple[int, ...]
) -> str:
    """Return the indices of the errors as a phrase such as " in columns 4 to 7", or ""."""
    if block.error_ranges:
        indices_by_axis = [np.array(indices) for indices in block.error_ranges]
    else:
        has_error = block.exceeds_tolerance
        has_error = has_error.T if output_shape else np.asarray(has_error.any(axis=1))
        shape = output_shape + shape
        indices_by_axis = [
            np.unique(axis_indices) for axis_indices in np.nonzero(has_error.reshape(shape or 1))
        ]
    if all(len(indices) <= 1 for indices in indices_by_axis):
        return ""
    labels = [f"axis {axis} at" for axis in range(len(shape))]
    if len(shape) == 1:
        labels = ["entries"]
    elif len(shape) == 2 and not (block.error_ranges and output_shape):
        labels = ["row", "column"]
    phrases = []
    for label, length, indices in zip(labels, shape, indices_by_axis, strict=True):
        ranges = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
        if 0 < len(indices) < length and len(ranges) <= MAX_LISTED_RANGES:
            items = (
                f"{index_range[0]} to {index_range[-1]}"
                if len(index_range) > 1
                else f"{index_range[0]}"
                for index_range in ranges
            )
            suffix = "s" if len(indices) > 1 and label in ("row", "column") else ""
            phrases.append(f"{label}{suffix} {', '.join(items)}")
    return " in " + " and ".join(phrases) if phrases else ""


def _iter_layout_corrections(columns: Array, shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    """Yield (cause, corrected columns) for each known layout error in `columns` (M, size)."""
    output_count, size = columns.shape
    if output_count > 1:
        yield "transposed", columns.T
        yield "transposed", columns.reshape(size, output_count).T
    if len(shape) < 2:
        return
    G = columns.reshape(output_count, *shape)
    yield "transposed", columns.reshape(output_count, *shape[:-2], shape[-1], shape[-2]).mT
    yield "transposed", G.mT
    if shape[-1] == shape[-2]:
        # The conventions below differ in how they treat perturbations of a symmetric matrix.
        advice = "the derivative is correct for symmetric perturbations, so check f((A + Aᵀ)/2)"
        lower, upper = np.tril(G) + np.tril(G.mT, -1), np.triu(G) + np.triu(G.mT, 1)
        yield f"f reads only the lower triangle; {advice}", lower
        yield f"f reads only the upper triangle; {advice}", upper
        yield "the true derivative is symmetric: it should be (G + Gᵀ)/2", (G + G.mT) / 2
        yield "the off-diagonal entries are counted twice", (G + G * np.eye(shape[-1])) / 2
