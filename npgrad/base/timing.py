"""Timing the phases of an update, without timing code in the algorithms."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PHASE_SECONDS: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)


class Clock:
    """The seconds since `start_time`, a value of `time.perf_counter`, excluding any pauses."""

    def __init__(self, start_time: float) -> None:
        self._start_time = start_time

    @property
    def seconds(self) -> float:
        """The time that has been counted so far."""
        return time.perf_counter() - self._start_time

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Exclude the block's duration."""
        pause_start = time.perf_counter()
        yield
        self._start_time += time.perf_counter() - pause_start


@contextmanager
def measure_phases() -> Iterator[dict[str, float]]:
    """Yield the seconds of each `time_phase` in the block. The remainder counts as "step"."""
    seconds: dict[str, float] = {}
    token, start_time = _PHASE_SECONDS.set(seconds), time.perf_counter()
    try:
        yield seconds
    finally:
        _PHASE_SECONDS.reset(token)
    seconds["step"] = time.perf_counter() - start_time - sum(seconds.values())


@contextmanager
def time_phase(phase: str) -> Iterator[None]:
    """Add a function's or a block's duration to `phase` of the enclosing `measure_phases`."""
    seconds, start_time = _PHASE_SECONDS.get(), time.perf_counter()
    yield
    if seconds is not None:
        seconds[phase] = seconds.get(phase, 0.0) + time.perf_counter() - start_time
