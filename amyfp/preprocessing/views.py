"""What a network sees of a scan.

A scan is cut down to its head and divided by one number, but stays on its own grid. A view then samples it once, at the
network's spacing and in any pose: a random one in training, an upright one in prediction. Nothing else is done to the
intensities, so every ratio in the scan is still there. The pose takes a result back onto the scan's grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from nibabel.orientations import io_orientation
from numpy.typing import ArrayLike
from torch import Tensor

from amyfp.core.grids import Box, binned_finite, binned_labels, binning_factors
from amyfp.core.image import Array, Image, affine_from, corner_indices, transform
from amyfp.preprocessing.resampling import CPU, on_device, resample
from amyfp.schemas.recipes import Recipe

POSE_MARGIN_MM = 32.0
"""Kept around the networks' field, for augmentation to turn and shift into view."""
WHOLE_IMAGE_MM = 1e4
"""The size of a cut that leaves nothing out."""


@dataclass(frozen=True)
class Cut:
    """The part of a scan's grid around the head, and how much it is binned."""

    box: Box
    factors: Array

    @classmethod
    def around(cls, image: Image, pose: Array, size_mm: ArrayLike, spacing_mm: ArrayLike) -> "Cut":
        """The voxels that hold a box of `size_mm`, which `pose` puts into the scan's world."""
        box = Box.over(image, transform(pose, (corner_indices((2, 2, 2)) - 0.5) * np.asarray(size_mm)))
        return cls(box, binning_factors(box.of(image), spacing_mm))

    def of_scan(self, image: Image, level: float) -> Image:
        head = binned_finite(self.box.of(image), self.factors)
        return head.with_data(np.ascontiguousarray(head.data / np.float32(level)))

    def of_labels(self, labels: Image) -> Image:
        return binned_labels(self.box.of(labels), self.factors)


def view(head: Image, shape: tuple[int, int, int], affine: Array, recipe: Recipe, device: torch.device = CPU) -> Tensor:
    """The network's input, (x, y, z), on a grid in the scan's world. It is zero where the scan has nothing."""
    volume = on_device(head.data, device).float().clamp(*recipe.input_range)
    return resample(volume[None], head.affine, shape, affine)[0]


def view_of_others(others: Sequence[Image], shape: Sequence[int], affine: Array, device: torch.device = CPU) -> Tensor:
    """As `view`, of the normalised channels beside the PET: (channel, x, y, z). Most datasets have none."""
    if not others:
        return torch.zeros(0, *shape, device=device)
    return resample(
        on_device(np.stack([each.data for each in others]), device).float(), others[0].affine, shape, affine
    )


def whole_image_affine(image: Image, shape: tuple[int, int, int]) -> Array:
    """A grid of this shape that fills the image's own box, with its axes nearest to right, front and top."""
    matrix = np.zeros((3, 3))
    for voxel_axis, (axis, sign) in enumerate(io_orientation(image.affine).astype(int)):
        matrix[voxel_axis, axis] = sign * image.shape[voxel_axis] / shape[axis]
    offset = (np.array(image.shape) - 1 - matrix @ (np.array(shape) - 1)) / 2
    return np.asarray(image.affine @ affine_from(matrix, offset))


def whole_view(image: Image, shape: tuple[int, int, int], affine: Array, device: torch.device = CPU) -> Tensor:
    """A published network's input: negative values are set to zero, and the rest is scaled from 0 to 1."""
    resized = resample(on_device(image.data, device).float().clamp(min=0)[None], image.affine, shape, affine)[0]
    low, high = resized.aminmax()
    return (resized - low) / (high - low).clamp(min=1e-6)
