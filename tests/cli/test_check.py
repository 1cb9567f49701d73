import json
from dataclasses import replace

import pytest

import npgrad
from npgrad.cli.main import main


def test_package_check_passes(capsys):
    assert main(["check"]) == 0
    table = capsys.readouterr().out
    assert table.startswith("pass")
    assert all(part in table for part in ("dense", "gaussian", "Fisher", "ppo", "ddpg", "critic"))


def test_wrong_derivative_gives_status_1_and_names_the_layer(capsys, monkeypatch):
    monkeypatch.setattr(npgrad.Softplus, "slope", lambda self, x, y: y)
    assert main(["check", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    failed = {row["name"] for row in result["rows"] if row["verdict"] == "fail"}
    assert (result["verdict"], failed) == ("fail", {"softplus: backward", "softplus: tangent"})


@pytest.mark.parametrize("env", ["Pendulum-v1", "FrozenLake-v1"])
def test_environment_policy_uses_the_architecture_flags(capsys, env):
    assert main(["check", env, "--hidden", "3", "--activation", "relu"]) == 0
    table = capsys.readouterr().out
    assert "relu0: backward" in table
    assert "dense2" not in table


def test_saved_run_is_checked(capsys, tmp_path):
    npgrad.train("CartPole-v1", steps=3000, hidden=(3,), layer_norm=True, out=tmp_path)
    assert main(["check", str(tmp_path)]) == 0
    assert "score: layernorm0.gain" in capsys.readouterr().out
    assert main(["check", str(tmp_path), "--hidden", "4"]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["Nope-v0"], "Nope"), (["--hidden", "4"], "require an ENV"), (["--seed", "-1"], "seed")],
)
def test_invalid_input_gives_status_2(capsys, arguments, message):
    assert main(["check", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_checking_a_saved_run_imports_no_module_that_the_file_names(tmp_path, monkeypatch, capsys):
    (tmp_path / "named_in_file.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    run = npgrad.train("CartPole-v1", steps=1, hidden=2)
    replace(run, env="named_in_file:CartPole-v1").save(tmp_path / "run")
    assert main(["check", str(tmp_path / "run")]) == 2
    assert "--env" in capsys.readouterr().err
    assert main(["check", str(tmp_path / "run"), "--env", "CartPole-v1"]) == 0
