"""A comparison's directory: its manifest, a subdirectory for each finished run, and the tables."""

import json
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npgrad.base.errors import InputError, RunError
from npgrad.base.types import StrPath
from npgrad.comparison.labels import MethodName
from npgrad.comparison.metrics import add_evaluation_columns
from npgrad.comparison.result import Comparison, RunKey, summarize_comparison
from npgrad.comparison.tables import format_markdown
from npgrad.storage.archive import write_atomically
from npgrad.storage.comparison_migrations import migrate_manifest, migrate_run
from npgrad.storage.records import (
    Record,
    format_csv,
    load_record,
    require_format,
    save_record,
    translate_read_errors,
    write_export,
)
from npgrad.storage.run_directory import RUN_DIRECTORY_FILES, RUN_FILE, expand_path, lock_directory
from npgrad.storage.values import decode_env_args, encode_env_args
from npgrad.training.resolve import MUTABLE_ON_RESUME

FORMAT, VERSION = "npgrad comparison", 2
MANIFEST_FILE = "comparison.json"
MARKDOWN_FILE, FIGURE_FILE, CSV_FILE = "comparison.md", "comparison.png", "comparison.csv"
EXPORT_FILES = (MARKDOWN_FILE, FIGURE_FILE, CSV_FILE)
MAX_DIRECTORY_NAME_LENGTH = 60  # in characters, before the checksum
# A label with such an ending could be the name of one of npgrad's files, or of another method.
RESERVED_ENDING = re.compile(r"(\.(json|md|csv|png|npz)|-[0-9a-f]{8})$")
WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
CONFLICT_ADVICE = "choose another directory, or pass overwrite"


class Manifest(NamedTuple):
    """The content of MANIFEST_FILE: a Comparison without runs, and each method's subdirectory."""

    comparison: Comparison
    subdirectories: dict[str, str]

    def get_run_directory(self, directory: Path, key: RunKey) -> Path:
        """Return the directory of the run `key` inside the comparison's `directory`."""
        label, seed = key
        return directory / self.subdirectories[label] / f"seed{seed:d}"


def create_directory_name(label: str) -> str:
    """Return a name for the method's subdirectory that is valid on Linux, macOS and Windows.

    A label that has to be changed gets its checksum appended, which keeps the names distinct.
    """
    name = re.sub(r"[^a-z0-9_.]+", "-", label.lower())[:MAX_DIRECTORY_NAME_LENGTH].strip("-.")
    if not name or WINDOWS_DEVICE_NAME.match(name):
        name = f"method-{name}".rstrip("-")
    if name == label and not RESERVED_ENDING.search(name):
        return name
    return f"{name}-{zlib.crc32(label.encode(errors='surrogatepass')):08x}"


def load_comparison(folder: StrPath) -> Comparison:
    """Load a comparison, with those of its runs that have finished.

    Parameters
    ----------
    folder : path
        The directory that was passed to `compare` as `out`.

    Returns
    -------
    Comparison
    """
    directory = expand_path(folder)
    manifest = _load_manifest(directory)
    _load_finished_runs(manifest, directory)
    return manifest.comparison


class ComparisonWriter:
    """Saves `comparison` in `directory` as its runs finish.

    Without `overwrite`, the constructor adds the directory's finished runs to `comparison`. With
    it, the directory is unchanged until every method has a finished run, because some invalid
    options are detected only during training.
    """

    def __init__(
        self, comparison: Comparison, directory: Path, overwrite: bool, can_reuse_runs: bool
    ) -> None:
        self._comparison, self._directory = comparison, directory
        self._previous: Manifest | None = None
        if (directory / MANIFEST_FILE).exists():
            with suppress(*[InputError] if overwrite else []):  # a damaged one can be overwritten
                self._previous = _load_manifest(directory)
        known = self._previous.subdirectories if self._previous and not overwrite else {}
        names = {
            label: known.get(label, create_directory_name(label)) for label in comparison.options
        }
        self._manifest = Manifest(comparison, names)
        self._is_overwrite_pending = overwrite and any(map(Path.exists, self._list_output_files()))
        if self._is_overwrite_pending:
            return
        if not overwrite:
            self._validate_no_conflicts()
        _load_finished_runs(self._manifest, directory)
        if comparison.records and not can_reuse_runs:
            raise InputError(
                f"{directory} contains finished runs of a custom environment or class, which may "
                "have changed since; pass resume if it has not, or else overwrite"
            )
        self._save_manifest()

    def save_result(self, key: RunKey) -> None:
        """Save the record or the failure that the comparison has for `key`."""
        if self._is_overwrite_pending:
            if not self._find_methods_without_runs():
                self._replace_previous_comparison()
        elif key in self._comparison.records:
            self._save_run(key)
        else:
            self._save_manifest()

    def save_tables(self) -> None:
        """Write the tables as Markdown, and every update as CSV."""
        comparison = self._comparison
        if self._is_overwrite_pending:
            label = self._find_methods_without_runs()[0]
            raise RunError(
                f"{self._directory} was not overwritten, because every run of {label} failed: "
                f"{comparison.failures[label, comparison.seeds[0]]}"
            )
        write_export(self._directory / CSV_FILE, format_csv(comparison.table()))
        write_export(
            self._directory / MARKDOWN_FILE, format_markdown(summarize_comparison(comparison))
        )

    def _find_methods_without_runs(self) -> list[str]:
        finished_labels = {label for label, _ in self._comparison.records}
        return [label for label in self._comparison.options if label not in finished_labels]

    def _list_run_directories(self, manifest: Manifest | None) -> dict[RunKey, Path]:
        if manifest is None:
            return {}
        keys = manifest.comparison.planned
        return {key: manifest.get_run_directory(self._directory, key) for key in keys}

    def _list_output_files(self) -> list[Path]:
        """Return every path to which saving this comparison can write."""
        run_directories = self._list_run_directories(self._manifest).values()
        run_files = [path / name for path in run_directories for name in RUN_DIRECTORY_FILES]
        return [self._directory / name for name in (MANIFEST_FILE, *EXPORT_FILES)] + run_files

    def _validate_no_conflicts(self) -> None:
        """Raise InputError if saving would replace another program's files, or orphan a run."""
        planned = self._list_run_directories(self._manifest)
        conflicting_paths = [
            path / name
            for path in planned.values()
            if not (path / RUN_FILE).exists()
            for name in RUN_DIRECTORY_FILES
        ]
        if self._previous is None:
            conflicting_paths += [self._directory / name for name in (*EXPORT_FILES, RUN_FILE)]
        for path in conflicting_paths:
            if path.exists():
                raise InputError(f"{path.parent} already contains {path.name}; {CONFLICT_ADVICE}")
        for (label, seed), path in self._list_run_directories(self._previous).items():
            if (label, seed) not in planned and (path / RUN_FILE).exists():
                raise InputError(
                    f"{self._directory} contains a comparison that also has {label} with seed "
                    f"{seed}; include that run, {CONFLICT_ADVICE}"
                )

    def _replace_previous_comparison(self) -> None:
        """Delete npgrad's files at the previous and the new paths, and save the finished runs."""
        previous, planned = map(self._list_run_directories, (self._previous, self._manifest))
        for path in {*previous.values(), *planned.values()}:
            with lock_directory(path, overwrite=True):  # another process may be resuming this run
                for name in RUN_DIRECTORY_FILES:
                    (path / name).unlink(missing_ok=True)
            with suppress(OSError):  # either directory may contain other files
                path.rmdir()
                path.parent.rmdir()
        for name in EXPORT_FILES:
            (self._directory / name).unlink(missing_ok=True)
        self._is_overwrite_pending = False
        self._save_manifest()
        for key in self._comparison.records:
            self._save_run(key)

    def _save_run(self, key: RunKey) -> None:
        record = self._comparison.records[key] | {"request": _create_request(self._comparison, key)}
        with lock_directory(self._manifest.get_run_directory(self._directory, key)) as path:
            save_record(record, path)

    def _save_manifest(self) -> None:
        comparison = self._comparison
        content = {
            "format": FORMAT,
            "version": VERSION,
            "env": comparison.env,
            "env_args": encode_env_args(comparison.env_args),
            "options": comparison.options,
            "seeds": comparison.seeds,
            "target": comparison.target,
            "cells": comparison.cells,
            "names": {label: name._asdict() for label, name in comparison.names.items()},
            "directories": self._manifest.subdirectories,
            "failures": [[*key, error] for key, error in comparison.failures.items()],
        }
        with write_atomically(self._directory / MANIFEST_FILE) as file:
            json.dump(content, file, indent=2)


def _load_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST_FILE
    with translate_read_errors(path, "comparison"):
        content = json.loads(path.read_bytes())
        require_format(path, content, FORMAT, VERSION)
        content = migrate_manifest(content)
        comparison = Comparison(
            str(content["env"]),
            decode_env_args(content["env_args"]),
            {label: dict(options) for label, options in content["options"].items()},
            [int(seed) for seed in content["seeds"]],
            None if content["target"] is None else float(content["target"]),
            failures={(label, seed): error for label, seed, error in content["failures"]},
            cells={label: dict(cell) for label, cell in content["cells"].items()},
            names={
                label: MethodName(**name | {"settings": tuple(map(tuple, name["settings"]))})
                for label, name in content["names"].items()
            },
        )
        subdirectories = {label: content["directories"][label] for label in comparison.options}
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in subdirectories.values()):
            raise ValueError(
                f"directories must be names without path separators, got {subdirectories}"
            )
        return Manifest(comparison, subdirectories)


def _load_finished_runs(manifest: Manifest, directory: Path) -> None:
    """Add the stored runs to the manifest's comparison. Each must match its request exactly."""
    comparison = manifest.comparison
    for key in comparison.planned:
        path = manifest.get_run_directory(directory, key)
        if not (path / RUN_FILE).exists():
            continue
        record, expected = load_record(path), _create_request(comparison, key)
        actual = record.get("request") or _infer_request(record, expected)
        for name in expected | actual:
            # As JSON text, 1 differs from 1.0 and from true, and NaN equals itself.
            values = [json.dumps(value.get(name), sort_keys=True) for value in (actual, expected)]
            if values[0] != values[1]:
                raise InputError(
                    f"{path} contains a run with {name}={actual.get(name)}, not "
                    f"{expected.get(name)}; {CONFLICT_ADVICE}"
                )
        migrate_run(record, actual)
        comparison.records[key] = add_evaluation_columns(record)


def _create_request(comparison: Comparison, key: RunKey) -> Any:
    """Return everything that determines the run `key`, after a round trip through JSON."""
    label, seed = key
    problem = {
        "env": comparison.env,
        "env_args": encode_env_args(comparison.env_args),
        "seed": seed,
    }
    return json.loads(json.dumps(problem | comparison.options[label]))


def _infer_request(record: Record, expected: dict[str, Any]) -> Any:
    """Return the request of a run that `train` has saved, such as by resuming it."""
    stored = {"env": record["env"], "env_args": encode_env_args(record["env_args"])}
    stored |= record["options"]
    if record["steps"] >= expected["steps"] or np.any(record["history"].get("reached", "") != ""):
        stored = {name: stored[name] for name in stored.keys() - MUTABLE_ON_RESUME}
    else:
        stored["steps"] = record["steps"]
    # An option such as num_envs may be None in a request, and is then resolved by the run.
    relevant = {name: value for name, value in stored.items() if expected.get(name) is not None}
    return expected | json.loads(json.dumps(relevant))
