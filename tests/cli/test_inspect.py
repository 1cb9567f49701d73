"""`npgrad inspect`, and its figures."""

import json
import sys

import numpy as np
import pytest

import npgrad
from npgrad.cli.main import main
from npgrad.inspection.inspect_update import inspect_update
from npgrad.plots.inspection import plot_inspection
from npgrad.plots.style import import_pyplot, save_figure

COMMAND = ["inspect", "CartPole-v1", "--hidden", "4", "--batch-steps", "1e2", "--num-envs", "4"]


def test_inspect_prints_each_section_and_writes_its_figure(tmp_path, capsys):
    assert main([*COMMAND, "--out", str(tmp_path)]) == 0
    output = capsys.readouterr().out
    assert all(f"\n{number}. " in output for number in range(1, 8))
    figures = {file.stem: file.read_bytes() for file in tmp_path.iterdir()}
    assert len(figures) == 7
    assert {"solvers", "line_search", "geometry"} < figures.keys()
    assert all(figure.startswith(b"\x89PNG") for figure in figures.values())


@pytest.mark.usefixtures("no_figure_layout")
def test_inspect_requires_overwrite_and_removes_stale_figures(tmp_path, capsys):
    (tmp_path / "cg.svg").write_text("existing")
    command = [*COMMAND, "--out", str(tmp_path), "--sections", "line-search", "--format", "SVG"]
    assert main(command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "cg.svg").read_text() == "existing"
    assert main([*command, "--overwrite"]) == 0
    assert [file.name for file in tmp_path.iterdir()] == ["line_search.svg"]


def test_inspect_without_matplotlib_prints_tables_and_names_the_extra(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert main(COMMAND) == 0
    assert "cholesky" in capsys.readouterr().out
    assert main([*COMMAND, "--out", str(tmp_path)]) == 2
    assert "extra `plot`" in capsys.readouterr().err


def test_inspect_prints_a_saved_runs_update_as_strict_json(tmp_path, capsys):
    options = {"hidden": 4, "batch_steps": 100, "steps": 1800, "env_args": {"g": 3.0}}
    run = npgrad.train("Pendulum-v1", out=tmp_path, eval_episodes=0, **options)
    assert main(["inspect", str(tmp_path), "--update", "3", "--json"]) == 0
    record = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert record["report"]["kl"] == run.history["kl"][2]
    assert record["line_search"]["trials"][0]["kl"] == run.history["trial_kl"][2, 0]
    assert len(record["fisher"]["eigenvalues"]) == run.policy.size


@pytest.mark.usefixtures("no_figure_layout")
def test_plot_inspection_draws_each_trial_and_escapes_block_names(tmp_path):
    class DollarNamedDense(npgrad.Dense):
        name = r"$\odd$"

    rng = np.random.default_rng(0)
    policy = npgrad.Policy([DollarNamedDense(3, 2)], npgrad.Gaussian(1))
    theta, obs = policy.init(rng), rng.standard_normal((40, 3))
    batch = npgrad.Batch(obs, policy.sample(theta, obs, rng), rng.standard_normal(40))
    inspection = inspect_update(
        policy, theta, batch, kl_limit=20, sections=["fisher", "line_search"]
    )
    kl_ax = plot_inspection(inspection, "line_search")[1]
    points = sorted(
        tuple(point) for scatter in kl_ax.collections for point in scatter.get_offsets()
    )
    assert points == sorted((trial.fraction, trial.kl) for trial in inspection.report.trials)
    import_pyplot().close(kl_ax.figure)
    save_figure(
        plot_inspection(inspection, "fisher"), tmp_path / "f.svg"
    )  # \odd is invalid mathtext
    with pytest.raises(npgrad.InputError, match="skipped"):
        plot_inspection(inspection, "cg")
