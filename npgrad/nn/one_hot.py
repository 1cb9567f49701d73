"""Observation batches that are not plain arrays: one-hot rows, and rows with action masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from npgrad.base.errors import InputError
from npgrad.base.types import Array, Features


@dataclass(frozen=True, eq=False)
class OneHot:
    """The matrix X (N, width) that is 0 except for X[n, indices[n]] = 1.

    With many states, X would be far larger than the table of logits that it multiplies. This is
    not an array: it has only the members below, and `np.asarray` builds the matrix.

    Parameters
    ----------
    indices : (N,) array of int
        The column of each row's 1.
    width : int
        The number of columns.

    Examples
    --------
    >>> import numpy as np
    >>> X = OneHot(np.array([2, 0]), width=3)
    >>> np.asarray(X)
    array([[0., 0., 1.],
           [1., 0., 0.]])
    >>> X.dot(np.array([10.0, 20.0, 30.0]))
    array([30., 10.])
    """

    indices: Array
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        """(N, width)."""
        return len(self.indices), self.width

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Array | slice) -> "OneHot":
        """Return the rows that a slice, a mask or an index vector selects."""
        if isinstance(rows, tuple) or (selected := self.indices[rows]).ndim != 1:
            self._raise_not_an_array()
        return OneHot(selected, self.width)

    def dot(self, W: Array) -> Array:
        """Return XW, (N, …), for W (width, …): each row of X selects a row of W."""
        if len(W) != self.width:
            raise InputError(f"cannot multiply {self.width} one-hot features by {len(W)} rows")
        return np.asarray(W).take(self.indices, axis=0)

    def transposed_dot(self, dy: Array) -> Array:
        """Return Xᵀdy, (width, out): the rows of dy (N, out), summed by their index."""
        sums = [np.bincount(self.indices, column, self.width) for column in dy.T]
        return np.transpose(sums)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a OneHot stores no matrix, so copy=False is impossible")
        matrix = np.zeros(self.shape, dtype)
        matrix[np.arange(len(self)), self.indices] = 1
        return matrix

    def _raise_not_an_array(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a OneHot is not an array; use its indices, or np.asarray for the matrix")

    # Otherwise NumPy's functions would build the dense matrix implicitly, and == return False.
    __array_function__ = __array_ufunc__ = __eq__ = _raise_not_an_array


@dataclass(frozen=True, eq=False)
class Masked:
    """Observations with their action masks. Every method of a Policy accepts them as obs.

    Selecting rows selects their masks too, so a batch, a minibatch and a subsample of the Fisher
    matrix all use the matching masks. `np.asarray` gives the features alone.

    Parameters
    ----------
    features : (N, features) array or OneHot
    mask : (N, entries) array of bool
        True where an action is legal: one entry for each softmax logit, and two for each Bernoulli
        logit (0 is legal, 1 is legal). It covers the leading Categorical and Bernoulli parts of a
        Product, and may end before the first Bernoulli.

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> policy = npgrad.Policy([npgrad.Dense(1, 3)], npgrad.Categorical(3))
    >>> obs = npgrad.Masked(np.ones((1, 1)), np.array([[True, False, True]]))
    >>> policy.probabilities(np.zeros(policy.size), obs)
    array([[0.5, 0. , 0.5]])
    """

    features: Features
    mask: Array

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the features."""
        return self.features.shape

    def __len__(self) -> int:
        return len(self.mask)

    def __getitem__(self, rows: Array | slice) -> "Masked":
        return Masked(self.features[rows], self.mask[rows])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.features, dtype, copy=copy)


def strip_mask(obs: Features) -> Features:
    """Return the observations without any mask."""
    return obs.features if isinstance(obs, Masked) else obs


def convert_to_features(x: Any, dtype: DTypeLike | None = None) -> Features:
    """Return a OneHot or a Masked unchanged, and anything else as an array."""
    return x if isinstance(x, (OneHot, Masked)) else np.asarray(x, dtype)


def join_rows(parts: Sequence[Any]) -> Features:
    """Concatenate the rows of `parts`: all arrays, all OneHot of one width, or all Masked."""
    if isinstance(parts[0], OneHot):
        return OneHot(np.concatenate([part.indices for part in parts]), parts[0].width)
    if isinstance(parts[0], Masked):
        features = join_rows([part.features for part in parts])
        return Masked(features, np.concatenate([part.mask for part in parts]))
    return np.concatenate(parts)
