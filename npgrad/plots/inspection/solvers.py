"""Figures of the solver comparison and of CG's convergence."""

from typing import Any

import numpy as np

from npgrad.fisher.solvers import SOLVER_TABLE
from npgrad.inspection.convergence import Convergence
from npgrad.inspection.result import Inspection
from npgrad.inspection.solvers import SolverRow
from npgrad.plots.style import COLORS, create_axes, get_line_style


def draw_solvers(rows: tuple[SolverRow, ...], inspection: Inspection) -> Any:
    """Draw each solver's cost and accuracy, and the KL and gain of its step."""
    axes = create_axes(2, 3, size=(14, 8))
    y_positions = np.arange(len(rows))

    def get_column(name: str) -> Any:
        return np.array([getattr(row, name) for row in rows], float)

    panels = [
        ("Time", "milliseconds", 1e3 * get_column("seconds")),
        ("Peak memory", "MB of NumPy's arrays", get_column("peak_bytes") / 1e6),
        (
            f"Residual at λ = {inspection.damping:g}",
            "‖g − (F + λI)x‖ / ‖g‖",
            get_column("residual"),
        ),
    ]
    for ax, (title, label, values) in zip(axes[0], panels, strict=True):
        ax.plot(
            np.where(values > 0, values, np.nan), y_positions, "o", color=COLORS[0], markersize=9
        )
        ax.set(title=title, xlabel=label)
        _set_log_x_axis(ax)
    angle_ax, kl_ax, gain_ax = axes[1]
    bars = angle_ax.barh(y_positions, get_column("angle"), color=COLORS[0])
    angle_ax.bar_label(bars, fmt="%.1f°", padding=3)
    angle_ax.set(title="Angle to the exact (F + λI)⁻¹g", xlabel="degrees")
    angle_ax.set_xlim(0, 1.15 * np.nanmax([1, *get_column("angle")]))
    for ax, name, title in ((kl_ax, "kl", "mean KL"), (gain_ax, "gain", "surrogate gain")):
        hollow_style = {"markerfacecolor": "none", "markeredgewidth": 2, "markersize": 11}
        ax.plot(
            get_column(f"predicted_{name}"),
            y_positions,
            "s",
            color=COLORS[1],
            label="model",
            **hollow_style,
        )
        ax.plot(get_column(name), y_positions, "o", color=COLORS[0], markersize=8, label="true")
        ax.set(title=f"The step's {title}", xlabel=title)
        ax.locator_params(axis="x", nbins=5)
    if (get_column("kl") > 20 * inspection.kl_limit).any():
        _set_log_x_axis(kl_ax)
    kl_ax.axvline(
        inspection.kl_limit, color="black", linestyle=":", label=f"δ = {inspection.kl_limit:.3g}"
    )
    kl_ax.figure.legend(*kl_ax.get_legend_handles_labels(), loc="outside lower right", ncols=3)
    for ax in axes.flat:
        ax.set_yticks(y_positions, [_format_solver_label(row.solver) for row in rows])
        ax.set_ylim(len(rows) - 0.4, -0.6)
    return axes


def _format_solver_label(solver: str) -> str:
    name, _, iterations = solver.partition(" ")
    label = SOLVER_TABLE[name].display_name if name in SOLVER_TABLE else "plain gradient"
    return f"{label}, {iterations} iterations" if iterations else label


def _set_log_x_axis(ax: Any) -> None:
    """Use a logarithmic x axis over whole decades, with at most six tick labels."""
    ax.set_xscale("log")
    low, high = np.log10(ax.get_xlim())
    ax.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    ax.locator_params(axis="x", numticks=6)
    ax.minorticks_off()


def draw_cg(curves: tuple[Convergence, ...], inspection: Inspection) -> Any:
    """Draw the error above the residual, in one column for each damping."""
    axes = create_axes(2, len(curves), size=(14, 8))
    for (error_ax, residual_ax), curve in zip(axes.T, curves, strict=True):
        error_ax.plot(curve.error, label="conjugate gradient", **get_line_style(0))
        error_ax.plot(curve.descent_error, label="steepest descent", **get_line_style(1))
        error_ax.plot(curve.bound, label="CG's bound, 2((√κ − 1)/(√κ + 1))ᵏ", **get_line_style(2))
        residual_ax.plot(curve.residual, **get_line_style(0))
        residual_ax.plot(curve.descent_residual, **get_line_style(1))
        condition_label = "" if np.isnan(curve.condition) else f",  κ = {curve.condition:.3g}"
        error_ax.set_title(f"λ = {curve.damping:g}{condition_label}")
        residual_ax.set_xlabel("iteration k")
        for ax in (error_ax, residual_ax):
            label = f"the limit of {inspection.cg_iterations} iterations"
            ax.axvline(inspection.cg_iterations, color="black", linestyle=":", label=label)
            max_residual = np.nanmax([1, *(curve.residual.max() for curve in curves)])
            ax.set(ylim=(1e-12, 10 * max_residual), yscale="log", xlim=(0, len(curve.bound) - 1))
    axes[0, 0].set_ylabel("relative error in the norm of F + λI")
    axes[1, 0].set_ylabel("residual ‖g − (F + λI)x‖ / ‖g‖")
    error_ax.figure.legend(
        *error_ax.get_legend_handles_labels(), loc="outside lower center", ncols=4
    )
    return axes
