"""A pool of threads whose work cannot outlive it, even after Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def started_pool(count: int, name: str) -> Iterator[ThreadPoolExecutor]:
    """Every thread starts before any work: a pool does not wait for one whose start was interrupted."""
    pool, gate = ThreadPoolExecutor(count, name), threading.Lock()

    def wait_for_the_others() -> None:
        with gate:
            pass

    try:
        with gate:
            for _ in range(count):
                pool.submit(wait_for_the_others)
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
