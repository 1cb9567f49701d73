"""Saving and loading a run's record."""

import csv
import io
import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array, StrPath
from npgrad.storage.archive import read_tree, write_atomically, write_tree
from npgrad.storage.migrations import migrate_record
from npgrad.storage.run_directory import CONFIG_FILE, HISTORY_FILE, RUN_FILE, expand_path
from npgrad.storage.values import encode_env_args, encode_value

# A run as built-in values and arrays, which need none of the user's classes; see docs/format.md.
Record = dict[str, Any]

FORMAT, VERSION = "npgrad run", 4
SUMMARY_FIELDS = {
    "env": str,
    "env_args": dict,
    "dynamics": str,
    "status": str,
    "steps": int,
    "seconds": float,
    "updates": int,
    "options": dict,
}
# The attributes of a Run that its record holds unchanged, with their types.
VERBATIM_FIELDS = SUMMARY_FIELDS | {
    "theta": np.ndarray,
    "state": dict,
    "random_state": dict,
    "heuristic_states": dict,
    "steps_under_way": int,
    "env_args_lost_types": bool,
}


def save_record(record: Record, directory: Path) -> None:
    """Replace the directory's run.npz, and then the two human-readable exports."""
    write_tree(directory / RUN_FILE, record)
    summary = {name: record[name] for name in ("format", "version", "packages", *SUMMARY_FIELDS)}
    summary["env_args"] = encode_env_args(record["env_args"])
    summary["options"] = {
        name: encode_value(list(value) if isinstance(value, tuple) else value)
        for name, value in record["options"].items()
    }
    write_export(directory / CONFIG_FILE, json.dumps(summary, indent=2, ensure_ascii=False))
    write_export(directory / HISTORY_FILE, format_csv(select_flat_columns(record["history"])))


def select_flat_columns(history: Mapping[str, Array]) -> dict[str, Array]:
    """Return the columns that hold one value for each update."""
    return {name: column for name, column in history.items() if column.ndim == 1}


def write_export(path: Path, text: str) -> None:
    """Write a file that npgrad never reads. If it is locked, as by a spreadsheet, only warn."""
    try:
        with write_atomically(path, "wb") as file:  # text mode would change the line endings
            file.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        message = f"{path} is out of date ({error.strerror}), but the runs themselves are saved"
        warnings.warn(message, stacklevel=2)


def format_csv(columns: Mapping[str, Array]) -> str:
    """Return columns (rows,) under their names, as CSV."""
    text = io.StringIO()
    rows = [columns.keys(), *zip(*columns.values(), strict=True)]
    # With the standard CRLF as its line ending, the writer quotes a cell that holds CR or LF.
    csv.writer(text).writerows(map(_format_csv_cell, row) for row in rows)
    return text.getvalue()


def load_record(directory: StrPath) -> Record:
    """Return a saved run as a record, which needs none of the user's classes."""
    path = locate_run_file(directory)
    with translate_read_errors(path, "run"):
        record: Record = read_tree(path)
        require_format(path, record, FORMAT, VERSION)
        migrate_record(record)
        for name, expected_type in VERBATIM_FIELDS.items():
            if not isinstance(record[name], expected_type):
                actual_name = type(record[name]).__name__
                raise TypeError(f"{name} has type {actual_name}, expected {expected_type.__name__}")
        if any(column.shape[0] != record["updates"] for column in record["history"].values()):
            raise ValueError(f"the history does not have {record['updates']} rows, one per update")
    return record


def require_format(path: Path, tree: dict[str, Any], name: str, version: int) -> None:
    """Raise unless the tree has the format `name`, in `version` or an earlier one."""
    if tree["format"] != name:
        raise ValueError(f"its format is {tree['format']!r}, expected {name!r}")
    if tree["version"] > version:
        raise InputError(
            f"{path} has format version {tree['version']}, and this npgrad reads up to "
            f"{version}; upgrade npgrad"
        )


@contextmanager
def translate_read_errors(path: Path, content_name: str) -> Iterator[None]:
    """Convert any exception from reading an invalid file to an InputError that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(
                f"cannot read a {content_name} from {path}: {error.strerror}"
            ) from error
        raise InputError(
            f"{path} is truncated, corrupt or not an npgrad {content_name} ({error})"
        ) from error


def locate_run_file(directory: StrPath) -> Path:
    """Return the path of the directory's run file. A path to a file is returned unchanged."""
    path = expand_path(directory)
    if not (path / RUN_FILE).exists() and (run_files := sorted(path.glob(f"*/seed*/{RUN_FILE}"))):
        raise InputError(
            f"{path} contains several runs; specify one, such as {run_files[0].parent}"
        )
    return path if path.is_file() else path / RUN_FILE


def _format_csv_cell(value: Any) -> Any:
    """Return NaN as an empty cell, and escape a string that a spreadsheet would evaluate."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return "" if value != value else value  # only NaN differs from itself
