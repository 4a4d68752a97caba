"""The tables that calibration reads. Beside amyfp's column names, those of GAAIN's transcribed tables are known."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path

from amyfp.calibration.levels import AnchorScan, Pair
from amyfp.core.errors import AmyfpError
from amyfp.io.tables.table import Table, TableError, read_table
from amyfp.schemas.calibration import LeftOut
from amyfp.schemas.results import CaseResult
from amyfp.schemas.tracers import PIB, Measure, Tracer, find_tracer, half_life_named_in, metric_name_of

_NAME_COLUMNS = ("case", "subject", "sub_id")
MOST_DAYS_APART = 90
_REJECTED = "rejected by a reviewer"
_SUVR_RANGE = (0.3, 6.0)
_TRACER_COLUMN = re.compile("tracer|ligand|pharmaceutical|compound")
_YOUNG = re.compile(r"(young|yc|yhc|yhv)(?![a-z])", re.IGNORECASE)
_PATIENT = re.compile(r"(ad|alzheimers?|patients?)(?![a-z])", re.IGNORECASE)


def read_pairs(path: Path, tracer: str | None, measure: Measure) -> tuple[str | None, list[Pair], list[LeftOut]]:
    """One tracer's name, its pairs, and those of its rows that lack a value."""
    table, (pib_column, column) = _read(path, ("pib_suvr", "pib_suvr_wcb"), _suvr_columns(measure, "f18_suvr_wcb"))
    # A row of means or SDs would pass for a pair. It is not dropped unasked, since 'SD' may be a person's initials.
    if faults := [
        f"line {line}: '{words}' reads as a summary of other rows. Remove the row, or rename it if it is a person's."
        for line, words in table.summaries.items()
    ]:
        raise TableError(path, faults)
    tracer, chosen = _rows_of_one_tracer(table, tracer)
    pairs, left_out = [], []
    rows = zip(table.lines, _suvrs(table, pib_column), _suvrs(table, column), table.cells("group"), strict=True)
    for line, pib_suvr, suvr, group in (row for row, wanted in zip(rows, chosen, strict=True) if wanted):
        if pib_suvr is None or suvr is None:
            left_out.append(LeftOut(name=f"line {line}", reason=f"{column if pib_suvr else pib_column} is empty"))
        else:
            pairs.append(Pair(pib_suvr, suvr, young=bool(_YOUNG.match(group))))
    return tracer, pairs, left_out


def pair_results(
    results: Sequence[CaseResult], tracer: str | None, measure: Measure, rejected: Collection[str]
) -> tuple[str, list[Pair], list[LeftOut]]:
    """From a prediction: one tracer's name, its scans each beside the subject's PiB scan, and those left out."""
    others = sorted({result.tracer for result in results if result.tracer and result.kind == "amyloid"} - {PIB.name})
    chosen = [name for name in others if not tracer or find_tracer(tracer, [find_tracer(name) or Tracer(name=name)])]
    if not others:
        raise AmyfpError(
            "Level 2 needs PiB and one other tracer, and no other was read. For a tracer that the model does not know, "
            "fine-tune it first, or give a table of the pairs' SUVRs."
        )
    if len(chosen) != 1:
        raise AmyfpError(f"Level 2 needs PiB and one other tracer. Choose with --tracer from: {', '.join(others)}.")
    with_pib, suvrs = defaultdict(list), _suvrs_of(results, measure)
    own, pairs, left_out = [], [], []
    for result in results:
        if result.case in rejected and result.tracer in (PIB.name, chosen[0]):
            left_out.append(LeftOut(name=result.case, reason=f"it is {_REJECTED}"))
        elif result.tracer == PIB.name and result.subject:
            with_pib[result.subject].append(result)
        elif result.tracer == chosen[0]:
            own.append(result)
    scans = Counter(result.subject for result in own)
    for result in own:
        pib = next(iter(found := with_pib[result.subject or ""]), None)
        if pib is None or len(found) > 1 or scans[result.subject] > 1:
            reason = "its subject has not exactly one scan of each tracer"
        elif pib.date and result.date and abs((pib.date - result.date).days) > MOST_DAYS_APART:
            reason = f"its PiB scan is over {MOST_DAYS_APART} days away, and amyloid builds up"
        elif not (pib.suvr and (suvr := suvrs.get(result.case)) and pib.status == result.status == "ok"):
            reason = "it or its PiB scan is not ok, or has no SUVR"
        else:
            pairs.append(Pair(pib.suvr, suvr, young=False))
            continue
        left_out.append(LeftOut(name=result.case, reason=reason))
    return chosen[0], pairs, left_out


def _suvrs_of(results: Sequence[CaseResult], measure: Measure) -> dict[str, float | None]:
    name, found = metric_name_of(measure), sorted({name for result in results for name in result.measures})
    if found and name not in found:
        raise AmyfpError(f"The predictions have no measure {name!r}. Give --measure one of: {', '.join(found)}.")
    return {result.case: result.measures[name].suvr for result in results if name in result.measures}


def pib_suvrs(results: Sequence[CaseResult], measure: Measure) -> list[tuple[str, float | None]]:
    """From a prediction: each case that may be PiB's, with its SUVR."""
    suvrs = _suvrs_of(results, measure)
    return [(result.case, suvrs.get(result.case)) for result in results if result.tracer in (None, PIB.name)]


def read_pib_suvrs(path: Path, measure: Measure) -> list[tuple[str, float | None]]:
    """The same from a table."""
    table, (name_column, column) = _read(path, _NAME_COLUMNS, _suvr_columns(measure, "suvr_wc"))
    rows = zip(table.cells(name_column), _suvrs(table, column), _may_be_pib(table), strict=True)
    return [(case, suvr) for case, suvr, pib in rows if pib]


def read_rejected(path: Path) -> set[str]:
    """The cases that a table like `results.csv` shows as rejected."""
    table, (name_column,) = _read(path, _NAME_COLUMNS)
    rows = zip(table.cells(name_column), table.cells("decision"), strict=True)
    return {case for case, decision in rows if decision.casefold().removeprefix("outdated_").startswith("reject")}


def read_anchors(
    measured: Sequence[tuple[str, float | None]], published: Path, measure: Measure, rejected: Collection[str]
) -> tuple[list[AnchorScan], list[LeftOut]]:
    """Each published subject's PiB scan among the `measured`, and the subjects that have none with a value."""
    scans, missing = [], []
    for subject, (published_cl, young) in _published_subjects(published).items():
        # AD01 is in AD01_PiB_5070, but not in AD010.
        within = re.compile(rf"(?<![^\W_]){re.escape(subject)}(?![^\W_])", re.IGNORECASE)
        found = [row for row in measured if row[0] == subject] or [row for row in measured if within.search(row[0])]
        if len(kept := [row for row in found if row[0] not in rejected]) > 1:
            raise AmyfpError(f"The results have {kept[0][0]!r} and {kept[1][0]!r} for {subject!r}. Keep one of them.")
        if kept and (suvr := kept[0][1]):
            scans.append(AnchorScan(suvr, published_cl, young))
        else:
            fault = f"has no {measure}" if kept else f"is {_REJECTED}"
            missing.append(LeftOut(name=subject, reason=f"its scan {fault}" if found else "it has no PiB scan"))
    return scans, missing


def _published_subjects(path: Path) -> dict[str, tuple[float, bool]]:
    """Each subject's Centiloid, and whether it is a young control."""
    table, (name_column, column) = _read(path, _NAME_COLUMNS, ("centiloid", "cl_wc"))
    columns = table.cells(name_column), table.texts("group"), table.numbers(column), _may_be_pib(table)
    subjects, faults = {}, []
    for line, name, group, centiloid, pib in zip(table.lines, *columns, strict=True):
        if not pib:
            continue
        young = bool(_YOUNG.match(group or name))
        if not (young or _PATIENT.match(group or name)):
            faults.append(f"line {line}: '{group or name}' is in neither group. Give the group YC or AD, or remove it.")
        elif centiloid is None or not name:
            faults.append(f"line {line}: {column if name else name_column} is empty. Fill it in, or remove the row.")
        elif name in subjects:
            faults.append(f"line {line}: '{name}' is listed again. Keep one row.")
        else:
            subjects[name] = centiloid, young
    if faults:
        raise TableError(path, faults)
    return subjects


def _suvr_columns(measure: Measure, gaain: str) -> tuple[str, ...]:
    """In a table that is made from `results.csv`, `suvr` is the standard one. It has `mcsuvr` too, but few others."""
    return {"suvr": ("suvr", gaain), "mcsuvr": ("mcsuvr", "suvr")}.get(measure, (measure, f"{measure}_suvr"))


def _read(path: Path, *spellings: Sequence[str]) -> tuple[Table, tuple[str, ...]]:
    """The table, and for each required column the first of its spellings that the table has."""
    errors = []
    for columns in product(*spellings):
        try:
            return read_table(path, columns), columns
        except TableError:
            raise
        except AmyfpError as error:
            errors.append(error)
    raise errors[0]


def _suvrs(table: Table, column: str) -> list[float | None]:
    values, (low, high) = table.numbers(column), _SUVR_RANGE
    if faults := [
        f"line {line}, {column}: {value:g} is not an SUVR, which lies from {low:g} to {high:g}. Correct or empty it."
        for line, value in zip(table.lines, values, strict=True)
        if value is not None and not low <= value <= high
    ]:
        raise TableError(table.path, faults)
    return values


def _may_be_pib(table: Table) -> list[bool]:
    return [name is None or find_tracer(name) == PIB for name in table.texts("tracer")]


def _rows_of_one_tracer(table: Table, wanted: str | None) -> tuple[str | None, list[bool]]:
    """Pairs of different tracers lie on different lines, so they are never pooled."""
    seen: list[Tracer] = []

    def standard(name: str) -> str:
        if not (tracer := find_tracer(name) or find_tracer(name, seen)):
            seen.append(tracer := Tracer(name=name, half_life_min=half_life_named_in(name)))
        return tracer.name

    wanted = standard(wanted) if wanted else None
    names = [name and standard(name) for name in table.texts("tracer")]
    listed = sorted(set(filter(None, names)))
    if not listed:
        _refuse_tracers_elsewhere(table)
        return wanted, [True] * len(names)
    if empty := [line for line, name in zip(table.lines, names, strict=True) if not name]:
        raise TableError(
            table.path, [f"line {line}: the tracer is empty. Name it, as other rows do." for line in empty]
        )
    if wanted is None and len(listed) > 1:
        raise AmyfpError(
            f"{table.path} holds pairs of {', '.join(listed)}, and each needs its own equation. "
            "Choose one with --tracer."
        )
    if wanted and wanted not in listed:
        raise AmyfpError(f"{table.path} has no pairs of {wanted}. Give --tracer one of: {', '.join(listed)}.")
    wanted = wanted or listed[0]
    return wanted, [name == wanted for name in names]


def _refuse_tracers_elsewhere(table: Table) -> None:
    """A column of tracers under another heading would be ignored, and its tracers pooled."""
    for column in table.columns:
        words = {cell for cell in table.texts(column) if cell and any(map(str.isalpha, cell))}
        if words and (_TRACER_COLUMN.search(column) or any(map(find_tracer, words))):
            raise AmyfpError(
                f"{table.path}: the column '{column}' seems to name tracers. Name it 'tracer', or drop it."
            )
