"""The surrogate and the KL along the step, with each trial of the line search."""

from typing import Any

import numpy as np

from npgrad.inspection.line_search import LineSearch, StepPath
from npgrad.inspection.result import Inspection
from npgrad.plots.style import COLORS, create_axes, get_line_style

VERDICT_STYLES = {
    "accepted": ("accepted", "o", COLORS[2]),
    "kl_too_large": ("rejected: KL above δ", "X", COLORS[6]),
    "no_improvement": ("rejected: no improvement", "v", COLORS[3]),
    "not_finite": ("rejected: overflow", "s", COLORS[4]),
}


def draw_line_search(search: LineSearch, inspection: Inspection) -> Any:
    """Draw the gain beside the KL, each against its model."""
    gain_ax, kl_ax = axes = create_axes(1, 2, size=(12.8, 5.4))
    gain_ax.axhline(0, color="black", linewidth=0.8)
    _draw_path(gain_ax, kl_ax, search.path)
    if search.kl_limit:
        kl_ax.axhline(
            search.kl_limit, color="black", linestyle=":", label=f"δ = {search.kl_limit:.3g}"
        )
    for ax, name in ((gain_ax, "gain"), (kl_ax, "kl")):
        _draw_trials(ax, search, name)
        ax.set_xlabel(f"fraction of the {'full step' if search.trials else 'step taken'}")
        ax.legend()
    gain_ax.set(title="Surrogate", ylabel="gain")
    kl_ax.set(title="Trust region", ylabel="mean KL(old ‖ new)")
    return axes


def _draw_path(gain_ax: Any, kl_ax: Any, path: StepPath) -> None:
    panels = (
        (gain_ax, path.gain, path.linear_gain, "linear model"),
        (kl_ax, path.kl, path.quadratic_kl, "quadratic model"),
    )
    for ax, actual, model, label in panels:
        ax.plot(path.fractions, actual, label="true", **get_line_style(0))
        ax.plot(path.fractions, model, label=label, **get_line_style(1))
        # On a linear scale, true values far above the model's would flatten everything else.
        if 0 < 20 * model[-1] < np.abs(actual[np.isfinite(actual)]).max(initial=0):
            ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(model[-1] / 10)))
    if not np.array_equal(path.objective, path.gain, equal_nan=True):
        gain_ax.plot(
            path.fractions, path.objective, label="minus the KL penalty", **get_line_style(2)
        )


def _draw_trials(ax: Any, search: LineSearch, name: str) -> None:
    for verdict, (label, marker, color) in VERDICT_STYLES.items():
        trials = [trial for trial in search.trials if trial.verdict == verdict]
        points = [(trial.fraction, getattr(trial, name)) for trial in trials]
        if points:
            fractions, values = np.nan_to_num(np.transpose(points), posinf=0, neginf=0)
            ax.scatter(fractions, values, 110, color, marker=marker, label=label, zorder=3)
