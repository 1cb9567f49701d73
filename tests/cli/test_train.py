import json
import re
import subprocess
import sys

import pytest

from npgrad.cli.main import COMMANDS, main


def test_result_is_written_to_stdout_and_progress_to_stderr():
    command = [
        sys.executable,
        "-m",
        "npgrad",
        "train",
        "CartPole-v1",
        "--algo",
        "NPG",
        "--steps",
        "2e3",
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    header, row, method, evaluation = process.stdout.splitlines()
    assert header.split()[:3] == ["env", "dynamics", "algo"]
    assert "npg" in row
    assert method == "preset auto; critic linear; heuristics: normalize, log_barrier"
    assert "of 2,000 steps, training average" in process.stderr
    assert re.match(
        r"return [\d.]+ ± [\d.]+ \(standard error\) in 100 evaluation episodes", evaluation
    )


def test_json_is_strict_and_contains_the_resolved_options(capsys):
    flags = "--steps 1 --target-return -2e2 --hidden 4,4 --layer-norm --env-arg g=9.81 --json"
    assert main(["train", "Pendulum-v1", *flags.split()]) == 0
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert result["return"] < -200
    assert result["dynamics"] == "gymnasium"
    values = [result["options"][name] for name in ("target_return", "hidden", "layer_norm")]
    assert values == [-200, [4, 4], True]


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("", "a COMMAND is required"),
        ("fit", "invalid choice"),
        ("train", "ENV"),
        ("train CartPol-v1", "CartPole"),
        ("train CartPole-v1 --solver lu", "inverse, cholesky, pinv, cg"),
        ("train CartPole-v1 --gamma 2", "[0, 1]"),
        ("train CartPole-v1 --kl_limit 0.1", "did you mean --kl-limit"),
        ("train CartPole-v1 --clip 0.1", "algo=ppo"),
        ("train CartPole-v1 --env-arg g", "KEY=VALUE"),
        ("train CartPole-v1 --resume", "directory"),
    ],
)
def test_invalid_input_gives_a_short_error_and_status_2(command_line, message, capsys):
    assert main(command_line.split()) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err
    assert len(err.splitlines()) <= 2


def test_failed_run_gives_status_1(capsys):
    flags = "--algo npg --solver inverse --damping 0"
    assert main(["train", "CartPole-v1", *flags.split()]) == 1
    assert "pinv" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_json(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "--json" in capsys.readouterr().out
