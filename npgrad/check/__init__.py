"""Checks of analytic derivatives against finite differences.

Start with central_difference.py, a complete gradient checker with a fixed step. The subpackage
adaptive/ builds on it, and selects the step and the tolerance from the function's values. The other
modules apply it to gradients, backward passes, Hessians, layers, distributions and policies.
"""

from npgrad.check.backward import check_backward
from npgrad.check.distributions import check_distribution
from npgrad.check.estimators import check_estimator
from npgrad.check.gradients import check_gradient, check_jacobian, numerical_gradient
from npgrad.check.hessians import check_hessian
from npgrad.check.layers import check_layer
from npgrad.check.policies import check_policy
from npgrad.check.report import CheckReport
from npgrad.check.suite import check_package
from npgrad.check.taylor import taylor_test

__all__ = [
    "CheckReport",
    "check_backward",
    "check_distribution",
    "check_estimator",
    "check_gradient",
    "check_hessian",
    "check_jacobian",
    "check_layer",
    "check_package",
    "check_policy",
    "numerical_gradient",
    "taylor_test",
]
