"""A 3D convolution in under half the multiplications, by Winograd's minimal filtering along its first axis.

Five planes of the output follow from seven 2D convolutions in place of fifteen (Lavin and Gray 2016). The result is the
same to a part in 100,000. It would round too much in 16 bits, so it serves the CPUs without bfloat16, which need it
most. torch has no such kernel for them.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_POINTS = (1, 0, -1, 2, -0.5, 0.5)
"""Where the polynomials are evaluated, besides infinity. A bias at the first reaches every plane unchanged."""
_TILE = len(_POINTS) - 1
_LENGTHS, _FEWEST_CHANNELS = range(8, 49), 8
"""Beyond these, mixing the planes and the kernels costs about as much as it saves."""


def _powers(count: int) -> Tensor:
    """From a polynomial's coefficients to its values."""
    return torch.from_numpy(np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]]))


_KERNEL_AT_POINTS = _powers(3).float()


def suits(layer: nn.Conv3d, input: Tensor) -> bool:
    is_worth_it = input.shape[2] in _LENGTHS and layer.in_channels >= _FEWEST_CHANNELS
    return is_worth_it and layer.kernel_size[0] == 3 and layer.stride == (1, 1, 1)


class _Winograd(torch.autograd.Function):
    """It keeps only its input for the backward pass, as a plain convolution does, so a plan's memory holds for both."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(input, weight)
        spread, gather = _mixers(input.shape[2])
        pairs = enumerate(zip(_planes(spread, input), _kernels(weight), strict=True))
        answers = [functional.conv2d(*pair, None if point else bias, padding="same") for point, pair in pairs]
        return _volume(gather, answers, len(input)).detach()  # As a view, it could not be changed in place.

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), (passes_on, learns, has_bias) = ctx.saved_tensors, ctx.needs_input_grad
        spread, gather = _mixers(input.shape[2])
        geometry = None, (1, 1), [size // 2 for size in weight.shape[3:]], (1, 1), False, (0, 0), 1
        triples = zip(_planes(gather.T, gradients[0]), _planes(spread, input), _kernels(weight), strict=True)
        each = [
            torch.ops.aten.convolution_backward(*triple, *geometry, (passes_on, learns, has_bias and point == 0))
            for point, triple in enumerate(triples)
        ]
        of_planes, of_kernels, of_biases = zip(*each, strict=True)
        of_weight = torch.einsum("px,poiyz->oixyz", _KERNEL_AT_POINTS, torch.stack(of_kernels)) if learns else None
        return _volume(spread.T, of_planes, len(input)) if passes_on else None, of_weight, of_biases[0]


convolve: Callable[[Tensor, Tensor, Tensor | None], Tensor] = _Winograd.apply


@lru_cache
def _mixers(length: int) -> tuple[Tensor, Tensor]:
    """The matrices from a volume's planes to those of each point and tile, and from their answers to the output's."""
    points, tiles = len(_POINTS) + 1, math.ceil(length / _TILE)
    spread = torch.zeros(points, tiles, tiles * _TILE + 2, dtype=torch.float32)
    gather = torch.zeros(tiles * _TILE, points, tiles, dtype=torch.float32)
    for tile, start in enumerate(range(0, length, _TILE)):
        spread[:, tile, start : start + points] = _powers(points).inverse().T
        gather[start : start + _TILE, :, tile] = _powers(_TILE).T
    return spread[..., 1 : length + 1].flatten(0, 1), gather[:length].flatten(1)


def _kernels(weight: Tensor) -> Tensor:
    return torch.einsum("px,oixyz->poyzi", _KERNEL_AT_POINTS, weight).contiguous().movedim(-1, 2)


def _planes(mixer: Tensor, volume: Tensor) -> Tensor:
    """(point, batch and tile, channel, y, z), with the channels last in memory as they are in the volume."""
    volume = volume.movedim(1, -1)
    mixed = (mixer @ volume.flatten(2)).view(len(volume), len(_KERNEL_AT_POINTS), -1, *volume.shape[2:])
    return mixed.transpose(0, 1).flatten(1, 2).movedim(-1, 2)


def _volume(mixer: Tensor, planes: Sequence[Tensor], batch: int) -> Tensor:
    joined = torch.cat([each.movedim(1, -1).unflatten(0, (batch, -1)) for each in planes], 1)
    return (mixer @ joined.flatten(2)).view(batch, -1, *joined.shape[2:]).movedim(-1, 1)
