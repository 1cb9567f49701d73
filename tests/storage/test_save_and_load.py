"""Saving and loading: a run round-trips exactly, and an invalid file is rejected."""

import csv
import errno
import io
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import npgrad
from npgrad.storage import archive
from npgrad.storage.records import load_record
from npgrad.training.history import History
from npgrad.training.run import serialize_run
from tests.envs.fake_envs import Noise
from tests.storage.helpers import describe_behavior

SHORT_RUN_OPTIONS = {"steps": 60, "num_envs": 2, "warmup_steps": 10, "hidden": (4,)}
BOX = spaces.Box(np.float32([-1, 0]), np.float32([3, 9]))
MIXED_SPACE = spaces.Dict(z=spaces.Tuple([spaces.Discrete(2), BOX]), a=spaces.MultiBinary(2))
ROUND_TRIP_CASES = [
    (BOX, spaces.Discrete(3, start=-1), {"algo": "trpo", "layer_norm": True}),
    (spaces.Discrete(4, start=2), spaces.Discrete(2), {"algo": "npg", "one_logit": True}),
    (spaces.MultiDiscrete([[2, 3]]), spaces.MultiBinary([2, 2]), {"algo": "penalty"}),
    (spaces.MultiBinary(3), spaces.MultiDiscrete([2, 3], start=[1, -1]), {"algo": "reinforce"}),
    (MIXED_SPACE, BOX, {"algo": "ppo", "log_std": "network", "dtype": "float32", "critic": "q"}),
    (spaces.Box(-np.inf, np.inf, ()), BOX, {"algo": "ddpg", "activation": "relu"}),
    (spaces.Box(0, 255, (2, 2), np.uint8), spaces.Box(-3, 3, (), np.int32), {"bias": False}),
]


@pytest.fixture(scope="module")
def run():
    return npgrad.train("CartPole-v1", batch_steps=30, **SHORT_RUN_OPTIONS)


@pytest.mark.filterwarnings("ignore:.*Casting input")  # from `contains` of a scalar Box
def test_run_loaded_in_a_new_process_acts_identically(tmp_path):
    expected = []
    for index, (*env_spaces, options) in enumerate(ROUND_TRIP_CASES):
        batch_options = (
            {"episodes": 4} if options.get("algo") == "reinforce" else {"batch_steps": 30}
        )
        directory = tmp_path / str(index)
        run = npgrad.train(
            Noise(*env_spaces),
            out=directory,
            **SHORT_RUN_OPTIONS | {"num_envs": 1},
            **batch_options,
            **options,
        )
        expected.append(describe_behavior(run))
        loaded = npgrad.load(directory)
        assert [loaded.observation_space, loaded.action_space] == env_spaces
        assert loaded.options == run.options
        assert loaded.theta.dtype == run.theta.dtype
        for name in ("history", "state", "random_state"):
            np.testing.assert_equal(getattr(loaded, name), getattr(run, name))
    code = (
        "import sys, npgrad; from tests.storage.helpers import describe_behavior\n"
        "for directory in sys.argv[1:]: print(ascii(describe_behavior(npgrad.load(directory))))"
    )
    command = [sys.executable, "-c", code, *sorted(tmp_path.iterdir())]
    stdout = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert stdout.splitlines() == list(map(ascii, expected))


def test_every_line_search_trial_is_saved(tmp_path):
    trials = []
    options = {
        "kl_limit": 50,
        "damping": 1e-6,
        "batch_steps": 30,
        **SHORT_RUN_OPTIONS,
        "steps": 300,
    }
    npgrad.train(
        "CartPole-v1", out=tmp_path, callback=lambda u: trials.append(u.report.trials), **options
    )
    history = npgrad.load(tmp_path).history
    assert len(set(map(len, trials))) > 1
    for kls, verdicts, expected_trials in zip(
        history["trial_kl"], history["trial_verdict"], trials, strict=True
    ):
        assert kls[verdicts != ""].tolist() == [trial.kl for trial in expected_trials]


def test_exports_match_the_run_and_are_never_loaded(run, tmp_path):
    history = run.history | {"status": np.full(run.updates, "=1+1")}
    replace(run, history_log=History(history)).save(tmp_path)
    rows = list(csv.DictReader((tmp_path / "history.csv").read_text().splitlines()))
    assert [float(row["kl"]) for row in rows] == run.history["kl"].tolist()
    assert (rows[0]["status"], rows[0]["clip_fraction"]) == ("'=1+1", "")
    assert json.loads((tmp_path / "config.json").read_text())["options"]["batch_steps"] == 30
    for name in ("history.csv", "config.json"):
        (tmp_path / name).write_text("invalid")
    assert npgrad.load(tmp_path).options == run.options


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format version 99.*upgrade"),
        ({"format": "another program's"}, "not an npgrad run"),
        ({"theta": np.zeros(3)}, "corrupt.*θ"),
        ({"steps": "many"}, "corrupt.*steps"),
        ({"updates": 99}, "corrupt.*history"),
        ({"random_state": {}}, "corrupt"),
        ({"policy": [{"type": "os.system"}]}, "corrupt"),
        ({"observation_space": {"type": "Discrete", "n": 7}}, "corrupt.*normalizer"),
        ({"observation_space": {"type": "Discrete", "n": 10**12}}, "100,000 features"),
    ],
)
def test_file_with_invalid_contents_is_rejected(run, tmp_path, change, message):
    archive.write_tree(tmp_path / "run.npz", serialize_run(run) | change)
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.load(tmp_path)


def test_truncated_or_corrupted_file_is_rejected_or_loads_unchanged(run, tmp_path):
    run.save(tmp_path)
    file, rng = tmp_path / "run.npz", np.random.default_rng(0)
    content, rejection_count = file.read_bytes(), 0
    for index in [0, *rng.integers(len(content), size=40)]:
        file.write_bytes(content[:index])
        with pytest.raises(npgrad.InputError, match="truncated"):
            npgrad.load(tmp_path)
        file.write_bytes(content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :])
        try:
            np.testing.assert_equal(load_record(tmp_path), serialize_run(run))
        except npgrad.InputError:
            rejection_count += 1
    assert rejection_count > 20


class CreatesDirectoryWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_foreign_file_is_rejected_without_unpickling(tmp_path):
    with pytest.raises(npgrad.InputError, match="No such file"):
        npgrad.load(tmp_path)
    for arrays in (
        {"weights": np.ones(3)},
        {"tree": np.array([CreatesDirectoryWhenUnpickled(tmp_path / "unpickled")])},
    ):
        np.savez(tmp_path / "run.npz", **arrays)
        with pytest.raises(npgrad.InputError, match="not an npgrad run"):
            npgrad.load(tmp_path)
    assert not (tmp_path / "unpickled").exists()


def test_oversized_file_is_rejected_by_its_uncompressed_size(run, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ARCHIVE_BYTES", 5000)
    np.savez_compressed(tmp_path / "run.npz", tree=np.zeros(10**5, np.uint8))
    assert (tmp_path / "run.npz").stat().st_size < 5000
    with pytest.raises(npgrad.InputError, match="GB limit"):
        npgrad.load(tmp_path)
    with pytest.raises(npgrad.InputError, match="GB limit"):
        run.save(tmp_path / "new")  # raises, since the saved run could not be loaded


def test_array_with_an_oversized_header_is_rejected(tmp_path):
    header, header_fields = (
        io.BytesIO(),
        {"descr": "|u1", "fortran_order": False, "shape": (10**15,)},
    )
    np.lib.format.write_array_header_1_0(header, header_fields)
    with zipfile.ZipFile(tmp_path / "run.npz", "w") as file:
        file.writestr("tree.npy", header.getvalue())
    with pytest.raises(npgrad.InputError, match="corrupt"):
        npgrad.load(tmp_path)


def test_module_named_in_the_file_is_not_imported(run, tmp_path, monkeypatch):
    (tmp_path / "named_in_a_run.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    replace(run, env="named_in_a_run:CartPole-v1").save(tmp_path)
    with pytest.raises(npgrad.InputError, match="pass it again"):
        npgrad.evaluate(npgrad.load(tmp_path))
    assert "named_in_a_run" not in sys.modules
    npgrad.evaluate(npgrad.load(tmp_path), "named_in_a_run:CartPole-v1", episodes=1)
    assert sys.modules.pop("named_in_a_run")


def test_custom_layer_must_be_passed_again(tmp_path):
    class Custom(npgrad.Tanh):
        pass

    policy = npgrad.Policy([npgrad.Dense(4, 2), Custom()], npgrad.Categorical(2))
    trained = npgrad.train("CartPole-v1", policy=policy, steps=1, out=tmp_path)
    with pytest.raises(npgrad.InputError, match=r"Custom.*policy="):
        npgrad.load(tmp_path)
    with pytest.raises(npgrad.InputError, match="not the run's policy"):
        npgrad.load(tmp_path, npgrad.Policy([npgrad.Dense(4, 2)], npgrad.Categorical(2)))
    assert describe_behavior(npgrad.load(tmp_path, policy)) == describe_behavior(trained)
    assert load_record(tmp_path)["updates"] == 1


def test_full_disk_preserves_the_earlier_file_and_attaches_the_run(run, tmp_path, monkeypatch):
    def raise_disk_full(file, **arrays):
        file.write(b"PK half an archive")
        raise OSError(errno.ENOSPC, "No space left on device")

    run.save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(npgrad.RunError, match=r"No space left.*earlier save is intact") as exc_info:
        npgrad.train("CartPole-v1", out=tmp_path, resume=True, steps=200)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert exc_info.value.run.steps >= 200


def test_run_is_replaced_only_with_overwrite(run, tmp_path):
    run.save(tmp_path)
    with pytest.raises(npgrad.InputError, match="already contains"):
        run.save(tmp_path)
    with pytest.raises(npgrad.InputError, match="already contains"):
        npgrad.train("CartPole-v1", out=tmp_path, seed=5, **SHORT_RUN_OPTIONS)
    with pytest.raises(npgrad.InputError, match="kl_limit"):
        npgrad.train("CartPole-v1", out=tmp_path, overwrite=True, kl_limit=-1)
    assert npgrad.load(tmp_path).options == run.options
    npgrad.train("CartPole-v1", out=tmp_path, overwrite=True, seed=5, **SHORT_RUN_OPTIONS)
    assert npgrad.load(tmp_path).options["seed"] == 5


def test_unwritable_directory_is_detected_before_the_first_step(tmp_path):
    (tmp_path / "file").touch()
    env = Noise(BOX, BOX)
    env.step = lambda action: pytest.fail("the environment was stepped")
    with pytest.raises(npgrad.InputError, match="cannot write to"):
        npgrad.train(env, out=tmp_path / "file" / "run")


def test_format_page_documents_every_entry_and_history_column(run):
    page = (Path(__file__).parents[2] / "docs" / "format.md").read_text("utf-8")
    assert [name for name in (*serialize_run(run), *run.history) if f"`{name}`" not in page] == []
