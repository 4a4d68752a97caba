"""The scans of a run, each with what is known of it beforehand."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from amyfp.core.errors import AmyfpError
from amyfp.io.images import image_stem
from amyfp.io.tables.cases import CaseRow, age_years, find_cases_table, read_cases, without_summaries
from amyfp.scans.case_names import safe_name, with_unique_cases
from amyfp.scans.discovery import ScanSource
from amyfp.scans.state import source_files, state_digest
from amyfp.schemas.dataset import IMAGE_FOLDERS
from amyfp.schemas.tracers import find_tracer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    source: ScanSource
    row: CaseRow | None
    option_tracer: str | None
    uses_age: bool = False
    """Whether the scan's z-scores are adjusted for it."""

    @property
    def case(self) -> str:
        return self.source.case

    @property
    def own_columns(self) -> dict[str, str]:
        return dict(self.row.own_columns) if self.row else {}

    def digest(self) -> str:
        """Changes with the scan's files, and with whatever in `cases.csv` bears on its result."""
        row = replace(self.row or CaseRow(self.case), case=self.case, centiloid=None, group=None)
        age = age_years(self.own_columns) if self.uses_age else None
        return state_digest(source_files(self.source), row, self.source.subject, age)


def make_jobs(
    scans: Path, sources: Sequence[ScanSource], option_tracer: str | None, *, uses_age: bool = False
) -> list[Job]:
    """Pair each scan with its row of a `cases.csv` in or below the input folder, beside the file, or in its dataset."""
    if not sources:
        raise AmyfpError(f"There are no scans in {scans}.")
    folder = scans if scans.is_dir() else scans.parent
    table, dataset = find_cases_table(folder), folder.absolute().parent
    of_a_dataset = not table and folder.absolute().name in IMAGE_FOLDERS and (dataset / "dataset.json").is_file()
    table = find_cases_table(dataset) if of_a_dataset else table
    rows = _rows_of(table, sources, has_other_scans=of_a_dataset or not scans.is_dir()) if table else {}
    for below, own in _by_subfolder(folder, sources).items():
        if table := find_cases_table(below):
            # Its rows may name the scans as a run on that folder alone would.
            named = with_unique_cases([replace(source, case=source.plain_case) for source in own], below)
            for place, row in _rows_of(table, [*named, *own], has_other_scans=False).items():
                rows[place] = _with_tracer_of(row, rows.get(place, CaseRow(row.case)), table)
    return [Job(source, rows.get(_place(source)), option_tracer, uses_age) for source in sources]


def _with_tracer_of(lower: CaseRow, upper: CaseRow, table: Path) -> CaseRow:
    """Only the tracer is taken from a subfolder's table: two sites may each have a subject 1."""
    if len({_standard(row.tracer) for row in (lower, upper) if row.tracer}) > 1:
        raise AmyfpError(f"{table} and a table above it differ on the tracer of {lower.case!r}. Put one right.")
    return replace(upper, tracer=upper.tracer or lower.tracer)


def _standard(name: str) -> str:
    return known.name if (known := find_tracer(name)) else name.casefold()


def _place(source: ScanSource) -> Path:
    """What tells a scan from the others, whatever it is called."""
    return next(iter(source.dicom_files), source.path)


def _by_subfolder(folder: Path, sources: Sequence[ScanSource]) -> dict[Path, list[ScanSource]]:
    within = defaultdict(list)
    for source in sources:
        for parent in _place(source).parents[::-1]:
            if parent != folder and parent.is_relative_to(folder) and source.path.is_relative_to(parent):
                within[parent].append(source)
    return within


def _rows_of(table: Path, sources: Sequence[ScanSource], *, has_other_scans: bool) -> dict[Path, CaseRow]:
    cases = {source.case for source in sources}
    rows: dict[str, CaseRow] = {}
    spellings = {name: source.case for source in sources for name in _windows_spellings(source) if name not in cases}
    for row in without_summaries(read_cases(table), cases):
        first = rows.setdefault(spellings.get(row.case, safe_name(row.case)), row)
        if (first, first.own_columns) != (row, row.own_columns):
            raise AmyfpError(f"{table} has two different rows for the case {row.case!r}. Keep one.")
    unmatched = sorted(rows.keys() - cases)
    # A row that was meant for a scan and misses it would leave that scan with --tracer's tracer.
    lacking = [source for source in sources if source.case not in rows]
    likely = {name: each.case for each in lacking for name in _near_names(each, has_other_scans=has_other_scans)}
    for name in unmatched:
        if meant := likely.get(_loosely(name)):
            saved = "" if meant.isascii() else ", and save the table as 'CSV UTF-8'"
            raise AmyfpError(
                f"{table} has the case {name!r}, and the scan's is {meant!r}. Spell it as the scan does{saved}."
            )
    _refuse_garbled(table, [rows[name].case for name in unmatched], lacking)
    if unmatched and not has_other_scans:
        logger.info("%s has rows without a scan, such as %r: %d in all.", table, unmatched[0], len(unmatched))
    return {_place(source): rows[source.case] for source in sources if source.case in rows}


def _refuse_garbled(table: Path, unmatched: Sequence[str], lacking: Sequence[ScanSource]) -> None:
    """A wrong code page turns one alphabet into another, or into question marks, so no likeness is left to go by."""
    rows = [name for name in unmatched if "?" in name or not name.isascii()]
    scans = [each.case for each in lacking if not (each.case + each.path.name).isascii()]
    if not (rows and scans):
        return
    beside = {image_stem(path) or path.name for path in table.parent.iterdir()}
    if rows := [name for name in rows if name not in beside]:
        raise AmyfpError(
            f"{table} has the case {rows[0]!r}, which may be the scan {scans[0]!r} in another code page. Give that "
            "scan a row, and save the table as 'CSV UTF-8'."
        )


def _windows_spellings(source: ScanSource) -> set[str]:
    """What a file was called on Windows, if its name was unpacked here in the code page of a disk or a zip file."""
    name = os.fsencode((image_stem(source.path) or source.path.name).removesuffix(source.suffix))
    if name.decode(errors="ignore").encode() == name:
        return set()
    return {name.decode(code_page, "replace") for code_page in ("cp1252", "cp850")}


def _near_names(source: ScanSource, *, has_other_scans: bool) -> set[str]:
    """What a row may call this scan by mistake: its name before it was made unique, or that name's first parts."""
    names = (source.case, source.plain_case)
    leading = [name[: gap.start()] for name in names for gap in re.finditer(r"[-_. ]", name)]
    # Where the table serves more than this run, 'P08' may well be the scan beside 'P08_followup'.
    may_be_anothers = has_other_scans and not source.case.startswith("sub-")
    return {
        _loosely(name) for name in (*names, source.plain_case + source.suffix, *(() if may_be_anothers else leading))
    }


def _loosely(case: str) -> str:
    """Without what a spreadsheet or a hand adds or drops: letter case, leading zeros, an extension, `_0000`.

    In a Latin name, all letters beyond ASCII count alike, since a wrong code page turns one into another.
    """
    name = (image_stem(Path(case)) or case).casefold().removesuffix("_0000").lstrip("0")
    return re.sub(r"([^\0-~]|_)+", "_", name) if re.search("[a-z]", name) else name
