"""Problems whose return and gradient are known exactly."""

from npgrad.exact.average import AverageRewardMDP
from npgrad.exact.improvement_bound import guaranteed_step, lower_bound, penalty_coefficient
from npgrad.exact.mdp import TabularMDP
from npgrad.exact.problems import (
    double_integrator,
    random_mdp,
    short_corridor,
    stalling_chain,
    two_state_mdp,
)
from npgrad.exact.regulator import Regulator

__all__ = [
    "AverageRewardMDP",
    "Regulator",
    "TabularMDP",
    "double_integrator",
    "guaranteed_step",
    "lower_bound",
    "penalty_coefficient",
    "random_mdp",
    "short_corridor",
    "stalling_chain",
    "two_state_mdp",
]
