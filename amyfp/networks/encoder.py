"""The residual encoder that both networks start with.

Two things are unusual. It has no normalisation layers: they would make each voxel's features depend on how much of
the field is air, and they take a third of a CPU's time. Blocks start as the identity instead. And its first stage folds
neighbouring voxels into channels: PET has no detail at 2 mm, so nothing is lost and there are 8 times fewer voxels.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from amyfp.networks import winograd
from amyfp.schemas.channels import words_of
from amyfp.schemas.plans import NetworkPlan, Stage

_POSITION_SCALE_MM = 60.0
_DIM = 0.3
_ONEDNN_IS_FAST = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def activation(features: Tensor, *, in_place: bool = False) -> Tensor:
    return functional.leaky_relu(features, 0.1, in_place)


def space_to_depth(volume: Tensor, stride: Sequence[int]) -> Tensor:
    """(batch, x, y, z) as (batch, x, y, z, voxel), for cells of `stride` voxels."""
    a, b, c = stride
    # Eight strided copies are several times faster than one permutation with so short an inner axis.
    return torch.stack([volume[:, i::a, j::b, k::c] for i in range(a) for j in range(b) for k in range(c)], -1)


def depth_to_space(cells: Tensor, stride: Sequence[int]) -> Tensor:
    """The inverse of `space_to_depth`."""
    batch, x, y, z, _ = cells.shape
    a, b, c = stride
    return cells.reshape(batch, x, y, z, a, b, c).permute(0, 1, 4, 2, 5, 3, 6).reshape(batch, x * a, y * b, z * c)


def enlarge(features: Tensor, stride: Sequence[int], like: Tensor) -> Tensor:
    """Features brought up to a finer stage, whose size may be odd."""
    _, _, x, y, z = like.shape
    larger: Tensor = functional.interpolate(features, scale_factor=tuple(map(float, stride)), mode="trilinear")
    return larger[..., :x, :y, :z].to(features.dtype)  # CUDA's autocast would leave it, and all after it, in float32


class Convolution(nn.Conv3d):
    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and min(input.shape[2:]) < max(self.kernel_size):
            # In bfloat16, oneDNN takes the weights' gradient from stray memory where a kernel is longer than its input.
            with torch.autocast("cpu", enabled=False):
                return super().forward(input.to(self.weight.dtype)).to(input.dtype)
        if input.is_cpu and input.dtype == torch.float32 and _ONEDNN_IS_FAST and not torch.is_autocast_enabled("cpu"):
            if winograd.suits(self, input):
                return winograd.convolve(input, self.weight, self.bias)
            # For one small input, torch would choose a kernel that is three times slower and drops channels-last.
            padding = [size // 2 for size in self.kernel_size]
            return torch.mkldnn_convolution(input, self.weight, self.bias, padding, self.stride, self.dilation, 1)
        return super().forward(input)


def convolution(inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int] = (1, 1, 1)) -> nn.Conv3d:
    (x, y, z), (a, b, c) = kernel, stride
    layer = Convolution(inputs, outputs, (x, y, z), (a, b, c), padding=(x // 2, y // 2, z // 2), bias=True)
    nn.init.kaiming_normal_(layer.weight)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


class ResidualBlock(nn.Module):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.first = convolution(stage.channels, stage.channels, stage.kernel)
        self.second = convolution(stage.channels, stage.channels, stage.kernel)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(activation(self.first(activation(features)), in_place=True))
        return change.add_(features)


class Encoder(nn.Module):
    def __init__(self, plan: NetworkPlan, other_channels: Sequence[str] = ()) -> None:
        super().__init__()
        first = plan.stages[0]
        self.stride, self.logarithmic = first.stride, bool(plan.recipe.faults)
        self.cell_mm = [spacing * step for spacing, step in zip(plan.spacing_mm, first.stride, strict=True)]
        self.entries = nn.ModuleList([convolution(math.prod(first.stride) + 3, first.channels, first.kernel)])
        for before, stage in zip(plan.stages, plan.stages[1:], strict=False):
            self.entries.append(convolution(before.channels, stage.channels, stage.kernel, stage.stride))
        self.blocks = nn.ModuleList(
            nn.Sequential(*(ResidualBlock(stage) for _ in range(stage.blocks))) for stage in plan.stages
        )
        # Kept by name, so that fine-tuning finds a channel's weights whatever its number.
        self.other_entries = nn.ModuleDict(
            {
                "_".join(("of", *words_of(name))): convolution(math.prod(first.stride), first.channels, first.kernel)
                for name in other_channels
            }
        )

    def forward(self, image: Tensor, centre_mm: Tensor, others: Tensor | None = None) -> list[Tensor]:
        """Each stage's features, finest first, of images (batch, x, y, z) whose middles lie at `centre_mm`.

        `others` are the channels beside the PET, (batch, channel, x, y, z). They are seen only where the PET is, so
        that whatever cuts the PET short in training looks as it does in a scan.
        """
        # A fault multiplies the uptake, which to the check's near logarithm is a mere offset.
        cells = space_to_depth(torch.asinh(image / _DIM) - 1.3 if self.logarithmic else 2 * image - 1, self.stride)
        features = self.entries[0](torch.cat([cells, self._positions(cells, centre_mm)], -1).movedim(-1, 1))
        if self.other_entries:
            for entry, channel in zip(
                self.other_entries.values(), () if others is None else others.unbind(1), strict=True
            ):
                features = features + entry(space_to_depth(channel * (image != 0), self.stride).movedim(-1, 1))
        stages: list[Tensor] = []
        for entry, blocks in zip(self.entries, self.blocks, strict=True):
            features = blocks(entry(activation(features)) if stages else features)
            stages.append(features)
        return stages

    def _positions(self, cells: Tensor, centre_mm: Tensor) -> Tensor:
        """Where each cell lies in the head, which tells apart regions that look alike."""
        axes = [
            (torch.arange(size, device=cells.device) - (size - 1) / 2) * step
            for size, step in zip(cells.shape[1:4], self.cell_mm, strict=True)
        ]
        offsets_mm = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
        return ((offsets_mm + centre_mm[:, None, None, None]) / _POSITION_SCALE_MM).to(cells.dtype)
