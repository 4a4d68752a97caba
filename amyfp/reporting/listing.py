"""What the list of scans is sorted and filtered by."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from amyfp.io.result_rows import own_cells, own_names
from amyfp.quantification.centiloid import POSITIVE_ABOVE
from amyfp.schemas.results import CaseResult

SCALE_CL = (-30, 170)
BIN_CL = 10
_MOST_CHOICES = 30
"""A column with more values than this gets no menu, and is searched as text."""

Entry = dict[str, object]


@dataclass(frozen=True)
class Column:
    title: str
    width: str
    is_number: bool = False
    always: bool = False


_COLUMNS = {
    "case": Column("Case", "minmax(6em, 2.6fr)", always=True),
    "subject": Column("Subject", "minmax(5em, 1.4fr)"),
    "date": Column("Date", "6.2em"),
    "status": Column("Status", "4.8em", always=True),
    "decision": Column("Decision", "minmax(7.5em, 1.2fr)", always=True),
    "tracer": Column("Tracer", "7em"),
    "centiloid": Column("Centiloid", "7.5em", is_number=True),
    "category": Column("Category", "6.8em"),
    "regressor": Column("Regressor", "6.2em", is_number=True),
    "centaur": Column("CenTauRz", "6.2em", is_number=True),
}


def entry(result: CaseResult, person_page: str | None) -> Entry:
    """A value for each column, and `text` to search in."""
    own, universal = own_cells(result), result.measures.get("centaur_universal")
    facts = result.model_dump(mode="json", include={"case", "subject", "date", "status", "tracer", "category"})
    further = (result.scanner, result.message, *(each.code for each in result.findings))
    words = (*facts.values(), *further, *(f"{name}: {text}" for name, text in own.items() if text))
    return facts | {
        "centiloid": result.centiloid,
        "regressor": result.centiloid_regressor,
        "centaur": universal and universal.value,
        "own": own,
        "person": person_page,
        "text": " ".join(filter(None, words)).lower(),
    }


def columns(entries: Sequence[Entry]) -> dict[str, Column]:
    """Without those in which no scan has a value."""
    return {key: each for key, each in _COLUMNS.items() if each.always or any(one[key] is not None for one in entries)}


def choices(results: Sequence[CaseResult]) -> dict[str, list[str]]:
    """The values of each of the user's columns that is worth a menu."""
    rows = list(map(own_cells, results))
    values = {name: {row.get(name, "") for row in rows} for name in own_names(results)}
    return {name: sorted(own - {""}) for name, own in values.items() if 1 < len(own) <= _MOST_CHOICES}


def histogram(results: Sequence[CaseResult]) -> Counter[float]:
    """Of the scans that are ok, by where each bar starts."""
    return Counter(_bar_of(each.centiloid) for each in results if each.status == "ok" and each.centiloid is not None)


def _bar_of(centiloid: float) -> float:
    """Both edges of the intermediate band belong to that band."""
    start = centiloid // BIN_CL * BIN_CL - BIN_CL * (centiloid == POSITIVE_ABOVE)
    return min(max(start, SCALE_CL[0]), SCALE_CL[1] - BIN_CL)
