"""The scans of a run: what is known of each beforehand, and reading one so that its faults stay its own."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from amyfp.core.errors import AmyfpError, ScanError
from amyfp.inference.reader import Reader
from amyfp.io.cases import CaseRow, find_cases_table, read_cases
from amyfp.io.images import image_stem
from amyfp.scans.case_names import safe_name
from amyfp.scans.discovery import ScanSource
from amyfp.scans.reading import read_scan
from amyfp.scans.state import source_files, state_digest
from amyfp.schemas.reading import Reading
from amyfp.schemas.tracers import Tracer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    source: ScanSource
    row: CaseRow | None
    option_tracer: str | None

    @property
    def case(self) -> str:
        return self.source.case

    def digest(self) -> str:
        """Changes with the scan's files and with what `cases.csv` says of it."""
        return state_digest(source_files(self.source), self.row, self.source.subject)


def make_jobs(scans: Path, sources: Sequence[ScanSource], option_tracer: str | None) -> list[Job]:
    """Pair each scan with its row of the `cases.csv` in the input folder, beside the input file, or in its dataset."""
    if not sources:
        raise AmyfpError(f"There are no scans in {scans}.")
    folder = (scans if scans.is_dir() else scans.parent).absolute()
    table = find_cases_table(folder)
    of_a_dataset = not table and folder.name in ("imagesTr", "imagesTs") and (folder.parent / "dataset.json").is_file()
    table = find_cases_table(folder.parent) if of_a_dataset else table
    rows: dict[str, CaseRow] = {}
    for row in read_cases(table) if table else ():
        if rows.setdefault(safe_name(row.case), row) != row:
            raise AmyfpError(f"{table} has two different rows for the case {row.case!r}. Keep one.")
    cases = {source.case for source in sources}
    unmatched = sorted(rows.keys() - cases)
    # A row that was meant for a scan and misses it would leave that scan with --tracer's tracer.
    likely = {name: source.case for source in sources if source.case not in rows for name in _near_names(source)}
    for name in unmatched:
        if meant := likely.get(_loosely(name)):
            raise AmyfpError(f"{table} has the case {name!r}, and the scan's is {meant!r}. Spell it as the scan does.")
    if unmatched and scans.is_dir() and not of_a_dataset:
        logger.info("%s has %d rows without a scan, such as %r.", table, len(unmatched), unmatched[0])
    return [Job(source, rows.get(source.case), option_tracer) for source in sources]


def read_job(job: Job, reader: Reader, tracers: Sequence[Tracer], *, explain: bool) -> Reading:
    digest, table_tracer = job.digest(), job.row.tracer if job.row else None
    try:
        scan = read_scan(job.source, tracers=tracers, option_tracer=job.option_tracer, table_tracer=table_tracer)
        reading = reader.read(job.case, scan, explain=explain)
    except ScanError as error:
        reading = Reading.failed(job.case, str(error))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        reading = unforeseen(job, error)
    listed = {key: value for key in ("subject", "date", "scanner") if (value := getattr(job.row, key, None))}
    return replace(reading, result=reading.result.model_copy(update={"source_digest": digest, **listed}))


def unforeseen(job: Job, error: Exception) -> Reading:
    """Whatever one scan brings about, the others are still read."""
    logger.debug("Reading %s went wrong.", job.case, exc_info=error)
    cause = f"{type(error).__name__}: {error}"
    failed = Reading.failed(
        job.case, f"amyfp could not read this scan ({cause}). Check it in a viewer, and report this."
    )
    return replace(failed, result=failed.result.model_copy(update={"source_digest": job.digest()}))


def _near_names(source: ScanSource) -> set[str]:
    """What a row may call this scan by mistake: its name before it was made unique, or a BIDS name's first parts."""
    parts = source.case.split("_")
    leading = ["_".join(parts[:count]) for count in range(1, len(parts))] if source.case.startswith("sub-") else []
    return {_loosely(name) for name in (source.case, source.plain_case, *leading)}


def _loosely(case: str) -> str:
    """Without what a spreadsheet or a hand adds or drops: letter case, leading zeros, an extension, `_0000`."""
    return (image_stem(Path(case)) or case).casefold().removesuffix("_0000").lstrip("0")
