"""A raw dataset folder, and everything that can be wrong with one."""

import logging
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI
from amyfp.core.counting import counted
from amyfp.core.errors import AmyfpError, ScanError
from amyfp.core.image import Image
from amyfp.core.spelling import near_misses
from amyfp.datasets.listed import Listed, listed_cases
from amyfp.io.images import HEADER_HALVES, image_extension, image_stem, open_image, read_labels
from amyfp.io.json_files import read_json
from amyfp.io.tables.cases import CaseRow, find_cases_table, read_cases, without_summaries
from amyfp.scans.case_names import safe_name
from amyfp.scans.discovery import Found, ScanSource, find_scans
from amyfp.scans.reading import Scan, read_scan
from amyfp.scans.state import source_files, state_digest
from amyfp.schemas.channels import Channels
from amyfp.schemas.dataset import DatasetDescription
from amyfp.schemas.tracers import Tracer, find_tracer, with_known_tracers

Part = Literal["Tr", "Ts"]

_KEYS_THAT_MATTER = DatasetDescription.model_fields.keys() - {"format_version", "numTraining", "file_ending"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Problem:
    case: str
    text: str


class DatasetError(AmyfpError):
    def __init__(self, folder: Path, problems: Iterable[Problem]) -> None:
        self.folder, self.problems = folder, sorted(set(problems))
        super().__init__(folder, self.problems)

    def __str__(self) -> str:
        heading = f"{self.folder.name} has {counted(len(self.problems), 'problem')}:"
        return "\n".join([heading, *(f"  {problem.case}: {problem.text}" for problem in self.problems)])


@dataclass(frozen=True)
class RawCase:
    part: Part
    source: ScanSource
    labels: Path | None
    vois: Path | None
    masks: Path | None
    mni: Path | None
    row: CaseRow


@dataclass(frozen=True)
class LoadedCase:
    row: CaseRow
    scan: Scan
    labels: Image | None
    vois: Image | None
    masks: Image | None
    mni: Image | None
    """(x, y, z, 3), on a grid of its own."""


@dataclass(frozen=True)
class RawDataset:
    folder: Path
    description: DatasetDescription
    cases: tuple[RawCase, ...]
    problems: tuple[Problem, ...]
    """Those that show without opening an image; `load` finds the others."""

    def load(self, case: RawCase) -> LoadedCase:
        """Read a case's files, or raise a `DatasetError` with all that is wrong with them."""
        tracers = with_known_tracers(self.description.tracers)
        # An unknown tracer is among the dataset's problems already, and must not hide the case's others.
        tracer = case.row.tracer if case.row.tracer and find_tracer(case.row.tracer, tracers) else None
        only_tracer = tracers[0] if len(self.description.tracers) == 1 else None
        faults, scan = [], None
        try:
            scan = read_scan(case.source, tracers=tracers, table_tracer=tracer, fallback_tracer=only_tracer)
        except ScanError as error:
            faults.append(str(error))
        if scan and scan.tracer is None and case.row.tracer is None and case.row.centiloid is not None:
            faults.append("It has a Centiloid but no tracer. Name one in cases.csv, or the only one in dataset.json.")
        labels = _read_map(case.labels, scan, self.description.labels.values(), faults)
        vois = _read_map(case.vois, scan, (0, TARGET_VOI, REFERENCE_VOI), faults)
        masks = _read_map(case.masks, scan, range(2 ** len(self.description.mask_names)), faults)
        mni = _read_places(case.mni, faults) if case.mni else None
        if faults or scan is None:
            raise DatasetError(self.folder, [Problem(case.row.case, fault) for fault in faults])
        return LoadedCase(case.row, scan, labels, vois, masks, mni)

    def digest(self) -> str:
        """Changes with the training cases' files and rows, and with `dataset.json`."""
        cases = [case for case in self.cases if case.part == "Tr"]
        files = ((*source_files(case.source), case.labels, case.vois, case.masks, case.mni) for case in cases)
        paths = (path for own in files for path in own if path)
        return state_digest(paths, [case.row for case in cases], self.description.model_dump_json())


def open_dataset(folder: Path) -> RawDataset:
    problems: list[Problem] = []
    description = _read_description(folder / "dataset.json", problems)
    listed = listed_cases(folder / "dataset.json", description)
    training = listed.sources if listed else _find_sources(folder / "imagesTr", description.channels)
    test = _find_sources(folder / "imagesTs", description.channels)
    rows = _read_rows(folder, description, {source.plain_case for source in (*training, *test)}, problems)
    cases = _cases_of(folder, "Tr", training, listed, rows, problems)
    cases += _cases_of(folder, "Ts", test, None, rows, problems)

    by_name = defaultdict(list)
    for case in cases:
        by_name[case.row.case.casefold()].append(case)
    for same in (same for same in by_name.values() if len(same) > 1):
        files = ", ".join(Path(os.path.relpath(case.source.path, folder)).as_posix() for case in same)
        problems.append(Problem(same[0].row.case, f"Duplicate case: {files}. Keep one."))
    absent = rows.keys() - {case.row.case for case in cases}
    problems += [Problem(name, "It is in the table of cases, but its image is missing.") for name in absent]

    found = sum(case.part == "Tr" for case in cases)
    if found == 0:
        problems.append(Problem("imagesTr", "It is missing or holds no scans."))
    elif description.numTraining not in (None, found):
        holder = "its key dataset" if listed else "imagesTr"
        problems.append(Problem("dataset.json", f"numTraining is {description.numTraining}; {holder} holds {found}."))
    return RawDataset(folder, description, tuple(cases), tuple(problems))


def _read_description(path: Path, problems: list[Problem]) -> DatasetDescription:
    description = read_json(path, DatasetDescription)
    # Any other key is allowed, so a slip can only be pointed out.
    for key, meant in near_misses(description.model_fields_set, _KEYS_THAT_MATTER).items():
        logger.warning("%s has the key %r, which is not read. If it is meant as %r, rename it.", path, key, meant)
    first: dict[str, Tracer] = {}
    for tracer in description.tracers:
        if first.setdefault(tracer.name, tracer) != tracer:
            problems.append(Problem(path.name, f"tracers has different entries for {tracer.name}. Keep one."))
    return description


def _read_rows(
    folder: Path, description: DatasetDescription, scans: Container[str], problems: list[Problem]
) -> dict[str, CaseRow]:
    try:
        table = find_cases_table(folder)
        listed = read_cases(table) if table else []
    except AmyfpError as error:
        problems.append(Problem("the table of cases", str(error)))
        return {}
    tracers = with_known_tracers(description.tracers)
    rows: dict[str, CaseRow] = {}
    for row in without_summaries((replace(row, case=safe_name(row.case)) for row in listed), scans):
        if row.case in rows:
            problems.append(Problem(row.case, "Duplicate case: it has more than one row in the table of cases."))
        if row.tracer and not find_tracer(row.tracer, tracers):
            problems.append(Problem(row.case, f"Unknown tracer {row.tracer!r}. Declare it in dataset.json's tracers."))
        if reason := row.why_no_centiloid():
            problems.append(Problem(row.case, reason))
        rows[row.case] = row
    return rows


def _find_sources(images: Path, channels: Channels) -> tuple[ScanSource, ...]:
    found = find_scans(images, channels=channels) if images.is_dir() else Found((), ())
    for skipped in found.skipped:
        logger.info("Skipped %s: %s", skipped.path, skipped.reason)
    return found.sources


def _cases_of(
    folder: Path,
    part: Part,
    sources: Sequence[ScanSource],
    listed: Listed | None,
    rows: dict[str, CaseRow],
    problems: list[Problem],
) -> list[RawCase]:
    names = {source.plain_case for source in sources}
    labels = listed.labels if listed else _maps_by_case(folder / f"labels{part}", names, problems)
    vois, masks, mni = (_maps_by_case(folder / f"{kind}{part}", names, problems) for kind in ("vois", "masks", "mni"))
    cases = [
        RawCase(
            part,
            source,
            labels.get(name),
            vois.get(name),
            masks.get(name),
            mni.get(name),
            rows.get(name, CaseRow(name)),
        )
        for source in sources
        if (name := source.plain_case)
    ]
    if part == "Tr" and (labels or vois):
        idle = [case for case in cases if not (case.labels or case.vois or case.row.centiloid is not None)]
        problems += [Problem(case.row.case, "Its labels are missing, and it has no Centiloid.") for case in idle]
    return cases


def _maps_by_case(folder: Path, cases: set[str], problems: list[Problem]) -> dict[str, Path]:
    maps: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        # Of a pair of files, the header is found through the image.
        if (stem := image_stem(path)) is None or image_extension(path) in HEADER_HALVES:
            continue
        case = safe_name(stem)
        if case in maps:
            problems.append(Problem(case, f"Duplicate case: {folder.name} holds {maps[case].name} and {path.name}."))
        elif case not in cases:
            problems.append(Problem(case, f"{folder.name}/{path.name} is there, but its image is missing."))
        maps[case] = path
    return maps


def _read_places(path: Path, faults: list[str]) -> Image | None:
    try:
        frames = open_image(path)
        axes = list(frames.read(range(frames.count)))
    except ScanError as error:
        faults.append(f"In {path.parent.name}: {error}")
        return None
    places = axes[0].with_data(np.stack([axis.data for axis in axes], -1))
    if len(axes) != 3 or min(places.data.shape) < 2 or not np.isfinite(places.data).all():
        faults.append(f"{path.parent.name}/{path.name} must hold three volumes: each point's x, y and z in MNI space.")
    return places


def _read_map(path: Path | None, scan: Scan | None, declared: Iterable[int], faults: list[str]) -> Image | None:
    if path is None:
        return None
    name = f"{path.parent.name}/{path.name}"
    try:
        labels = read_labels(path)
    except ScanError as error:
        faults.append(f"In {path.parent.name}: {error}")
        return None
    if scan and not labels.on_grid_of(scan.image):
        shapes = f"{labels.shape} against {scan.image.shape}" if labels.shape != scan.image.shape else "another affine"
        faults.append(f"{name} is not on the image's grid ({shapes}). Resample it onto the image.")
    values = labels.data.ravel("K")
    if undeclared := np.setdiff1d(values[values != 0], list(declared)).tolist():
        faults.append(f"{name} holds undeclared label values: {', '.join(map(str, undeclared[:20]))}.")
    return labels
