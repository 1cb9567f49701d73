"""Grids, findings and tables."""

import csv
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

import npgrad
from npgrad.cli.main import main
from npgrad.comparison.statistics import compute_permutation_p_value
from npgrad.plots.style import import_pyplot

SHORT_RUN_OPTIONS = {"steps": 300, "batch_steps": 100, "num_envs": 5, "seeds": 2}


def compare_small(*arguments, **options):
    with ThreadPoolExecutor(1) as pool:
        return npgrad.compare(
            "CartPole-v1", *arguments, executor=pool, **SHORT_RUN_OPTIONS | options
        )


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import_pyplot().close("all")


def test_grid_cell_equals_train_and_inapplicable_axis_is_skipped():
    comparison = compare_small(
        "trpo ppo", grid={"KL-limit": np.array([0.01, 0.1]), "hidden": [4, (3, 3)]}
    )
    assert list(comparison.options)[3:] == [
        "trpo:kl_limit=0.1:hidden=3,3",
        "ppo:hidden=4",
        "ppo:hidden=3,3",
    ]
    options = {k: x for k, x in SHORT_RUN_OPTIONS.items() if k != "seeds"} | {
        "kl_limit": 0.1,
        "hidden": 4,
    }
    expected = npgrad.train("CartPole-v1", seed=1, **options).table()
    table = comparison.table()
    assert {column.shape for column in table.values()} == {table["seed"].shape}
    rows = (table["kl_limit"] == 0.1) & (table["hidden"] == "4") & (table["seed"] == 1)
    assert set(table["method"][rows]) == {"trpo"}
    for name in ("kl", "max_kl", "max_ratio"):
        assert table[name][rows].tolist() == expected[name].tolist()
    heat = npgrad.plot(comparison, "solver")[0].images[0].get_array()
    assert heat[0, 1] == comparison.summary()["methods"][2]["solver_ms"]


@pytest.mark.usefixtures("no_final_evaluation")
@pytest.mark.slow
def test_thirty_cell_sweep_prints_at_most_45_lines():
    grid = {"gamma": np.linspace(0.5, 1, 5), "damping": [1, 2, 3, 4, 5, 6]}
    comparison = compare_small("trpo", grid=grid, seeds=1, steps=1)
    assert len(str(comparison).splitlines()) <= 45
    assert len(comparison.summary()["pairs"]) == 29


@pytest.mark.parametrize(
    ("specs", "grid", "message"),
    [
        ("trpo", {"clip": [0.1]}, "clip does not apply"),
        ("trpo", {"gama": [0.1]}, "did you mean gamma"),
        ("trpo", {"gamma": 0.9}, "non-empty list of values"),
        ("trpo", {"gamma": [0.9, 2]}, "gamma must be"),
        ("trpo", {"seed": [1, 2]}, "cannot be a grid axis"),
        ("trpo:gamma=1", {"gamma": [0.9]}, "an axis of the grid"),
    ],
)
def test_invalid_grid_raises(specs, grid, message):
    with pytest.raises(npgrad.InputError, match=message):
        compare_small(specs, grid=grid)


@pytest.mark.usefixtures("no_figure_layout")
def test_grid_command_writes_csv_and_plots_lines(tmp_path):
    flags = f"--grid gamma 0.9 0.5 --steps 1 --seeds 1 --workers 1 --out {tmp_path}".split()
    assert main(["compare", "CartPole-v1", "trpo", *flags]) == 0
    with (tmp_path / "comparison.csv").open() as file:
        assert [row["gamma"] for row in csv.DictReader(file)] == ["0.9", "0.5"]
    assert list(npgrad.plot(tmp_path, "kl").lines[0].get_xdata()) == [0.5, 0.9]


@pytest.mark.usefixtures("no_final_evaluation")
@pytest.mark.slow
def test_findings_report_only_significant_differences():
    specs = {"learns": "trpo", "twin": "trpo", "stuck": "npg:kl_limit=1e-9:damping=1e-9"}
    learning, *_, limits = compare_small(specs, seeds=5, steps=5000, batch_steps=1000).summary()[
        "findings"
    ]
    assert "learns beats stuck and twin beats stuck (p < 0.05)" in learning
    assert "No other difference is significant" in learning
    assert limits.startswith("The KL of stuck exceeds δ")
    assert "learns and twin never" in limits


def test_permutation_p_value_matches_enumeration():
    x, y = [1, 2, 4, 7], [3, 5, 6, 8, 9]
    splits = np.array([sum(split) - 20 for split in combinations(range(1, 10), 4)])
    assert compute_permutation_p_value(x, y) == pytest.approx((abs(splits) >= 6).mean(), abs=0.025)
