"""A case as a U-Net is shown it, and its truths on the same grid.

Truths are kept in the network's cells, as (x, y, z, voxel).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from amyfp.atlas.labels import UNKNOWN, LabelScheme
from amyfp.core.image import Array, affine_from, block_affine
from amyfp.datasets.preprocessed import PreparedCase
from amyfp.networks.encoder import space_to_depth
from amyfp.networks.heads import LOSS_CELL_VOXELS
from amyfp.preprocessing.resampling import grid_points
from amyfp.training.spoiling import Spoilt


@dataclass(frozen=True)
class Shown:
    case: PreparedCase
    scheme: LabelScheme
    image: Tensor
    unmasked: Tensor
    """The image with what a mask has taken away, since the true SUVR is that of the whole head."""
    stride: tuple[int, int, int]
    affine: Array
    """From the image to the case's world."""
    in_field: Array
    """From the image to the network's field."""
    mirrored: bool = False
    smoothing_fwhm_mm: float = 0
    spoilt: Spoilt | None = None

    @property
    def cells(self) -> tuple[int, ...]:
        return tuple(np.floor_divide(self.image.shape, self.stride).tolist())

    @cached_property
    def uptake(self) -> Tensor:
        return self.in_cells(self.image)

    @cached_property
    def classes(self) -> Tensor:
        return self.looked_up(self.scheme.encode()[0])

    @cached_property
    def vois(self) -> Tensor:
        return self.truth(self.case.vois)

    def in_cells(self, volume: Tensor) -> Tensor:
        return space_to_depth(volume[None], self.stride)[0]

    def cell_points(self, affine: Array) -> Tensor:
        """The cells' middles, by one of the two affines."""
        return grid_points(self.cells, affine @ block_affine(self.stride))

    def truth(self, values: Array | None, unknown: int = UNKNOWN) -> Tensor:
        """A map on the case's grid."""
        if values is None:
            return torch.full_like(self.uptake, unknown, dtype=torch.uint8 if unknown > 0 else torch.int16)
        values = values.copy()
        # Beyond the scan there is background where its edge is background, and who knows what elsewhere.
        for axis in range(3):
            for face in (np.moveaxis(values, axis, 0)[end] for end in (0, -1)):
                face[face != 0] = unknown
        return torch.from_numpy(values).flatten().index_select(0, self._nearest).view(self.uptake.shape)

    def looked_up(self, table: Array) -> Tensor:
        """The labels, through a table whose last entry is for those that are not known."""
        return torch.from_numpy(table.take(self._labels))

    def some_cells(self, rng: np.random.Generator) -> Tensor:
        """Flat indices, mostly in the head. The odds depend on the image alone, so they bias no class."""
        odds = self.uptake.mean(-1).flatten().clamp(0.25, 0.7).square()
        race = torch.from_numpy(rng.standard_exponential(len(odds), np.float32)) / odds
        count = min(len(odds), LOSS_CELL_VOXELS // math.prod(self.stride))
        return race.topk(count, largest=False, sorted=False).indices

    @cached_property
    def _labels(self) -> Array:
        return self.truth(self.case.labels, -1).long().numpy()

    @cached_property
    def _nearest(self) -> Tensor:
        """For each voxel of each cell, the flat index of the case's voxel that is nearest to it."""
        to_case = np.linalg.inv(self.case.head.affine) @ self.affine
        corners = grid_points(self.cells, to_case @ affine_from(np.diag(self.stride)))
        within = grid_points(self.stride, affine_from(to_case[:3, :3])).flatten(0, 2)
        index = torch.zeros(*self.cells, len(within), dtype=torch.int32)
        for axis, size in enumerate(self.case.head.shape):
            index.mul_(size).add_((corners[..., axis, None] + within[:, axis]).round_().clamp_(0, size - 1).int())
        return index.flatten()
