"""Learning curves, and any other history column against the environment steps."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.comparison.metrics import CURVE_POINTS, History, align_curves, get_column
from npgrad.comparison.result import Comparison
from npgrad.comparison.specs import normalize_option_name
from npgrad.comparison.statistics import estimate_interquartile_mean
from npgrad.plots.labels import add_notes, describe_discounts, describe_shared_discount, wrap_text
from npgrad.plots.series import Series, Subjects, load_grids, load_series
from npgrad.plots.style import create_axes, escape_text, get_line_style
from npgrad.plots.sweeps import METRICS, plot_sweeps

MAX_PANELS_PER_ROW = 3
MIN_LOG_SCALE_RATIO = 1000  # the y axis is logarithmic from this ratio of maximum to minimum
REFERENCE_LINE_STYLE = {"color": "0.2", "linewidth": 1}


class Panel(NamedTuple):
    """The history columns on a panel's axes, and its y label. y is multiplied by `scale`."""

    x: str
    y: str
    label: str
    scale: float = 1.0


PANELS = {
    "return": Panel("steps", "recent_return", "return: training average"),
    "seconds": Panel("seconds", "recent_return", "return: training average"),
    "kl": Panel("steps", "kl", "KL of a step: median and range"),
    "backtracks": Panel("steps", "backtracks", "cumulative backtracks"),
    "entropy": Panel("steps", "entropy", "entropy"),
    "explained_variance": Panel("steps", "explained_variance", "critic's explained variance"),
    "angle": Panel("steps", "solver_angle", "angle to the exact direction (°)"),
    "gain_fraction": Panel(
        "steps", "solver_gain_fraction", "% of the exact step's predicted gain", 100
    ),
    "solver": Panel("steps", "seconds_solve", "solver time per update (ms)", 1000),
}
DEFAULT_PANELS = ("return", "seconds", "kl", "backtracks", "entropy", "explained_variance")
DEFAULT_GRID_PANELS = ("return", "kl")
OVERVIEW_PANELS = ("return", "seconds", "kl", "angle", "gain_fraction", "solver")


def plot(subjects: Subjects, panels: str | Iterable[str] | None = None, axes: Any = None) -> Any:
    """Draw the learning curves of runs and comparisons.

    Several runs of one method are drawn as their interquartile mean, with a band for its 95%
    interval. A comparison over a grid is drawn against the grid's options instead.

    Parameters
    ----------
    subjects : Run, Comparison, path, or a list or dict of these
        What to draw. A dict's keys are labels, and a list of runs under one key makes one line.
    panels : str or iterable of str, optional
        By default "return", "seconds", "kl", "backtracks", "entropy" and "explained_variance".
        The others are "angle", "gain_fraction", "solver" and any numeric history column. For a
        grid, any of "return", "steps", "seconds", "solver", "residual", "angle", "gain_fraction"
        and "kl"; by default "return" and "kl". With any other panel, each cell is one curve.
    axes : matplotlib.axes.Axes or an array of them, optional
        Where to draw, one for each panel. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes, or ndarray (panels,) of them
        The axes drawn on.

    Examples
    --------
    >>> import npgrad
    >>> from matplotlib.figure import Figure
    >>> run = npgrad.train("CartPole-v1", steps=2000)
    >>> npgrad.plot(run, "return", Figure().subplots()).get_xlabel()
    'environment steps'
    """
    grids = load_grids(subjects)
    if panels is None:
        panels = DEFAULT_GRID_PANELS if grids else DEFAULT_PANELS
    names = panels.split(",") if isinstance(panels, str) else list(map(str, panels))
    if not names:
        raise InputError("panels is empty; expected at least one name, such as return")
    metric_names = [normalize_option_name(name) for name in names]
    if grids and set(metric_names) <= METRICS.keys():
        return plot_sweeps(grids, metric_names, axes)

    all_series = load_series(subjects)
    selected = [_find_panel(name, all_series) for name in names]
    if owns_figure := axes is None:
        axes = _create_figure(len(selected), all_series)
    elif np.size(axes) != len(selected):
        raise InputError(f"got {np.size(axes)} axes for {len(selected)} panels; pass as many axes")
    for ax, panel in zip(np.ravel(axes), selected, strict=True):
        _draw_panel(ax, panel, all_series)
    np.ravel(axes)[0].legend(frameon=False, fontsize="small")
    options = {
        series.label: [record["options"] for record in series.records] for series in all_series
    }
    notes = [note for series in all_series for note in series.notes] + describe_discounts(options)
    add_notes(np.ravel(axes)[0], notes, owns_figure)
    return axes


def plot_overview(comparison: Comparison) -> Any:
    """Draw the figure of `npgrad compare`: those of OVERVIEW_PANELS that have data."""
    if comparison.cells:
        return plot(comparison)
    histories = [record["history"] for record in comparison.records.values()]
    names = [
        name
        for name in OVERVIEW_PANELS
        if any(np.isfinite(get_column(history, PANELS[name].y)).any() for history in histories)
    ]
    return plot(comparison, names or "return")


def compute_curve(histories: list[History], panel: Panel) -> tuple[Array, Array]:
    """Return x (points,), and the runs' interquartile mean with its interval, (3, points)."""
    if panel.y == "backtracks":
        histories = [history | {panel.y: np.cumsum(history[panel.y])} for history in histories]
    x, values = align_curves(histories, panel.x, panel.y)
    estimates = [estimate_interquartile_mean(column) for column in values.T]
    return x, panel.scale * np.reshape(estimates, (-1, 3)).T


def _compute_kl_range(histories: list[History]) -> tuple[Array, Array]:
    """Return steps (points,), and the median, minimum and maximum KL of the nearest updates.

    A mean would hide the few updates that exceed the limit. Updates without a step are excluded.
    """
    steps, kls = (
        np.concatenate([history[name] for history in histories]) for name in ("steps", "kl")
    )
    grid = max((history["steps"] for history in histories), key=len)
    grid = grid[:: math.ceil(len(grid) / CURVE_POINTS)]
    bin_indices = np.searchsorted((grid[1:] + grid[:-1]) / 2, steps)
    used_bins = np.unique(bin_indices[kls > 0])
    groups = [kls[(bin_indices == index) & (kls > 0)] for index in used_bins]
    statistics = [[np.median(group), group.min(), group.max()] for group in groups]
    return grid[used_bins], np.reshape(statistics, (-1, 3)).T


def _find_panel(name: str, all_series: list[Series]) -> Panel:
    """Return the predefined panel `name`, or else the panel of the history column `name`."""
    columns = {
        column: Panel("steps", column, escape_text(column))
        for series in all_series
        for history in series.histories
        for column, values in history.items()
        if values.ndim == 1 and values.dtype.kind in "biuf"
    }
    available = columns | PANELS
    panel = available.get(name) or available.get(normalize_option_name(name))
    if panel is None:
        raise InputError(
            f"a panel must be one of {', '.join(PANELS)}, or a numeric history column "
            f"({', '.join(sorted(columns.keys() - PANELS.keys()))}); got {name!r}"
        )
    return panel


def _create_figure(panel_count: int, all_series: list[Series]) -> Any:
    row_count = math.ceil(panel_count / MAX_PANELS_PER_ROW)
    column_count = math.ceil(panel_count / row_count)
    size = (4.6 * column_count, 3.8 * row_count) if panel_count > 2 else None
    axes = np.ravel(create_axes(row_count, column_count, size))
    for unused in axes[panel_count:]:
        unused.remove()
    records = [record for series in all_series for record in series.records]
    title = ", ".join(dict.fromkeys(record["env"] for record in records))
    title += describe_shared_discount(record["options"] for record in records)
    run_counts = sorted({len(series.records) for series in all_series})
    if run_counts[-1] > 1:
        runs = f"{run_counts[0]} to {run_counts[-1]}" if len(run_counts) > 1 else run_counts[0]
        title += f": interquartile mean of {runs} runs, 95% band"
    axes[0].figure.suptitle(wrap_text(title, 9 * axes[0].figure.get_figwidth()), fontsize=14)
    return axes[:panel_count] if panel_count > 1 else axes[0]


def _draw_panel(ax: Any, panel: Panel, all_series: list[Series]) -> None:
    for index, series in enumerate(all_series):
        style = get_line_style(index) | {"label": wrap_text(series.label, 44)}
        if panel.y == "kl":
            x, (value, low, high) = _compute_kl_range(series.histories)
        else:
            x, (value, low, high) = compute_curve(series.histories, panel)
        ax.plot(x, value, **style, marker="o" if len(x) and x[0] == x[-1] else "")
        ax.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)

    minimum, maximum = ax.dataLim.intervaly
    if panel.y == "recent_return":
        for target in sorted({series.target for series in all_series if series.target is not None}):
            _draw_level(ax, "target", target)
        _draw_times_to_target(ax, panel.x, all_series)
        _draw_final_returns(ax, all_series)
    elif panel.y == "kl":
        _draw_kl_limits(ax, [history for series in all_series for history in series.histories])
        if any(len(line.get_ydata()) for line in ax.lines):
            ax.set_yscale("log")
    elif panel.y == "explained_variance":
        ax.set_ylim(max(ax.get_ylim()[0], -1), 1.05)  # explained variance has no lower bound
    elif panel == PANELS["solver"]:
        ax.set_ylim(bottom=0)  # so that ratios can be read from the heights
    elif panel != PANELS["angle"] and 0 < MIN_LOG_SCALE_RATIO * minimum < maximum:
        ax.set_yscale("log")
    ax.locator_params(axis="x", nbins=5)
    if panel.x == "steps":
        ax.xaxis.set_major_formatter(lambda x, _: f"{x / 1000:g}k" if x >= 1000 else f"{x:g}")
    ax.set_xlabel("environment steps" if panel.x == "steps" else "seconds")
    ax.set_ylabel(panel.label)


def _draw_times_to_target(ax: Any, unit: str, all_series: list[Series]) -> None:
    """Mark on the target line each method's time to the target, as the tables report it."""
    for index, series in enumerate(all_series):
        time = getattr(series.summary, f"{unit}_to_target", math.inf)
        if math.isfinite(time):
            color = get_line_style(index)["color"]
            ax.plot(time, series.target, "o", color=color, markeredgecolor="white", zorder=3)


def _draw_final_returns(ax: Any, all_series: list[Series]) -> None:
    """Draw each series' final evaluation with its interval, to the right of the curves."""
    start, end = ax.dataLim.intervalx
    spacing = (end - start or end) * min(0.03, 0.15 / len(all_series))
    has_points = False
    for index, series in enumerate(all_series):
        returns = np.array(
            [get_column(history, "final_return")[-1] for history in series.histories]
        )
        value, low, high = estimate_interquartile_mean(returns)
        if math.isfinite(value) and math.isfinite(spacing):
            x, color = end + (index + 1.5) * spacing, get_line_style(index)["color"]
            ax.vlines(x, low, high, color=color)
            ax.plot(x, value, "D", color=color, markersize=5)
            has_points = True
    if has_points:
        ax.plot([], [], "D", color="0.2", markersize=5, label="final return (evaluation)")


def _draw_kl_limits(ax: Any, histories: list[History]) -> None:
    """Draw each distinct δ, as a horizontal line or along its schedule."""
    longest_histories = {}
    for history in sorted(histories, key=lambda history: history["steps"][-1]):
        limits = history["kl_limit"]
        if not np.isnan(limits).all():
            longest_histories[f"{limits[0]:.2g}", bool(np.ptp(limits))] = history
    for (_, is_scheduled), history in longest_histories.items():
        if is_scheduled:
            ax.plot(history["steps"], history["kl_limit"], **REFERENCE_LINE_STYLE)
            end = history["steps"][-1], history["kl_limit"][-1]
            ax.annotate("δ", end, (4, 0), textcoords="offset points")
        else:
            _draw_level(ax, "δ", history["kl_limit"][0])


def _draw_level(ax: Any, name: str, level: float) -> None:
    """Draw a horizontal line at `level`, labeled above its left end."""
    ax.axhline(level, **REFERENCE_LINE_STYLE)
    ax.annotate(
        f"{name} = {level:g}",
        (0, level),
        (4, 4),
        xycoords=ax.get_yaxis_transform(),
        textcoords="offset points",
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1},
    )
