"""`amyfp_make_norms` as a function."""

import datetime
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from amyfp.atlas.parcellation import distance_to_brain_mm
from amyfp.core.errors import AmyfpError
from amyfp.core.image import Array, Image
from amyfp.core.progress import track
from amyfp.core.version import VERSION
from amyfp.io.images import read_image
from amyfp.io.json_files import read_json
from amyfp.io.norms import FIGURES, Norms, write_norms
from amyfp.io.result_rows import own_cells
from amyfp.io.results import OutputFolder
from amyfp.io.reviews import current_decisions, rejected_cases
from amyfp.io.tables.cases import age_years
from amyfp.io.tables.table import column_key
from amyfp.quantification.norms import Normal, basis_of, differences, regional_suvrs, terms, usual_resolution_mm
from amyfp.scans.not_scans import check_holds_results
from amyfp.schemas.metric import MAIN_METRICS
from amyfp.schemas.norms import NORMS_FILE, Ages, Basis, NormsDescription, RegionNorm
from amyfp.schemas.results import CaseResult, Run
from amyfp.schemas.tracers import find_tracer

LEAST_CONTROLS = 20
_FALSE_OUTLIERS = 0.05
"""The chance that any of a sound group is named."""
_RIM_MM = 2.0
_TAU, _RAISED = {metric.name for metric in MAIN_METRICS["tau"]}, ("positive", "moderate", "high")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MadeNorms:
    """Who went into the norms. The folder itself names nobody."""

    controls: list[str]
    left_out: dict[str, str]
    """With `outliers`: why, by case."""
    outliers: dict[str, str]
    """They are among the controls."""
    description: NormsDescription


def make_norms(
    run: Path | str,
    output: Path | str,
    *,
    tracer: str | None = None,
    where: Mapping[str, str] | None = None,
    exclude: Sequence[str] = (),
    overwrite: bool = False,
) -> MadeNorms:
    """Write a normal database from the controls in a run that had `save_mni`.

    The controls are its scans of `tracer` whose columns of `cases.csv` are as in `where`, less the cases in `exclude`.

    >>> make_norms("results", "norms", tracer="pib", where={"group": "control"}).outliers  # doctest: +SKIP
    """
    folder, output = OutputFolder(Path(run).expanduser()), Path(output).expanduser()
    _check_output(output, overwrite=overwrite)
    check_holds_results(folder.path)
    made_by = read_json(folder.run_path, Run)
    if not made_by.options.save_mni:
        raise AmyfpError(f"The run in {folder.path} has no scans in MNI space. Repeat it with --save_mni --overwrite.")
    results = [result.model_copy(update={"atlases": {}}) for result in folder.records()]
    candidates = _chosen(results, tracer, where or {}, [exclude] if isinstance(exclude, str) else exclude)
    basis, left_out = _sift(candidates, made_by, rejected_cases(current_decisions(folder)))
    for case, reason in left_out.items():
        logger.info("Left out %s: %s.", case, reason)
    controls = [result for result in candidates if result.case not in left_out]
    if basis is None or len(controls) < LEAST_CONTROLS:
        raise AmyfpError(f"Norms need {LEAST_CONTROLS} people whose scans are ok, and there are {len(controls)}.")

    ages, names = _ages(controls), [region.region for region in controls[0].regions]
    sums = sum((_regional_terms(each, names, ages) for each in controls), np.zeros(1))
    normal = Normal.of(sums, len(controls), ages)
    regions = {
        name: RegionNorm.model_validate({figure: float(f"{getattr(normal, figure)[index]:.6g}") for figure in FIGURES})
        for index, name in enumerate(names)
        if np.isfinite(normal.sd[index])
    }
    description = NormsDescription(
        amyfp_version=VERSION,
        basis=basis,
        controls=len(controls),
        ages=ages,
        regions=regions,
        usual_resolution_mm=usual_resolution_mm(controls),
    )
    write_norms(Norms(output, description, _images(folder, controls, ages)))
    outliers = dict(_outliers(controls, names, sums, ages))
    for case, reason in outliers.items():
        logger.warning("%s is an outlier: %s. Look at it; --exclude leaves it out.", case, reason)
    return MadeNorms([each.case for each in controls], left_out, outliers, description)


def _check_output(output: Path, *, overwrite: bool) -> None:
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    if not (output / NORMS_FILE).is_file():
        raise AmyfpError(f"{output} exists, and holds no norms. Choose a new folder.")
    if not overwrite:
        raise AmyfpError(f"{output} holds norms already. Add --overwrite to replace them, or choose another folder.")


def _chosen(
    results: list[CaseResult], tracer: str | None, where: Mapping[str, str], exclude: Sequence[str]
) -> list[CaseResult]:
    if unknown := sorted(set(exclude) - {result.case for result in results}):
        raise AmyfpError(f"The run has no case {unknown[0]!r} to exclude. Spell it as results.csv does.")
    results = [result for result in results if result.case not in exclude]
    for column, wanted in where.items():
        cells = [(own_cells(result) | result.own_columns).get(column_key(column), "") for result in results]
        results = [each for each, cell in zip(results, cells, strict=True) if cell.casefold() == wanted.casefold()]
        if not results:
            has = f"Its values are: {', '.join(sorted(set(cells) - {''}))}" if any(cells) else "cases.csv lacked it"
            raise AmyfpError(f"No scan has {wanted!r} in the further column {column!r}. {has}.")
    tracers = sorted({result.tracer for result in results if result.tracer})
    if tracer is None and len(tracers) > 1:
        raise AmyfpError(f"Norms are for one tracer, and these scans have {', '.join(tracers)}. Add --tracer.")
    name = known.name if (known := find_tracer(tracer or "")) else tracer
    if name and name not in tracers:
        raise AmyfpError(f"None of these scans is of {name}. They have: {', '.join(tracers) or 'no known tracer'}.")
    return [result for result in results if not name or result.tracer == name]


def _sift(results: Sequence[CaseResult], run: Run, rejected: set[str]) -> tuple[Basis | None, dict[str, str]]:
    """What most sound scans share, and why each of the others is left out. A person counts once, at first visit."""
    bases = {
        result.case: basis_of(result, run.model_sha256, run.reference_sha256, run.options.resolution_mm)
        for result in results
        if result.status == "ok" and result.tracer and result.image_reference and result.case not in rejected
    }
    counts = Counter(bases.values())
    basis = max(
        counts, key=lambda own: sum(n for each, n in counts.items() if not any(differences(each, own))), default=None
    )
    left_out: dict[str, str] = {}
    first: dict[str, str] = {}
    for result in sorted(results, key=lambda result: result.date or datetime.date.max):
        if result.case in rejected:
            left_out[result.case] = "it is rejected in reviews.csv"
        elif result.status != "ok":
            left_out[result.case] = f"its status is {result.status}"
        elif basis is None or result.case not in bases:
            left_out[result.case] = "it has no tracer or no reference region"
        elif unlike := "; ".join(differences(bases[result.case], basis)):
            left_out[result.case] = unlike.replace("the controls", "the other controls")
        elif result.subject and first.setdefault(result.subject, result.case) != result.case:
            left_out[result.case] = f"it is of the same person as {first[result.subject]}"
    return basis, left_out


def _ages(controls: Sequence[CaseResult]) -> Ages | None:
    years = {each.case: age_years(each.own_columns) for each in controls}
    if not any(each.own_columns.get("age") for each in controls):
        return None
    if lacking := [case for case, age in years.items() if age is None]:
        raise AmyfpError(
            f"The column age has no number of years for {', '.join(lacking)}. Put cases.csv right and repeat the run "
            "with --continue_prediction, or leave them out with --exclude."
        )
    values = np.array([*years.values()], float)
    return Ages(mean_years=values.mean(), sd_years=values.std()) if np.ptp(values) else None


def _regional_terms(control: CaseResult, names: list[str], ages: Ages | None) -> Array:
    return terms(regional_suvrs(control, names), ages, age_years(control.own_columns))


def _images(folder: OutputFolder, controls: Sequence[CaseResult], ages: Ages | None) -> dict[str, Image]:
    """Of the brain alone, so that they show no face."""
    grid, sums = distance_to_brain_mm(), np.zeros(1)
    brain = grid.data <= _RIM_MM
    for control in track(controls, "Averaging controls", len(controls)):
        if not (image := read_image(path := folder.mni_path(control.case))).on_grid_of(grid):
            raise AmyfpError(f"{path} is not as amyfp wrote it. Repeat the run with --save_mni --overwrite.")
        sums = sums + terms(image.data[brain], ages, age_years(control.own_columns))
    normal = Normal.of(sums, len(controls), ages)
    images = {name: grid.with_data(np.full(grid.shape, np.nan, np.float32)) for name in FIGURES}
    for name, image in images.items():
        image.data[brain] = getattr(normal, name)
    return images


def _outliers(
    controls: Sequence[CaseResult], names: list[str], sums: Array, ages: Ages | None
) -> Iterator[tuple[str, str]]:
    """Each control is scored against the others, since it would widen its own norms."""
    limit = -special.ndtri(_FALSE_OUTLIERS / 2 / len(controls) / len(names))
    for control in controls:
        others = Normal.of(sums - _regional_terms(control, names, ages), len(controls) - 1, ages)
        z = np.nan_to_num(others.z_scores(regional_suvrs(control, names), ages, age_years(control.own_columns)))
        if control.category == "positive":
            yield control.case, f"it is amyloid-positive, at {control.centiloid:.0f} CL"
        elif staged := [name for name, each in control.measures.items() if name in _TAU and each.category in _RAISED]:
            yield control.case, f"its tau is raised in {' and '.join(staged)}"
        elif abs(z[worst := np.abs(z).argmax()]) > limit:
            yield control.case, f"its z-score in {names[worst]} is {z[worst]:.1f}"
