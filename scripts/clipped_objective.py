"""Tabulate and plot PPO's clipped objective for one sample, as a function of its ratio."""

import argparse

import numpy as np

from npgrad.base.text_tables import format_table
from npgrad.plots.style import create_axes, get_line_style, save_figure

CLIP = 0.2


def compute_clipped_objective(ratios, advantage):
    return np.minimum(ratios * advantage, np.clip(ratios, 1 - CLIP, 1 + CLIP) * advantage)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="no effect: the script is always fast")
parser.add_argument("--out", metavar="FILE", help="save the figure to this file")
output_path = parser.parse_args().out

ratios = np.linspace(0.4, 1.6, 7)
objectives = [compute_clipped_objective(ratios, advantage) for advantage in (1, -1)]
print(format_table(["w", "Â = 1", "Â = −1"], np.column_stack([ratios, *objectives])))
if output_path:
    for ax, advantage in zip(axes := create_axes(1, 2), (1, -1), strict=True):
        ax.plot(ratios, ratios * advantage, label="the surrogate, wÂ", **get_line_style(1))
        ax.plot(
            ratios,
            compute_clipped_objective(ratios, advantage),
            label="PPO's objective",
            **get_line_style(0),
        )
        ax.plot(1, advantage, "o", color="black", label="the old policy")
        ax.set(xlabel="ratio w", title=f"Â = {advantage}, ε = {CLIP}")
    axes[0].legend()
    save_figure(axes, output_path)
