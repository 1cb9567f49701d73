"""Validation of user arrays and environments, and their conversion to the solvers' format."""

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError, require_shape
from npgrad.base.kinds import Integer
from npgrad.base.options import parse_value
from npgrad.base.types import Array
from npgrad.envs.registry import Env, make_env
from npgrad.envs.tabular import TabularEnv, TransitionTable, get_available_actions

PROBABILITY_SUM_ATOL = 1e-5  # admits distributions that were computed in float32
UNAVAILABLE_ACTION_HINT = "mark an unavailable action as False in available="
# Wrappers that do not change transitions or rewards. The caller passes a time limit as `horizon`.
TRANSPARENT_WRAPPERS = {
    "OrderEnforcing",
    "PassiveEnvChecker",
    "TimeLimit",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
}


def validate_array(name: str, values: ArrayLike, shape: tuple[int | None, ...] | None) -> Array:
    """Return a float64 copy of `values`, which must be finite and have `shape`, if given."""
    array = to_real_array(name, values).astype(float)
    require_shape(name, array, array.shape if shape is None else shape)
    if not array.size:
        raise InputError(f"{name} must not be empty, got shape {array.shape}")
    if len(non_finite := array[~np.isfinite(array)]):
        hint = f"; {UNAVAILABLE_ACTION_HINT}" if name == "rewards" else ""
        raise InputError(f"{name} must be finite, got {non_finite[0]}{hint}")
    return array


def validate_probabilities(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """Return `values`, which must be distributions along the last axis, renormalized in float64."""
    probabilities = validate_array(name, values, shape)
    if probabilities.min() < 0:
        raise InputError(f"{name} must be non-negative, got {probabilities.min():g}")
    totals = probabilities.sum(axis=-1, keepdims=True)
    if len(invalid := np.argwhere(np.abs(totals - 1) > PROBABILITY_SUM_ATOL)):
        location = f" at {invalid[0, :-1].tolist()}" if probabilities.ndim > 1 else ""
        raise InputError(f"{name} must sum to 1, got {totals[tuple(invalid[0])]:g}{location}")
    normalized: Array = probabilities / totals
    return normalized


def validate_env_sizes(num_envs: int, max_episode_steps: int | None) -> tuple[int, int | None]:
    """Return `num_envs` and `max_episode_steps` as positive integers; the latter may be None."""
    if max_episode_steps is not None:
        max_episode_steps = parse_value("max_episode_steps", Integer(1), max_episode_steps)
    return parse_value("num_envs", Integer(1), num_envs), max_episode_steps


def _parse_action_mask(available: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    """Return `available` as a new boolean array (S, A), which is all True for None."""
    mask = np.ones(shape) if available is None else to_real_array("available", available)
    if mask.shape != shape:
        raise InputError(f"available has shape {mask.shape}, expected (states, actions) = {shape}")
    if len(invalid := mask[~np.isin(mask, (0, 1))]):
        raise InputError(f"available must contain only 1 or True and 0 or False, got {invalid[0]}")
    return mask.astype(bool)


def validate_available(available: ArrayLike | None, outcomes: TransitionTable) -> Array:
    """Return the action mask (S, A). Only terminal or unreachable states may have no action.

    A policy needs an action in every state, so each of those states gets action 0.
    """
    mask = _parse_action_mask(available, outcomes.probability.shape[:2])
    is_possible = outcomes.probability > 0
    continues = is_possible & ~outcomes.terminated
    changes_state = continues & (outcomes.next_state != np.arange(len(mask))[:, None, None])
    is_terminal = ~(changes_state | (is_possible & (outcomes.reward != 0))).any(axis=(1, 2))
    # A toy-text table terminates on the transition into a terminal state, which is never entered.
    is_entered = outcomes.start > 0
    is_entered[outcomes.next_state[continues & mask[..., None]]] = True
    has_no_action = ~mask.any(axis=1)
    if len(invalid := np.flatnonzero(has_no_action & is_entered & ~is_terminal)):
        raise InputError(
            f"state {invalid[0]} has no available action, but is not terminal; give it an action, "
            "or ends=1 and no rewards"
        )
    mask[has_no_action, 0] = True
    return mask


def build_outcomes(
    transitions: ArrayLike,
    rewards: ArrayLike,
    start: ArrayLike,
    ends: ArrayLike | None,
    available: ArrayLike | None,
) -> TransitionTable:
    """Return the sparse table for `transitions` (S, A, S), `rewards`, `start` and `ends` (S, A)."""
    transitions = validate_array("transitions", transitions, None)
    if transitions.ndim != 3 or len(transitions) != transitions.shape[2]:
        raise InputError(
            f"transitions has shape {transitions.shape}, expected (states, actions, next states); "
            "for (actions, states, next states), pass np.swapaxes(transitions, 0, 1)"
        )
    num_states, shape = len(transitions), transitions.shape[:2]
    ends = validate_array("ends", np.zeros(shape) if ends is None else ends, None)
    if ends.shape != shape:
        raise InputError(f"ends has shape {ends.shape}, expected (states, actions) = {shape}")
    probabilities = np.dstack([transitions, ends])  # termination is the outcome with index S
    mask = _parse_action_mask(available, shape)
    is_empty = ~probabilities.any(axis=2)
    if len(missing := np.argwhere(is_empty & mask)):
        raise InputError(
            f"transitions and ends are all 0 for (state, action) = {tuple(missing[0].tolist())}; "
            f"{UNAVAILABLE_ACTION_HINT}, and give a terminal state ends=1"
        )
    rewards = _broadcast_rewards(rewards, probabilities, mask)
    probabilities[is_empty, -1] = 1
    probabilities = validate_probabilities(
        "transitions and ends", probabilities, probabilities.shape
    )
    # Store only the outcomes with nonzero probability, padded to the same number for each action.
    max_outcomes = (probabilities > 0).sum(axis=2).max()
    indices = np.argsort(probabilities == 0, kind="stable")[..., :max_outcomes]
    terminated = indices == num_states
    return TransitionTable(
        np.take_along_axis(probabilities, indices, axis=2),
        np.where(terminated, np.arange(num_states)[:, None, None], indices),
        np.take_along_axis(rewards, indices, axis=2),
        terminated,
        validate_probabilities("start", start, (num_states,)),
    )


def _broadcast_rewards(rewards: ArrayLike, probabilities: Array, available: Array) -> Array:
    """Return the reward of each outcome, with the shape (S, A, S + 1) of `probabilities`."""
    rewards = to_real_array("rewards", rewards).astype(float)
    if rewards.shape[:2] == available.shape:  # −∞ and NaN are common ways to write "unavailable"
        rewards[~available] = np.nan_to_num(rewards[~available], posinf=0, neginf=0)
    rewards = validate_array("rewards", rewards, None)
    if rewards.shape == available.shape:
        return np.broadcast_to(rewards[..., None], probabilities.shape)
    if rewards.shape == (*available.shape, len(available)) and not probabilities[..., -1].any():
        return np.pad(rewards, [(0, 0), (0, 0), (0, 1)])
    if rewards.shape != probabilities.shape:
        raise InputError(
            f"rewards has shape {rewards.shape}, expected (states, actions) = {available.shape} or "
            "(states, actions, next states); with ends, the latter needs one more column for them"
        )
    return rewards


def read_env_tables(env: Env | str, action_mask: bool) -> tuple[TransitionTable, Array | None]:
    """Return the outcomes of a toy-text environment or id, and if `action_mask` its mask (S, A)."""
    if isinstance(env, str):
        env = make_env(env, {})
    outcomes = _read_env_outcomes(env)
    if not action_mask:
        return outcomes, None
    available = env.available if isinstance(env, TabularEnv) else get_available_actions(env)
    if available is None:
        raise InputError(
            f"action_mask=True, but {env.unwrapped} has no method action_mask(state), as Taxi has"
        )
    return outcomes, available


def _read_env_outcomes(env: Env) -> TransitionTable:
    if isinstance(env, TabularEnv):
        return env.outcomes
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"env must be a toy-text Env or its id, got {env!r}")
    layer = env
    while isinstance(layer, gymnasium.Wrapper):
        name, module = type(layer).__name__, type(layer).__module__
        if not (name in TRANSPARENT_WRAPPERS and module.startswith("gymnasium")):
            raise InputError(
                f"env has the wrapper {name}, which its transition table does not include; "
                "pass env.unwrapped for the problem without it"
            )
        layer = layer.env
    return TransitionTable.from_env(env)
