"""`npgrad lab` on complete files, including leftover top-level code."""

import json
import subprocess
import sys
from pathlib import Path

from npgrad.cli.main import main
from npgrad.lab import limits
from npgrad.lab.template import (
    CHAPTERS,
    REQUIRED_EXERCISES,
    find_modified_definitions,
    render_template,
)

# The output of the released `npgrad lab --answers`.
RELEASED_SOURCE = Path(__file__).with_name("released_answers.txt").read_text("utf-8")
INFINITE_LOOP = "while True:\n    try:\n        print(np.ones(1))\n    except:\n        pass\n"


def test_lab_writes_and_grades_but_never_overwrites(tmp_path, capsys):
    template, solution = str(tmp_path / "student.py"), str(tmp_path / "answers.py")
    assert [main(["lab", template]), main(["lab", template])] == [0, 1]
    assert main(["lab", "--answers", template]) == 2
    assert capsys.readouterr().out.count(" blank ") == len(CHAPTERS) == 17
    assert len(REQUIRED_EXERCISES) == 11
    assert [main(["lab", "--answers", solution]), main(["lab", solution])] == [0, 0]
    output = capsys.readouterr().out
    assert "has solved CartPole." in output
    assert "has solved CartPole with a continuous force." in output
    errors = [float(line.split()[-2]) for line in output.splitlines() if line.startswith("CG, ")]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] > 0.1
    assert errors[-1] < 1e-6
    standalone = f"import runpy, sys; sys.modules['npgrad'] = None; runpy.run_path({solution!r})"
    subprocess.run([sys.executable, "-c", standalone], check=True)


def test_failing_optional_exercises_do_not_affect_exit_status(run_lab):
    source = render_template(True).replace("xi / std", "xi").replace("np.linalg.inv", "")
    status, stdout, _ = run_lab(source + "def train():\n    return 500\n", "--json")
    result = json.loads(stdout)
    failed = [grade["function"] for grade in result["grades"] if grade["verdict"] == "fail"]
    assert failed == ["inverse_direction", "gaussian_score"]
    assert (status, result["return"], result["gaussian_return"]) == (0, 500, None)


def test_released_file_passes_with_no_modified_definitions(run_lab):
    assert find_modified_definitions(RELEASED_SOURCE) == []
    _, stdout, _ = run_lab(RELEASED_SOURCE.replace("updates: int = 100", "updates: int = 2"))
    assert "11 of 11 pass. Of the 6 optional ones, 6 pass." in stdout
    assert "modified or missing: train; train_gaussian." in stdout


def test_released_file_with_a_mistake_gets_its_hint(run_lab):
    status, stdout, _ = run_lab(RELEASED_SOURCE.replace("gamma * gae_lambda", "gamma"))
    assert status == 1
    assert "gae: Âₜ₊₁ is weighted by γ alone" in stdout
    assert "10 of 11 pass" in stdout
    assert "modified or missing" not in stdout


def test_file_without_optional_exercises_is_graded(run_lab):
    source = RELEASED_SOURCE.partition("# Optional:")[0]
    assert find_modified_definitions(source) == []
    status, stdout, _ = run_lab(source.replace("updates: int = 100", "updates: int = 2"))
    assert status == 1
    assert "11 of 11 pass. This file has no optional exercises" in stdout
    assert "modified or missing: train." in stdout
    assert "update 2:" in stdout


def test_failing_top_level_statements_are_reported_and_grading_continues(run_lab, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOOP_ITERATIONS", 2000)
    messages = {
        "train()\n": "Line 2 is outside any function, and it raises NameError",
        "raise NotImplementedError\n": "reaches the `raise` of a stub",
        "import sys; sys.exit(0)\n": "exits the program",
        "name = input('name? ')\n": "waits for keyboard input",
        "breakpoint()\n": "at line 6 (`breakpoint()`)",
        "import no_such_package\n": "No module named 'no_such_package'",
        "while True: continue\n": "was stopped at line 8",
        "def score(z, actions): return z\n": "`score` is defined at line 9 and again",
    }
    source = "\n" + "".join(messages) + render_template(False) + INFINITE_LOOP + "train()\n"
    status, stdout, _ = run_lab(source)
    assert status == 1
    assert stdout.count(" blank ") == len(CHAPTERS)
    assert "[1.]" not in stdout
    assert [message for message in messages.values() if message not in stdout] == []
    assert stdout.count("is outside any function") == 9


def test_file_can_define_a_dataclass_and_import_a_sibling_module(run_lab, tmp_path):
    (tmp_path / "lab_sibling.py").write_text("from npgrad.lab.answers import score")
    header = "from __future__ import annotations\nfrom dataclasses import dataclass\n"
    footer = "@dataclass\nclass Point:\n    next: Point\nfrom lab_sibling import score\n"
    stdout = run_lab(header + render_template(False) + footer).stdout
    assert "1 of 11 pass" in stdout
    assert "outside any function" not in stdout


def test_syntax_error_is_reported_with_its_line(run_lab):
    status, _, stderr = run_lab("x = 1\ndef score(:")
    assert status == 1
    assert "line 2 def score(: ^ SyntaxError" in stderr


def test_modified_definition_is_reported_and_not_restored_for_training(run_lab):
    source = render_template(True).replace("def log_softmax", "def renamed")
    status, stdout, stderr = run_lab(source.replace("0.8, 15", "0.5, 15"))
    assert status == 1
    assert "missing: SHRINK, MAX_TRIALS; log_softmax." in stdout
    assert "NameError" in stderr
