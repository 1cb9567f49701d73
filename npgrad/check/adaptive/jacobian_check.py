"""The adaptive check of a Jacobian, from the function and the analytic derivative to the report."""

import math
from collections.abc import Callable

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.derivative_comparison import (
    OUTPUT_ROUNDING_EPSILONS,
    DerivativeComparison,
)
from npgrad.check.adaptive.extrapolation import zero_nonfinite
from npgrad.check.adaptive.failure_diagnosis import diagnose_failure, diagnose_inconclusive
from npgrad.check.adaptive.flat_function import FlatFunction
from npgrad.check.adaptive.probe_selection import DIRECTIONS_PER_BLOCK, ProbeSelector
from npgrad.check.pytree import Leaf, ShapeMismatchError
from npgrad.check.report import CheckReport, CheckRow, create_verdict_report

DEFAULT_MAX_ENTRIES = 300  # at about 22 calls of f per entry, this allows about 6,600 calls
# Repeated calls of a derivative that did not pass. A fair binary choice inside it is missed with
# probability 2⁻¹⁶.
RANDOMNESS_TEST_CALL_COUNT = 16


@np.errstate(all="ignore")
def run_jacobian_check(
    function: FlatFunction, compute_jacobian: Callable[[], Array], max_entries: int, seed: int
) -> CheckReport:
    """Compare the analytic Jacobian (M, P) from `compute_jacobian` with finite differences."""
    try:
        jacobian = compute_jacobian()
    except ShapeMismatchError as error:
        return create_verdict_report("fail", str(error))
    if reason := function.find_uncheckable_reason():
        return create_verdict_report("inconclusive", reason)

    use_random_directions = len(function.x) > max_entries
    blocks = ProbeSelector(function, jacobian, use_random_directions, seed).compare_blocks()
    has_error = any(block.exceeds_tolerance.any() for block in blocks)
    if has_error and _is_random(compute_jacobian, jacobian, function.epsilon):
        return create_verdict_report(
            "inconclusive",
            "the derivative is random or stateful: calls at the same x differ. "
            "Check an estimator with check_estimator",
        )
    notes = function.get_notes()
    if use_random_directions:
        notes.append(
            f"large blocks were checked along {DIRECTIONS_PER_BLOCK} random directions each, "
            "and any error was localized to one entry"
        )
    other_blocks_pass = len(blocks) > 1 and sum(block.verdict != "pass" for block in blocks) == 1
    pairs = zip(function.leaves, blocks, strict=True)
    rows = tuple(_create_row(function, leaf, block, other_blocks_pass) for leaf, block in pairs)
    return CheckReport(rows, tuple(notes))


def _is_random(compute_jacobian: Callable[[], Array], first: Array, epsilon: float) -> bool:
    """Return whether repeated calls differ from `first` by more than 256 ε · its largest entry.

    Smaller differences can come from the summation order of a multithreaded library.
    """
    tolerance = OUTPUT_ROUNDING_EPSILONS**2 * epsilon * zero_nonfinite(abs(first)).max()
    jacobians = (compute_jacobian() for _ in range(RANDOMNESS_TEST_CALL_COUNT))
    return any((abs(jacobian - first) > tolerance).any() for jacobian in jacobians)


def _create_row(
    function: FlatFunction, leaf: Leaf, block: DerivativeComparison, other_blocks_pass: bool
) -> CheckRow:
    verdict, cause = block.verdict, ""
    if verdict == "fail":
        cause = diagnose_failure(block, function, leaf, other_blocks_pass)
    elif verdict == "inconclusive":
        cause = diagnose_inconclusive(block, function)
    elif function.caller.mutation_warnings:
        verdict, cause = "inconclusive", function.caller.mutation_warnings[0]
    worst = probe_index, output_index = block.find_worst()
    probe, estimate = block.probes[probe_index], block.estimates[probe_index]
    index = None
    if probe.is_single_entry:
        # In check_backward each output is an upstream gradient, which has no axis in the index.
        row_offset = output_index % math.prod(function.output_shape) * leaf.size
        flat_index = row_offset + probe.indices[0] - leaf.span.start
        index = tuple(map(int, np.unravel_index(flat_index, function.output_shape + leaf.shape)))
    return CheckRow(
        leaf.name,
        verdict,
        index,
        analytic=float(block.analytic[worst]),
        numerical=float(block.numerical[worst]),
        error=float(block.tolerance[worst]),
        cause=cause,
        steps=estimate.steps,
        central=estimate.central[:, output_index],
        resolution=block.resolution,
    )
