"""The output folder. Each finished case leaves a record, and the tables are put together from the records.

So a run that is stopped loses no finished case, and runs that each take a part of the scans can share the folder.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock

from amyfp.io.atomic import write_bytes
from amyfp.io.json_files import read_json, write_json
from amyfp.io.overwriting import Ledger
from amyfp.io.result_rows import (
    ATLAS_COLUMNS,
    FINDING_COLUMNS,
    MEASURE_COLUMNS,
    REGION_COLUMNS,
    RESULT_COLUMNS,
    atlas_rows,
    finding_rows,
    measure_rows,
    own_cells,
    own_names,
    region_rows,
    result_row,
)
from amyfp.io.tables.table import write_table
from amyfp.schemas.results import (
    CaseResult,
    Decision,
    Listed,
    RunOptions,
)

IMAGE_FOLDERS = _VOIS, _SUVR, _MNI, _WARPS, _Z_MAPS = "vois", "suvr", "mni", "warps", "zmaps"
_BOOKKEEPING, _ATLASES = "bookkeeping", "atlases"

Viewer = Literal["itksnap", "slicer", "freeview"]
_COLOUR_TABLES: dict[Viewer, str] = {
    "itksnap": "labels_itksnap.txt",
    "slicer": "labels_slicer.ctbl",
    "freeview": "labels_freeview.txt",
}
VIEWERS = tuple(_COLOUR_TABLES)


def summary_of(result: CaseResult) -> CaseResult:
    """Without its regions and atlases, which are most of its size."""
    return result.model_copy(update={"regions": (), "atlases": {}})


def decisions_script(decisions: Mapping[str, Decision]) -> bytes:
    by_case = json.dumps({case: each.model_dump() for case, each in sorted(decisions.items())})
    return f"window.amyfpDecisions = {by_case};\n".encode()


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    options: RunOptions | None = None
    """Of its run. Without them, every file that any run may write counts as the run's."""

    @property
    def run_path(self) -> Path:
        return self.path / "run.json"

    @property
    def results_path(self) -> Path:
        return self.path / "results.csv"

    @property
    def regions_path(self) -> Path:
        return self.path / "regions.csv"

    @property
    def measures_path(self) -> Path:
        return self.path / "measures.csv"

    @property
    def findings_path(self) -> Path:
        return self.path / "findings.csv"

    @property
    def label_table_path(self) -> Path:
        return self.path / "labels.csv"

    @property
    def changes_path(self) -> Path:
        return self.path / "changes.csv"

    @property
    def measure_changes_path(self) -> Path:
        return self.path / "measure_changes.csv"

    @property
    def changes_plot_path(self) -> Path:
        return self.path / "changes.png"

    @property
    def methods_path(self) -> Path:
        return self.path / "methods.md"

    @property
    def index_path(self) -> Path:
        return self.path / "index.html"

    @property
    def reviews_path(self) -> Path:
        return self.path / "reviews.csv"

    @property
    def reviews_copy_path(self) -> Path:
        return self.path / _BOOKKEEPING / "reviews_as_written.csv"

    @property
    def reviewed_path(self) -> Path:
        return self.path / _BOOKKEEPING / "reviewed.json"

    @property
    def listed_path(self) -> Path:
        return self.path / _BOOKKEEPING / "listed.json"

    @property
    def decisions_path(self) -> Path:
        """The script by which the pages learn of the decisions."""
        return self.page_path("any").with_name("decisions.js")

    @property
    def reviews_lock(self) -> BaseFileLock:
        """Held to add a decision, and to write or remove what shows them. Whoever needs the gate takes that first."""
        return FileLock(self.locks_path / "reviews")

    @property
    def list_script_path(self) -> Path:
        return self.path / "reports" / "scans.js"

    @property
    def people_path(self) -> Path:
        return self.list_script_path.parent / "people"

    @property
    def locks_path(self) -> Path:
        return self.path / _BOOKKEEPING / "locks"

    @property
    def ledger(self) -> Ledger:
        """Whatever replaces or removes a file that people edit goes through this."""
        return Ledger(self.path / _BOOKKEEPING / "digests")

    @property
    def atlas_ledger(self) -> Ledger:
        """One of their own, since an atlas may be called 'regions'."""
        return Ledger(self.ledger.folder / _ATLASES)

    def atlas_path(self, name: str) -> Path:
        return self.path / _ATLASES / f"{name}.csv"

    def colour_table_path(self, viewer: Viewer) -> Path:
        return self.path / _COLOUR_TABLES[viewer]

    def page_path(self, case: str) -> Path:
        return self.path / f"{case}.html"

    def thumbnail_path(self, case: str) -> Path:
        return self.path / "thumbnails" / f"{case}.png"

    def mni_script_path(self, case: str) -> Path:
        """A small image in MNI space, for its person's page."""
        return self.list_script_path.parent / "mni" / f"{case}.js"

    def suvr_path(self, case: str) -> Path:
        return self.path / _SUVR / f"{case}.nii.gz"

    def mni_path(self, case: str) -> Path:
        return self.path / _MNI / f"{case}.nii.gz"

    def z_map_path(self, case: str) -> Path:
        return self.path / _Z_MAPS / f"{case}.nii.gz"

    def warp_paths(self, case: str) -> tuple[Path, Path]:
        return self.path / _WARPS / f"{case}_to_mni.nii.gz", self.path / _WARPS / f"{case}_from_mni.nii.gz"

    def labels_path(self, case: str) -> Path:
        return self.path / f"{case}.nii.gz"

    def probabilities_path(self, case: str) -> Path:
        return self.path / f"{case}.npz"

    def vois_path(self, case: str) -> Path:
        return self.path / _VOIS / f"{case}.nii.gz"

    def record_path(self, case: str) -> Path:
        return self.path / "records" / f"{case}.json"

    def tables(self) -> list[Path]:
        """Those that are put together from the records."""
        return [
            self.results_path,
            self.regions_path,
            self.measures_path,
            self.findings_path,
            self.changes_path,
            self.measure_changes_path,
            self.methods_path,
        ]

    def label_tables(self) -> list[Path]:
        return [self.label_table_path, *map(self.colour_table_path, VIEWERS)]

    def overviews(self) -> list[Path]:
        return [self.index_path, self.changes_plot_path, self.decisions_path, self.list_script_path, self.listed_path]

    def files_of(self, case: str) -> list[Path]:
        """The record first: a case whose record is gone is not finished."""
        places = (self.record_path, self.labels_path, self.vois_path, self.page_path, self.thumbnail_path)
        by_option = {
            "save_suvr": [self.suvr_path(case)],
            "save_mni": [self.mni_path(case), *self.warp_paths(case)],
            "save_probabilities": [self.probabilities_path(case)],
            "norms": [self.z_map_path(case)],
        }
        chosen = (paths for option, paths in by_option.items() if not self.options or getattr(self.options, option))
        return [*(place(case) for place in places), self.mni_script_path(case), *chain.from_iterable(chosen)]

    def recorded_cases(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("records/[!.]*.json"))

    def record(self, result: CaseResult) -> None:
        """Call this once the case's other files are written."""
        write_json(self.record_path(result.case), result)

    def read_record(self, case: str) -> CaseResult:
        return read_json(self.record_path(case), CaseResult)

    def records(self, cases: Iterable[str] | None = None) -> Iterator[CaseResult]:
        """Read one at a time, so that memory does not grow with the folder."""
        return map(self.read_record, self.recorded_cases() if cases is None else cases)

    def summaries(self, cases: Iterable[str] | None = None) -> list[CaseResult]:
        return list(map(summary_of, self.records(cases)))

    def listed(self) -> Listed:
        return read_json(self.listed_path, Listed) if self.listed_path.exists() else Listed()

    def shows(self, decisions: Mapping[str, Decision]) -> bool:
        """Whether `results.csv` was last written with these."""
        if not self.decisions_path.exists():
            return not decisions
        return self.decisions_path.read_bytes() == decisions_script(decisions)

    def remove(self, case: str) -> None:
        for path in self.files_of(case):
            path.unlink(missing_ok=True)

    def remove_tables(self) -> None:
        for path in self.tables():
            self.ledger.remove(path)
        for name in {entry.stem for entry in self.atlas_ledger.folder.glob("*")}:
            self.atlas_ledger.remove(self.path / _ATLASES / name)

    def write_table(self, path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
        with (self.ledger if path.parent == self.path else self.atlas_ledger).replacing(path) as unfinished:
            write_table(unfinished, columns, rows)

    def write_results(self, results: Sequence[CaseResult], decisions: Mapping[str, Decision]) -> None:
        """`results.csv`, and the decisions for the pages. Hold `reviews_lock` from before they are read."""
        rows = (result_row(result, decisions.get(result.case)) | own_cells(result) for result in results)
        self.write_table(self.results_path, [*RESULT_COLUMNS, *own_names(results)], rows)
        write_bytes(self.decisions_path, decisions_script(decisions))

    def write_tables(self, cases: Sequence[str], atlases: Iterable[str] = ()) -> None:
        """Those that no decision bears on."""
        tables: list[tuple[Path, Sequence[str], Callable[[CaseResult], list[dict[str, object]]]]] = [
            (self.regions_path, REGION_COLUMNS, region_rows),
            (self.measures_path, MEASURE_COLUMNS, measure_rows),
            (self.findings_path, FINDING_COLUMNS, finding_rows),
            *((self.atlas_path(name), ATLAS_COLUMNS, partial(atlas_rows, name)) for name in atlases),
        ]
        own = own_names(self.records(cases))
        for path, columns, rows_of in tables:
            rows = (row | own_cells(result) for result in self.records(cases) for row in rows_of(result))
            self.write_table(path, [*columns, *own], rows)
