"""Descriptions of options and methods for legends, axis labels and captions."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from npgrad.comparison.labels import MethodName, Setting
from npgrad.comparison.specs import normalize_option_name
from npgrad.plots.style import escape_text
from npgrad.training.options import ALGORITHMS

# Any other option is described by its name, with spaces for underscores.
OPTION_DESCRIPTIONS = {
    "algo": "algorithm",
    "batch_steps": "steps per batch",
    "cg_iterations": "CG iterations",
    "cg_tolerance": "CG tolerance",
    "clip": "clip range ε",
    "critic_hidden": "critic's hidden layers",
    "critic_rate": "critic's learning rate",
    "damping": "damping λ",
    "fisher": "Fisher matrix",
    "fisher_states": "states in the Fisher matrix",
    "gae_lambda": "GAE's λ",
    "gamma": "discount γ",
    "hidden": "hidden layers",
    "initial_std": "initial σ",
    "kl_limit": "KL limit δ",
    "kl_target": "KL target",
    "log_std": "log σ",
    "max_trials": "line-search trials",
    "num_envs": "sub-environments",
    "penalty_kl": "penalized KL",
    "throttle_kl": "KL of the adaptive step size",
}
SETTING_DESCRIPTIONS = {
    ("critic", "none"): "no critic",
    ("critic", "mlp"): "network critic",
    ("hidden", "none"): "linear policy",
    ("returns", "whole"): "whole-episode returns",
    ("solver", "cg"): "conjugate gradient",
    ("solver", "inverse"): "explicit inverse",
    ("solver", "kfac"): "K-FAC",
}


def describe_option(name: str) -> str:
    """Return the description of an option: kl_limit is "KL limit δ"."""
    return OPTION_DESCRIPTIONS.get(name, name.replace("_", " "))


def describe_algorithm(name: str) -> str:
    """Return the display name of an algorithm. A custom algorithm's name is unchanged."""
    if name.lower() not in ALGORITHMS:
        return name
    return "KL penalty" if name.lower() == "penalty" else name.upper()


def describe_name(name: MethodName) -> str:
    """Return npg:solver=cg as "NPG, conjugate gradient". A custom label is unchanged."""
    base = name.base if name.is_custom else describe_algorithm(name.base)
    return ", ".join(filter(None, [base + name.suffix, *map(_describe_setting, name.settings)]))


def describe_omitted_settings(omitted: Iterable[MethodName]) -> list[str]:
    """Return a sentence for each group of settings that the abbreviated names omit."""
    return [
        f"{describe_algorithm(name.base)}{name.suffix}: "
        f"{', '.join(map(_describe_setting, name.settings))}."
        for name in omitted
    ]


def describe_shared_discount(run_options: Iterable[Mapping[str, Any]]) -> str:
    """Return a title's suffix ", γ = 0.99" if all of `run_options` have one γ, and else ""."""
    gammas = {options.get("gamma") for options in run_options}
    return f", γ = {gammas.pop():g}" if len(gammas) == 1 and None not in gammas else ""


def describe_discounts(options_by_line: Mapping[str, Iterable[Mapping[str, Any]]]) -> list[str]:
    """Return a sentence for each γ, if the lines differ in γ and their labels do not show it."""
    gammas = {
        line: tuple(sorted({options["gamma"] for options in run_options if "gamma" in options}))
        for line, run_options in options_by_line.items()
    }
    if len(set(gammas.values())) < 2:
        return []
    lines_by_gamma: dict[str, list[str]] = {}
    for line, values in gammas.items():
        if values and "γ" not in line:
            lines_by_gamma.setdefault(" or ".join(f"{x:g}" for x in values), []).append(line)
    return [f"γ = {gamma} for {'; '.join(lines)}." for gamma, lines in lines_by_gamma.items()]


def wrap_text(text: str, width: float) -> str:
    """Return `text` escaped for matplotlib, in lines of at most `width` characters."""
    return escape_text("\n".join(textwrap.fill(line, int(width)) for line in text.split("\n")))


def add_notes(ax: Any, notes: Iterable[str], owns_figure: bool) -> None:
    """Write `notes` below the figure if `owns_figure`, and otherwise below the x axis of `ax`."""
    if not (text := " ".join(dict.fromkeys(notes))):
        return
    if owns_figure:
        ax.figure.supxlabel(wrap_text(text, 12 * ax.figure.get_figwidth()), fontsize=10)
    else:
        anchor = {"xycoords": ax.xaxis.label, "textcoords": "offset points"}
        ax.annotate(wrap_text(text, 60), (0.5, 0), (0, -4), ha="center", va="top", size=9, **anchor)


def _describe_setting(setting: Setting) -> str:
    option, value = normalize_option_name(setting[0]), setting[1]
    return SETTING_DESCRIPTIONS.get((option, value.lower()), f"{describe_option(option)} = {value}")
