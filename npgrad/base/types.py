"""The type aliases that every package uses."""

from os import PathLike
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Observations as rows, (N, features): an array, or for one Discrete space an `nn.one_hot.OneHot`.
# Both have `len`, `shape`, `dot` and selection of rows. For anything else, call `np.asarray` first.
Features: TypeAlias = Array | Any
# Named arrays, built-in values and nested States: anything that can be saved without pickle.
State: TypeAlias = dict[str, Any]
StrPath: TypeAlias = str | PathLike[str]
