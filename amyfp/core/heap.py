"""Keeping the process's memory to what its work needs."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Let each thread reuse what another has freed, from now on.

    glibc gives each its own heap, which keeps the most that this thread ever needed.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """Hand back the heap's holes, which would otherwise count against the process for the rest of its run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
