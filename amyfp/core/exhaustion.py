"""Telling that the machine ran out of memory or disk, which is no fault of the scan or file at hand."""

import errno
import re
from collections.abc import Iterator

_DISK_FAULTS = {
    errno.ENOSPC: "The disk is full. Free some space on it.",
    errno.EDQUOT: "Your disk quota is used up. Free some space, or ask for more.",
    errno.EFBIG: "A file would be larger than the system allows. Raise the limit (ulimit -f).",
}
# Only Python and numpy have a class for it. These are the words of torch, C++, ITK, the loader of libraries and oneDNN.
_NO_MEMORY = re.compile(
    "DefaultCPUAllocator|bad_alloc|Failed to allocate memory|failed to map segment|^could not create a primitive$"
    "|^DataLoader worker .* signal: Killed"
)


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(each, MemoryError)
        or (isinstance(each, OSError) and each.errno == errno.ENOMEM)
        or (isinstance(each, RuntimeError | ImportError) and _NO_MEMORY.search(str(each)))
        for each in _with_causes(error)
    )


def disk_fault(error: BaseException) -> str | None:
    """The cause and the advice, if there was no room for a file."""
    faults = (_DISK_FAULTS.get(each.errno or 0) for each in _with_causes(error) if isinstance(each, OSError))
    return next(filter(None, faults), None)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
