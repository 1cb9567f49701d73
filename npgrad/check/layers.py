"""Check a layer's derivative rules against its forward rule."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from npgrad.base.errors import InputError, require_shape
from npgrad.base.types import Array
from npgrad.check.gradients import check_gradient, check_jacobian
from npgrad.check.identities import (
    MAX_ENTRIES,
    check_close,
    check_line_derivative,
    perturb_blocks,
    run_checks,
)
from npgrad.check.pytree import to_float64_array
from npgrad.check.report import CheckReport, create_verdict_report
from npgrad.nn.layer import Layer, Params

ROW_COUNT = 5  # x has several rows, to detect a sum over the wrong axis


def check_layer(
    layer: Layer, x: Array | int | None = None, params: Params | None = None, *, seed: int = 0
) -> CheckReport:
    """Check a layer's derivative rules against finite differences of its forward rule.

    Parameters
    ----------
    layer : Layer
        The instance to check.
    x : ndarray (N, inputs) or int, optional
        The inputs, or the width of random ones. By default, the layer's `inputs` or `width`.
    params : dict of str to ndarray, optional
        Its parameters, shaped as in ``layer.shapes()``. By default, initial values plus noise.
    seed : int
        Seeds the default x and params, the upstream gradients and the directions.

    Returns
    -------
    CheckReport
        A row for each rule and block of parameters.

    Examples
    --------
    >>> import npgrad
    >>> npgrad.check_layer(npgrad.Dense(3, 2)).verdict
    'pass'
    """
    if not isinstance(layer, Layer):
        raise InputError(f"layer must be a Layer instance, not {layer!r}")
    rng = np.random.default_rng(seed)
    if x is None:
        x = getattr(layer, "inputs", getattr(layer, "width", None if layer.shapes() else 3))
    if x is None:
        raise InputError(
            f"x is required, because {layer.name} has no input width: check_layer(layer, 3)"
        )
    if isinstance(x, int | np.integer):
        x = rng.normal(size=(ROW_COUNT, x))
    x = to_float64_array("x", x)
    require_shape("x", x, (None, None))
    if params is None:
        params = perturb_blocks(layer.init(rng), rng)
    params = {key: to_float64_array(key, params[key]) for key in layer.shapes()}

    checker = _LayerChecker(layer, params, x, rng)
    checks = {
        "forward": checker.check_forward,
        "backward": checker.check_backward,
        "tangent": checker.check_tangent,
    }
    if params:
        checks["block_backward"] = checker.check_block_backward
    for key in params:
        checks[f"block_tangent: {key}"] = partial(checker.check_block_tangent, key)
    report = run_checks(checks)
    failure = create_verdict_report("fail", "changes its arguments in place")
    report += CheckReport.combine(dict.fromkeys(sorted(checker.mutating_rules), failure))
    return CheckReport.combine({layer.name: report})


class _LayerChecker:
    """The checks of `layer` at `params` and x, one method per rule.

    Upstream gradients and tangents are random, because constant ones would conceal a wrong index.
    """

    def __init__(self, layer: Layer, params: Params, x: Array, rng: np.random.Generator) -> None:
        self.layer, self.params, self.x, self.rng = layer, params, x, rng
        self.mutating_rules: set[str] = set()
        self.y = self._call_rule("forward", x)
        require_shape(f"the output of {layer.name}", self.y, (len(x), None))
        self.kept = self._call_rule("keep", x, self.y)
        self.dy = rng.normal(size=self.y.shape)

    def check_forward(self) -> CheckReport:
        rowwise = np.vstack([self._call_rule("forward", row[None]) for row in self.x])
        return check_close(
            self.y, rowwise, "a row's output depends on the other rows, or is random"
        )

    def check_backward(self) -> CheckReport:
        def compute_loss(x: Array) -> float:
            return float((self.layer.forward(self.params, x) * self.dy).sum())

        analytic = self._call_rule("backward", self.kept, self.dy)
        return check_gradient(compute_loss, analytic, self.x, max_entries=MAX_ENTRIES)

    def check_tangent(self) -> CheckReport:
        dx = self._sample_like(self.x)
        analytic = self._call_rule("tangent", self.kept, dx)
        return check_line_derivative(
            lambda t: self.layer.forward(self.params, self.x + t * dx), analytic
        )

    def check_block_backward(self) -> CheckReport:
        factors_by_key = self._call_rule("block_backward", self.kept, self.dy)
        doubled_factors = self._call_rule("block_backward", self.kept, 2 * self.dy)
        gradients = {}
        for key, block in self.params.items():
            factors = factors_by_key[key]
            is_outer_product = len(factors) == 2
            expected_sizes = block.shape if is_outer_product else (block.size,)
            if not isinstance(factors, tuple) or expected_sizes != tuple(
                factor[0].size for factor in factors
            ):
                cause = f"{key} needs a tuple: (N, size) alone, or (N, a) and (N, b)"
                return create_verdict_report("fail", cause)
            if is_outer_product and not np.array_equal(factors[0], doubled_factors[key][0]):
                cause = f"the first factor of {key} must not depend on dy"
                return create_verdict_report("fail", cause)
            gradient = np.einsum("ni,nj->nij", *factors) if is_outer_product else factors[0]
            gradients[key] = gradient.reshape(len(self.x), *block.shape)
        return check_jacobian(
            lambda params: (self.layer.forward(params, self.x.copy()) * self.dy).sum(axis=1),
            gradients,
            self.params,
            max_entries=MAX_ENTRIES,
        )

    def check_block_tangent(self, key: str) -> CheckReport:
        block = self.params[key]
        direction = self._sample_like(block)
        dparams = {other: np.zeros_like(value) for other, value in self.params.items()}
        return check_line_derivative(
            lambda t: self.layer.forward(self.params | {key: block + t * direction}, self.x.copy()),
            self._call_rule("block_tangent", self.kept, dparams | {key: direction}),
        )

    def _sample_like(self, array: Array) -> Array:
        return self.rng.normal(0, abs(array).max() or 1, array.shape)

    def _call_rule(self, rule: str, *arguments: Any) -> Any:
        """Call the method `rule` on copies of its arguments, and record if it modifies them."""
        originals = (self.params, *arguments)
        copies = deepcopy(originals)
        result = getattr(self.layer, rule)(*copies)
        if not _is_equal(originals, copies):
            self.mutating_rules.add(rule)
        return result


def _is_equal(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return _is_equal(list(a.values()), list(b.values()))
    if isinstance(a, tuple | list):
        return all(map(_is_equal, a, b))
    return not isinstance(a, np.ndarray) or np.array_equal(a, b, equal_nan=True)
