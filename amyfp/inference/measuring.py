"""Taking a segmentation back onto the scan's own grid, and measuring there."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from amyfp.atlas.labels import LEFT, REFERENCE_VOI, RIGHT, TARGET_VOI, LabelScheme
from amyfp.core.grids import Box
from amyfp.core.image import Array, Image, corner_indices, transform
from amyfp.inference.islands import without_islands
from amyfp.inference.placement import Placement
from amyfp.inference.segmenter import Segmentation
from amyfp.networks.heads import voi_weights
from amyfp.preprocessing.resampling import FWHM_PER_SIGMA, blur, resample, resample_labels
from amyfp.quantification.suvr import (
    CEREBRAL_WHITE,
    VOI_VALUES,
    RegionUptake,
    label_sums,
    metric_suvr,
    ratio,
    region_uptake,
    weighted_mean,
)
from amyfp.quantification.unmeasured import without_unmeasured
from amyfp.schemas.metric import CENTILOID, MAIN_METRICS, Kind, Metric
from amyfp.schemas.results import METRIC_OF_METHOD

TARGET_VOI_NAME, REFERENCE_VOI_NAME, ERODED_WHITE_MATTER = "cortex_voi", "cerebellum_voi", "eroded_white_matter"

_LEAST_VOI_LOGIT = -2.0
"""Below this a voxel's weight is under 1 in 400, and it is left out."""
_EROSION_FWHM_MM, _EROSION_SHARE = 8.0, 0.7
"""Eroded white matter is where white matter makes up this share of what a scanner of this resolution sees."""

Regions = dict[str, RegionUptake]


@dataclass(frozen=True)
class Measurement:
    labels: Image | None = None
    """With `vois`, the target and the reference that the scan is measured with: on the scan's own grid."""
    vois: Image | None = None
    regions: Regions = field(default_factory=dict)
    """The dataset's, the standard VOIs and eroded white matter where the model finds them, and the masks asked for."""
    left: Regions = field(default_factory=dict)
    right: Regions = field(default_factory=dict)
    spike_effect: float = 0
    """By what share voxels that are brighter or darker than any brain change the SUVRs."""

    def mean(self, region: str) -> float | None:
        return self.regions[region].mean if region in self.regions else None

    def reference(self, *regions: str) -> tuple[str, float] | None:
        """The first of these regions that can be divided by, with its mean."""
        return next(((name, mean) for name in regions if (mean := self.mean(name)) and mean > 0), None)

    @property
    def suvr(self) -> float | None:
        """Of the standard VOIs."""
        return metric_suvr(CENTILOID, self.regions)

    @property
    def suvrs(self) -> dict[str, float | None]:
        """Those that can give the Centiloid, by metric name."""
        return {metric.name: metric_suvr(metric, self.regions) for metric in METRIC_OF_METHOD.values()}


def measured_regions(scheme: LabelScheme, *, with_vois: bool) -> list[str]:
    """The names in a `Measurement` by a model with these labels."""
    vois = (TARGET_VOI_NAME, REFERENCE_VOI_NAME) if with_vois else ()
    return [*vois, *scheme.regions, *([ERODED_WHITE_MATTER] if CEREBRAL_WHITE in scheme.regions else [])]


def measure(
    placement: Placement, found: Segmentation, scheme: LabelScheme, further: Sequence[Segmentation] = ()
) -> Measurement:
    """`further` views have a say in the labels alone, so the Centiloid by the VOIs stays as it was validated."""
    scan = placement.scan
    labels = _labels_on(scan, [found, *further], scheme)
    measured = _measure(scan, labels, found, scheme)
    if (calm := _without_spikes(scan, found)) is None:
        return measured
    effect = _largest_change(MAIN_METRICS["amyloid"], measured.regions, _measure(calm, labels, found, scheme).regions)
    return replace(measured, spike_effect=effect)


def with_masks(
    measured: Measurement, scan: Image, found: Segmentation, names: Collection[str], kind: Kind
) -> Measurement:
    """With those of the named masks that `found` has. If they are a scan's main measures, they replace the VOIs."""
    masks = {name: logits for name, logits in found.mask_logits.items() if name in names}
    main = [metric for metric in MAIN_METRICS[kind] if metric.regions <= masks.keys()]
    values = {name: TARGET_VOI for metric in main for name in metric.target.regions}
    values |= {name: REFERENCE_VOI for metric in main for name in metric.reference.regions}
    regions, vois = _measure_masks(scan, masks, found.affine, values)
    measured = replace(measured, regions=measured.regions | regions)
    if not main:
        return measured
    calm = _without_spikes(scan, found)
    effect = _largest_change(main, regions, _measure_masks(calm, masks, found.affine, {})[0]) if calm else 0
    return replace(measured, vois=vois, spike_effect=effect)


def _without_spikes(scan: Image, found: Segmentation) -> Image | None:
    """None for a scan that has none."""
    low, high = map(np.float32, found.input_range)
    seen = Box.over(scan, transform(found.affine, corner_indices(found.image.shape))).of(scan).data
    return scan.with_data(scan.data.clip(low, high)) if ((seen < low) | (seen > high)).any() else None


def _largest_change(metrics: Iterable[Metric], first: Regions, second: Regions) -> float:
    changes = (ratio(metric_suvr(metric, first), metric_suvr(metric, second)) for metric in metrics)
    return max((abs(change - 1) for change in changes if change is not None), default=0)


def _measure(scan: Image, labels: Image | None, found: Segmentation, scheme: LabelScheme) -> Measurement:
    measured = measure_labels(scan, labels, scheme) if labels else Measurement()
    if found.voi_logits is None:
        return measured
    regions, vois = _measure_masks(scan, dict(zip(VOI_VALUES, found.voi_logits, strict=True)), found.affine, VOI_VALUES)
    return replace(measured, vois=vois, regions=regions | measured.regions)


def _measure_masks(
    scan: Image, masks: Mapping[str, Array], affine: Array, values: Mapping[str, int]
) -> tuple[Regions, Image]:
    """From logits on the grid of `affine`: each mask's uptake, and a map of those that have `values`."""
    drawn, regions = scan.with_data(np.zeros(scan.shape, np.uint8, "F")), {}
    for name, on_field in masks.items():
        # Raised so that zero, which is what lies beyond the network's field, means outside.
        raised = on_field - _LEAST_VOI_LOGIT
        box, part = part_over(scan, raised > 0, affine)
        part = without_unmeasured(part)
        logits = resample(torch.from_numpy(raised)[None], affine, part.shape, part.affine)[0].numpy()
        logits += _LEAST_VOI_LOGIT
        weights = voi_weights(torch.from_numpy(logits)).numpy() * (logits > _LEAST_VOI_LOGIT)
        count = np.count_nonzero((logits > 0) & np.isfinite(part.data))
        regions[name] = RegionUptake(count * scan.voxel_ml, weighted_mean(part.data, weights) if count else None)
        if name in values:
            drawn.data[box][logits > 0] = values[name]
    return regions, drawn


def _labels_on(scan: Image, views: Sequence[Segmentation], scheme: LabelScheme) -> Image | None:
    if views[0].labels is None:
        return None
    labels = scan.with_data(np.zeros(scan.shape, np.int16, "F"))
    box, part = part_over(scan, views[0].labels > 0, views[0].affine)
    maps, confidence = (
        torch.stack([torch.as_tensor(each) for each in arrays])
        for arrays in ([view.labels for view in views], [view.confidence for view in views])
    )
    voted = resample_labels(maps, confidence, [view.affine for view in views], part.shape, part.affine)
    labels.data[box] = without_islands(voted.numpy(), scheme, scan.voxel_ml)
    return labels


def measure_labels(scan: Image, labels: Image, scheme: LabelScheme) -> Measurement:
    box, part = part_over(scan, labels.data, scan.affine)
    part = without_unmeasured(part)
    sums = label_sums(part, labels.data[box])
    regions = sums.uptake(scheme.regions)
    if values := scheme.regions.get(CEREBRAL_WHITE):
        white = torch.from_numpy(np.isin(labels.data[box], values)).float()
        eroded = blur(white[None], _EROSION_FWHM_MM / FWHM_PER_SIGMA / scan.spacing_mm)[0] > _EROSION_SHARE
        regions |= region_uptake(part, eroded.numpy().view(np.uint8), {ERODED_WHITE_MATTER: (1,)})
    return Measurement(
        labels, None, regions, sums.uptake(scheme.regions_on(LEFT)), sums.uptake(scheme.regions_on(RIGHT))
    )


def part_over(scan: Image, mask: Array, affine: Array) -> tuple[tuple[slice, ...], Image]:
    """The box of the scan that covers a mask, or a map's labels, on the grid of `affine`."""
    box = Box.over(scan, Box.around(mask, 1).corners_mm(affine))
    return box.slices, box.of(scan)
