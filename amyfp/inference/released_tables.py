"""Taking over the tables of a run that release 0.1.0 wrote."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from amyfp.core.errors import AmyfpError
from amyfp.io.result_rows import REGION_COLUMNS, RESULT_COLUMNS, region_rows, result_row
from amyfp.io.results import OutputFolder
from amyfp.io.tables.table import write_table
from amyfp.quantification.changes import changes, visits_by_subject
from amyfp.schemas.results import Change


def enter_released_tables(folder: OutputFolder) -> None:
    """Release 0.1.0 kept no ledger, so its tables are made again from its records, to tell whether they were edited."""
    if not folder.results_path.exists() or folder.ledger.entries(folder.results_path):
        return
    cases = sorted(folder.recorded_cases(), key=str.casefold)
    regions = (row for result in folder.records(cases) for row in region_rows(result))
    # With a damaged record that cannot be told, and the tables are kept.
    with suppress(AmyfpError), TemporaryDirectory() as scratch:
        results = folder.summaries(cases)
        changed = map(Change.model_dump, changes(visits_by_subject(results)))
        for path, columns, last, rows in (
            (folder.changes_path, tuple(Change.model_fields), "message", changed),
            (folder.regions_path, REGION_COLUMNS, "volume_right_ml", regions),
            (folder.results_path, RESULT_COLUMNS, "scanner", map(result_row, results)),
        ):
            write_table(again := Path(scratch, path.name), columns[: columns.index(last) + 1], rows)
            folder.ledger.enter(path, again)
