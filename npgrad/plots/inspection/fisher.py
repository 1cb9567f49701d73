"""Figures of F: its heat map, its spectrum and the errors of its estimates."""

import textwrap
from typing import Any

import numpy as np

from npgrad.inspection.fisher_estimates import FisherEstimates
from npgrad.inspection.fisher_spectrum import FisherSummary
from npgrad.inspection.result import Inspection
from npgrad.plots.style import create_axes, escape_text, get_line_style


def _draw_placeholder(ax: Any, text: str) -> None:
    """Replace an empty panel by `text`, which gives the reason."""
    ax.text(0.5, 0.5, escape_text(textwrap.fill(text, 45)), ha="center", va="center")
    ax.set_axis_off()


def draw_fisher(matrix: FisherSummary, inspection: Inspection) -> Any:
    """Draw the heat map beside the spectrum."""
    heat_ax, spectrum_ax = axes = create_axes(1, 2, size=(14, 6.6))
    if matrix.heat is not None and matrix.heat.any():
        _draw_heat_map(heat_ax, matrix)
    else:
        reason = inspection.left_out.get("heat map", "F is zero")
        _draw_placeholder(heat_ax, f"No heat map: {reason}")
    if matrix.eigenvalues is not None and matrix.rank:
        _draw_spectrum(spectrum_ax, matrix.eigenvalues[: matrix.rank], matrix, inspection)
    else:
        reason = inspection.left_out.get("spectrum", "F is zero")
        _draw_placeholder(spectrum_ax, f"No spectrum: {reason}")
    differences = ";  ".join(
        f"{definition.name}: {definition.difference:.0e}" for definition in matrix.definitions
    )
    heat_ax.figure.supxlabel(f"Relative difference from DᵀMD.  {differences}", size=12)
    return axes


def _draw_heat_map(ax: Any, matrix: FisherSummary) -> None:
    # Logarithmic widths keep the small bias blocks wide enough to see and to label.
    widths = np.log2([8 + block.size for block in matrix.blocks])
    borders = np.cumsum([0, *widths])
    tiles = [block.tiles for block in matrix.blocks]
    edges = np.cumsum([0, *np.repeat(widths / tiles, tiles)])
    heat = np.asarray(matrix.heat)
    floor = max(heat.max() * 1e-10, min(np.quantile(heat[heat > 0], 0.02), heat.max() / 10))
    clipped_heat = heat.clip(floor)  # a logarithmic scale cannot show zeros
    mesh = ax.pcolormesh(edges, edges, clipped_heat, norm="log", cmap="viridis", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="root mean square of the entries", shrink=0.8)
    ax.hlines(borders[1:-1], 0, borders[-1], "white", linewidth=1)
    ax.vlines(borders[1:-1], 0, borders[-1], "white", linewidth=1)
    centers, names = borders[:-1] + widths / 2, [escape_text(block.name) for block in matrix.blocks]
    ax.set_xticks(centers, names, rotation=40, ha="right", rotation_mode="anchor")
    sizes = [f"{name} ({block.size:,})" for name, block in zip(names, matrix.blocks, strict=True)]
    ax.set_yticks(centers, sizes)
    ax.set(title="F, block by block (not to scale)", aspect="equal", ylim=(borders[-1], 0))
    ax.grid(False)


def _draw_spectrum(
    ax: Any, eigenvalues: Any, matrix: FisherSummary, inspection: Inspection
) -> None:
    indices, marker = np.arange(1, len(eigenvalues) + 1), "o" if len(eigenvalues) < 60 else ""
    label = f"F: κ = {matrix.range_condition:.2g} without its null space"
    if matrix.rank == inspection.parameters:
        label = f"F: κ = {matrix.condition:.2g}"
    ax.plot(indices, eigenvalues, marker=marker, label=label, **get_line_style(0))
    if inspection.damping:
        label = f"F + λI at λ = {inspection.damping:g}: κ = {matrix.damped_condition:,.4g}"
        ax.plot(indices, eigenvalues + inspection.damping, label=label, **get_line_style(1))
    ax.set(xlabel="index, in descending order", ylabel="eigenvalue", yscale="log")
    ax.set_title(f"Spectrum: rank {matrix.rank:,} of {inspection.parameters:,}")
    ax.legend()


def draw_sampling(estimates: tuple[FisherEstimates, ...], inspection: Inspection) -> Any:
    """Draw each estimate's error, and its direction's angle, against the sample size."""
    error_ax, angle_ax = axes = create_axes(1, 2)
    for index, (estimate, marker) in enumerate(zip(estimates, "os", strict=True)):
        style = {"label": estimate.kind, "marker": marker, **get_line_style(index)}
        error_ax.plot(estimate.samples, estimate.error.clip(1e-17), **style)
        angle_ax.plot(estimate.samples, estimate.angle, **style)
    samples, first_error = estimates[0].samples, max(estimates[0].error[0], 1e-17)
    error_ax.plot(
        samples, first_error * np.sqrt(samples[0] / samples), color="gray", label="∝ 1/√samples"
    )
    error_ax.set(
        title="Error of the estimate of F", ylabel="relative Frobenius error", yscale="log"
    )
    angle_ax.set(
        title=f"Error of its direction at λ = {inspection.damping:g}", ylabel="angle in degrees"
    )
    angle_ax.set_ylim(bottom=0)
    for ax in axes:
        ax.axvline(inspection.states, color="black", linestyle=":", label="batch size")
        ax.set(xlabel="samples", xscale="log")
    error_ax.legend()
    return axes
