"""A sound scan, with as much of its anatomy as a fault needs. Its axes are near right, front and top."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from amyfp.core.image import Array, affine_from, centred_affine
from amyfp.preprocessing.resampling import blur, grid_points, resized, smooth_noise


@dataclass(frozen=True)
class Scene:
    """Smooth things are worked out on a coarser grid that fills the same box."""

    image: Tensor
    """(x, y, z), with the brain's uptake near 1."""
    size_mm: Array
    brain: Tensor
    """With `cerebellum`: its share of each voxel of the coarse grid."""
    cerebellum: Tensor
    scanner_axis: Array

    @property
    def spacing_mm(self) -> Array:
        return np.asarray(self.size_mm / self.image.shape)

    @property
    def affine(self) -> Array:
        return centred_affine(self.image.shape, self.spacing_mm)

    @cached_property
    def points_mm(self) -> Tensor:
        """Of the coarse grid."""
        shape = self.brain.shape
        return grid_points(shape, centred_affine(shape, self.size_mm / shape))

    @cached_property
    def activity(self) -> Tensor:
        return self.coarse(self.image).clamp(min=0)

    def coarse(self, volume: Tensor) -> Tensor:
        return resized(volume[None], self.brain.shape)[0]

    def fine(self, volume: Tensor) -> Tensor:
        return resized(volume[None], self.image.shape)[0]

    def smoothed(self, volume: Tensor, sigma_mm: float | Array) -> Tensor:
        """On either grid."""
        return blur(volume[None], sigma_mm * np.divide(volume.shape, self.size_mm))[0]

    def unevenness(self, rng: np.random.Generator, knots: int) -> Tensor:
        """A smooth random field on the coarse grid."""
        return smooth_noise(rng, self.brain.shape, knots)[0]

    def heights_mm(self, direction: Array) -> Tensor:
        """Each voxel's distance from the middle along a direction."""
        along = affine_from(np.broadcast_to(direction, (3, 3))) @ self.affine
        return grid_points(self.image.shape, along)[..., 0]

    def somewhere(self, rng: np.random.Generator, weights: Tensor) -> Tensor:
        """A point of the coarse grid, drawn with these odds."""
        total = (weights.flatten() + 1e-9).cumsum(0)
        index = torch.searchsorted(total, total[-1] * rng.random()).clamp(max=len(total) - 1)
        return self.points_mm.flatten(0, 2)[index]

    def blob(self, rng: np.random.Generator, centre_mm: Tensor, radius_mm: float) -> Tensor:
        """A lump of any shape on the coarse grid, from a smooth ellipsoid to a ragged one."""
        stretch = any_rotation(rng) * np.exp(rng.normal(0, 0.25, 3)) / radius_mm
        distance = ((self.points_mm - centre_mm) @ centre_mm.new_tensor(stretch)).norm(dim=-1)
        distance = distance * torch.exp(rng.uniform(0, 0.3) * self.unevenness(rng, int(rng.integers(5, 14))))
        return torch.sigmoid((1 - distance) * radius_mm / rng.uniform(1, 4))


def any_rotation(rng: np.random.Generator) -> Array:
    return np.asarray(np.linalg.qr(rng.normal(size=(3, 3)))[0])


def any_direction(rng: np.random.Generator) -> Array:
    direction = rng.normal(size=3)
    return np.asarray(direction / np.linalg.norm(direction))


def factor_between(rng: np.random.Generator, least: float, most: float) -> float:
    """Even on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def either_sign(rng: np.random.Generator, least: float, most: float) -> float:
    return float(rng.choice((-1, 1)) * rng.uniform(least, most))
