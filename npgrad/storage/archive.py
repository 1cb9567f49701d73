"""A tree of values and arrays as one .npz file, written atomically and read without pickle."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.storage.values import decode_value, encode_tree

MAX_ARCHIVE_BYTES = 4 * 10**9


@contextmanager
def write_atomically(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` once it is complete and flushed to disk."""
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with temporary_path.open(mode, encoding=None if "b" in mode else "utf-8") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_tree(path: Path, tree: dict[str, Any]) -> None:
    """Write the tree as JSON in the entry "tree", with {"$array": entry} for each array."""
    arrays: dict[str, Any] = {}

    def store_array(array: Array) -> dict[str, str]:
        if array.dtype.hasobject:
            raise InputError("cannot save an array of dtype object; use a numeric or string dtype")
        name = f"array{len(arrays)}"
        arrays[name] = array
        return {"$array": name}

    arrays["tree"] = np.frombuffer(json.dumps(encode_tree(tree, store_array)).encode(), np.uint8)
    _validate_size(path, sum(array.nbytes for array in arrays.values()))
    with write_atomically(path, "wb") as file:
        np.savez(file, **arrays)  # nothing is pickled, since no array holds objects


def read_tree(path: Path) -> Any:
    """Return the tree that `write_tree` saved."""
    with zipfile.ZipFile(path) as archive:
        _validate_size(path, sum(entry.file_size for entry in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        load_array = cache(arrays.__getitem__)  # an entry that is referenced twice loads once
        return decode_value(json.loads(arrays["tree"].tobytes()), load_array)


def _validate_size(path: Path, size: int) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise InputError(
            f"{path} has {size / 1e9:.3g} GB, more than the {MAX_ARCHIVE_BYTES / 1e9:g} GB limit"
        )
