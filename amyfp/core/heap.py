"""Keeping the process's memory to what its work needs."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Let each thread reuse what another has freed, from now on.

    glibc gives each its own heap, which keeps the most that this thread ever needed. A long run then creeps a fifth
    above the memory that was planned for it.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
