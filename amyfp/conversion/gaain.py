"""The GAAIN Centiloid Project's archives. Their layouts are second-hand. A case is `SUBJECT_tracer`."""

import re
from collections.abc import Iterator
from pathlib import Path

from amyfp.conversion.centiloids import find_table, with_centiloids
from amyfp.conversion.study import Entry, Study, one_for_each_case
from amyfp.core.errors import AmyfpError
from amyfp.io.descriptions import says_uncorrected
from amyfp.io.tables.cases import CaseRow
from amyfp.io.tables.sheets import read_sheets
from amyfp.scans.discovery import find_scans
from amyfp.scans.sources import Skipped
from amyfp.schemas.tracers import PIB_LINE, tracers_named_in

# AD01_PiB_5070, GE_F18_FMT_AD_106_NIFTI, 2002_PET_FBB and 411884_PiB3_AC; not AD-100_PET_5070 or 2024_download.
_SUBJECT = re.compile(
    r"(?:GE_(?:\w+_)?)?((?:AD|YC|YHV|E|Y)_?\d{2,4}|\d{4}(?=_(?i:PET|FBB|PiB))|\d{6})(?![A-Za-z\d])", re.ASCII
)
_GROUPS = {"AD": r"AD\d\d", "young_control": r"(YC|YHV_|Y)\d+"}
# The level-1 table has the subject, four SUVRs and four Centiloids. The second of each is the whole cerebellum's.
_SUVR_COLUMN, _CENTILOID_COLUMN = 2, 6
_ROUNDING_CL = 2.0


def find_gaain(root: Path, table: Path | None) -> Study:
    found = find_scans(root)
    entries, skipped = [], list(found.skipped)
    for source in found.sources:
        names = source.path.relative_to(root).parts
        subject = next((match[1] for name in names if (match := _SUBJECT.match(name))), None)
        # DICOM says what it is. Only its own name tells a NIfTI PET from the MRI beside it.
        tracer = next(filter(None, map(_tracer, reversed(names) if source.dicom_files else names[-1:])), None)
        if subject and tracer:
            group = next((group for group, pattern in _GROUPS.items() if re.fullmatch(pattern, subject)), None)
            entries.append(Entry(source, CaseRow(f"{subject}_{tracer}", subject, group=group), tracer))
        else:
            skipped.append(Skipped(source.path, f"its name gives no GAAIN {'tracer' if subject else 'subject'}"))
    study = one_for_each_case(entries, skipped, preferred=_is_corrected_nifti)
    table = table or find_table(root, "SupplementaryTable1.xlsx")
    return with_centiloids(study, _level_1_centiloids(table), "standard") if table else study


def _is_corrected_nifti(entry: Entry) -> bool:
    return not (entry.source.dicom_files or says_uncorrected(entry.source.path.name))


def _tracer(name: str) -> str | None:
    spelled = re.sub(r"(?i)pib\d", "PiB", name).replace("_FMT_", "_flutemetamol_")
    named = tracers_named_in(spelled)
    return named[0].name if len(named) == 1 else None


def _level_1_centiloids(path: Path) -> list[tuple[str, float]]:
    """The table has no header to go by, so each Centiloid is checked against the SUVR beside it."""
    rows = []
    for line, cells in _subject_lines(path):
        try:
            suvr, centiloid = (float(cells[at].replace(",", ".")) for at in (_SUVR_COLUMN, _CENTILOID_COLUMN))
            agree = abs(PIB_LINE.centiloid(suvr) - centiloid) <= _ROUNDING_CL
        except ValueError:
            agree = False
        if not agree:
            raise AmyfpError(
                f"{path}, line {line}: columns C and G are not a whole-cerebellum SUVR and its Centiloid. "
                "Give GAAIN's SupplementaryTable1.xlsx as it comes, or your own table with --cases."
            )
        rows.append((f"{cells[0]}_pib", centiloid))
    if not rows:
        raise AmyfpError(f"{path} has no rows for subjects such as AD01. Give any other table with --cases.")
    return rows


def _subject_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    for line, raw in (line for sheet in read_sheets(path) for line in sheet.lines):
        cells = ["".join(cell.split()) for cell in raw]
        if len(cells) > _CENTILOID_COLUMN and re.fullmatch(r"AD\d\d|YC\d{3}", cells[0]):
            yield line, cells
