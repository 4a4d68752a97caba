"""`amyfp_convert` as a function."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, get_args

from amyfp.atlas import freesurfer
from amyfp.conversion.adni import find_adni
from amyfp.conversion.bids import find_bids
from amyfp.conversion.gaain import find_gaain
from amyfp.conversion.holdout import hold_out
from amyfp.conversion.importer import Importer
from amyfp.conversion.labelling import Labelling
from amyfp.conversion.oasis3 import OASIS3_WINDOWS_MIN, find_oasis3
from amyfp.conversion.outcome import Outcome, write_records
from amyfp.conversion.study import Study, by_subject, with_cases_table
from amyfp.conversion.table import find_in_table
from amyfp.conversion.targets import read_template
from amyfp.core.errors import AmyfpError
from amyfp.core.parallel import default_workers, parallel_map
from amyfp.core.progress import track
from amyfp.datasets.locations import new_dataset_folder
from amyfp.io.atomic import atomic_folder
from amyfp.io.json_files import write_json
from amyfp.io.tables.cases import write_cases
from amyfp.models.folder import open_model
from amyfp.models.reference import ReferenceModel
from amyfp.quality.labellers import describe_labeller
from amyfp.scans.sources import Skipped
from amyfp.schemas.dataset import BACKGROUND, LABEL_KEYS, CentiloidKind, DatasetDescription, Labeller, TargetName
from amyfp.schemas.tracers import PIB, Tracer, find_tracer, with_known_tracers

Source = Literal["gaain", "oasis3", "adni", "bids", "table"]
LabelSet = Literal["builtin", "paper"]

_DEFAULT_NAMES = {"gaain": "GAAIN", "oasis3": "OASIS3", "adni": "ADNI", "bids": "BIDS", "table": "Study"}
_LABEL_SETS = {
    "builtin": (freesurfer.builtin_labels, freesurfer.builtin_description),
    "paper": (freesurfer.paper_labels, freesurfer.paper_description),
}
_REASONS_SHOWN = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Conversion:
    folder: Path
    outcomes: tuple[Outcome, ...]
    """One for each scan that the source lists as amyloid PET."""
    skipped: tuple[Skipped, ...]
    """The source's other images."""
    centiloid_kind: CentiloidKind | None
    model_labelled: tuple[TargetName, ...] = ()


def convert(
    source: Source,
    path: Path | str,
    dataset: int | str,
    *,
    table: Path | str | None = None,
    cases: Path | str | None = None,
    centiloid_kind: CentiloidKind | None = None,
    tracer: str | None = None,
    only: Sequence[str] = (),
    windows_min: Mapping[str, tuple[float, float]] | None = None,
    labels: LabelSet = "builtin",
    standard_vois: Path | str | None = None,
    from_pib: bool = False,
    template: Path | str | None = None,
    max_mri_days: int = 365,
    min_fit: float | None = None,
    keep_doubtful: bool = False,
    test_share: float = 0.0,
    seed: int = 0,
    workers: int | None = None,
    device: str | None = None,
) -> Conversion:
    """Import the archive or table at `path` as a new dataset of `amyfp_raw`.

    `table` is the archive's own table of Centiloids, and `cases` a `cases.csv` that overrides the source.
    `windows_min` gives tracers the minutes to average; a name that amyfp does not know declares a new tracer.
    With `from_pib`, the built-in model's reading of a subject's PiB scan labels their scans that have no FreeSurfer
    run. A scan with one gets that model's VOIs, or those in the folder `standard_vois`, placed from the run.

    >>> convert("table", "scans.csv", 12, windows_min={"novel": (60, 80)}, from_pib=True).folder  # doctest: +SKIP
    """
    _check_choice("source", source, get_args(Source))
    _check_choice("set of labels", labels, get_args(LabelSet))
    _check_choice("kind of Centiloid", centiloid_kind or "standard", get_args(CentiloidKind))
    if not (0 <= test_share < 1 and 0 <= (min_fit or 0) < 1):
        raise AmyfpError(f"--test_share and --min_fit lie from 0 to below 1, not at {test_share:g} and {min_fit}.")
    folder, path = new_dataset_folder(dataset, _DEFAULT_NAMES[source]), Path(path)
    tracers = _tracers({**(OASIS3_WINDOWS_MIN if source == "oasis3" else {}), **(windows_min or {})})
    default_tracer, wanted = tracer and _known(tracer, tracers), {_known(name, tracers) for name in only}
    if from_pib and wanted and PIB.name not in wanted:
        raise AmyfpError("--from_pib needs the PiB scans. Add pib to --only.")
    space = read_template(Path(template)) if template else None
    # An archive holds tau scans beside the amyloid ones, and those are imported only when they are asked for.
    asked = {_known(name, tracers) for name in (*(windows_min or ()), *only)}
    sought = [each for each in tracers if each.kind == "amyloid" or each.name in asked]
    study = _find(source, path, Path(table) if table else None, Path(cases) if cases else None, centiloid_kind, sought)
    relabel, describe = _LABEL_SETS[labels]
    has_mris, workers = any(entry.mris for entry in study.entries), workers or default_workers()
    # The paper's network has no VOIs, and its label set is there to repeat the paper.
    mri_vois = has_mris and labels == "builtin"
    if standard_vois and not mri_vois:
        raise AmyfpError("--standard_vois needs FreeSurfer labels to be placed on, and --labels builtin. Drop it.")
    takes_centiloids = from_pib and all(entry.row.centiloid is None for entry in study.entries)
    labelling = Labelling(max_mri_days, min_fit, takes_centiloids)
    threads: AbstractContextManager[None] = nullcontext()
    if mri_vois or from_pib:
        from amyfp.networks.devices import torch_threads, usable_threads
        from amyfp.workflows.study_labels import with_sources

        files = Path(standard_vois) if standard_vois else None
        labelling = with_sources(labelling, from_pib=from_pib, mri_vois=mri_vois, standard_vois=files, device=device)
        threads = torch_threads(max(1, usable_threads() // workers))

    with threads, atomic_folder(folder) as partial:
        importer = Importer(
            partial,
            tracers,
            default_tracer,
            wanted_tracers=frozenset(wanted or (each.name for each in tracers)),
            relabel=relabel,
            labelling=labelling if has_mris or from_pib else None,
            template=space,
            keep_doubtful=keep_doubtful,
        )
        converting = chain.from_iterable(parallel_map(importer.convert, by_subject(study.entries), workers))
        outcomes = tuple(track(converting, "Converting", len(study.entries)))
        if not (rows := [outcome.row for outcome in outcomes if outcome.imported]):
            raise _nothing_in(path, [f"{outcome.row.case}: {outcome.message}" for outcome in outcomes])
        training_cases = len(rows) - hold_out(partial, rows, test_share, seed)
        write_cases(partial / "cases.csv", rows)
        write_records(partial, path.parent if source == "table" else path, outcomes, study.skipped)

        # A known tracer keeps the window of its equations, against which every image is checked when it is read.
        used = [find_tracer(each.name) or each for each in tracers if each.name in {row.tracer for row in rows}]
        has_centiloids = any(row.centiloid is not None for row in rows)
        kind = ("standard" if takes_centiloids else study.centiloid_kind) if has_centiloids else None
        labellers = _labellers(outcomes, takes_centiloids=takes_centiloids)
        facts = {"centiloid_kind": kind, "model_labelled": labellers}
        description = describe(used, training_cases).model_copy(update=facts)
        if not any(outcome.has_labels for outcome in outcomes):
            description = DatasetDescription(**description.model_dump(exclude=LABEL_KEYS))
        write_json(partial / "dataset.json", description)
    if kind not in (None, "standard"):
        logger.warning("These Centiloids are not standard ones but %s. A regressor learns that scale from them.", kind)
    if not (kind or description.labels.keys() - {BACKGROUND}) and PIB in used and len(used) > 1:
        logger.warning("These scans have nothing to learn from. If they are pairs with PiB, import with --from_pib.")
    return Conversion(folder, outcomes, study.skipped, kind, tuple(labellers))


def _labellers(outcomes: Sequence[Outcome], *, takes_centiloids: bool) -> dict[TargetName, Labeller]:
    labelled = [outcome for outcome in outcomes if outcome.imported and outcome.labelled_from]
    if not labelled:
        return {}
    targets: list[TargetName] = ["vois"]
    if any(outcome.mri is None for outcome in labelled):
        targets.append("labels")
    if takes_centiloids and any(outcome.row.centiloid is not None for outcome in labelled):
        targets.append("centiloid")
    tracers_read = {(outcome.row.tracer or "") if outcome.mri else PIB.name for outcome in labelled}
    return describe_labeller(open_model(), ReferenceModel(), targets, tracers_read)


def _find(
    source: Source,
    path: Path,
    table: Path | None,
    cases: Path | None,
    kind: CentiloidKind | None,
    tracers: Sequence[Tracer],
) -> Study:
    if path.is_dir() == (source == "table") or not path.exists():
        raise AmyfpError(f"{path} is not a {'file' if source == 'table' else 'folder'}, which {source!r} needs as -i.")
    if table and source in ("bids", "table"):
        raise AmyfpError(f"The source {source!r} has no table of its own. Give yours with --cases, not --table.")
    finders: dict[Source, Callable[[], Study]] = {
        "gaain": lambda: find_gaain(path, table),
        "oasis3": lambda: find_oasis3(path, table, kind, tracers),
        "adni": lambda: find_adni(path, table, tracers),
        "bids": lambda: find_bids(path, tracers),
        "table": lambda: find_in_table(path, kind),
    }
    study = finders[source]()
    if not study.entries:
        raise _nothing_in(path, [f"{one.path.name}: {one.reason}" for one in study.skipped])
    if cases:
        study = with_cases_table(study, cases, kind)
    if kind not in (None, study.centiloid_kind):
        found = f"are {study.centiloid_kind}" if study.centiloid_kind else "are missing"
        raise AmyfpError(f"--centiloid_kind is {kind}, but the Centiloids {found}. Drop it, or give your own table.")
    return study


def _tracers(windows_min: Mapping[str, tuple[float, float]]) -> tuple[Tracer, ...]:
    for name, (start, end) in windows_min.items():
        if not (name and 0 <= start < end < math.inf):
            raise AmyfpError(f"--window {name} {start:g} {end:g} must name a tracer, a minute and a later minute.")
    return with_known_tracers(Tracer(name=name, window_min=window) for name, window in windows_min.items())


def _known(name: str, tracers: Sequence[Tracer]) -> str:
    if tracer := find_tracer(name, tracers):
        return tracer.name
    known = ", ".join(tracer.name for tracer in tracers)
    raise AmyfpError(f"The tracer {name!r} is none of {known}. If it is new, give --window NAME START END.")


def _check_choice(what: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise AmyfpError(f"{given!r} is not a {what}. Choose from: {', '.join(choices)}.")


def _nothing_in(path: Path, reasons: Sequence[str]) -> AmyfpError:
    heading = f"No scan in {path} can be imported. Check that the source is the right one for it."
    return AmyfpError("\n  ".join([heading, *reasons[:_REASONS_SHOWN]]))
