"""Keeping the process's memory to what its work needs.

The allocator's settings belong to the whole process and cannot be undone. So they are changed only in a command, and a
program that calls the Python API keeps its own.
"""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGE_BLOCK_BYTES, _REUSED_BLOCK_BYTES, _KEPT_BYTES = 4 * 2**20, 32 * 2**20, 256 * 2**20
_MAY_TUNE = ContextVar("may_tune_the_heap", default=False)


@contextmanager
def tuning_allowed() -> Iterator[None]:
    """For a command, whose process is amyfp's own."""
    token = _MAY_TUNE.set(True)
    try:
        yield
    finally:
        _MAY_TUNE.reset(token)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """For a command's imports. Python would search torch's many objects for garbage again and again, and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def share_one_heap() -> None:
    """Let each thread reuse what another has freed, from now on.

    glibc gives each its own heap, which keeps the most that this thread ever needed.
    """
    _tune(_M_ARENA_MAX, 1)


def reuse_freed_memory() -> None:
    """From now on, keep what one scan has freed for the next. Fresh pages would cost a tenth of the time."""
    share_one_heap()
    _tune(_M_MMAP_THRESHOLD, _REUSED_BLOCK_BYTES)
    _tune(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def keep_large_blocks_off_the_heap() -> None:
    """From now on, hand back each large block as it is freed. That makes the peak steady, and training a fifth slower.

    On the heap they leave holes, by chance more in some steps than in others.
    """
    _tune(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)


def return_free_memory() -> None:
    """Hand back the heap's holes, which would otherwise count against the process for the rest of its run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _tune(parameter: int, value: int) -> None:
    if _MAY_TUNE.get() and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
