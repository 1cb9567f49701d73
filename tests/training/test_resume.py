"""Periodic saves, interrupts, killed processes and resuming."""

import gc
import signal
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import npgrad
from tests.envs.fake_envs import Counter

SHORT_RUN_OPTIONS = {"num_envs": 2, "warmup_steps": 10, "hidden": (4,), "batch_steps": 40}
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and locks")


def get_untimed_results(run):
    history = {name: column for name, column in run.history.items() if "seconds" not in name}
    # The final evaluation changes the last row.
    for name in ("recent_return", "recent_error", "needs_sampling", "test_steps"):
        history[name] = history[name][:-1]
    return [run.theta, run.state, run.random_state, run.policy.normalizer.mean, history]


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "trpo", "critic": "linear", "fisher_states": 20},
        {"algo": "npg", "critic": "mlp", "dtype": "float32"},
        {"algo": "penalty", "critic": "q"},
        {"algo": "ppo", "kl_target": 1e-4, "dtype": "float32"},
        {"algo": "reinforce", "episodes": 1},
        {"algo": "ddpg", "dtype": "float32"},
    ],
    ids=lambda options: options["algo"],
)
@pytest.mark.usefixtures("no_final_evaluation")
def test_resuming_from_the_file_equals_resuming_from_memory(options, tmp_path):
    small_run = {
        k: v
        for k, v in SHORT_RUN_OPTIONS.items()
        if k != "batch_steps" or "episodes" not in options
    }
    first = npgrad.train("Pendulum-v1", steps=80, out=tmp_path, **small_run, **options)
    steps = first.steps + 80
    from_memory = npgrad.train("Pendulum-v1", resume=first, steps=steps)
    from_file = npgrad.train("Pendulum-v1", resume=True, out=tmp_path, steps=steps)
    np.testing.assert_equal(get_untimed_results(from_file), get_untimed_results(from_memory))
    assert from_file.options == first.options | {"steps": steps}
    assert from_file.policy.normalizer.count == from_file.steps >= steps
    assert from_file.history["kl"][: first.updates].tolist() == first.history["kl"].tolist()
    assert (np.diff(from_file.history["seconds"]) > 0).all()
    # The state is used, not only stored.
    without_state = npgrad.train("Pendulum-v1", resume=replace(first, state={}), steps=steps)
    assert not np.array_equal(without_state.theta, from_file.theta)


def test_resuming_continues_from_the_saved_theta_and_generator(tmp_path):
    options = {"algo": "ppo", "normalize": "frozen", **SHORT_RUN_OPTIONS}
    first, updates = npgrad.train("CartPole-v1", steps=80, out=tmp_path, **options), []
    npgrad.train("CartPole-v1", out=tmp_path, resume=True, steps=160, callback=updates.append)
    assert np.array_equal(updates[0].theta, first.theta)
    with_reset_generator = replace(first, random_state=np.random.default_rng(0).bit_generator.state)
    other = npgrad.train("CartPole-v1", resume=with_reset_generator, steps=160)
    assert other.random_state != updates[-1].run.random_state


def test_resuming_a_finished_run_changes_nothing(tmp_path):
    first = npgrad.train("CartPole-v1", steps=80, out=tmp_path, **SHORT_RUN_OPTIONS)
    resumed = npgrad.train("CartPole-v1", steps=80, out=tmp_path, resume=True, **SHORT_RUN_OPTIONS)
    np.testing.assert_equal(get_untimed_results(resumed), get_untimed_results(first))


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {"kl_limit": 0.3}, "has kl_limit=0.01, not 0.3"),
        ("CartPole-v1", {"algo": "ppo"}, "has algo=trpo, not ppo"),
        ("CartPole-v1", {"hidden": "8,8"}, "has hidden="),
        ("CartPole-v1", {"env_args": {"sutton_barto_reward": True}}, "env_args"),
        ("Acrobot-v1", {}, "trained on CartPole-v1"),
    ],
)
def test_resuming_with_a_different_configuration_is_rejected(env, options, message, tmp_path):
    npgrad.train("CartPole-v1", steps=1, kl_limit=0.01, out=tmp_path, **SHORT_RUN_OPTIONS)
    before = (tmp_path / "run.npz").read_bytes()
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.train(env, out=tmp_path, resume=True, steps=200, **options)
    assert (tmp_path / "run.npz").read_bytes() == before


@pytest.mark.parametrize(("interval", "expected"), [(0, [0, 1, 2, 3]), (1e6, [0, 0, 0, 3])])
@pytest.mark.usefixtures("no_final_evaluation")
def test_run_is_saved_at_the_interval_and_at_the_end(interval, expected, tmp_path):
    saved = []

    def record_saved_updates(update):
        saved.append(npgrad.load(tmp_path).updates)

    npgrad.train(
        "Pendulum-v1",
        steps=120,
        out=tmp_path,
        save_every=interval,
        callback=record_saved_updates,
        **SHORT_RUN_OPTIONS,
    )
    assert [*saved, npgrad.load(tmp_path).updates] == expected  # each follows the callback


@pytest.mark.parametrize(
    ("trigger", "exception_type", "status"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), npgrad.Interrupted, "interrupted"),
        (lambda: signal.raise_signal(signal.SIGTERM), npgrad.Interrupted, "interrupted"),
        (lambda: 1 / 0, npgrad.RunError, "failed"),
    ],
    ids=["Ctrl-C", "SIGTERM", "error"],
)
@pytest.mark.usefixtures("no_final_evaluation")
def test_interrupt_or_error_saves_the_last_complete_update(
    trigger, exception_type, status, tmp_path, request
):
    # Background jobs ignore SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    env, steps, handler = gymnasium.make("Pendulum-v1"), [], signal.getsignal(signal.SIGTERM)

    def count_step(reward):
        steps.append(reward)
        return trigger() if len(steps) == 10 + 2 * 40 + 7 else reward  # inside the third batch

    wrapped = gymnasium.wrappers.TransformReward(env, count_step)
    with pytest.raises(exception_type, match="--resume") as exc_info:
        npgrad.train(wrapped, steps=200, out=tmp_path, **SHORT_RUN_OPTIONS | {"num_envs": 1})
    saved = npgrad.load(tmp_path)
    assert (saved.status, saved.steps) == (status, 90)
    for run in (
        exc_info.value.run,
        npgrad.train(env, steps=90, **SHORT_RUN_OPTIONS | {"num_envs": 1}),
    ):
        np.testing.assert_equal(get_untimed_results(saved), get_untimed_results(run))
    assert signal.getsignal(signal.SIGTERM) == handler
    assert npgrad.train(env, out=tmp_path, resume=True).status == "finished"


def test_exception_carries_the_run_without_an_output_directory():
    def interrupt(update):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match=r"not saved.*resume=") as exc_info:
        npgrad.train("Pendulum-v1", steps=120, callback=interrupt, **SHORT_RUN_OPTIONS)
    assert npgrad.train("Pendulum-v1", resume=exc_info.value.run).updates == 3


@requires_posix
@pytest.mark.parametrize("keyword", ["resume", "overwrite"])
def test_output_directory_has_one_writer_at_a_time(keyword, tmp_path):
    def attempt_second_writer(update):
        with pytest.raises(npgrad.InputError, match="in use"):
            npgrad.train("CartPole-v1", out=tmp_path, steps=1, **{keyword: True})
        assert npgrad.load(tmp_path).options == update.run.options

    npgrad.train(
        "CartPole-v1", steps=1, out=tmp_path, callback=attempt_second_writer, **SHORT_RUN_OPTIONS
    )


@requires_posix
def test_killed_run_loads_and_resumes(tmp_path):
    # Updates are tiny and each is saved, so the kill probably occurs during a save.
    command = [sys.executable, "-m", "npgrad", "train", "CartPole-v1", "--out", tmp_path]
    run = npgrad.train("CartPole-v1", steps=1, out=tmp_path, save_every=0, **SHORT_RUN_OPTIONS)
    for delay_seconds in np.random.default_rng(0).uniform(0, 0.05, 2):
        flags = ["--resume", "--steps", "1e9"]
        with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE) as process:
            while npgrad.load(tmp_path).updates == run.updates and process.poll() is None:
                time.sleep(0.02)
            time.sleep(delay_seconds)
            process.kill()
        assert npgrad.load(tmp_path).updates > run.updates
        run = npgrad.load(tmp_path)
    last = npgrad.train("CartPole-v1", out=tmp_path, resume=True, steps=run.steps + 1)
    assert last.updates == run.updates + 1
    assert sorted(p.name for p in tmp_path.iterdir()) == ["config.json", "history.csv", "run.npz"]


def test_memory_growth_is_bounded_by_the_history():
    allocated_bytes = []

    def measure_memory(update):
        if update.run.updates in (10, 30):
            gc.collect()
            allocated_bytes.append(tracemalloc.get_traced_memory()[0])
        return len(allocated_bytes) == 2

    tracemalloc.start()
    try:
        npgrad.train(
            "Pendulum-v1", batch_steps=500, num_envs=100, critic="none", callback=measure_memory
        )
    finally:
        tracemalloc.stop()
    # A row is about 2 kB, and a rollout 30 kB.
    assert (allocated_bytes[1] - allocated_bytes[0]) / 20 < 5000


def test_resumed_run_continues_from_the_middle_of_its_episodes():
    def create_env():
        return Counter(length=900)  # observes its episode's step count

    stopped, updates = npgrad.train(create_env, steps=3000, batch_steps=1000, num_envs=10), []
    npgrad.train(create_env, resume=stopped, steps=4000, callback=updates.append)
    assert updates[0].rollout.obs.min() == 300
    assert updates[0].run.steps == 4000


def test_second_interrupt_during_the_last_save_preserves_the_run(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    first = npgrad.train("CartPole-v1", steps=80, out=tmp_path, save_every=1e6, **SHORT_RUN_OPTIONS)
    with pytest.raises(npgrad.Interrupted, match=r"was interrupted.*\n.*not saved") as exc_info:
        npgrad.train(
            "CartPole-v1",
            steps=200,
            out=tmp_path,
            resume=True,
            callback=lambda _: monkeypatch.setattr(np, "savez", interrupt),
        )
    assert exc_info.value.run.steps >= 200
    assert np.array_equal(npgrad.load(tmp_path).theta, first.theta)


@pytest.mark.parametrize("status", ["running", "stopped", "interrupted", "failed", "finished"])
def test_run_of_any_status_resumes_to_the_same_theta(status):
    first = npgrad.train("CartPole-v1", steps=80, **SHORT_RUN_OPTIONS)
    expected = npgrad.train("CartPole-v1", resume=first, steps=200)
    actual = npgrad.train("CartPole-v1", resume=replace(first, status=status), steps=200)
    assert actual.status == "finished"
    assert np.array_equal(actual.theta, expected.theta)
    assert actual.final_return == expected.final_return


def test_removing_the_target_removes_stop_at_target():
    first = npgrad.train(
        "CartPole-v1", steps=80, target_return=400, stop_at_target=False, **SHORT_RUN_OPTIONS
    )
    resumed = npgrad.train("CartPole-v1", resume=first, steps=160, target_return=None)
    assert "stop_at_target" not in resumed.options


def test_resuming_in_a_vector_environment_with_more_sub_environments():
    first = npgrad.train("CartPole-v1", steps=80, **SHORT_RUN_OPTIONS)
    env = gymnasium.make_vec("CartPole-v1", 5, "sync")
    resumed = npgrad.train(env, resume=first, steps=1000)
    assert resumed.status == "finished"
    with pytest.raises(npgrad.InputError, match="pass it again"):  # the instance may be wrapped
        npgrad.evaluate(resumed)
