"""The figures of an inspection, one for each section."""

from typing import Any

from npgrad.base.errors import InputError
from npgrad.base.kinds import Choice
from npgrad.base.options import parse_value
from npgrad.inspection.result import Inspection
from npgrad.plots.inspection.fisher import draw_fisher, draw_sampling
from npgrad.plots.inspection.geometry import draw_damping_sweep, draw_geometry
from npgrad.plots.inspection.line_search import draw_line_search
from npgrad.plots.inspection.solvers import draw_cg, draw_solvers
from npgrad.plots.style import apply_style, escape_text

DRAW_FUNCTIONS = {
    "solvers": draw_solvers,
    "cg": draw_cg,
    "fisher": draw_fisher,
    "sampling": draw_sampling,
    "line_search": draw_line_search,
    "turning": draw_damping_sweep,
    "geometry": draw_geometry,
}


def plot_inspection(seen: Inspection, section: str = "line_search") -> Any:
    """Draw one section of an inspection.

    Parameters
    ----------
    seen : Inspection
        The result of `inspect_update`.
    section : str
        One of "solvers", "cg", "fisher", "sampling", "line_search", "turning" and "geometry". The
        inspection must include it.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The axes of a new figure.
    """
    section = parse_value("section", Choice(DRAW_FUNCTIONS), section)
    section_result = getattr(seen, section)
    if not section_result:
        reason = seen.left_out.get(section, "it was not in the sections passed to inspect_update")
        raise InputError(f"section {section!r} was skipped: {reason}")
    with apply_style():
        draw: Any = DRAW_FUNCTIONS[section]
        axes = draw(section_result, seen)
        sizes = f"P = {seen.parameters:,}, N = {seen.states:,}"
        axes.flat[0].figure.suptitle(f"{escape_text(seen.title)} ({sizes})", fontsize=15)
    return axes
