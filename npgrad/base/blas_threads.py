"""Process-wide settings that make small matrices fast: one BLAS thread, and memory reuse.

More threads give no speedup on small matrices, and under CPU load they wait for each other, at
several times the cost. They also change the last bits of a result.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

MIN_MULTITHREADED_WORK = 5e7  # multiplications in one product at which more threads are faster

# glibc returns large freed blocks to the kernel, and the page faults on their next allocation take
# longer than a forward pass. Freeing one block raises that threshold to its size, at most 32 MiB.
# Its pages are never touched. This runs at import, so that no call's peak allocation includes it.
np.empty(32_000_000, np.uint8)

_get_controller = cache(ThreadpoolController)
_lock, _limit = threading.Lock(), ExitStack()
_holders: list[None] = []  # one per active context; the last to exit restores the thread count


@contextmanager
def limit_blas_threads(work: float) -> Iterator[None]:
    """Limit BLAS to one thread, unless `work`, the largest product's multiplications, is large."""
    if work >= MIN_MULTITHREADED_WORK:
        yield
        return
    with _lock:
        if not _holders:
            with _release_controlling_thread():
                limit = _get_controller().limit(limits=1, user_api="blas")
            _limit.callback(limit.restore_original_limits)
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                with _release_controlling_thread():
                    _limit.close()


@contextmanager
def _release_controlling_thread() -> Iterator[None]:
    """Let this thread change the limit in the block, and any other afterwards.

    Newer versions of threadpoolctl ignore all threads but the one that set a limit first. With runs
    on several threads, the last to finish must restore the original limit.
    """
    release = getattr(OpenBLASController, "clear_controlling_thread", lambda force: None)
    release(force=True)
    try:
        yield
    finally:
        release(force=True)
