"""Searching a scan for the brain, and judging what was found, before any model measures it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from amyfp.core.findings import Finding, Findings, doubt, failure, status_of
from amyfp.core.image import Array, Image, affine_from, corner_indices, transform
from amyfp.inference.finder import BrainFinder, Sighting
from amyfp.inference.placement import Placement
from amyfp.inference.segmenter import Segmentation, Segmenter
from amyfp.inference.settings import InferenceSettings
from amyfp.models.folder import FoldFolder
from amyfp.models.reference import ReferenceModel
from amyfp.preprocessing.channels import judge_alignment, normalised
from amyfp.preprocessing.head import find_head, overview
from amyfp.quality.anatomy import NO_BRAIN, is_a_brain, judge_anatomy, looks_usual
from amyfp.quality.intensities import judge_intensities
from amyfp.quality.limits import Limits
from amyfp.quality.own_grid import judge_own_grid
from amyfp.schemas.evidence import Evidence

_HALF_TURNS = 3
"""Back to front, upside down and both: what a wrong header usually amounts to."""
_SKIPS_MM = (70, 140, 210, 280, 350, 420)
_HEAD_LENGTH_MM = (140, 280)
_TOO_SMALL_MM = 100
_CLEARLY_BETTER = 0.02
"""In the network's confidence."""


@dataclass(frozen=True)
class Inspection:
    placement: Placement
    """Its scan is the one given, in a world turned upright if the header's was not."""
    evidence: Evidence | None
    """None if there is no brain."""
    image_findings: Findings
    """Those that hold whatever the model."""
    anatomy_findings: Findings = ()
    """Those that follow from the evidence and the model's limits."""
    seen: Segmentation | None = None
    """By the reference model, if it found a brain."""

    @property
    def findings(self) -> Findings:
        return self.image_findings + self.anatomy_findings

    def to_world_of(self, given: Image) -> Array:
        """From the placement's world, which may have been turned upright, to that of the scan as it was given."""
        return np.asarray(given.affine @ np.linalg.inv(self.placement.scan.affine))


class Inspector:
    def __init__(self, reference: ReferenceModel, limits: Limits, settings: InferenceSettings) -> None:
        self.limits, self.settings, self.finder = limits, settings, BrainFinder(reference, settings)

    def segmenter_of(self, folds: Sequence[FoldFolder]) -> Segmenter:
        own = self.finder.segmenter
        return own if tuple(folds) == own.folds else Segmenter(folds, self.settings)

    def segment(self, segmenter: Segmenter, inspection: Inspection) -> Segmentation:
        """The reference model's own U-Net has been run already."""
        if inspection.seen and segmenter.folds == self.finder.segmenter.folds:
            return inspection.seen
        return segmenter.segment(inspection.placement, with_masks=True)

    def inspect(self, scan: Image, *, orientation_known: bool = True, limits: Limits | None = None) -> Inspection:
        """`limits` is for a scan of another kind of tracer than the inspector's own limits are."""
        coarse, limits = overview(scan), limits or self.limits
        start = Placement.at(scan, coarse, (head := find_head(coarse)).centre_mm)
        if head.extent_mm.max() < _TOO_SMALL_MM:
            return Inspection(start, None, (_no_brain(head.extent_mm),))
        best = self.finder.examine(self.finder.straightened(start), limits.kind)
        if not (best.is_upright and is_a_brain(best.evidence) and looks_usual(best.evidence, limits)):
            best = self._searched(start, limits, orientation_known=orientation_known)
        if best.evidence is None or not is_a_brain(best.evidence):
            return Inspection(start, None, (_no_brain(head.extent_mm),))

        found = best.placement
        findings = judge_intensities(found.scan, found.coarse, found.pose[:3, 3], found.level)
        if best.seen.labels is not None and best.seen.voi_logits is not None:
            labels = Image(best.seen.labels, best.seen.affine)
            findings += judge_own_grid(found.scan, labels, best.seen.voi_logits, found.level)
        if not orientation_known or found.scan is not scan:
            fault = "does not fit the image" if orientation_known else "is missing or contradicts itself"
            turned = doubt(
                "orientation_unknown",
                f"The header's orientation {fault}, so it was taken from the image.",
                "Left and right may be swapped: mend the header.",
            )
            findings += (turned,)
        return Inspection(found, best.evidence, findings, judge_anatomy(best.evidence, limits), best.seen)

    def _searched(self, start: Placement, limits: Limits, *, orientation_known: bool) -> Sighting:
        """The slower way, for the few scans whose brain is not plainly where it first seemed to be."""
        best = self.finder.find(start)
        for other in _other_starts(start.scan, orientation_known=orientation_known):
            if looks_usual(best.evidence, limits):
                break
            if _merit(sighting := self.finder.find(other)) > _merit(best) + _CLEARLY_BETTER:
                best = sighting
        return self.finder.examine(best.placement, limits.kind) if is_a_brain(best.evidence) else best


def with_other_channels(inspection: Inspection, others: Mapping[str, Array]) -> Inspection:
    if not others or status_of(inspection.findings) == "failed":
        return inspection
    placement = inspection.placement
    channels = placement.scan, others, placement.pose[:3, 3]
    placement = replace(placement, others=normalised(*channels))
    findings = (*inspection.image_findings, *judge_alignment(*channels))
    return replace(inspection, placement=placement, image_findings=findings)


def _merit(sighting: Sighting) -> float:
    return sighting.evidence.confidence if sighting.evidence and is_a_brain(sighting.evidence) else 0


def _other_starts(scan: Image, *, orientation_known: bool) -> Iterator[Placement]:
    """Lower down in a long scan, and then with the scan turned: by half turns, or every way if nothing is known."""
    height_mm = np.ptp(transform(scan.affine, corner_indices(scan.shape))[:, 2])
    yield from (Placement.by_intensity(scan, skip) for skip in _SKIPS_MM if skip + _HEAD_LENGTH_MM[1] < height_mm)
    for turn in _turns()[: _HALF_TURNS if orientation_known else None]:
        yield Placement.by_intensity(Image(scan.data, affine_from(turn) @ scan.affine))


def _turns() -> list[Array]:
    """The 23 other ways to set a box down, the half turns first."""
    turns = Rotation.create_group("O").as_matrix().round()
    return sorted((turn for turn in turns if turn.trace() < 3), key=lambda turn: (-np.abs(turn).trace(), -turn[2, 2]))


def _no_brain(extent_mm: Array) -> Finding:
    if _HEAD_LENGTH_MM[0] <= extent_mm.max() <= _HEAD_LENGTH_MM[1]:
        return NO_BRAIN
    size = " x ".join(f"{length:.0f}" for length in extent_mm)
    return failure(
        "voxel_size_invalid",
        f"No brain was found: what is in view measures {size} mm.",
        "If it is a head, mend its voxel sizes.",
    )
