"""Smoothing a scan to a study's common resolution. Blurs are taken to be Gaussian, so their widths add in squares."""

import math

import numpy as np
from scipy import ndimage, special

from amyfp.core.findings import Findings, doubt, note
from amyfp.core.image import Image
from amyfp.preprocessing.resampling import FWHM_PER_SIGMA
from amyfp.quantification.unmeasured import without_unmeasured

_UNKNOWN = doubt(
    "resolution_unknown",
    "The scan's resolution is not known, so it was not smoothed.",
    "Give it as resolution_mm in cases.csv.",
)


def match_resolution(scan: Image, own_mm: float | None, wanted_mm: float | None) -> tuple[Image, Findings]:
    """The scan itself, unless it is sharper than is wanted."""
    if wanted_mm is None or own_mm == wanted_mm:
        return scan, ()
    if own_mm is None:
        return scan, (_UNKNOWN,)
    if own_mm > wanted_mm:
        cause = f"The scan's resolution is {own_mm:g} mm, which is coarser than {wanted_mm:g}, so it was not smoothed."
        advice = f"For all to match, --resolution must be at least {own_mm:g}."
        return scan, (note("resolution_coarser", cause, advice, own_mm),)
    added_mm = math.sqrt(wanted_mm**2 - own_mm**2)
    cause = f"The scan was smoothed from {own_mm:g} to {wanted_mm:g} mm before it was measured."
    return _blurred(scan, added_mm), (note("resolution_matched", cause, value=round(added_mm, 2)),)


def _blurred(scan: Image, fwhm_mm: float) -> Image:
    """What was not measured stays so, and does not darken its neighbours."""
    measured = np.isfinite(without_unmeasured(scan).data)
    both = np.stack([np.where(measured, scan.data, 0), measured], dtype=np.float32)
    for axis, sigma in enumerate(fwhm_mm / FWHM_PER_SIGMA / scan.spacing_mm, start=1):
        reach = math.ceil(4 * sigma) + 1
        # The discrete Gaussian. A sampled one blurs too little where slices are thicker than it is wide.
        both = ndimage.correlate1d(both, special.ive(np.arange(-reach, reach + 1), sigma**2), axis, mode="constant")
    return scan.with_data(np.divide(both[0], both[1], out=scan.data.astype(np.float32), where=measured))
