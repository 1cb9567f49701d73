"""A run's policy and values at the points of a grid, with a few evaluation episodes."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from npgrad.base.errors import InputError
from npgrad.base.kinds import Integer
from npgrad.base.options import parse_value
from npgrad.base.types import Array, Features
from npgrad.envs.actions import decode_action_entries
from npgrad.envs.collector import Collector
from npgrad.envs.env_factory import EnvSource
from npgrad.envs.observations import Coordinate, Encoder, iterate_leaves
from npgrad.envs.registry import is_registered
from npgrad.estimation.critic import MAX_GAMMA
from npgrad.estimation.rollout import Rollout
from npgrad.exact.mdp import TabularMDP
from npgrad.exact.regulator import RegulatorEnv
from npgrad.nn.one_hot import join_rows
from npgrad.policy_view.coordinates import (
    parse_features,
    rename_coordinates,
    select_predictive_features,
)
from npgrad.policy_view.grid_maps import (
    compute_terminal_rewards,
    estimate_action_directions,
    estimate_terminal_rewards,
    find_reachable_states,
)
from npgrad.policy_view.plane import (
    Plane,
    build_map_plane,
    build_uniform_axis,
    build_visited_axis,
    generate_point_observations,
    select_point_observations,
)
from npgrad.training.evaluate import create_run_collector
from npgrad.training.run import Run
from npgrad.training.state_values import compute_state_values

MAX_EPISODE_STEPS = 1000
# The size of the rollout that samples visited states.
MIN_ROLLOUT_STEPS, MAX_ROLLOUT_STEPS = 500, 10_000
MAX_ROLLOUT_ENTRIES = 20_000_000  # steps × observation coordinates; bounds the rollout's memory
RANDOM_POLICY_STEPS = 2000  # this rollout finds a map's cells and the actions' directions


@dataclass(frozen=True)
class PolicyView:
    """Arrays over the N points of a `plane`. An unavailable field is None.

    coordinates: all coordinates of an observation, including those without an axis.
    obs: the observation at each point.
    is_visited_sample: whether `obs` are visited observations. The arrays then hold NaN at each
        point without one.
    is_drawn: a mask (N,) that excludes the points known to be terminal or unreachable.
    probabilities: π (N, A), for Discrete actions, which are numbered from `first_action`.
    actions, optimal_actions: the k entries of the deterministic and the optimal action, (N, k).
    action_entries: for the name of each of those entries, whether it is discrete.
    values, exact_values, optimal_values: the critic's V, this policy's exact V and the optimal V.
    gamma: the discount of those values. Values that solve a linear system use at most MAX_GAMMA.
    episodes: the evaluation episodes. `episode_actions` (steps, k) are their decoded actions.
    action_directions: on a map, each action's (row, column) direction, (A, 2).
    terminal_rewards: on a map, the reward for entering each terminal cell, or else NaN, (N,).
    """

    plane: Plane
    coordinates: list[Coordinate]
    obs: Any
    is_visited_sample: bool
    is_drawn: Array
    probabilities: Array | None
    actions: Array
    action_entries: dict[str, bool]
    values: Array | None
    gamma: float
    first_action: int
    episodes: Rollout | None = None
    episode_actions: Array | None = None
    action_directions: Array | None = None
    terminal_rewards: Array | None = None
    exact_values: Array | None = None
    optimal_values: Array | None = None
    optimal_actions: Array | None = None

    @property
    def is_map(self) -> bool:
        """Whether the plane is the map of a grid world, whose first axis is its rows."""
        return self.plane.has_explicit_shape or self.action_directions is not None

    @property
    def value_functions(self) -> dict[str, Array]:
        """The available value functions (N,), by label."""
        values_by_label = {
            "The critic's V": self.values,
            "The policy's exact V": self.exact_values,
            "The optimal V": self.optimal_values,
        }
        return {label: values for label, values in values_by_label.items() if values is not None}

    def mask_undrawn(self, values: Array) -> Array:
        """Return `values` (…, N) with NaN at the points that `is_drawn` excludes."""
        return np.where(self.is_drawn, values, np.nan)


def build_policy_view(
    run: Run,
    env: EnvSource | None = None,
    shape: Any = None,
    features: Any = None,
    names: Any = None,
    episodes: int = 1,
    seed: int = 0,
) -> PolicyView:
    """Return the view of `run`. The parameters are those of `plot_policy`."""
    episodes = parse_value("episodes", Integer(1, 100), episodes)
    coordinates = rename_coordinates(Encoder(run.observation_space).coordinates(), names)
    selected = None if features is None else parse_features(coordinates, features)
    if env is None and (run.dynamics == "given" or not is_registered(run.env)):
        return _evaluate_on_grid(run, coordinates, selected, shape, run.observation_sample, None)

    with closing(
        create_run_collector(run, env, seed, batched=False, episode_cap=MAX_EPISODE_STEPS)
    ) as collector:
        evaluation = collector.collect(run.policy, run.theta, None, episodes, run.needs_sampling)
        rollouts = [evaluation, _collect_on_policy(run, collector, len(coordinates))]
        is_finite = all(coordinate.is_one_hot for coordinate in coordinates)
        if is_finite:
            rollouts.append(_collect_random(run, collector))
        visited_obs = join_rows([rollout.obs for rollout in rollouts])
        sub_env = getattr(collector.env, "envs", [collector.env])[0]
        mdp = _extract_mdp(run, sub_env, visited_obs)
        shape = shape or _get_map_shape(run, sub_env.unwrapped)
        view = _evaluate_on_grid(run, coordinates, selected, shape, visited_obs, mdp)
        episode_actions = decode_action_entries(evaluation.actions, run.action_space)
        view = replace(view, episodes=evaluation, episode_actions=episode_actions)
        if view.plane.is_discrete_grid and view.probabilities is not None:
            random_rollout = rollouts[-1] if is_finite else _collect_random(run, collector)
            action_count = view.probabilities.shape[1]
            directions = estimate_action_directions(view.plane, random_rollout, action_count)
            view = replace(view, action_directions=directions)
        if view.is_map:
            view = replace(view, terminal_rewards=estimate_terminal_rewards(view.plane, rollouts))
        return _add_exact_solution(view, sub_env, mdp)


def _collect_on_policy(run: Run, collector: Collector, coordinate_count: int) -> Rollout:
    """Return a rollout of stochastic actions that costs about a tenth of the run's steps."""
    steps = min(max(run.steps // 10, MIN_ROLLOUT_STEPS), MAX_ROLLOUT_STEPS)
    steps = min(steps, MAX_ROLLOUT_ENTRIES // coordinate_count)
    return collector.collect(run.policy, run.theta, steps)


def _collect_random(run: Run, collector: Collector) -> Rollout:
    return collector.collect(run.policy, 0 * run.theta, RANDOM_POLICY_STEPS)


def _can_generate_observations(
    run: Run, coordinates: list[Coordinate], mdp: TabularMDP | None
) -> bool:
    """Return whether generated observations can be drawn without showing impossible states.

    A generated observation has no action mask, and several coordinates may be jointly impossible,
    as cos = sin = 1 is.
    """
    if run.options["action_mask"] or len(coordinates) > 1:
        return False
    if coordinates[
        0
    ].is_one_hot:  # a transition table or a tabular critic lists the reachable states
        return mdp is not None or run.options.get("critic") == "table"
    return all(
        np.dtype(leaf.dtype).kind == "f" for _, leaf in iterate_leaves(run.observation_space)
    )


def _evaluate_on_grid(
    run: Run,
    coordinates: list[Coordinate],
    selected: list[Coordinate] | None,
    shape: Any,
    visited_obs: Features | None,
    mdp: TabularMDP | None,
) -> PolicyView:
    """Return the policy and its critic over the `selected` coordinates, or the most predictive."""
    map_plane = None if shape is None else build_map_plane(run, coordinates, shape)
    if _can_generate_observations(run, coordinates, mdp):
        axis = build_uniform_axis(run, coordinates[0], visited_obs)
        plane = map_plane or Plane([axis], coordinates)
        obs, has_obs = generate_point_observations(run, plane), np.ones(plane.size, bool)
    elif visited_obs is None:
        required = "states and legal actions" if run.options["action_mask"] else "states"
        raise InputError(
            f"env is required: the run stores no sample of visited observations, and only "
            f"{run.env} determines the possible {required}; pass it again as env "
            "(--env module:Name on the command line)"
        )
    else:
        if selected is None and len(coordinates) > 2:
            selected = select_predictive_features(run, coordinates, visited_obs)
        selected = selected or coordinates
        axes = [build_visited_axis(coordinate, visited_obs) for coordinate in selected]
        plane = map_plane or Plane(axes, selected)
        candidate_obs = mdp.features if mdp else visited_obs
        obs, has_obs = select_point_observations(plane, coordinates, candidate_obs)

    def mask_missing(array: Array) -> Array:
        return np.where(has_obs, array.T, np.nan).T

    probabilities = values = None
    if isinstance(run.action_space, Discrete):
        probabilities = mask_missing(run.policy.probabilities(run.theta, obs))
    with suppress(InputError):  # the run has no critic that estimates state values
        values = mask_missing(
            compute_state_values(run.policy, run.theta, run.state, run.options, obs)
        )
    gamma = run.options.get("gamma", 1)
    is_gamma_clipped = values is None or run.options.get("critic") in ("linear", "table")
    return PolicyView(
        plane,
        coordinates,
        obs,
        is_visited_sample=len(coordinates) > 1 or not has_obs.all(),
        is_drawn=has_obs if values is None else np.isfinite(values),
        probabilities=probabilities,
        actions=mask_missing(
            decode_action_entries(run.policy.mode(run.theta, obs), run.action_space)
        ),
        action_entries=_list_action_entries(run),
        values=values,
        gamma=min(gamma, MAX_GAMMA) if is_gamma_clipped else gamma,
        first_action=int(run.action_space.start) if isinstance(run.action_space, Discrete) else 0,
    )


def _list_action_entries(run: Run) -> dict[str, bool]:
    """Return, for the name of each entry of an action, whether the entry is discrete."""
    entries = {}
    for path, space in iterate_leaves(run.action_space):
        name, count = "action" + "".join(f"[{key}]" for key in path), math.prod(space.shape or ())
        for index in range(count):
            entries[f"{name}[{index}]" if count > 1 else name] = not isinstance(space, Box)
    return entries


def _extract_mdp(run: Run, env: Any, visited_obs: Any) -> TabularMDP | None:
    """Return the MDP of `env`, if it has a transition table that matches the spaces and masks."""
    if not (isinstance(run.observation_space, Discrete) and isinstance(run.action_space, Discrete)):
        return None
    gamma, is_masked = min(run.options.get("gamma", 1), MAX_GAMMA), run.options["action_mask"]
    try:
        mdp = TabularMDP.from_env(env, gamma, action_mask=is_masked)
    except InputError:
        return None
    if (mdp.states, mdp.actions) != (run.observation_space.n, run.action_space.n):
        return None
    if is_masked:
        table_masks = mdp.available[visited_obs.features.indices]
        return mdp if np.array_equal(table_masks, visited_obs.mask) else None
    return mdp


def _get_map_shape(run: Run, env: Any) -> tuple[int, ...] | None:
    """Return the map's shape from `env.shape` or `env.desc`, as Gymnasium's toy_text stores it."""
    if isinstance(run.observation_space, Discrete):
        for shape in (getattr(env, "shape", None), np.shape(getattr(env, "desc", ()))):
            is_pair = isinstance(shape, tuple) and len(shape) == 2
            if is_pair and math.prod(shape or ()) == run.observation_space.n:
                return shape
    return None


def _add_exact_solution(view: PolicyView, env: Any, mdp: TabularMDP | None) -> PolicyView:
    """Return `view` with the exact and optimal results of a regulator or a tabular MDP."""
    if isinstance(env, RegulatorEnv):
        optimal_actions = env.problem.policy.mode(env.problem.optimal_theta(), view.obs)
        return replace(view, optimal_actions=optimal_actions)
    if mdp and view.probabilities is not None:
        view = replace(view, is_drawn=find_reachable_states(mdp.outcomes))
        if view.is_map:
            view = replace(view, terminal_rewards=compute_terminal_rewards(mdp.outcomes))
        with suppress(InputError):  # the Bellman equations cannot be solved
            optimal_probabilities = mdp.optimal_probabilities()
            return replace(
                view,
                exact_values=mdp.values(np.asarray(view.probabilities)),
                optimal_values=mdp.values(optimal_probabilities),
                optimal_actions=optimal_probabilities.argmax(axis=1)[:, None],
            )
    return view
