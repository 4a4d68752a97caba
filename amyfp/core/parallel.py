"""Work on several threads. Decompression, numpy and torch all release the interpreter's lock, so threads mostly do."""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import TypeVar

import psutil

from amyfp.core.cgroups import cpu_quota_cores
from amyfp.core.errors import AmyfpError

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKER_KILLED = "A worker process was killed, most likely for lack of memory. Free some, or use fewer cores."

_MOST_DEFAULT_WORKERS = 8


def usable_cores() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota_cores()))


def default_workers() -> int:
    return min(usable_cores(), _MOST_DEFAULT_WORKERS)


def may_fork() -> bool:
    """Only Linux forks safely, and elsewhere a new process would run the caller's script again.

    A pool's own process may have no children.
    """
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """`map`, in order, working only a few items ahead so that memory stays flat however many there are."""
    return _map_in(ThreadPoolExecutor(workers), function, items, workers)


def map_in_processes(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """As `parallel_map`, for pure Python, which holds the lock. The function, items and results are pickled."""
    if workers < 2 or not may_fork():
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _follow_the_parent)
    try:
        yield from _map_in(pool, function, items, workers)
    except BrokenExecutor as error:
        raise AmyfpError(WORKER_KILLED) from error


def _follow_the_parent() -> None:
    """At Ctrl-C a worker finishes its item, since the pool would wait for ever for half a result."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_it, daemon=True).start()


def _map_in(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
