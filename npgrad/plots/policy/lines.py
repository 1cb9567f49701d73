"""Line plots: the policy and its values over one coordinate, and the episodes over time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npgrad.base.types import Array
from npgrad.estimation.rollout import Rollout
from npgrad.plots.style import COLORS, escape_text, get_line_style
from npgrad.policy_view.view import PolicyView

Panel = Callable[[Any], None]  # draws on the Axes that it receives
MAX_LINES_PER_PANEL = 7
MAX_ACTION_ENTRIES = 6  # each entry gets a panel


def build_line_panels(view: PolicyView) -> list[Panel]:
    """Return a panel for each action entry and one for the values, for a view with one axis."""
    entry_indices = range(min(len(view.action_entries), MAX_ACTION_ENTRIES))
    panels: list[Panel] = [partial(_draw_policy, view, index) for index in entry_indices]
    return [*panels, partial(_draw_values, view)] if view.value_functions else panels


def build_episode_panels(view: PolicyView) -> list[Panel]:
    """Return the panels of the first episode's observations and actions, and of all rewards."""
    assert view.episodes is not None
    draw_functions = _draw_observations, _draw_actions, _draw_rewards
    return [partial(draw, view, view.episodes) for draw in draw_functions]


def split_episodes(rollout: Rollout) -> list[Array]:
    """Return the row indices of each episode in `rollout`."""
    return np.split(np.arange(len(rollout)), rollout.ends.nonzero()[0][:-1] + 1)


def format_value_label(view: PolicyView) -> str:
    """Return the label of an axis or a color bar that shows values."""
    return f"value at γ = {view.gamma:g}"


def _draw_policy(view: PolicyView, entry_index: int, ax: Any) -> None:
    (axis,) = view.plane.axes
    y_label, is_discrete = list(view.action_entries.items())[entry_index]
    if view.probabilities is None:
        actions = view.mask_undrawn(view.actions[:, entry_index])
        ax.plot(axis.ticks, actions, label="learned", **_get_series_style(view, 0))
        ax.locator_params(axis="y", integer=is_discrete)
    else:
        pi = view.mask_undrawn(view.probabilities.T)
        actions = view.first_action + np.arange(len(pi))
        if axis.is_discrete or view.is_visited_sample or len(pi) > MAX_LINES_PER_PANEL:
            mesh = ax.pcolormesh(axis.ticks, actions, pi, cmap="Blues", vmin=0, vmax=1)
            ax.figure.colorbar(mesh, ax=ax, label="probability")
            ax.locator_params(axis="y", integer=True)
            ax.grid(False)
        else:
            y_label = "probability"
            for index, action in enumerate(actions):
                ax.plot(axis.ticks, pi[index], label=f"action {action}", **get_line_style(index))
    if view.optimal_actions is not None:
        optimal_actions = view.mask_undrawn(view.optimal_actions[:, entry_index])
        marker_size = min(8, 2 + 200 / len(axis.ticks))
        ax.plot(axis.ticks, optimal_actions, ".", color=COLORS[1], ms=marker_size, label="optimal")
    ax.set(title="Policy", xlabel=escape_text(axis.name), ylabel=escape_text(y_label))
    ax.locator_params(axis="x", integer=axis.is_discrete)
    if ax.lines:
        ax.legend()


def _draw_values(view: PolicyView, ax: Any) -> None:
    (axis,) = view.plane.axes
    for index, (label, values) in enumerate(view.value_functions.items()):
        style = _get_series_style(view, index)
        if axis.is_discrete:
            style.update(marker="ox+"[index], ms=min(8, 2.5 + 200 / len(values)))
        ax.plot(axis.ticks, view.mask_undrawn(values), label=label, **style)
    ax.set(title="Values", xlabel=escape_text(axis.name), ylabel=format_value_label(view))
    ax.legend()


def _get_series_style(view: PolicyView, index: int) -> dict[str, Any]:
    """Return the style of series `index`: markers only, if values between points are undefined."""
    is_scatter = view.is_visited_sample or view.plane.axes[0].is_discrete
    return get_line_style(index) | ({"marker": "o", "linestyle": ""} if is_scatter else {})


def _draw_observations(view: PolicyView, rollout: Rollout, ax: Any) -> None:
    obs = rollout.obs[split_episodes(rollout)[0]]
    if view.plane.has_explicit_shape:
        names = [axis.name for axis in view.plane.axes]
        series = dict(zip(names, view.plane.get_positions(obs).T, strict=True))
    else:
        coordinates = view.coordinates[:MAX_LINES_PER_PANEL]
        series = {coordinate.name: coordinate.read(obs) for coordinate in coordinates}
    title = "Observations in the first episode"
    if len(view.coordinates) > MAX_LINES_PER_PANEL:
        title += f" ({MAX_LINES_PER_PANEL} of {len(view.coordinates)})"
    _draw_time_series(ax, title, series)


def _draw_actions(view: PolicyView, rollout: Rollout, ax: Any) -> None:
    assert view.episode_actions is not None
    actions = view.episode_actions[split_episodes(rollout)[0]].T[:MAX_ACTION_ENTRIES]
    series = dict(zip(view.action_entries, actions, strict=False))
    is_discrete = all(view.action_entries.values())
    _draw_time_series(ax, "Actions in the first episode", series, is_step_plot=is_discrete)
    ax.locator_params(axis="y", integer=is_discrete, min_n_ticks=1)


def _draw_rewards(view: PolicyView, rollout: Rollout, ax: Any) -> None:
    episode_rewards = [rollout.rewards[rows] for rows in split_episodes(rollout)]
    series = {
        f"episode {number}, return {rewards.sum():.4g}": rewards.cumsum()
        for number, rewards in enumerate(episode_rewards, 1)
    }
    _draw_time_series(ax, "Cumulative reward", series)


def _draw_time_series(
    ax: Any, title: str, series: dict[str, Array], is_step_plot: bool = False
) -> None:
    for index, (label, values) in enumerate(list(series.items())[:MAX_LINES_PER_PANEL]):
        style = get_line_style(index) | {
            "linewidth": 1.5,
            "marker": "o" if len(values) < 20 else "",
        }
        if is_step_plot:
            style |= {"drawstyle": "steps-mid", "linestyle": "-"}
        ax.plot(values, label=escape_text(label), **style)
    ax.set(title=title, xlabel="step")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if len(series) > 1:
        ax.legend(fontsize=9, ncols=2 if len(series) > 3 else 1)
