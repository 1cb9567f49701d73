"""The grid of a policy view: its one or two axes, and the observation at each grid point."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from npgrad.base.errors import InputError
from npgrad.base.kinds import Widths
from npgrad.base.options import parse_value
from npgrad.base.types import Array, Features
from npgrad.envs.observations import Coordinate, Encoder
from npgrad.training.run import Run

UNIFORM_AXIS_TICKS = 81
MAX_VISITED_AXIS_TICKS = 31  # fewer, since visited observations must fill the cells


@dataclass(frozen=True)
class Axis:
    """One axis of the grid: an observation coordinate, or the rows or columns of a map."""

    name: str
    ticks: Array
    is_discrete: bool


@dataclass(frozen=True)
class Plane:
    """A grid of N points along one or two `axes`, in row-major order.

    coordinates: the observation coordinates that the axes show.
    """

    axes: list[Axis]
    coordinates: list[Coordinate]

    @property
    def shape(self) -> list[int]:
        """The number of ticks on each axis."""
        return [len(axis.ticks) for axis in self.axes]

    @property
    def size(self) -> int:
        """The number N of grid points."""
        return math.prod(self.shape)

    @property
    def is_discrete_grid(self) -> bool:
        """Whether there are two axes, both discrete."""
        return len(self.axes) == 2 and all(axis.is_discrete for axis in self.axes)

    @property
    def has_explicit_shape(self) -> bool:
        """Whether the axes are the rows and columns into which `shape` unravels a Discrete."""
        return len(self.coordinates) < len(self.axes)

    def get_positions(self, obs: Features) -> Array:
        """Return the position of each of M observations along the axes, (M, axes)."""
        if self.has_explicit_shape:
            (cell,) = self.coordinates
            return np.transpose(np.divmod(cell.read(obs) - cell.low, self.shape[1]))
        return np.transpose([coordinate.read(obs) for coordinate in self.coordinates])

    def find_nearest_points(self, obs: Features) -> Array:
        """Return the index of the grid point nearest to each of M observations, (M,)."""
        tick_indices = [
            np.searchsorted((axis.ticks[:-1] + axis.ticks[1:]) / 2, positions)
            for axis, positions in zip(self.axes, self.get_positions(obs).T, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(tick_indices, self.shape))


def build_map_plane(run: Run, coordinates: list[Coordinate], shape: Any) -> Plane:
    """Return the plane of a Discrete observation that indexes a map of `shape` row by row."""
    space, sizes = run.observation_space, parse_value("shape", Widths(), shape)
    if not (isinstance(space, Discrete) and len(sizes) == 2 and math.prod(sizes) == space.n):
        raise InputError(
            f"shape must be the rows × columns of a Discrete observation space, but it is {sizes} "
            f"and the space is {space}"
        )
    pairs = zip(("row", "column"), sizes, strict=True)
    return Plane([Axis(name, np.arange(size), True) for name, size in pairs], coordinates)


def build_visited_axis(coordinate: Coordinate, visited_obs: Features) -> Axis:
    """Return an axis with a tick at each visited value, or uniform ticks if there are too many."""
    if coordinate.is_one_hot:
        return _build_discrete_axis(coordinate)
    ticks = np.unique(coordinate.read(visited_obs))
    if len(ticks) > MAX_VISITED_AXIS_TICKS:
        ticks = np.linspace(ticks[0], ticks[-1], MAX_VISITED_AXIS_TICKS)
    elif len(ticks) == 1:  # a cell's width is the distance to its neighbors
        ticks = ticks + np.array([-1, 0, 1])
    return Axis(coordinate.name, ticks, False)


def build_uniform_axis(run: Run, coordinate: Coordinate, visited_obs: Features | None) -> Axis:
    """Return an axis that covers the training distribution and `visited_obs`, within the bounds."""
    name, column, low, high, is_one_hot = coordinate
    if is_one_hot:
        return _build_discrete_axis(coordinate)
    is_unbounded, normalizer = max(-low, high) > 1e15, run.policy.normalizer
    values = np.clip([low, high], -3, 3) if is_unbounded else np.array([low, high])
    if normalizer and normalizer.active[column]:
        values = normalizer.mean[column] + normalizer.scale[column] * np.array([-2.5, 2.5])
    if visited_obs is not None:
        values = np.r_[values, coordinate.read(visited_obs)]
    values = values.clip(low, high)
    return Axis(name, np.linspace(values.min(), values.max(), UNIFORM_AXIS_TICKS), False)


def _build_discrete_axis(coordinate: Coordinate) -> Axis:
    return Axis(coordinate.name, np.arange(coordinate.low, coordinate.high + 1), True)


def select_point_observations(
    plane: Plane, coordinates: list[Coordinate], candidate_obs: Features
) -> tuple[Features, Array]:
    """Return one of `candidate_obs` for each grid point, and a mask (N,) of the points with one.

    Among a point's candidates, select the one whose coordinates without an axis are nearest to
    their medians. Adjacent points then show similar observations, as on a slice.
    """
    distances = np.zeros(len(candidate_obs))
    for coordinate in coordinates:
        if coordinate not in plane.coordinates:
            values = coordinate.read(candidate_obs)
            distances += ((values - np.median(values)) / (values.std() or 1)) ** 2
    order = distances.argsort(kind="stable")
    sorted_points = plane.find_nearest_points(candidate_obs)[order]
    point_indices, first_indices = np.unique(sorted_points, return_index=True)
    row_indices = np.full(plane.size, -1)
    row_indices[point_indices] = order[first_indices]
    return candidate_obs[row_indices], row_indices >= 0


def generate_point_observations(run: Run, plane: Plane) -> Features:
    """Return the observation at each grid point, for observations with a single coordinate."""
    encoder, (coordinate,) = Encoder(run.observation_space), plane.coordinates
    if isinstance(encoder.space, Discrete):
        return encoder.encode_list(int(coordinate.low) + np.arange(encoder.size))
    obs = np.zeros((plane.size, encoder.size))
    coordinate.write(obs, plane.axes[0].ticks)
    return obs
