"""Faults that show in a volume's voxels without knowing where the brain is."""

import numpy as np

from amyfp.core.errors import ScanError
from amyfp.core.grids import slabs
from amyfp.core.image import Array, Image
from amyfp.scans.counts import judge_counts

_MIN_SLICES = 3
# An empty plane is a lost one if the planes on both sides of the gap have this share of the fullest plane's voxels.
_FULL_PLANE = 0.25
_LABEL_MAP_FLATNESS = 0.8


def checked(name: str, image: Image) -> Image:
    """The image with NaN for infinities, if it is a volume with signal and no lost slices."""
    if min(image.shape) < _MIN_SLICES:
        size = " x ".join(map(str, image.shape))
        raise ScanError(
            "single_slice", f"{name} has {size} voxels, which is a slice and not a volume.", "Export the whole scan."
        )
    parts = slabs(image.shape, int(np.argmax(np.abs(image.data.strides))))
    if any(np.isinf(image.data[part]).any() for part in parts):
        image = image.with_data(np.where(np.isinf(image.data), np.float32(np.nan), image.data))
    shadow, along_z = np.zeros(image.shape[:2], np.int32, "F"), np.zeros(image.shape[2], np.int32)
    for part in parts:
        signal = image.data[part] > 0
        shadow[part[:2]] += signal.sum(2, dtype=np.int32)
        along_z[part[2]] += signal.sum((0, 1), dtype=np.int32)
    if not along_z.any():
        raise ScanError(
            "image_empty", f"{name} is empty, or has an empty frame: no voxel is above zero.", "Export it again."
        )
    if any(map(_has_gap, (shadow.sum(1), shadow.sum(0), along_z))):
        judge_counts(name, image)  # With very few, a plane can be empty by chance.
        raise ScanError(
            "slices_missing", f"{name} has missing slices: there are empty planes within the scan.", "Export it again."
        )
    return image


def looks_like_labels(image: Image) -> bool:
    """Whole numbers in flat patches. A scan can be stored as whole numbers, but its neighbouring voxels differ."""
    plane = image.data[:, :, np.argmax(np.count_nonzero(image.data[::4, ::4] > 0, axis=(0, 1)))]
    inside = plane[1:] > 0
    values, neighbours = plane[1:][inside], plane[:-1][inside]
    if not values.size or (values != np.rint(values)).any():
        return False
    return bool((values == neighbours).mean() > _LABEL_MAP_FLATNESS)


def _has_gap(counts: Array) -> bool:
    filled = np.flatnonzero(counts)
    beside = np.minimum(counts[filled[:-1]], counts[filled[1:]])
    return bool(((np.diff(filled) > 1) & (beside >= _FULL_PLANE * counts.max())).any())
