"""The history's columns, and the isolation of training from a callback."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad.training import history
from npgrad.training.history import History
from tests.training.helpers import (
    FixedLengthNoise,
    train_briefly,
)

SHORT_RUN_OPTIONS = {"steps": 2000, "batch_steps": 200, "eval_episodes": 0}
rows = st.fixed_dictionaries(
    {
        "steps": st.integers(0, 9),
        "trial_kl": st.lists(st.floats(0, 1), max_size=3),
        "trial_verdict": st.lists(st.sampled_from(["accepted", "kl_too_large"]), max_size=3),
    },
    optional={
        "number": st.integers(-9, 9) | st.floats(-9, 9) | st.booleans(),
        "text": st.text("ab", max_size=3),
    },
)


def create_record(row):
    return SimpleNamespace(to_row=lambda: row)


@given(st.lists(st.tuples(rows, st.booleans()), min_size=1, max_size=8), st.integers(1, 8))
def test_columns_do_not_depend_on_when_they_were_read(updates, earlier_count):
    read_often, read_once = History(), History()
    for count, (row, is_read) in enumerate(updates, 1):
        for log in (read_often, read_once):
            log.append(create_record(row))
        if is_read:
            read_often.get_columns(count)["steps"][:] = -1  # modifies only the returned copy
        for log in (read_often, read_once):
            log.add_callback_cells({"added": count})
    for count in (len(updates), min(earlier_count, len(updates))):
        columns = read_often.get_columns(count)
        np.testing.assert_equal(columns, read_once.get_columns(count))
        assert columns["steps"].tolist() == [row["steps"] for row, _ in updates[:count]]
        assert columns["added"].tolist() == list(range(1, count + 1))


def test_reading_after_every_update_converts_each_record_once(monkeypatch):
    cell_counts, create_column, log = [], history.create_column, History()
    monkeypatch.setattr(
        history,
        "create_column",
        lambda cells: cell_counts.append(len(cells)) or create_column(cells),
    )
    for count in range(1, 201):
        log.append(create_record({"kl": 1 / count}))
        log.get_columns(count)
    assert sum(cell_counts) == 200


def overwrite_arrays(value):
    for item in value.values() if isinstance(value, dict) else ():
        overwrite_arrays(item)
    if isinstance(value, np.ndarray):
        value[...] = 1


@pytest.mark.parametrize("algo", ["ppo", "trpo", "ddpg"])
def test_callback_cannot_change_training(algo):
    def overwrite_all_fields(update):
        run = update.run
        for name in ("kl", "step_scale", "terminations", "novelty_weight", "steps"):
            update.row[name] *= 1000
        for value in (update.theta, update.theta_new, run.theta, run.state, run.history):
            overwrite_arrays(value)
        for holder in (update.rollout, update.batch, run.policy.normalizer):
            overwrite_arrays(vars(holder))
        for mapping in (run.options, run.state, run.random_state, run.heuristic_states):
            mapping.clear()

    options = SHORT_RUN_OPTIONS | {"steps": 1400}
    expected = npgrad.train("Pendulum-v1", algo, **options)
    actual = npgrad.train("Pendulum-v1", algo, callback=overwrite_all_fields, **options)
    assert np.array_equal(actual.theta, expected.theta)
    assert actual.options == expected.options
    assert np.array_equal(actual.history["kl"], expected.history["kl"])
    assert np.array_equal(actual.history["callback_kl"], 1000 * expected.history["kl"])


@pytest.mark.parametrize("name", ["$array", "$tuple", "$dict", "", "a\nb", "\udcff"])
def test_callback_column_of_any_name_is_saved_and_resumed(name, tmp_path):
    def add_column(update):
        update.row[name] = update.run.updates

    npgrad.train("CartPole-v1", callback=add_column, out=tmp_path, **SHORT_RUN_OPTIONS)
    run = npgrad.train("CartPole-v1", callback=add_column, out=tmp_path, resume=True, steps=2500)
    assert npgrad.load(tmp_path).history[name].tolist() == list(range(1, run.updates + 1))


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("trial_id", [7, 8], [7, 8]),
        ("trial_name", ["ab", "c"], ["ab", "c"]),
        ("note", [None, "nan"], ["", "nan"]),
        ("note", [np.array("a"), None], ["a", ""]),
        ("uuid", [2**100, None], [str(2**100), ""]),
    ],
)
def test_callback_column_values_are_saved_unchanged(name, cells, expected, tmp_path):
    def add_column(update):
        update.row[name] = cells[update.run.updates - 1]

    train_briefly(FixedLengthNoise(), steps=40, callback=add_column, out=tmp_path)
    assert npgrad.load(tmp_path).table()[name].tolist() == expected


@pytest.mark.parametrize("row", [{"trial_kl": [1.0]}, {"trial_ids": [1, 2]}])
def test_list_valued_callback_column_is_rejected_and_the_run_is_saved(row, tmp_path):
    with pytest.raises(npgrad.InputError, match=min(row)):
        train_briefly(
            FixedLengthNoise(), callback=lambda update: update.row.update(row), out=tmp_path
        )
    assert npgrad.load(tmp_path).updates == 1


@pytest.mark.parametrize(
    ("result", "is_stopped"), [(True, 1), (np.True_, 1), (17, 0), ("x", 0), (1, 0)]
)
def test_callback_stops_the_run_only_by_returning_true(result, is_stopped):
    run = npgrad.train("CartPole-v1", callback=lambda _: result, **SHORT_RUN_OPTIONS)
    assert run.status == ("stopped" if is_stopped else "finished")


def test_invalid_callback_column_is_rejected_and_earlier_values_are_saved(tmp_path):
    def add_column(update):
        update.row["custom"] = [None, 1.5, [1, 2]][update.run.updates - 1]

    with pytest.raises(npgrad.InputError, match="'custom' takes one number"):
        npgrad.train("CartPole-v1", out=tmp_path, callback=add_column, steps=2000, batch_steps=50)
    np.testing.assert_equal(npgrad.load(tmp_path).history["custom"], [np.nan, 1.5, np.nan])
