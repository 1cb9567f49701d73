"""The check of a Hessian, or a Hessian-vector product, against second differences."""

from dataclasses import replace
from typing import Any

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.derivative_comparison import (
    ENTRY_RELATIVE_TOLERANCE,
    OUTPUT_ROUNDING_EPSILONS,
)
from npgrad.check.adaptive.flat_function import FlatFunction, create_scalar_function
from npgrad.check.adaptive.quadratic_forms import (
    HessianChecker,
    HessianProduct,
    QuadraticForms,
    compare_scalars,
)
from npgrad.check.function_caller import Function, Point
from npgrad.check.pytree import ShapeMismatchError, to_float_array
from npgrad.check.report import CheckReport, CheckRow, create_verdict_report

# If f is linear in every block, errors are relative to this fraction of |f| / max|x|², which has
# the units of a second derivative. A curvature below it changes f by less than 0.1% around x.
LINEAR_FUNCTION_RELATIVE_CURVATURE = 1e-3
COUPLING_CAUSE = "the terms that couple these blocks are missing or wrong"


@np.errstate(all="ignore")
def check_hessian(f: Function, hessian: Any, x: Point, *, seed: int = 0) -> CheckReport:
    """Check a Hessian, or a Hessian-vector product, against second differences of f.

    A linear, symmetric product is determined by its quadratic form vᵀHv, so linearity, symmetry
    and vᵀHv are checked. If f is the mean KL, this checks a Fisher-vector product.

    Parameters
    ----------
    f : callable
        A deterministic function from x to one number.
    hessian : array_like (P, P), object with ``@``, or callable
        The matrix over the P entries of the flattened x, or a function v ↦ Hv that takes and
        returns values structured like x.
    x : array_like, or nested dicts, lists and tuples of arrays
        The point, as in `check_gradient`.
    seed : int
        Seeds the random directions v.

    Returns
    -------
    CheckReport
        Rows for linearity, symmetry, each block of x, and the terms between blocks. Where a row
        names a wrong entry, its index is into the (P, P) matrix.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> H, x = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([0.5, -1.0])
    >>> report = npgrad.check_hessian(lambda x: x @ H @ x / 2, lambda v: H @ v + 0.1 * v, x)
    >>> report.failures[0].cause
    'damping left in: it is H + λI with λ = 0.1'
    """
    function, rng = create_scalar_function(f, x), np.random.default_rng(seed)
    if reason := function.find_uncheckable_reason():
        return create_verdict_report("inconclusive", reason)
    try:
        product = _create_product(function, hessian)
        rows = _check_linearity_and_symmetry(function, product, rng)
    except ShapeMismatchError as error:
        return create_verdict_report("fail", str(error))
    rows += _check_quadratic_forms(HessianChecker(function, product, rng))
    rows += [
        CheckRow("f", "inconclusive", cause=warning)
        for warning in function.caller.mutation_warnings
    ]
    return CheckReport(tuple(rows), tuple(function.get_notes()))


def _create_product(function: FlatFunction, hessian: Any) -> HessianProduct:
    """Return the analytic Hessian as a map between flat float64 vectors.

    Integer arguments become variables if `hessian` has entries for them.
    """
    if isinstance(hessian, list | tuple) or hasattr(hessian, "__array__"):
        hessian = _validate_matrix(function, to_float_array("the Hessian", hessian))
    is_operator = hasattr(hessian, "__matmul__")
    if not (is_operator or callable(hessian)):
        raise ShapeMismatchError(
            f"wrong shape: the Hessian is a {type(hessian).__name__}, "
            "not a matrix or a function v ↦ Hv"
        )
    if not is_operator and function.tree.constant_indices:
        Hx, _ = function.caller.call(hessian, function.x)
        function.convert_constants(function.tree.find_constants_with_derivative(Hx))

    def multiply(v: Array) -> Array:
        if is_operator:
            blocks = [to_float_array("Hv", hessian @ v.copy())]
        else:
            blocks = function.tree.extract_blocks("Hv", function.caller.call(hessian, v)[0])
        function.update_epsilon(*blocks)
        return np.concatenate(blocks, axis=None).astype(float)

    return multiply


def _validate_matrix(function: FlatFunction, hessian: Array) -> Array:
    """Return `hessian` as a (P, P) matrix. If x is one array, it may be x.shape + x.shape."""
    if hessian.size > len(function.x) ** 2:
        function.convert_constants(function.tree.constant_indices)
    size = len(function.x)
    if hessian.shape not in ((size, size), 2 * function.leaves[0].shape) or hessian.size != size**2:
        raise ShapeMismatchError(f"wrong shape: the Hessian is {hessian.shape}, not {size, size}")
    function.update_epsilon(hessian)
    return hessian.reshape(size, size)


def _check_linearity_and_symmetry(
    function: FlatFunction, product: HessianProduct, rng: np.random.Generator
) -> list[CheckRow]:
    """Return the rows for H(au + bv) = aHu + bHv and for uᵀHv = vᵀHu, with random u and v.

    Each tolerance is max(256 ε, 1e-7) times the magnitude of the terms. Both sides are analytic and
    sum P rounded terms, so the default tolerance of 16 ε applies twice.
    """
    u, v = rng.normal(size=(2, len(function.x)))
    a, b = 0.3, -0.7  # arbitrary, but not powers of 2, and of opposite signs to detect |·|
    Hu, Hv, actual = product(u), product(v), product(a * u + b * v)
    expected = a * Hu + b * Hv
    round_off = max(OUTPUT_ROUNDING_EPSILONS**2 * function.epsilon, ENTRY_RELATIVE_TOLERANCE)

    worst = int(np.nan_to_num(abs(actual - expected), nan=np.inf).argmax())
    name = next(leaf.name for leaf in function.leaves if worst < leaf.span.stop)
    cause = f"not linear in v, with the largest error in {name}; or random, as with a new subsample"
    scale = max(abs(Hu).max(), abs(Hv).max())
    linear = compare_scalars(
        "linear", actual[worst], expected[worst], round_off * scale, scale, cause
    )

    cause = "not symmetric: uᵀHv ≠ vᵀHu"
    scale = max(np.hypot.reduce(u * Hv), np.hypot.reduce(v * Hu))
    return [linear, compare_scalars("symmetric", u @ Hv, v @ Hu, round_off * scale, scale, cause)]


def _check_quadratic_forms(checker: HessianChecker) -> list[CheckRow]:
    """Return a row for each block of x. If none fails, add one for the terms between blocks."""
    function, leaves = checker.function, checker.function.leaves
    block_forms = [checker.sample_forms({i: 1.0}) for i in range(len(leaves))]
    all_forms = QuadraticForms(*map(np.concatenate, zip(*block_forms, strict=True)))
    joint_forms = checker.sample_forms(dict.fromkeys(range(len(leaves)), 1.0))

    # A block's errors are relative to its largest |vᵀHv|, and its resolution to its largest entry.
    # Both are 0 if f is linear in that block, so it uses the largest values of the other blocks.
    scales = np.array([abs(forms.numerical).max() for forms in block_forms])
    is_curved = scales > [forms.tolerance.max() for forms in block_forms]
    default_scale = max(scales.max(), abs(joint_forms.numerical).max())
    if not is_curved.any():
        unit_curvature = abs(function.value[0]) / function.max_magnitude**2
        default_scale = max(default_scale, LINEAR_FUNCTION_RELATIVE_CURVATURE * unit_curvature)
    scales = np.where(is_curved, scales, default_scale)
    max_entries = np.array([checker.estimate_max_entry(forms) for forms in block_forms])
    max_entries = np.where(is_curved, max_entries, max_entries.max())

    rows, common_cause = [], all_forms.diagnose_factor_or_damping()
    for leaf, forms, scale, max_entry in zip(leaves, block_forms, scales, max_entries, strict=True):
        cause = common_cause or forms.diagnose_factor_or_damping()
        row = forms.create_row(leaf.name, scale, max_entry, cause or "a missing or extra term")
        if not cause:
            row = checker.add_wrong_entry(row, forms, "this entry is wrong, and perhaps others")
        rows.append(row)
    if len(leaves) > 1 and not any(row.verdict == "fail" for row in rows):
        rows.append(_check_coupling(checker, scales, max_entries.max()))
    return rows


def _check_coupling(checker: HessianChecker, scales: Array, max_entry: float) -> CheckRow:
    """Return the row for the off-diagonal blocks of H, from directions that perturb all blocks."""
    # With these units each block contributes equally to vᵀHv, so none conceals another's error.
    units = np.sqrt(scales.min() / scales) if scales.min() else np.ones(len(scales))
    forms = checker.sample_forms(dict(enumerate(units)))
    scale = max(abs(forms.numerical).max(), scales.min())
    row = forms.create_row("between blocks", scale, max_entry * units.min() ** 2, COUPLING_CAUSE)
    if forms.matches(forms.analytic):
        return row
    leaves = checker.function.leaves
    groups = [np.arange(leaf.span.start, leaf.span.stop) for leaf in leaves]
    block_indices, forms = checker.localize_error(forms, groups)
    if len(block_indices) == 2:
        row = replace(row, name=" with ".join(leaves[i].name for i in block_indices))
    return checker.add_wrong_entry(row, forms, COUPLING_CAUSE)
