"""Voxels that the scanner did not measure. Every mean leaves them out, a reference's as well as a prediction's."""

from functools import reduce

import numpy as np

from amyfp.core.image import Array, Image


def without_unmeasured(scan: Image) -> Image:
    return scan.with_data(np.where(_unmeasured(scan.data), np.nan, scan.data))


def _unmeasured(values: Array) -> Array:
    """NaN, and the zeros that resampling and masking fill with. A lone zero is a noisy voxel, and counts."""
    zero, filled = values == 0, ~np.isfinite(values)
    for plane in ((0, 1), (0, 2), (1, 2)) if zero.any() else ():
        # An opening with a square of 3 voxels, by shifted views, which is ten times faster than scipy's.
        whole, spread = np.moveaxis(zero, plane, (0, 1)), np.moveaxis(filled, plane, (0, 1))
        squares = [np.s_[i : i - 2 or None, j : j - 2 or None] for i in range(3) for j in range(3)]
        empty = reduce(np.logical_and, (whole[square] for square in squares))
        for square in squares:
            spread[square] |= empty
    return np.asarray(filled)
