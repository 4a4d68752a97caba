"""Sampling volumes at points in the world, on any torch device.

A volume is a tensor (channel, x, y, z) with an affine. Points are tensors (x, y, z, 3) of millimetres.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from amyfp.core.image import Array
from amyfp.preprocessing.interpolation import Interpolation, Padding, interpolate, vote

FWHM_PER_SIGMA = 2 * math.sqrt(2 * math.log(2))

CPU = torch.device("cpu")

_BLOCK, _WORTH_BLOCKS = 24, 200_000


def on_device(values: ArrayLike, device: torch.device) -> Tensor:
    """An array as a tensor. The copy to a GPU goes through pinned memory, so that the CPU need not wait for it."""
    tensor = torch.from_numpy(np.asarray(values))
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):  # A new thread would otherwise pin through the first GPU, and take memory there.
        return tensor.pin_memory().to(device, non_blocking=True)


def grid_points(shape: Sequence[int], affine: Array, device: torch.device = CPU) -> Tensor:
    """The affine applied to every voxel index of a grid."""
    rows = on_device(affine[:3].astype(np.float32), device)
    x, y, z = (rows[:, axis, None] * torch.arange(size, device=device) for axis, size in enumerate(shape))
    # Each coordinate is kept whole in memory, which is several times faster to compute with.
    return ((x[:, :, None] + (y + rows[:, 3:])[:, None])[..., None] + z[:, None, None]).movedim(0, -1)


def sample(
    volume: Tensor, affine: Array, points: Tensor, interpolation: Interpolation = "linear", padding: Padding = "zeros"
) -> Tensor:
    """The volume's values at any points."""
    rows = on_device(np.linalg.inv(affine)[:3].astype(np.float32), points.device)
    voxels = torch.addmm(rows[:, 3:], rows[:, :3], points.reshape(-1, 3).T)
    return interpolate(volume, voxels, interpolation, padding).view(len(volume), *points.shape[:-1])


def resample(
    volume: Tensor,
    affine: Array,
    shape: Sequence[int],
    target_affine: Array,
    interpolation: Interpolation = "linear",
    padding: Padding = "zeros",
) -> Tensor:
    """The volume on another grid."""
    voxels = _grid_voxels(affine, shape, target_affine, volume.device)
    return interpolate(volume, voxels, interpolation, padding).view(len(volume), *shape)


def resample_labels(
    labels: Tensor, confidence: Tensor, affines: Sequence[Array], shape: Sequence[int], target_affine: Array
) -> Tensor:
    """Maps of predicted labels (map, x, y, z) as one on another grid, with its edges placed to a part of a voxel."""
    voxels = [_grid_voxels(affine, shape, target_affine, labels.device) for affine in affines]
    return vote(labels, confidence, voxels).view(*shape)


def interpolation_fwhm_mm(spacing_mm: Array) -> float:
    """The blur that linear interpolation between such voxels adds, on average."""
    return FWHM_PER_SIGMA * math.sqrt(np.mean(np.square(spacing_mm)) / 6)


def upsample(volume: Tensor, shape: Sequence[int]) -> Tensor:
    """A smooth volume on a finer grid with the same corner voxels."""
    for axis, size in reversed(list(enumerate(shape, start=1))):
        knots = torch.arange(volume.shape[axis], device=volume.device)
        places = torch.linspace(0, len(knots) - 1, size, device=volume.device)
        volume = _mixed(volume, axis, (1 - (knots[:, None] - places).abs()).clamp(min=0))
    return volume


def resized(volume: Tensor, shape: Sequence[int]) -> Tensor:
    """A volume on a grid that fills the same box: averaged where that is coarser, and interpolated where finer."""
    for axis, size in enumerate(shape, start=1):
        if size != volume.shape[axis]:
            volume = _mixed(volume, axis, on_device(_resizing(volume.shape[axis], size), volume.device))
    return volume


def blur(volume: Tensor, sigma_voxels: ArrayLike) -> Tensor:
    """A Gaussian blur of each channel. Edges keep their brightness."""
    for axis, sigma in enumerate(np.broadcast_to(np.asarray(sigma_voxels), 3), start=1):
        if sigma > 0.2:
            offset = (_distances(volume.shape[axis]) / np.float32(sigma)).clip(max=4)
            weights = np.exp(-0.5 * offset**2) * (offset < 4)
            volume = _mixed(volume, axis, on_device(weights / weights.sum(0), volume.device))
    return volume.contiguous()


def smooth_noise(rng: np.random.Generator, shape: Sequence[int], knots: ArrayLike, channels: int = 1) -> Tensor:
    """Random fields with a standard deviation near 1 that vary over `knots` steps along each axis."""
    counts = np.broadcast_to(np.asarray(knots), 3).clip(2).astype(int)
    field = torch.from_numpy(rng.standard_normal((channels, *counts), np.float32))
    for axis, (count, size) in enumerate(zip(counts, shape, strict=True), start=1):
        weights = torch.exp(-((torch.arange(count)[:, None] - torch.linspace(0, count - 1, size)) ** 2))
        weights[weights < 1e-6] = 0  # Products of smaller ones are denormal, which CPUs are slow at.
        field = _mixed(field, axis, weights / weights.norm(dim=0))
    return field


@lru_cache(64)
def _distances(size: int) -> Array:
    index = np.arange(size, dtype=np.float32)
    return np.asarray(np.abs(index[:, None] - index))


@lru_cache(64)
def _resizing(old: int, new: int) -> Array:
    apart = np.abs(np.arange(old)[:, None] + 0.5 - (np.arange(new) + 0.5) * old / new)
    weights = ((1 + max(old / new, 1)) / 2 - apart).clip(0, 1)
    return np.asarray(weights / weights.sum(0), np.float32)


def _mixed(volume: Tensor, axis: int, weights: Tensor) -> Tensor:
    """Each line along an axis times a matrix, (old place, new place). It has no gradient.

    No axis is moved, since that takes a copy.
    """
    lines = volume.reshape(math.prod(volume.shape[:axis]), len(weights), -1)
    mixed = lines.new_empty(len(lines), weights.shape[1], lines.shape[2])
    for old, new in _blocks(weights) if volume.is_cpu and mixed.numel() > _WORTH_BLOCKS else [(slice(None),) * 2]:
        if axis == 3:
            torch.mm(lines[:, old, 0], weights[old, new], out=mixed[:, new, 0])
        else:
            torch.bmm(weights[old, new].T.expand(len(lines), -1, -1), lines[:, old], out=mixed[:, new])
    return mixed.view(*volume.shape[:axis], -1, *volume.shape[axis + 1 :])


def _blocks(weights: Tensor) -> Iterator[tuple[slice, slice]]:
    """The rows and columns that hold all of a matrix but its zeros. A blur's is a narrow band."""
    for start in range(0, weights.shape[1], _BLOCK):
        rows = np.flatnonzero(weights.numpy()[:, start : start + _BLOCK].any(1))
        yield slice(rows[0], rows[-1] + 1), slice(start, start + _BLOCK)


def _grid_voxels(affine: Array, shape: Sequence[int], target_affine: Array, device: torch.device) -> Tensor:
    return grid_points(shape, np.linalg.inv(affine) @ target_affine, device).movedim(-1, 0).flatten(1)
