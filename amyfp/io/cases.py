"""`cases.csv`: what is known about each case."""

import datetime
import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TypeVar

from amyfp.core.errors import AmyfpError
from amyfp.io.tables import Table, TableError, read_table, write_table

T = TypeVar("T")

TABLE_NAMES = ("cases.csv", "cases.xlsx")

_QUALIFIER = re.compile(r"_?(id|name|[(\[].*)$")


@dataclass(frozen=True)
class CaseRow:
    case: str
    subject: str | None = None
    tracer: str | None = None
    centiloid: float | None = None
    group: str | None = None
    date: datetime.date | None = None
    scanner: str | None = None


COLUMNS = tuple(each.name for each in fields(CaseRow))


def find_cases_table(folder: Path) -> Path | None:
    """The folder's `cases.csv` or `cases.xlsx`, in any letter case."""
    tables = sorted(path for path in folder.glob("[cC]*") if path.name.lower() in TABLE_NAMES)
    if len(tables) > 1:
        raise AmyfpError(f"{folder} holds {' and '.join(path.name for path in tables)}, which may differ. Keep one.")
    return tables[0] if tables else None


def read_cases(path: Path) -> list[CaseRow]:
    """Every row, in order. A case that is listed twice is returned twice."""
    table = read_table(path, required=["case"])
    cases = table.cells("case")
    faults = _misspelt_columns(table)
    faults += [
        f"line {line}: the case is empty. Name it, or remove the row."
        for line, case in zip(table.lines, cases, strict=True)
        if not case
    ]

    def parsed(parse: Callable[[str], list[T]], column: str) -> list[T]:
        try:
            return parse(column)
        except TableError as error:
            faults.extend(error.faults)
            return []

    centiloids, dates = parsed(table.numbers, "centiloid"), parsed(table.dates, "date")
    if faults:
        raise TableError(path, faults)
    subjects, tracers, groups, scanners = map(table.texts, ("subject", "tracer", "group", "scanner"))
    return list(map(CaseRow, cases, subjects, tracers, centiloids, groups, dates, scanners))


def _misspelt_columns(table: Table) -> list[str]:
    """Other columns are ignored, but a tracer or subject that is lost to a slip would change results unseen."""
    absent = [column for column in COLUMNS if column not in table.columns]
    return [
        f"the column '{name}' would be ignored. Rename it to '{close[0]}', or to something unlike that."
        for name in table.columns
        if name not in COLUMNS
        if (close := difflib.get_close_matches(_QUALIFIER.sub("", name), absent, n=1, cutoff=0.83))
    ]


def write_cases(path: Path, rows: Iterable[CaseRow]) -> None:
    write_table(path, COLUMNS, map(asdict, rows))
