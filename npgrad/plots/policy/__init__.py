"""The figure of a trained policy, its values and a few episodes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from npgrad.base.types import StrPath
from npgrad.envs.env_factory import EnvSource
from npgrad.estimation.critic import MAX_GAMMA
from npgrad.plots.labels import describe_algorithm, wrap_text
from npgrad.plots.policy.heat_maps import build_heat_map_panels
from npgrad.plots.policy.lines import MAX_ACTION_ENTRIES, build_episode_panels, build_line_panels
from npgrad.plots.style import apply_style, import_pyplot
from npgrad.policy_view.view import PolicyView, build_policy_view
from npgrad.training.run import Run, load

MAX_PANELS_PER_ROW = 4


def plot_policy(
    run: Run | StrPath,
    env: EnvSource | None = None,
    *,
    shape: Any = None,
    features: Any = None,
    names: str | Sequence[str] | None = None,
    episodes: int = 3,
    seed: int = 0,
) -> Any:
    """Draw a trained policy, its values and a few episodes.

    Each of an action's first six entries gets a panel. An observation with several entries is
    drawn only at visited states, since other combinations of the entries may be impossible.

    Parameters
    ----------
    run : Run or path
        The run, or the directory in which it is saved.
    env : environment, optional
        As in `evaluate`. If a custom environment is not passed again, no episodes are drawn, and
        the states are `run.observation_sample`. InputError is raised if the figure needs visited
        states and the run has no such sample.
    shape : (int, int), optional
        (rows, columns), if a Discrete observation indexes the cells of a map row by row.
    features : optional
        The one or two entries of an observation to use as axes, by index or name. The default is
        the two that best predict the policy's outputs.
    names : list of str, optional
        A name for each entry of an observation.
    episodes : int
        The number of episodes to draw, from 1 to 100.
    seed : int
        The seed of those episodes.

    Returns
    -------
    ndarray (panels,) of matplotlib.axes.Axes
        The axes of a new figure.
    """
    run = run if isinstance(run, Run) else load(run)
    import_pyplot()  # report a missing matplotlib before collecting any episodes
    view = build_policy_view(run, env, shape, features, names, episodes, seed)
    panels = build_line_panels(view) if len(view.plane.axes) == 1 else build_heat_map_panels(view)
    width = math.ceil(len(panels) / math.ceil(len(panels) / MAX_PANELS_PER_ROW))
    rows = [panels[start : start + width] for start in range(0, len(panels), width)]
    column_counts, heights = [width] * len(rows), [4.5] * len(rows)
    if view.episodes is not None:
        rows.append(build_episode_panels(view))
        column_counts.append(len(rows[-1]))
        heights.append(3)
    title = f"{describe_algorithm(run.options['algo'])} on {run.env} after {run.steps:,} steps"
    axes = []
    with apply_style():
        figure = import_pyplot().figure(figsize=(15, 1.1 + sum(heights)), layout="constrained")
        figure.suptitle(wrap_text("\n".join([title, *_generate_notes(view)]), 130), fontsize=14)
        # Nested grids keep `ax.figure` a Figure. A SubFigure would have no `savefig`.
        row_specs = figure.add_gridspec(len(rows), height_ratios=heights, hspace=0.06)
        for row_spec, row, column_count in zip(row_specs, rows, column_counts, strict=True):
            column_specs = row_spec.subgridspec(1, column_count, wspace=0.08)
            for column, draw_panel in enumerate(row):
                axes.append(figure.add_subplot(column_specs[column]))
                draw_panel(axes[-1])
    return np.array(axes)


def _generate_notes(view: PolicyView) -> Iterator[str]:
    """Yield the lines under the title, which say which states and actions are drawn."""
    if view.is_visited_sample:
        source = "the last training batch" if view.episodes is None else "new rollouts"
        yield f"Each point shows one state visited in {source}, and is blank if there is none."
        if len(view.coordinates) > len(view.plane.coordinates):
            yield "Entries without an axis vary between points."
    if view.terminal_rewards is not None and np.isfinite(view.terminal_rewards).any():
        yield "A cell with a number is terminal, and the number is the reward for entering it."
    if view.exact_values is not None and view.gamma > MAX_GAMMA:
        yield f"The exact and the optimal V are solved at γ = {MAX_GAMMA}."
    if (entry_count := len(view.action_entries)) > MAX_ACTION_ENTRIES:
        yield f"An action has {entry_count} entries, and the first {MAX_ACTION_ENTRIES} are drawn."
