"""Naming the observation's coordinates, and selecting the one or two that become the axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.kinds import Integer
from npgrad.base.options import parse_value
from npgrad.base.types import Array, Features
from npgrad.envs.observations import Coordinate
from npgrad.nn.one_hot import strip_mask
from npgrad.training.run import Run

BINS_PER_COORDINATE = 8
MAX_REGRESSION_SAMPLES = 2000


def rename_coordinates(
    coordinates: list[Coordinate], names: str | Sequence[str] | None
) -> list[Coordinate]:
    """Return `coordinates` with the user's `names`, or unchanged if `names` is None."""
    if names is None:
        return coordinates
    new_names = [str(name).strip() for name in _parse_list(names)]
    if not len(set(new_names) - {""}) == len(new_names) == len(coordinates):
        raise InputError(
            f"names must be {len(coordinates)} distinct names, one for each entry of an "
            f"observation, not {names!r}"
        )
    pairs = zip(coordinates, new_names, strict=True)
    return [coordinate._replace(name=name) for coordinate, name in pairs]


def parse_features(coordinates: list[Coordinate], features: Any) -> list[Coordinate]:
    """Return the coordinates that `features` lists by index or by name."""
    by_name = {coordinate.name: coordinate for coordinate in coordinates}
    selected = []
    for feature in _parse_list(features):
        name = str(feature).strip()
        if name in by_name and not name.isdigit():
            selected.append(by_name[name])
            continue
        try:
            index = parse_value("an index in features", Integer(0, len(coordinates) - 1), feature)
        except InputError as error:
            raise InputError(f"{error}; or pass a name, such as {coordinates[0].name}") from None
        selected.append(coordinates[index])
    if not 0 < len(set(selected)) == len(selected) <= 2:
        raise InputError(
            f"features must list one or two distinct entries of an observation, not {features!r}"
        )
    return selected


def select_predictive_features(
    run: Run, coordinates: list[Coordinate], visited_obs: Features
) -> list[Coordinate]:
    """Return the two coordinates that best predict the policy's outputs at `visited_obs`.

    This is greedy forward selection for a piecewise-constant regression. The logit of an illegal
    action is a missing value, so neither the mask nor an unused logit affects the selection.
    """
    obs = visited_obs[:: math.ceil(len(visited_obs) / MAX_REGRESSION_SAMPLES)]
    outputs = run.policy.outputs(run.theta, strip_mask(obs))
    is_legal = outputs == run.policy.outputs(run.theta, obs)

    def compute_bin_indices(coordinate: Coordinate) -> Array:
        values = coordinate.read(obs)
        edges = np.linspace(values.min(), values.max(), BINS_PER_COORDINATE + 1)
        return np.searchsorted(edges[1:-1], values)

    def score_partition(cell_indices: Array) -> float:
        """Return the outputs' sum of squares after replacing each by the mean of its cell."""
        sums, counts = np.zeros((2, BINS_PER_COORDINATE**2, outputs.shape[1]))
        np.add.at(sums, cell_indices, outputs * is_legal)
        np.add.at(counts, cell_indices, is_legal)
        return float((sums**2 / counts.clip(1)).sum())

    first = max(coordinates, key=lambda x: score_partition(compute_bin_indices(x)))
    offsets = BINS_PER_COORDINATE * compute_bin_indices(first)
    remaining = [coordinate for coordinate in coordinates if coordinate != first]
    second = max(remaining, key=lambda x: score_partition(offsets + compute_bin_indices(x)))
    return sorted([first, second], key=coordinates.index)


def _parse_list(value: Any) -> list[Any]:
    """Return the items of a comma-separated string, a sequence or a scalar."""
    return value.split(",") if isinstance(value, str) else list(np.ravel(np.array(value, object)))
