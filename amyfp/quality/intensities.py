"""Judging whether a scan's values are still in proportion to activity. If not, every SUVR is wrong and looks right."""

from collections.abc import Iterator

import numpy as np

from amyfp.core.image import Array, Image, transform
from amyfp.preprocessing.binning import binned, binning_factors
from amyfp.quality.verdict import Verdict, doubt, failure

_DOUBTFUL_ZERO, _WRONG_ZERO = 0.05, 0.15
"""Shares of the brain's uptake. Each hundredth moves a scan of 100 CL by about 1 CL."""
_DOUBTFUL_FLOOR = 0.01
_BLOCK_MM = 15.0
"""Large enough to quieten the air's noise, and small enough to fit into the corners of a tight crop."""
_AIR_SHARE = 0.1
_LEAST_VIEW_ML = 2000.0
"""A smaller image is not of a person's whole brain, and may hold no block of air."""
_MORE_THAN_A_HEAD_ML, _FLAT = 4500.0, 0.01
_MOST_SATURATED_ML, _BRAIN_RADIUS_MM = 10.0, 90.0


def judge_intensities(scan: Image, coarse: Image, centre_mm: Array, level: float) -> Verdict:
    """`coarse` is the scan's overview. `centre_mm` and `level` are its brain's place and typical uptake."""
    return sum([*_zero(coarse, level), *_saturation(scan, centre_mm)], Verdict())


def _zero(coarse: Image, level: float) -> Iterator[Verdict]:
    """Air holds no tracer. Scatter brightens much of it but not all, and noise darkens a few blocks but not many."""
    if coarse.data.size * coarse.voxel_ml < _LEAST_VIEW_ML:
        return
    factors = binning_factors(coarse, _BLOCK_MM)
    blocks = binned(coarse, factors).data / level
    air = float(np.clip(0, blocks.min(), max(blocks.min(), np.quantile(blocks, _AIR_SHARE))))
    # Air that is all one value was once exactly zero.
    is_floor = np.mean(blocks == blocks.min()) > _AIR_SHARE
    if abs(air) > (_DOUBTFUL_FLOOR if is_floor else _DOUBTFUL_ZERO):
        yield (failure if abs(air) > _WRONG_ZERO else doubt)(_shifted(air))
        return
    # Resampling fills a shifted scan's corners with zero or NaN. The air between them and the head is still flat.
    filled = binned(coarse.with_data((coarse.data == 0).astype(np.float32)), factors)
    whole = blocks[filled.data == 0]
    if len(whole) * filled.voxel_ml > _MORE_THAN_A_HEAD_ML:
        darker, dark = np.quantile(whole, (_AIR_SHARE / 2, _AIR_SHARE))
        if darker > _WRONG_ZERO and dark - darker < _FLAT:
            yield doubt(_shifted(darker))


def _shifted(air: float) -> str:
    return (
        f"The darkest part of the image reads {air:.0%} of the brain's uptake, where air should read zero. If the scan "
        "was z-scored or shifted, its ratios are wrong: use it as it was reconstructed."
    )


def _saturation(scan: Image, centre_mm: Array) -> Iterator[Verdict]:
    """A bladder or a liver may be clipped without harm."""
    brightest_mm = transform(scan.affine, np.argwhere(scan.data == np.nanmax(scan.data)))
    saturated_ml = np.count_nonzero(np.linalg.norm(brightest_mm - centre_mm, axis=1) < _BRAIN_RADIUS_MM) * scan.voxel_ml
    if saturated_ml > _MOST_SATURATED_ML:
        yield doubt(
            f"{saturated_ml:.0f} mL of the head has the image's greatest value, so brighter uptake was cut off. Use "
            "the scan as it was reconstructed."
        )
