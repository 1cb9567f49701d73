"""Continuing MDPs, whose objective is the average reward per step."""

import numpy as np
from numpy.typing import ArrayLike

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.exact.bellman import expectation
from npgrad.exact.markov_chain import find_ancestors
from npgrad.exact.mdp import TabularMDP


class AverageRewardMDP(TabularMDP):
    """A finite MDP with no termination, whose objective is the average reward per step.

    J = Σₛ d(s) Σₐ π(a|s) r(s, a), where the visitation d is the stationary distribution. V and Q
    sum r − J, so that Σₛ d(s) V(s) = 0. With them ∇J keeps its form (Sutton et al., 2000). Given
    a horizon, everything is as in a TabularMDP with γ = 1.

    Parameters
    ----------
    transitions : (S, A, S) array
        P(s′|s, a).
    rewards : (S, A) or (S, A, S) array
        Each action's reward, which may depend on the next state.
    start : (S,) array
        The initial state distribution.
    features : (S, features) array, optional
        The policy's input in each state; one-hot rows by default. States may share a row.
    available : (S, A) array of bool, optional
        The actions that each state allows; all by default.
    """

    # Values grow as 1 / (1 − γ), and their differences must stay above their rounding error.
    _tie_breaking_gamma = 1 - 1e-7

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike,
        *,
        features: ArrayLike | None = None,
        available: ArrayLike | None = None,
    ) -> None:
        super().__init__(transitions, rewards, start, 1.0, features=features, available=available)
        if len(terminal_states := np.flatnonzero(self.ends.any(axis=1))):
            raise InputError(
                f"state {terminal_states[0]} has no available action; an AverageRewardMDP has no "
                "terminal states, so available must allow an action in it"
            )

    def expected_return(self, probabilities: Array, horizon: int | None = None) -> float:
        """Return the long-run average reward, or the total over a horizon.

        Parameters
        ----------
        probabilities : (S, A) or (H, S, A) array
            The policy's table π(a|s). With a horizon, it may depend on time.
        horizon : int, optional
            Truncate each episode after H steps.

        Returns
        -------
        float
            J.
        """
        if horizon is not None:
            return super().expected_return(probabilities, horizon)
        pi = self._validate_policy(probabilities, None)
        return float(self._solve_visitation(pi) @ expectation(pi, self.rewards))

    def _solve_visitation(self, pi: Array) -> Array:
        """Solve dᵀ(I − P) = 0, with Σ d = 1 in place of one redundant equation."""
        P, rhs = self._build_transition_matrix(pi), np.eye(self.states)[-1]
        _require_unichain(P > 0)
        equations = _subtract_from_identity(P).T
        equations[-1] = 1
        return np.maximum(np.linalg.solve(equations, rhs), 0)

    def _solve_q(self, pi: Array) -> Array:
        """Solve (I − P + 1dᵀ)V = r − J, whose added term enforces dᵀV = 0."""
        stationary, rewards = self._solve_visitation(pi), expectation(pi, self.rewards)
        average = stationary @ rewards
        matrix = _subtract_from_identity(self._build_transition_matrix(pi)) + stationary
        values = np.linalg.solve(matrix, rewards - average)
        q: Array = self._compute_backup(values, 1) - average
        return q


def _subtract_from_identity(P: Array) -> Array:
    """Return I − P, (S, S). As in `MarkovChain`, the diagonal sums the exit probabilities."""
    matrix = -P
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrix


def _require_unichain(has_edge: Array) -> None:
    """Raise unless the graph `has_edge` (S, S) has a state that is reachable from all states."""
    is_covered, states = np.zeros(len(has_edge), bool), np.arange(len(has_edge))
    while not is_covered.all():  # if such a state exists, the last target is one
        is_ancestor = find_ancestors(states, has_edge, states == is_covered.argmin())
        is_covered |= is_ancestor
    if not is_ancestor.all():
        raise InputError(
            "the average reward is not unique: these probabilities give several recurrent classes, "
            "expected one; give every action a positive probability, or pass horizon="
        )
