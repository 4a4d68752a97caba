"""Judging whether a scan's values are still in proportion to activity. If not, every SUVR is wrong and looks right."""

from collections.abc import Iterator

import numpy as np

from amyfp.core.image import Image
from amyfp.preprocessing.binning import binned, binning_factors
from amyfp.quality.verdict import Verdict, doubt, failure

_DOUBTFUL_ZERO, _WRONG_ZERO = 0.05, 0.15
"""Shares of the brain's uptake. Each hundredth moves a scan of 100 CL by about 1 CL."""
_DOUBTFUL_FLOOR = 0.01
_BLOCK_MM = 15.0
"""Large enough to quieten the air's noise, and small enough to fit into the corners of a tight crop."""
_AIR_SHARE = 0.1
_MOST_SATURATED_ML = 10.0


def judge_intensities(scan: Image, coarse: Image, level: float) -> Verdict:
    """`coarse` is the scan's overview, and `level` its brain's typical uptake."""
    return sum([*_zero(coarse, level), *_saturation(scan)], Verdict())


def _zero(coarse: Image, level: float) -> Iterator[Verdict]:
    """Air holds no tracer. Scatter brightens much of it but not all, and noise darkens a few blocks but not many."""
    blocks = binned(coarse, binning_factors(coarse, _BLOCK_MM)).data / level
    air = float(np.clip(0, blocks.min(), max(blocks.min(), np.quantile(blocks, _AIR_SHARE))))
    # Air that is all one value was once exactly zero.
    is_floor = np.mean(blocks == blocks.min()) > _AIR_SHARE
    if abs(air) > (_DOUBTFUL_FLOOR if is_floor else _DOUBTFUL_ZERO):
        yield (failure if abs(air) > _WRONG_ZERO else doubt)(
            f"The darkest part of the image reads {air:.0%} of the brain's uptake, where air should read zero. If the "
            "scan was z-scored or shifted, its ratios are wrong: use it as it was reconstructed."
        )


def _saturation(scan: Image) -> Iterator[Verdict]:
    saturated_ml = np.count_nonzero(scan.data == np.nanmax(scan.data)) * scan.voxel_ml
    if saturated_ml > _MOST_SATURATED_ML:
        yield doubt(
            f"{saturated_ml:.0f} mL of the image has its greatest value, so brighter uptake was cut off. Use the scan "
            "as it was reconstructed."
        )
