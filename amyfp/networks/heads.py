"""A U-Net's outputs. A new one is an `OutputHead` here, and its target and loss in `amyfp.training.objectives`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from amyfp.networks.encoder import activation, enlarge
from amyfp.schemas.dataset import BACKGROUND
from amyfp.schemas.evidence import CAUSES
from amyfp.schemas.plans import NetworkPlan, Outputs

LOSS_CELL_VOXELS = 65_536
"""How many voxels of each patch the loss of a labelling head is taken on."""
VOI_LOSS_ML = 1200
"""How much of each patch the VOI loss is taken on: about three times the two VOIs."""

_VOI_SHARPNESS = 3.0
_RARE_LOGIT = -3.0
_SMOOTH_CELL_MM = 6.0


@dataclass(frozen=True)
class OutputHead:
    name: str
    channels: tuple[str, ...]
    kind: Literal["labelling", "voxel", "cell", "scan"]
    """What it gives values for, which also sets its precision and how several looks at a scan are blended.

    A `labelling` head has many channels for each voxel, so it is asked only about chosen cells, in the network's own
    precision. The others are in float32. A `voxel` head covers the field, and a `cell` head does so smoothly, from the
    next coarser stage if the cells are fine. Overlapping windows are blended by their weights. A `scan` head has one
    value for each channel, and its looks are averaged.
    """
    negated_in_mirror: tuple[str, ...] = ()
    unit: float = 1.0
    """The layer's own values are multiplied by this. One step of training moves them by up to a third."""
    start: float | None = None
    """The value that it gives before it is trained, where that matters."""

    def mirror_signs(self, like: Tensor) -> Tensor:
        return like.new_tensor([-1 if name in self.negated_in_mirror else 1 for name in self.channels])


VOIS = OutputHead("voi", ("target", "reference"), "voxel", start=_RARE_LOGIT)
HEMISPHERE = OutputHead("hemisphere", ("right",), "labelling", negated_in_mirror=("right",))
FIELDS = {
    head.name: head
    for head in (
        # From each point of the network's field to its place in the frame, in millimetres.
        OutputHead("mni", ("x", "y", "z"), "cell", negated_in_mirror=("x",), unit=2.5, start=0),
        # By what share a fault has changed the uptake, against the most of the brain.
        OutputHead("gain", ("change",), "cell", unit=0.3, start=0),
        OutputHead("cause", ("none", *CAUSES), "scan", start=0),
        OutputHead("resolution", ("log_fwhm_mm",), "scan", unit=0.1, start=2),
    )
}
CHECK_OUTPUTS = Outputs(classes=(), hemisphere=False, vois=False, fields=("gain", "cause", "mni"))


def heads_of(outputs: Outputs) -> dict[str, OutputHead]:
    """Those that a network is built with. It has the first three even without their targets, to be fine-tuned on."""
    heads = [OutputHead("class", outputs.classes or (BACKGROUND,), "labelling"), HEMISPHERE, VOIS]
    if outputs.masks:
        heads.append(OutputHead("mask", outputs.masks, "labelling", start=_RARE_LOGIT))
    return {head.name: head for head in (*heads, *(FIELDS[name] for name in outputs.fields))}


def trained_heads(outputs: Outputs) -> dict[str, OutputHead]:
    idle = {"class": not outputs.classes, "hemisphere": not outputs.classes, "voi": not outputs.vois}
    return {name: head for name, head in heads_of(outputs).items() if not idle.get(name)}


def voi_weights(logits: Tensor) -> Tensor:
    """Each voxel's weight in a VOI's mean: all but a hard mask, because a blurred one shrinks the Centiloid scale."""
    return torch.sigmoid(_VOI_SHARPNESS * logits)


class HeadedNetwork(nn.Module):
    """What every U-Net offers. `forward` stops at the decoder's features, (batch, x, y, z, channel), finest first."""

    def __init__(self, plan: NetworkPlan, outputs: Outputs, cell_voxels: int) -> None:
        super().__init__()
        self.plan, self.outputs, self.cell_voxels = plan, outputs, cell_voxels
        self.heads = heads_of(outputs)

    def add_heads(self, decoded_channels: Sequence[int], hidden_channels: int | None) -> None:
        """For features with these channels. The labelling heads may share a hidden layer."""
        is_fine = min(np.multiply(self.plan.spacing_mm, self.plan.stages[0].stride)) < _SMOOTH_CELL_MM
        self.smooth_level = int(is_fine and len(decoded_channels) > 1)
        finest, coarser = decoded_channels[0], decoded_channels[self.smooth_level]
        self.class_hidden = nn.Linear(finest, hidden_channels) if hidden_channels else None
        for head in self.heads.values():
            inputs, outputs = {
                "labelling": (hidden_channels or finest, self.cell_voxels * len(head.channels)),
                "voxel": (finest, len(head.channels) * self.cell_voxels),
                "cell": (coarser, len(head.channels)),
                "scan": (coarser, len(head.channels) + 1),
            }[head.kind]
            layer = nn.Linear(inputs, outputs)
            if head.start is not None:
                nn.init.constant_(layer.bias, head.start / head.unit)
            if head.kind in ("cell", "scan"):
                nn.init.zeros_(layer.weight)
            self.add_module(f"{head.name}_head", layer)

    def layer_of(self, head: OutputHead) -> nn.Linear:
        return cast(nn.Linear, self.get_submodule(f"{head.name}_head"))

    def hidden(self, cells: Tensor) -> Tensor:
        """What the labelling heads read, from some of the finest features."""
        return activation(self.class_hidden(cells)) if self.class_hidden else cells

    def of_cells(self, head: OutputHead, cells: Tensor) -> Tensor:
        """(..., voxel, channel): a labelling head's values from `hidden`, or a voxel head's from the features."""
        values: Tensor = self.layer_of(head)(cells)
        if head.kind == "labelling":
            return values.view(*values.shape[:-1], self.cell_voxels, -1)
        return values.view(*values.shape[:-1], -1, self.cell_voxels).transpose(-1, -2)

    def of_field(self, head: OutputHead, features: Sequence[Tensor]) -> Tensor:
        """A cell head's values, (batch, x, y, z, channel), or a scan head's, (batch, channel)."""
        with torch.autocast(features[0].device.type, enabled=False):
            values: Tensor = self.layer_of(head)(features[self.smooth_level].float())
            if head.kind == "scan":  # Its last row chooses where to look.
                values = values.flatten(1, 3)
                return head.unit * (values[..., :-1] * values[..., -1:].softmax(1)).sum(1)
            if self.smooth_level:
                values = enlarge(values.movedim(-1, 1), self.plan.stages[1].stride, features[0].movedim(-1, 1))
                return head.unit * values.movedim(1, -1)
            return head.unit * values
