"""The columns of a run's tables, and the rows that one result gives them."""

from collections.abc import Iterable

from amyfp.core.digits import minutes
from amyfp.schemas.results import (
    CaseResult,
    Change,
    Decision,
    MeasureChange,
    MeasureResult,
    ParcelResult,
    RegionResult,
)

RESULT_COLUMNS = (
    "case",
    "tracer",
    "status",
    "message",
    "window_min",
    "centiloid",
    "centiloid_method",
    "centiloid_low",
    "centiloid_high",
    "category",
    "suvr",
    "mcsuvr",
    "amyloid_positive",
    "centiloid_regressor",
    "adni_suvr",
    "model_margin_cl",
    "repeatability_cl",
    "subject",
    "date",
    "scanner",
    "resolution_mm",
    "decision",
)
REGION_COLUMNS = ("case", *RegionResult.model_fields)
MEASURE_COLUMNS = ("case", "measure", *MeasureResult.model_fields)
ATLAS_COLUMNS = ("case", *ParcelResult.model_fields)
FINDING_COLUMNS = ("case", "code", "severity", "message", "value")
_TAKEN_NAMES = {
    *RESULT_COLUMNS,
    *REGION_COLUMNS,
    *MEASURE_COLUMNS,
    *FINDING_COLUMNS,
    *ATLAS_COLUMNS,
    *Change.model_fields,
    *MeasureChange.model_fields,
}


def own_cells(result: CaseResult) -> dict[str, str]:
    """The user's columns as the tables name them: one that has the name of a result gets 'cases_' before it."""
    cells: dict[str, str] = {}
    for name, text in result.own_columns.items():
        while name in _TAKEN_NAMES or name in cells:
            name = f"cases_{name}"
        cells[name] = text
    return cells


def own_names(results: Iterable[CaseResult]) -> list[str]:
    return list({name: None for result in results for name in own_cells(result)})


def result_row(result: CaseResult, decision: Decision | None = None) -> dict[str, object]:
    shown = {"window_min": minutes(result.window_min), "decision": decision and decision.cell}
    return {column: shown[column] if column in shown else getattr(result, column) for column in RESULT_COLUMNS}


def region_rows(result: CaseResult) -> list[dict[str, object]]:
    return [{"case": result.case, **region.model_dump()} for region in result.regions]


def measure_rows(result: CaseResult) -> list[dict[str, object]]:
    return [
        {"case": result.case, "measure": name, **each.model_dump(), "window_min": minutes(each.window_min)}
        for name, each in result.measures.items()
    ]


def atlas_rows(name: str, result: CaseResult) -> list[dict[str, object]]:
    return [{"case": result.case, **parcel.model_dump()} for parcel in result.atlases.get(name, ())]


def finding_rows(result: CaseResult) -> list[dict[str, object]]:
    return [
        {"case": result.case} | {column: getattr(finding, column) for column in FINDING_COLUMNS[1:]}
        for finding in result.findings
    ]
