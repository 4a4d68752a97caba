"""How the networks are run."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from amyfp.core.errors import AmyfpError
from amyfp.core.parallel import default_workers
from amyfp.models.folder import FoldFolder
from amyfp.networks.devices import fast_dtype, find_device, memory_bytes
from amyfp.schemas.plans import GB

_LEAST_GB_A_SCAN = 0.75


@dataclass(frozen=True)
class InferenceSettings:
    device: torch.device
    dtype: torch.dtype
    mirror: bool
    """Average each network's answer for the scan and for its mirror image."""
    step_size: float
    """How far a sliding window moves, as a share of the patch."""
    fine_labels: bool = False
    """Let several shifted views vote on the labels."""


def choose_settings(
    device: str | None = None,
    *,
    mirror: bool = True,
    step_size: float = 0.5,
    float32: bool = False,
    fine_labels: bool = False,
) -> InferenceSettings:
    if not 0 < step_size <= 1:
        raise AmyfpError(f"The step size is a share of the patch, above 0 and at most 1, not {step_size:g}.")
    found = find_device(device)
    return InferenceSettings(found, torch.float32 if float32 else fast_dtype(found), mirror, step_size, fine_labels)


def scans_at_a_time(folds: Sequence[FoldFolder], settings: InferenceSettings) -> int:
    """One for each core, within the memory that the model was planned for, and half of this device's."""
    budget_gb = min(memory_bytes(settings.device) / GB / 2, *(fold.description.memory_budget_gb for fold in folds))
    # A scan needs less than training does for two.
    plans = [fold.description.plan for fold in folds]
    scan_gb = max(_LEAST_GB_A_SCAN, *(plan.estimated_memory_gb * min(1, 2 / plan.batch_size) for plan in plans))
    return max(1, min(default_workers(), int(budget_gb / scan_gb)))
