"""The result of a check, with text and HTML representations."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Literal

import numpy as np

from npgrad.base.text_tables import format_table
from npgrad.base.types import Array

Verdict = Literal["pass", "fail", "inconclusive"]

TABLE_HEADER = (
    "block",
    "verdict",
    "worst entry",
    "analytic",
    "numerical",
    "±",
    "resolution",
    "likely cause",
)


@dataclass(frozen=True)
class CheckRow:
    """One block's verdict, and its worst entry: the one with the largest error or uncertainty."""

    name: str
    verdict: Verdict
    # The entry of the block's derivative; None for a direction.
    index: tuple[int, ...] | None = None
    analytic: float | None = None
    numerical: float | None = None
    error: float | None = None  # the tolerance: the error bound plus the analytic round-off
    cause: str = ""
    # The plain central difference of that entry at each step, both (K,), for the figure.
    steps: Array = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    central: Array = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    # The smallest error that is always detected, as a fraction of the block's largest entry.
    resolution: float | None = None

    def format_cells(self) -> tuple[object, ...]:
        """Return the row's cells, in the order of TABLE_HEADER."""
        location = "direction" if self.steps.size else None
        if self.index is not None:
            location = str(list(self.index)) if self.index else None
        numbers = self.analytic, self.numerical, self.error, self.resolution
        formats = zip(numbers, (".9g", ".9g", ".1e", ".0e"), strict=True)
        cells = (None if value is None else format(value, spec) for value, spec in formats)
        return self.name, self.verdict, location, *cells, self.cause


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The result of a check. It prints as a table, and is true only for a pass.

    So a test can be ``assert report, report``. Two reports can be joined with ``+``.

    Attributes
    ----------
    rows : tuple of CheckRow
        One for each block or identity. A row has a `name`, a `verdict` and a likely `cause`; and,
        for its worst entry, the `index`, `analytic` and `numerical` values, and tolerance `error`.
    notes : tuple of str
        Remarks on the check as a whole.
    verdict : {"pass", "fail", "inconclusive"}
        "fail" if any row fails, "pass" if all pass, and otherwise "inconclusive".
    failures : tuple of CheckRow
        The rows that fail.
    resolution : float
        The smallest error that is always detected in every row, as a fraction of its largest entry.
    """

    rows: tuple[CheckRow, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def combine(cls, reports: Mapping[str, "CheckReport"]) -> "CheckReport":
        """Join several reports into one.

        Parameters
        ----------
        reports : mapping of str to CheckReport
            The reports by name. Each name is prefixed to the names of that report's rows.

        Returns
        -------
        CheckReport
            All the rows, and each distinct note once.
        """
        rows = (
            replace(row, name=name if row.name == "x" else f"{name}: {row.name}")
            for name, report in reports.items()
            for row in report.rows
        )
        notes = (note for report in reports.values() for note in report.notes)
        return cls(tuple(rows), tuple(dict.fromkeys(notes)))

    @property
    def verdict(self) -> Verdict:
        """Return "pass", "fail" or "inconclusive"."""
        if self.failures:
            return "fail"
        return "pass" if {row.verdict for row in self.rows} == {"pass"} else "inconclusive"

    @property
    def failures(self) -> tuple[CheckRow, ...]:
        """Return the rows that fail."""
        return tuple(row for row in self.rows if row.verdict == "fail")

    @property
    def resolution(self) -> float:
        """Return the smallest error, as a fraction of a row's largest entry, that is detected."""
        return max((row.resolution for row in self.rows if row.resolution is not None), default=inf)

    def __add__(self, other: "CheckReport") -> "CheckReport":
        return CheckReport(self.rows + other.rows, tuple(dict.fromkeys(self.notes + other.notes)))

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        table = format_table(TABLE_HEADER, [row.format_cells() for row in self.rows])
        notes = (f"Note: {note}." for note in self.notes)
        return "\n".join([self._format_headline(), table, *notes])

    def _repr_html_(self) -> str:
        def format_html_row(tag: str, cells: Iterable[object]) -> str:
            texts = (html.escape("" if cell is None else str(cell)) for cell in cells)
            return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

        rows = "".join(
            format_html_row("td" if r.verdict == "pass" else "th", r.format_cells())
            for r in self.rows
        )
        notes = "".join(f"<p>Note: {html.escape(note)}.</p>" for note in self.notes)
        table = f"<table>{format_html_row('th', TABLE_HEADER)}{rows}</table>"
        return f"<p><b>{self._format_headline()}</b></p>{table}{notes}"

    def _format_headline(self) -> str:
        verdict = self.verdict
        count = sum(row.verdict == verdict for row in self.rows)
        summary = f"{verdict}: {count} of {len(self.rows)} row{'s' * (len(self.rows) != 1)}"
        if verdict == "inconclusive":
            return f"{summary}; the derivative is neither confirmed nor refuted there"
        min_resolution = min((row.resolution or inf for row in self.rows), default=inf)
        if not min_resolution < 1:
            return f"{summary}; an error of any size might be undetected"
        if not self.resolution < 1:
            return f"{summary}; in some rows an error of any size might be undetected"
        resolution_text = f"{self.resolution:.1e}"
        if self.resolution > 100 * min_resolution:  # one number would misrepresent most rows
            resolution_text = f"{min_resolution:.0e} to {resolution_text}, by row,"
        return f"{summary}; any error above {resolution_text} of the largest entry is detected"


def create_verdict_report(verdict: Verdict, cause: str = "") -> CheckReport:
    """Return a report with one row, which has a `verdict` and a `cause` but no numbers."""
    return CheckReport((CheckRow("x", verdict, cause=cause),))
