"""Heat maps of the policy and its values over two axes, with arrows on a grid world's map."""

from functools import partial
from typing import Any

import numpy as np

from npgrad.base.types import Array
from npgrad.plots.policy.lines import MAX_ACTION_ENTRIES, Panel, format_value_label, split_episodes
from npgrad.plots.style import COLORS, escape_text, import_pyplot
from npgrad.policy_view.view import PolicyView

PALETTE = ("#56B4E9", "#F0E442", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#D55E00", "#999999")
MIN_ARROW_PROBABILITY = 0.05


def build_heat_map_panels(view: PolicyView) -> list[Panel]:
    """Return the panels of a view with two axes. Arrows, if any, replace the action panels."""
    entry_indices = range(min(len(view.action_entries), MAX_ACTION_ENTRIES))
    has_arrows = view.action_directions is not None
    panels: list[Panel] = []
    if not (has_arrows and view.value_functions):
        draw = partial(_draw_action_map, view, "The deterministic", view.actions)
        panels += [partial(draw, index) for index in entry_indices]
    panels += [partial(_draw_value_map, view, *item) for item in view.value_functions.items()]
    if not has_arrows and view.optimal_actions is not None:
        draw = partial(_draw_action_map, view, "The optimal", view.optimal_actions)
        panels += [partial(draw, index) for index in entry_indices]
    return panels


def _draw_action_map(
    view: PolicyView, title_prefix: str, actions: Array, entry_index: int, ax: Any
) -> None:
    name, is_discrete = list(view.action_entries.items())[entry_index]
    ax.set_title(escape_text(f"{title_prefix} {name}"))
    # The learned and the optimal action share a scale, so that one color means one action.
    policies = [x for x in (view.actions, view.optimal_actions) if x is not None]
    low, high = _compute_color_limits(view, [x[:, entry_index] for x in policies])
    style: dict[str, Any] = {"cmap": "coolwarm", "vmin": low, "vmax": high}
    is_categorical = is_discrete and high - low < len(PALETTE)
    if is_categorical:
        colormap = import_pyplot().cm.colors.ListedColormap(PALETTE[: int(high - low) + 1])
        style = {"cmap": colormap, "vmin": low - 0.5, "vmax": high + 0.5}
    mesh = _draw_heat_map(view, ax, actions[:, entry_index], actions is view.actions, **style)
    _add_colorbar(ax, mesh, ticks=np.arange(low, high + 1) if is_categorical else None)
    if view.action_directions is not None:
        _draw_arrows(view, ax, view.probabilities)


def _draw_value_map(view: PolicyView, title: str, values: Array, ax: Any) -> None:
    low, high = _compute_color_limits(view, list(view.value_functions.values()))
    is_critic = values is view.values
    mesh = _draw_heat_map(view, ax, values, is_critic, cmap="summer", vmin=low, vmax=high)
    _add_colorbar(ax, mesh, label=format_value_label(view))
    if view.action_directions is not None and view.probabilities is not None:
        pi = view.probabilities
        if values is view.optimal_values:
            pi = np.eye(pi.shape[1])[np.ravel(np.asarray(view.optimal_actions))]
            title += " and policy"
        elif is_critic:
            title += ", and the policy"
        _draw_arrows(view, ax, pi)
    ax.set_title(title)


def _compute_color_limits(view: PolicyView, arrays: list[Array]) -> tuple[float, float]:
    """Return the minimum and maximum of `arrays`, each (N,), over the drawn points."""
    values = np.ma.masked_invalid(view.mask_undrawn(np.array(arrays)))
    return (float(values.min()), float(values.max())) if values.count() else (0, 1)


def _add_colorbar(ax: Any, mesh: Any, **options: Any) -> None:
    ax.figure.colorbar(mesh, cax=ax.inset_axes([1.03, 0, 0.04, 1]), **options)


def _draw_heat_map(
    view: PolicyView, ax: Any, values: Array, show_trajectories: bool, **style: Any
) -> Any:
    """Draw `values` (N,) and return the mesh. On a map the first axis is vertical, row 0 on top."""
    grid_values = view.mask_undrawn(values).reshape(view.plane.shape)
    xy_order = slice(None, None, -1 if view.is_map else 1)
    x, y = view.plane.axes[xy_order]
    grid_values = grid_values if view.is_map else grid_values.T
    mesh = ax.pcolormesh(x.ticks, y.ticks, grid_values, rasterized=True, **style)
    if show_trajectories and view.episodes is not None:
        for rows in split_episodes(view.episodes):
            trajectory = view.plane.get_positions(view.episodes.obs[rows])
            if view.is_map:
                final_position = view.plane.get_positions(view.episodes.next_obs[rows[-1:]])
                trajectory = np.vstack([trajectory, final_position])
            ax.plot(*trajectory.T[xy_order], color="black", linewidth=1, alpha=0.5)
            ax.plot(*trajectory[0, xy_order], "o", color="white", mec="black", ms=6)
    if view.terminal_rewards is not None:
        _draw_terminal_cells(view, ax, view.terminal_rewards)
    ax.set(xlabel=escape_text(x.name), ylabel=escape_text(y.name))
    for name, axis in (("x", x), ("y", y)):
        ax.locator_params(axis=name, integer=axis.is_discrete, nbins=6)
    ax.grid(False)
    if view.is_map:
        ax.invert_yaxis()
        ax.set_aspect("equal")
    return mesh


def _draw_terminal_cells(view: PolicyView, ax: Any, terminal_rewards: Array) -> None:
    """Label each terminal cell with its reward: blue for the maximum, gray if all are equal."""
    is_terminal = np.isfinite(terminal_rewards)
    rows, columns = _compute_point_positions(view)[:, is_terminal]
    rewards = terminal_rewards[is_terminal]
    font = {"color": "white", "size": min(11, 100 / max(view.plane.shape)), "weight": "bold"}
    for x, y, reward in zip(columns, rows, rewards, strict=True):
        color = COLORS[0] if np.isclose(reward, rewards.max()) else "0.1"
        color = "0.45" if np.allclose(rewards, reward) else color
        ax.add_patch(
            import_pyplot().Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=color, zorder=2.5)
        )
        ax.text(x, y, f"{reward:+.3g}" if reward else "0", ha="center", va="center", **font)


def _draw_arrows(view: PolicyView, ax: Any, pi: Any) -> None:
    """Draw each action as an arrow whose length is proportional to its probability in `pi`."""
    y, x = _compute_point_positions(view)
    style = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.06}
    style |= {"zorder": 3, "headlength": 4, "headaxislength": 3.6}
    for (dy, dx), probabilities in zip(np.asarray(view.action_directions), pi.T, strict=True):
        has_arrow = view.is_drawn & (probabilities > MIN_ARROW_PROBABILITY)
        lengths = 0.45 * probabilities[has_arrow]
        ax.quiver(x[has_arrow], y[has_arrow], dx * lengths, dy * lengths, **style)


def _compute_point_positions(view: PolicyView) -> Array:
    """Return each grid point's position along the two axes, (2, N)."""
    ticks = (axis.ticks for axis in view.plane.axes)
    return np.reshape(np.meshgrid(*ticks, indexing="ij"), (2, -1))
