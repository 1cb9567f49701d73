"""The comparison of an analytic Hessian H with second differences of f, through vᵀHv.

Along a direction v, a correct Hessian satisfies |analytic − numerical| ≤ tolerance:

    tolerance = error_bound                        of the numerical second derivative
              + max(16 ε, 1e-7) · Σᵢ |vᵢ·(Hv)ᵢ|     the round-off of the dot product
              + MIN_OUTPUT_ROUNDING · max |Hv|     round-off from the other entries of Hv
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from npgrad.base.types import Array
from npgrad.check.adaptive.derivative_comparison import (
    ENTRY_RELATIVE_TOLERANCE,
    MAX_RELATIVE_TOLERANCE,
    MIN_OUTPUT_ROUNDING,
    TARGET_RELATIVE_TOLERANCE,
    compute_relative_round_off,
)
from npgrad.check.adaptive.extrapolation import (
    FLOAT64_TINY,
    estimate_second_derivative,
    zero_nonfinite,
)
from npgrad.check.adaptive.failure_diagnosis import describe_factor
from npgrad.check.adaptive.flat_function import FlatFunction, Probe, sample_weights
from npgrad.check.report import CheckRow, Verdict

HessianProduct = Callable[[Array], Array]

DIRECTION_COUNT = 4  # per block; more than the two parameters of the fit aH + λI
# Σᵢ |vᵢ·(Hv)ᵢ| is limited to this multiple of |numerical|, so that a wrong product with large
# entries cannot increase its own tolerance.
MAX_CANCELLATION_RATIO = 100
# The fit weights each form by 1 / tolerance. This relative lower limit on the tolerance prevents
# one nearly exact form from making the fit singular.
MIN_FIT_RELATIVE_TOLERANCE = 1e-9
# Fitted values within this fraction of each other are treated as equal. The fit is more accurate.
FIT_RELATIVE_RESOLUTION = 1e-3
MIN_SAMPLE_COUNT_FACTOR = 3  # a factor of 2 is more often a missing ½ than a sum over two samples


class QuadraticForms(NamedTuple):
    """The values of vᵀHv along n directions v."""

    analytic: Array  # (n,)
    numerical: Array  # (n,)
    tolerance: Array  # (n,), by the formula in the module's docstring
    directions: Array  # (n, P)

    @property
    def is_finite(self) -> bool:
        """Whether all values and tolerances are finite."""
        return bool(np.isfinite([self.analytic, self.numerical, self.tolerance]).all())

    def matches(self, values: Array, extra_tolerance: Array | float = 0.0) -> bool:
        """Return whether `values` (n,) equal `numerical` within tolerance + `extra_tolerance`."""
        return bool((abs(values - self.numerical) <= self.tolerance + extra_tolerance).all())

    def create_row(self, name: str, scale: float, max_entry: float, cause: str) -> CheckRow:
        """Return the row for the worst direction.

        The error is relative to `scale`, and the resolution to `max_entry`, an entry of H.
        """
        excess = np.nan_to_num(abs(self.analytic - self.numerical) - self.tolerance, nan=-np.inf)
        worst = (excess if excess.max() > 0 else self.tolerance).argmax()
        values = self.analytic[worst], self.numerical[worst], self.tolerance[worst]
        row = compare_scalars(name, *values, scale, cause)
        if row.verdict == "fail":  # `max_entry` is unreliable, so use max|Hᵢⱼ| ≥ |vᵀHv| / ‖v‖₁²
            lower_bounds = abs(self.numerical) / abs(self.directions).sum(axis=1) ** 2
            max_entry = min(max_entry, np.nanmax(lower_bounds))
        # An error in one entry changes vᵀHv by at least as much if every |vᵢ| ≥ 1. That holds for
        # all directions but the last.
        resolution = 2 * self.tolerance[:-1].min() / max_entry if max_entry else np.inf
        return replace(row, resolution=float(resolution))

    def diagnose_factor_or_damping(self) -> str:
        """Describe the analytic Hessian as aH + λI for the true H, or return "" if no a, λ fit."""
        if not self.is_finite:
            return ""
        analytic, numerical, tolerance, directions = self
        squared_norms = np.square(directions).sum(axis=1)
        weights = 1 / (tolerance + MIN_FIT_RELATIVE_TOLERANCE * abs(analytic) + FLOAT64_TINY**0.5)
        weights /= weights.max()

        def fit_coefficients(target: Array, *columns: Array) -> Array:
            matrix = np.transpose(columns) * weights[:, None]
            return np.asarray(np.linalg.lstsq(matrix, target * weights)[0])

        # The fitted coefficients have errors too, of about the tolerance.
        fit_tolerance = tolerance + ENTRY_RELATIVE_TOLERANCE * abs(analytic)
        (damping,) = fit_coefficients(analytic - numerical, squared_norms)
        if damping > 0 and self.matches(analytic - damping * squared_norms, fit_tolerance):
            return f"damping left in: it is H + λI with λ = {damping:.4g}"
        if not analytic.any():
            return "a missing term: the product is zero here"
        (factor,) = fit_coefficients(analytic, numerical)
        if factor and self.matches(analytic / factor, fit_tolerance):
            if self.matches(-analytic):
                return "the sign is flipped"
            is_integer = abs(factor - round(factor)) < FIT_RELATIVE_RESOLUTION * factor
            is_count = is_integer and round(factor) >= MIN_SAMPLE_COUNT_FACTOR
            return describe_factor(factor) + ("; a sum for a mean?" if is_count else "")
        factor, damping = fit_coefficients(analytic, numerical, squared_norms)
        # If all Rayleigh quotients are equal, as for a multiple of I, a and λ are confounded.
        quotients = numerical / squared_norms
        is_identifiable = np.ptp(quotients) > FIT_RELATIVE_RESOLUTION * abs(quotients).max()
        corrected = (analytic - damping * squared_norms) / factor
        if is_identifiable and damping > 0 and self.matches(corrected, fit_tolerance):
            return f"a factor and damping: it is {factor:.6g} H + λI with λ = {damping:.4g}"
        return ""


@dataclass(frozen=True)
class HessianChecker:
    """Evaluates the quadratic forms of an analytic `product` and of `function`."""

    function: FlatFunction
    product: HessianProduct
    rng: np.random.Generator

    def sample_forms(self, units: dict[int, float]) -> QuadraticForms:
        """Return the forms along random directions. `units` maps block indices to magnitudes."""
        directions = np.zeros((DIRECTION_COUNT, len(self.function.x)))
        for block_index, unit in units.items():
            leaf = self.function.leaves[block_index]
            weights = sample_weights((DIRECTION_COUNT, leaf.size), self.rng)
            # The last direction is scaled like x, in case the entries have different units.
            magnitudes = abs(self.function.x[leaf.span])
            weights[-1] *= np.where(magnitudes > 0, magnitudes / magnitudes.max(), 1)
            directions[:, leaf.span] = unit * weights
        return self.compute_forms(*directions)

    def compute_forms(self, *directions: Array) -> QuadraticForms:
        """Return the forms along `directions`, each (P,)."""
        analytic, numerical, tolerance = np.zeros((3, len(directions)))
        for i, v in enumerate(directions):
            estimate = self.function.differentiate(Probe(v.nonzero()[0], v[v != 0]))
            numerical[i], error_bound = estimate_second_derivative(estimate)
            Hv = self.product(v)
            analytic[i] = v @ Hv
            term_sum = np.fmin(abs(v) @ abs(Hv), MAX_CANCELLATION_RATIO * abs(numerical[i]))
            round_off = compute_relative_round_off(self.function.epsilon) * term_sum
            round_off += MIN_OUTPUT_ROUNDING * zero_nonfinite(abs(Hv).max())
            tolerance[i] = error_bound + round_off
        return QuadraticForms(analytic, numerical, tolerance, np.array(directions))

    def estimate_max_entry(self, forms: QuadraticForms) -> float:
        """Return the largest entry of the column of H that contributes most to the first form."""
        v = forms.directions[0]
        column = int(np.where(v != 0, np.nan_to_num(abs(self.product(v))), -1).argmax())
        return float(zero_nonfinite(abs(self.product(np.eye(1, len(v), column)[0]))).max())

    def localize_error(
        self, forms: QuadraticForms, groups: list[Array]
    ) -> tuple[list[int], QuadraticForms]:
        """Localize an error to two `groups` of x's indices. Return their indices and their form.

        An entry of H has two indices, so it lies within some two quarters of the groups. Each
        iteration keeps such a pair of quarters.
        """
        worst = np.nan_to_num(abs(forms.analytic - forms.numerical) / forms.tolerance).argmax()
        forms = QuadraticForms(*(form[[worst]] for form in forms))
        v, candidates = forms.directions[0], np.arange(len(groups))
        while len(candidates) > 2:
            for quarters in combinations(np.array_split(candidates, min(4, len(candidates))), 2):
                subset = np.concatenate(quarters)
                mask = np.isin(np.arange(len(v)), np.concatenate([groups[i] for i in subset]))
                subset_forms = self.compute_forms(v * mask)
                if not subset_forms.matches(subset_forms.analytic):
                    candidates, forms = subset, subset_forms
                    break
            else:  # the error is too small to detect in any subset
                break
        return candidates.tolist(), forms

    def add_wrong_entry(self, row: CheckRow, forms: QuadraticForms, cause: str) -> CheckRow:
        """Return `row` with a wrong entry of H and `cause`, if an error in `forms` leads to one."""
        if forms.matches(forms.analytic) or not forms.is_finite:
            return row
        support = np.flatnonzero(forms.directions.any(axis=0))
        candidates, forms = self.localize_error(forms, list(support[:, None]))
        if len(candidates) > 2:
            return row
        i, j = int(support[candidates[0]]), int(support[candidates[-1]])
        v, indices = forms.directions[0], np.arange(len(self.function.x))
        a, b = v * (indices == i), v * (indices == j)
        _, (aHa, bHb), (a_tolerance, b_tolerance), _ = self.compute_forms(a, b)
        # The numerical value, the tolerance and the scale of vᵣ·Hᵣₛ·vₛ, by (r, s).
        terms = {(i, i): (aHa, a_tolerance, abs(aHa)), (j, j): (bHb, b_tolerance, abs(bHb))}
        if i != j:  # the polarization identity: aᵀHb = (q(a + b) − q(a − b)) / 4
            _, (plus, minus), tolerances, _ = self.compute_forms(a + b, a - b)
            aHb = (plus - minus) / 4
            scale = max(abs(aHb), np.sqrt(abs(aHa * bHb)))
            terms[i, j] = terms[j, i] = aHb, tolerances.sum() / 4, scale
        for (r, s), (numerical, tolerance, scale) in terms.items():
            analytic, weight = self.product(1.0 * (indices == s))[r], v[r] * v[s]
            values = analytic, numerical / weight, tolerance / abs(weight), scale / abs(weight)
            entry_row = compare_scalars(row.name, *values, cause)
            if entry_row.verdict == "fail":
                return replace(entry_row, index=(r, s), resolution=row.resolution)
        return row


def compare_scalars(
    name: str, analytic: float, expected: float, tolerance: float, scale: float, cause: str
) -> CheckRow:
    """Return the row for one analytic value, with `cause` if it fails.

    A pass requires tolerance ≤ MAX_RELATIVE_TOLERANCE · `scale`, and a failure requires an error of
    at least TARGET_RELATIVE_TOLERANCE · `scale`.
    """
    verdict: Verdict = "fail"
    error = abs(analytic - expected)
    if not np.isfinite(analytic):
        cause = "the product contains NaN or infinity"
    elif error <= tolerance or not np.isfinite(tolerance + expected):
        verdict, cause = "pass", ""
        if not tolerance <= MAX_RELATIVE_TOLERANCE * scale:
            verdict = "inconclusive"
            cause = "non-differentiability, round-off or noise limits the accuracy"
    elif error < TARGET_RELATIVE_TOLERANCE * scale:
        verdict, cause = "inconclusive", f"a difference after the fourth digit; perhaps {cause}"
    return CheckRow(name, verdict, None, float(analytic), float(expected), float(tolerance), cause)
