"""Predefined problems with exact solutions."""

import numpy as np

from npgrad.base.kinds import FRACTION, Integer
from npgrad.base.options import parse_value
from npgrad.exact.average import AverageRewardMDP
from npgrad.exact.mdp import TabularMDP
from npgrad.exact.regulator import Regulator

SIZE_RANGE = Integer(1, 1000)


def short_corridor(gamma: float = 1.0) -> TabularMDP:
    """Return example 13.1 of Sutton and Barto: three aliased states, with reward −1 per step.

    Action 0 is left and 1 is right, but the second state swaps them, so the optimal policy that
    cannot distinguish the states is stochastic.
    At γ = 1, J = (2p − 4) / (p(1 − p)) for p = P(right).

    Parameters
    ----------
    gamma : float
        The discount γ, from 0 to 1.

    Returns
    -------
    TabularMDP
        The problem, with one constant feature.

    Examples
    --------
    >>> import npgrad
    >>> round(npgrad.exact.short_corridor().expected_return([[0.5, 0.5]] * 3), 6)
    -12.0
    """
    probabilities = np.eye(4)[[[0, 1], [2, 0], [1, 3]]]  # state 3 is terminal
    rewards, features = np.full((3, 2), -1), np.ones((3, 1))
    transitions, ends = probabilities[..., :3], probabilities[..., 3]
    return TabularMDP(transitions, rewards, [1, 0, 0], gamma, ends=ends, features=features)


def two_state_mdp() -> AverageRewardMDP:
    """Return the two-state problem of Kakade (2001), on which the plain gradient plateaus.

    Action 0 moves to the other state. Action 1 stays, for a reward of 1 in state 0 and 2 in state
    1. The plain gradient learns to stay in state 0, and then rarely visits state 1.

    Returns
    -------
    AverageRewardMDP
        The problem, which starts in state 0.
    """
    return AverageRewardMDP(np.eye(2)[[[1, 0], [0, 1]]], [[0, 1], [0, 2]], [1, 0])


def stalling_chain(states: int = 20, gamma: float = 0.95) -> TabularMDP:
    """Return a chain of states in which action 0 moves forward and the other three move back.

    The only reward is 1, for action 0 in the last state. A uniform policy's probability of reaching
    it decreases exponentially with the length. So does its gradient, but not its natural gradient.

    Parameters
    ----------
    states : int
        The length of the chain.
    gamma : float
        The discount γ, from 0 to 1.

    Returns
    -------
    TabularMDP
        The problem, which starts in the first state.
    """
    states = parse_value("states", SIZE_RANGE, states)
    next_states = (np.arange(states)[:, None] + [1, -1, -1, -1]).clip(0, states - 1)
    rewards, one_hot = np.zeros((states, 4)), np.eye(states)
    rewards[-1, 0] = 1
    return TabularMDP(one_hot[next_states], rewards, one_hot[0], gamma)


def random_mdp(
    rng: np.random.Generator,
    states: int = 5,
    actions: int = 3,
    gamma: float = 0.9,
    *,
    ending: float = 0.0,
    features: int | None = None,
) -> TabularMDP:
    """Return an MDP with normal rewards, and random transitions and initial distribution.

    Parameters
    ----------
    rng : Generator
        The generator that samples the problem.
    states, actions : int
        The numbers of states and actions.
    gamma : float
        The discount γ, from 0 to 1.
    ending : float
        Each action's termination probability is between `ending` / 2 and `ending`.
    features : int, optional
        The number of normally distributed features of a state. By default states are one-hot.

    Returns
    -------
    TabularMDP
        The problem.
    """
    rng = np.random.default_rng(rng)
    states = parse_value("states", SIZE_RANGE, states)
    actions = parse_value("actions", SIZE_RANGE, actions)
    # Concentrate each action on a few next states, so that actions differ in more than reward.
    probabilities = rng.dirichlet(np.full(states, min(0.5, 2 / states)), (states, actions))
    rewards, start = rng.standard_normal((states, actions)), rng.dirichlet(np.ones(states))
    ends = parse_value("ending", FRACTION, ending) * rng.uniform(0.5, 1, (states, actions))
    feature_matrix = None
    if features is not None:
        feature_matrix = rng.standard_normal(
            (states, parse_value("features", SIZE_RANGE, features))
        )
    transitions = probabilities * (1 - ends[..., None])
    return TabularMDP(transitions, rewards, start, gamma, ends=ends, features=feature_matrix)


def double_integrator(gamma: float = 0.9, noise: float = 0.1) -> Regulator:
    """Return the regulator of a unit mass: x is position and velocity, u a force held for 0.2 s.

    Parameters
    ----------
    gamma : float
        The discount γ, from 0 to 1.
    noise : float
        The standard deviation of the noise added to x at each step.

    Returns
    -------
    Regulator
        The problem, with Q = I and R = 0.1.
    """
    return Regulator([[1.0, 0.2], [0.0, 1.0]], [[0.02], [0.2]], np.eye(2), [[0.1]], gamma, noise)
