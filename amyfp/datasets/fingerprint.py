"""Verifying a dataset and measuring it, in one pass over its files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from nibabel.orientations import aff2axcodes, io_orientation

from amyfp.core.errors import ScanError
from amyfp.core.grids import Box, finite, smoothed
from amyfp.core.image import Array, Image, transform
from amyfp.core.progress import track
from amyfp.datasets.raw import DatasetError, LoadedCase, Problem, RawCase, RawDataset
from amyfp.networks.workers import map_on_many_cores
from amyfp.preprocessing.channels import judge_alignment, normalised
from amyfp.preprocessing.head import capped_mean, core_values, find_head, head_level, overview
from amyfp.quality.intensities import judge_intensities
from amyfp.schemas.dataset import BACKGROUND, IGNORE, DatasetDescription
from amyfp.schemas.fingerprint import CaseFingerprint, Core, Fingerprint, Intensities, Overall, Spread
from amyfp.schemas.recipes import LEVEL_PERCENTILES

_CORE_REACH_MM, _NEIGHBOURHOOD_SIGMA_MM = 50.0, 3.0
_SD_PER_MEDIAN_DEVIATION = 1.4826
_NO_ORIENTATION = "Its header gives no orientation, so it is trained on as it is stored. Mend the header."
_TAU_WITH_CENTILOID = "It is a tau scan, so the Centiloid in its row is not learnt. Empty that cell."


def take_fingerprint(dataset: RawDataset, workers: int) -> Fingerprint:
    """Measure the training cases, or raise a `DatasetError` with every problem of every case, test cases too."""

    def examine(case: RawCase) -> CaseFingerprint | list[Problem]:
        try:
            return _measure(dataset.load(case), dataset.description)
        except DatasetError as error:
            return error.problems
        except ScanError as error:
            return [Problem(case.row.case, str(error))]

    digest, problems, cases = dataset.digest(), list(dataset.problems), []
    results = track(map_on_many_cores(examine, dataset.cases, workers), "Verifying", len(dataset.cases))
    for case, result in zip(dataset.cases, results, strict=True):
        if isinstance(result, list):
            problems += result
        elif case.part == "Tr":
            cases.append(result)
    if problems:
        raise DatasetError(dataset.folder, problems)
    others = dataset.description.channels.others
    return Fingerprint(source_digest=digest, overall=summarise(cases), cases=tuple(cases), other_channels=others)


def summarise(cases: Sequence[CaseFingerprint]) -> Overall:
    centiloids = [case.centiloid for case in cases if case.centiloid is not None]
    volumes = defaultdict(list)
    for case in cases:
        for label, volume_ml in (case.label_volumes_ml or {}).items():
            volumes[label].append(volume_ml)
    return Overall(
        cases=len(cases),
        subjects=len({case.subject for case in cases}),
        cases_with_labels=sum(case.label_volumes_ml is not None for case in cases),
        cases_with_vois=sum(case.has_vois for case in cases),
        cases_with_centiloid=len(centiloids),
        tracers=Counter(case.tracer or "unknown" for case in cases),
        orientations=Counter(case.orientation for case in cases),
        shape=_spread_by_axis([case.shape for case in cases]),
        spacing_mm=_spread_by_axis([case.spacing_mm for case in cases]),
        head_extent_mm=_spread_by_axis([case.head_extent_mm for case in cases]),
        head_level=_spread(case.intensities.head_level for case in cases),
        centiloid=_spread(centiloids) if centiloids else None,
        label_volumes_ml={label: _spread(values) for label, values in volumes.items()},
    )


def _measure(case: LoadedCase, description: DatasetDescription) -> CaseFingerprint:
    image = case.scan.image
    coarse = overview(image)
    head = find_head(coarse)
    level = head_level(coarse, head.centre_mm)
    intensities = judge_intensities(image, coarse, head.centre_mm, level) if case.scan.tracer else ()
    normalised(image, case.scan.others, head.centre_mm)  # It refuses a channel that cannot be used.
    findings = (*case.scan.findings, *intensities, *judge_alignment(image, case.scan.others, head.centre_mm))
    doubts = tuple(finding.message for finding in findings if finding.severity != "note")
    doubts += () if case.scan.orientation_known else (_NO_ORIENTATION,)
    centiloid = case.row.centiloid
    if centiloid is not None and case.scan.tracer and case.scan.tracer.kind == "tau":
        centiloid, doubts = None, (*doubts, _TAU_WITH_CENTILOID)
    ras_order = io_orientation(image.affine)[:, 0].argsort()
    values = image.data[np.isfinite(image.data)]
    maps = [labels for labels in (case.labels, case.vois) if labels]
    further = {"masks": case.masks, "mni": case.mni, "resolution": case.row.resolution_mm}
    return CaseFingerprint(
        case=case.row.case,
        subject=case.row.subject or case.scan.subject or case.row.case,
        tracer=case.scan.tracer.name if case.scan.tracer else None,
        centiloid=centiloid,
        group=case.row.group,
        shape=np.take(image.shape, ras_order).tolist(),
        spacing_mm=image.spacing_mm[ras_order].round(4).tolist(),
        orientation="".join(aff2axcodes(image.affine)),
        head_extent_mm=head.extent_mm.round(1).tolist(),
        intensities=Intensities(
            minimum=values.min(),
            maximum=values.max(),
            head_level=level,
            negative_share=round(np.count_nonzero(values < 0) / values.size, 4),
            missing_share=round(1 - values.size / image.data.size, 4),
            core=_core(image, coarse, head.centre_mm),
        ),
        label_volumes_ml=_volumes_ml(case.labels, description) if case.labels else None,
        has_vois=case.vois is not None,
        labelled_extent_mm=_extent_mm(maps, head.centre_mm, description) if maps else None,
        doubts=doubts,
        further_targets=tuple(name for name, target in further.items() if target),
    )


def _core(image: Image, coarse: Image, centre_mm: Array) -> Core:
    middle = finite(Box.about(image, centre_mm, _CORE_REACH_MM).of(image))
    darkest, brightest = np.quantile(middle.data, (0.001, 0.999))
    # A median, since the edges between tissues are detail too.
    detail = np.abs(middle.data - smoothed(middle, _NEIGHBOURHOOD_SIGMA_MM).data)[middle.data != 0]
    values = core_values(coarse, centre_mm)
    return Core(
        median=np.median(values),
        levels={percentile: capped_mean(values, percentile) for percentile in LEVEL_PERCENTILES},
        darkest=darkest,
        brightest=brightest,
        noise=_SD_PER_MEDIAN_DEVIATION * np.median(detail) if detail.size else 0,
    )


def _volumes_ml(labels: Image, description: DatasetDescription) -> dict[str, float]:
    counts = np.bincount(labels.data.ravel("K"), minlength=max(description.labels.values()) + 1)
    named = {name: value for name, value in description.labels.items() if name not in (BACKGROUND, IGNORE)}
    return {name: round(counts[value] * labels.voxel_ml, 3) for name, value in named.items() if counts[value]}


def _extent_mm(maps: list[Image], centre_mm: Array, description: DatasetDescription) -> tuple[float, float, float]:
    labelled = np.any([(each.data > 0) & (each.data != description.labels.get(IGNORE)) for each in maps], axis=0)
    offsets_mm = transform(maps[0].affine, np.argwhere(labelled)) - centre_mm
    x, y, z = (2 * np.abs(offsets_mm).max(0, initial=0)).round(1).tolist()
    return x, y, z


def _spread(values: Iterable[float]) -> Spread:
    minimum, median, maximum = np.percentile(list(values), (0, 50, 100))
    return Spread(minimum=minimum, median=median, maximum=maximum)


def _spread_by_axis(triples: Sequence[Sequence[float]]) -> tuple[Spread, Spread, Spread]:
    x, y, z = map(_spread, zip(*triples, strict=True))
    return x, y, z
