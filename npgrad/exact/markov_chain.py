"""The Markov chain that a policy induces on an MDP, and its linear equations."""

from contextlib import suppress
from functools import partial

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.exact.schur_solver import SchurSolver

MAX_EXPECTED_STEPS = 1e12  # the equations lose about as many digits as the episode length has
FINITE_HORIZON_HINT = "set gamma < 1 or pass horizon="


def find_ancestors(successors: Array, has_edge: Array, is_target: Array) -> Array:
    """Return a mask (S,) of the states that have a path to a target state, or are one.

    State s has an edge to successors[s, k] wherever has_edge[s, k] is true.
    """
    is_ancestor = is_target
    while (is_new := (has_edge & is_ancestor[successors]).any(axis=1) & ~is_ancestor).any():
        is_ancestor = is_ancestor | is_new
    return is_ancestor


class MarkovChain:
    """A Markov chain with rewards, on the transition graph of `solver`.

    State s moves to solver.successors[s, k] with probabilities[s, k]; both are (S, K). The
    termination probabilities `ends` and the `rewards` r are (S,).

    At γ = 1, states from which the chain never terminates make I − P singular, so they are excluded
    from the equations. Those with no further reward count as terminal, with V = 0. Those that may
    receive rewards indefinitely have V = ±∞, or NaN if both signs may continue indefinitely.
    """

    def __init__(
        self, solver: SchurSolver, probabilities: Array, ends: Array, rewards: Array, gamma: float
    ) -> None:
        successors, num_states = solver.successors, len(rewards)
        self._solver, self._rewards = solver, rewards
        self._infinite_values = np.zeros(num_states)  # 0 wherever V is finite
        is_included = np.ones(num_states, bool)
        if gamma == 1:
            can_reach = partial(find_ancestors, successors, probabilities > 0)
            can_end = can_reach(ends > 0)
            can_gain, can_lose = can_reach(rewards > 0), can_reach(rewards < 0)
            # Positive rewards are unbounded if the chain can reach a state from which it can
            # neither terminate nor stop receiving them. The same holds for negative rewards.
            diverges_up = can_reach(~can_reach(can_end | ~can_gain))
            diverges_down = can_reach(~can_reach(can_end | ~can_lose))
            self._infinite_values = np.select(
                [diverges_up & diverges_down, diverges_up, diverges_down], [np.nan, np.inf, -np.inf]
            )
            is_included = (can_end | can_gain | can_lose) & ~(diverges_up | diverges_down)
        # I − γP. The diagonal sums the exit probabilities, as 1 − P(s|s) would lose small ones.
        exits = gamma * probabilities * (successors != np.arange(num_states)[:, None])
        self._diagonal = np.where(is_included, 1 - gamma + gamma * ends + exits.sum(axis=1), 1)
        self._off_diagonal = -exits * (is_included[:, None] & is_included[successors])
        self._is_included = is_included

    def solve_values(self) -> Array:
        """Return V = (I − γP)⁻¹r, (S,)."""
        return self._infinite_values + self._solve(self._rewards)

    def solve_visitation(self, start: Array) -> Array:
        """Return ρ = (I − γPᵀ)⁻¹μ, (S,), for the initial state distribution `start`, μ (S,)."""
        if self._infinite_values[start > 0].any():
            raise InputError(
                "state visitation is infinite at gamma=1: this policy's episodes may never "
                f"terminate; {FINITE_HORIZON_HINT}"
            )
        return np.maximum(self._solve(start, transposed=True), 0)  # clip negative rounding error

    def _solve(self, b: Array, transposed: bool = False) -> Array:
        """Return (I − γP)⁻¹b, with 0 for excluded states. Raise if it is ill-conditioned."""
        with suppress(np.linalg.LinAlgError):
            # A second right-hand side of ones counts the steps, which bound the condition number.
            rhs = np.column_stack([b * self._is_included, np.ones(len(b))])
            x, steps = self._solver.solve(self._off_diagonal, self._diagonal, rhs, transposed).T
            if ((steps > 0) & (steps < MAX_EXPECTED_STEPS)).all():
                return np.asarray(x)
        raise InputError(
            f"this policy's expected episode length exceeds {MAX_EXPECTED_STEPS:g} steps, which is "
            f"beyond the precision of float64; {FINITE_HORIZON_HINT}"
        )
