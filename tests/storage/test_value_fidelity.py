"""A run is evaluated, resumed and loaded as the problem and the policy that it was trained as."""

import json
import warnings
from collections import namedtuple
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import npgrad
from npgrad.cli.main import main
from npgrad.storage.values import decode_value, encode_value
from tests.envs.fake_envs import Cards

SHORT_RUN_OPTIONS = {
    "steps": 60,
    "num_envs": 2,
    "warmup_steps": 10,
    "batch_steps": 30,
    "eval_episodes": 0,
}
ENV_ID = "ArgumentMatch-v0"
Point = namedtuple("Point", "row column")
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["$array", "$tuple", b"\xff", 1 + 2j, range(3), np.float32(0.1), np.int8(3)])
)
values = st.recursive(
    scalars
    | arrays(st.sampled_from(["f4", "i2", "?", "U2", "S1"]), st.sampled_from([(), 0, (2, 1)])),
    lambda items: (
        st.lists(items)
        | st.tuples(items, items)
        | st.dictionaries(scalars | st.tuples(scalars), items)
    ),
    max_leaves=8,
)


class ArgumentMatch(gymnasium.Env):
    """Episodes of one step, whose reward is 1 if `value` has the representation `expected`."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, value, expected):
        self.reward = float(repr(value) == expected)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.reward, True, False, {}


@pytest.fixture
def registered_env(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(ENV_ID, ArgumentMatch)
    monkeypatch.setitem(gymnasium.registry, ENV_ID, spec)


@given(values)
def test_encoded_value_decodes_to_the_same_value_and_type(value):
    assert repr(decode_value(json.loads(json.dumps(encode_value(value))))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [(2, 1), {8: 10.0}, {(0, 1): [(1,)]}, np.eye(2, dtype="f4"), {3}, {"$array": 1}],
    ids=repr,
)
@pytest.mark.usefixtures("registered_env")
def test_env_args_keep_their_values_and_types(value, tmp_path):
    env_args = {"value": value, "expected": repr(value)}
    run = npgrad.train(ENV_ID, env_args=env_args, out=tmp_path, **SHORT_RUN_OPTIONS)
    assert npgrad.evaluate(run, episodes=1).mean_return == 1
    assert npgrad.evaluate(tmp_path, episodes=1).mean_return == 1
    for steps, repeated_args in [(120, None), (180, env_args)]:
        resumed = npgrad.train(
            ENV_ID, env_args=repeated_args, out=tmp_path, resume=True, steps=steps
        )
        assert resumed.recent_return == 1


@pytest.mark.parametrize("value", [Point(2, 1), [Path("map")], len], ids=repr)
@pytest.mark.usefixtures("registered_env")
def test_env_arg_that_cannot_be_stored_must_be_passed_again(value, tmp_path):
    npgrad.train(
        ENV_ID,
        env_args={"value": value, "expected": repr(value)},
        out=tmp_path,
        **SHORT_RUN_OPTIONS,
    )
    with pytest.raises(npgrad.InputError, match="value could not be saved"):
        npgrad.evaluate(tmp_path)
    assert npgrad.evaluate(tmp_path, episodes=1, env_args={"value": value}).mean_return == 1


@pytest.mark.usefixtures("registered_env")
def test_env_args_are_copied_and_cannot_change_on_resume():
    value = [2, 1]
    run = npgrad.train(ENV_ID, env_args={"value": value, "expected": "[2, 1]"}, **SHORT_RUN_OPTIONS)
    value.clear()
    assert npgrad.evaluate(run, episodes=1).mean_return == 1
    with pytest.raises(npgrad.InputError, match="env_args"):
        npgrad.train(ENV_ID, env_args={"value": (2, 1)}, resume=run)


def test_custom_options_and_state_keep_their_types(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Custom(npgrad.TRPO):
        table: Any = None

        def step(self, surrogate, state, rng):
            assert self.table == {1: [2, (3,)]}
            assert state in ({}, {(0, 1): {2: (3,)}})
            theta, _, report = super().step(surrogate, {}, rng)
            return theta, {(0, 1): {2: (3,)}}, report

    npgrad.train("CartPole-v1", Custom, table={1: [2, (3,)]}, out=tmp_path, **SHORT_RUN_OPTIONS)
    assert npgrad.train("CartPole-v1", Custom, out=tmp_path, resume=True, steps=150).steps >= 150


class ScaledGaussian(npgrad.Gaussian):
    """A Gaussian whose deterministic action is its mean times `scale`."""

    def __init__(self, scale):
        super().__init__(1)
        self.scale = scale

    def mode(self, z):
        return self.scale * super().mode(z)


class ScaledTanh(npgrad.Activation):
    def __init__(self, scale):
        self.scale = scale

    def function(self, x):
        return self.scale * np.tanh(x)

    def slope(self, x, y):
        return self.scale * (1 - np.tanh(x) ** 2)


@pytest.mark.parametrize(
    "create_parts",
    [
        lambda x: ([], ScaledGaussian(x)),
        lambda x: ([ScaledTanh(x)], npgrad.Gaussian(1)),
        lambda x: ([npgrad.Rescale(np.full(2, x), np.zeros(2))], npgrad.Gaussian(1)),
    ],
    ids=["custom distribution", "custom layer", "built-in layer"],
)
def test_load_rejects_a_policy_with_other_constructor_arguments(create_parts, tmp_path):
    def create_policy(scale):
        layers, distribution = create_parts(scale)
        return npgrad.Policy([npgrad.Dense(3, 2), *layers], distribution)

    run = npgrad.train("Pendulum-v1", policy=create_policy(2.0), out=tmp_path, **SHORT_RUN_OPTIONS)
    observation = Box(-1, 1, (3,), seed=0).sample()
    loaded = npgrad.load(tmp_path, create_policy(2.0))
    assert loaded.act(observation, np.random.default_rng(0)) == run.act(
        observation, np.random.default_rng(0)
    )
    with pytest.raises(npgrad.InputError, match="not the run's"):
        npgrad.load(tmp_path, create_policy(1.0))


@pytest.mark.parametrize(
    "flags", ["--critic table", "--algo npg --solver inverse --damping 0", "--algo ddpg"]
)
def test_overwrite_keeps_the_old_run_until_an_update_finishes(flags, tmp_path):
    npgrad.train("CartPole-v1", out=tmp_path, **SHORT_RUN_OPTIONS)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert (
        main(["train", "CartPole-v1", "--out", str(tmp_path), "--overwrite", *flags.split()]) != 0
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("failing_saves", [{2}, {1, 2, 3}, {3, 4}], ids=["one", "periodic", "last"])
def test_failed_save_does_not_end_the_run(failing_saves, tmp_path, monkeypatch):
    replace_file, targets = Path.replace, []

    def replace_unless_locked(source, target):
        targets.append(target.name)
        if target.name == "run.npz" and targets.count("run.npz") in failing_saves:
            raise PermissionError(13, "The file is in use by another process")
        return replace_file(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.warns(UserWarning, match="training continues"):
        run = npgrad.train(
            "CartPole-v1", out=tmp_path, save_every=0, **SHORT_RUN_OPTIONS | {"steps": 85}
        )
    assert run.updates == 3
    assert npgrad.load(tmp_path).status == "finished"
    assert np.array_equal(npgrad.load(tmp_path).theta, run.theta)


@pytest.mark.parametrize("value", [np.nan, np.array([1, np.nan]), {"limit": (np.nan,)}], ids=repr)
@pytest.mark.usefixtures("registered_env")
def test_env_args_with_nan_can_be_passed_again_on_resume(value, tmp_path):
    env_args = {"value": value, "expected": repr(value)}
    npgrad.train(ENV_ID, env_args=env_args, out=tmp_path, **SHORT_RUN_OPTIONS)
    run = npgrad.train(ENV_ID, env_args=env_args, out=tmp_path, resume=True, steps=120)
    assert run.recent_return == 1


@pytest.mark.parametrize(("value", "stored"), [((2, 1), [2, 1]), ({8: 1.0}, {"8": 1.0})], ids=repr)
@pytest.mark.usefixtures("registered_env")
def test_env_args_of_earlier_formats_warn_until_they_are_passed_again(value, stored):
    env_args = {"value": value, "expected": repr(value)}
    run = npgrad.train(ENV_ID, env_args=env_args, **SHORT_RUN_OPTIONS)
    migrated = replace(run, env_args=env_args | {"value": stored}, env_args_lost_types=True)
    with pytest.warns(UserWarning, match="env_args value were saved in a format"):
        npgrad.evaluate(migrated, episodes=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "env_args")
        resumed = npgrad.train(ENV_ID, env_args={"value": value}, resume=migrated, steps=120)
        assert npgrad.evaluate(resumed, episodes=1).mean_return == 1


def test_masked_run_with_a_custom_layer_is_saved_and_verified(tmp_path):
    def create_policy(scale):
        return npgrad.Policy([npgrad.Dense(4, 4), ScaledTanh(scale)], npgrad.Categorical(4))

    run = npgrad.train(
        Cards, policy=create_policy(2.0), action_mask=True, out=tmp_path, **SHORT_RUN_OPTIONS
    )
    assert np.array_equal(npgrad.load(tmp_path, create_policy(2.0)).theta, run.theta)
    with pytest.raises(npgrad.InputError, match="not the run's"):
        npgrad.load(tmp_path, create_policy(1.0))
