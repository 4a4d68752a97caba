"""Whether a scan has enough counts, from how grainy it is. This needs neither its unit nor where the brain lies.

Counting noise of s in each 8 mm cube leaves about s / 10 in an SUVR, whose VOIs hold some 200 and 350 such cubes. So at
the limit for review, counting alone takes most of the 1.94% by which QIBA lets a repeated scan vary. Heavy smoothing
hides the grain and leaves that error, so such a scan is left to the checks of the anatomy.
"""

import itertools

import numpy as np

from amyfp.core.errors import ScanError
from amyfp.core.findings import Findings, doubt
from amyfp.core.grids import binned_finite, binning_factors
from amyfp.core.image import Image

NOISY = 0.15
TOO_NOISY = 0.3
"""From here on the U-Net loses the brain in simulated scans, and would give that as the cause."""

_BLOCK_MM = 8.0
_BRAIN_ML = 1000.0
_LEAST_CELLS = 100
_LEAST_EVENNESS = 0.25
_SD_PER_MEDIAN = 1.4826


def judge_counts(name: str, image: Image) -> Findings:
    """Raises a `ScanError` where no value can be had."""
    noise = block_noise(image)
    if noise is None or noise < NOISY:
        return ()
    cause = f"{name} has too few counts: the brain's uptake varies by {noise:.0%} from noise alone, in 8 mm cubes."
    advice = "Sum or reconstruct all of the window's frames. If that is all, the dose was too low: scan again."
    if noise >= TOO_NOISY:
        raise ScanError("too_few_counts", cause, advice)
    return (doubt("too_few_counts", cause, advice, noise),)


def block_noise(image: Image) -> float | None:
    """The relative standard deviation of an 8 mm cube's mean, in the brightest litre. None if no head could fill it.

    A cell of 2 x 2 x 2 cubes is added up with alternating signs, which cancels slopes and flat edges but not noise.
    """
    blocks = binned_finite(image, binning_factors(image, _BLOCK_MM))
    (x, y, z), corners = blocks.shape, list(itertools.product((0, 1), repeat=3))
    cells = np.stack([blocks.data[i : x - 1 + i, j : y - 1 + j, k : z - 1 + k].ravel() for i, j, k in corners])
    means = cells.mean(axis=0, dtype=float)
    darker = max(means.size - round(_BRAIN_ML / blocks.voxel_ml), 0)
    brightest = np.argpartition(means, min(darker, means.size - 1))[darker:]
    brightest = brightest[means[brightest] > 0]
    cells, means = cells[:, brightest], means[brightest]
    if means.size < _LEAST_CELLS or np.median(means) < _LEAST_EVENNESS * np.percentile(means, 95):
        return None
    signs = np.array([(-1) ** sum(corner) for corner in corners]) / np.sqrt(len(corners))
    spread = _SD_PER_MEDIAN * np.median(np.abs(signs @ cells) / means)
    return float(spread * np.sqrt(1000 * blocks.voxel_ml / _BLOCK_MM**3))
