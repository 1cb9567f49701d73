"""Results on standard output, and progress on standard error."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, TextIO

# The minimum time between two progress lines.
TERMINAL_INTERVAL_SECONDS, LOG_INTERVAL_SECONDS = 0.1, 5.0


def print_json(result: Any) -> None:
    """Print strict JSON: arrays as lists, and NaN and infinity as null."""
    non_strict_json = json.dumps(result, default=lambda array: array.tolist())
    print(json.dumps(json.loads(non_strict_json, parse_constant=lambda _: None), indent=2))


def print_figure_path(file: Path, as_json: bool) -> None:
    """Print the path of a figure that was written."""
    print(json.dumps({"figure": str(file)}, indent=2) if as_json else file)


def write_stderr(text: str) -> None:
    """Write to standard error. If its reader has closed it, discard the output and continue."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        discard_output(sys.stderr)


def discard_output(stream: TextIO) -> None:
    """Redirect a stream to the null device, after its reader has closed it."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Progress:
    """A progress line: rewritten in place on a terminal, and otherwise printed periodically."""

    def __init__(self, unit: str) -> None:
        self._unit, self._is_terminal = unit, sys.stderr.isatty()
        self._first_report: tuple[float, int] | None = None
        self._next_write_time, self._line = 0.0, ""

    def show(self, count: int, total: int, note: str = "") -> None:
        """Report that `count` of `total` units are complete."""
        now = time.monotonic()
        start_time, start_count = self._first_report = self._first_report or (now, count)
        self._line = f"{count:,} of {total:,} {self._unit}{note}"
        if now >= self._next_write_time:
            self._next_write_time = now + (
                TERMINAL_INTERVAL_SECONDS if self._is_terminal else LOG_INTERVAL_SECONDS
            )
            if count > start_count:
                remaining_seconds = (
                    max(total - count, 0) * (now - start_time) / (count - start_count)
                )
                self._line += f", {remaining_seconds:.0f} s left"
            self._write("")
            self._line = self._line if self._is_terminal else ""

    def close(self) -> None:
        """Write the last state, and end its line."""
        if self._line:
            self._write("\n")

    def _write(self, end: str) -> None:
        line = f"\r{self._line}\x1b[K{end}" if self._is_terminal else f"{self._line}\n"
        write_stderr(line)
