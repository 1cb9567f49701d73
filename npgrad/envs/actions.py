"""Conversion of a policy's actions to the form of an action space.

A policy's action is one row of numbers. That of a Tuple or Dict holds the Discrete and
MultiDiscrete parts, then the MultiBinary ones, then the Boxes. One Gaussian or Beta serves
all the Boxes. With a Gaussian, z = [logits, μ, log σ], so a LogStd layer can append log σ.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.envs.observations import LEAF_SPACES, Path, Space, iterate_leaves
from npgrad.policies.bernoulli import Bernoulli
from npgrad.policies.beta import Beta
from npgrad.policies.categorical import Categorical
from npgrad.policies.distribution import Distribution
from npgrad.policies.gaussian import Gaussian
from npgrad.policies.product import MultiCategorical, Product, compute_spans, flatten_parts

MAX_DISCRETE_CHOICES = 256
MIN_INFINITE_BOUND = 1e15  # environments often use the largest float in place of infinity
COMPOSITE_SPACES = (spaces.Tuple, spaces.Dict)
SOFTMAX_SPACES = spaces.Discrete | spaces.MultiDiscrete
BUILT_IN_DISTRIBUTIONS = (Bernoulli, Beta, Categorical, Gaussian, MultiCategorical, Product)


def get_action_parts(space: Space) -> dict[Path, Space]:
    """Return the leaf spaces of `space` by their paths, in the order of the policy's outputs."""
    parts = dict(iterate_leaves(space))
    for path, part in parts.items():
        if not isinstance(part, LEAF_SPACES):
            subscript = "".join(f"[{key!r}]" for key in path)
            raise InputError(
                f"{type(part).__name__} actions are not supported"
                + (f", and action{subscript} is one" if path else "")
                + "; use Box, Discrete, MultiDiscrete, MultiBinary, or Tuples and Dicts of them"
            )
    return {
        path: part
        for space_type in (SOFTMAX_SPACES, spaces.MultiBinary, spaces.Box)
        for path, part in parts.items()
        if isinstance(part, space_type)
    }


def get_softmax_sizes(space: Space) -> list[int]:
    """Return the number of choices in each entry of the Discrete and MultiDiscrete parts."""
    parts = [part for part in get_action_parts(space).values() if isinstance(part, SOFTMAX_SPACES)]
    counts = (part.n if isinstance(part, spaces.Discrete) else part.nvec for part in parts)
    return [size for count in counts for size in np.ravel(count).tolist()]


def get_box_bounds(space: Space) -> tuple[Array, Array]:
    """Return the lower and upper bounds of the Box entries of `space`, if any."""
    boxes = [part for part in get_action_parts(space).values() if isinstance(part, spaces.Box)]
    low = np.concatenate([[], *(box.low.ravel() for box in boxes)], dtype=float)
    high = np.concatenate([[], *(box.high.ravel() for box in boxes)], dtype=float)
    return low, high


def get_effective_bounds(space: Space) -> tuple[Array, Array]:
    """Return the bounds of the Box entries, as infinite from a magnitude of MIN_INFINITE_BOUND."""
    low, high = get_box_bounds(space)
    return (
        np.where(low > -MIN_INFINITE_BOUND, low, -np.inf),
        np.where(high < MIN_INFINITE_BOUND, high, np.inf),
    )


def create_distribution(space: Space, box_distribution: str = "gaussian") -> Distribution:
    """Return the distribution over `space`, with "gaussian" or "beta" for its Box parts."""
    sizes, (low, high) = get_softmax_sizes(space), get_box_bounds(space)
    leaves = get_action_parts(space).values()
    bit_count = sum(_count_entries(leaf) for leaf in leaves if isinstance(leaf, spaces.MultiBinary))
    if len(low) and (low == high).all() and not bit_count and sum(sizes) == len(sizes):
        raise InputError(
            f"the action space {space} contains only one action, since low = high in every Box "
            "entry, so there is nothing to learn; set low < high in at least one entry"
        )
    if sum(sizes) > MAX_DISCRETE_CHOICES:
        raise InputError(
            f"the action space has {sum(sizes):,} discrete choices; the limit is "
            f"{MAX_DISCRETE_CHOICES}"
        )
    parts: list[Distribution] = []
    if sizes:
        is_single = len(sizes) == 1 and not isinstance(space, spaces.MultiDiscrete)
        parts.append(Categorical(sizes[0]) if is_single else MultiCategorical(sizes))
    if bit_count:
        parts.append(Bernoulli(bit_count))
    if len(low):
        parts.append(_create_beta(space) if box_distribution == "beta" else Gaussian(len(low)))
    if not parts:
        raise InputError(f"the action space {space} is empty")
    return Product(parts) if parts[1:] else parts[0]


def _create_beta(space: Space) -> Beta:
    """Return the Beta distribution over the Box entries of `space`, which must be bounded."""
    low, high = get_effective_bounds(space)
    if not np.isfinite([low, high]).all():
        raise InputError(
            f"distribution=beta needs bounded actions, with low and high within "
            f"±{MIN_INFINITE_BOUND:g} in every Box entry, got {space}; bound the action space, or "
            "use distribution=gaussian"
        )
    return Beta(low, high)


def validate_distribution(distribution: Distribution, space: Space) -> None:
    """Raise InputError if `distribution` cannot act in `space`; if custom, check only its shape."""
    default = create_distribution(space)
    is_compatible = np.prod(distribution.action_shape) == np.prod(default.action_shape)
    if is_compatible and all(
        type(part) in BUILT_IN_DISTRIBUTIONS
        for part in (distribution, *flatten_parts(distribution))
    ):
        is_compatible = get_choice_counts(distribution) == get_choice_counts(default)
    if not is_compatible:
        hint = ". Their order is: Discrete and MultiDiscrete parts, MultiBinary parts, Box parts"
        raise InputError(
            f"the policy's {type(distribution).__name__} actions do not fit {space}"
            + (hint if isinstance(space, COMPOSITE_SPACES) else "")
        )


def get_choice_counts(distribution: Distribution) -> list[int]:
    """Return how many values each entry of an action takes, or 0 if it is continuous or unknown."""
    counts = []
    for part in flatten_parts(distribution):
        count = part.size if isinstance(part, Categorical) else 2 * isinstance(part, Bernoulli)
        counts += [count] * math.prod(part.action_shape)
    return counts


def create_decoder(space: Space) -> Callable[[Array], Any]:
    """Return the map from N actions of a policy to a batch of the space, as a VectorEnv takes it.

    That is an array (N, *space.shape), or for a Tuple or Dict, a tuple or dict of such batches.
    """
    if not isinstance(space, COMPOSITE_SPACES):
        return _create_leaf_decoder(space)
    parts = get_action_parts(space)
    columns = dict(zip(parts, compute_spans(map(_count_entries, parts.values())), strict=True))

    def create_part_decoder(part: Space, *path: Any) -> Callable[[Array], Any]:
        if isinstance(part, spaces.Dict):
            by_key = {
                key: create_part_decoder(subspace, *path, key) for key, subspace in part.items()
            }
            return lambda actions: {key: decode(actions) for key, decode in by_key.items()}
        if isinstance(part, spaces.Tuple):
            in_order = [
                create_part_decoder(subspace, *path, key) for key, subspace in enumerate(part)
            ]
            return lambda actions: tuple(decode(actions) for decode in in_order)
        decode, span = _create_leaf_decoder(part), columns[path]
        dtype = None if isinstance(part, spaces.Box) else int  # with a Box part, all are floats
        return lambda actions: decode(np.asarray(actions.reshape(len(actions), -1)[:, span], dtype))

    return create_part_decoder(space)


def _create_leaf_decoder(space: Space) -> Callable[[Array], Array]:
    """Return the decoder of a leaf space.

    Continuous actions are clipped to the bounds here and nowhere else: the gradient estimate
    needs the actions as they were sampled.
    """
    shape = (-1, *(space.shape or ()))
    start = np.asarray(getattr(space, "start", 0)).astype(int)  # int64 + uint64 would be a float
    if isinstance(space, spaces.Discrete) and not start:
        return lambda actions: actions.astype(space.dtype).ravel()
    if not isinstance(space, spaces.Box):
        return lambda actions: (actions.reshape(shape) + start).astype(space.dtype, copy=False)
    low, high = space.low[None], space.high[None]  # as rows, one action needs no broadcasting
    is_float = np.issubdtype(space.dtype, np.floating)

    def decode(actions: Array) -> Array:
        clipped = np.minimum(np.maximum(actions.reshape(shape), low), high)
        return (clipped if is_float else np.rint(clipped)).astype(space.dtype)

    return decode


def select_action(batch: Any, row: int) -> Any:
    """Return one action of a decoded batch, as a single environment takes it."""
    if isinstance(batch, dict):
        return {key: select_action(part, row) for key, part in batch.items()}
    return (
        tuple(select_action(part, row) for part in batch)
        if isinstance(batch, tuple)
        else batch[row]
    )


def decode_action_entries(actions: Array, space: Space) -> Array:
    """Return N decoded actions as one array, (N, entries), for plotting.

    A Tuple's parts follow in order, and a Dict's by sorted key.
    """
    batch = create_decoder(space)(actions)
    pieces = (reduce(getitem, path, batch) for path, _ in iterate_leaves(space))
    return np.hstack([piece.reshape(len(actions), -1) for piece in pieces])


def compute_clipped_fraction(actions: Array, space: Space) -> float:
    """Return the fraction of the Box entries of N actions that lie outside their bounds.

    An entry with low = high is excluded: it has only one value, so clipping it loses nothing.
    """
    low, high = get_box_bounds(space)
    if not (low < high).any():
        return 0.0
    entries = actions.reshape(len(actions), -1)[:, -len(low) :]
    return float(((entries < low) | (entries > high))[:, low < high].mean())


def _count_entries(space: Space) -> int:
    return math.prod(space.shape or ())
