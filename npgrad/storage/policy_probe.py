"""Stored inputs and outputs of a policy, which detect that a different one is passed on loading.

A user-defined layer or distribution is stored by its class name alone, so its constructor's
arguments and its code can only be compared by what they compute.
"""

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.policies.policy import Policy

PROBE_ROW_COUNT = 8
RELATIVE_TOLERANCE = 1e-4  # allows for float32 rounding on another machine


def create_probe(policy: Policy, theta: Array, obs: Array) -> dict[str, Array]:
    """Return obs (N, features), an action sampled for each, and the policy's results for them."""
    actions = policy.sample(theta, obs, np.random.default_rng(0))
    return {"obs": obs, "actions": actions, **_compute_results(policy, theta, obs, actions)}


def verify_probe(policy: Policy, theta: Array, probe: dict[str, Array]) -> None:
    """Raise InputError unless the policy reproduces the results that `create_probe` stored."""
    for name, actual in _compute_results(policy, theta, probe["obs"], probe["actions"]).items():
        expected = probe[name]
        atol = RELATIVE_TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if name == "log_prob":  # a logarithm near 0 has an absolute rounding error
            atol += RELATIVE_TOLERANCE
        if actual.shape != expected.shape or not np.allclose(actual, expected, 0, atol, True):
            raise InputError(
                f"the policy or activation passed is not the run's: on stored observations its "
                f"{name} is {actual.ravel()}, expected {expected.ravel()}; construct its "
                "layers and distribution with the arguments that the run was trained with"
            )


def _compute_results(policy: Policy, theta: Array, obs: Array, actions: Array) -> dict[str, Array]:
    with np.errstate(all="ignore"):  # the actions may lie outside another distribution's support
        z = policy.outputs(theta, obs)
        return {
            "output": z,
            "mode": np.asarray(policy.distribution.mode(z), float),
            "log_prob": policy.distribution.log_prob(z, actions),
        }
