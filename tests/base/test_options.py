import inspect
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import npgrad
from npgrad import InputError
from npgrad.base.kinds import POSITIVE
from npgrad.base.options import get_declarations
from npgrad.envs.make_policy import GAUSSIAN_OPTIONS
from npgrad.training.options import ALGORITHMS, TrainOptions
from npgrad.training.resolve import parse_with_preset, resolve_config


def resolve_options(user_options, env="Pendulum-v1"):
    collector = npgrad.Collector(env, num_envs=parse_with_preset(user_options).training.num_envs)
    return resolve_config(user_options, collector).to_options()


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("algo", "TRPO", "trpo"),
        ("steps", "1e5", 100_000),
        ("steps", 1e5, 100_000),
        ("steps", "100_000", 100_000),
        ("steps", "1,000,000", 1_000_000),
        ("seed", np.int64(3), 3),
        ("seed", str(2**53 + 1), 2**53 + 1),
        ("hidden", "64,64", (64, 64)),
        ("hidden", "(64, 32)", (64, 32)),
        ("hidden", "64x64", (64, 64)),
        ("hidden", [8], (8,)),
        ("hidden", 8, (8,)),
        ("hidden", "none", ()),
        ("hidden", "", ()),
        ("activation", "ReLU", "relu"),
        ("bias", "False", False),
        ("bias", "yes", True),
        ("gamma", "1", 1.0),
        ("damping", 0, 0.0),
        ("dtype", np.float32, "float32"),
        ("target_return", "None", None),
    ],
)
def test_option_values_are_parsed_from_common_notations(name, value, expected):
    assert resolve_options({name: value})[name] == expected


@pytest.mark.parametrize(
    ("user_options", "message"),
    [
        ({"solver": "lu"}, "one of inverse, cholesky, pinv, cg"),
        ({"algo": "sac"}, "one of reinforce, npg, trpo"),
        ({"gamma": 1.5}, r"gamma must be a number in \[0, 1\]"),
        ({"kl_limit": 0}, "> 0"),
        ({"kl_limit": "nan"}, "> 0"),
        ({"kl_limit": "inf"}, "> 0"),
        ({"steps": 1.5}, "an integer"),
        ({"steps": "nan"}, "an integer"),
        ({"steps": "1,5"}, "an integer"),
        ({"activation": np.tanh}, "Activation class"),
        ({"steps": True}, "an integer"),
        ({"hidden": "64,0"}, "widths"),
        ({"kl_limt": 0.1}, "did you mean kl_limit"),
        ({"clip": 0.1}, "clip does not apply to algo=trpo; it needs algo=ppo"),
    ],
)
def test_invalid_option_error_states_the_valid_values(user_options, message):
    with pytest.raises(InputError, match=message):
        parse_with_preset(user_options)


def test_option_name_has_one_declaration_across_algorithms():
    declarations = {}
    for algo in ALGORITHMS.values():
        for name, (_, kind, help_text) in get_declarations(algo).items():
            assert declarations.setdefault(name, (kind.allowed, help_text)) == (
                kind.allowed,
                help_text,
            )


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_resolving_is_idempotent(algo):
    values = resolve_options({"algo": algo})
    assert resolve_options(values) == values
    assert ALGORITHMS[algo].defaults.items() <= values.items()


@pytest.mark.parametrize(
    ("env", "rejected_names"),
    [("FrozenLake-v1", {"distribution", *GAUSSIAN_OPTIONS}), ("Pendulum-v1", set())],
)
def test_passing_the_default_value_changes_no_other_option(env, rejected_names):
    values = resolve_options({}, env)
    for name in values.keys() - rejected_names:
        assert resolve_options({name: values[name]}, env) == values, name


def test_npg_and_trpo_share_every_default():
    npg, trpo = resolve_options({"algo": "npg"}), resolve_options({"algo": "trpo"})
    differing = {name for name, _ in npg.items() ^ trpo.items()}
    assert differing == {"algo", "step_size", "shrink", "max_trials"}


@pytest.mark.parametrize(
    ("user_options", "message"),
    [
        ({"critic_hidden": 8}, "critic_hidden has no effect with critic=linear"),
        ({"algo": "ppo", "clip": 0.1, "kl_target": 0.01}, "replaces the clip"),
        ({"hidden": (), "activation": "relu"}, "activation has no effect without a hidden layer"),
        ({"algo": npgrad.NPG(solver="pinv", cg_iterations=3)}, "with solver=pinv"),
    ],
)
def test_inactive_option_emits_a_warning(user_options, message):
    with pytest.warns(UserWarning, match=message):
        npgrad.train("CartPole-v1", steps=1, **user_options)


def test_algorithm_behaves_as_a_dataclass():
    trpo = npgrad.TRPO(kl_limit="0.03", solver="Cholesky", critic="q", critic_hidden="8,8")
    assert (trpo.kl_limit, trpo.solver, trpo.critic_hidden) == (0.03, "cholesky", (8, 8))
    assert replace(trpo, shrink=0.5).values() == trpo.values() | {"shrink": 0.5}
    assert npgrad.TRPO().damping is None
    assert npgrad.TRPO() != npgrad.TRPO(damping=0.003)
    with pytest.raises(InputError, match="kl_limit must be a number > 0"):
        replace(trpo, kl_limit=-1)
    with pytest.raises(TypeError, match="clip"):
        npgrad.TRPO(clip=0.1)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Pendulum-v1"])
def test_equal_options_give_equal_runs(env):
    variants = [
        {"algo": replace(npgrad.TRPO(novelty=2), shrink=0.8)},
        {"algo": "trpo", "novelty": 2},
    ]
    first, second = (npgrad.train(env, steps=3000, **variant) for variant in variants)
    assert first.options == second.options
    assert np.array_equal(first.theta, second.theta)


@pytest.mark.parametrize("function", [*ALGORITHMS.values(), npgrad.train])
def test_signatures_and_help_show_every_option(function):
    option_class = TrainOptions if function is npgrad.train else function
    assert set(option_class.get_option_names()) <= inspect.signature(function).parameters.keys()
    assert all(f"\n{name} : " in function.__doc__ for name in option_class.get_option_names())


def test_mypy_reports_invalid_option_name_or_type(tmp_path):
    lines = ["TRPO(kl_limit='0.1..0.01', damping=1)", "TRPO(kl_limt=0.1)", "TRPO(damping=[1])"]
    program = tmp_path / "program.py"
    program.write_text("\n".join(["from npgrad import TRPO", *lines]))
    command = [sys.executable, "-m", "mypy", "--no-error-summary", program]
    # Under the project's settings, mypy reuses the cache of its last run.
    process = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert re.findall(r":(\d+): error", process.stdout) == ["3", "4"]


def test_options_declared_outside_a_dataclass_are_rejected():
    class Custom(npgrad.TRPO):
        step_length: float = npgrad.option(0.1, POSITIVE, "")

    with pytest.raises(InputError, match="needs @dataclass"):
        Custom()


def test_subclass_overrides_defaults_and_keeps_validation():
    @dataclass(frozen=True)
    class Custom(npgrad.DDPG):
        defaults = {"critic_rate": 0.5}  # noqa: RUF012
        gamma: float = 0.5
        minibatch: int = 7

    changed = {"algo": "Custom", "critic_rate": 0.5, "gamma": 0.5, "minibatch": 7}
    assert resolve_options({"algo": Custom}) == resolve_options({"algo": "ddpg"}) | changed
    with pytest.raises(InputError, match="gamma must be"):
        Custom(gamma=2)


def test_conflicting_field_and_custom_init_are_rejected():
    @dataclass(frozen=True)
    class Conflicting(npgrad.TRPO):
        steps: int = 3

    with pytest.raises(InputError, match="steps is an option already"):
        parse_with_preset({"algo": Conflicting})
    with pytest.raises(InputError, match="not __init__"):
        type("Custom", (npgrad.TRPO,), {"__init__": lambda self: None})


@pytest.mark.parametrize("schedule", ["0.1...5", "1...5", "0.1…5", "0.1..", "1..2..3", "0.1@100"])
def test_malformed_schedule_is_rejected(schedule):
    with pytest.raises(npgrad.InputError, match=r"kl_limit.*exactly two dots"):
        npgrad.TRPO(kl_limit=schedule)
