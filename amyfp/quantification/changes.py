"""How each person's measures changed between their scans, and whether by more than a repeated scan would."""

import datetime
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

from amyfp.core.digits import minutes
from amyfp.core.findings import Finding, doubt, message_of, note, status_of
from amyfp.quantification.quantities import same_window
from amyfp.quantification.suvr import NORMAL_95, REPEATABILITY
from amyfp.schemas.metric import Window
from amyfp.schemas.results import CaseResult, Change, MeasureChange, Visit

ScanT = TypeVar("ScanT", bound=Visit | CaseResult)

_DAYS_A_YEAR = 365.25
_LEAST_DAYS_FOR_A_RATE = 90
"""Over a shorter time, a rate would only magnify the noise."""
ALIKE_WITHIN_MM = 1.5
"""Less would mistake the error of two estimates for a change of scanner."""
_SCANNER_NOT_STATED = note("scanner_not_stated", "The scanner is not stated, and is taken to be the same.")
_AMYLOIDS_REPEATABILITY = note("repeatability_assumed", "The repeatability is amyloid's, and tau's may be poorer.")


def visits_by_subject(results: Iterable[CaseResult]) -> dict[str, list[Visit]]:
    """The scans of each person who has several with a date and a Centiloid, in the order of their dates."""
    visits = defaultdict(list)
    for result in results:
        if result.subject and result.date and result.centiloid is not None and result.repeatability_cl is not None:
            visits[result.subject].append(Visit(**result.model_dump(include=set(Visit.model_fields))))
    return {
        subject: sorted(own, key=lambda visit: (visit.date, visit.case))
        for subject, own in sorted(visits.items())
        if len(own) > 1
    }


def changes(visits: dict[str, list[Visit]]) -> Iterator[Change]:
    for subject, own in visits.items():
        yield from (_change(subject, *pair) for pair in _pairs(own))


def measure_changes(results: Iterable[CaseResult]) -> Iterator[MeasureChange]:
    """For each measure, among a person's dated scans of one kind that have it."""
    series = defaultdict(list)
    for result in sorted((each for each in results if each.date), key=lambda each: (each.date, each.case)):
        for name, measure in result.measures.items():
            if result.subject and measure.suvr:
                series[result.subject, name, result.kind].append(result)
    for (subject, name, _), own in sorted(series.items()):
        yield from (_measure_change(subject, name, *pair) for pair in _pairs(own))


def _pairs(own: Sequence[ScanT]) -> Iterator[tuple[ScanT, ScanT, list[Finding]]]:
    """From each scan to the next, and also from the first to the last, with the findings on comparing the two."""
    overall = [(own[0], own[-1])] if len(own) > 2 else []
    repeated = {earlier.date for earlier, later in pairwise(own) if earlier.date and earlier.date == later.date}
    for first, second in [*pairwise(own), *overall]:
        notes = [] if first.scanner and second.scanner else [_SCANNER_NOT_STATED]
        yield first, second, [*_doubts(first, second, repeated)] or notes


def _measure_change(
    subject: str, name: str, first: CaseResult, second: CaseResult, findings: list[Finding]
) -> MeasureChange:
    before, after = first.measures[name], second.measures[name]
    findings = [*findings, *_of_windows(before.window_min, after.window_min)]
    from_suvr, to_suvr = before.suvr or 0, after.suvr or 0
    change_suvr, percent = round(to_suvr - from_suvr, 4), round(100 * (to_suvr / from_suvr - 1), 2)
    limit = round(NORMAL_95 * REPEATABILITY * math.hypot(from_suvr, to_suvr), 4)
    change = None if before.value is None or after.value is None else round(after.value - before.value, 2)
    return MeasureChange(
        **_span(subject, first, second, findings + [_AMYLOIDS_REPEATABILITY] * (first.kind == "tau")),
        measure=name,
        from_suvr=from_suvr,
        to_suvr=to_suvr,
        change_suvr=change_suvr,
        change_percent=percent,
        change_percent_a_year=_a_year(percent, first, second),
        from_value=before.value,
        to_value=after.value,
        change=change,
        change_a_year=_a_year(change, first, second),
        unit=before.unit or after.unit,
        reference=before.reference,
        repeatability_suvr=limit,
        exceeds_repeatability=abs(change_suvr) > limit if status_of(findings) == "ok" else None,
    )


def _change(subject: str, first: Visit, second: Visit, findings: list[Finding]) -> Change:
    findings = [*findings, *_of_windows(first.window_min, second.window_min)]
    # Compared as they are written, so that a row never contradicts itself.
    change_cl = round(second.centiloid - first.centiloid, 2)
    limit_cl = round(math.hypot(first.repeatability_cl, second.repeatability_cl), 2)
    return Change(
        **_span(subject, first, second, findings),
        from_centiloid=first.centiloid,
        to_centiloid=second.centiloid,
        change_cl=change_cl,
        change_cl_a_year=_a_year(change_cl, first, second),
        repeatability_cl=limit_cl,
        exceeds_repeatability=abs(change_cl) > limit_cl if status_of(findings) == "ok" else None,
    )


def _span(subject: str, first: ScanT, second: ScanT, findings: list[Finding]) -> dict[str, Any]:
    """The columns that both tables have."""
    return {
        "subject": subject,
        "from_case": first.case,
        "to_case": second.case,
        "from_date": first.date,
        "to_date": second.date,
        "years": round(_days(first, second) / _DAYS_A_YEAR, 2),
        "status": status_of(findings),
        "message": message_of(findings),
    }


def _days(first: ScanT, second: ScanT) -> int:
    return (second.date - first.date).days if first.date and second.date else 0


def _a_year(change: float | None, first: ScanT, second: ScanT) -> float | None:
    days = _days(first, second)
    return round(change * _DAYS_A_YEAR / days, 2) if change is not None and days >= _LEAST_DAYS_FOR_A_RATE else None


def _of_windows(before: Window | None, after: Window | None) -> Iterator[Finding]:
    if before and after and not same_window(before, after):
        cause = f"The window changed from {minutes(before)} to {minutes(after)} minutes, and that alone moves an SUVR."
        yield doubt("visits_unlike", cause)


def _doubts(first: ScanT, second: ScanT, repeated: set[datetime.date]) -> Iterator[Finding]:
    for name, before, after in (
        ("tracer", first.tracer, second.tracer),
        ("scanner", first.scanner, second.scanner),
        ("method", first.centiloid_method, second.centiloid_method),
    ):
        if before and after and before.casefold() != after.casefold():
            cause = f"The {name} changed from {before} to {after}, and the repeatability holds only without that."
            yield doubt("visits_unlike", cause)
    from_mm, to_mm = (visit.smoothed_to_mm or visit.resolution_mm for visit in (first, second))
    if from_mm and to_mm and round(abs(to_mm - from_mm), 2) > ALIKE_WITHIN_MM:
        cause = f"The resolution changed from {from_mm:g} to {to_mm:g} mm, and that alone moves an SUVR."
        yield doubt("resolutions_unlike", cause, f"Read both with --resolution {max(from_mm, to_mm):g}.")
    for visit in (first, second):
        if visit.status != "ok":
            yield doubt("visit_under_review", f"The scan {visit.case} is under review.")
    for date in sorted(repeated & {first.date, second.date}):
        cause = f"There are several scans of {date}, which may be reconstructions of one."
        yield doubt("visits_on_one_day", cause, "Keep one.")
