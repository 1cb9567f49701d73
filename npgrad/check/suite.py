"""The checks of every analytic derivative in the package, in one report."""

from functools import partial

import numpy as np

from npgrad.base.types import Array
from npgrad.check.distributions import check_distribution
from npgrad.check.gradients import check_gradient
from npgrad.check.identities import run_checks
from npgrad.check.layers import check_layer
from npgrad.check.objectives import check_objectives
from npgrad.check.policies import check_policy_derivatives, sample_generic_theta
from npgrad.check.report import CheckReport, CheckRow
from npgrad.check.taylor import taylor_test
from npgrad.exact.mdp import TabularMDP
from npgrad.exact.problems import double_integrator, random_mdp, two_state_mdp
from npgrad.fisher.fisher import Fisher
from npgrad.nn.activations import ACTIVATIONS, Rescale, Squash
from npgrad.nn.dense import Dense
from npgrad.nn.layer import Layer
from npgrad.nn.layer_norm import LayerNorm
from npgrad.nn.log_std import LogStd
from npgrad.nn.network import mlp
from npgrad.policies.bernoulli import Bernoulli
from npgrad.policies.beta import Beta
from npgrad.policies.categorical import Categorical
from npgrad.policies.distribution import Distribution
from npgrad.policies.gaussian import LOG_STD_FLOOR, Gaussian
from npgrad.policies.policy import Policy
from npgrad.policies.product import MultiCategorical, Product

WIDTH, STATE_COUNT = 3, 32  # small, so that all checks take a few seconds

LAYERS: tuple[Layer, ...] = (
    Dense(WIDTH, 2),
    LayerNorm(WIDTH),
    LogStd(2),
    Rescale(np.array([0.5, 2.0, -3.0]), np.array([1.0, 0.0, 2.0])),
    Squash(np.array([-1, -2, -np.inf]), np.array([1, np.inf, 0.5])),
    *(activation() for activation in ACTIVATIONS.values()),
)
DISTRIBUTIONS: tuple[Distribution, ...] = (
    Categorical(4),
    MultiCategorical([2, 3]),
    Bernoulli(2),
    Gaussian(2),
    Beta([-2, 0], [2, 0.5]),
    Product([Categorical(3), Bernoulli(2), Gaussian(2)]),
)
# Their Fisher matrices M in output space are dense, diagonal and block-diagonal, respectively.
POLICIES = {
    "softmax policy": Policy(mlp(WIDTH, (4,), 3, layer_norm=True), Categorical(3)),
    "gaussian policy": Policy([*mlp(WIDTH, (4,), 2), LogStd(2)], Gaussian(2)),
    "product policy": Policy(
        [*mlp(WIDTH, (4,), 4), LogStd(1)], Product([Categorical(3), Gaussian(1)])
    ),
}


def check_package(*, seed: int = 0) -> CheckReport:
    """Check every built-in layer, distribution, objective, critic and Fisher identity.

    Parameters
    ----------
    seed : int
        Seeds the points and directions at which they are checked.

    Returns
    -------
    CheckReport
        All their rows, as ``npgrad check`` prints them.
    """
    rng = np.random.default_rng(seed)
    obs = rng.normal(size=(STATE_COUNT, WIDTH))
    report = CheckReport(())
    for layer in LAYERS:
        report += check_layer(layer, WIDTH, seed=seed)
    for distribution in DISTRIBUTIONS:
        report += check_distribution(distribution, seed=seed)
    report += run_checks({"gaussian: below σ's floor": _check_log_std_floor})
    for name, policy in POLICIES.items():
        theta = sample_generic_theta(policy.network, rng)
        taylor_check = partial(_check_taylor_slope, policy, theta, obs, seed)
        policy_report = check_policy_derivatives(policy, theta, obs, rng)
        policy_report += run_checks({"Fisher: Taylor slope of KL − ½vᵀFv": taylor_check})
        report += CheckReport.combine({name: policy_report})
    return report + check_objectives(POLICIES["gaussian policy"], obs, rng) + check_exact(rng)


def check_exact(rng: np.random.Generator) -> CheckReport:
    """Check the exact problems' ∇J against their J: the policy gradient theorem."""

    def check_tabular(mdp: TabularMDP, horizon: int | None = None) -> CheckReport:
        policy = mdp.make_policy()
        return check_gradient(
            lambda theta: mdp.policy_return(policy, theta, horizon),
            lambda theta: mdp.gradient(policy, theta, horizon),
            sample_generic_theta(policy.network, rng),
            max_entries=0,
        )

    regulator, stable_theta = double_integrator(), np.array([-1.0, -1.5, -0.5])
    return run_checks(
        {
            "exact: discounted": lambda: check_tabular(random_mdp(rng)),
            "exact: finite horizon": lambda: check_tabular(random_mdp(rng), horizon=4),
            "exact: average reward": lambda: check_tabular(two_state_mdp()),
            "exact: regulator": lambda: check_gradient(
                regulator.expected_return, regulator.gradient, stable_theta
            ),
        }
    )


def _check_log_std_floor() -> CheckReport:
    gaussian, z = Gaussian(2), np.array([[0.3, -0.2, LOG_STD_FLOOR - 1, LOG_STD_FLOOR + 1]])
    return check_gradient(lambda z: gaussian.entropy(z)[0], gaussian.entropy_gradient, z)


def _check_taylor_slope(policy: Policy, theta: Array, obs: Array, seed: int) -> CheckReport:
    def compute_mean_kl(new: Array) -> float:
        return float(policy.kl(theta, new, obs).mean())

    product = Fisher(policy, theta, obs).matvec
    result = taylor_test(compute_mean_kl, np.zeros_like(theta), theta, hessian=product, seed=seed)
    row = CheckRow("x", result.verdict, analytic=result.order, numerical=result.slope)
    return CheckReport((row,))
