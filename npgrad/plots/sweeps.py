"""The results of a grid: lines along one option, and heat maps over two."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.comparison.findings import format_number
from npgrad.comparison.result import (
    Comparison,
    create_display_names,
    get_grid_point,
    summarize_comparison,
)
from npgrad.plots.labels import (
    add_notes,
    describe_discounts,
    describe_name,
    describe_omitted_settings,
    describe_option,
    describe_shared_discount,
    wrap_text,
)
from npgrad.plots.style import apply_style, create_axes, escape_text, get_line_style

MIN_LOG_SCALE_RATIO = 10  # an axis is logarithmic from this ratio of maximum to minimum


class Metric(NamedTuple):
    """A field of MethodSummary, its axis label, and whether its scale may be logarithmic."""

    field: str
    label: str
    allows_log_scale: bool = True


METRICS = {
    "return": Metric("final_return", "final return", False),
    "steps": Metric("steps_to_target", "steps to the target", False),
    "seconds": Metric("seconds", "seconds per run"),
    "solver": Metric("solver_ms", "solver time per update (ms)"),
    "residual": Metric("residual", "residual ‖g − (F + λI)x‖ / ‖g‖"),
    "angle": Metric("solver_angle", "angle to the exact direction (°)", False),
    "gain_fraction": Metric("solver_gain_fraction", "fraction of the exact predicted gain", False),
    "kl": Metric("largest_kl_over_limit", "largest KL / δ"),
}
ABSOLUTE_KL = Metric("largest_kl", "largest KL of an update")


class Sweep:
    """A grid comparison along its first two options. Further options distinguish its lines."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.summaries = {
            method.method: method for method in summarize_comparison(comparison).methods
        }
        self.points = {label: get_grid_point(comparison, label) for label in comparison.options}
        points = self.points.values()
        options = list(dict.fromkeys(option for point in points for option in point))
        self.axes = {
            option: list(dict.fromkeys(point[option] for point in points if option in point))
            for option in options[:2]
        }
        names, omitted = create_display_names(comparison, hidden_axes=self.axes)
        self.lines: dict[str, list[str]] = {}  # the labels of each line's cells
        for label, name in names.items():
            line = describe_name(name)
            if names[self.lines.get(line, [label])[0]] != name:  # two names have one description
                line += f" ({name})"
            self.lines.setdefault(line, []).append(label)
        options_by_line = {
            line: [comparison.options[label] for label in labels]
            for line, labels in self.lines.items()
        }
        self.notes = describe_omitted_settings(omitted) + describe_discounts(options_by_line)

    def get_metric(self, name: str) -> Metric:
        """Return the metric `name`. The KL is absolute if any method has no δ."""
        has_limits = all("kl_limit" in options for options in self.comparison.options.values())
        return ABSOLUTE_KL if name == "kl" and not has_limits else METRICS[name]

    def collect_values(self, line: str, metric: Metric) -> Array:
        """Return the value and its interval, (3, *axes), broadcast along an axis without effect."""
        table = np.full((*map(len, self.axes.values()), 3), np.nan)
        for label in self.lines[line]:
            point = self.points[label]
            index = tuple(
                values.index(point[option]) if option in point else slice(None)
                for option, values in self.axes.items()
            )
            table[index] = getattr(self.summaries[label], metric.field)
        return np.moveaxis(np.where(np.isfinite(table), table, np.nan), -1, 0)

    def find_parameter_counts(self, option: str) -> list[int]:
        """Return P at each value of the axis `option`, or [] if the axis does not determine P."""
        counts_by_value: dict[str, set[int]] = {value: set() for value in self.axes[option]}
        for label, point in self.points.items():
            if option in point and (count := self.summaries[label].parameters):
                counts_by_value[point[option]].add(count)
        counts = [min(counts) for counts in counts_by_value.values() if len(counts) == 1]
        return counts if len(set(counts)) == len(counts_by_value) > 1 else []


def plot_sweeps(comparisons: Sequence[Comparison], metric_names: Sequence[str], axes: Any) -> Any:
    """Draw each metric of one grid, or one metric each of several grids, and return the axes."""
    sweeps, panel_count = [Sweep(comparison) for comparison in comparisons], len(metric_names)
    if len(sweeps) not in (1, panel_count):
        raise InputError(f"got {panel_count} panels for {len(sweeps)} grids; expected one per grid")
    panels = zip(sweeps * (panel_count // len(sweeps)), metric_names, strict=True)
    subplots = [
        (sweep, sweep.get_metric(name), line)
        for sweep, name in panels
        for line in (sweep.lines if len(sweep.axes) > 1 else [None])
    ]
    if owns_figure := axes is None:
        row_count = len(subplots) // panel_count if len(sweeps) == 1 else 1
        column_count = len(subplots) // row_count
        axes = create_axes(row_count, column_count, (5.2 * column_count + 0.6, 4.2 * row_count))
        axes = np.ravel(axes, order="F") if len(subplots) > 1 else axes
    elif np.size(axes) != len(subplots):
        raise InputError(
            f"got {np.size(axes)} axes; expected {len(subplots)}, one per line plot or heat map"
        )
    with apply_style():
        for ax, (sweep, metric, line) in zip(np.ravel(axes), subplots, strict=True):
            seed_count = len(sweep.comparison.seeds)
            title = f"{sweep.comparison.env}, {seed_count} seed{'s' if seed_count > 1 else ''}"
            title += describe_shared_discount(sweep.comparison.options.values())
            ax.set_title(wrap_text(f"{line}\n{title}" if line else title, 42))
            if line is None:
                _draw_lines(ax, sweep, metric)
            else:
                _draw_heat_map(ax, sweep, metric, line)
    notes = [
        f"Panel {number}, {note}" if len(sweeps) > 1 else note
        for number, sweep in enumerate(sweeps, 1)
        for note in sweep.notes
    ]
    add_notes(np.ravel(axes)[0], notes, owns_figure)
    return axes


def _draw_lines(ax: Any, sweep: Sweep, metric: Metric) -> None:
    ((option, ticks),) = sweep.axes.items()
    parameter_counts, x_label = sweep.find_parameter_counts(option), describe_option(option)
    try:
        x = np.array(parameter_counts or ticks, float)
    except ValueError:  # the option's values are not numbers
        x = np.arange(len(ticks), dtype=float)
    if parameter_counts:
        x_label += ", and parameters P"
        ticks = [f"{tick}\n{count:,}" for tick, count in zip(ticks, parameter_counts, strict=True)]
    order = x.argsort()
    for index, line in enumerate(sweep.lines):
        value, low, high = sweep.collect_values(line, metric)[:, order]
        marker = "os^Dv"[index % 5] if len(sweep.lines[line]) > 1 else ""
        style = get_line_style(index) | {"marker": marker}
        ax.plot(x[order], value, label=wrap_text(line, 44), **style)
        ax.fill_between(x[order], low, high, color=style["color"], alpha=0.18, linewidth=0)
    if metric == METRICS["kl"]:
        ax.axhline(1, color="0.2", linewidth=1, label="KL = δ")
    if 0 < MIN_LOG_SCALE_RATIO * x.min() <= x.max():
        ax.set_xscale("log")
    ax.set_yscale(_choose_scale(metric, *ax.dataLim.intervaly))
    ax.set_xticks(x, list(map(escape_text, ticks)))
    ax.set_xticks([], minor=True)
    ax.set(xlabel=x_label, ylabel=metric.label)
    ax.legend(frameon=False)


def _draw_heat_map(ax: Any, sweep: Sweep, metric: Metric, line: str) -> None:
    # All heat maps of one metric share a color scale.
    pooled = np.ma.masked_invalid([sweep.collect_values(line, metric)[0] for line in sweep.lines])
    low, high = (pooled.min(), pooled.max()) if pooled.count() else (0, 1)
    table, scale = sweep.collect_values(line, metric)[0].T, _choose_scale(metric, low, high)
    image = ax.imshow(table, norm=scale, vmin=low, vmax=high, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=metric.label)
    for (row, column), value in np.ndenumerate(table):
        color = "white" if np.isfinite(value) and image.norm(value) < 0.55 else "black"
        text = format_number(value, 3 if abs(value) >= 10 else 2)
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize=10)
    for axis, (option, ticks) in zip((ax.xaxis, ax.yaxis), sweep.axes.items(), strict=True):
        axis.set_ticks(range(len(ticks)), list(map(escape_text, ticks)))
        axis.set_label_text(describe_option(option))
    ax.grid(False)


def _choose_scale(metric: Metric, low: float, high: float) -> str:
    return "log" if metric.allows_log_scale and 0 < MIN_LOG_SCALE_RATIO * low < high else "linear"
