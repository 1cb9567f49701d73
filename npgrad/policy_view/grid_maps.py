"""Grid worlds: the direction of each action, the reachable states and the terminal rewards."""

from collections.abc import Sequence

import numpy as np

from npgrad.base.types import Array
from npgrad.envs.tabular import TransitionTable
from npgrad.estimation.rollout import Rollout
from npgrad.policy_view.plane import Plane

# The fraction of the moves between cells that must end in an adjacent cell.
MIN_ADJACENT_FRACTION = 0.7
# An action has a direction if this fraction of its displacements are equal.
MIN_MAJORITY_FRACTION = 0.6
UNIT_DIRECTIONS = {(-1, 0), (1, 0), (0, -1), (0, 1)}


def estimate_action_directions(plane: Plane, rollout: Rollout, action_count: int) -> Array | None:
    """Return each action's (row, column) direction, (A, 2), from a random policy's `rollout`.

    Return None if arrows would misrepresent the actions. An arrow identifies an action only if no
    other action has its direction. Two discrete coordinates may also be counters, such as stock
    and time, so without an explicit shape the actions must include all four unit directions.
    """
    positions = plane.get_positions(rollout.obs)
    displacements = plane.get_positions(rollout.next_obs) - positions
    is_adjacent = abs(displacements).max(axis=1) == 1
    if is_adjacent.sum() <= MIN_ADJACENT_FRACTION * displacements.any(axis=1).sum():
        return None
    transitions = np.hstack([positions, displacements])
    directions = np.zeros((action_count, 2))
    for action in range(action_count):
        # Count a displacement once per cell, so that frequently visited cells do not dominate.
        distinct = np.unique(transitions[is_adjacent & (rollout.actions == action)], axis=0)
        candidates, counts = np.unique(distinct[:, 2:], axis=0, return_counts=True)
        if counts.max(initial=0) > MIN_MAJORITY_FRACTION * counts.sum():
            directions[action] = candidates[counts.argmax()]
        else:
            directions[action] = np.sign(candidates.sum(axis=0))
    distinct_directions = set(map(tuple, directions))
    is_grid_world = plane.has_explicit_shape or distinct_directions >= UNIT_DIRECTIONS
    return directions if is_grid_world and len(distinct_directions) == action_count else None


def find_reachable_states(outcomes: TransitionTable) -> Array:
    """Return a mask (S,) of the states in which some episode can take an action."""
    is_nonterminal = (outcomes.probability > 0) & ~outcomes.terminated
    is_reachable, frontier = outcomes.start > 0, np.flatnonzero(outcomes.start)
    while len(frontier):
        successors = np.unique(outcomes.next_state[frontier][is_nonterminal[frontier]])
        frontier = successors[~is_reachable[successors]]
        is_reachable[frontier] = True
    return is_reachable


def compute_terminal_rewards(outcomes: TransitionTable) -> Array:
    """Return the mean reward for entering each terminal state, (S,), with NaN for other states."""
    is_reachable = find_reachable_states(outcomes)
    is_terminal = is_reachable[:, None, None] & outcomes.terminated
    return _average_terminal_rewards(
        outcomes.next_state[is_terminal],
        outcomes.reward[is_terminal],
        outcomes.probability[is_terminal],
        is_reachable,
    )


def estimate_terminal_rewards(plane: Plane, rollouts: Sequence[Rollout]) -> Array:
    """Return the mean reward in `rollouts` for entering each terminal point, (N,), or else NaN."""
    is_nonterminal = np.zeros(plane.size, bool)
    indices, rewards = [], []
    for rollout in rollouts:
        is_nonterminal[plane.find_nearest_points(rollout.obs)] = True
        indices += list(plane.find_nearest_points(rollout.next_obs)[rollout.terminated])
        rewards += list(rollout.rewards[rollout.terminated])
    return _average_terminal_rewards(
        np.array(indices, int), np.array(rewards), np.ones(len(rewards)), is_nonterminal
    )


def _average_terminal_rewards(
    indices: Array, rewards: Array, weights: Array, is_nonterminal: Array
) -> Array:
    """Return the weighted mean of `rewards` at each index, with NaN where `is_nonterminal`."""
    weight_sums = np.bincount(indices, weights, len(is_nonterminal))
    reward_sums = np.bincount(indices, weights * rewards, len(is_nonterminal))
    is_terminal = (weight_sums > 0) & ~is_nonterminal
    return np.asarray(reward_sums / np.where(is_terminal, weight_sums, np.nan))
