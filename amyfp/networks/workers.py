"""Work in several processes, where there are more cores than threads of one interpreter can keep busy."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic

import torch
from torch.utils.data import DataLoader, Dataset

from amyfp.core.errors import AmyfpError
from amyfp.core.parallel import Item, Result, parallel_map, usable_cores

_MOST_THREADS = 3
"""With more, they spend much of their time waiting for the interpreter's lock."""


def map_on_many_cores(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """As `parallel_map`, for work on the CPU whose items and results can be pickled. The function need not be.

    Only Linux forks safely. Elsewhere a new process would run the caller's script again, so threads do the work.
    """
    if min(workers, usable_cores()) <= _MOST_THREADS or sys.platform != "linux":
        yield from parallel_map(function, items, workers)
        return
    loader = DataLoader(
        _Results(function),
        batch_size=None,
        sampler=items,
        num_workers=min(workers, usable_cores()),
        collate_fn=lambda result: result,
        multiprocessing_context="fork",
        generator=torch.Generator(),  # Or it would draw from the caller's.
    )
    for result in loader:
        if isinstance(result, Exception):
            raise result
        yield result


@dataclass(frozen=True)
class _Results(Dataset[Any], Generic[Item, Result]):
    function: Callable[[Item], Result]

    def __getitem__(self, index: Any) -> Result | Exception:
        try:
            return self.function(index)
        except (AmyfpError, OSError) as error:  # torch would put a traceback into its message.
            return error
