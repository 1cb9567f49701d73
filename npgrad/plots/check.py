"""The error of finite differences against their step."""

from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.check.report import CheckReport
from npgrad.check.taylor import TaylorReport
from npgrad.plots.style import COLORS, create_axes, escape_text, get_line_style


def plot_check(report: CheckReport | TaylorReport, ax: Any = None) -> Any:
    """Plot the error of a check's finite differences against their step.

    A correct derivative gives a V shape: round-off error dominates at short steps, and truncation
    error at long ones. A wrong derivative gives a plateau at the magnitude of its error.

    Parameters
    ----------
    report : CheckReport or TaylorReport
        A CheckReport gets a line for each row's worst entry: at most seven, failures first. A
        Taylor test gets its remainder, and a reference line with the expected slope.
    ax : matplotlib.axes.Axes, optional
        The axes to plot on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.
    """
    if isinstance(report, TaylorReport):
        return _plot_taylor(report, create_axes() if ax is None else ax)
    rows = [row for row in report.rows if row.steps.size]
    if not rows:
        raise InputError(f"report contains no finite differences to plot:\n{report}")
    rows.sort(key=lambda row: ("fail", "inconclusive", "pass").index(row.verdict))
    ax = create_axes() if ax is None else ax
    for index, row in enumerate(rows[: len(COLORS)]):
        errors = abs(row.central - row.analytic)
        is_valid = np.isfinite(errors) & (errors > 0)
        label = escape_text(f"{row.name}: {row.verdict}")
        ax.plot(
            row.steps[is_valid], errors[is_valid], marker=".", label=label, **get_line_style(index)
        )
    ax.set(xscale="log", yscale="log", xlabel="step", ylabel="|central difference − analytic|")
    ax.legend(fontsize="small")
    return ax


def _plot_taylor(report: TaylorReport, ax: Any) -> Any:
    is_valid = np.isfinite(report.remainders) & (report.remainders > 0)
    steps, remainders = report.steps[is_valid], report.remainders[is_valid]
    slope = "only round-off" if report.slope is None else f"slope {report.slope:.2f}"
    ax.plot(steps, remainders, marker=".", label=f"{report.verdict}: {slope}", **get_line_style(0))
    if is_valid.any():
        anchor = 3 * len(steps) // 4  # a step that is usually above round-off
        expected = remainders[anchor] * (steps / steps[anchor]) ** report.order
        is_in_range = expected >= remainders.min()
        ax.plot(
            steps[is_in_range],
            expected[is_in_range],
            label=f"slope {report.order}",
            **get_line_style(1),
        )
    ax.set(xscale="log", yscale="log", xlabel="step", ylabel="Taylor remainder")
    ax.legend()
    return ax
