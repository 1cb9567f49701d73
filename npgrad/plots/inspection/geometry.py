"""Figures of the trust region in the plane of g and x, and of the damping sweep."""

from typing import Any

import numpy as np

from npgrad.inspection.damping import DampingSweep
from npgrad.inspection.geometry import Geometry
from npgrad.inspection.result import Inspection
from npgrad.plots.inspection.line_search import VERDICT_STYLES
from npgrad.plots.style import COLORS, create_axes, get_line_style


def draw_geometry(plane: Geometry, inspection: Inspection) -> Any:
    """Draw the steps on the surrogate's contours, beside the solvers' paths to the natural one."""
    step_ax, path_ax = axes = create_axes(1, 2, size=(14, 7))
    x, y = np.moveaxis(plane.points, -1, 0)
    gain_limit = 1.5 * max(abs(plane.natural_gain), abs(plane.plain_gain)) or 1.0
    levels = np.linspace(-gain_limit, gain_limit, 13)
    contours = step_ax.contourf(x, y, plane.gain, levels, cmap="RdBu", alpha=0.45, extend="both")
    step_ax.figure.colorbar(contours, ax=step_ax, label="true gain of the surrogate", format="%.2g")
    # The square root of the KL is nearly linear along each ray, so its contour interpolates well.
    step_ax.contour(
        x, y, np.sqrt(plane.kl), [inspection.kl_limit**0.5], colors="black", linewidths=2.5
    )
    step_ax.plot(
        [], [], color="black", linewidth=2.5, label=f"true KL = δ = {inspection.kl_limit:.3g}"
    )
    projected_steps = [
        ("the step taken", plane.taken, "D", "black"),
        ("the given step", plane.given, "P", COLORS[3]),
    ]
    end_points = [step.point for _, step, _, _ in projected_steps if step]
    _set_square_limits(
        step_ax,
        np.vstack([-0.3 * plane.natural, plane.natural, plane.plain, plane.trials, *end_points]),
    )
    if inspection.damping:
        step_ax.plot(*plane.undamped.T, ":", color="black", label="½ ΔᵀFΔ = δ")
    for ax in axes:
        ax.plot(*plane.ellipse.T, "--", color="0.25", label="½ Δᵀ(F + λI)Δ = δ")
        ax.set(xlabel="step along g", ylabel="step orthogonal to g, towards x")
        ax.grid(False)
    for name, end, gain, color in (
        ("plain step", plane.plain, plane.plain_gain, COLORS[1]),
        ("natural step", plane.natural, plane.natural_gain, COLORS[0]),
    ):
        arrow = {"color": color, "arrowstyle": "-|>", "linewidth": 3, "shrinkA": 0, "shrinkB": 0}
        step_ax.annotate("", end, (0, 0), arrowprops=arrow)
        step_ax.plot([], [], color=color, linewidth=3, label=f"{name}: gain {gain:.3g}")
    for verdict, (label, marker, color) in VERDICT_STYLES.items():
        has_verdict = [trial.verdict == verdict for trial in inspection.report.trials]
        if any(has_verdict):
            style = {"marker": marker, "edgecolors": "white", "zorder": 4}
            step_ax.scatter(
                *plane.trials[has_verdict].T, 90, color, label=f"trial {label}", **style
            )
    for name, step, marker, color in projected_steps:
        if step:
            label = f"{name}: gain {step.gain:.3g}, {step.off_plane:.0f}° out of the plane"
            hollow_style = {"markerfacecolor": "none", "markeredgewidth": 2, "markersize": 12}
            step_ax.plot(*step.point, marker, color=color, label=label, zorder=5, **hollow_style)
    step_ax.set_title(f"The trust region: x is {plane.angle:.0f}° from g")
    step_ax.figure.legend(*step_ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)

    path_ax.plot(*plane.descent.T, marker="s", label="steepest descent", **get_line_style(1))
    path_ax.plot(*plane.cg.T, marker="o", label="conjugate gradient", **get_line_style(0))
    path_ax.plot(*plane.natural, "*", color="black", markersize=16, label="the natural step βx")
    for k in range(1, min(len(plane.cg), 4)):
        path_ax.annotate(k, plane.cg[k], (-12, 4), textcoords="offset points", color=COLORS[0])
    _set_square_limits(path_ax, np.vstack([plane.cg, plane.descent, plane.natural]))
    path_ax.set_title(f"Solving for x: {len(plane.descent) - 1} iterations, times β")
    path_ax.legend(loc="best", fontsize=10)
    return axes


def _set_square_limits(ax: Any, points: Any) -> None:
    """Set square axis limits around `points` (n, 2). Equal scales preserve angles."""
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    limits = center[:, None] + 0.6 * np.ptp(points, axis=0).max() * np.array([-1, 1])
    ax.set(xlim=limits[0], ylim=limits[1], aspect="equal")


def draw_damping_sweep(sweep: DampingSweep, inspection: Inspection) -> Any:
    """Draw the direction's angles, and its gain, against the damping."""
    angle_ax, gain_ax = axes = create_axes(1, 2)
    angle_ax.plot(sweep.dampings, sweep.to_natural, label="to the natural F⁺g", **get_line_style(0))
    angle_ax.plot(sweep.dampings, sweep.to_plain, label="to the plain g", **get_line_style(1))
    gain_ax.plot(sweep.dampings, sweep.gain, **get_line_style(2))
    angle_ax.set(title="The direction (F + λI)⁻¹g", ylabel="angle in degrees", ylim=(-3, 93))
    gain_ax.set(
        title="Its predicted gain at a fixed KL", ylabel="fraction of F⁺g's", ylim=(0, 1.05)
    )
    for ax in axes:
        ax.set(xscale="log", xlabel="damping λ")
        if inspection.damping:
            count = sweep.above[sweep.dampings == inspection.damping][0]
            label = f"λ = {inspection.damping:.3g}, below {count:,} eigenvalues"
            ax.axvline(inspection.damping, color="black", linestyle=":", label=label)
    angle_ax.legend()
    return axes
