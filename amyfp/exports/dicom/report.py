"""A scan's result as a measurement report (TID 1500).

A doubt must reach whoever sees any part of it, so it is in the series' description, in the first group, and in the name
and the qualifier of every number. A rejected scan's report has no numbers.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from amyfp.core.digits import minutes
from amyfp.core.version import VERSION
from amyfp.exports.dicom.sources import Source
from amyfp.exports.dicom.terms import derived_uid, own_code, series_of_one, short
from amyfp.schemas.results import CaseResult, Decision, MeasureResult, RegionResult, Run

_SERIES_NUMBER = 9103
_SUVR = own_code("suvr", "SUVR")
_RATIO, _NONE = Code("{SUVR}", "UCUM", "SUVR"), codes.UCUM.NoUnits
_MILLILITRE, _PERCENT = Code("ml", "UCUM", "ml"), Code("%", "UCUM", "%")

Group = sr.MeasurementsAndQualitativeEvaluations | sr.VolumetricROIMeasurementsAndQualitativeEvaluations


@dataclass(frozen=True)
class _Figure:
    concept: Code
    value: float | None
    unit: Code
    over: str | None = None
    """The reference region."""


def make_report(
    source: Source, result: CaseResult, decision: Decision | None, run: Run, segmentations: Sequence[Dataset]
) -> sr.ComprehensiveSR:
    is_accepted = decision is not None and decision.cell == "accept"
    is_rejected = decision is not None and decision.decision == "reject"
    doubt = "" if result.status == "ok" else "flagged, accepted" if is_accepted else "needs review"
    verdict = "REJECTED" if is_rejected else doubt.upper() or ("ok, accepted" if is_accepted else "ok")
    parts = (result.model_dump_json(), decision, [each.SOPInstanceUID for each in segmentations])
    instance_uid = derived_uid(VERSION, run.model_sha256, source.series_uid, *parts)
    groups = _Groups(instance_uid, doubt, segmentations, source.series_uid)

    summary = groups.of("summary", () if is_rejected else _headline(result), None if is_rejected else result.category)
    summary[0].ContentSequence.extend(_statements(result, decision, verdict, run))
    further = [] if is_rejected else [*_of_measures(groups, result), *_of_regions(groups, result)]
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid("device"), "amyfp", model_name="amyfp")
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        codes.LN.PETUnspecifiedBodyRegion,
        [summary, *further],
    )
    return sr.ComprehensiveSR(
        [*source.files.values(), *segmentations],
        content[0],
        is_complete=True,
        is_final=is_accepted,
        **series_of_one(instance_uid, _SERIES_NUMBER, f"amyfp report: {verdict}"),
    )


def _statements(result: CaseResult, decision: Decision | None, verdict: str, run: Run) -> Iterator[sr.ContentItem]:
    states = {"Status": result.status, "Decision": decision.cell if decision else "undecided"}
    for name, state in states.items():
        yield sr.CodeContentItem(own_code(name.lower(), name), own_code(state, state), "CONTAINS")
    texts = {
        "Verdict": verdict,
        "Message": result.message,
        "Reviewer": decision and decision.reviewer,
        "Review note": decision and decision.note,
        "Tracer": result.tracer,
        "Minutes after injection": minutes(result.window_min),
        "Centiloid method": result.centiloid_method,
        "Smoothed to": result.smoothed_to_mm and f"{result.smoothed_to_mm:g} mm",
        "Software": f"amyfp {run.amyfp_version}, model {run.model_sha256[:12]}. For research; not a medical device.",
    }
    for name, text in texts.items():
        if plain := re.sub(r"[\s\x00-\x1f\x7f]+", " ", text or "").strip():
            yield sr.TextContentItem(own_code(name.lower(), name), plain, "CONTAINS")


def _headline(result: CaseResult) -> Iterator[_Figure]:
    yield from _with_interval(
        _Figure(own_code("centiloid", "Centiloid"), result.centiloid, _unit("CL")),
        result.centiloid_low,
        result.centiloid_high,
    )


def _of_measures(groups: "_Groups", result: CaseResult) -> Iterator[Group]:
    for name, each in result.measures.items():
        if each.suvr is not None:
            yield groups.of(f"measure {name}", _of_measure(each), each.category)


def _of_measure(measure: MeasureResult) -> Iterator[_Figure]:
    suvr = _Figure(_SUVR, measure.suvr, _RATIO, measure.reference)
    value = _Figure(own_code("value", "Value"), measure.value, _unit(measure.unit or ""))
    yield from _with_interval(suvr, measure.suvr_low, measure.suvr_high)
    yield from _with_interval(value, measure.low, measure.high)


def _with_interval(figure: _Figure, low: float | None, high: float | None) -> Iterator[_Figure]:
    yield figure
    for end, name, value in (("low", "Lower 95% limit", low), ("high", "Upper 95% limit", high)):
        yield _Figure(own_code(f"{figure.concept.value}_{end}", name), value, figure.unit)


def _of_regions(groups: "_Groups", result: CaseResult) -> Iterator[Group]:
    """Both sides together, and then each side that is a segment."""
    for region in result.regions:
        z = _Figure(codes.DCM.ZScore, region.z, _NONE, result.image_reference)
        asymmetry = _Figure(own_code("asymmetry", "Asymmetry"), region.asymmetry_percent, _PERCENT)
        yield groups.of(region.region, [*_uptake(region, region.suvr, region.volume_ml), z, asymmetry])
        for name, suvr, volume_ml in (
            (f"left_{region.region}", region.suvr_left, region.volume_left_ml),
            (f"right_{region.region}", region.suvr_right, region.volume_right_ml),
        ):
            if volume_ml and short(name) in groups.segments:
                yield groups.of(name, _uptake(region, suvr, volume_ml))


def _uptake(region: RegionResult, suvr: float | None, volume_ml: float) -> list[_Figure]:
    return [
        _Figure(_SUVR, suvr, _RATIO, region.reference),
        _Figure(codes.SCT.Volume, volume_ml, _MILLILITRE),
    ]


def _unit(name: str) -> Code:
    """UCUM takes any ASCII word in braces for a unit of 1."""
    return Code("{" + re.sub(r"[^!-\[\]-z|~]", "_", name)[:14] + "}", "UCUM", short(name)) if name else _NONE


class _Groups:
    """Makes one report's groups. One that has the name of a segment refers to it."""

    def __init__(self, instance_uid: str, doubt: str, segmentations: Sequence[Dataset], series_uid: str) -> None:
        self._instance_uid, self._doubt, self._series_uid = instance_uid, doubt, series_uid
        self.segments = {one.SegmentLabel: (each, one) for each in segmentations for one in each.SegmentSequence}

    def of(self, name: str, figures: Iterable[_Figure], category: str | None = None) -> Group:
        measurements = [self._measurement(each, each.value) for each in figures if each.value is not None]
        judged = (
            [sr.QualitativeEvaluation(own_code("category", "Category"), own_code(category, category))]
            if category
            else []
        )
        if (label := short(name)) not in self.segments:
            tracking = sr.TrackingIdentifier(derived_uid(self._instance_uid, name), label)
            return sr.MeasurementsAndQualitativeEvaluations(
                tracking, measurements=measurements, qualitative_evaluations=judged
            )
        segmentation, segment = self.segments[label]
        series = sr.SourceSeriesForSegmentation(self._series_uid)
        return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
            referenced_segment=sr.ReferencedSegment(
                segmentation.SOPClassUID, segmentation.SOPInstanceUID, segment.SegmentNumber, source_series=series
            ),
            measurements=measurements,
            qualitative_evaluations=judged,
        )

    def _measurement(self, figure: _Figure, value: float) -> sr.Measurement:
        doubt = self._doubt
        return sr.Measurement(
            figure.concept._replace(meaning=f"{figure.concept.meaning} ({doubt})") if doubt else figure.concept,
            value,
            figure.unit,
            qualifier=own_code(doubt, doubt) if doubt else None,
            method=own_code(f"over {figure.over}", f"Over {figure.over}") if figure.over else None,
        )
