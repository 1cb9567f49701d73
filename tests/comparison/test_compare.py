"""`compare` in this process, on threads. Worker processes are tested in test_workers.py."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PureWindowsPath

import gymnasium
import numpy as np
import pytest

import npgrad
from npgrad.comparison.compare import compare
from npgrad.comparison.specs import parse_specs
from npgrad.comparison.store import create_directory_name, load_comparison
from npgrad.plots.style import save_figure
from tests.envs.fake_envs import Counter

SHORT_RUN_OPTIONS = {
    "steps": 80,
    "num_envs": 2,
    "warmup_steps": 10,
    "hidden": (4,),
    "batch_steps": 40,
}


class CountingExecutor(ThreadPoolExecutor):
    job_count = 0

    def submit(self, job):
        self.job_count += 1
        return super().submit(job)


@pytest.fixture
def pool():
    with CountingExecutor(2) as executor:
        yield executor


@pytest.fixture
def compare_small(pool):
    def run(specs="npg trpo", env="CartPole-v1", **options):
        return compare(env, specs, executor=pool, **{"seeds": 2, **SHORT_RUN_OPTIONS, **options})

    return run


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_parse_specs_accepts_strings_and_dicts():
    specs = ["TRPO:hidden=64,64:KL-limit=5e-2", "gamma=1", {"algo": "ppo", "bias": False}]
    assert {method.label: method.options for method in parse_specs(specs)} == {
        "TRPO:hidden=64,64:KL-limit=5e-2": {"algo": "TRPO", "hidden": "64,64", "kl_limit": "5e-2"},
        "gamma=1": {"gamma": "1"},
        "ppo:bias=false": {"algo": "ppo", "bias": False},
    }


def test_each_run_equals_train(compare_small):
    comparison = compare_small({"wide": "trpo:hidden=8", "ppo": {"algo": "ppo"}}, seed=7, gamma=0.5)
    assert comparison.differences() == {"algo": ["trpo", "ppo"], "hidden": [(8,), (4,)]}
    assert "differ in algo (trpo / ppo), hidden (8 / 4)." in str(comparison)
    assert (comparison.seeds, comparison.target) == ([7, 8], 475)
    expected = npgrad.train("CartPole-v1", seed=8, gamma=0.5, **SHORT_RUN_OPTIONS | {"hidden": 8})
    assert np.array_equal(comparison.run("wide", 8).theta, expected.theta)
    assert comparison.returns("wide")[1] == expected.final_return


def test_steps_to_target_equal_train_with_target_return(compare_small):
    comparison = compare_small("trpo", target_return=15, steps=5000, seeds=[3])
    expected = npgrad.train(
        "CartPole-v1", seed=3, target_return=15, **SHORT_RUN_OPTIONS | {"steps": 5000}
    )
    assert expected.reached_target
    assert comparison.to_target("trpo").tolist() == [expected.steps]


def test_env_instance_is_copied_for_each_run(compare_small):
    env = gymnasium.make("CartPole-v1")
    comparison = compare_small(env=env, num_envs=1)
    expected = npgrad.train(env, "npg", seed=1, **SHORT_RUN_OPTIONS | {"num_envs": 1})
    assert np.array_equal(comparison.run("npg", 1).theta, expected.theta)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "Nowhere-v0"}, "cannot make Nowhere"),
        ({"specs": "trpo sac"}, "sac: algo must be one of"),
        ({"specs": "trpo ddpg"}, "ddpg needs continuous"),
        ({"specs": "trpo npg:solver=inverse:hidden=500,500"}, "GB"),
        ({"specs": "trpo trpo"}, "occurs twice"),
        ({"specs": "trpo:kl_limit"}, "cannot parse 'kl_limit'"),
        ({"specs": "trpo:gamma=1:gamma=0"}, "each option once"),
        ({"specs": "trpo:seed=1"}, "seed is the same for all"),
        ({"specs": []}, "no methods"),
        ({"specs": [3]}, "a SPEC must be"),
        ({"specs": "reinforce ppo", "kl_limit": 0.1}, "reinforce: kl_limit does not apply"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "distinct integers"),
        ({"workers": 2}, "conflicts with executor"),
        ({"env": lambda lock=threading.Lock(): Counter()}, "cannot send"),  # noqa: B008
    ],
)
def test_invalid_input_raises_before_any_job(arguments, message, compare_small, pool, tmp_path):
    with pytest.raises(npgrad.InputError, match=message):
        compare_small(out=tmp_path / "out", **arguments)
    assert pool.job_count == 0
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("no_final_evaluation")
def test_repeated_call_trains_only_missing_runs(compare_small, pool, tmp_path):
    first = compare_small(out=tmp_path)
    before = read_files(tmp_path)
    assert str(compare_small("npg trpo", out=tmp_path, steps="8e1")) == str(first)
    assert pool.job_count == 4
    assert read_files(tmp_path) == before
    extended = compare_small("npg trpo ppo", seeds=3, out=tmp_path)
    assert pool.job_count == 9
    assert str(load_comparison(tmp_path)) == str(extended)
    assert np.array_equal(
        npgrad.load(tmp_path / "ppo" / "seed2").theta, extended.run("ppo", 2).theta
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 120}, "steps=80, not 120"),
        ({"env": "Acrobot-v1"}, "env=CartPole-v1, not Acrobot-v1"),
        ({"env_args": {"sutton_barto_reward": True}}, "env_args="),
        ({"specs": {"trpo": "npg"}}, "algo=trpo, not npg"),
        ({"specs": "npg"}, "also has trpo"),
        ({"seeds": 1}, "with seed 1"),
    ],
)
@pytest.mark.usefixtures("no_final_evaluation")
def test_different_comparison_requires_overwrite(change, message, compare_small, pool, tmp_path):
    compare_small("trpo", out=tmp_path)
    (tmp_path / "trpo" / "seed1" / "notes.txt").write_text("mine")
    before = read_files(tmp_path)
    with pytest.raises(npgrad.InputError, match=message):
        compare_small(**{"specs": "trpo", **change}, out=tmp_path)
    assert read_files(tmp_path) == before
    new = compare_small(**{"specs": "trpo", **change}, out=tmp_path, overwrite=True)
    assert pool.job_count - 2 == len(new.planned) == len(list(tmp_path.rglob("run.npz")))
    assert (tmp_path / "trpo" / "seed1" / "notes.txt").exists()


def test_resumed_run_keeps_its_compared_result(compare_small, pool, tmp_path):
    before = str(compare_small("trpo", out=tmp_path))
    npgrad.train("CartPole-v1", out=tmp_path / "trpo" / "seed0", resume=True, steps=200)
    assert str(compare_small("trpo", out=tmp_path)) == before == str(load_comparison(tmp_path))
    assert pool.job_count == 2
    assert load_comparison(tmp_path).run("trpo", 0).steps >= 200
    npgrad.train(
        "CartPole-v1",
        out=tmp_path / "trpo" / "seed0",
        overwrite=True,
        gamma=0.5,
        **SHORT_RUN_OPTIONS,
    )
    with pytest.raises(npgrad.InputError, match=r"gamma=0\.5"):
        compare_small("trpo", out=tmp_path)


def test_shared_option_applies_only_to_methods_that_have_it(compare_small):
    options = compare_small(
        "trpo npg:solver=cholesky ppo", cg_iterations=3, kl_limit=0.2
    ).options.values()
    taken = [
        (run_options.get("cg_iterations"), run_options.get("kl_limit")) for run_options in options
    ]
    assert taken == [(3, 0.2), (None, 0.2), (None, None)]


class CustomTanh(npgrad.Tanh):
    pass


@pytest.mark.parametrize("custom", [{"env": Counter}, {"activation": CustomTanh}])
def test_custom_code_runs_are_reused_only_with_resume(custom, compare_small, pool, tmp_path):
    compare_small("trpo", out=tmp_path, **custom)
    with pytest.raises(npgrad.InputError, match="pass resume"):
        compare_small("trpo", out=tmp_path, **custom)
    assert (
        len(compare_small("trpo", out=tmp_path, resume=True, **custom).records)
        == pool.job_count
        == 2
    )


def test_custom_policy_is_compared_under_a_label(pool):
    policy = npgrad.Policy([npgrad.Dense(4, 2), CustomTanh()], npgrad.Categorical(2))
    specs = {"mine": {"policy": policy}, "default": "trpo"}
    comparison = compare("CartPole-v1", specs, seeds=1, steps=1, executor=pool)
    assert "CustomTanh" in str(comparison).split("\n\n")[0]
    assert comparison.run("mine", 0, policy).theta.shape == (10,)


def test_failed_run_is_reported_and_retried(compare_small, pool, tmp_path):
    specs = {"good": "trpo", "bad": "npg:solver=inverse:damping=0"}
    comparison = compare_small(specs, out=tmp_path)
    assert sorted(comparison.records) == [("good", 0), ("good", 1)]
    assert "damping" in comparison.failures["bad", 1]
    assert "Failed runs" in str(comparison)
    assert load_comparison(tmp_path).failures == comparison.failures
    compare_small(specs, out=tmp_path)
    assert pool.job_count == 6


def test_interrupt_keeps_finished_runs(compare_small, tmp_path):
    def interrupt(comparison):
        if len(comparison.records) == 3:
            raise KeyboardInterrupt

    with pytest.raises(npgrad.Interrupted, match="after 3 of 4 runs\nThe same command") as caught:
        compare_small(out=tmp_path, callback=interrupt)
    assert load_comparison(tmp_path).records.keys() == caught.value.comparison.records.keys()
    assert len(compare_small(out=tmp_path).records) == 4


def test_directory_names_are_distinct_and_portable(tmp_path):
    labels = ["a b", "a-b", "a:b", "A-b", "../a", "..", "", "/", "π", "x" * 300]
    labels += [
        "con",
        "nul.txt",
        "com1",
        "a.",
        "curves.png",
        "run.npz",
        create_directory_name("a b"),
    ]
    paths = {(tmp_path / create_directory_name(label)).resolve() for label in labels}
    assert len({path.name.lower() for path in paths}) == len(labels)
    assert {path.parent for path in paths} == {tmp_path}
    for path in paths:
        assert not PureWindowsPath(path.name).is_reserved()
        assert not path.name.endswith((".", ".png", ".npz"))


@pytest.mark.parametrize("name", ["comparison.json", "comparison.md", "trpo/seed0/history.csv"])
def test_foreign_file_is_not_overwritten(name, compare_small, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("[1]")
    with pytest.raises(npgrad.InputError, match=name.split("/")[-1]):
        compare_small(out=tmp_path)
    assert read_files(tmp_path) == {tmp_path / name: b"[1]"}


def test_labels_that_are_invalid_file_names_are_saved_and_loaded(compare_small, tmp_path):
    labels = ["comparison.json", "comparison.csv", "caf\udce9", "a\0b"]
    comparison = compare_small(dict.fromkeys(labels, "trpo"), seeds=1, out=tmp_path)
    assert [label for label, _ in load_comparison(tmp_path).records] == labels
    assert rb"caf\udce9" in str(comparison).encode()
    save_figure(npgrad.plot(tmp_path, "return"), tmp_path / "figure.svg")
    assert (tmp_path / "figure.svg").exists()


@pytest.mark.parametrize(
    "invalid",
    [
        {"critic": "table"},
        {"gamma": 2},
        {"action_mask": True},
        {"specs": "trpo npg:solver=inverse:damping=0"},  # fails only during training
    ],
)
def test_overwrite_with_invalid_option_changes_no_file(invalid, compare_small, tmp_path):
    compare_small("trpo", seeds=1, out=tmp_path)
    before = read_files(tmp_path)
    with pytest.raises((npgrad.InputError, npgrad.RunError)):
        compare_small(**{"specs": "trpo", **invalid}, seeds=1, out=tmp_path, overwrite=True)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize(
    ("value", "different"),
    [((2, 1), [2, 1]), ({8: 1.0}, {"8": 1.0}), (np.ones(2), np.ones(2, int)), (1, True)],
)
def test_env_args_keep_their_types(value, different, compare_small, pool, tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Goal-v0", lambda goal: Counter(), disable_env_checker=True
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    options = {"env": spec.id, "seeds": 1, "out": tmp_path}
    for _ in range(2):
        compare_small("trpo", env_args={"goal": value}, **options)
    assert pool.job_count == 1
    loaded = load_comparison(tmp_path)
    assert repr(loaded.env_args) == repr({"goal": value})
    json.dumps(loaded.summary())
    with pytest.raises(npgrad.InputError, match="env_args="):
        compare_small("trpo", env_args={"goal": different}, **options)


def test_description_of_custom_algorithm_reports_no_critic(pool):
    @dataclass(frozen=True, kw_only=True)
    class NoUpdate(npgrad.Algorithm):
        def request(self, steps):
            return {"steps": 20}

        def update(self, policy, theta, state, rollout, rng):
            batch = npgrad.Batch(rollout.obs, rollout.actions, rollout.rewards)
            return npgrad.Outcome(theta, state, batch, npgrad.Report())

    comparison = compare("CartPole-v1", [NoUpdate], seeds=1, steps=1, executor=pool)
    assert not comparison.failures
    assert "critic none" in str(comparison)


def test_training_average_replaces_a_missing_evaluation(compare_small):
    comparison = compare_small("trpo", seeds=1, steps=200, eval_episodes=0)
    assert comparison.returns("trpo").tolist() == [comparison.run("trpo", 0).recent_return]
    assert "not evaluated" in str(comparison)
    assert not comparison.history("trpo", 0)["test_steps"].any()


def test_solver_accuracy_matches_dense_linear_algebra(compare_small):
    options = SHORT_RUN_OPTIONS | {"cg_iterations": 1, "damping": 0.1, "log_barrier": 0}
    comparison = compare_small("npg npg:solver=inverse", seeds=1, **options)
    updates = []
    npgrad.train("CartPole-v1", "npg", callback=updates.append, **options)
    policy, theta, batch = updates[0].policy, updates[0].theta, updates[0].batch
    g = npgrad.policy_gradient(policy, theta, batch)  # one CG iteration gives the direction g
    A = npgrad.Fisher(policy, theta, batch.obs).dense() + 0.1 * np.eye(len(g))
    exact = np.linalg.solve(A, g)
    angle = np.degrees(np.arccos(g @ exact / np.linalg.norm(g) / np.linalg.norm(exact)))
    history = comparison.history("npg", 0)
    assert history["solver_angle"][0] == pytest.approx(angle)
    expected_fraction = g @ g / np.sqrt((g @ A @ g) * (g @ exact))
    assert history["solver_gain_fraction"][0] == pytest.approx(expected_fraction)
    assert comparison.history("npg:solver=inverse", 0)["solver_angle"][0] < 1e-6
    assert any("The direction of npg is" in text for text in comparison.summary()["findings"])


def test_findings_do_not_compare_solvers_of_different_networks(compare_small):
    comparison = compare_small("npg:solver=inverse:hidden=16,16 trpo:cg_iterations=1", seeds=1)
    findings = " ".join(comparison.summary()["findings"])
    assert "solver of" not in findings
    assert "direction of" not in findings
