"""Bellman's equations for a table of action probabilities."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from npgrad.base.errors import InputError
from npgrad.base.kinds import FRACTION, Integer
from npgrad.base.options import parse_value
from npgrad.base.types import Array
from npgrad.envs.tabular import TransitionTable
from npgrad.estimation.returns import ROUNDING_EPSILONS
from npgrad.exact.markov_chain import FINITE_HORIZON_HINT, MarkovChain
from npgrad.exact.schur_solver import build_schur_solver
from npgrad.exact.validation import validate_available, validate_probabilities

HORIZON_RANGE = Integer(1, 10**6)
VALUE_RTOL = (
    ROUNDING_EPSILONS * np.finfo(float).eps
)  # a smaller relative difference is rounding error


def expectation(probabilities: Array, values: Array) -> Array:
    """Return Σ probabilities · values over the last axis, with 0 · ∞ = 0."""
    with np.errstate(invalid="ignore"):
        total: Array = (probabilities * np.where(probabilities > 0, values, 0)).sum(axis=-1)
        return total


def compute_advantages(pi: Array, q: Array) -> Array:
    """Return A = Q − Σₐ πQ for π and Q (S, A), with 0 where a state's Qs differ by rounding."""
    with np.errstate(invalid="ignore"):
        is_tied = np.ptp(q, axis=1) < VALUE_RTOL * np.abs(q).max(axis=1)
        return np.where(is_tied[:, None], 0, q - expectation(pi, q)[:, None])


class BellmanEquations:
    """Exact policy evaluation and optimization for S states and A actions.

    `probabilities` is a policy's table π(a|s), (S, A). With `horizon` H an episode is truncated
    after H steps, V, Q and A are those of the first step, and the table may depend on time,
    (H, S, A).

    In `outcomes`, an action that is not `available` duplicates its state's first available one.
    A duplicate changes no value and no optimum, so the solvers need no mask.
    """

    _tie_breaking_gamma = 1 - 1e-9  # replaces γ = 1 in the first phase of `_find_optimal_actions`

    def __init__(
        self, outcomes: TransitionTable, gamma: float, available: ArrayLike | None
    ) -> None:
        self.gamma: float = parse_value("gamma", FRACTION, gamma)
        self.states, self.actions, _ = outcomes.probability.shape
        self.available = validate_available(available, outcomes)
        first_available = self.available.argmax(axis=1, keepdims=True)
        self._effective_actions = np.where(self.available, np.arange(self.actions), first_available)
        outcomes = outcomes.remap_actions(self._effective_actions)
        self.outcomes, self.start = outcomes, outcomes.start
        self.rewards = expectation(outcomes.probability, outcomes.reward)
        self.ends = expectation(outcomes.probability, outcomes.terminated)
        self._nonterminal_probabilities = outcomes.probability * ~outcomes.terminated
        self_loops = np.arange(self.states)[:, None, None]  # for outcomes with no next state
        successors = np.where(self._nonterminal_probabilities > 0, outcomes.next_state, self_loops)
        self._solver = build_schur_solver(successors.reshape(self.states, -1))

    @property
    def transitions(self) -> Array:
        """P(s′|s, a), (S, A, S). A row sums to 1 − `ends`, the termination probability (S, A)."""
        return np.stack([self._build_transition_matrix(pi) for pi in np.eye(self.actions)], axis=1)

    def expected_return(self, probabilities: Array, horizon: int | None = None) -> float:
        """Return the expected return J = E Σₜ γᵗrₜ of a table of action probabilities.

        Parameters
        ----------
        probabilities : (S, A) or (H, S, A) array
            The policy's table π(a|s). With a horizon, it may depend on time.
        horizon : int, optional
            Truncate each episode after H steps.

        Returns
        -------
        float
            J. At γ = 1 it is ±∞ for a policy that may receive rewards indefinitely.
        """
        total = float(expectation(self.start, self.values(probabilities, horizon)))
        if np.isnan(total):
            raise InputError(
                "the return is undefined at gamma=1: this policy may receive both positive and "
                f"negative rewards indefinitely; {FINITE_HORIZON_HINT}"
            )
        return total

    def values(self, probabilities: Array, horizon: int | None = None) -> Array:
        """Return V(s) = Σₐ π(a|s) Q(s, a), (S,), for a table π (S, A)."""
        return expectation(*self._evaluate_first_step(probabilities, horizon))

    def q_values(self, probabilities: Array, horizon: int | None = None) -> Array:
        """Return Q(s, a) = r(s, a) + γ E V(s′), (S, A), for π (S, A); −∞ if a is unavailable."""
        _, q = self._evaluate_first_step(probabilities, horizon)
        return np.where(self.available, q, -np.inf)

    def advantages(self, probabilities: Array, horizon: int | None = None) -> Array:
        """Return A(s, a) = Q(s, a) − V(s), (S, A), for π (S, A); −∞ if a is unavailable."""
        advantages = compute_advantages(*self._evaluate_first_step(probabilities, horizon))
        return np.where(self.available, advantages, -np.inf)

    def visitation(self, probabilities: Array, horizon: int | None = None) -> Array:
        """Return the discounted number of visits to each state: ρ(s) = Σₜ γᵗ P(sₜ = s).

        At γ = 1, an episode that can neither terminate nor receive a reward counts as terminated.

        Parameters
        ----------
        probabilities : (S, A) or (H, S, A) array
            The policy's table π(a|s). With a horizon, it may depend on time.
        horizon : int, optional
            Truncate each episode after H steps.

        Returns
        -------
        (S,) array
            ρ. It is not normalized.
        """
        pi = self._validate_policy(probabilities, horizon)
        if horizon is None:
            return self._solve_visitation(pi)
        return sum(self._iterate_occupancies(pi), np.zeros(self.states))

    def optimal_return(self, horizon: int | None = None) -> float:
        """Return the highest J of any policy that observes the state, and with a horizon time."""
        return self.expected_return(self.optimal_probabilities(horizon), horizon)

    def optimal_probabilities(self, horizon: int | None = None) -> Array:
        """Return a deterministic optimal policy's table: (S, A), or (H, S, A) with a horizon."""
        if horizon is None:
            return self._encode_actions(self._find_optimal_actions())
        values, greedy_actions = np.zeros(self.states), []
        for _ in range(parse_value("horizon", HORIZON_RANGE, horizon)):
            q = self._compute_backup(values, self.gamma)
            values = q.max(axis=1)
            greedy_actions.append(q.argmax(axis=1))
        return self._encode_actions(np.array(greedy_actions[::-1]))

    def _encode_actions(self, actions: Array) -> Array:
        """Return the one-hot table (…, S, A) of `actions` (…, S), mapped to available actions."""
        pi: Array = np.eye(self.actions)[self._effective_actions[np.arange(self.states), actions]]
        return pi

    def _find_optimal_actions(self) -> Array:
        """Return each state's optimal action, (S,)."""
        # At γ = 1, postponing a reward indefinitely ties with taking it. A first phase at a
        # discount just below 1 breaks such ties, and a second phase continues at γ = 1.
        gamma = self.gamma if self.gamma < 1 else self._tie_breaking_gamma

        def solve_discounted_q(pi: Array) -> Array:
            return self._compute_backup(self._build_chain(pi, gamma).solve_values(), gamma)

        actions = solve_discounted_q(np.full(self.rewards.shape, 1 / self.actions)).argmax(axis=1)
        *_, actions = self._iterate_policies(actions, solve_discounted_q)
        if self.gamma == 1:
            with suppress(InputError):  # keep the last policy that can be evaluated in float64
                initial_actions = self._remove_infinite_losses(actions)
                for improved_actions in self._iterate_policies(initial_actions, self._solve_q):
                    actions = improved_actions
        return actions

    def _iterate_policies(
        self, actions: Array, solve_q: Callable[[Array], Array]
    ) -> Iterator[Array]:
        """Run policy iteration from `actions` (S,), and yield each policy once it is evaluated."""
        one_hot, visited = np.eye(self.actions), set()
        while actions.tobytes() not in visited:
            visited.add(actions.tobytes())
            q = solve_q(one_hot[actions])
            yield actions
            values = expectation(one_hot[actions], q)
            tolerance = VALUE_RTOL * np.abs(np.nan_to_num(values, neginf=0, posinf=0))
            actions = np.where(q.max(axis=1) > values + tolerance, q.argmax(axis=1), actions)

    def _remove_infinite_losses(self, actions: Array) -> Array:
        """Return `actions` (S,), changed wherever V is −∞ and another policy has V > −∞."""
        # This may require changing several states at once, which policy iteration cannot do.
        q = self._solve_q(np.eye(self.actions)[actions])
        is_safe = q[np.arange(self.states), actions] > -np.inf
        next_states, is_possible = self.outcomes.next_state, self._nonterminal_probabilities > 0
        is_candidate = np.ones(self.states, bool)
        while True:
            # Search backwards from the safe states, by actions that lead only to candidate states.
            is_allowed = ~(is_possible & ~is_candidate[next_states]).any(axis=2)
            is_recoverable, new_actions = is_safe, actions
            while True:
                may_recover = (is_possible & is_recoverable[next_states]).any(axis=2)
                recovers = is_allowed & (may_recover | (self.ends > 0))
                is_new = recovers.any(axis=1) & ~is_recoverable
                if not is_new.any():
                    break
                is_recoverable = is_recoverable | is_new
                new_actions = np.where(is_new, recovers.argmax(axis=1), new_actions)
            if (is_recoverable == is_candidate).all():
                return new_actions
            is_candidate = is_recoverable

    def _validate_policy(self, probabilities: Array, horizon: int | None) -> Array:
        """Return π, (S, A), or with a horizon π at each time, (H, S, A)."""
        shape = input_shape = self.rewards.shape
        if horizon is not None:
            shape = (parse_value("horizon", HORIZON_RANGE, horizon), *shape)
            input_shape = shape if np.ndim(probabilities) == 3 else input_shape
        pi = validate_probabilities("probabilities", probabilities, input_shape)
        if len(invalid := np.argwhere((pi > 0) & ~self.available)):
            state, action = invalid[0, -2:]
            raise InputError(
                f"probabilities must be 0 for action {action}, unavailable in state {state}, "
                f"got {pi[tuple(invalid[0])]:g}"
            )
        return pi if horizon is None else np.broadcast_to(pi, shape)

    def _evaluate_first_step(
        self, probabilities: Array, horizon: int | None
    ) -> tuple[Array, Array]:
        """Return π and Q at time 0, both (S, A)."""
        pi = self._validate_policy(probabilities, horizon)
        if horizon is None:
            return pi, self._solve_q(pi)
        for q in self._iterate_q_backwards(pi):  # noqa: B007  # the last Q is that of time 0
            pass
        return pi[0], q

    def _compute_backup(self, values: Array, gamma: float) -> Array:
        """Return the Bellman backup r(s, a) + γ E V(s′), (S, A), for V (S,)."""
        probabilities = self._nonterminal_probabilities
        next_values = values[self.outcomes.next_state]
        if np.isfinite(values).all():  # a faster path, with no 0 · ∞ to handle
            expected_next_values: Array = np.einsum("sak,sak->sa", probabilities, next_values)
            return self.rewards + gamma * expected_next_values
        return self.rewards + gamma * expectation(probabilities, next_values)

    def _iterate_q_backwards(self, pi: Array) -> Iterator[Array]:
        """Yield Qₜ (S, A) from the last step back to the first, for π (H, S, A)."""
        values = np.zeros(self.states)
        for pi_t in pi[::-1]:
            q = self._compute_backup(values, self.gamma)
            yield q
            values = expectation(pi_t, q)

    def _iterate_occupancies(self, pi: Array) -> Iterator[Array]:
        """Yield γᵗ P(sₜ = s), (S,), from the first step on, for π (H, S, A)."""
        occupancy = self.start
        for pi_t in pi:
            yield occupancy
            pair_occupancy = self.gamma * (occupancy[:, None] * pi_t)
            flow = pair_occupancy[..., None] * self._nonterminal_probabilities
            occupancy = np.bincount(self.outcomes.next_state.ravel(), flow.ravel(), self.states)

    def _build_transition_matrix(self, pi: Array) -> Array:
        """Return P(s′|s) under π (S, A), (S, S)."""
        indices = np.arange(self.states)[:, None, None] * self.states + self.outcomes.next_state
        flow = pi[..., None] * self._nonterminal_probabilities
        return np.bincount(indices.ravel(), flow.ravel(), self.states**2).reshape(self.states, -1)

    def _build_chain(self, pi: Array, gamma: float) -> MarkovChain:
        ends, rewards = expectation(pi, self.ends), expectation(pi, self.rewards)
        probabilities = (pi[..., None] * self._nonterminal_probabilities).reshape(self.states, -1)
        return MarkovChain(self._solver, probabilities, ends, rewards, gamma)

    def _solve_q(self, pi: Array) -> Array:
        return self._compute_backup(self._build_chain(pi, self.gamma).solve_values(), self.gamma)

    def _solve_visitation(self, pi: Array) -> Array:
        return self._build_chain(pi, self.gamma).solve_visitation(self.start)
