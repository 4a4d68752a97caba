"""Images on other grids, in numpy. A pose takes a point of one image's world to the same point in another's.

A fine scan is binned before it is sampled, since sampling alone would keep its noise and lose its counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from amyfp.core.image import Array, Image, block_affine, corner_indices, transform

Outside = float | Literal["edge"]
"""What lies beyond an image: this value, or that of its nearest voxel."""

_SLAB_VOXELS = 2**21


@dataclass(frozen=True)
class Box:
    """The voxels from `start` up to `stop`. It holds at least one."""

    start: Array
    stop: Array

    @classmethod
    def around(cls, mask: Array, margin_voxels: ArrayLike = 0) -> Self:
        """It may reach beyond the mask's grid. That of an empty mask is the first voxel."""
        shadow = np.asarray(mask.any(2))
        held = [np.flatnonzero(line) for line in (shadow.any(1), shadow.any(0), mask.any((0, 1)))]
        start, stop = np.array([(line[0], line[-1] + 1) if line.size else (0, 1) for line in held]).T
        margin = np.ceil(margin_voxels).astype(int)
        return cls(start - margin, stop + margin)

    @classmethod
    def over(cls, image: Image, points_mm: Array) -> Self:
        """The part of the image that holds these points, as far as it reaches."""
        voxels = transform(np.linalg.inv(image.affine), points_mm)
        start = np.floor(voxels.min(0)).clip(0, np.subtract(image.shape, 1)).astype(int)
        return cls(start, (np.ceil(voxels.max(0)) + 1).clip(start + 1, image.shape).astype(int))

    @classmethod
    def about(cls, image: Image, centre_mm: Array, reach_mm: float) -> Self:
        centre, reach = transform(np.linalg.inv(image.affine), centre_mm), reach_mm / image.spacing_mm
        return cls((centre - reach).astype(int), (centre + reach).astype(int))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start.clip(0), self.stop))

    def corners_mm(self, affine: Array) -> Array:
        return transform(affine, self.start + corner_indices(self.stop - self.start))

    def of(self, image: Image) -> Image:
        return image.cropped(self.start, self.stop)


def moved(image: Image, pose: Array) -> Image:
    """The same voxels, in the world that the pose leads to."""
    return Image(image.data, pose @ image.affine)


def resampled(image: Image, onto: Image, outside: Outside = np.nan) -> Image:
    """Whole numbers are labels: the nearest is taken, and 0 outside. Others are interpolated."""
    voxels = np.linalg.inv(image.affine) @ onto.affine
    return onto.with_data(ndimage.affine_transform(image.data, voxels, output_shape=onto.shape, **_how(image, outside)))


def values_at(image: Image, points_mm: Array, outside: Outside = np.nan) -> Array:
    """As `resampled`, at points whose last axis is x, y, z."""
    voxels = np.moveaxis(transform(np.linalg.inv(image.affine), points_mm), -1, 0)
    return np.asarray(ndimage.map_coordinates(image.data, voxels, **_how(image, outside)))


def _how(image: Image, outside: Outside) -> dict[str, Any]:
    if np.issubdtype(image.data.dtype, np.integer):
        return {"order": 0, "mode": "grid-constant"}
    return {"order": 1, "mode": "nearest"} if outside == "edge" else {"order": 1, "cval": outside}


def smoothed(image: Image, sigma_mm: float) -> Image:
    return image.with_data(ndimage.gaussian_filter(image.data, sigma_mm / image.spacing_mm, mode="nearest"))


def slabs(shape: Sequence[int], axis: int, multiple: int = 1) -> list[tuple[slice, ...]]:
    """A volume in parts that stay in the processor's cache. Work on a whole-body scan at once takes twice as long."""
    step = multiple * math.ceil(_SLAB_VOXELS * shape[axis] / max(math.prod(shape), 1) / multiple)
    parts = (slice(start, start + step) for start in range(0, shape[axis], step))
    return [tuple(part if each == axis else slice(None) for each in range(3)) for part in parts]


def binning_factors(image: Image, spacing_mm: ArrayLike) -> Array:
    """For each of the image's axes, the factor that brings it nearest to `spacing_mm`, given as right, front, top."""
    wanted = np.broadcast_to(np.asarray(spacing_mm), 3)[np.abs(image.affine[:3, :3]).argmax(0)]
    return np.asarray(np.minimum(factors_between(image.spacing_mm, wanted), image.shape))


def factors_between(own_mm: Array, wanted_mm: ArrayLike) -> Array:
    return np.asarray(np.floor(np.divide(wanted_mm, own_mm) + 0.3).clip(1).astype(int))


def binned(image: Image, factors: Array) -> Image:
    """The mean of each block."""
    if max(factors) == 1:
        return image
    axes = np.argsort(np.abs(image.data.strides))[::-1]  # Whole planes are added first, which is the fastest.

    def of_slab(data: Array) -> Array:
        for axis in axes:
            if (factor := factors[axis]) > 1:
                data = np.moveaxis(reduce(np.add, _layers(data, axis, factor)) / np.float32(factor), 0, axis)
        return data

    parts = [of_slab(image.data[slab]) for slab in slabs(image.shape, axes[0], factors[axes[0]])]
    return Image(np.concatenate(parts, axes[0]), image.affine @ block_affine(factors))


def finite(image: Image) -> Image:
    """With zero for the voxels that have no value."""
    has_value = np.isfinite(image.data)
    return image if has_value.all() else image.with_data(np.where(has_value, image.data, np.float32(0)))


def binned_finite(image: Image, factors: Array) -> Image:
    """As `binned` of `finite`. Most scans have a value everywhere, which their blocks show sooner."""
    with np.errstate(invalid="ignore"):
        blocks = binned(image, factors)
    return blocks if np.isfinite(blocks.data).all() else binned(finite(image), factors)


def binned_labels(labels: Image, factors: Array) -> Image:
    """The commonest label among the voxels at each block's middle."""
    votes = [labels.data]
    for axis, factor in enumerate(factors):
        middle = slice((factor - 1) // 2, factor // 2 + 1)
        votes = [np.moveaxis(layer, 0, axis) for vote in votes for layer in _layers(vote, axis, factor)[middle]]
    if len(votes) == 1:
        return Image(votes[0], labels.affine @ block_affine(factors))
    stack = np.stack(votes)
    support = np.stack([(stack == vote).sum(0, dtype=np.uint8) for vote in votes])
    # Ties go to the first and the last voxel by turns, or every edge would creep one way.
    odd = np.indices(stack.shape[1:]).sum(0) % 2 == 1
    winner = np.where(odd, support.argmax(0), len(votes) - 1 - support[::-1].argmax(0))
    return Image(np.take_along_axis(stack, winner[None], 0)[0], labels.affine @ block_affine(factors))


def _layers(data: Array, axis: int, factor: int) -> list[Array]:
    """The first, second and further voxel of every whole block, with `axis` in front."""
    whole = data.shape[axis] // factor * factor
    return [np.moveaxis(data, axis, 0)[offset:whole:factor] for offset in range(factor)]
