"""A smooth way from one world to another: an affine, and a shift that varies from place to place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from amyfp.core.image import Array, affine_from
from amyfp.preprocessing.resampling import grid_points, on_device, sample, upsample

_LATTICE_MM = 4.0


@dataclass(frozen=True)
class Warp:
    """Points are tensors (x, y, z, 3) of millimetres."""

    shift_mm: Tensor
    """(3, x, y, z), added after the affine. Beyond its grid it stays as it is at the edge."""
    grid: Array
    """The affine of that grid, in the first world."""
    affine: Array = field(default_factory=lambda: np.eye(4))

    @classmethod
    def through(cls, places_mm: Tensor, grid: Array, weights: Tensor | None = None) -> Self:
        """The warp that takes a grid's points to these places, (3, x, y, z). Its affine suits the weightiest."""
        points = grid_points(places_mm.shape[1:], grid).flatten(0, 2).double()
        design = torch.cat([points, torch.ones(len(points), 1)], 1)
        weighted = design.T if weights is None else design.T * weights.flatten()
        rows = torch.linalg.solve(weighted @ design, weighted @ places_mm.flatten(1).T.double()).T
        shift_mm = places_mm - (rows @ design.T).float().view(places_mm.shape)
        return cls(shift_mm, grid, affine_from(rows[:, :3].numpy(), rows[:, 3].numpy()))

    @property
    def pose(self) -> Array:
        """The rigid motion nearest to the way back. It agrees with that at the second world's origin."""
        back = np.linalg.inv(self.affine)
        return affine_from(Rotation.align_vectors(back[:3, :3].T, np.eye(3))[0].as_matrix(), back[:3, 3])

    def then(self, affine: Array) -> "Warp":
        """The way on to a third world."""
        shift_mm = _transformed(affine_from(affine[:3, :3]), self.shift_mm.movedim(0, -1)).movedim(-1, 0)
        return Warp(shift_mm, self.grid, affine @ self.affine)

    def forward(self, points: Tensor) -> Tensor:
        return _transformed(self.affine, points) + self._shift_at(points)

    def over(self, shape: Sequence[int], affine: Array) -> Tensor:
        """As `forward`, of every voxel of a fine grid. The warp is smooth, so it is followed on a coarser lattice."""
        steps = np.subtract(shape, 1)
        fewer = np.ceil(steps * np.linalg.norm(affine[:3, :3], axis=0) / _LATTICE_MM).astype(int).clip(1)
        lattice = grid_points((fewer + 1).tolist(), affine @ affine_from(np.diag(steps / fewer)))
        return upsample(self.forward(lattice).movedim(-1, 0), shape).movedim(0, -1)

    def backward(self, places: Tensor, steps: int = 4) -> Tensor:
        """The points that lead to these places, by fixed-point iteration, which a smooth warp allows."""
        back = np.linalg.inv(self.affine)
        points = _transformed(back, places)
        for _ in range(steps):
            points = _transformed(back, places - self._shift_at(points))
        return points

    def _shift_at(self, points: Tensor) -> Tensor:
        return sample(self.shift_mm.to(points.device), self.grid, points, padding="border").movedim(0, -1)


def _transformed(affine: Array, points: Tensor) -> Tensor:
    rows = on_device(affine[:3].astype(np.float32), points.device)
    flat = torch.addmm(rows[:, 3:], rows[:, :3], points.reshape(-1, 3).T)
    return flat.view(3, *points.shape[:-1]).movedim(0, -1)
