"""Executing a student's file, which may contain failing or non-terminating top-level code."""

import __future__

import ast
import copy
import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from npgrad.base.errors import RunError
from npgrad.lab.limits import (
    DEFAULT_TIMEOUT_SECONDS,
    ExecutionLimits,
    ExecutionStopped,
    LoopInstrumenter,
)

STUDENT_ERRORS = (Exception, SystemExit, ExecutionStopped)


class Submission:
    """A student's file, executed one top-level statement at a time.

    A statement that raises or exceeds `limits` is recorded in `notes`, and execution continues.
    """

    def __init__(self, source: str, path: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        self.source, self.path, self.limits = source, path, ExecutionLimits(timeout)
        self.notes: list[str] = []
        # A dataclass looks up its module in sys.modules.
        module = sys.modules["student"] = ModuleType("student")
        self.namespace = vars(module)
        self.namespace.update(self.limits.get_globals(), __file__=path)
        try:
            code = compile(source, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            details = "".join(traceback.format_exception_only(error)).rstrip()
            raise RunError(f"cannot parse {path}, so nothing is graded.\n{details}") from error
        self._compiler_flags = code.co_flags & __future__.annotations.compiler_flag

        self.definitions: dict[str, ast.FunctionDef] = {}
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.FunctionDef):
                if previous := self.definitions.get(statement.name):
                    self.notes.append(
                        f"`{statement.name}` is defined at line {previous.lineno} and again at "
                        f"line {statement.lineno}. The later definition replaces the earlier one."
                    )
                self.definitions[statement.name] = statement
            try:
                with self.capture_output():
                    self.execute_statement(statement)
            except STUDENT_ERRORS as error:
                self.notes.append(
                    f"Line {statement.lineno} is outside any function, and it "
                    f"{self.describe_error(error)}. The grader continued with the next statement. "
                    'Put your test code under `if __name__ == "__main__":`, which the grader skips.'
                )

    @classmethod
    def load(cls, path: Path, timeout: float) -> "Submission":
        """Read and execute a file. As under `python FILE`, it can import from its directory."""
        try:
            source = decode_source(path.read_bytes())
        except (SyntaxError, UnicodeDecodeError) as error:
            raise RunError(f"cannot decode {path}; save it with the encoding UTF-8") from error
        sys.path.append(str(path.parent))
        return cls(source, str(path), timeout)

    def execute_statement(self, statement: ast.stmt) -> None:
        """Execute `statement` in the module's namespace, with its loops instrumented."""
        module = LoopInstrumenter().visit(ast.Module([copy.deepcopy(statement)], []))
        ast.fix_missing_locations(module)
        code = compile(module, self.path, "exec", self._compiler_flags, dont_inherit=True)
        exec(code, self.namespace)

    @contextmanager
    def capture_output(self) -> Iterator[io.StringIO]:
        """Enforce `limits` in the `with` block, and yield a buffer of its standard output."""
        with self.limits.enforce(), redirect_stdout(io.StringIO()) as output:
            yield output

    def describe_error(self, error: BaseException) -> str:
        """Return the error and its source line, as a phrase that can follow "it"."""
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == self.path]
        location = f" at {self.format_line(line_numbers[-1] or 1)}" if line_numbers else ""
        if isinstance(error, ExecutionStopped):
            return f"{error}{location}"
        if isinstance(error, SystemExit):
            return f"exits the program{location}"
        if isinstance(error, NotImplementedError):
            return f"reaches the `raise` of a stub{location}"
        message = f"raises {type(error).__name__}{location}: {error}".rstrip(": .")
        if type(error) is NameError:
            return f"{message}. A name is misspelt, or its import or definition is missing"
        return message

    def format_line(self, line_number: int) -> str:
        """Return a source line's number and text, for a message."""
        text = self.source.split("\n")[line_number - 1].strip()
        return f"line {line_number} (`{text}`)"
