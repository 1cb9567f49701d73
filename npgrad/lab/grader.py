"""Grading a student's file, one function at a time."""

import ast
import copy
import inspect
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from npgrad.base.errors import RunError
from npgrad.lab import answers
from npgrad.lab.cases import CASES, evaluate_argument, format_argument
from npgrad.lab.limits import ExecutionStopped
from npgrad.lab.mutations import MUTATIONS, build_mutant
from npgrad.lab.results import (
    describe_type_mismatch,
    flatten_result,
    format_comparison,
    format_result,
    is_close,
)
from npgrad.lab.submission import STUDENT_ERRORS, Submission
from npgrad.lab.template import CHAPTERS, OPTIONAL_EXERCISES

REWARD_THRESHOLD = 475  # the mean return at which CartPole counts as solved
# Only this many updates restart the timeout; it is the default of `updates` in `train`.
MAX_TRAINING_UPDATES = 100
MAX_OUTPUT_LINES = 10  # a failing call's standard output is truncated to this length
_REFERENCE_FUNCTIONS = {
    name: value
    for name, value in vars(answers).items()
    if getattr(value, "__module__", "") == answers.__name__
}


class Grade(NamedTuple):
    """One exercise's verdict and chapter. A failure has a diagnosis and an example call."""

    function: str
    verdict: Literal["pass", "fail", "blank"]
    chapter: int
    diagnosis: str = ""
    example: str = ""
    optional: bool = False


class _CaseResult(NamedTuple):
    """The result of calling a student's function on one test case."""

    case: str
    expected: Any
    actual: Any
    error: BaseException | None
    modified_arguments: list[str]
    output: str

    @property
    def passed(self) -> bool:
        return not (self.error or self.modified_arguments) and is_close(self.actual, self.expected)


def grade_submission(submission: Submission) -> list[Grade]:
    """Return each exercise's grade, omitting optional exercises that the file does not define."""
    return [
        grade_exercise(submission, name)
        for name in CHAPTERS
        if name in submission.namespace or name not in OPTIONAL_EXERCISES
    ]


@np.errstate(all="ignore")
def grade_exercise(submission: Submission, name: str) -> Grade:
    """Grade the exercise `name`, with the reference implementation of every other function."""
    grade = Grade(name, "pass", CHAPTERS[name], optional=name in OPTIONAL_EXERCISES)
    if not callable(submission.namespace.get(name)):
        return grade._replace(verdict="fail", diagnosis="the file does not define this function")
    results = _run_cases(submission, name)
    failure = next((result for result in results if not result.passed), None)
    if failure is None:
        return grade
    if name in submission.definitions and _is_stub(submission.definitions[name]):
        return grade._replace(verdict="blank")
    return grade._replace(
        verdict="fail",
        diagnosis=_diagnose_failure(submission, name, results, failure),
        example=_format_example(name, failure),
    )


@np.errstate(all="ignore")
def run_function(submission: Submission, name: str) -> Any:
    """Call a provided function, such as `train`, with the student's version of every function.

    Each update calls `collect` once, which restarts the timeout. Slow but correct code therefore
    finishes, and MAX_TRAINING_UPDATES bounds the total time.
    """
    if name not in submission.namespace:
        raise RunError(f"{submission.path} does not define the function `{name}`")
    collect, update_counter = submission.namespace.get("collect"), itertools.count()
    overrides = {}
    if collect:

        def restart_timer_and_collect(*args: Any, **kwargs: Any) -> Any:
            if next(update_counter) < MAX_TRAINING_UPDATES:
                submission.limits.restart_timer()
            return collect(*args, **kwargs)

        overrides["collect"] = restart_timer_and_collect
    try:
        with _override_globals(submission, overrides), submission.limits.enforce():
            return submission.namespace[name]()
    except STUDENT_ERRORS as error:
        description = submission.describe_error(error)
        raise RunError(f"`{name}` in {submission.path} {description}") from error


@contextmanager
def _override_globals(submission: Submission, overrides: dict[str, Any]) -> Iterator[None]:
    original_globals = dict(submission.namespace)
    submission.namespace.update(overrides)
    try:
        yield
    finally:
        submission.namespace.clear()
        submission.namespace.update(original_globals)


@cache
def _load_case(name: str, case: str) -> tuple[list[Any], Any]:
    """Return a test case's arguments and its expected result."""
    arguments = [evaluate_argument(argument) for argument in CASES[name][case]]
    return arguments, _REFERENCE_FUNCTIONS[name](*arguments)


def _run_cases(
    submission: Submission, name: str, definition: ast.stmt | None = None
) -> list[_CaseResult]:
    """Call the student's function `name`, or `definition` if given, on every test case."""
    results, parameters = [], inspect.signature(_REFERENCE_FUNCTIONS[name]).parameters
    with _override_globals(submission, _REFERENCE_FUNCTIONS | {name: submission.namespace[name]}):
        for case in CASES[name]:
            arguments, expected = _load_case(name, case)
            copies, actual, error = copy.deepcopy(arguments), None, None
            try:
                with submission.capture_output() as output:
                    if definition:
                        submission.execute_statement(definition)
                    actual = submission.namespace[name](*copies)
            except STUDENT_ERRORS as raised:
                error = raised
            modified = [
                parameter
                for parameter, before, after in zip(parameters, arguments, copies, strict=True)
                if isinstance(before, np.ndarray) and not np.array_equal(before, after)
            ]
            results.append(_CaseResult(case, expected, actual, error, modified, output.getvalue()))
            if isinstance(error, ExecutionStopped):
                break
    return results


def _diagnose_failure(
    submission: Submission, name: str, results: list[_CaseResult], failure: _CaseResult
) -> str:
    """Return the most specific diagnosis that `results` support. `failure` is the first to fail."""
    if isinstance(failure.error, ExecutionStopped):
        return f"it {submission.describe_error(failure.error)}"
    if failure.modified_arguments:
        argument = failure.modified_arguments[0]
        return (
            f"it modifies the caller's `{argument}`. Beware of aliasing: `a = b = {argument}` "
            "binds three names to one array, so `a -= …` or `a[i] = …` modifies all of them. "
            f"Assign `{argument}.copy()` to each, or write `a = a - …`, which creates a new array"
        )
    # An in-place update can also fail because of its dtype or shape, but then it raises an error.
    has_error = any(result.error for result in results)
    if not has_error and (line_number := _find_aliasing_line(submission, name)):
        return (
            f"this is aliasing. At {submission.format_line(line_number)} it modifies an array in "
            "place, and another name refers to that array, since `a = b = …` and `a = b` do not "
            "copy. Assign a `.copy()` to each name, or write `a = a - …` instead of `a -= …`"
        )
    if isinstance(failure.error, NotImplementedError):
        description = submission.describe_error(failure.error)
        return f"it {description}. Delete that line, and return your result"
    for hint in MUTATIONS[name]:
        if all(_matches_mutant(name, hint, result) for result in results):
            return hint
    if failure.error:
        return f"it {submission.describe_error(failure.error)}"
    diagnosis = describe_type_mismatch(failure.actual, failure.expected)
    diagnosis = diagnosis or _describe_value_mismatch(results, failure)
    if unused := _find_unused_parameters(submission.definitions.get(name)):
        return f"{diagnosis}. It never uses its argument `{unused[0]}`"
    return diagnosis


def _matches_mutant(name: str, hint: str, result: _CaseResult) -> bool:
    """Return whether the mutant for `hint` behaves as the student's function did in `result`."""
    try:
        mutant_value = build_mutant(name, hint)(*_load_case(name, result.case)[0])
    except (ValueError, IndexError) as error:
        return type(error) is type(result.error)
    return is_close(result.actual, mutant_value)


def _describe_value_mismatch(results: list[_CaseResult], failure: _CaseResult) -> str:
    if not np.isfinite(flatten_result(failure.actual)).all():
        return "it returns NaN or infinity"
    if not any(describe_type_mismatch(result.actual, result.expected) for result in results):
        pairs = [
            (flatten_result(result.actual), flatten_result(result.expected)) for result in results
        ]
        actual, expected = max(pairs, key=lambda pair: abs(pair[1]).max())
        factor = actual @ expected / (expected @ expected)
        if factor and all(is_close(actual / factor, expected) for actual, expected in pairs):
            if abs(factor + 1) < 1e-4:
                return "the sign is flipped"
            return f"it is {factor:.6g} times the expected value"
    passed = list(itertools.takewhile(lambda result: result is not failure, results))
    last_pass = f", though it is correct for {passed[-1].case}" if passed else ""
    return f"its values are incorrect{last_pass}"


def _find_aliasing_line(submission: Submission, name: str) -> int | None:
    """Return the line of a faulty `a += b`, if all cases pass with each written `a = a + b`."""
    if name not in submission.definitions:
        return None
    definition = submission.definitions[name]
    assignments = (node for node in ast.walk(definition) if isinstance(node, ast.AugAssign))
    lines = {node.lineno for node in assignments if isinstance(node.target, ast.Name)}

    def passes_after_rewriting(rewritten_lines: set[int]) -> bool:
        class Rewriter(ast.NodeTransformer):
            def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
                if node.lineno not in rewritten_lines or not isinstance(node.target, ast.Name):
                    return node
                value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
                return ast.copy_location(ast.Assign([node.target], value), node)

        rewritten = ast.fix_missing_locations(Rewriter().visit(copy.deepcopy(definition)))
        return all(result.passed for result in _run_cases(submission, name, rewritten))

    if not lines or not passes_after_rewriting(lines):
        return None
    required_lines = (line for line in sorted(lines) if not passes_after_rewriting(lines - {line}))
    return next(required_lines, min(lines))


def _is_stub(definition: ast.FunctionDef) -> bool:
    return all(
        isinstance(node, ast.Raise | ast.Pass)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for node in definition.body
    )


def _find_unused_parameters(definition: ast.FunctionDef | None) -> list[str]:
    if definition is None:
        return []
    used_names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
    return [parameter.arg for parameter in definition.args.args if parameter.arg not in used_names]


def _format_example(name: str, result: _CaseResult) -> str:
    """Return the failing call as code, with its expected and actual values."""
    parameters = inspect.signature(_REFERENCE_FUNCTIONS[name]).parameters
    arguments = zip(parameters, CASES[name][result.case], strict=True)
    argument_lines = [f"    {key}={format_argument(value)}," for key, value in arguments]
    lines = [f"# {result.case}", f"{name}(", *argument_lines, ")"]
    if result.error:
        lines.append(format_result("expected", result.expected))
    elif not is_close(result.actual, result.expected):
        lines.append(format_comparison(result.actual, result.expected))
    if result.output:
        output_lines = result.output.splitlines()[:MAX_OUTPUT_LINES]
        lines.append(format_result("printed", "\n".join(output_lines)))
    return "\n".join(lines)
