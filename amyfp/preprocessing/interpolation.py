"""A volume's values between its voxels.

On a CPU, torch's `grid_sample` takes a 3D volume one point at a time. Gathering many points' corners at once is two to
three times as fast.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Interpolation = Literal["linear", "nearest"]
Padding = Literal["zeros", "border"]

_POINTS_AT_A_TIME = {"cpu": 2**16, "cuda": 2**24}
"""On a CPU, few enough to stay in its cache."""
_RIM = (1, 2) * 3
"""Voxels added before and after each axis, so that every point within reach has eight around it."""


def interpolate(volume: Tensor, voxels: Tensor, interpolation: Interpolation, padding: Padding) -> Tensor:
    """From a volume (channel, x, y, z) and fractional voxel indices (3, point), float values (channel, point)."""
    method, rimmed = _linear if interpolation == "linear" else _nearest, functional.pad(volume, _RIM).contiguous()
    return torch.cat([method(rimmed, part) for part in _in_rimmed(voxels, volume.shape[1:], padding)], 1)


def vote(labels: Tensor, confidence: Tensor, voxels: Sequence[Tensor]) -> Tensor:
    """At each point, the label that the eight voxels around it in each map favour, by how near and how sure each is.

    The maps are (map, x, y, z), and `voxels` has the points' indices in each. The nearest voxel's label would put every
    edge up to half a voxel off. Beyond a map, the label is 0.
    """
    rimmed, sure = functional.pad(labels, _RIM).contiguous(), functional.pad(confidence, _RIM, value=1).flatten()
    corners = torch.cartesian_prod(*[torch.arange(2, device=labels.device)] * 3)
    offsets = torch.stack([_flat_index(rimmed, corners.T) + each * rimmed.stride(0) for each in range(len(labels))])

    def winners(part: Tensor) -> Tensor:
        index = (_flat_index(rimmed, part)[:, None] + offsets[..., None]).flatten(0, 1)
        around = rimmed.flatten().index_select(0, index.flatten()).view(index.shape)
        (mixed,) = (around != around[0]).any(0).nonzero(as_tuple=True)
        rivals, shares = around[:, mixed], part[:, :, None, mixed].frac()
        weights = sure[index[:, mixed]] * (1 - corners.T[:, None, :, None] - shares).abs().prod(0).flatten(0, 1)
        support = torch.stack([((rivals == rival) * weights).sum(0) for rival in rivals])
        return around[0].index_put((mixed,), rivals.gather(0, support.max(0, keepdim=True).indices)[0])

    parts = zip(*(_in_rimmed(own, labels.shape[1:], "zeros") for own in voxels), strict=True)
    return torch.cat([winners(torch.stack(part, 1)) for part in parts])


def _in_rimmed(voxels: Tensor, shape: Sequence[int], padding: Padding) -> Iterator[Tensor]:
    """The points, some at a time, as indices that stay within the volume and its rim."""
    reach = int(padding == "zeros")
    for part in voxels.split(_POINTS_AT_A_TIME[voxels.device.type], 1):
        yield torch.stack([(row + 1).clamp(1 - reach, size + reach) for row, size in zip(part, shape, strict=True)])


def _nearest(volume: Tensor, voxels: Tensor) -> Tensor:
    index = _flat_index(volume, voxels + 0.5)
    return torch.stack([channel.flatten().index_select(0, index) for channel in volume]).float()


def _linear(volume: Tensor, voxels: Tensor) -> Tensor:
    index, shares = _flat_index(volume, voxels), voxels.frac()
    return torch.stack([_along(channel.flatten(), volume.stride()[1:], index, shares) for channel in volume])


def _along(values: Tensor, strides: Sequence[int], index: Tensor, shares: Tensor) -> Tensor:
    """Along the first of the axes that are left, between two interpolations along the others."""
    if not strides:
        return values.index_select(0, index).float()
    before, after = (_along(each, strides[1:], index, shares[1:]) for each in (values, values[strides[0] :]))
    return torch.lerp(before, after, shares[0])


def _flat_index(volume: Tensor, voxels: Tensor) -> Tensor:
    """Of the voxel at or before each point."""
    x, y, z = voxels.int().unbind()
    return z.add(y, alpha=volume.stride(-2)).add_(x, alpha=volume.stride(-3))
