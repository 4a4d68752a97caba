"""Keeping the process's memory to what its work needs."""

import ctypes
import platform

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BLOCK_BYTES = 4 * 2**20


def share_one_heap() -> None:
    """Let each thread reuse what another has freed, from now on.

    glibc gives each its own heap, which keeps the most that this thread ever needed.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def keep_large_blocks_off_the_heap() -> None:
    """From now on, hand back each large block as it is freed. That makes the peak steady, and training a fifth slower.

    On the heap they leave holes, by chance more in some steps than in others.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)


def return_free_memory() -> None:
    """Hand back the heap's holes, which would otherwise count against the process for the rest of its run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
