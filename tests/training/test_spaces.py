"""Training in uncommon observation and action spaces."""

import enum

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import npgrad
from npgrad.envs.actions import compute_clipped_fraction
from tests.training.helpers import (
    TWO_VALUES,
    UNIT_BOX,
    FixedLengthNoise,
    train_briefly,
)

TEXT_SPACE = spaces.Text(5)


@pytest.mark.parametrize(
    "actions",
    [spaces.Box(np.array([3, 0]), np.array([3, 2]), dtype=int), spaces.Box(0, np.float32([0, 1]))],
)
def test_action_entry_with_equal_bounds_is_supported(actions):
    run = train_briefly(FixedLengthNoise(actions=actions))
    assert run.diagnosis == []
    assert run.act(np.zeros(1)) in actions


def test_clipped_fraction_ignores_entries_with_equal_bounds():
    assert (
        compute_clipped_fraction(np.array([[5, 0.5], [5, 2]]), spaces.Box(0, np.float32([0, 1])))
        == 0.5
    )


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([3, 4], np.uint64),
        spaces.MultiDiscrete([3], np.uint64, start=[2**60 + 1]),
        spaces.MultiDiscrete([[100, 100]], np.int8),
        spaces.Discrete(3, start=1, dtype=np.uint64),
    ],
)
def test_spaces_of_any_integer_dtype_are_supported(space, tmp_path):
    train_briefly(FixedLengthNoise(space, space), out=tmp_path)
    assert npgrad.load(tmp_path).act(space.sample()) in space


class Side(str, enum.Enum):
    LEFT, RIGHT = "z", "a"


@pytest.mark.parametrize(
    "keys", [[(0, 1), (0, 2)], [("a", (1, 2)), 7], list(Side), [(np.int64(1),), (2,)]]
)
def test_dict_space_with_non_string_keys_loads_with_the_same_features(keys, tmp_path):
    space = spaces.Dict(list(zip(keys, [UNIT_BOX, TWO_VALUES], strict=True)))
    run, obs = train_briefly(FixedLengthNoise(space), out=tmp_path), [space.sample()]
    assert npgrad.load(tmp_path).observation_space == space
    assert (npgrad.load(tmp_path).features(obs) == run.features(obs)).all()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (
            spaces.Dict(x=UNIT_BOX, mission=TEXT_SPACE),
            r"\['mission'\] is a Text.*Observation\(env, \['x'\]",
        ),
        (
            spaces.Tuple([spaces.Sequence(TWO_VALUES), UNIT_BOX]),
            r"\[0\] is a Sequence.*\(env, \[1\]\)",
        ),
        (
            spaces.Dict(a=spaces.Dict(b=TEXT_SPACE, c=UNIT_BOX)),
            r"\['a'\]\['b'\] is a Text.*Transform",
        ),
        (spaces.Dict(a=TEXT_SPACE, b=TEXT_SPACE), r"\['a'\] is a Text and .*\['b'\].*Transform"),
    ],
)
def test_error_names_the_unsupported_observation_entry(space, message):
    with pytest.raises(npgrad.InputError, match=message):
        train_briefly(FixedLengthNoise(space))


def test_filter_observation_removes_the_unsupported_entry():
    train_briefly(
        gymnasium.wrappers.FilterObservation(
            FixedLengthNoise(spaces.Dict(x=UNIT_BOX, mission=TEXT_SPACE)), ["x"]
        )
    )
