"""A run's directory under a second writer, a changed working directory, and a locked file."""

import os
from pathlib import Path

import numpy as np
import pytest

import npgrad
from tests.envs.fake_envs import Counter

SHORT_RUN_OPTIONS = {"steps": 300, "batch_steps": 50, "warmup_steps": 200}


def test_directory_is_locked_before_the_environment_is_created(tmp_path):
    other, errors = npgrad.train("CartPole-v1", **SHORT_RUN_OPTIONS), []

    def create_env():
        for write in (
            lambda: npgrad.train("CartPole-v1", out=tmp_path, **SHORT_RUN_OPTIONS),
            lambda: other.save(tmp_path, overwrite=True),
        ):
            with pytest.raises(npgrad.InputError, match="in use") as exc_info:
                write()
            errors.append(exc_info)
        return Counter()

    npgrad.train(create_env, out=tmp_path, num_envs=1, **SHORT_RUN_OPTIONS)
    assert len(errors) == 2
    assert npgrad.load(tmp_path).env == "Counter"


def test_relative_directory_does_not_follow_chdir(tmp_path, monkeypatch):
    other = npgrad.train("Pendulum-v1", out=tmp_path / "there/run", **SHORT_RUN_OPTIONS)
    monkeypatch.chdir(tmp_path)
    run = npgrad.train(
        "CartPole-v1",
        out="run",
        callback=lambda _: os.chdir(tmp_path / "there"),
        **SHORT_RUN_OPTIONS,
    )
    assert np.array_equal(npgrad.load(tmp_path / "run").theta, run.theta)
    assert np.array_equal(npgrad.load(tmp_path / "there/run").theta, other.theta)


def test_locked_export_does_not_end_training(tmp_path, monkeypatch):
    replace = Path.replace

    def replace_unless_locked(path, target):
        if target.name == "history.csv":
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.warns(UserWarning, match="history.csv is out of date"):
        npgrad.train("CartPole-v1", out=tmp_path, **SHORT_RUN_OPTIONS)
    assert npgrad.load(tmp_path).status == "finished"
