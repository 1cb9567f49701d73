"""The processes that `compare` spawns."""

import multiprocessing
import os
import subprocess
import sys
import time
from functools import partial

import pytest
from threadpoolctl import threadpool_info

import npgrad
from npgrad.comparison.workers import choose_worker_count, run_in_processes

# As in a notebook, __main__ has no file, so workers cannot import its definitions.
NOTEBOOK_SOURCE = """
import gymnasium, numpy as np
from npgrad.comparison.compare import compare

class Guess(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        return self.answer, {}
    def step(self, action):
        return 0, float(action == self.answer), True, False, {}

gymnasium.register("Guess-v0", Guess)
gymnasium.register("CustomLake-v0", "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv")
assert not compare(lambda: gymnasium.make("CustomLake-v0"), "trpo", seeds=1, steps=1).failures
one, two = (
    compare(env, "npg ppo", seeds=2, steps=100, batch_steps=50, workers=workers)
    for env, workers in [("Guess-v0", 1), (lambda: gymnasium.make("Guess-v0"), 2)]
)
assert not one.failures, one
assert not two.failures, two
print([np.array_equal(one.run(*key).theta, two.run(*key).theta) for key in one.planned])
"""


def test_notebook_env_gives_equal_runs_for_any_worker_count():
    printed = subprocess.check_output([sys.executable, "-c", NOTEBOOK_SOURCE], text=True)
    assert printed.strip() == "[True, True, True, True]"


def test_missing_main_guard_is_reported(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from npgrad.comparison.compare import compare\n"
        "compare('CartPole-v1', 'trpo', seeds=1, out='out')"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.count("Traceback") == 1
    assert 'if __name__ == "__main__":' in done.stderr.splitlines()[-1]


def test_worker_death_fails_only_its_job(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    jobs = {"raises": partial(int, "x"), "dies": partial(os._exit, 9), "after": threadpool_info}
    results = dict(run_in_processes(1, jobs))
    assert isinstance(results["raises"], ValueError)
    assert isinstance(results["dies"], npgrad.RunError)
    assert "died" in str(results["dies"])
    assert all(library["num_threads"] == 1 for library in results["after"])


def test_closing_results_stops_busy_workers():
    results = run_in_processes(2, {"endless": partial(time.sleep, 600), "quick": os.getpid})
    assert next(results)[0] == "quick"
    results.close()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("platform", "requested", "expected"),
    [("win32", None, 63), ("win32", 64, 63), ("win32", 2, 2), ("linux", None, 128)],
)
def test_worker_count_is_limited_on_windows(platform, requested, expected):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.delattr(os, "sched_getaffinity", raising=False)
        patch.setattr(os, "cpu_count", lambda: 128)
        count = choose_worker_count(requested)
    assert count == expected
