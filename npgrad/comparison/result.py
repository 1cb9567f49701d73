"""The result of `compare`: several methods' runs on the same seeds."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.kinds import format_option_value
from npgrad.base.types import Array
from npgrad.comparison.findings import generate_findings
from npgrad.comparison.labels import DisplayNames, MethodName, abbreviate_names
from npgrad.comparison.summary import (
    ComparisonSummary,
    Failure,
    MethodRuns,
    serialize_rows,
    summarize_method,
    summarize_pairs,
)
from npgrad.comparison.tables import format_text
from npgrad.policies.policy import Policy
from npgrad.storage.records import Record, select_flat_columns
from npgrad.storage.values import encode_env_args
from npgrad.training.history import create_column
from npgrad.training.options import SCHEDULED_OPTIONS
from npgrad.training.run import Run, deserialize_run

RunKey = tuple[str, int]  # a method's label and a seed


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Several methods' runs on the same seeds, as `compare` returns them. Print it for the tables.

    Attributes
    ----------
    env : str
        The environment's name.
    env_args : dict
        The keyword arguments of its constructor.
    options : dict of str to dict
        Each method's resolved options, apart from the seed, by the method's label.
    seeds : list of int
        The seeds on which every method runs.
    target : float or None
        The `target_return`, or else the environment's registered reward threshold.
    records : dict of (str, int) to dict
        Each finished run as arrays and built-in values, with its "history", by (label, seed).
    failures : dict of (str, int) to str
        Each failed run's error message, by (label, seed).
    cells : dict of str to dict
        For a grid, each label's SPEC under "method", and its grid values as strings.
    names : dict of str to MethodName
        By label, the parts of the SPEC from which tables and legends build a short name.

    Examples
    --------
    >>> from concurrent.futures import ThreadPoolExecutor
    >>> import npgrad
    >>> with ThreadPoolExecutor(1) as executor:
    ...     comparison = npgrad.compare(
    ...         "CartPole-v1", ["trpo", "npg"], seeds=2, steps=1, executor=executor
    ...     )
    >>> list(comparison.options)
    ['trpo', 'npg']
    >>> comparison.returns("trpo").shape
    (2,)
    """

    env: str
    env_args: dict[str, Any]
    options: dict[str, dict[str, Any]]
    seeds: list[int]
    target: float | None
    records: dict[RunKey, Record] = field(default_factory=dict)
    failures: dict[RunKey, str] = field(default_factory=dict)
    cells: dict[str, dict[str, str]] = field(default_factory=dict)
    names: dict[str, MethodName] = field(default_factory=dict)

    @property
    def planned(self) -> list[RunKey]:
        """Every (label, seed), seed by seed, so that an interruption favors no method."""
        return [(label, seed) for seed in self.seeds for label in self.options]

    def records_of(self, label: str) -> list[Record]:
        """Return a method's finished runs as arrays and built-in values.

        Parameters
        ----------
        label : str
            The method, a key of `options`.

        Returns
        -------
        list of dict
            The records, in the order of the seeds, each with its history as `history` gives it.
        """
        return self._get_method_runs(label).records

    def history(self, label: str, seed: int) -> dict[str, Array]:
        """Return a finished run's history, without any updates from resuming it later.

        Parameters
        ----------
        label : str
            The method, a key of `options`.
        seed : int
            One of `seeds`.

        Returns
        -------
        dict of str to ndarray (updates, ...)
            The columns, by name.
        """
        history, options = self.records[label, seed]["history"], self.options[label]
        is_final = history["steps"] >= options.get("steps", math.inf)
        is_final |= (history["reached"] != "") & options.get("stop_at_target", False)
        end = is_final.argmax() + 1 if is_final.any() else None
        return {name: column[:end] for name, column in history.items()}

    def run(self, label: str, seed: int, policy: Policy | None = None) -> Run:
        """Return one finished run, to act with, evaluate or inspect.

        Parameters
        ----------
        label : str
            The method, a key of `options`.
        seed : int
            One of `seeds`.
        policy : Policy, optional
            The run's policy, needed only if it has custom layers or a custom distribution.

        Returns
        -------
        Run
            The run, rebuilt from its record.
        """
        if (label, seed) not in self.records:
            raise InputError(
                f"{label} has no finished run with seed {seed}; the methods are "
                f"{', '.join(self.options)}, and the seeds {self.seeds}"
            )
        return deserialize_run(self.records[label, seed], policy)

    def returns(self, label: str) -> Array:
        """Return a method's final return on each seed.

        Parameters
        ----------
        label : str
            The method, a key of `options`.

        Returns
        -------
        ndarray (seeds,)
            The mean return of each run's final evaluation, or its last training average if it was
            not evaluated. NaN if the run did not finish.
        """
        return self._get_method_runs(label).get_final_returns()

    def to_target(self, label: str, unit: str = "steps") -> Array:
        """Return how long a method took to reach the target on each seed.

        A `target_return` is reached when evaluation confirms it, and a registered threshold when
        the run's training average first crosses it.

        Parameters
        ----------
        label : str
            The method, a key of `options`.
        unit : {"steps", "seconds"}
            The unit of the result.

        Returns
        -------
        ndarray (seeds,)
            Infinite for a run that failed or never reached the target, since omitting such runs
            would bias the method's time downwards.
        """
        return self._get_method_runs(label).find_times_to_target(unit)

    def differences(self) -> dict[str, list[Any]]:
        """Return the options on which the methods differ.

        Returns
        -------
        dict of str to list
            For each such option, every method's value; "-" for a method that does not have it.
        """
        methods = self.options.values()
        return {
            name: [options.get(name, "-") for options in methods]
            for name in dict.fromkeys(name for options in methods for name in options)
            if len({str(options[name]) for options in methods if name in options}) > 1
        }

    def summary(self) -> dict[str, Any]:
        """Return every number in the printed tables, as JSON-serializable values.

        Returns
        -------
        dict
            "methods" has each method's statistics and its values by seed, "pairs" compares methods
            two at a time, and "findings" has the conclusions as sentences. With more than four
            methods, each is paired only with the best, the "baseline". The other keys are "env",
            "env_args", "seeds", "target", "is_target_confirmed", "differences" and "failures";
            "short_labels", which has each method's name in the tables; and "left_out", the
            settings that those names omit.
        """
        summary = summarize_comparison(self)
        result = summary._asdict()
        names, omitted = result.pop("display_names")
        return result | {
            "env_args": encode_env_args(self.env_args),
            "short_labels": {label: str(name) for label, name in names.items()},
            "left_out": {
                name.base + name.suffix: list(map("=".join, name.settings)) for name in omitted
            },
            "methods": serialize_rows(summary.methods),
            "pairs": serialize_rows(summary.pairs),
            "failures": serialize_rows(summary.failures),
            "findings": generate_findings(summary),
        }

    def table(self) -> dict[str, Array]:
        """Return a row for each update of each run, as columns that `pandas.DataFrame` accepts.

        Returns
        -------
        dict of str to ndarray (rows,)
            "method", "seed", each option that varies, and the history's columns. In a grid,
            "method" is the SPEC, and "label" identifies the cell.
        """
        differences, run_tables = self.differences(), []
        for label, options in self.options.items():
            identity = {"method": self.cells.get(label, {}).get("method", label)}
            if self.cells:
                identity["label"] = label
            option_values = _format_option_columns(options, differences)
            for seed in self.seeds:
                if (label, seed) in self.records:
                    history = select_flat_columns(self.history(label, seed))
                    constants = {**identity, "seed": seed, **option_values}
                    row_count = len(history["steps"])
                    table = {name: np.full(row_count, value) for name, value in constants.items()}
                    run_tables.append(table | history)
        columns = {}
        for name in dict.fromkeys(name for table in run_tables for name in table):
            parts = [table.get(name, np.full(len(table["seed"]), math.nan)) for table in run_tables]
            columns[name] = create_column([cell for part in parts for cell in part.tolist()])
        return columns

    def _get_method_runs(self, label: str) -> MethodRuns:
        if label not in self.options:
            raise InputError(f"label must be one of {', '.join(self.options)}, got {label}")
        records = [
            self.records[key] | {"history": self.history(*key)} if key in self.records else None
            for key in ((label, seed) for seed in self.seeds)
        ]
        return MethodRuns(label, self.options[label], self.target, records)

    def __repr__(self) -> str:
        return format_text(summarize_comparison(self))


def summarize_comparison(comparison: Comparison) -> ComparisonSummary:
    """Return the statistics from which the tables, the JSON and the figures are built."""
    method_runs = [comparison._get_method_runs(label) for label in comparison.options]
    methods = [summarize_method(runs) for runs in method_runs]
    baseline, pairs = summarize_pairs(methods)
    failed_keys = [key for key in comparison.planned if key in comparison.failures]
    return ComparisonSummary(
        env=comparison.env,
        env_args=comparison.env_args,
        seeds=comparison.seeds,
        target=comparison.target,
        is_target_confirmed=method_runs[0].confirms_target,
        differences=comparison.differences(),
        display_names=create_display_names(comparison),
        methods=methods,
        baseline=baseline,
        pairs=pairs,
        failures=[Failure(*key, comparison.failures[key]) for key in failed_keys],
    )


def get_grid_point(comparison: Comparison, label: str) -> dict[str, str]:
    """Return the method's value of each grid option that it has, as a string."""
    cell = comparison.cells.get(label, {})
    return {option: value for option, value in cell.items() if option != "method"}


def create_display_names(comparison: Comparison, hidden_axes: Collection[str] = ()) -> DisplayNames:
    """Return the methods' abbreviated names, each with its grid values except on `hidden_axes`."""
    full_names = {
        label: comparison.names.get(label, MethodName(label, is_custom=True))
        for label in comparison.options
    }
    # The cells of one SPEC share a name, which is abbreviated once.
    short_names, omitted = abbreviate_names({str(name): name for name in full_names.values()})
    names = {}
    for label, name in full_names.items():
        point = get_grid_point(comparison, label)
        visible = {option: value for option, value in point.items() if option not in hidden_axes}
        names[label] = short_names[str(name)].with_settings(visible)
    return DisplayNames(names, omitted)


def _format_option_columns(
    options: dict[str, Any], differences: dict[str, list[Any]]
) -> dict[str, Any]:
    """Return a method's value of each option in `differences`, by its column name in `table`."""
    columns = {}
    for name, values in differences.items():
        if name in SCHEDULED_OPTIONS:  # the history has its value at each update
            continue
        value = options.get(name, "-")
        is_numeric = all(value == "-" or type(value) in (int, float) for value in values)
        value = value if is_numeric else format_option_value(value)
        if value == "-":
            value = math.nan if is_numeric else ""
        # The history has other columns named "steps" and "penalty".
        columns[f"option_{name}" if name in ("steps", "penalty") else name] = value
    return columns
