"""Means in regions that are drawn in MNI space. The labels are brought to the scan, whose voxels stay as they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from amyfp.atlas.parcellation import Atlas
from amyfp.atlas.warp import Warp
from amyfp.core.grids import binned, binning_factors
from amyfp.core.image import Array, Image, affine_from, centred_affine, transform
from amyfp.preprocessing.resampling import grid_points, sample
from amyfp.quantification.suvr import RegionUptake
from amyfp.quantification.unmeasured import without_unmeasured

_MIDDLE_MM, _RADII_MM = (0, -18, 6), np.array([96, 116, 104])
"""Of an ellipsoid in MNI space that holds whatever an atlas may label."""
_FINEST_MM = 1.0
"""Smaller voxels are averaged in blocks first, which spares the memory."""
_MOST_IMBALANCE = 0.2
"""Between a region's two sides, as a share of it all. With more, its mirror image is another region."""


@dataclass(frozen=True)
class Parcel:
    uptake: RegionUptake
    """Of the part that was measured."""
    share_in_view: float
    one_sided: bool


@dataclass(frozen=True)
class PlacedVoxels:
    """A scan's voxels about the brain, and as NaN those that a larger field of view would have had there."""

    values: Array
    places_mm: Tensor
    """In MNI space."""
    voxel_ml: float

    @classmethod
    def of(cls, scan: Image, warp: Warp) -> Self:
        scan = binned(scan, binning_factors(scan, _FINEST_MM))
        lattice = grid_points((15,) * 3, centred_affine((15,) * 3, 1 / 7))
        rim_mm = torch.nn.functional.normalize(lattice, dim=-1) * torch.from_numpy(_RADII_MM) + torch.tensor(_MIDDLE_MM)
        rim = transform(np.linalg.inv(scan.affine), warp.backward(rim_mm.float()).reshape(-1, 3).numpy())
        start, stop = np.floor(rim.min(0)).astype(int), np.ceil(rim.max(0)).astype(int) + 1
        part = without_unmeasured(scan.cropped(start, stop)).data
        before = (-start).clip(0)
        values = np.pad(part, np.transpose([before, stop - start - before - part.shape]), constant_values=np.nan)
        return cls(values, warp.over(values.shape, scan.affine @ affine_from(np.eye(3), start)), scan.voxel_ml)

    def parcels(self, atlas: Atlas) -> list[Parcel]:
        """In the order of its labels."""
        volume, size = torch.from_numpy(atlas.numbers.data)[None], len(atlas.labels) + 1
        numbers = sample(volume, atlas.numbers.affine, self.places_mm, "nearest")[0].int().numpy()
        chosen = (numbers > 0) & np.isfinite(self.values)
        whole = np.bincount(numbers[numbers > 0], minlength=size)
        counts, sums = (np.bincount(numbers[chosen], weights, size) for weights in (None, self.values[chosen]))
        sides = np.bincount(numbers[numbers > 0], np.sign(self.places_mm[..., 0].numpy()[numbers > 0]), size)
        return [
            Parcel(
                RegionUptake(count * self.voxel_ml, total / count if count else None),
                count / max(all_voxels, 1),
                abs(imbalance) > _MOST_IMBALANCE * all_voxels,
            )
            for count, total, all_voxels, imbalance in np.transpose([counts, sums, whole, sides])[1:].tolist()
        ]
