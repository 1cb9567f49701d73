"""Periodic saves of a run, and a final save on any exit from training."""

import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from npgrad.base.errors import InputError, RunError
from npgrad.storage.records import save_record
from npgrad.storage.run_directory import RUN_FILE
from npgrad.training.run import Run, RunStatus, serialize_run

# Before each attempt at the last save. Windows cannot replace a file while a reader has it open.
RETRY_DELAYS_SECONDS = (0, 0.05, 0.1, 0.2, 0.5, 1, 2)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended `train` or `compare`.

    Attributes
    ----------
    run : Run
        From `train`, the run after its last complete update.
    comparison : Comparison
        From `compare`, the runs that had finished.
    """

    run: Run
    comparison: Any


class Checkpointer:
    """Holds the latest complete `run`, and saves it to `directory`, if any, at an interval."""

    def __init__(self, run: Run, directory: Path | None, interval_seconds: float) -> None:
        self.run = run
        self._directory, self._interval_seconds = directory, interval_seconds
        self._next_save_time = 0.0

    def save_if_due(self) -> None:
        """Save a running run if the interval has elapsed. A failure only warns."""
        if self.run.status != "running" or time.monotonic() < self._next_save_time:
            return
        try:
            self._save()
        except (OSError, InputError) as error:
            message = f"cannot save to {self._directory}: {error}; training continues"
            warnings.warn(f"{message}, and the next save tries again", stacklevel=2)
        self._next_save_time = time.monotonic() + self._interval_seconds

    @contextmanager
    def save_on_exit(self) -> Iterator[None]:
        """Save when the block exits. An exception gets the run as its attribute `run`."""
        with convert_sigterm_to_interrupt(self._directory is not None):
            try:
                self.save_if_due()
                yield
                failure = self._save_with_retries()
            except KeyboardInterrupt:
                raise self._save_on_error(Interrupted("interrupted"), "interrupted") from None
            except Exception as error:
                raise self._save_on_error(error, "failed")  # noqa: B904 - it is the same error
        if failure:
            raise self._attach_run(RunError(failure), is_saved=False)

    @property
    def _can_save(self) -> bool:
        """Whether there is a directory, and the run would not replace another by an empty one."""
        if self._directory is None:
            return False
        return self.run.updates > 0 or not (self._directory / RUN_FILE).exists()

    def _save(self) -> None:
        if self._directory and self._can_save:
            save_record(serialize_run(self.run), self._directory)

    def _save_with_retries(self) -> str | None:
        """Save for the last time, and return the error message if that fails."""
        for delay in RETRY_DELAYS_SECONDS:
            time.sleep(delay)
            try:
                self._save()
                return None
            except (OSError, InputError) as error:
                failure = f"cannot save to {self._directory}: {error}; any earlier save is intact"
                if not isinstance(error, PermissionError):
                    break
        return failure

    def _save_on_error(self, error: BaseException, status: RunStatus) -> BaseException:
        if self.run.status == "running":
            self.run = replace(self.run, status=status)
        can_save = self._can_save
        try:
            failure = self._save_with_retries()
        except KeyboardInterrupt:  # the exception must still carry the run
            failure = f"the save to {self._directory} was interrupted; any earlier save is intact"
        if failure:
            error.args = (*error.args[:1], failure)
        return self._attach_run(error, is_saved=can_save and not failure)

    def _attach_run(self, error: Any, is_saved: bool) -> BaseException:
        error.run = self.run
        if isinstance(error, Interrupted | RunError):
            location = "not saved; in Python, pass the exception's .run as resume= to continue"
            if is_saved:
                location = (
                    f"saved in {self._directory}; continue with --resume, or resume=True in Python"
                )
            causes = "; ".join(map(str, error.args))
            error.args = (f"{causes}\nThe run at {self.run.steps:,} steps is {location}",)
        return cast(BaseException, error)


@contextmanager
def convert_sigterm_to_interrupt(enabled: bool) -> Iterator[None]:
    """Let SIGTERM raise KeyboardInterrupt, if `enabled` and this is the main thread."""
    if not enabled or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
