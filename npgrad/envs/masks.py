"""Action masks: locating them in an environment, reading them and validating them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.envs.actions import SOFTMAX_SPACES, get_action_parts, get_softmax_sizes
from npgrad.envs.batched import AnyVectorEnv
from npgrad.envs.infos import get_info_entries
from npgrad.envs.list_vector_env import ListVectorEnv
from npgrad.envs.observations import Path, Space

MASK_KEY = "action_mask"  # in a Dict observation, or in the info
ATTRIBUTE_NAME = "action_masks"  # a method, a property or an attribute
MaskSource = Literal["observation", "method", "info"]


class MaskLayout(NamedTuple):
    """The number of mask entries for each component of an action.

    `sizes` covers the Discrete and MultiDiscrete components, and then the MultiBinary ones, which
    have two entries each. A mask may omit the latter, and then covers `softmax_count` components.
    """

    sizes: Array
    softmax_count: int


def get_mask_layout(space: Space) -> MaskLayout:
    """Return the layout of the masks of an action space."""
    parts, sizes = get_action_parts(space), get_softmax_sizes(space)
    softmax_count = len(sizes)
    softmax_paths = [path for path, part in parts.items() if isinstance(part, SOFTMAX_SPACES)]
    binary_paths = [path for path, part in parts.items() if isinstance(part, spaces.MultiBinary)]
    if not (softmax_paths or binary_paths):
        raise InputError(
            f"action_mask needs MultiBinary, Discrete or MultiDiscrete actions, got {space}"
        )

    # If the space's order differs from the policy's, a mask could be meant in either order, and
    # the wrong one would allow illegal actions.
    def is_in_space_order(paths: list[Path]) -> bool:
        return paths == sorted(paths, key=partial(_get_key_indices, space))

    if not is_in_space_order(softmax_paths or binary_paths):
        raise InputError(
            "an action mask lists a Dict's parts by sorted key; put the discrete parts of "
            f"{space} in that order too"
        )
    if is_in_space_order(softmax_paths + binary_paths):
        sizes += [2] * sum(math.prod(parts[path].shape or ()) for path in binary_paths)
    return MaskLayout(np.array(sizes), softmax_count)


def _get_key_indices(space: Any, path: Path) -> list[int]:
    """Return the index of each key of `path` in the order of `space`."""
    indices = []
    for key in path:
        indices.append(list(space.keys()).index(key) if isinstance(space, spaces.Dict) else key)
        space = space[key]
    return indices


def is_in_observation(space: Space) -> bool:
    """Return whether the observations of `space` are Dicts that contain the mask."""
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces


def find_mask_source(env: AnyVectorEnv, info: Any) -> MaskSource | None:
    """Return where `env` provides its masks, given the `info` of a reset, or None."""
    if is_in_observation(env.single_observation_space):
        return "observation"
    base_env = env.unwrapped
    if isinstance(base_env, AsyncVectorEnv):
        has_attribute = all(base_env.call("has_wrapper_attr", ATTRIBUTE_NAME))
    else:
        is_sequential = isinstance(base_env, SyncVectorEnv | ListVectorEnv)
        has_attribute = is_sequential and vars(base_env)["envs"][0].has_wrapper_attr(ATTRIBUTE_NAME)
    if has_attribute or _read_vector_attribute(env) is not None:
        return "method"
    return None if get_info_entries(info, MASK_KEY, env.num_envs)[0] is None else "info"


def read_masks(
    source: MaskSource, env: AnyVectorEnv, observations: Any, info: Any, env_indices: Array
) -> Sequence[Any] | Array:
    """Return the current masks of the sub-environments at `env_indices`, not yet validated."""
    base_env: Any = env.unwrapped
    if source == "observation":
        masks = observations[MASK_KEY]
        if isinstance(masks, Mapping | tuple):  # batched by part, not by sub-environment
            raise InputError(f"observation[{MASK_KEY!r}] must be one array, got a Tuple or Dict")
    elif source == "info":
        masks = get_info_entries(info, MASK_KEY, env.num_envs)
    elif (masks := _read_vector_attribute(env)) is None:
        if not isinstance(base_env, AsyncVectorEnv):
            return [
                _resolve(base_env.envs[i].get_wrapper_attr(ATTRIBUTE_NAME)) for i in env_indices
            ]
        masks = base_env.call(ATTRIBUTE_NAME)
    if len(masks) != env.num_envs:
        raise InputError(
            f"expected one action mask for each of num_envs={env.num_envs}, got {len(masks)}"
        )
    return masks[env_indices] if isinstance(masks, np.ndarray) else [masks[i] for i in env_indices]


def _read_vector_attribute(env: Any) -> Any:
    """Return the masks of the outermost vector wrapper or environment that has any, or None."""
    masks = _resolve(getattr(env, ATTRIBUTE_NAME, None))
    if masks is None and isinstance(env, VectorWrapper):
        return _read_vector_attribute(env.env)
    return masks


def _resolve(attribute: Any) -> Any:
    return attribute() if callable(attribute) else attribute


def validate_masks(masks: Sequence[Any] | Array, layout: MaskLayout) -> Array:
    """Return N masks as booleans, (N, entries). Each component must have a legal value."""
    if not (isinstance(masks, np.ndarray) and masks.ndim == 2 and masks.dtype != object):
        rows = [_flatten_mask(mask, layout) for mask in masks]
        if len(widths := {len(row) for row in rows}) > 1:
            raise InputError(f"all action masks must have one length, got {sorted(widths)}")
        masks = np.array(rows, ndmin=2) if rows else np.ones((0, layout.sizes.sum()), bool)
    sizes, width = layout.sizes, masks.shape[1]
    if layout.softmax_count and width != sizes.sum():
        sizes = sizes[: layout.softmax_count]
    if width != sizes.sum():
        raise InputError(
            f"an action mask needs {layout.sizes.sum()} entries, got {width}: one for each "
            "Discrete and MultiDiscrete choice, then two for each MultiBinary entry (0 is legal, "
            "1 is legal). MultiBinary parts can be masked only if they follow the other discrete "
            "parts"
        )
    is_legal = masks.astype(bool)
    if masks.dtype != bool and (masks != is_legal).any():
        raise InputError(
            "an action mask must be 1 or True for a legal action and 0 or False otherwise, "
            f"got {masks[masks != is_legal][0]}"
        )
    if not np.logical_or.reduceat(is_legal, sizes.cumsum() - sizes, axis=1).all():
        raise InputError(
            "an action mask leaves no legal action; end the episode in such a state, or add a "
            "no-op action"
        )
    return is_legal


def _flatten_mask(mask: Any, layout: MaskLayout) -> Array:
    """Return one mask as a vector. It may be given as one sequence for each component."""
    if mask is None:
        raise InputError(
            f"a non-terminal state has no action mask: info[{MASK_KEY!r}] or {ATTRIBUTE_NAME} is "
            "missing or None"
        )
    pieces = list(_iterate_pieces(mask))
    if len(pieces) == 1:
        return pieces[0]
    lengths, expected = list(map(len, pieces)), layout.sizes.tolist()
    if len(lengths) == len(expected) and lengths != expected:
        raise InputError(f"an action mask's parts must have lengths {expected}, got {lengths}")
    return np.hstack([np.zeros(0, bool), *pieces])


def _iterate_pieces(mask: Any) -> Iterator[Array]:
    """Yield the vectors of a nested mask. None stands for a part without a mask, such as a Box."""
    if isinstance(mask, Mapping):
        raise InputError("an action mask must be one array, in sorted key order, got a mapping")
    is_sequence = isinstance(mask, list | tuple) or getattr(mask, "dtype", None) == np.object_
    if is_sequence and not all(map(np.isscalar, mask)):
        for part in mask:
            yield from _iterate_pieces(part)
    elif mask is not None:
        yield np.ravel(mask)
