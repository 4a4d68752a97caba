"""Work in several processes, where there are more cores than threads of one interpreter can keep busy."""

import signal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic

import torch
from torch.utils.data import DataLoader, Dataset

from amyfp.core.errors import AmyfpError
from amyfp.core.parallel import WORKER_KILLED, Item, Result, may_fork, parallel_map, usable_cores

MOST_THREADS = 3
"""With more, they spend much of their time waiting for the interpreter's lock."""


def map_on_many_cores(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """As `parallel_map`, for work on the CPU whose items and results can be pickled. The function need not be.

    Tensors come back through shared memory. Where processes cannot be forked, threads do the work.
    """
    count = min(workers, usable_cores())
    if count <= MOST_THREADS or not may_fork():
        yield from parallel_map(function, items, workers)
        return
    coming: Any = iter(
        DataLoader(
            _Results(function),
            batch_size=None,
            sampler=items,
            num_workers=count,
            collate_fn=lambda result: result,
            worker_init_fn=_stop_as_on_interrupt,
            multiprocessing_context="fork",
            generator=torch.Generator(),  # Or it would draw from the caller's.
        )
    )
    try:
        for result in coming:
            if isinstance(result, Exception):
                raise result
            yield result
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        raise AmyfpError(WORKER_KILLED) from error
    finally:
        coming._shutdown_workers()  # Or they would go on writing for as long as an error's traceback lives.


def _stop_as_on_interrupt(_: int) -> None:
    """A scheduler's request to stop then ends a worker as quietly as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@dataclass(frozen=True)
class _Results(Dataset[Any], Generic[Item, Result]):
    function: Callable[[Item], Result]

    def __getitem__(self, index: Any) -> Result | Exception:
        try:
            return self.function(index)
        except (AmyfpError, OSError) as error:  # torch would put a traceback into its message.
            return error
