"""Finding the head by intensity alone: it is the top of the body, whatever the origin, units and field of view.

This is right to about a centimetre, which training's augmentation covers. Prediction goes on from here by anatomy.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage import measure

from amyfp.core.errors import ScanError
from amyfp.core.grids import Box, binned_finite, binning_factors
from amyfp.core.image import Array, Image, corner_indices, transform
from amyfp.schemas.recipes import LEVEL_PERCENTILES

_SEARCH_SPACING_MM = 5.0
_SMOOTHING_MM = 8.0
_HEAD_HEIGHT_MM = 156.0
"""From the scalp's top to under the cerebellum."""
_VAULT_HEIGHT_MM = 100.0
"""The part above the face, which is centred on the brain."""
_CORE_RADIUS_MM = 60.0
_HEAD_SIZED_ML = 700.0
_BODY_SCAN_MM, _BRIGHT_ORGANS_ML = 300.0, 5000.0
"""A scan this long can hold the liver and the gut, which together outshine and outweigh the head."""


@dataclass(frozen=True)
class Head:
    centre_mm: Array
    extent_mm: Array


def overview(image: Image) -> Image:
    """A coarse, finite copy to search in."""
    return binned_finite(image, binning_factors(image, _SEARCH_SPACING_MM))


def find_head(coarse: Image, skipped_mm: float = 0) -> Head:
    """The head, if it is the top of the body, or else begins `skipped_mm` lower, as under raised arms."""
    points = transform(coarse.affine, np.argwhere(_topmost_body(coarse)))
    points = points[points[:, 2] <= max(points[:, 2].max() - skipped_mm, points[:, 2].min())]
    top = points[:, 2].max()
    head, vault = (points[points[:, 2] > top - height] for height in (_HEAD_HEIGHT_MM, _VAULT_HEIGHT_MM))
    centre = np.append(vault[:, :2].mean(0), (top + head[:, 2].min()) / 2)
    return Head(centre, np.append(np.ptp(vault[:, :2], axis=0), np.ptp(head[:, 2])) + coarse.spacing_mm.mean())


def head_level(coarse: Image, centre_mm: Array, percentile: float = LEVEL_PERCENTILES[0]) -> float:
    """The typical uptake near the centre, unmoved by what is brighter than this percentile."""
    return capped_mean(core_values(coarse, centre_mm), percentile)


def capped_mean(values: Array, percentile: float) -> float:
    return float(np.minimum(values, np.percentile(values, percentile)).mean(dtype=np.float64))


def core_values(coarse: Image, centre_mm: Array) -> Array:
    """The positive ones in the middle of the head."""
    near = Box.about(coarse, centre_mm, 2 * _CORE_RADIUS_MM).of(coarse)
    coarse = near if (near.data > 0).any() else coarse
    present = coarse.data > 0
    distance_mm = np.linalg.norm(transform(coarse.affine, np.argwhere(present)) - centre_mm, axis=1)
    return np.asarray(coarse.data[present][distance_mm <= max(_CORE_RADIUS_MM, 2 * distance_mm.min())])


def _topmost_body(coarse: Image) -> Array:
    positive = coarse.data[coarse.data > 0]
    if positive.size == 0:
        raise ScanError("image_empty", "The image is empty: no voxel has a value above zero.", "Export the scan again.")
    ceiling = np.percentile(positive, 98)
    if np.ptp(transform(coarse.affine, corner_indices(coarse.shape))[:, 2]) > _BODY_SCAN_MM:
        share = min(0.5, _BRIGHT_ORGANS_ML / (coarse.data.size * coarse.voxel_ml))
        noise, bulk = np.quantile(coarse.data, (share, 1 - share))
        if bulk > -2 * noise:  # Or else there is no body, and that bulk is the air's noise.
            ceiling = np.clip(bulk, 0.1 * ceiling, ceiling)
    clipped = coarse.data.clip(0, ceiling)
    threshold = 0.35 * np.median(clipped[clipped >= min(clipped.mean(), clipped.max())])
    # Smoothing the mask, not the values, removes markers and headrests however bright they are.
    solid = ndimage.gaussian_filter((clipped > threshold).astype(np.float32), _SMOOTHING_MM / coarse.spacing_mm)
    parts = measure.label(solid >= 0.5 * solid.max(), connectivity=1)
    volumes_ml = np.bincount(parts.ravel())[1:] * coarse.voxel_ml
    candidates = 1 + np.flatnonzero(volumes_ml >= min(_HEAD_SIZED_ML, volumes_ml.max()))
    topmost = max(candidates, key=lambda part: transform(coarse.affine, np.argwhere(parts == part))[:, 2].max())
    return np.asarray(parts == topmost)
