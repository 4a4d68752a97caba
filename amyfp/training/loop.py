"""The one training loop. A task supplies the samples, the loss and the figures."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from amyfp.core.errors import AmyfpError
from amyfp.core.heap import return_free_memory
from amyfp.core.progress import progress_bar
from amyfp.networks.devices import fast_dtype, mixed_precision, torch_threads, usable_threads
from amyfp.schemas.model import Check
from amyfp.training.batches import Batch, batches, moved_to
from amyfp.training.optimiser import set_rates
from amyfp.training.processes import Processes
from amyfp.training.state import TrainingState
from amyfp.training.task import Sample, Task
from amyfp.training.text_log import describe_check

_CHECKS = 20
_MOST_CHECKED_CASES = 30
_SAMPLES_PER_CHECKED_CASE = 5
"""Keeps the checks to a small part of a short run."""
_SAVE_EVERY_S = 60.0
_MOST_SKIPPED_IN_A_ROW = 30
"""In float16 a run begins by skipping a few, until its loss scale has come down."""
_DIVERGED = "Training diverged: its {} is not a number. Try another --seed, with --overwrite."
_FINAL_VALIDATION_PASSES = 5
"""Reading a case as prediction does takes about as long as this many of a check's passes."""
_MOST_RESERVED_SHARE = 0.3

logger = logging.getLogger(__name__)


class TrainingLoop:
    def __init__(self, task: Task, state: TrainingState, processes: Processes, save: Callable[[], None]) -> None:
        self.task, self.state, self.processes, self.save = task, state, processes, save
        self.settings = state.settings
        self.batch_size = self.settings.description.plan.batch_size
        self.dtype = fast_dtype(processes.device)
        self.recipe = self.settings.description.plan.recipe
        outputs = self.settings.description.outputs
        lacks_a_target = outputs is not None and not (outputs.classes and outputs.vois)
        self.shared_task = processes.wrap(task, has_unused_weights=lacks_a_target)
        self.scaler = torch.amp.GradScaler(processes.device.type, enabled=self.dtype == torch.float16)
        cases = self.settings.validation_cases or self.settings.training_cases
        checks_all = self.recipe.checks == "each_epoch" and state.log.held_out
        self.checked_cases = cases if checks_all else cases[:: math.ceil(len(cases) / _MOST_CHECKED_CASES)]
        self.reserved_s, self.skipped_in_a_row = 0.0, 0
        # A GPU would stand idle while they were made again. On a CPU, memory is the scarcer.
        kept = 0 if processes.device.type == "cpu" else _MOST_CHECKED_CASES
        self._checked_sample = lru_cache(kept)(self._make_checked_sample)
        self._map: Callable[..., Iterator[Any]] = map

    @contextmanager
    def at_work(self) -> Iterator[Iterator[Batch]]:
        """The batches from the next step on, with the threads that make them and learn from them.

        A CPU is faster on two halves of a batch side by side than with all its threads on the whole. Two gradients
        have one sum in either order, so a run still repeats exactly. Batch normalisation needs the batch whole.
        """
        on_a_cpu = self.processes.device.type == "cpu"
        alone_on_a_cpu = on_a_cpu and self.processes.size == 1
        divisible = self.recipe.network == "residual"
        parts = min(2, self.batch_size, usable_threads()) if alone_on_a_cpu and divisible else 1
        with (
            torch_threads(usable_threads() // parts if on_a_cpu else 1),
            ThreadPoolExecutor(parts) as pool,
            closing(batches(self.task, self.settings, self.processes, self.state.log.steps, parts)) as coming,
        ):
            self._map = pool.map if parts > 1 else map
            yield coming

    def run(self, started: float) -> None:
        """Train to the schedule's end, or until the checks stop improving. `started` is a `time.monotonic()`."""
        started -= self.state.log.seconds
        saved_s, checked_at = self.state.log.seconds, self._progress()
        # Summed in place: a small tensor kept from every step would splinter the heap.
        loss_and_count, checked_step = torch.zeros(2, device=self.processes.device), self.state.log.steps
        with self.at_work() as coming, progress_bar() as bar:
            line = bar.add_task("Training", total=1, visible=self.processes.leads)
            while not self.state.log.finished:
                set_rates(self.state.optimisers, self.task.trainer.schedule(self.recipe, self._progress()))
                loss = self.step(next(coming))
                loss_and_count += torch.stack([loss.nan_to_num(0, 0, 0), loss.isfinite().to(loss.dtype)])
                self._record(steps=self.state.log.steps + 1, seconds=self.processes.leaders(time.monotonic() - started))
                progress = self._progress()
                due = progress >= 1 or self._check_is_due(self.state.log.steps - checked_step, progress - checked_at)
                if due:
                    self._check(
                        float(self.processes.total(loss_and_count[0] / loss_and_count[1])) / self.processes.size
                    )
                    self._record(finished=progress >= 1 or self._out_of_patience())
                    loss_and_count.zero_()
                    checked_step, checked_at = self.state.log.steps, progress
                if due or self.state.log.seconds - saved_s > _SAVE_EVERY_S:
                    if self.processes.leads:
                        self.save()
                    return_free_memory()
                    saved_s = self.state.log.seconds
                bar.update(line, completed=progress)

    def step(self, batch: Batch) -> Tensor:
        """Learn from a batch, unless its gradient is not finite. All processes hold one gradient, so all skip alike."""
        statistics = [buffer.clone() for buffer in self.task.buffers()]
        loss = self.backward(batch)
        for optimiser in self.state.optimisers:
            self.scaler.unscale_(optimiser)
        limit = self.recipe.gradient_norm_limit or math.inf
        if torch.nn.utils.clip_grad_norm_(self.task.parameters(), limit).isfinite():
            self.skipped_in_a_row = 0
            for optimiser in self.state.optimisers:
                optimiser.step()
        else:
            self._skip(statistics)
        self.scaler.update()
        return loss

    def _skip(self, statistics: list[Tensor]) -> None:
        """Batch normalisation's running statistics have taken in the batch already, so they are put back."""
        for buffer, before in zip(self.task.buffers(), statistics, strict=True):
            buffer.copy_(before)
        self._record(skipped_steps=self.state.log.skipped_steps + 1)
        self.skipped_in_a_row += 1
        if self.skipped_in_a_row >= _MOST_SKIPPED_IN_A_ROW:
            raise AmyfpError(_DIVERGED.format("gradient"))
        if self.processes.leads and not self.scaler.is_enabled():
            logger.warning("Step %d was skipped: its gradient is not a number.", self.state.log.steps + 1)

    def backward(self, batch: Batch) -> Tensor:
        """Leave the batch's gradient in the network, and return this process's part of its loss."""

        def of_part(part: Sample) -> Tensor:
            with mixed_precision(self.processes.device, self.dtype):
                # Gradients are averaged over processes, which may hold unequal shares of the batch.
                loss: Tensor = self.shared_task(part)["loss"].sum() * self.processes.size / self.batch_size
            self.scaler.scale(loss).backward()
            return loss.detach()

        self.task.zero_grad()
        return torch.stack(list(self._map(of_part, batch))).sum()

    def _progress(self) -> float:
        if self.settings.seconds is None:
            return self.state.log.steps / self.settings.steps
        budget_s = self.settings.seconds
        return self.state.log.seconds / (budget_s - min(self.reserved_s, _MOST_RESERVED_SHARE * budget_s))

    def _check_is_due(self, steps_since: int, progress_since: float) -> bool:
        if self.recipe.checks == "each_epoch":
            return self.state.log.steps * self.batch_size % len(self.settings.training_cases) < self.batch_size
        enough = steps_since * self.batch_size >= _SAMPLES_PER_CHECKED_CASE * len(self.checked_cases)
        return enough and progress_since >= 1 / _CHECKS

    def _check(self, training_loss: float) -> None:
        began = time.monotonic()
        self.task.eval()
        figures = self._validation_figures()
        self.task.train()
        passes = 1 + _FINAL_VALIDATION_PASSES * len(self.settings.validation_cases) / len(self.checked_cases)
        self.reserved_s = self.processes.leaders((time.monotonic() - began) * passes)
        if not (math.isfinite(training_loss) and "loss" in figures):
            raise AmyfpError(_DIVERGED.format("loss"))

        log = self.state.log
        check = Check(step=log.steps, minutes=log.seconds / 60, training_loss=training_loss, validation=figures)
        self._record(checks=(*log.checks, check))
        if self.state.log.best == check:
            weights = self.state.network.state_dict()
            self.state.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        if self.processes.leads:
            logger.info(describe_check(check, log))

    def _validation_figures(self) -> dict[str, float]:
        def of_case(index: int) -> dict[str, Tensor]:
            sample = moved_to(self.processes.device, self._checked_sample(index))
            with torch.no_grad(), mixed_precision(self.processes.device, self.dtype):
                return self.task.forward(sample)

        values = defaultdict(list)
        # Every process takes a case, so that all have the same figures to add up.
        for own in self._map(of_case, self.processes.share(max(len(self.checked_cases), self.processes.size))):
            for name, value in own.items():
                values[name].append(value)
        figures = {}
        for name, found in values.items():
            each = torch.cat(found).float()
            total, count = self.processes.total(torch.stack([each.nansum(), each.isfinite().sum()]))
            if count and total.isfinite():
                figures[name] = float(total / count)
        return figures

    def _make_checked_sample(self, index: int) -> Sample:
        case = self.checked_cases[index % len(self.checked_cases)]
        batch: Sample = default_collate([self.task.sample(case, np.random.default_rng(index), augment=False)])
        return batch

    def _out_of_patience(self) -> bool:
        log = self.state.log
        return log.best not in log.checks[-self.settings.patience :]

    def _record(self, **changes: object) -> None:
        self.state.log = self.state.log.model_copy(update=changes)
