"""The options of a prediction, checked against its model before any scan is read."""

import difflib
import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from amyfp.atlas.parcellation import Atlas, read_atlas, read_mask
from amyfp.calibration.equations import with_calibrations
from amyfp.core.errors import AmyfpError
from amyfp.inference.batch import Request
from amyfp.inference.predictor import Predictor
from amyfp.inference.study import Study, masks_of
from amyfp.io.json_files import SchemaT, read_json
from amyfp.io.norms import Norms, read_norms
from amyfp.io.tables.cases import RESOLUTION_RANGE_MM
from amyfp.quantification.norms import differences
from amyfp.quantification.quantities import rules_for
from amyfp.schemas.calibration import Calibration
from amyfp.schemas.metric import BUILTIN_METRICS, CENTILOID, Metric
from amyfp.schemas.results import RunOptions
from amyfp.schemas.tracers import Tracer, find_tracer, metric_name_of

Files = Path | str | Sequence[Path | str] | None

logger = logging.getLogger(__name__)


def choose_options(
    predictor: Predictor,
    tracer: str | None,
    equations: Files,
    measures: Files,
    *,
    explain: bool,
    save_suvr: bool = False,
    save_mni: bool = False,
    save_probabilities: bool = False,
    float32: bool = False,
    atlases: Files = None,
    norms: Files = None,
    resolution_mm: float | None = None,
) -> Request:
    if explain:
        predictor.check_can_explain()
    if save_probabilities:
        predictor.check_has_labels()
    calibrations = _read_each(equations, Calibration)
    tracers = with_calibrations(predictor.model.tracers, calibrations, tracer)
    asked = find_tracer(tracer or "", tracers)
    if tracer and not asked:
        raise AmyfpError(_not_known(tracer, tracers))
    if asked and calibrations and all(each.tracer and not find_tracer(each.tracer, [asked]) for each in calibrations):
        logger.warning("No equation that you gave is for %s, so none is applied to its scans.", asked.name)
    metrics, masks = _read_each(measures, Metric), _read_masks(measures)
    for metric in metrics:
        if faults := [*_faults(metric, metrics, predictor, tracers), *_mask_faults(metric, masks)]:
            raise AmyfpError("\n  ".join([f"The measure {metric.name!r} cannot be used:", *faults]))
    for calibration in calibrations:
        _check_equation(calibration, metrics, predictor)
    if resolution_mm is not None and not RESOLUTION_RANGE_MM[0] <= resolution_mm <= RESOLUTION_RANGE_MM[1]:
        raise AmyfpError(f"No scan has a resolution of {resolution_mm:g} mm. Give a FWHM, such as 8.")
    study, databases = Study(_read_atlases(atlases), masks, resolution_mm), _read_norms(norms)
    if save_mni or study.needs_warp or databases:
        predictor.check_reaches_mni()
    settings = predictor.settings
    options = RunOptions(
        tracer=asked.name if asked else None,
        equations=calibrations,
        measures=metrics,
        folds=tuple(fold.name for fold in predictor.model.folds),
        mirror=settings.mirror,
        step_size=settings.step_size,
        float32=float32,
        fine_labels=settings.fine_labels,
        explain=explain,
        save_suvr=save_suvr,
        save_mni=save_mni,
        save_probabilities=save_probabilities,
        resolution_mm=resolution_mm,
        atlases={atlas.name: atlas.digest() for atlas in study.atlases},
        masks={name: mask.digest() for name, mask in masks.items()},
        norms=tuple(databases),
    )
    digests = (predictor.model.digest(), predictor.reference.digest()) if databases else ("", "")
    return Request(options, study, tuple(databases.values()), digests)


def _read_atlases(files: Files) -> tuple[Atlas, ...]:
    atlases: dict[str, Atlas] = {}
    for atlas in map(read_atlas, _paths(files)):
        first = atlases.setdefault(atlas.name.casefold(), atlas)
        if first.digest() != atlas.digest():
            raise AmyfpError(f"{first.path} and {atlas.path} would share a table. Rename one.")
    return tuple(atlases[name] for name in sorted(atlases))


def _read_masks(measures: Files) -> dict[str, Atlas]:
    """A mask's path starts from the folder of its measure's file."""
    paths: dict[str, Path] = {}
    for file in _paths(measures):
        for name in masks_of(read_json(file, Metric)):
            path = file.parent / Path(name).expanduser()
            if paths.setdefault(name, path).resolve() != path.resolve():
                raise AmyfpError(f"Two measures mean different files by the mask {name!r}. Rename one.")
    return {name: read_mask(paths[name]) for name in sorted(paths)}


def _read_norms(folders: Files) -> dict[str, Norms]:
    """By digest."""
    found = {norms.digest(): norms for norms in map(read_norms, _paths(folders))}
    for first, second in combinations(found.values(), 2):
        if not any(differences(first.description.basis, second.description.basis)):
            raise AmyfpError(
                f"The norms {first.path} and {second.path} are for the same tracer and window. Give one of them."
            )
    return {digest: found[digest] for digest in sorted(found)}


def _mask_faults(metric: Metric, masks: Mapping[str, Atlas]) -> Iterator[str]:
    for pool in (metric.target, metric.reference):
        for first, second in combinations(pool.regions, 2):
            if (first in masks) != (second in masks):
                yield f"{first!r} and {second!r} may overlap. Pool masks with masks, and regions with regions."
            elif first != second and first in masks and masks[first].overlaps(masks[second]):
                yield f"{first!r} and {second!r} overlap, so voxels would count twice. Join them in one mask."


def _check_equation(calibration: Calibration, own: Sequence[Metric], predictor: Predictor) -> None:
    name = calibration.measure
    metric = (BUILTIN_METRICS | {each.name: each for each in own}).get(metric_name_of(name))
    if metric is None:
        raise AmyfpError(
            f"An equation takes the measure {name!r}, which is not built in. Give its file with --measure."
        )
    if not predictor.takes_an_equation_of(metric):
        raise AmyfpError(f"An equation takes the {name}, which this model does not measure.")
    if metric.unit not in (None, CENTILOID.unit):
        raise AmyfpError(f"An equation file gives Centiloids, and the measure {name!r} is in {metric.unit}.")


def _faults(metric: Metric, own: Sequence[Metric], predictor: Predictor, tracers: Sequence[Tracer]) -> Iterator[str]:
    if [each.name.casefold() for each in (*BUILTIN_METRICS.values(), *own)].count(metric.name.casefold()) > 1:
        yield "Another measure has that name. Give it one of its own."
    for region in sorted(metric.regions - masks_of(metric) - set(predictor.regions)):
        meant = "".join(f", such as {name!r}" for name in difflib.get_close_matches(region, predictor.regions, 1))
        yield f"The model has no region {region!r}. Use those in its regions.csv{meant}."
    labels = predictor.segmenter.scheme.regions if predictor.segmenter else {}
    for pool in (metric.target, metric.reference):
        for first, second in combinations(pool.regions, 2):
            if first == second or set(labels.get(first, ())) & set(labels.get(second, ())):
                yield f"{first!r} and {second!r} overlap, so voxels would count twice. Remove one."
    for kind, rules in (("equations", metric.equations), ("cutoffs", metric.cutoffs)):
        for name in sorted({rule.tracer for rule in rules if not find_tracer(rule.tracer, tracers)}):
            yield _not_known(name, tracers)
        for tracer in tracers:
            windows = [rule.window_min or tracer.window_min for rule in rules_for(tracer, rules)]
            if len(set(windows)) < len(windows):
                yield f'"{kind}" has two for {tracer.name} in one window. Keep one.'


def _read_each(files: Files, schema: type[SchemaT]) -> tuple[SchemaT, ...]:
    """Each once and in an order of their own, so that a run is the same however they were given."""
    return tuple(sorted({read_json(path, schema) for path in _paths(files)}, key=repr))


def _paths(files: Files) -> list[Path]:
    paths = files if isinstance(files, Sequence) and not isinstance(files, str) else [files] if files else []
    return [Path(path).expanduser() for path in paths]


def _not_known(name: str, tracers: Sequence[Tracer]) -> str:
    return f"The tracer {name!r} is not known. Use one of: {', '.join(each.name for each in tracers)}."
