"""An archive's own table of Centiloids."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from amyfp.conversion.study import Entry, Study
from amyfp.core.errors import AmyfpError
from amyfp.schemas.dataset import CentiloidKind

logger = logging.getLogger(__name__)


def find_table(root: Path, pattern: str) -> Path | None:
    tables = sorted(root.rglob(pattern))
    if len(tables) > 1:
        raise AmyfpError(f"{root} holds {' and '.join(map(str, tables[:2]))}. Choose one with --table.")
    if not tables:
        logger.warning("%s holds no table of Centiloids named like %s. If you have one, add --table.", root, pattern)
    return tables[0] if tables else None


def with_centiloids(study: Study, rows: Iterable[tuple[str, float | None]], kind: CentiloidKind) -> Study:
    """`rows` are cases and their Centiloids. A case whose rows differ gets none."""
    by_case: defaultdict[str, set[float]] = defaultdict(set)
    for case, centiloid in rows:
        if centiloid is not None:
            by_case[case].add(centiloid)
    return replace(study, entries=tuple(_filled(entry, by_case) for entry in study.entries), centiloid_kind=kind)


def _filled(entry: Entry, by_case: Mapping[str, set[float]]) -> Entry:
    values = by_case.get(entry.row.case, set())
    if len(values) == 1:
        return replace(entry, row=replace(entry.row, centiloid=min(values)))
    note = f"The archive's table has {'Centiloids that differ' if values else 'no usable Centiloid'} for it."
    return replace(entry, notes=(*entry.notes, note))
