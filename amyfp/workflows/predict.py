"""`amyfp_predict` as a function."""

import datetime
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import compress
from pathlib import Path

from amyfp.core.errors import AmyfpError
from amyfp.core.exhaustion import disk_fault, is_out_of_memory
from amyfp.core.heap import reuse_freed_memory
from amyfp.core.progress import track
from amyfp.core.version import VERSION
from amyfp.exports.methods import write_methods
from amyfp.inference.batch import OUT_OF_MEMORY, Request, failed_by, read_job
from amyfp.inference.claim import claim_folder, finished_cases
from amyfp.inference.locks import Part, gate
from amyfp.inference.predictor import Predictor
from amyfp.inference.settings import choose_settings, scans_at_a_time
from amyfp.io.images import write_image, write_warp
from amyfp.io.json_files import write_json
from amyfp.io.probabilities import write_probabilities
from amyfp.io.results import OutputFolder
from amyfp.io.reviews import binder, current_decisions, rejected_cases
from amyfp.models.ensemble import Locations
from amyfp.models.reference import ReferenceModel
from amyfp.networks.devices import explaining_gpu_faults, map_on_shared_cores
from amyfp.reporting.report import Report
from amyfp.reporting.statements import about_model
from amyfp.scans.discovery import Found, find_scans
from amyfp.scans.jobs import Job, make_jobs
from amyfp.schemas.plans import DEFAULT_PLANS, FoldName
from amyfp.schemas.reading import Reading
from amyfp.schemas.recipes import DEFAULT_TRAINER
from amyfp.schemas.results import CaseResult, Listed, Run, RunOptions, SkippedFile
from amyfp.workflows.choice import ModelChoice
from amyfp.workflows.options import Files, choose_options

_LIBRARIES = ("torch", "numpy", "scipy", "nibabel", "SimpleITK", "pydicom")
_MOST_SKIPPED_SHOWN = 10

logger = logging.getLogger(__name__)


@explaining_gpu_faults("Add -np 1 or -device cpu, or use a model planned for less.")
def predict(
    scans: Path | str,
    output: Path | str,
    *,
    model: Locations | None = None,
    dataset: int | str | None = None,
    plans_name: str = DEFAULT_PLANS,
    trainer: str = DEFAULT_TRAINER,
    folds: Sequence[FoldName] | None = None,
    tracer: str | None = None,
    equation: Files = None,
    measures: Files = None,
    atlases: Files = None,
    norms: Files = None,
    resolution_mm: float | None = None,
    device: str | None = None,
    mirror: bool = True,
    step_size: float = 0.5,
    float32: bool = False,
    fine_labels: bool = False,
    explain: bool = False,
    save_suvr: bool = False,
    save_mni: bool = False,
    save_probabilities: bool = False,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    parts: int = 1,
    part: int = 0,
) -> list[CaseResult]:
    """Read one scan or a folder into the folder `output`, and return each scan's result, without its regions.

    The model is the built-in one, or `model`, or the one trained on `dataset`. `equation`, `measures`, `atlases` and
    `norms` are each a path or a list of them. With `parts`, this call reads only its `part` of the scans, and the
    tables hold every part that has finished.

    >>> results = predict("scans", "results", tracer="pib", resume=True)  # doctest: +SKIP
    """
    if resume and overwrite:
        raise AmyfpError("A run is either continued or overwritten, not both.")
    reuse_freed_memory()
    own_part, choice = Part(part, parts), ModelChoice(model, dataset, plans_name, folds, trainer)
    settings = choose_settings(device, mirror=mirror, step_size=step_size, float32=float32, fine_labels=fine_labels)
    predictor = Predictor(choice.open(), ReferenceModel(), settings)
    request = choose_options(
        predictor,
        tracer,
        equation,
        measures,
        explain=explain,
        save_suvr=save_suvr,
        save_mni=save_mni,
        save_probabilities=save_probabilities,
        float32=float32,
        atlases=atlases,
        norms=norms,
        resolution_mm=resolution_mm,
    )
    scans, folder = Path(scans).expanduser(), OutputFolder(Path(output).expanduser(), request.options)
    return _run(scans, folder, predictor, request, own_part, workers=workers, resume=resume, overwrite=overwrite)


def _run(
    scans: Path,
    folder: OutputFolder,
    predictor: Predictor,
    request: Request,
    part: Part,
    *,
    workers: int | None,
    resume: bool,
    overwrite: bool,
) -> list[CaseResult]:
    options, report = request.options, Report(predictor.model)
    found = find_scans(scans, exclude=[folder.path, *request.images], channels=predictor.channels)
    _tell_of_skipped(found)
    jobs = make_jobs(scans, found.sources, options.tracer, uses_age=request.uses_age)
    run = _describe_run(scans, found, predictor, options)
    with claim_folder(folder, run, jobs, part, resume=resume, overwrite=overwrite) as pending, _resumable(folder):
        with gate(folder):
            report.write_label_tables(folder)
        try:
            _read_all(pending, folder, predictor, request, report, workers)
        finally:
            _write_tables(folder, jobs, part, report, run, predictor, request)
        return folder.summaries(job.case for job in part.of(jobs))


def _read_all(
    jobs: Sequence[Job],
    folder: OutputFolder,
    predictor: Predictor,
    request: Request,
    report: Report,
    workers: int | None,
) -> None:
    workers = min(len(jobs), workers or scans_at_a_time(predictor.model.folds, predictor.settings))
    bind_new_rows = binder(folder)

    def read_or_put_off(job: Job) -> bool:
        """Read the scan and write its files, unless it lacked memory that other scans were using."""
        reading = read_job(job, predictor, request)
        try:
            _write_images(folder, reading, report, save_suvr=request.options.save_suvr)
        except OSError:  # What keeps this scan's files from being written keeps the others' too.
            raise
        except Exception as error:
            _write_images(folder, reading := failed_by(error, job), report, save_suvr=False)
        if workers > 1 and OUT_OF_MEMORY in reading.result.findings:
            return True
        bind_new_rows()
        folder.record(reading.result)
        return False

    outcomes = list(track(map_on_shared_cores(read_or_put_off, jobs, workers), "Reading scans", len(jobs)))
    if later := list(compress(jobs, outcomes)):
        logger.info("Memory ran out, so %d of the scans are read again one at a time.", len(later))
        _read_all(later, folder, predictor, request, report, workers=1)


@contextmanager
def _resumable(folder: OutputFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if disk_fault(error) or is_out_of_memory(error):
            error.add_note(
                f"The scans that are finished stay in {folder.path}. To complete the run, repeat the call with "
                "--continue_prediction, and without --overwrite."
            )
        raise


def _write_images(folder: OutputFolder, reading: Reading, report: Report, *, save_suvr: bool) -> None:
    case = reading.result.case
    folder.remove(case)
    for path, image in (
        (folder.labels_path(case), reading.labels),
        (folder.vois_path(case), reading.vois),
        (folder.suvr_path(case), reading.suvr_image() if save_suvr else None),
        (folder.mni_path(case), reading.mni_image()),
        (folder.z_map_path(case), reading.z_map),
    ):
        if image:
            write_image(path, image)
    if reading.labels and reading.probabilities:
        write_probabilities(folder.probabilities_path(case), reading.probabilities, reading.labels.shape)
    if normalised := reading.normalised:
        for path, warp in zip(folder.warp_paths(case), (normalised.to_mni, normalised.from_mni), strict=True):
            write_warp(path, warp)
    report.write_scan_page(folder, reading)


def _tell_of_skipped(found: Found) -> None:
    for skipped in found.skipped[:_MOST_SKIPPED_SHOWN]:
        logger.info("Skipped %s: %s", skipped.path, skipped.reason)
    if len(found.skipped) > _MOST_SKIPPED_SHOWN:
        logger.info("Skipped %d more; run.json lists them all.", len(found.skipped) - _MOST_SKIPPED_SHOWN)


def _describe_run(scans: Path, found: Found, predictor: Predictor, options: RunOptions) -> Run:
    model, settings = predictor.model, predictor.settings
    return Run(
        amyfp_version=VERSION,
        library_versions={name: version(name) for name in _LIBRARIES},
        model=model.name,
        model_sha256=model.digest(),
        about_model=about_model(model),
        reference_sha256=predictor.reference.digest(),
        options=options,
        device=str(settings.device),
        precision=str(settings.dtype).removeprefix("torch."),
        input=str(scans),
        started=datetime.datetime.now(datetime.UTC).replace(microsecond=0),
        skipped=tuple(SkippedFile(path=str(each.path), reason=each.reason) for each in found.skipped),
    )


def _write_tables(
    folder: OutputFolder,
    jobs: Sequence[Job],
    part: Part,
    report: Report,
    run: Run,
    predictor: Predictor,
    request: Request,
) -> None:
    """Each part does this after its last record, so the last to do it has them all."""
    with gate(folder):
        finished = finished_cases(folder, jobs, part.of(jobs))
        folder.write_tables(finished, run.options.atlases)
        results = folder.summaries(finished)
        with folder.reviews_lock:
            folder.write_results(results, decisions := current_decisions(folder))
        norms = (each.description for each in request.norms)
        write_methods(folder, run, results, predictor.model, predictor.tracers(run.options), norms)
        report.write_index(folder, results, rejected := rejected_cases(decisions))
        write_json(folder.listed_path, Listed.of(results, rejected, {*folder.recorded_cases()} - {*finished}))
    if len(finished) < len(jobs):
        logger.info("The tables hold %d of the %d scans so far.", len(finished), len(jobs))
