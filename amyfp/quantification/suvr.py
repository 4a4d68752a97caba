"""Uptake ratios, always on the scan's own voxels. A voxel without a value is left out of every mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI
from amyfp.core.image import Array, Image
from amyfp.schemas.dataset import MAX_LABEL_VALUE
from amyfp.schemas.metric import CENTILOID, MEAN_CORTICAL, Metric, Pool

CORTICAL_COMPOSITES = MEAN_CORTICAL.target.regions
CEREBELLAR_GREY, CEREBRAL_WHITE = "cerebellar_grey_matter", "cerebral_white_matter"
VOI_VALUES = {CENTILOID.target.regions[0]: TARGET_VOI, CENTILOID.reference.regions[0]: REFERENCE_VOI}
"""The standard VOIs' names, with their values in a map."""
REPEATABILITY = 0.0194
"""QIBA's within-person coefficient of variation of an amyloid SUVR, on one scanner (Smith 2023, PMC9902844)."""
NORMAL_95 = 1.96


@dataclass(frozen=True)
class RegionUptake:
    volume_ml: float
    mean: float | None


def weighted_mean(values: Array, weights: Array) -> float | None:
    chosen = (weights > 0) & np.isfinite(values)
    return float(np.average(values[chosen].astype(np.float64), weights=weights[chosen])) if chosen.any() else None


def ratio(target: float | None, reference: float | None) -> float | None:
    return target / reference if target is not None and reference is not None and reference > 0 else None


def voi_suvr(values: Array, target: Array, reference: Array) -> float | None:
    """The mean in `target` over the mean in `reference`. Each is a mask, or a weight for every voxel."""
    return ratio(weighted_mean(values, target), weighted_mean(values, reference))


@dataclass(frozen=True)
class LabelSums:
    """For each label value, its number of voxels and their sum."""

    counts: Array
    sums: Array
    voxel_ml: float

    def uptake(self, regions: Mapping[str, tuple[int, ...]]) -> dict[str, RegionUptake]:
        """Each region's volume and mean. A region of several labels pools their voxels."""
        return {
            name: RegionUptake(count * self.voxel_ml, float(self.sums[list(values)].sum()) / count if count else None)
            for name, values in regions.items()
            for count in [int(self.counts[list(values)].sum())]
        }


def label_sums(scan: Image, labels: Array) -> LabelSums:
    # Picking voxels in the order of their memory is several times as fast.
    data, labels = (scan.data.T, labels.T) if labels.strides[0] < labels.strides[-1] else (scan.data, labels)
    chosen = (labels > 0) & np.isfinite(data)
    values, size = labels[chosen], MAX_LABEL_VALUE + 1
    return LabelSums(np.bincount(values, minlength=size), np.bincount(values, data[chosen], size), scan.voxel_ml)


def region_uptake(scan: Image, labels: Array, regions: Mapping[str, tuple[int, ...]]) -> dict[str, RegionUptake]:
    return label_sums(scan, labels).uptake(regions)


def metric_suvr(metric: Metric, uptake: Mapping[str, RegionUptake]) -> float | None:
    return ratio(_pooled_mean(metric.target, uptake), _pooled_mean(metric.reference, uptake))


def _pooled_mean(pool: Pool, uptake: Mapping[str, RegionUptake]) -> float | None:
    """None if any of its regions was not found, since the rest would be another measure."""
    regions = [uptake.get(name, RegionUptake(0, None)) for name in pool.regions]
    means = [region.mean for region in regions if region.mean is not None]
    if len(means) < len(regions):
        return None
    if len(means) == 1:
        return means[0]
    return fmean(means, [region.volume_ml for region in regions] if pool.pooling == "volume" else None)


def asymmetry_percent(left: float | None, right: float | None) -> float | None:
    return None if left is None or right is None else ratio(200 * (left - right), left + right)
