"""A run's DICOM scans as segmentations and reports. One scan's fault stays its own."""

import io
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydicom.dataset import Dataset

from amyfp.core.errors import AmyfpError
from amyfp.core.parallel import default_workers, map_in_processes
from amyfp.core.progress import track
from amyfp.exports.destination import Destination
from amyfp.exports.dicom.report import make_report
from amyfp.exports.dicom.segmentation import make_segmentation
from amyfp.exports.dicom.sources import Source, find_jobs, may_be_dicom, open_source
from amyfp.exports.finished_run import FinishedRun, voi_names
from amyfp.scans.jobs import Job
from amyfp.schemas.results import CaseResult

_NONE_CAME_AS_DICOM = "None of the run's measured scans came as DICOM, so there is no study to export to."
_MOST_SHOWN = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Encoded:
    """What a worker process hands back for one scan."""

    case: str
    files: dict[str, bytes] = field(default_factory=dict)
    fault: str | None = None
    lacks_positions: bool = False


def export_dicom(
    run: FinishedRun, output: Path, scans: Path | None, *, overwrite: bool
) -> tuple[tuple[Path, ...], dict[str, str], dict[str, str]]:
    """The files, with the reasons by case of the scans that have nothing to export, and of those that went wrong."""
    destination = Destination.in_own_folder(output, "dicom", run.folder.path, overwrite=overwrite)
    results, names = run.folder.summaries(run.cases), run.label_names()
    if not any(result.status != "failed" and may_be_dicom(result) for result in results):
        raise AmyfpError(_NONE_CAME_AS_DICOM)
    jobs, faults = find_jobs(run, scans), {}
    left_out = {
        result.case: "failed" if result.status == "failed" else "did not come as DICOM"
        for result in results
        if result.status == "failed" or not may_be_dicom(result, jobs.get(result.case))
    }
    count = len(results) - len(left_out)
    work = ((result, jobs.get(result.case)) for result in run.results() if result.case not in left_out)
    made = map_in_processes(partial(_encoded, run, names), work, min(count, default_workers()))
    for each in track(made, "Exporting scans", count):
        if each.fault is not None:
            faults[each.case] = each.fault
        if each.lacks_positions:
            logger.info("%s gets no segmentation, since its slices have no positions.", each.case)
        for kind, content in each.files.items():
            with destination.writing(f"{each.case}/{kind}.dcm") as path:
                path.write_bytes(content)
    if len(left_out) + len(faults) == len(results):
        reasons = [f"{case}: {reason}" for case, reason in faults.items()][:_MOST_SHOWN]
        raise AmyfpError("\n  ".join(["No scan could be exported.", *reasons]) if faults else _NONE_CAME_AS_DICOM)
    return destination.finish(), left_out, faults


def _encoded(run: FinishedRun, label_names: dict[int, str], scan: tuple[CaseResult, Job | None]) -> _Encoded:
    (result, job), files = scan, {}
    with warnings.catch_warnings(action="ignore"):  # The libraries' warnings and errors quote the headers.
        try:
            source = open_source(result, job)
            for kind, dataset in dict(_objects(run, result, source, label_names)).items():
                dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
                files[kind] = file.getvalue()
        except (AmyfpError, OSError) as error:
            return _Encoded(result.case, fault=str(error))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            logger.debug("Exporting %s went wrong.", result.case, exc_info=error)
            fault = f"highdicom cannot take its header ({type(error).__name__}). Check it, and report this."
            return _Encoded(result.case, fault=fault)
    return _Encoded(result.case, files, lacks_positions=not source.stack.orientation_known)


def _objects(
    run: FinishedRun, result: CaseResult, source: Source, label_names: dict[int, str]
) -> Iterator[tuple[str, Dataset]]:
    """The VOIs overlap the regions, and many viewers cannot show overlapping segments, so each map is an object."""
    case, segmentations = result.case, []
    maps = {
        "vois": (9101, "target and reference", run.folder.vois_path(case), voi_names(result)),
        "regions": (9102, "regions", run.folder.labels_path(case), label_names),
    }
    if source.stack.orientation_known and not run.is_rejected(case):
        for kind, (number, title, path, names) in maps.items():
            description = f"amyfp {title}" + ": FLAGGED FOR REVIEW" * (result.status != "ok")
            if run.has(case, path) and (
                made := make_segmentation(source, path, names, run.run, number=number, description=description)
            ):
                segmentations.append(made)
                yield kind, made
    yield "report", make_report(source, result, run.decisions.get(case), run.run, segmentations)
