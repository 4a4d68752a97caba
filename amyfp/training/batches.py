"""A run's batches. They are made on the CPU, while earlier ones are learnt from.

Every random choice is seeded by the run's seed and the sample's number, so a run that is resumed, or spread over
several processes, draws the same samples as one that is not.
"""

import itertools
import os
import shutil
from collections.abc import Generator
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import default_collate

from amyfp.core.parallel import parallel_map, usable_cores
from amyfp.networks.devices import memory_bytes
from amyfp.networks.workers import MOST_THREADS, map_on_many_cores
from amyfp.preprocessing.resampling import on_device
from amyfp.training.processes import Processes
from amyfp.training.state import RunSettings
from amyfp.training.task import Sample, Task

Batch = list[Sample]
"""One process's share of a step's samples, in parts that are worked on side by side."""

_COPYING_THREADS, _MOST_WORKERS = 3, 16
_MEMORY_SHARE, _BATCHES_PER_WORKER = 0.25, 4
_SHARED_MEMORY = Path("/dev/shm")
"""Workers hand their batches over through this, of which a container often has little."""


def batches(task: Task, settings: RunSettings, processes: Processes, first_step: int, parts: int) -> Generator[Batch]:
    """Without end."""
    cases, seed, size = settings.training_cases, settings.description.seed, settings.description.plan.batch_size

    def sample(number: int) -> Sample:
        epoch, place = divmod(number, len(cases))
        case = cases[np.random.default_rng([seed, 0, epoch]).permutation(len(cases))[place]]
        return task.sample(case, np.random.default_rng([seed, 1, number]), augment=True)

    def batch(step: int) -> Batch:
        shares = (processes.share(size)[part::parts] for part in range(parts))
        return [default_collate([sample(step * size + item) for item in share]) for share in shares]

    if processes.device.type == "cpu":
        yield from parallel_map(batch, itertools.count(first_step), 1)
        return
    first = batch(first_step)
    made = itertools.chain([first], map_on_many_cores(batch, itertools.count(first_step + 1), _workers_for(first)))
    yield from parallel_map(lambda each: [moved_to(processes.device, part) for part in each], made, _COPYING_THREADS)


def moved_to(device: torch.device, sample: Sample) -> Sample:
    return {name: on_device(values, device) for name, values in sample.items()}


def _workers_for(batch: Batch) -> int:
    """A GPU learns from samples far faster than a core makes them, so it gets the cores that memory allows."""
    room = _MEMORY_SHARE * memory_bytes(torch.device("cpu"))
    if _SHARED_MEMORY.is_dir():
        room = min(room, shutil.disk_usage(_SHARED_MEMORY).free)
    needed = _BATCHES_PER_WORKER * sum(values.nbytes for part in batch for values in part.values())
    gpus_here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    fitting = max(int(room / needed / gpus_here), MOST_THREADS)  # Threads need no shared memory.
    return max(1, min(usable_cores() // gpus_here - 1, fitting, _MOST_WORKERS))
