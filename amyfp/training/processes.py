"""The processes that train one network together: one alone, or those that `torchrun` started."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

from amyfp.core.errors import AmyfpError
from amyfp.networks.devices import find_device

_LONGEST_WAIT = timedelta(hours=6)
"""The others wait while the leader preprocesses, and while it validates."""


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and prints."""
        return self.rank == 0

    def share(self, count: int) -> range:
        """This process's items, of `count`."""
        return range(self.rank, count, self.size)

    def total(self, values: Tensor) -> Tensor:
        if self.size > 1:
            values = values.to(self.device, copy=True)
            distributed.all_reduce(values)
        return values

    def leaders(self, value: float) -> float:
        """The leader's value, for a decision that every process must take alike."""
        return float(self.total(torch.tensor(value if self.leads else 0.0, dtype=torch.float64)))

    def agrees(self, value: float) -> bool:
        """Whether every process has the leader's value. All get the same answer."""
        return not self.total(torch.tensor(float(value != self.leaders(value))))

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def wrap(self, module: nn.Module, *, has_unused_weights: bool) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=has_unused_weights)


@contextmanager
def join_processes(device: torch.device) -> Iterator[Processes]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Processes(device)
        return
    if device.type == "cuda":
        find_device(f"cuda:{int(os.environ.get('LOCAL_WORLD_SIZE', '1')) - 1}")  # Every process needs its own.
        device = find_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    try:
        with warnings.catch_warnings():
            # Of a kernel of one voxel, whose two layouts are the same in memory.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    except AmyfpError:
        if device.type == "cpu":  # gloo's threads can abort a process that exits while they run.
            distributed.destroy_process_group()
        raise
    except RuntimeError as error:
        if isinstance(error, distributed.DistError) or "gloo" in str(error):
            raise AmyfpError(
                "Another of the run's processes has ended or cannot be reached. Add --c to go on."
            ) from error
        raise
    # Not after any other error: NCCL would wait here for the others, which are waiting for this process.
    distributed.destroy_process_group()
