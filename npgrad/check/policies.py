"""Check a whole policy: its layers, its distribution, its score and its Fisher matrix."""

from collections import Counter
from dataclasses import replace

import numpy as np

from npgrad.algorithms.surrogate import policy_gradient
from npgrad.base.array_conversion import reject_foreign_theta
from npgrad.base.errors import InputError
from npgrad.base.types import Array, Features
from npgrad.check.distributions import ROW_COUNT, check_distribution
from npgrad.check.gradients import check_gradient
from npgrad.check.identities import (
    MAX_ENTRIES,
    RELATIVE_TOLERANCE,
    check_close,
    check_curvature,
    perturb_blocks,
    run_checks,
)
from npgrad.check.layers import check_layer
from npgrad.check.pytree import to_float64_array
from npgrad.check.report import CheckReport
from npgrad.estimation.batch import Batch
from npgrad.fisher.fisher import Fisher
from npgrad.nn.network import Network
from npgrad.nn.one_hot import Masked
from npgrad.policies.policy import Policy

# The time of a check is proportional to the number of states, while its sensitivity is not.
MAX_STATES = 64
LAYER_STATE_COUNT = 5  # lower, because a layer's Jacobian has a row for each state
MAX_DENSE_PARAMETERS = 2000  # bounds the dense F to 32 MB
DIAGONAL_ENTRIES_PER_BLOCK = 3  # each entry costs one Fisher quadratic form
BATCH_SCALE = 3  # not 1, so that a gradient that ignores `Batch.scale` fails


def check_policy(
    policy: Policy, theta: Array | None = None, obs: Array | None = None, *, seed: int = 0
) -> CheckReport:
    """Check a policy's layers, distribution, score, gradient and Fisher matrix, in float64.

    Parameters
    ----------
    policy : Policy
        The policy to check.
    theta : ndarray (P,), optional
        Its parameters. By default, initial values plus noise.
    obs : ndarray (N, features), optional
        Observations, of which at most 64 are used. Random by default.
    seed : int
        Seeds the default theta and obs, the actions and the directions.

    Returns
    -------
    CheckReport
        The rows of each layer, of the distribution, and of the policy as a whole.

    Examples
    --------
    >>> import npgrad
    >>> policy = npgrad.Policy([npgrad.Dense(2, 2)], npgrad.Categorical(2))
    >>> npgrad.check_policy(policy).verdict
    'pass'
    """
    if not isinstance(policy, Policy):
        raise InputError(f"policy must be a Policy, not {policy!r}")
    rng, network = np.random.default_rng(seed), policy.network
    generic_theta = sample_generic_theta(network, rng)
    reject_foreign_theta(theta)
    theta = generic_theta if theta is None else to_float64_array("theta", theta)
    if obs is None and network.inputs is None:
        raise InputError(
            "obs is None, but the first layer has no input width to sample it from; pass obs"
        )
    mask = obs.mask if isinstance(obs, Masked) else None
    if obs is None:
        obs = rng.normal(size=(MAX_STATES, network.inputs or 0))
    else:
        obs = policy.standardized(obs)
    policy = policy.with_normalizer(None)  # obs is already standardized
    obs = network.validate_input(theta, obs)
    indices = rng.permutation(len(obs))[:MAX_STATES]
    obs = np.asarray(obs[indices])
    if not len(obs):
        raise InputError(f"obs has shape {obs.shape}; expected at least one state")
    for name, array in (("theta", theta), ("obs", obs)):
        if not np.isfinite(array).all():
            raise InputError(f"{name} contains NaN or infinity; expected finite numbers")

    report = _check_layers(network, theta, obs[:LAYER_STATE_COUNT], seed)
    # A trained policy may be nearly deterministic, and then its samples would test nothing.
    z = policy.outputs(generic_theta, obs[:ROW_COUNT])
    report += check_distribution(policy.distribution, z, seed=seed)
    states = obs if mask is None else Masked(obs, mask[indices])
    return report + check_policy_derivatives(policy, theta, states, rng)


def sample_generic_theta(network: Network, rng: np.random.Generator) -> Array:
    """Return initial parameters plus noise, (P,), so that no block is zero."""
    return _flatten(perturb_blocks(network.blocks(network.init(rng)), rng))


def check_policy_derivatives(
    policy: Policy, theta: Array, obs: Features, rng: np.random.Generator
) -> CheckReport:
    """Check the score, policy gradient and Fisher matrix at θ (P,) on obs (N, features)."""
    actions, z = policy.sample(theta, obs, rng), policy.outputs(theta, obs)
    weights = rng.uniform(1, 2, len(obs))
    weights /= weights.sum()
    advantages = rng.normal(size=len(obs))
    u, v = rng.normal(size=(2, policy.size)) / policy.size**0.5

    def create_fisher(actions: Array | None = None) -> Fisher:
        return Fisher(policy, theta, obs, weights, actions)

    def check_score() -> CheckReport:
        return check_gradient(
            lambda blocks: advantages @ policy.log_prob(_flatten(blocks), obs, actions),
            policy.blocks(advantages @ policy.score(theta, obs, actions)),
            policy.blocks(theta),
            max_entries=MAX_ENTRIES,
        )

    def check_policy_gradient() -> CheckReport:
        old_log_probs = policy.log_prob(theta, obs, actions)

        def compute_surrogate(new_theta: Array) -> float:
            ratios = np.exp(policy.log_prob(new_theta, obs, actions) - old_log_probs)
            return float(BATCH_SCALE * (weights * advantages) @ ratios)

        batch = Batch(obs, actions, advantages, weights, scale=BATCH_SCALE)
        analytic = policy_gradient(policy, theta, batch)
        return check_gradient(compute_surrogate, analytic, theta, max_entries=0)

    def check_quadratic_form() -> CheckReport:
        return check_curvature(
            lambda t: weights @ policy.distribution.kl(z, policy.outputs(theta + t * v, obs)),
            create_fisher().quadratic_form(v),
        )

    def check_product() -> CheckReport:
        # uᵀFv = (q(u + v) − q(u − v)) / 4 for the quadratic form q, which is checked above.
        F = create_fisher()
        plus, minus = F.quadratic_form(u + v), F.quadratic_form(u - v)
        expected, scale = np.array((plus - minus) / 4), plus + minus
        return check_close(
            u @ (F @ v), expected, "Fv is not Bᵀ(Bv)", RELATIVE_TOLERANCE * scale, scale
        )

    def check_sampled_fisher() -> CheckReport:
        scores = policy.score(theta, obs, actions)
        expected = (weights * (scores @ v)) @ scores
        return check_close(create_fisher(actions) @ v, expected, "the sampled F is not SᵀWS")

    def check_diagonal() -> CheckReport:
        F = create_fisher()
        indices = [
            rng.integers(block.span.start, block.span.stop)
            for blocks in policy.network.layout
            for block in blocks
            for _ in range(DIAGONAL_ENTRIES_PER_BLOCK)
        ]
        expected = np.array([F.quadratic_form(np.eye(1, policy.size, i)[0]) for i in indices])
        return check_close(F.diagonal()[indices], expected, "the diagonal differs from eᵢᵀFeᵢ")

    def check_dense_matrix() -> CheckReport:
        F = create_fisher()
        return check_close(F.dense() @ v, F @ v, "the dense matrix does not give the product Fv")

    checks = {
        "score": check_score,
        "policy gradient": check_policy_gradient,
        "Fisher: vᵀFv = Hessian of the KL": check_quadratic_form,
        "Fisher: product": check_product,
        "Fisher: sampled": check_sampled_fisher,
        "Fisher: diagonal": check_diagonal,
    }
    if policy.size <= MAX_DENSE_PARAMETERS:
        checks["Fisher: dense"] = check_dense_matrix
    return run_checks(checks)


def _check_layers(network: Network, theta: Array, x: Array, seed: int) -> CheckReport:
    """Check each layer at the inputs that it receives. Rows are numbered as θ's blocks are."""
    report, name_counts = CheckReport(()), Counter[str]()
    for layer, params in zip(network.layers, network.split(theta), strict=True):
        layer_report = check_layer(layer, x, params, seed=seed)
        label = f"{layer.name}{name_counts[layer.name]}"
        rows = (
            replace(row, name=row.name.replace(layer.name, label, 1)) for row in layer_report.rows
        )
        report += CheckReport(tuple(rows), layer_report.notes)
        x = layer.forward(params, x.copy())
        name_counts[layer.name] += 1
    return report


def _flatten(blocks: dict[str, Array]) -> Array:
    return np.concatenate([block.ravel() for block in blocks.values()])
