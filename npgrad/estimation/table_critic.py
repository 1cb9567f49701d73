"""A tabular critic: policy evaluation on the empirical model of all transitions so far."""

from dataclasses import dataclass

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array, Features, State
from npgrad.estimation.critic import MAX_GAMMA, Critic, Estimate, Experience
from npgrad.estimation.returns import discounted_sums
from npgrad.estimation.transition_counts import (
    TERMINAL_STATE,
    TransitionCounts,
    assign_state_indices,
)
from npgrad.nn.one_hot import Masked, strip_mask
from npgrad.policies.policy import Policy

# Sweeps of iterative policy evaluation, warm-started from the previous update. The advantages are
# insensitive to V's mean, which converges most slowly, so an update needs few sweeps.
SWEEPS_PER_UPDATE, MAX_SWEEPS = 50, 20_000


@dataclass(frozen=True, kw_only=True)
class TableCritic(Critic):
    """Âₜ = Q(s, a) − V(s) + λ Σₖ (γλ)ᵏ eₜ₊ₖ, where e = r + γV(s′) − Q(s, a).

    Q and V solve the Bellman equation for this policy on the empirical model, which assumes that
    the observations are Markov states. If they are not, the sampled errors e correct the bias: at
    λ = 1 the policy gradient is unbiased for any Q.
    """

    name = "table"

    def validate(self, policy: Policy, feature_count: int, batch_steps: int) -> None:
        if policy.distribution.action_shape:
            raise InputError(
                "critic table needs Discrete actions, got actions of shape "
                f"{policy.distribution.action_shape}; use critic linear or mlp"
            )

    def estimate(
        self, state: State, experience: Experience, rng: np.random.Generator
    ) -> tuple[Estimate, State]:
        policy, theta, rollout, gamma, gae_lambda = experience
        counts = TransitionCounts.from_state(state.get("counts"), rollout.obs)
        counts, states, next_states = counts.with_rollout(rollout)
        masks = _update_masks(state.get("masks"), len(counts.obs), states, rollout.obs)
        pi, gamma = _compute_probabilities(policy, theta, counts, masks), min(gamma, MAX_GAMMA)
        v, q = _evaluate_policy(counts, pi, gamma, state.get("values"), SWEEPS_PER_UPDATE)

        values, next_values, action_values = v[states], v[next_states], q[states, rollout.actions]
        if masks is not None:  # the same observation may occur with different masks
            values = (policy.probabilities(theta, rollout.obs) * q[states]).sum(axis=1)
            next_values = np.where(rollout.ends, next_values, np.roll(values, -1))
        errors = (
            rollout.rewards + gamma * np.where(rollout.terminated, 0, next_values) - action_values
        )
        corrections = gae_lambda * discounted_sums(errors, gamma * gae_lambda, rollout.ends)
        advantages = action_values - values + corrections
        state = {"counts": counts.to_state(), "values": v, "masks": masks}
        return Estimate(advantages, values, values + advantages), state

    def state_values(
        self, state: State, policy: Policy, theta: Array, obs: Array, gamma: float
    ) -> Array:
        counts = TransitionCounts.from_state(state["counts"], obs)
        pi, gamma = (
            _compute_probabilities(policy, theta, counts, state.get("masks")),
            min(gamma, MAX_GAMMA),
        )
        converged_values, _ = _evaluate_policy(counts, pi, gamma, state["values"], MAX_SWEEPS)
        visited_states = counts.transitions[:, 0]
        values = np.full(len(counts.obs) + len(obs), np.nan)
        values[visited_states] = converged_values[visited_states]
        return values[assign_state_indices(counts.obs, strip_mask(obs))[1]]


def _update_masks(
    previous_masks: Array | None, state_count: int, states: Array, obs: Features
) -> Array | None:
    """Return each state's most recent action mask, (S, A), or None if there are no masks."""
    if not isinstance(obs, Masked):
        return None
    masks = np.ones((state_count, obs.mask.shape[1]), bool)
    if previous_masks is not None:
        masks[: len(previous_masks)] = previous_masks
    masks[states] = obs.mask
    return masks


def _compute_probabilities(
    policy: Policy, theta: Array, counts: TransitionCounts, masks: Array | None
) -> Array:
    obs = counts.obs if masks is None else Masked(counts.obs, masks)
    return policy.probabilities(theta, obs).astype(float)


def _evaluate_policy(
    counts: TransitionCounts, pi: Array, gamma: float, initial_values: Array | None, max_sweeps: int
) -> tuple[Array, Array]:
    """Return V (S,) and Q (S, A) under π (S, A), by iterative policy evaluation.

    `initial_values` is V of the states seen by the previous update. An unvisited (s, a) gets the
    mean Q.
    """
    states, actions, next_states = counts.transitions.T
    pairs = states * pi.shape[1] + actions
    visits = np.bincount(pairs, counts.visits, pi.size)
    rewards = np.bincount(pairs, counts.rewards, pi.size)
    bootstrap_weights = gamma * counts.visits * (next_states != TERMINAL_STATE)
    constant_value = counts.rewards.sum() / (
        counts.visits.sum() - bootstrap_weights.sum()
    )  # the best constant V
    values = np.full(len(pi), constant_value if initial_values is None else initial_values.mean())
    if initial_values is not None:
        values[: len(initial_values)] = initial_values
    is_visited = visits > 0
    for sweep in range(1, max_sweeps + 1):
        totals = rewards + np.bincount(pairs, bootstrap_weights * values[next_states], pi.size)
        q = np.divide(
            totals, visits, np.full(pi.size, totals.sum() / visits.sum()), where=is_visited
        )
        values, previous_values = np.einsum("sa,sa->s", pi, q.reshape(pi.shape)), values
        if (
            sweep % SWEEPS_PER_UPDATE == 0
            and abs(values - previous_values).max() <= 1e-9 * abs(values).max()
        ):
            break
    return values, q.reshape(pi.shape)
