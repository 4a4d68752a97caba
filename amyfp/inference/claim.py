"""Taking an output folder into use, so that nothing is written over a scan, or over another run unasked."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from amyfp.core.errors import AmyfpError
from amyfp.inference.locks import Part, gate, lock_of_part
from amyfp.inference.released_tables import enter_released_tables
from amyfp.io.atomic import remove_abandoned
from amyfp.io.json_files import read_json, write_json
from amyfp.io.results import OutputFolder
from amyfp.io.reviews import bind_decisions
from amyfp.scans.discovery import find_scans
from amyfp.scans.jobs import Job
from amyfp.scans.not_scans import holds_results
from amyfp.scans.state import source_files
from amyfp.schemas.results import Run


@contextmanager
def claim_folder(
    folder: OutputFolder, run: Run, jobs: Sequence[Job], part: Part, *, resume: bool, overwrite: bool
) -> Iterator[list[Job]]:
    """Record the run in the folder and hold it for the block, which gets the part's jobs that are still to do."""
    own = part.of(jobs)
    _protect_inputs(folder, jobs)
    _protect_other_files(folder, run, own)
    with ExitStack() as held:
        with gate(folder), folder.reviews_lock:
            lock, earlier = lock_of_part(folder, run, jobs, part), holds_results(folder.path)
            if earlier and not overwrite:
                _check_can_join(folder, run, jobs, part, resume=resume)
            if earlier and overwrite:
                _protect_added_files(folder, jobs)
            held.enter_context(lock)
            enter_released_tables(folder)
            bind_decisions(folder)
            if earlier and overwrite:
                others = {job.case for job in jobs} - {job.case for job in own}
                _clear(_as_written(folder), jobs, keep=others if others and _same_run(folder, run) else set())
            for place in _places(folder):
                remove_abandoned(place)
            write_json(folder.run_path, run)
            pending = [job for job in own if not _is_done(folder, job)]
        yield pending


def finished_cases(folder: OutputFolder, jobs: Sequence[Job], own: Sequence[Job]) -> list[str]:
    """Those with a record. Another part's counts only if it is of the scan as it is now: that part may never run."""
    own_cases = {job.case for job in own}

    def is_finished(job: Job) -> bool:
        if job.case in own_cases:
            return folder.record_path(job.case).exists()
        try:
            return folder.read_record(job.case).source_digest == job.digest()
        except AmyfpError:
            return False

    return [job.case for job in jobs if is_finished(job)]


def _check_can_join(folder: OutputFolder, run: Run, jobs: Sequence[Job], part: Part, *, resume: bool) -> None:
    if not resume and (part.count == 1 or any(folder.record_path(job.case).exists() for job in part.of(jobs))):
        raise AmyfpError(
            f"{folder.path} holds an earlier run. Add --continue_prediction to complete it or --overwrite to replace "
            "it, or choose another folder."
        )
    if not _same_run(folder, run):
        raise AmyfpError(
            f"The run in {folder.path} used another model, version or options, and the two must not share a table. "
            "Use those in its run.json, or add --overwrite, or choose another folder."
        )
    if absent := sorted(set(folder.recorded_cases()) - {job.case for job in jobs}):
        raise AmyfpError(
            f"The run in {folder.path} has cases that this input lacks, such as {absent[0]!r}, and their rows would "
            "be lost. Give the same input, or choose another folder."
        )


def _clear(folder: OutputFolder, jobs: Sequence[Job], *, keep: set[str]) -> None:
    folder.remove_tables()
    for path in folder.overviews():
        path.unlink(missing_ok=True)
    for case in {*folder.recorded_cases(), *(job.case for job in jobs)} - keep:
        folder.remove(case)


def _as_written(folder: OutputFolder) -> OutputFolder:
    """With the options of the run that it holds, unless its `run.json` is damaged."""
    with suppress(AmyfpError):
        return OutputFolder(folder.path, read_json(folder.run_path, Run).options)
    return OutputFolder(folder.path)


def _protect_added_files(folder: OutputFolder, jobs: Sequence[Job]) -> None:
    """People put their own work beside a run, and `mni/CASE.nii.gz` is a likely name for it."""
    earlier = _as_written(folder)
    for job in jobs:
        for path in filter(Path.exists, sorted({*folder.files_of(job.case)} - {*earlier.files_of(job.case)})):
            raise AmyfpError(
                f"{path} exists, and is not from the run in that folder. Move it, or choose another folder."
            )


def _protect_other_files(folder: OutputFolder, run: Run, own: Sequence[Job]) -> None:
    if holds_results(folder.path):
        return
    outputs = [folder.run_path, *folder.tables(), *folder.label_tables(), *folder.overviews()]
    outputs += map(folder.atlas_path, run.options.atlases)
    outputs += [path for job in own for path in folder.files_of(job.case)]
    outputs = [path for path in outputs if path.exists()] + _scans_hidden_by(folder, Path(run.input))
    # Another part may have begun in this instant.
    if outputs and not holds_results(folder.path):
        raise AmyfpError(f"{outputs[0]} exists, and is not from an amyfp run. Choose another output folder.")


def _places(folder: OutputFolder) -> set[Path]:
    return {path.parent.resolve() for path in OutputFolder(folder.path).files_of("any")}


def _scans_hidden_by(folder: OutputFolder, scans: Path) -> list[Path]:
    """An output folder within the input is not searched, so scans in it would be passed over without a word."""
    within = folder.path.is_dir() and folder.path.resolve().is_relative_to(scans.resolve())
    return [source.path for source in find_scans(folder.path).sources] if within else []


def _protect_inputs(folder: OutputFolder, jobs: Sequence[Job]) -> None:
    places = _places(folder)
    for job in jobs:
        files = source_files(job.source)
        folders = {path.parent for path in files} | {path.resolve().parent for path in files if path.is_symlink()}
        if places & {each.resolve() for each in folders}:
            raise AmyfpError(
                f"The output folder {folder.path} holds the scan {job.case!r}, which its labels could replace. "
                "Choose another, such as a new folder inside it."
            )


def _same_run(folder: OutputFolder, run: Run) -> bool:
    earlier = read_json(folder.run_path, Run)
    keys = ("amyfp_version", "model_sha256", "options")
    same_judge = earlier.reference_sha256 in (None, run.reference_sha256)
    return same_judge and all(getattr(earlier, key) == getattr(run, key) for key in keys)


def _is_done(folder: OutputFolder, job: Job) -> bool:
    """A failed scan is tried again: the cause may have been the machine's. One that is done gets its new columns."""
    if not folder.record_path(job.case).exists():
        return False
    record = folder.read_record(job.case)
    if record.status != "failed" and record.source_digest == job.digest():
        if list(record.own_columns.items()) != list(job.own_columns.items()):
            folder.record(record.model_copy(update={"own_columns": job.own_columns}))
        return True
    folder.remove(job.case)
    return False
