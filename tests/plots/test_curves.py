from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pytest

import npgrad
from npgrad.comparison.compare import compare
from npgrad.plots.curves import DEFAULT_PANELS, PANELS, compute_curve, plot

SHORT_RUN_OPTIONS = {
    "steps": 200,
    "num_envs": 2,
    "warmup_steps": 10,
    "batch_steps": 60,
    "kl_limit": 0.03,
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def run():
    return npgrad.train("CartPole-v1", **SHORT_RUN_OPTIONS)


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_panels_draw_the_runs_history(run):
    axes, history = dict(zip(DEFAULT_PANELS, plot(run), strict=True)), run.history
    for name, x, y in [
        ("return", "steps", history["recent_return"]),
        ("seconds", "seconds", history["recent_return"]),
        ("kl", "steps", history["kl"]),
        ("backtracks", "steps", history["backtracks"].cumsum()),
        ("entropy", "steps", history["entropy"]),
        ("explained_variance", "steps", history["explained_variance"]),
    ]:
        known = ~np.isnan(y)
        np.testing.assert_equal(axes[name].lines[0].get_data(), (history[x][known], y[known]))
    assert list(axes["kl"].lines[1].get_ydata()) == [0.03, 0.03]


def test_comparison_curves_end_at_the_summary_values(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        comparison = compare(
            "CartPole-v1", "npg trpo", seeds=4, executor=pool, out=tmp_path, **SHORT_RUN_OPTIONS
        )
    for subject in (comparison, tmp_path):
        ax = plot(subject, "return")
        assert get_legend_labels(ax) == ["NPG", "TRPO", "final return (evaluation)"]
        for index, method in enumerate(comparison.summary()["methods"]):
            x, y = ax.collections[index].get_paths()[0].vertices.T
            ends = y[x == x.max()]
            drawn = ax.lines[index].get_ydata()[-1], ends.min(), ends.max()
            assert drawn == pytest.approx(tuple(method["training_return"].values()))
            diamonds = [line for line in ax.lines if line.get_marker() == "D"]
            assert diamonds[index].get_ydata()[0] == method["return"]["value"]


def test_ended_run_keeps_its_last_value():
    quick = {"steps": np.array([0, 10]), "recent_return": np.array([0, 100])}
    slow = {"steps": np.array([0, 40]), "recent_return": np.array([0, 20])}
    x, (value, _, _) = compute_curve([quick, slow], PANELS["return"])
    np.testing.assert_allclose(value, (np.minimum(10 * x, 100) + x / 2) / 2)


def test_user_axes_are_drawn_on_and_returned(run):
    _, axes = plt.subplots(1, 2)
    assert plot([run, run], "KL,explained-variance", axes) is axes
    assert get_legend_labels(axes[0]) == ["TRPO (1)", "TRPO (2)"]
    assert len(plt.get_fignums()) == 1


def test_labels_are_escaped_and_missing_values_are_skipped():
    run = npgrad.train(
        "Pendulum-v1", "ddpg", steps=1, batch_steps=5, eval_episodes=0
    )  # no return, no critic score
    axes = plot({r"$\bad$": [run, run], "_hidden": run}, ["return", "explained_variance"])
    axes[0].figure.canvas.draw()
    assert len(get_legend_labels(axes[0])) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"panels": "loss"}, "one of return, seconds"),
        ({"axes": [1, 2]}, "as many axes"),
        ({"subjects": []}, "nothing to plot"),
        ({"subjects": {}}, "nothing to plot"),
        ({"subjects": 3}, "must be runs"),
        ({"subjects": "no/such/directory"}, "cannot read"),
    ],
)
def test_invalid_input_raises_before_a_figure_is_created(run, arguments, message):
    with pytest.raises(npgrad.InputError, match=message):
        plot(**{"subjects": run, **arguments})
    assert not plt.get_fignums()


@pytest.mark.parametrize("column", ["residual", "max_kl", "info_cost"])
def test_any_numeric_history_column_is_a_panel(column):
    run = npgrad.train(
        "CartPole-v1", callback=lambda x: x.row.update(info_cost=2), **SHORT_RUN_OPTIONS
    )
    ax = plot(run, column)
    np.testing.assert_equal(ax.lines[0].get_data(), (run.history["steps"], run.history[column]))
    assert ax.get_ylabel() == column
