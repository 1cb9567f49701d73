"""Limits on a student's code, so that it cannot hang the grader.

Each loop in the student's file is instrumented to raise ExecutionStopped, after which grading
continues. Code that cannot be instrumented, such as a blocking call or an imported module, is
covered by a watchdog thread, which prints the stack trace and exits with status 1.
"""

import ast
import faulthandler
import io
import itertools
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

DEFAULT_TIMEOUT_SECONDS = 30.0  # per top-level statement, test call or training update
# The watchdog fires this long after the timeout, so that an instrumented loop raises first.
WATCHDOG_DELAY_SECONDS = 2.0
# The timeout stops only a loop that has run this long, so that no short inner loop is reported.
MIN_LOOP_SECONDS = 0.5
MAX_LOOP_ITERATIONS = 300_000  # per execution of a loop; a training batch has at most 10,000 rows
_LIMITER_NAME = "<limit_iterations>"  # not an identifier, so that a student cannot shadow it


class ExecutionStopped(BaseException):
    """Raised inside a student's code to stop it. `except Exception` does not catch it."""


class ExecutionLimits:
    """An iteration limit for each loop, and a timeout of `timeout` seconds for each call."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._deadline = time.monotonic() + timeout

    def get_globals(self) -> dict[str, Any]:
        """Return the globals that the student's module needs for instrumented code."""
        return {
            _LIMITER_NAME: self._limit_iterations,
            "input": _reject_input,
            "breakpoint": _reject_input,
        }

    @contextmanager
    def enforce(self) -> Iterator[None]:
        """Apply the timeout to the `with` block, and give it an empty standard input."""
        self.restart_timer()
        stdin, sys.stdin = sys.stdin, io.StringIO()  # exit() closes it, and a debugger blocks on it
        try:
            yield
        finally:
            sys.stdin = stdin
            faulthandler.cancel_dump_traceback_later()
            self._deadline = time.monotonic() + self.timeout  # for a thread that is still running

    def restart_timer(self) -> None:
        """Restart the timeout and the watchdog. Call this only within `enforce`."""
        self._deadline = time.monotonic() + self.timeout
        sys.stdout.flush()  # the watchdog exits without flushing
        watchdog_timeout = min(self.timeout + WATCHDOG_DELAY_SECONDS, threading.TIMEOUT_MAX)
        faulthandler.dump_traceback_later(watchdog_timeout, exit=True, file=2)  # 2 is stderr

    def _limit_iterations(self, iterable: Iterable[Any] = itertools.repeat(None)) -> Iterator[Any]:
        earliest_stop = time.monotonic() + MIN_LOOP_SECONDS
        for iteration, item in enumerate(iterable):
            if iteration >= MAX_LOOP_ITERATIONS:
                raise ExecutionStopped(
                    f"exceeds {MAX_LOOP_ITERATIONS:,} iterations, as an infinite loop would, "
                    "and was stopped"
                )
            if time.monotonic() > max(self._deadline, earliest_stop):
                raise ExecutionStopped(
                    f"exceeds the --timeout of {self.timeout:g} seconds, as an infinite loop "
                    "would, and was stopped"
                )
            yield item


class LoopInstrumenter(ast.NodeTransformer):
    """Rewrites a syntax tree so that each iteration of each loop checks the ExecutionLimits."""

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        """Rewrite `for x in items` as `for x in limit_iterations(items)`."""
        self.generic_visit(node)
        node.iter = ast.copy_location(_build_limiter_call(node.iter), node.iter)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        return node if node.is_async else self.visit_For(node)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        """Add `counter = limit_iterations()` before the loop, and advance it in each iteration."""
        self.generic_visit(node)
        counter = f"<counter {node.lineno}>"
        create = ast.Assign([ast.Name(counter, ast.Store())], _build_limiter_call())
        advance = ast.Attribute(ast.Name(counter, ast.Load()), "__next__", ast.Load())
        node.body.insert(0, ast.copy_location(ast.Expr(ast.Call(advance, [], [])), node.test))
        return [ast.copy_location(create, node.test), node]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        """Rewrite `except:`, which would catch ExecutionStopped, as `except Exception:`."""
        node.type = node.type or ast.Name("Exception", ast.Load())
        return self.generic_visit(node)


def _build_limiter_call(*arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(_LIMITER_NAME, ast.Load()), list(arguments), [])


def _reject_input(*_: object) -> NoReturn:
    raise ExecutionStopped("waits for keyboard input, which the grader does not provide,")
