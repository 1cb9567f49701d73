"""The grader terminates on non-terminating student code, and names the line."""

import itertools
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from npgrad.base.errors import RunError
from npgrad.lab import grader, limits
from npgrad.lab.submission import Submission
from npgrad.lab.template import render_template

INFINITE_LOOPS = {
    "while": "while True: pass",
    "for": "for _ in iter(int, 1): pass",
    "comprehension": "[0 for _ in iter(int, 1)]",
    "growing_list": "for x in (items := [0]): items.append(x)",
    "shadowed_builtins": "next = iter = None\n    while True: pass",
    "except_base_exception": (
        "while True:\n        try: input()\n        except BaseException: pass"
    ),
    "bare_except": "try:\n        while True: pass\n    except: pass",
    "finally_continue": "while True:\n        try: 1 / 0\n        finally: continue",
}
STUB_TRAINING = "def train():\n    return 500\n"


@pytest.fixture(autouse=True)
def lower_iteration_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOOP_ITERATIONS", 2000)


@pytest.fixture
def use_fake_clock(monkeypatch):
    """Make each reading of the clock advance it by one second."""
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=itertools.count().__next__))


@pytest.mark.parametrize("loop", INFINITE_LOOPS.values(), ids=INFINITE_LOOPS)
def test_infinite_loop_in_exercise_is_stopped(loop):
    submission = Submission(f"def score(z, actions):\n    {loop}", "student.py")
    assert "infinite loop" in grader.grade_exercise(submission, "score").diagnosis


@pytest.mark.usefixtures("use_fake_clock")
def test_slow_infinite_loop_is_stopped_by_timeout():
    submission = Submission("def score(z, actions):\n    while True: pass", "student.py")
    diagnosis = grader.grade_exercise(submission, "score").diagnosis
    assert "--timeout of 30 seconds, as an infinite loop" in diagnosis


def test_timeout_reports_infinite_loop_and_not_short_inner_loop(monkeypatch):
    clock = itertools.count(step=0.1)
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=clock.__next__))
    source = "def score(z, actions):\n    while True:\n        for _ in range(3): pass"
    for timeout in (10, 10.1, 10.2, 10.3, 10.4):
        grade = grader.grade_exercise(Submission(source, "student.py", timeout), "score")
        assert grade.diagnosis.endswith("line 2 (`while True:`)")


def test_loop_that_is_infinite_only_in_training_is_stopped(run_lab):
    line = "    errors = rewards +"
    source = render_template(True).replace(line, f"    while len(rewards) > 50: pass\n{line}")
    status, stdout, stderr = run_lab(source)
    assert status == 1
    assert "11 of 11 pass" in stdout
    assert "`train` in" in stderr
    assert "(`while len(rewards) > 50: pass`)" in stderr


def test_infinite_loops_in_optional_projects_do_not_affect_exit_status(run_lab):
    names = ("compare_solvers", "train_gaussian")
    loops = "".join(f"def {name}():\n    while True: pass\n" for name in names)
    status, stdout, _ = run_lab(render_template(True) + STUB_TRAINING + loops, "--json")
    assert status == 0
    notes = [note for note in json.loads(stdout)["notes"] if "infinite loop" in note]
    assert [note.split("`")[1] for note in notes] == list(names)


def test_infinite_loop_in_method_that_grader_calls_is_stopped(run_lab):
    source = "class Result:\n    def __str__(self):\n        while True: pass\n"
    status, _, stderr = run_lab(source + "def score(z, actions): return Result()")
    assert status == 1
    assert "infinite loop" in stderr


@pytest.mark.usefixtures("use_fake_clock")
def test_each_training_update_restarts_timeout_up_to_update_limit():
    def run_training(update_count):
        source = (
            "def collect(): pass\n"
            f"def train():\n    return len([collect() for _ in range({update_count})])"
        )
        return grader.run_function(Submission(source, "student.py"), "train")

    assert run_training(100) == 100
    with pytest.raises(RunError, match="--timeout of 30 seconds"):
        run_training(1000)


def test_instrumented_loops_keep_their_semantics():
    source = """
log, n = [], 0
while (n := n + 1) < 4:
    if n == 2: continue
    for i in range(9):
        if i == n: break
    else: log.append("unreachable")
    log.append(i)
else: log.append({k: [j for j in range(k)] for k in (1, 2)})
class Table:
    size = 2
    rows = [i for i in range(size)]
total = sum(1 for _ in range(1500) for _ in range(3))
"""
    submission = Submission(source, "student.py")
    assert submission.notes == []
    assert submission.namespace["log"] == [1, 3, {1: [0], 2: [0, 1]}]
    assert submission.namespace["Table"].rows == [0, 1]
    assert submission.namespace["total"] == 4500


@pytest.mark.parametrize(
    "statement", ["import time; time.sleep(1e6)", "sum(iter(int, 1))", "import looping_module"]
)
@pytest.mark.slow
def test_watchdog_exits_from_code_that_is_not_instrumented(statement, tmp_path):
    (tmp_path / "looping_module.py").write_text("while True: pass")
    path = tmp_path / "student.py"
    path.write_text(f"x = 1\n{statement}")
    command = [sys.executable, "-m", "npgrad", "lab", str(path), "--timeout", "0.1"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert process.returncode == 1
    assert "Timeout" in process.stderr
    assert 'student.py", line 2' in process.stderr


@pytest.mark.parametrize(("timeout", "status"), [("0", 2), ("nan", 2), ("x", 2), ("1e300", 1)])
def test_timeout_flag_accepts_only_positive_numbers(timeout, status, run_lab):
    result = run_lab("x = 1", "--timeout", timeout)
    assert result.status == status
    assert ("--timeout must be" in result.stderr) == (status == 2)
    assert "outside any function" not in result.stdout
