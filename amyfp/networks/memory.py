"""How much memory training a network takes, counted on the network itself without allocating any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from amyfp.core.grids import factors_between
from amyfp.networks.build import AnyUNet, build_network
from amyfp.networks.heads import LOSS_CELL_VOXELS, VOIS
from amyfp.preprocessing.views import POSE_MARGIN_MM
from amyfp.schemas.fingerprint import Fingerprint
from amyfp.schemas.plans import GB, Budget, NetworkPlan, Outputs

_USABLE_SHARE = 0.8
"""Of a budget. The rest is for the estimate's own error."""
_TIGHT_SHARE = 0.6
"""Of a budget. Above it there is no room for the heap's holes, which can add a third in a long run."""
_WITHOUT_HOLES = 0.85
"""What remains of all but the process's base, when a tight plan keeps its large blocks off the heap."""


@dataclass(frozen=True)
class _Allowances:
    base_gb: float
    """Before any network: on a CPU the interpreter and its libraries; on a GPU, CUDA's context."""
    saved_share: float
    """What the saved activations take, for each byte of them."""
    live_gradients: float
    """Tensors the size of the largest saved one that the backward pass holds at a time."""
    weight_bytes: int
    """The weight, its gradient and momentum; and on a CPU also the best weights so far, and a checkpoint's copies."""
    patch_voxel_bytes: int
    """For each of the U-Net's samples: its image and targets."""
    field_voxel_bytes: int
    case_voxel_bytes: int
    """With `field_voxel_bytes`: for making one sample, and for validating one case."""
    label_voxel_bytes: int
    """For measuring the U-Net's labels on that case's own grid."""


_ALLOWANCES = {
    "cpu": _Allowances(0.45, 1.28, 1.3, 24, 20, 95, 30, 10),  # from the peaks in tests/benchmarks/memory.py
    "cuda": _Allowances(0.7, 1.0, 4.0, 24, 120, 0, 0, 0),  # counted, and within 6% of the one peak that was measured
}
_ADAM_WEIGHT_BYTES = {"cpu": 16, "cuda": 0}
"""More under Adam alone: a second moment, and its copy."""
_BYTES_PER_LOGIT = 16
_OTHER_CHANNEL_BYTES = 12
"""For each voxel of a patch or a case, in each channel beside the PET: three copies, counted and not measured."""
_TRANSFORMS_GB = {"cpu": 0.06, "cuda": 0}
"""For the libraries that batchgenerators imports. It comes out of the share of a budget that plans leave free."""


@dataclass(frozen=True)
class Footprint:
    fixed_gb: float
    per_sample_gb: float

    def gb(self, batch_size: int) -> float:
        return self.fixed_gb + batch_size * self.per_sample_gb

    def is_tight(self, batch_size: int, budget: Budget) -> bool:
        return budget.device == "cpu" and self.gb(batch_size) > _TIGHT_SHARE * budget.memory_gb

    def expected_gb(self, batch_size: int, budget: Budget) -> float:
        """The likely peak. Plans are sized by `gb`, which counts on no saving."""
        base_gb = _ALLOWANCES[budget.device].base_gb
        rest_gb = (self.gb(batch_size) - base_gb) * (_WITHOUT_HOLES if self.is_tight(batch_size, budget) else 1)
        return base_gb + rest_gb + _TRANSFORMS_GB[budget.device]

    def least_budget_gb(self, batch_size: int) -> float:
        return math.ceil(100 * self.gb(batch_size) / _USABLE_SHARE) / 100

    def largest_batch(self, budget_gb: float) -> int:
        return math.floor((_USABLE_SHARE * budget_gb - self.fixed_gb) / self.per_sample_gb)


def training_footprint(
    plan: NetworkPlan, outputs: Outputs | None, budget: Budget, fingerprint: Fingerprint | None = None
) -> Footprint:
    """The peak for a U-Net with these outputs, or without any for the regressor.

    Without a fingerprint, the scans are taken to be no finer than the plan's spacing.
    """
    allowed = _ALLOWANCES[budget.device]
    dtype = torch.bfloat16 if budget.half_precision else torch.float32
    others = fingerprint.other_channels if fingerprint else ()
    sizes, weights = saved_bytes(plan, outputs, dtype, torch.device("meta"), others)
    per_sample = allowed.saved_share * sum(sizes) + allowed.live_gradients * max(sizes)
    per_sample += len(others) * _OTHER_CHANNEL_BYTES * math.prod(plan.patch_size)
    if outputs:
        voxels = math.prod(plan.patch_size)
        logits = min(voxels, LOSS_CELL_VOXELS) * len(outputs.classes)
        per_sample += allowed.patch_voxel_bytes * voxels + _BYTES_PER_LOGIT * logits
    case_bytes = allowed.case_voxel_bytes + (allowed.label_voxel_bytes if outputs else 0)
    case_bytes += len(others) * _OTHER_CHANNEL_BYTES
    fixed = (
        weights * (allowed.weight_bytes + (_ADAM_WEIGHT_BYTES[budget.device] if plan.recipe.optimiser == "adam" else 0))
        + allowed.field_voxel_bytes * math.prod(plan.field_size)
        + case_bytes * _largest_case_voxels(plan, fingerprint)
    )
    return Footprint(allowed.base_gb + fixed / GB, per_sample / GB)


def _largest_case_voxels(plan: NetworkPlan, fingerprint: Fingerprint | None) -> float:
    """A preprocessed case stays on its own grid, cut to the head and binned by whole numbers."""
    box_mm = plan.field_mm + POSE_MARGIN_MM
    if fingerprint is None:
        return float(np.prod(box_mm / plan.spacing_mm))
    shapes, spacings_mm = np.array([(case.shape, case.spacing_mm) for case in fingerprint.cases]).swapaxes(0, 1)
    factors = factors_between(spacings_mm, plan.spacing_mm)
    return float((np.minimum(shapes, box_mm / spacings_mm) / factors).prod(1).max())


def saved_bytes(
    plan: NetworkPlan,
    outputs: Outputs | None,
    dtype: torch.dtype,
    device: torch.device,
    other_channels: Sequence[str] = (),
) -> tuple[list[int], int]:
    """The size of each activation that autograd keeps for one sample's backward pass, and the number of weights."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        base = tensor if tensor._base is None else tensor._base
        if not isinstance(base, nn.Parameter):
            saved[id(base)] = base
        return tensor

    with device, torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network = build_network(plan, outputs, other_channels).to(dtype)
        image = torch.zeros(1, *plan.patch_size, dtype=dtype)
        others = torch.zeros(1, len(other_channels), *plan.patch_size, dtype=dtype)
        if isinstance(network, AnyUNet):
            network.of_cells(VOIS, network(image, torch.zeros(1, 3), others)[0])
        else:
            network(image, others)
    return [tensor.nbytes for tensor in saved.values()], sum(weight.numel() for weight in network.parameters())
