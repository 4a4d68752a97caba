"""A run's folder, as an export reads it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI
from amyfp.core.errors import AmyfpError
from amyfp.io.json_files import read_json
from amyfp.io.results import OutputFolder
from amyfp.io.tables.label_names import read_label_names
from amyfp.quantification.suvr import VOI_VALUES
from amyfp.scans.not_scans import check_holds_results
from amyfp.schemas.metric import MAIN_METRICS
from amyfp.schemas.results import CaseResult, Decision, Run


@dataclass(frozen=True)
class FinishedRun:
    folder: OutputFolder
    run: Run
    cases: Sequence[str]
    decisions: Mapping[str, Decision]

    @classmethod
    def open(cls, path: Path, decisions_of: Callable[[OutputFolder], Mapping[str, Decision]]) -> "FinishedRun":
        check_holds_results(path)
        run = read_json(OutputFolder(path).run_path, Run)
        folder = OutputFolder(path, run.options)
        if not (cases := sorted({*folder.recorded_cases()} - {*folder.listed().withheld}, key=str.casefold)):
            raise AmyfpError(f"The run in {path} has finished no scan. Complete it with --continue_prediction.")
        return cls(folder, run, cases, decisions_of(folder))

    def results(self) -> Iterator[CaseResult]:
        return self.folder.records(self.cases)

    def is_rejected(self, case: str) -> bool:
        return case in self.decisions and self.decisions[case].decision == "reject"

    def has(self, case: str, path: Path) -> bool:
        """Whether the run wrote this file for the case. People put their own work under such names too."""
        return path in self.folder.files_of(case) and path.exists()

    def label_names(self) -> dict[int, str]:
        """Without the background."""
        names = read_label_names(path) if (path := self.folder.label_table_path).exists() else {}
        return {value: name for value, name in names.items() if value}

    def methods(self) -> str:
        """Empty for a run of release 0.1.0."""
        path = self.folder.methods_path
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def voi_names(result: CaseResult) -> dict[int, str]:
    """What each value of the scan's map of VOIs stands for."""
    tau = MAIN_METRICS["tau"][0]
    if tau.name in result.measures:
        return {TARGET_VOI: "centaur_masks", REFERENCE_VOI: str(tau.reference)}
    return {value: name for name, value in VOI_VALUES.items()}
