"""Running jobs in parallel: in spawned worker processes, or on the caller's executor."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager, suppress
from multiprocessing import connection, resource_tracker
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from npgrad.base.blas_threads import limit_blas_threads
from npgrad.base.errors import InputError, RunError
from npgrad.comparison.jobs import Job

Key = TypeVar("Key")
# Each job's key and its return value or exception, in the order of completion.
JobResults = Generator[tuple[Key, Any], None, None]

POLL_INTERVAL_SECONDS = 0.2  # on Windows, Ctrl-C cannot interrupt a wait that has no timeout
MAX_WINDOWS_WORKERS = 63  # the most pipes that `connection.wait` accepts on Windows
MISSING_GUARD_MESSAGE = (
    "a worker could not start. Each imports the calling script, so the script must be a file "
    'that calls npgrad.compare under `if __name__ == "__main__":`'
)


def exit_if_bootstrapping() -> None:
    """Exit a worker that is still importing the caller's script, before it writes any file."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise SystemExit(f"npgrad: {MISSING_GUARD_MESSAGE}")


def choose_worker_count(requested: int | None) -> int:
    """Return `requested`, or by default the number of usable cores, within the platform's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = requested or cores or 1
    return min(count, MAX_WINDOWS_WORKERS) if sys.platform == "win32" else count


def run_on_executor(executor: futures.Executor, jobs: Mapping[Key, Job]) -> JobResults[Key]:
    """Run the jobs on `executor`, without shutting it down."""
    running = {executor.submit(job): key for key, job in jobs.items()}
    try:
        while running:
            for future in futures.wait(
                running, POLL_INTERVAL_SECONDS, futures.FIRST_COMPLETED
            ).done:
                yield running.pop(future), _get_result(future)
    finally:
        for future in running:
            future.cancel()


def run_in_processes(requested_count: int | None, jobs: Mapping[Key, Job]) -> JobResults[Key]:
    """Run the jobs in spawned processes, each limited to one BLAS thread where possible.

    ProcessPoolExecutor fails all its jobs when one worker dies, and can hang on an early shutdown.
    """
    worker_count, pending = choose_worker_count(requested_count), deque(jobs)
    workers: dict[Any, BaseProcess] = {}  # keyed by the parent's end of each pipe
    busy: dict[Any, Key] = {}
    try:
        while pending or busy:
            while len(workers) < min(worker_count, len(pending) + len(busy)):
                _start_worker(workers)
            ready: list[Any] = connection.wait(workers, POLL_INTERVAL_SECONDS)
            for pipe in ready:
                try:
                    result = pipe.recv()  # a worker's first message only signals that it is ready
                except (EOFError, OSError):
                    if pipe not in busy:
                        raise InputError(MISSING_GUARD_MESSAGE) from None
                    _stop_worker(pipe, workers.pop(pipe))
                    result = RunError("the worker process died: killed, crashed or out of memory")
                finished_keys = [busy.pop(pipe)] if pipe in busy else []
                if pending and pipe in workers:
                    busy[pipe] = pending.popleft()
                    with suppress(OSError):  # if the worker has exited, the next read raises
                        pipe.send(jobs[busy[pipe]])
                yield from ((key, result) for key in finished_keys)
    finally:
        for pipe, process in workers.items():
            _stop_worker(pipe, process)


def _start_worker(workers: dict[Any, BaseProcess]) -> None:
    context = multiprocessing.get_context("spawn")
    parent_pipe, child_pipe = context.Pipe()
    process = context.Process(target=_serve_jobs, args=[child_pipe])
    with child_pipe, _block_interrupts():
        process.start()
        workers[parent_pipe] = process


def _stop_worker(pipe: Any, process: BaseProcess) -> None:
    process.kill()
    process.join()
    pipe.close()


def _serve_jobs(pipe: Any) -> None:
    """Run each job from the pipe and send back its result, until the parent process ends."""

    def exit_after(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(
        target=exit_after, args=[multiprocessing.parent_process()], daemon=True
    ).start()
    result = None
    with limit_blas_threads(0), suppress(OSError):  # OSError means that the parent has exited
        while True:
            pipe.send(result)
            try:
                job = pipe.recv()
                result = job()
            except Exception as error:
                result = error
            sys.stdout.flush()  # buffered output would be lost when the worker is killed


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Block SIGINT. A child inherits the mask, so it cannot be interrupted while it imports."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock SIGINT
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _get_result(future: futures.Future[Any]) -> Any:
    if future.cancelled():
        return RunError("the executor canceled the job")
    return future.exception() or future.result()
