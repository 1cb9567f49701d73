"""`npgrad compare`, `plot` and `eval`."""

import json
import sys

import pytest

import npgrad
from npgrad.cli.main import main

SHORT_RUN_FLAGS = ["--steps", "1e2", "--batch-steps", "50", "--seeds", "2", "--workers", "1"]


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    npgrad.train("CartPole-v1", steps=1, out=directory)
    return str(directory)


def test_compare_writes_tables_and_figure_and_reuses_runs(tmp_path, capsys, monkeypatch):
    command = ["compare", "CartPole-v1", *SHORT_RUN_FLAGS, "--out", str(tmp_path)]
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert "differ in algo (npg / npg / trpo), solver (inverse / cg / cg)." in out.splitlines()[0]
    assert "P solver ms residual angle gain" in " ".join(out.split())
    assert "without a step backtracks KL violations largest KL / δ" in " ".join(out.split())
    assert "0 of 6 runs" in err
    assert "6 of 6 runs" in err
    assert "| npg:solver=inverse | 2 |" in (tmp_path / "comparison.md").read_text()
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")

    assert main(["eval", str(tmp_path)]) == 2
    assert "contains several runs; specify one" in capsys.readouterr().err

    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert main([*command, "--json"]) == 0
    out, err = capsys.readouterr()
    assert "0 of 6 runs" not in err
    assert "pip install matplotlib" in err
    trpo = json.loads(out, parse_constant=pytest.fail)["methods"][2]
    assert (trpo["method"], trpo["kl_violations"], trpo["steps_to_target"]) == ("trpo", 0, None)


def test_compare_exits_with_status_1_if_a_run_fails(capsys):
    assert (
        main(["compare", "CartPole-v1", "trpo", *SHORT_RUN_FLAGS, "npg:solver=inverse:damping=0"])
        == 1
    )
    assert "Failed runs" in capsys.readouterr().out


def test_plot_replaces_a_file_only_with_overwrite(run_directory, tmp_path, capsys):
    file = tmp_path / "figure.svg"
    command = ["plot", run_directory, "--panels", "kl", "--out", str(file), "--json"]
    file.write_text("mine")
    assert main(command) == 2
    assert file.read_text() == "mine"
    assert main([*command, "--overwrite"]) == 0
    assert "<svg" in file.read_text()
    assert json.loads(capsys.readouterr().out) == {"figure": str(file)}


def test_eval_prints_the_result_of_evaluate(run_directory, capsys):
    assert (
        main(["eval", run_directory, "--episodes", "3", "--seed", "4", "--stochastic", "--json"])
        == 0
    )
    episodes = npgrad.evaluate(npgrad.load(run_directory), episodes=3, seed=4, stochastic=True)
    assert json.loads(capsys.readouterr().out)["returns"] == episodes.returns.tolist()


def test_render_without_pygame_names_the_package(run_directory, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert main(["eval", run_directory, "--render"]) == 2
    assert "pip install" in capsys.readouterr().err


def test_render_calls_the_environments_render(run_directory, capsys, monkeypatch):
    modes = []
    render = "gymnasium.envs.classic_control.CartPoleEnv.render"
    monkeypatch.setattr(render, lambda env: modes.append(env.render_mode))
    assert main(["eval", run_directory, "--render", "--episodes", "1", "--json"]) == 0
    assert modes == ["human"] * (1 + json.loads(capsys.readouterr().out)["lengths"][0])
