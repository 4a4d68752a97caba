"""Judging whether a scan's values are still in proportion to activity. If not, every SUVR is wrong and looks right."""

from collections.abc import Iterator

import numpy as np

from amyfp.core.findings import Finding, Findings, Severity, doubt, note
from amyfp.core.grids import Box, binned, binning_factors, factors_between
from amyfp.core.image import Array, Image

_DOUBTFUL_ZERO, _WRONG_ZERO = 0.05, 0.15
"""Shares of the brain's uptake. Each hundredth moves a scan of 100 CL by about 1 CL."""
_DOUBTFUL_FLOOR = 0.01
_BLOCK_MM = 15.0
"""Large enough to quieten the air's noise, and small enough to fit into the corners of a tight crop."""
_AIR_SHARE = 0.1
_LEAST_VIEW_ML = 2000.0
"""A smaller image is not of a person's whole brain, and may hold no block of air."""
_MORE_THAN_A_HEAD_ML, _FLAT = 4500.0, 0.01
_LEAST_FLOOR, _HEAP_WIDTH, _LEAST_HEAP_ML, _HEAP = 0.1, 0.04, 500.0, 3.0
_HALF_A_HEAD_MM, _ABOVE_THE_SHOULDERS_MM, _SAMPLE_MM = 110.0, 150.0, 4.0
_DIM, _LEAST_TAIL = 0.06, 2.0
"""In a typical simulated scan, ten times as much is under this share of the brain's uptake as in the next such band."""
_DIM_STEPS, _EMPTY_SHARE = 12, 1 / 3
_MASK_EDGE_ML = 110.0
"""Resampling the edge of a brain's mask leaves less than this in those two bands."""
_MOST_SATURATED_ML, _PEAK_ML, _PLATEAU = 10.0, 2.0, 0.005
"""The brightest 10 mL of a simulated scan span over 2% of their value, even when it is smoothed."""
_STEEP_TAIL, _MOST_LOST_ML = 0.035, 1.5
"""Under a plateau that was cut, uptake goes on falling by over this share, and under one that was squeezed by less. The
uptake that was lost, as a volume at the plateau's value, is then at most about 0.6% of the cortex VOI's."""
_TAIL_ML, _LEAST_TAIL_RATIO = (4.0, 30.0, 230.0), 0.18
"""Uptake falls between the first two of these brightest volumes by a share of its fall between the last two. That is
0.13 in a flat histogram, 0.26 round one smooth peak, and more where there are several peaks, or noise."""


def judge_intensities(scan: Image, coarse: Image, centre_mm: Array, level: float) -> Findings:
    """`coarse` is the scan's overview. `centre_mm` and `level` are its brain's place and typical uptake."""
    steps = factors_between(scan.spacing_mm, _SAMPLE_MM)
    head, voxel_ml = _around(scan, centre_mm)[:: steps[0], :: steps[1], :: steps[2]], scan.voxel_ml * steps.prod()
    head = np.sort(head.ravel("K") / np.float32(level))
    head = head[np.isfinite(head)]
    zero = [*_zero(coarse, level)] or [*_flat_air(coarse, centre_mm, level)] or [*_raised_floor(head, voxel_ml)]
    zero = zero or [*_cut_at_zero(head, voxel_ml, _around(coarse, centre_mm) / level)]
    return (*zero, *_saturation(head, voxel_ml))


def _around(image: Image, centre_mm: Array) -> Array:
    return Box.about(image, centre_mm, _HALF_A_HEAD_MM).of(image).data


def _zero(coarse: Image, level: float) -> Iterator[Finding]:
    """Air holds no tracer. Scatter brightens much of it but not all, and noise darkens a few blocks but not many."""
    if coarse.data.size * coarse.voxel_ml < _LEAST_VIEW_ML:
        return
    blocks = binned(coarse, binning_factors(coarse, _BLOCK_MM)).data / level
    air = float(np.clip(0, blocks.min(), max(blocks.min(), np.quantile(blocks, _AIR_SHARE))))
    # Air that is all one value was once exactly zero.
    is_floor = np.mean(blocks == blocks.min()) > _AIR_SHARE
    if abs(air) > (_DOUBTFUL_FLOOR if is_floor else _DOUBTFUL_ZERO):
        yield _shifted(air, "failed" if abs(air) > _WRONG_ZERO else "review")


def _flat_air(coarse: Image, centre_mm: Array, level: float) -> Iterator[Finding]:
    """Resampling fills a shifted scan's corners with zero or NaN. The air between them and the head is still flat.

    So may a torso be, which is therefore left out.
    """
    near = Box.about(coarse, centre_mm, _ABOVE_THE_SHOULDERS_MM).of(coarse)
    factors = binning_factors(near, _BLOCK_MM)
    filled = binned(near.with_data((near.data == 0).astype(np.float32)), factors)
    whole = binned(near, factors).data[filled.data == 0] / level
    if len(whole) * filled.voxel_ml > _MORE_THAN_A_HEAD_ML:
        darker, dark = np.quantile(whole, (_AIR_SHARE / 2, _AIR_SHARE))
        if darker > _WRONG_ZERO and dark - darker < _FLAT:
            yield _shifted(float(darker), "review")


def _raised_floor(head: Array, voxel_ml: float) -> Iterator[Finding]:
    """A shift that spared the zeros leaves the rest of the air in a heap. A threshold leaves none. `head` is sorted."""
    positive = head[head > 0]
    if positive.size and positive[0] > _LEAST_FLOOR:
        heap_ml, next_ml = np.diff(np.searchsorted(positive, positive[0] + _HEAP_WIDTH * np.arange(3))) * voxel_ml
        # Coarse rounding makes heaps too, with nothing between them.
        if next_ml and heap_ml > max(_LEAST_HEAP_ML, _HEAP * next_ml):
            yield _shifted(float(positive[0]), "review")


def _shifted(air: float, severity: Severity) -> Finding:
    cause = f"The darkest part of the image reads {air:.0%} of the brain's uptake, where air should read zero."
    advice = "If the scan was z-scored or shifted, its ratios are wrong: use it as it was reconstructed."
    return Finding("intensities_shifted", severity, cause, advice, air)


def _cut_at_zero(head: Array, voxel_ml: float, coarse: Array) -> Iterator[Finding]:
    """A scanner's blur fades into the air, and a mask jumps to zero. A lowered scan runs straight into it."""
    steps_ml = np.histogram(head[head > 0], _DIM_STEPS, (0, 2 * _DIM))[0] * voxel_ml
    tail_ml, slope_ml = steps_ml.reshape(2, -1).sum(1)
    jumps = steps_ml.sum() < _MASK_EDGE_ML or steps_ml[0] < steps_ml.mean() / 2
    if jumps or tail_ml > _LEAST_TAIL * slope_ml:
        return
    from skimage.morphology import dilation

    # Noisy air that was cut at zero fills both bands too, but is seldom zero for a whole block.
    body = dilation(coarse > 2 * _DIM)
    beside = coarse[dilation(body) & ~body]
    if np.count_nonzero(beside == 0) > _EMPTY_SHARE * beside.size:
        yield doubt(
            "background_subtracted",
            "The head's edge runs straight down to zero, without a scanner's blur.",
            "If a background was subtracted, the scan's ratios are wrong: use it as it was reconstructed.",
        )


def _saturation(head: Array, voxel_ml: float) -> Iterator[Finding]:
    """Clipping leaves a plateau, which resampling only roughens. A bladder or a liver may be clipped without harm.

    `head` is sorted.
    """
    if head.size * voxel_ml <= _TAIL_ML[-1]:
        return
    peak, *tail = (head[-1 - int(volume_ml / voxel_ml)] for volume_ml in (_PEAK_ML, *_TAIL_ML))
    saturated_ml = np.count_nonzero(head >= peak * (1 - _PLATEAU)) * voxel_ml
    # In a tail that falls exponentially, what was cut off is on average as far above the plateau as this is below.
    fall = 1 - head[-min(head.size, 1 + int(np.e * saturated_ml / voxel_ml))] / peak if peak > 0 else 0
    if saturated_ml > _MOST_SATURATED_ML and _STEEP_TAIL < fall < _MOST_LOST_ML / saturated_ml:
        cause = f"The brightest {saturated_ml:.0f} mL of the head were cut off, which hardly changes a large region."
        yield note("intensities_clipped", cause)
    elif saturated_ml > _MOST_SATURATED_ML:
        yield doubt(
            "intensities_clipped",
            f"The brightest {saturated_ml:.0f} mL of the head have one value, so brighter uptake was cut off "
            "or squeezed together.",
            "Use the scan as it was reconstructed.",
        )
    elif tail[0] - tail[1] < _LEAST_TAIL_RATIO * (tail[1] - tail[2]):
        yield doubt(
            "intensities_flattened",
            "The head's brightest values end abruptly, as when a histogram is equalised or squeezed into a range.",
            "Use the scan as it was reconstructed.",
        )
