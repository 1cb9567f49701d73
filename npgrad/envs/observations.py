"""Encoding of observations of any supported space as rows of features."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from npgrad.base.errors import InputError
from npgrad.base.types import Array, Features
from npgrad.nn.one_hot import OneHot, strip_mask

Space = spaces.Space[Any]
Path = tuple[Any, ...]  # the keys that lead to a part of a Tuple or Dict
MAX_FEATURES = 100_000
LEAF_SPACES = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


class Coordinate(NamedTuple):
    """One scalar component of an observation, its bounds, and its first feature column."""

    name: str
    column: int
    low: float
    high: float
    is_one_hot: bool

    @property
    def columns(self) -> slice:
        """The feature columns that encode this coordinate."""
        width = int(self.high - self.low) + 1 if self.is_one_hot else 1
        return slice(self.column, self.column + width)

    def read(self, obs: Features) -> Array:
        """Return this coordinate's values (N,) in `obs` (N, features)."""
        obs = strip_mask(obs)
        if isinstance(obs, OneHot):
            return np.asarray(self.low + obs.indices)
        block = obs[:, self.columns]
        return np.asarray(self.low + block.argmax(axis=1) if self.is_one_hot else block[:, 0])

    def write(self, obs: Array, values: Array) -> None:
        """Set this coordinate to `values` (N,) in `obs` (N, features), in place."""
        if self.is_one_hot:
            obs[:, self.columns] = values[:, None] == np.arange(self.low, self.high + 1)
        else:
            obs[:, self.column] = values


class Encoder:
    """Encodes a vector environment's batch of observations as floats, (N, `size`).

    Box and MultiBinary entries are flattened, and Discrete and MultiDiscrete ones become one-hot.
    A Tuple's parts follow in order, and a Dict's by sorted key, since equal Dicts can differ in
    order. `continuous` (size,) marks the features that come from a Box. `states` is the number
    of distinct observations, which is infinite if any part is a Box.
    """

    def __init__(self, space: Space) -> None:
        _validate_observation_space(space)
        self.space, self._shape = space, space.shape
        self._parts: list[tuple[Any, Encoder]] = []
        self._counts: Array | None = None
        if isinstance(space, spaces.Dict | spaces.Tuple):
            self._parts = [(key, Encoder(part)) for key, part in _get_subspaces(space)]
            self.size: int = sum(part.size for _, part in self._parts)
            self.states: float = math.prod(part.states for _, part in self._parts)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            self.size, self.states = sum(counts.tolist()), math.prod(map(float, counts))
            # In the space's dtype, a narrow integer would overflow and uint64 promote to float.
            self._counts, self._start = counts.astype(int), np.ravel(space.start).astype(int)
            self._offsets = self._counts.cumsum() - self._counts
        else:
            self.size = math.prod(space.shape or ())
            self.states = math.inf if isinstance(space, spaces.Box) else 2.0 ** min(self.size, 99)
        if not 0 < self.size <= MAX_FEATURES:
            raise InputError(f"observations need 1 to {MAX_FEATURES:,} features, got {self.size:,}")
        masks = [part.continuous for _, part in self._parts]
        self.continuous: Array = np.hstack(
            masks or [np.full(self.size, isinstance(space, spaces.Box))]
        )

    def __call__(self, batch: Any) -> Features:
        """Return the features in a new array, since environments may reuse their buffers."""
        if self._parts:
            return np.hstack([np.asarray(part(batch[key])) for key, part in self._parts])
        values = np.array(batch, float if self._counts is None else None)
        if values.shape[1:] != self._shape or values.ndim == 0:
            raise InputError(
                f"an observation has shape {values.shape[1:]}, expected a member of {self.space}"
            )
        values = values if values.ndim == 2 else values.reshape(len(values), -1)
        if self._counts is None:
            return values
        if values.dtype.kind not in "iu":  # a fraction or NaN becomes a number outside the space
            values = values.astype(float).clip(-1e18, 1e18)
            values = np.where(values % 1 == 0, values, 1e18).astype(int)
        indices = values.astype(int, copy=False) - self._start
        if np.count_nonzero((indices < 0) | (indices >= self._counts)):
            raise InputError(f"an observation is outside {self.space}")
        if len(self._counts) == 1:
            return OneHot(indices[:, 0], self.size)
        features = np.zeros((len(values), self.size))
        features[np.arange(len(values))[:, None], indices + self._offsets] = 1
        return features

    def encode_list(self, observations: Sequence[Any] | Array) -> Features:
        """Return the features, (N, size), of N single observations."""
        return self(self.stack(observations))

    def stack(self, observations: Sequence[Any] | Array) -> Any:
        """Return N single observations as a batch, with one entry for each Tuple or Dict part."""
        if not self._parts:
            return observations
        return {key: part.stack([o[key] for o in observations]) for key, part in self._parts}

    def encode_any(self, observations: Any) -> Features:
        """Return the features, (N, size), of a list or array of observations, or of a batch."""
        is_batch = self._parts and isinstance(observations, Mapping | tuple)
        try:
            return self(observations) if is_batch else self.encode_list(observations)
        except InputError:
            raise
        except (TypeError, LookupError, ValueError) as error:
            raise InputError(
                f"an observation is not a member of {self.space}: {error!r}"
            ) from error

    def coordinates(self, name: str = "observation") -> list[Coordinate]:
        """Return the coordinates of an observation, in the order of the features."""
        if self._parts:
            coordinates, offset = [], 0
            for key, part in self._parts:
                label = key if isinstance(key, str) else f"{name}[{key}]"
                coordinates += [
                    x._replace(column=x.column + offset) for x in part.coordinates(label)
                ]
                offset += part.size
            return coordinates
        count = self.size if self._counts is None else len(self._counts)
        names = [f"{name}[{i}]" for i in range(count)] if count > 1 else [name]
        if self._counts is not None:
            last = self._start + self._counts - 1
            spans = zip(names, self._offsets, self._start, last, strict=True)
            return [Coordinate(*span, True) for span in spans]
        low = np.resize(getattr(self.space, "low", 0), count)  # MultiBinary has no bounds
        high = np.resize(getattr(self.space, "high", 1), count)
        return [
            Coordinate(*span, False) for span in zip(names, range(count), low, high, strict=True)
        ]


def normalize_dict_key(key: Any) -> Any:
    """Return a Dict key after a JSON round trip, or unchanged if it is not JSON-serializable."""
    if isinstance(key, tuple | list):  # JSON converts a tuple to a list, which is not hashable
        return tuple(map(normalize_dict_key, key))
    try:
        return json.loads(json.dumps(key, default=np.generic.item))
    except TypeError:
        return key


def _get_subspaces(space: Space) -> list[tuple[Any, Space]]:
    """Return a Tuple's or Dict's keys and parts, in an order that serialization preserves."""
    if isinstance(space, spaces.Dict):
        return sorted(space.items(), key=lambda item: str(normalize_dict_key(item[0])))
    return list(enumerate(space)) if isinstance(space, spaces.Tuple) else []


def iterate_leaves(space: Space, *path: Any) -> Iterator[tuple[Path, Space]]:
    """Yield the path and the space of each leaf: a part that is neither a Tuple nor a Dict."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space
    for key, part in _get_subspaces(space):
        yield from iterate_leaves(part, *path, key)


def _validate_observation_space(space: Space) -> None:
    """Raise InputError, naming the leaves, if `space` has any that cannot be encoded."""
    unsupported = {
        path: part for path, part in iterate_leaves(space) if not isinstance(part, LEAF_SPACES)
    }
    if not unsupported:
        return
    causes = " and ".join(
        "observation" + "".join(f"[{key!r}]" for key in path) + f" is a {type(part).__name__}"
        for path, part in unsupported.items()
    )
    supported_keys = [key for key, _ in _get_subspaces(space) if (key,) not in unsupported]
    # FilterObservation drops only top-level parts, and accepts only strings as Dict keys.
    can_filter = isinstance(space, spaces.Tuple) or all(
        isinstance(key, str) for key in supported_keys
    )
    if supported_keys and can_filter and all(len(path) == 1 for path in unsupported):
        advice = f"drop that with gymnasium.wrappers.FilterObservation(env, {supported_keys})"
    else:
        advice = "drop or convert that with gymnasium.wrappers.TransformObservation"
    raise InputError(
        f"{causes}, and such observations are not supported; use Box, Discrete, MultiDiscrete, "
        f"MultiBinary, or Tuples and Dicts of them, or {advice}"
    )
