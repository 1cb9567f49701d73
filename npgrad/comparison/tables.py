"""Formatting a ComparisonSummary as aligned text or as Markdown."""

import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from npgrad.base.kinds import format_option_value
from npgrad.base.text_tables import format_cell, format_table
from npgrad.comparison.findings import format_number, generate_findings
from npgrad.comparison.metrics import NOT_EVALUATED
from npgrad.comparison.statistics import Interval
from npgrad.comparison.summary import ComparisonSummary, MethodSummary
from npgrad.training.options import describe_method

LINE_WIDTH = 100
# With a baseline there are many methods, so a single table has only these columns and the info.
COMPACT_COLUMNS = {"final return", "reached", "steps to it", "P", "solver ms", "angle", "gain"}
COMPACT_COLUMNS |= {"residual", "KL violations", "largest KL / δ", "wins"}

Columns = dict[str, Callable[[MethodSummary], str]]  # maps a heading to its cell for one method


class Table(NamedTuple):
    """A paragraph, and any rows that it is the caption of."""

    caption: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()


def format_text(summary: ComparisonSummary) -> str:
    """Return the summary as aligned tables, each under its caption."""
    wrapper = textwrap.TextWrapper(LINE_WIDTH, break_on_hyphens=False, break_long_words=False)
    return "\n\n".join(
        f"{wrapper.fill(format_cell(caption))}\n{format_table(header, rows)}".strip()
        for caption, header, rows in _generate_tables(summary)
    )


def format_markdown(summary: ComparisonSummary) -> str:
    """Return the summary as Markdown, with labels and error messages escaped."""

    def escape_cell(value: object) -> str:
        return re.sub(r"[\\`*<|$&~]|\](?=\()|\b_|_\b", r"\\\g<0>", format_cell(value))

    blocks = []
    for caption, header, rows in _generate_tables(summary):
        blocks.append(escape_cell(caption))
        if header:
            lines = [header, ["---"] * len(header), *rows]
            blocks.append("\n".join(f"| {' | '.join(map(escape_cell, line))} |" for line in lines))
    return "\n\n".join(blocks) + "\n"


def _generate_tables(summary: ComparisonSummary) -> Iterator[Table]:
    yield Table(" ".join(_describe_setup(summary)))
    if omitted := summary.display_names.omitted:
        notes = (
            f"{name.base}{name.suffix} has {' '.join(map('='.join, name.settings))}"
            for name in omitted
        )
        yield Table(f"The labels omit that {'; '.join(notes)}.")

    groups = [
        _define_returns(summary),
        _define_speed(summary),
        _define_solvers(),
        _define_updates(),
    ]
    if summary.baseline is None:
        for caption, columns in groups:
            yield from _tabulate_methods(summary, caption, columns)
        yield from _tabulate_pairs(summary)
    else:
        wins = {pair.a: pair.higher_return.value for pair in summary.pairs}
        columns = {
            heading: format_column
            for _, group in groups
            for heading, format_column in group.items()
            if heading in COMPACT_COLUMNS or heading.startswith("info ")
        }
        columns["wins"] = lambda method: _format_known("{:.2f}", wins.get(method.method, math.nan))
        caption = (
            f"{groups[0][0]} {_describe_target(summary)} Wins is the probability that a run beats "
            f"a run of {summary.get_name(summary.baseline)}, which has the highest final return."
        )
        yield from _tabulate_methods(summary, caption.replace("  ", " "), columns)

    if summary.failures:
        yield Table(
            "Failed runs count as never reaching a target, and are excluded from everything else.",
            ["method", "seed", "error"],
            [[summary.get_name(label), seed, error] for label, seed, error in summary.failures],
        )
    yield from map(Table, generate_findings(summary))


def _describe_setup(summary: ComparisonSummary) -> Iterator[str]:
    seed_count = len(summary.seeds)
    env = [summary.env, *(f"{name}={value}" for name, value in summary.env_args.items())]
    yield f"{', '.join(env)}, {seed_count} seed{'s' if seed_count > 1 else ''}."

    differences = []
    for name, values in summary.differences.items():
        texts = [format_option_value(value) for value in values]
        if summary.baseline is not None:  # there are many methods, so list each value once
            texts = list(dict.fromkeys(texts))
        differences.append(f"{name} ({' / '.join(texts)})")
    if len(summary.methods) > 1:
        yield f"The methods differ in {', '.join(differences) or 'no option'}."

    names_by_description: dict[str, list[str]] = {}
    for method in summary.methods:
        description = describe_method(method.options, method.aids)
        names_by_description.setdefault(description, []).append(summary.get_name(method.method))
    for description, names in names_by_description.items():
        subject = "All have" if len(names_by_description) == 1 else f"{', '.join(names)}:"
        yield f"{subject} {description}."


def _define_returns(summary: ComparisonSummary) -> tuple[str, Columns]:
    caption = (
        "Returns, as interquartile means [95% interval]. The final return evaluates the final "
        "policy. The training average is over the last training episodes, so it lags the policy."
    )
    if any(NOT_EVALUATED in method.action_modes for method in summary.methods):
        caption += " It replaces the final return of a run that was not evaluated."
    if capped_count := sum(method.capped_episodes for method in summary.methods):
        caption += f" Evaluation episodes truncated at the step cap: {capped_count:,}."
    columns: Columns = {
        "runs": lambda method: format_cell(method.runs),
        "final return": lambda method: _format_interval(method.final_return),
        "evaluation actions": lambda method: _format_action_modes(method.action_modes),
        "training average": lambda method: _format_interval(method.training_return),
    }
    for key in dict.fromkeys(key for method in summary.methods for key in method.info):
        columns[f"info {key}"] = partial(_format_info, key)
    return caption, columns


def _define_speed(summary: ComparisonSummary) -> tuple[str, Columns]:
    columns: Columns = {
        "steps": lambda method: _format_known("{:,.0f}", method.steps),
        "seconds": lambda method: format_number(method.seconds),
    }
    if summary.target is not None:
        columns |= {
            "reached": lambda method: f"{method.reached} of {len(summary.seeds)}",
            "steps to it": lambda method: _format_known("{:,.0f}", method.steps_to_target),
            "seconds to it": lambda method: format_number(method.seconds_to_target),
        }
    return f"Environment steps and seconds per run. {_describe_target(summary)}", columns


def _describe_target(summary: ComparisonSummary) -> str:
    if summary.target is None:
        return ""
    if summary.is_target_confirmed:
        return (
            f"The target is {summary.target:g}, confirmed by evaluation; times to it are medians."
        )
    return (
        f"Reached counts the runs whose training average crossed {summary.target:g}. Times to it "
        "are where the learning curve, their interquartile mean, first does; - means never."
    )


def _define_solvers() -> tuple[str, Columns]:
    caption = (
        "Solving (F + λI)x = g for P parameters, as medians over updates. The angle is between x "
        "and the exact solution, and the gain is a fraction of the exact step's predicted gain."
    )
    return caption, {
        "P": lambda method: format_cell(method.parameters),
        "solver ms": lambda method: format_number(method.solver_ms),
        "residual": lambda method: format_number(method.residual, 1),
        "angle": lambda method: _format_known("{:.1f}°", method.solver_angle),
        "gain": lambda method: _format_known("{:.1%}", method.solver_gain_fraction),
    }


def _define_updates() -> tuple[str, Columns]:
    caption = "Updates, as counts per run. KL violations are the steps taken whose KL exceeds δ."
    return caption, {
        "updates": lambda method: format_number(method.updates),
        "without a step": lambda method: format_number(method.updates_without_step),
        "backtracks": lambda method: format_number(method.backtracks),
        "KL violations": lambda method: _format_known("{:.0%}", method.kl_violation_fraction),
        "largest KL / δ": lambda method: format_number(method.largest_kl_over_limit),
    }


def _tabulate_methods(
    summary: ComparisonSummary, caption: str, columns: Columns
) -> Iterator[Table]:
    """Yield a table of the `columns` that are not empty, unless none remains but P."""
    cells = {heading: list(map(function, summary.methods)) for heading, function in columns.items()}
    cells = {heading: column for heading, column in cells.items() if set(column) != {"-"}}
    if cells.keys() - {"P"}:
        names = [summary.get_name(method.method) for method in summary.methods]
        rows = list(zip(names, *cells.values(), strict=True))
        yield Table(caption.strip(), ["method", *cells], rows)


def _tabulate_pairs(summary: ComparisonSummary) -> Iterator[Table]:
    header = ["A", "B", "higher final return"]
    if summary.target is not None:
        header.append(f"fewer steps to {summary.target:g}")
    format_probability = partial(_format_interval, format_value="{:.2f}".format)
    rows = [
        [
            summary.get_name(pair.a),
            summary.get_name(pair.b),
            format_probability(pair.higher_return),
            format_probability(pair.fewer_steps),
        ][: len(header)]
        for pair in summary.pairs
    ]
    if rows:
        caption = (
            "The probability that a run of A beats a run of B [95% interval]; ties count half."
        )
        yield Table(caption, header, rows)


def _format_action_modes(counts: Mapping[str, int]) -> str:
    if len(counts) == 1:
        return min(counts)
    return ", ".join(f"{count} {mode}" for mode, count in sorted(counts.items())) or "-"


def _format_info(key: str, method: MethodSummary) -> str:
    return format_number(method.info.get(key))


def _format_interval(interval: Interval, format_value: Callable[[float], str] = format_cell) -> str:
    value, low, high = ("-" if math.isnan(bound) else format_value(bound) for bound in interval)
    return value if math.isnan(interval.low) else f"{value} [{low}, {high}]"


def _format_known(pattern: str, value: float) -> str:
    return pattern.format(value) if math.isfinite(value) else "-"
