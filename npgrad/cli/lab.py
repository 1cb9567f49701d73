"""`npgrad lab`."""

import argparse
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from numbers import Real
from typing import Any

from npgrad.base.errors import InputError, RunError
from npgrad.base.kinds import POSITIVE
from npgrad.base.options import parse_value
from npgrad.base.text_tables import format_table
from npgrad.cli.output import print_json
from npgrad.lab import grader
from npgrad.lab.limits import DEFAULT_TIMEOUT_SECONDS, ExecutionStopped
from npgrad.lab.submission import Submission
from npgrad.lab.template import (
    OPTIONAL_EXERCISES,
    PROJECTS,
    REQUIRED_EXERCISES,
    describe_guide_location,
    find_modified_definitions,
    write_template,
)
from npgrad.storage.run_directory import expand_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="graded if it exists, and otherwise created")
    parser.add_argument("--answers", action="store_true", help="write the file with the answers")
    parser.add_argument(
        "--timeout",
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="the time limit for each test call or training update (default %(default)g)",
    )


def run(args: argparse.Namespace) -> int:
    timeout = parse_value("--timeout", POSITIVE, args.timeout)
    if (path := expand_path(args.file)).is_dir():
        raise InputError(f"FILE must be a file, such as {path / 'trpo.py'}; {path} is a directory")
    if args.answers or not path.exists():
        write_template(path, args.answers)
        stubs = (
            f"{len(REQUIRED_EXERCISES)} functions to implement, "
            f"and {len(OPTIONAL_EXERCISES)} optional ones"
        )
        message = (
            f"Wrote {path}, with {'the answers' if args.answers else stubs}.\n"
            f"`npgrad lab {args.file}` grades it.\n{describe_guide_location()}"
        )
        print_json({"written": str(path)}) if args.json else print(message)
        return 0

    try:
        with redirect_stdout(sys.stderr if args.json else sys.stdout):  # keeps the JSON valid
            result = _grade_and_train(Submission.load(path, timeout))
    except ExecutionStopped as error:  # in a method such as `__repr__`, outside any test call
        raise RunError(f"code in {path} {error}") from error
    if args.json:
        print_json(result)
    return 0 if (result["return"] or 0) >= grader.REWARD_THRESHOLD else 1


def _grade_and_train(submission: Submission) -> dict[str, Any]:
    """Print the grades, run each project whose exercises pass, and return the JSON result."""
    grades = grader.grade_submission(submission)
    _print_grades(grades)
    notes = submission.notes
    if modified := find_modified_definitions(submission.source):
        notes.append(
            f"These provided definitions are modified or missing: {'; '.join(modified)}. "
            "`npgrad lab NEW_FILE` writes the original versions."
        )
    for note in notes:
        _print_paragraph(note)
    passed = {grade.function for grade in grades if grade.verdict == "pass"}
    mean_return = gaussian_return = None
    if passed.issuperset(REQUIRED_EXERCISES):
        mean_return = _run_training(submission, "train", "CartPole")
        if passed.issuperset(PROJECTS["compare_solvers"]):
            _print_paragraph("Your explicit inverse compared with your conjugate gradient:")
            with _record_error(notes):
                grader.run_function(submission, "compare_solvers")
        if passed.issuperset(PROJECTS["train_gaussian"]):
            task = "CartPole with a continuous force"
            with _record_error(notes):
                gaussian_return = _run_training(submission, "train_gaussian", task)
    return {
        "grades": [grade._asdict() for grade in grades],
        "notes": notes,
        "return": mean_return,
        "gaussian_return": gaussian_return,
    }


@contextmanager
def _record_error(notes: list[str]) -> Iterator[None]:
    """Print an optional project's RunError and append it to `notes`, instead of raising it."""
    try:
        yield
    except RunError as error:
        notes.append(f"{error}.")
        _print_paragraph(notes[-1])


def _run_training(submission: Submission, function_name: str, task: str) -> float:
    _print_paragraph(f"Training on {task}:")
    mean_return = grader.run_function(submission, function_name)
    if not isinstance(mean_return, Real):
        raise RunError(
            f"`{function_name}` in {submission.path} must return its last mean return as a number, "
            f"but returned a value of type {type(mean_return).__name__}"
        )
    is_solved = float(mean_return) >= grader.REWARD_THRESHOLD
    print(f"Your TRPO has solved {task}." if is_solved else f"It did not solve {task}.")
    return float(mean_return)


def _print_grades(grades: list[grader.Grade]) -> None:
    rows = [(*grade[:3], "optional" if grade.optional else "") for grade in grades]
    print(format_table(["function", "verdict", "chapter", ""], rows))
    for grade in grades:
        if grade.diagnosis:
            _print_paragraph(f"{grade.function}: {grade.diagnosis}. See chapter {grade.chapter}.")
        if grade.example:
            print("\n" + textwrap.indent(grade.example, "    "))
    passed = [grade for grade in grades if grade.verdict == "pass"]
    optional_count = sum(grade.optional for grade in passed)
    print(f"\n{len(passed) - optional_count} of {len(REQUIRED_EXERCISES)} pass.", end=" ")
    if any(grade.optional for grade in grades):
        print(f"Of the {len(OPTIONAL_EXERCISES)} optional ones, {optional_count} pass.")
    else:
        print("This file has no optional exercises; a newly written one does.")
    if len(passed) < len(grades):
        print(describe_guide_location())


def _print_paragraph(text: str) -> None:
    print("\n" + textwrap.fill(text, 100))
