"""Converting runs, comparisons and their directories into series: one line of a figure each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

from npgrad.base.errors import InputError
from npgrad.base.types import StrPath
from npgrad.comparison.metrics import History, add_evaluation_columns
from npgrad.comparison.result import Comparison, summarize_comparison
from npgrad.comparison.store import MANIFEST_FILE, load_comparison
from npgrad.comparison.summary import MethodSummary
from npgrad.plots.labels import describe_algorithm, describe_name, describe_omitted_settings
from npgrad.storage.records import Record, load_record
from npgrad.storage.run_directory import RUN_FILE, expand_path
from npgrad.training.run import Run, serialize_run

Subject = Run | Comparison | StrPath
Subjects = Subject | Iterable[Subject] | Mapping[str, Subject | Iterable[Subject]]


class Series(NamedTuple):
    """The runs of one method. `summary` is its row of a comparison's tables, if it has one."""

    label: str
    records: list[Record]
    target: float | None
    notes: Sequence[str] = ()
    summary: MethodSummary | None = None

    @property
    def histories(self) -> list[History]:
        """The runs' histories."""
        return [record["history"] for record in self.records]


def load_series(subjects: Subjects) -> list[Series]:
    """Return a series for each run and each method of a comparison, or for each key of a dict."""
    if isinstance(subjects, Mapping) and subjects:
        return [
            _merge_series(str(label), load_series(subject)) for label, subject in subjects.items()
        ]
    is_single = isinstance(subjects, str) or not isinstance(subjects, Iterable)
    items: list[Any] = [subjects] if is_single else [*subjects]  # type: ignore[misc]
    all_series = [series for item in items for series in _generate_series(item, len(items) > 1)]
    if not all_series:
        raise InputError("there is nothing to plot: subjects has no run with at least one update")
    labels = [series.label for series in all_series]
    for index, label in enumerate(labels):
        if labels.count(label) > 1:  # number the duplicates: "TRPO (1)", "TRPO (2)"
            number = labels[: index + 1].count(label)
            all_series[index] = all_series[index]._replace(label=f"{label} ({number})")
    return all_series


def load_grids(subjects: Subjects) -> list[Comparison]:
    """Return `subjects` as a list if each is a comparison over a grid, and otherwise []."""
    items: Any = subjects if isinstance(subjects, list | tuple) else [subjects]
    loaded = [load_comparison(item) if _is_comparison_directory(item) else item for item in items]
    grids = [item for item in loaded if isinstance(item, Comparison) and item.cells]
    return grids if len(grids) == len(items) else []


def _merge_series(label: str, all_series: list[Series]) -> Series:
    records = [record for series in all_series for record in series.records]
    return Series(label, records, all_series[0].target)


def _is_comparison_directory(subject: Any) -> bool:
    if not isinstance(subject, str | PathLike):
        return False
    return (expand_path(subject) / MANIFEST_FILE).exists() and not (
        expand_path(subject) / RUN_FILE
    ).exists()


def _generate_series(subject: Any, shows_path: bool) -> Iterator[Series]:
    path_label = ""
    if isinstance(subject, str | PathLike):
        path_label = str(subject) if shows_path else ""
        subject = (load_comparison if _is_comparison_directory(subject) else load_record)(subject)
    elif isinstance(subject, Run):
        subject = serialize_run(subject)
    elif not isinstance(subject, Comparison):
        raise InputError(
            f"subjects must be runs, comparisons or their directories, got {subject!r}"
        )

    if isinstance(subject, Comparison):
        summary, prefix = summarize_comparison(subject), f"{path_label}: " if path_label else ""
        names, omitted = summary.display_names
        notes = [prefix + note for note in describe_omitted_settings(omitted)]
        for method in summary.methods:
            if records := subject.records_of(method.method):
                label = prefix + describe_name(names[method.method])
                yield Series(label, records, subject.target, notes, method)
    elif subject["updates"]:
        options = subject["options"]
        label = path_label or describe_algorithm(options["algo"])
        yield Series(label, [add_evaluation_columns(subject)], options["target_return"])
