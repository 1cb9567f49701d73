"""Creating and locking an output directory, without overwriting a run in it."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from npgrad.base.errors import InputError
from npgrad.base.types import StrPath

RUN_FILE, HISTORY_FILE, CONFIG_FILE = "run.npz", "history.csv", "config.json"
RUN_DIRECTORY_FILES = (RUN_FILE, HISTORY_FILE, CONFIG_FILE)


def expand_path(name: StrPath) -> Path:
    """Return the path with ~ expanded as a shell would. ~run stays a name if no user has it."""
    return Path(os.path.expanduser(name))


def ensure_writable_directory(directory: StrPath) -> Path:
    """Create the directory if necessary, and return its path if a file can be written in it."""
    if directory == "":
        raise InputError("the directory's path is empty; use . for the current directory")
    path = expand_path(directory)
    try:
        path.mkdir(parents=True, exist_ok=True)
        probe = path / f".{uuid.uuid4().hex}"
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from error
    return path


@contextmanager
def lock_directory(directory: StrPath, overwrite: bool = False) -> Iterator[Path]:
    """Yield a writable directory's absolute path, and exclude other writers until exit.

    One that contains a run requires `overwrite`. The lock is released if the process is killed.
    """
    path = ensure_writable_directory(directory)
    with ExitStack() as stack:
        try:
            _acquire_lock(path, stack)
        except (BlockingIOError, FileExistsError):
            raise InputError(f"{path} is in use by a run in progress") from None
        existing_files = [name for name in RUN_DIRECTORY_FILES if (path / name).exists()]
        if existing_files and not overwrite:
            raise InputError(
                f"{path} already contains {existing_files[0]}; choose another directory, or pass "
                "resume or overwrite"
            )
        yield path.absolute()


def _acquire_lock(directory: Path, stack: ExitStack) -> None:
    if sys.platform == "win32":  # Windows deletes a temporary file when the last handle closes
        stack.callback(
            os.close, os.open(directory / ".lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        )
    else:
        import fcntl

        handle = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, handle)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # a forked child may share it
        except BlockingIOError:
            raise
        except OSError:
            pass  # some network file systems cannot lock a directory
