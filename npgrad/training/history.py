"""A run's history: a log of its updates, which training writes and never reads."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npgrad.base.types import Array
from npgrad.training.update_record import UpdateRecord

Columns = dict[str, Array]


class History:
    """The records of a run's updates, after any `columns` of an earlier part of the run.

    Records are converted to columns when those are first read, so that a callback may read them
    after every update. The columns that a callback adds are kept apart from the records.
    """

    def __init__(self, columns: Mapping[str, Array] | None = None) -> None:
        self._columns = {name: column.copy() for name, column in (columns or {}).items()}
        self._converted_count = len(self._columns.get("steps", ()))
        self._pending_records: list[UpdateRecord] = []
        self._callback_cells: dict[str, dict[int, Any]] = {}  # by column, then by row index

    def append(self, record: UpdateRecord) -> None:
        """Log an update."""
        self._pending_records.append(record)

    def add_callback_cells(self, cells: Mapping[str, Any]) -> None:
        """Add a callback's values to the last row."""
        last_index = self._converted_count + len(self._pending_records) - 1
        for name, value in cells.items():
            if name not in self._callback_cells:  # a resumed run may have the column already
                stored_cells = self._columns.pop(name, np.zeros(0)).tolist()
                self._callback_cells[name] = dict(enumerate(stored_cells))
            self._callback_cells[name][last_index] = value

    def add_final_evaluation(self, step_count: int, needs_sampling: bool) -> None:
        """Log the final evaluation, which follows the last update, in that update's row."""
        self._convert_pending_records()
        self._columns["test_steps"][-1] += step_count
        self._columns["needs_sampling"][-1] = needs_sampling

    def get_columns(self, row_count: int) -> Columns:
        """Return a copy of the first rows, as arrays (row_count,) or (row_count, trials)."""
        if not row_count:
            return {}
        self._convert_pending_records()
        columns = {name: column[:row_count].copy() for name, column in self._columns.items()}
        for name, cells in self._callback_cells.items():
            columns[name] = create_column([cells.get(i, math.nan) for i in range(row_count)])
        return columns

    def _convert_pending_records(self) -> None:
        rows = [record.to_row() for record in self._pending_records]
        if not rows:
            return
        names = dict.fromkeys([*self._columns, *(name for row in rows for name in row)])
        for name in names:
            added = _create_record_column(name, rows)
            if self._converted_count:
                known = self._columns.get(name, np.full(self._converted_count, math.nan))
                added = _concatenate_columns(known, added)
            self._columns[name] = added
        self._converted_count += len(rows)
        self._pending_records.clear()


def create_column(cells: Sequence[Any]) -> Array:
    """Return a numeric array if one holds all the cells, or else strings, with "" for NaN."""
    column = np.array(cells)
    if column.dtype.kind not in "UO":
        return column
    return np.array(["" if cell != cell else str(cell) for cell in cells])  # only NaN ≠ itself


def _create_record_column(name: str, rows: Sequence[Mapping[str, Any]]) -> Array:
    cells = [row.get(name, math.nan) for row in rows]
    if not isinstance(cells[0], list):
        return create_column(cells)
    padding = "" if name == "trial_verdict" else math.nan
    width = max(map(len, cells))
    return np.array([cell + [padding] * (width - len(cell)) for cell in cells], type(padding))


def _concatenate_columns(first: Array, second: Array) -> Array:
    """Join two parts of a column, of which one may be narrower, or NaN in place of strings."""
    if first.ndim == 2:
        width = max(first.shape[1], second.shape[1])
        padding = "" if first.dtype.kind == "U" else math.nan
        first, second = (
            np.hstack([part, np.full((len(part), width - part.shape[1]), padding)])
            for part in (first, second)
        )
    elif (first.dtype.kind == "U") != (second.dtype.kind == "U"):
        return create_column([*first.tolist(), *second.tolist()])
    return np.concatenate([first, second])
