"""The scans of a run, each with what is known of it beforehand."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from amyfp.core.errors import AmyfpError
from amyfp.io.cases import CaseRow, find_cases_table, read_cases, without_summaries
from amyfp.io.images import image_stem
from amyfp.scans.case_names import safe_name
from amyfp.scans.discovery import ScanSource
from amyfp.scans.state import source_files, state_digest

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
    cases = {source.case for source in sources}
    rows: dict[str, CaseRow] = {}
    for row in without_summaries(read_cases(table), cases) if table else ():
        if rows.setdefault(safe_name(row.case), row) != row:
            raise AmyfpError(f"{table} has two different rows for the case {row.case!r}. Keep one.")
    unmatched = sorted(rows.keys() - cases)
    # A row that was meant for a scan and misses it would leave that scan with --tracer's tracer.
    likely = {name: source.case for source in sources if source.case not in rows for name in _near_names(source)}
    for name in unmatched:
        if meant := likely.get(_loosely(name)):
            raise AmyfpError(f"{table} has the case {name!r}, and the scan's is {meant!r}. Spell it as the scan does.")
    if unmatched and scans.is_dir() and not of_a_dataset:
        logger.info("%s has %d rows without a scan, such as %r.", table, len(unmatched), unmatched[0])
    return [Job(source, rows.get(source.case), option_tracer) for source in sources]


def _near_names(source: ScanSource) -> set[str]:
    """What a row may call this scan by mistake: its name before it was made unique, or a BIDS name's first parts."""
    parts = source.case.split("_")
    leading = ["_".join(parts[:count]) for count in range(1, len(parts))] if source.case.startswith("sub-") else []
    return {_loosely(name) for name in (source.case, source.plain_case, *leading)}


def _loosely(case: str) -> str:
    """Without what a spreadsheet or a hand adds or drops: letter case, leading zeros, an extension, `_0000`."""
    return (image_stem(Path(case)) or case).casefold().removesuffix("_0000").lstrip("0")
