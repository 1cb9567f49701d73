"""Policy gradients, natural policy gradient and TRPO from scratch in NumPy."""

from npgrad import exact
from npgrad.algorithms.algorithm import Algorithm, Outcome, PolicyGradient, StepBatches
from npgrad.algorithms.ddpg import DDPG
from npgrad.algorithms.line_search import line_search
from npgrad.algorithms.npg import NPG
from npgrad.algorithms.penalty import Penalty
from npgrad.algorithms.ppo import PPO
from npgrad.algorithms.reinforce import Reinforce
from npgrad.algorithms.reinforce_gradient import reinforce_gradient
from npgrad.algorithms.report import Report
from npgrad.algorithms.single_step import npg_step, penalty_step, trpo_step
from npgrad.algorithms.surrogate import Surrogate, policy_gradient, surrogate
from npgrad.algorithms.trpo import TRPO
from npgrad.base.errors import InputError, MemoryLimitError, NpgradError, RunError, SolverError
from npgrad.base.options import option
from npgrad.base.version import __version__ as __version__
from npgrad.check import (
    CheckReport,
    check_backward,
    check_distribution,
    check_estimator,
    check_gradient,
    check_hessian,
    check_jacobian,
    check_layer,
    check_package,
    check_policy,
    numerical_gradient,
    taylor_test,
)
from npgrad.comparison.compare import compare
from npgrad.comparison.result import Comparison
from npgrad.comparison.store import load_comparison
from npgrad.envs.batched import BatchedEnv
from npgrad.envs.collector import Collector
from npgrad.envs.make_policy import make_policy
from npgrad.estimation.batch import Batch
from npgrad.estimation.critic import Critic
from npgrad.estimation.estimator import estimate_batch
from npgrad.estimation.returns import gae
from npgrad.estimation.rollout import Episodes, Rollout
from npgrad.exact import TabularMDP
from npgrad.fisher.cg import conjugate_gradient
from npgrad.fisher.fisher import Fisher
from npgrad.fisher.solution import Solution
from npgrad.fisher.solve import solve
from npgrad.inspection.inspect_update import inspect_update
from npgrad.inspection.result import Inspection
from npgrad.interop.weight_layout import WeightLayout
from npgrad.interop.weights import from_weights, to_weights
from npgrad.nn.activations import Activation, ReLU, Rescale, Sigmoid, Softplus, Tanh
from npgrad.nn.adam import adam_init, adam_step
from npgrad.nn.dense import Dense
from npgrad.nn.layer import Layer
from npgrad.nn.layer_norm import LayerNorm
from npgrad.nn.log_std import LogStd
from npgrad.nn.network import Network, mlp
from npgrad.nn.one_hot import Masked
from npgrad.plots.check import plot_check
from npgrad.plots.curves import plot
from npgrad.plots.inspection import plot_inspection
from npgrad.plots.policy import plot_policy
from npgrad.policies.bernoulli import Bernoulli
from npgrad.policies.beta import Beta
from npgrad.policies.categorical import Categorical
from npgrad.policies.distribution import Distribution
from npgrad.policies.gaussian import Gaussian
from npgrad.policies.policy import Policy
from npgrad.policies.product import MultiCategorical, Product
from npgrad.training.callback import Update
from npgrad.training.checkpoint import Interrupted
from npgrad.training.diagnosis import LearnedNothing
from npgrad.training.evaluate import evaluate
from npgrad.training.run import Run, load
from npgrad.training.train import train

__all__ = [
    "DDPG",
    "NPG",
    "PPO",
    "TRPO",
    "Activation",
    "Algorithm",
    "Batch",
    "BatchedEnv",
    "Bernoulli",
    "Beta",
    "Categorical",
    "CheckReport",
    "Collector",
    "Comparison",
    "Critic",
    "Dense",
    "Distribution",
    "Episodes",
    "Fisher",
    "Gaussian",
    "InputError",
    "Inspection",
    "Interrupted",
    "Layer",
    "LayerNorm",
    "LearnedNothing",
    "LogStd",
    "Masked",
    "MemoryLimitError",
    "MultiCategorical",
    "Network",
    "NpgradError",
    "Outcome",
    "Penalty",
    "Policy",
    "PolicyGradient",
    "Product",
    "ReLU",
    "Reinforce",
    "Report",
    "Rescale",
    "Rollout",
    "Run",
    "RunError",
    "Sigmoid",
    "Softplus",
    "Solution",
    "SolverError",
    "StepBatches",
    "Surrogate",
    "TabularMDP",
    "Tanh",
    "Update",
    "WeightLayout",
    "adam_init",
    "adam_step",
    "check_backward",
    "check_distribution",
    "check_estimator",
    "check_gradient",
    "check_hessian",
    "check_jacobian",
    "check_layer",
    "check_package",
    "check_policy",
    "compare",
    "conjugate_gradient",
    "estimate_batch",
    "evaluate",
    "exact",
    "from_weights",
    "gae",
    "inspect_update",
    "line_search",
    "load",
    "load_comparison",
    "make_policy",
    "mlp",
    "npg_step",
    "numerical_gradient",
    "option",
    "penalty_step",
    "plot",
    "plot_check",
    "plot_inspection",
    "plot_policy",
    "policy_gradient",
    "reinforce_gradient",
    "solve",
    "surrogate",
    "taylor_test",
    "to_weights",
    "train",
    "trpo_step",
]
