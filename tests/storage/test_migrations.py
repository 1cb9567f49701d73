"""Runs of earlier format versions load completely, act identically, and resume.

The make.py in each version's directory created them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import npgrad
from npgrad.storage.archive import read_tree
from tests.strategies import assert_close

VERSION_1_DIRECTORY = Path(__file__).with_name("version1")
DIRECTORIES = {version: Path(__file__).with_name(f"version{version}") for version in (1, 2, 3)}
EXPECTED_OUTPUTS = {
    (version, name): expected
    for version, directory in DIRECTORIES.items()
    for name, expected in json.loads((directory / "outputs.json").read_text()).items()
}


@pytest.mark.parametrize(("version", "name"), EXPECTED_OUTPUTS)
@pytest.mark.usefixtures("no_final_evaluation")
def test_stored_run_loads_acts_identically_and_resumes(version, name, tmp_path):
    file, expected = DIRECTORIES[version] / f"{name}.npz", EXPECTED_OUTPUTS[version, name]
    stored, run = read_tree(file), npgrad.load(file)
    assert stored["version"] == version
    outputs = run.policy.outputs(run.theta, run.features(expected["observations"]))
    assert_close(outputs, np.array(expected["outputs"]), 100 * np.finfo(outputs.dtype).eps)
    # The stored run had not converged.
    if "values" in expected and run.options.get("critic") != "table":
        np.testing.assert_allclose(run.values(expected["observations"]), expected["values"], 1e-4)
    np.testing.assert_equal({key: run.history[key] for key in stored["history"]}, stored["history"])

    resumed = npgrad.train(run.env, resume=run, steps=run.steps + 1, out=tmp_path)
    assert resumed.updates == run.updates + 1
    assert npgrad.load(tmp_path).history["kl"][:-1].tolist() == run.history["kl"].tolist()


def test_version_1_policy_keeps_its_return():
    """The file is the run.npz of this command, at commit 2cb1755:

    npgrad train CartPole-v1 --hidden 4 --critic-features 16 --steps 2e4 --out runs/v1
    """
    run = npgrad.load(VERSION_1_DIRECTORY / "cartpole.npz")
    assert npgrad.evaluate(run, episodes=2).mean_return > 100  # a random policy gets about 22
    assert npgrad.train(run.env, resume=run, steps=run.steps + 5000).recent_return > 100


def test_version_1_replay_buffer_is_unstandardized():
    replay = npgrad.load(VERSION_1_DIRECTORY / "ddpg.npz").state["replay"]
    for name in ("obs", "next_obs"):  # Pendulum observes a cosine and a sine
        np.testing.assert_allclose(np.hypot(*replay[name][:, :2].T), 1, 1e-6)


@pytest.mark.parametrize("version", DIRECTORIES)
def test_stored_comparison_loads(version, tmp_path):
    directory = shutil.copytree(DIRECTORIES[version] / "comparison", tmp_path / "copy")
    comparison = npgrad.load_comparison(directory)
    assert [method["reached"] for method in comparison.summary()["methods"]] == [1, 1]
    assert "trpo" in str(comparison)
    assert comparison.run("trpo", 0).reached_target


@pytest.mark.parametrize("version", DIRECTORIES)
def test_resuming_a_stored_run_without_more_steps_evaluates_it(version):
    name = next(name for x, name in EXPECTED_OUTPUTS if x == version)
    run = npgrad.load(DIRECTORIES[version] / f"{name}.npz")
    resumed = npgrad.train(run.env, resume=run, steps=run.steps)
    assert np.array_equal(resumed.theta, run.theta)
    assert np.isfinite(resumed.final_return)
