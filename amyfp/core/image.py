"""The one image type: a 3D array and an affine.

The affine takes voxel indices to RAS millimetres: x to the subject's right, y to the front, z to the top. Arrays keep
the axis order of their file, so an image made by `Image.with_data` lies on its source's own grid.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

GRID_TOLERANCE_VOXELS = 0.05


@dataclass(frozen=True, eq=False)
class Image:
    data: Array
    affine: Array

    @property
    def shape(self) -> tuple[int, int, int]:
        x, y, z = self.data.shape
        return x, y, z

    @property
    def spacing_mm(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def with_data(self, data: Array) -> "Image":
        return Image(data, self.affine)

    def on_grid_of(self, other: "Image") -> bool:
        if self.shape != other.shape:
            return False
        corners = corner_indices(self.shape)
        moved = transform(np.linalg.inv(other.affine) @ self.affine, corners)
        return bool(np.abs(moved - corners).max() <= GRID_TOLERANCE_VOXELS)

    def cropped(self, start: ArrayLike, stop: ArrayLike) -> "Image":
        """The voxels from `start` up to `stop`, as far as the image has them, in the same place in the world."""
        first, last = (np.clip(index, 0, self.shape).astype(int) for index in (np.asarray(start), np.asarray(stop)))
        box = tuple(slice(a, b) for a, b in zip(first, last, strict=True))
        return Image(self.data[box], self.affine @ affine_from(np.eye(3), first))


def affine_from(matrix: ArrayLike, offset: ArrayLike = (0, 0, 0)) -> Array:
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = matrix, offset
    return affine


def block_affine(factors: ArrayLike) -> Array:
    """From the index of a block of so many voxels along each axis to the voxel index of its middle."""
    sizes = np.broadcast_to(np.asarray(factors), 3)
    return affine_from(np.diag(sizes), (sizes - 1) / 2)


def centred_affine(shape: ArrayLike, spacing_mm: ArrayLike) -> Array:
    """The affine of an upright grid whose middle is the origin."""
    spacing = np.broadcast_to(spacing_mm, 3)
    return affine_from(np.diag(spacing), -(np.asarray(shape) - 1) / 2 * spacing)


def transform(affine: Array, points: ArrayLike) -> Array:
    """Apply an affine to points whose last axis is x, y, z."""
    return np.asarray(np.asarray(points) @ affine[:3, :3].T + affine[:3, 3])


def corner_indices(shape: ArrayLike) -> Array:
    """The indices of a grid's eight corner voxels."""
    return np.asarray(np.indices((2, 2, 2)).reshape(3, 8).T * (np.asarray(shape) - 1))
