"""A trained network's results on its fold's validation cases, read as prediction reads a scan."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from amyfp.core.findings import status_of
from amyfp.core.image import Image
from amyfp.core.progress import track
from amyfp.datasets.preprocessed import CaseArrays, PreparedCase
from amyfp.inference.bias_correction import LEAST_SUBJECTS, Trial, effect_of_a_shift, shift_reference, unbiasing_shift
from amyfp.inference.inspector import Inspector
from amyfp.inference.measuring import REFERENCE_VOI_NAME, Measurement, measure, measure_labels, with_masks
from amyfp.inference.regressors import RegressorEnsemble
from amyfp.inference.segmenter import Segmenter
from amyfp.inference.settings import InferenceSettings, scans_at_a_time
from amyfp.models.folder import FoldFolder, Model
from amyfp.models.reference import ReferenceModel
from amyfp.networks.devices import map_on_shared_cores
from amyfp.quality.limits import derive_limits
from amyfp.quantification.centiloid import best_centiloid
from amyfp.quantification.comparison import compare_labels, compared_suvrs, true_mask_uptake
from amyfp.quantification.suvr import metric_suvr
from amyfp.schemas.fingerprint import CaseFingerprint
from amyfp.schemas.metric import BUILTIN_METRICS, CENTILOID, KINDS, Kind, Metric
from amyfp.schemas.model import ValidatedCase, Validation
from amyfp.schemas.tracers import METRIC_OF_MEASURE, Tracer, find_tracer, kind_of, with_known_tracers

logger = logging.getLogger(__name__)


def validate(
    fold: FoldFolder,
    cases: Sequence[CaseFingerprint],
    arrays: CaseArrays,
    reference: ReferenceModel,
    settings: InferenceSettings,
    *,
    correct_bias: bool = False,
) -> Validation:
    """With `correct_bias`, a U-Net's weights are corrected too, and the results are those of the new weights."""
    if fold.description.plan.recipe.faults:  # The check measures nothing.
        return Validation(cases=())
    limits = {kind: derive_limits(Model(fold.path, (), ()), reference, kind) for kind in KINDS}
    outputs = fold.description.outputs
    if outputs == reference.unet.description.outputs:  # It is made to replace the reference, so it is its own.
        reference = replace(reference, unet=fold)
    inspector = Inspector(reference, limits["amyloid"], settings)
    network = (Segmenter if fold.description.network == "unet" else RegressorEnsemble)([fold], settings)
    tracers = with_known_tracers(fold.description.dataset.tracers)
    correct_bias &= (
        fold.description.plan.recipe.bias_correction and len({case.subject for case in cases}) >= LEAST_SUBJECTS
    )

    def validated(case: CaseFingerprint) -> Trial:
        prepared, tracer = arrays.load(case.case), find_tracer(case.tracer or "", tracers)
        kind = kind_of(case.tracer, tracers)
        inspection = inspector.inspect(prepared.in_float32, limits=limits[kind])
        placement, effect = replace(inspection.placement, others=prepared.others), 0.0
        if isinstance(network, RegressorEnsemble):
            figures = {"centiloid": network.centiloid(placement, tracer) if tracer and kind == "amyloid" else None}
        else:
            found = inspector.segment(network, replace(inspection, placement=placement))
            masks = {name for metric in _metrics_of(kind) for name in metric.regions}
            measured = with_masks(measure(placement, found, network.scheme), placement.scan, found, masks, kind)
            figures = _segmentation_figures(measured, network, placement.scan, prepared, tracer)
            effect = effect_of_a_shift(placement, found, network.scheme, figures.get("suvr")) if correct_bias else 0
        known = case.model_dump(include={"case", "subject", "tracer", "group"})
        known |= {"reference_centiloid": case.centiloid, "evidence": inspection.evidence}
        result = ValidatedCase(**known, **_rounded(figures), findings=inspection.image_findings)
        return Trial(result, effect, refused=status_of(inspection.findings) == "failed")

    coming = map_on_shared_cores(validated, cases, scans_at_a_time([fold], settings))
    trials = list(track(coming, "Validating", len(cases)))
    if not (shift := unbiasing_shift(trials)):
        return Validation(cases=tuple(trial.case for trial in trials))
    shift_reference(fold, shift)
    logger.info("The reference VOI's logits were shifted by %+.2f, to correct the SUVR's bias.", shift)
    corrected = tuple(_rescaled(trial.case, math.exp(shift * trial.effect), tracers) for trial in trials)
    return Validation(cases=corrected, reference_shift=shift)


def _rescaled(case: ValidatedCase, factor: float, tracers: Sequence[Tracer]) -> ValidatedCase:
    suvr = case.suvr and case.suvr * factor
    centiloid = _centiloid(find_tracer(case.tracer or "", tracers), case.suvrs | {CENTILOID.name: suvr})
    regions = dict(case.regions)
    if REFERENCE_VOI_NAME in regions:
        volume_ml, mean, true_ml, true_mean = regions[REFERENCE_VOI_NAME]
        regions[REFERENCE_VOI_NAME] = volume_ml, mean / factor, true_ml, true_mean
    measures = compared_suvrs(map(BUILTIN_METRICS.__getitem__, case.measures), regions)
    figures = {"suvr": suvr, "centiloid": centiloid, "regions": regions, "measures": measures}
    return case.model_copy(update=_rounded(figures))


def _metrics_of(kind: Kind) -> list[Metric]:
    return [metric for metric in BUILTIN_METRICS.values() if metric.is_for(kind)]


def _centiloid(tracer: Tracer | None, suvrs: dict[str, float | None]) -> float | None:
    best = best_centiloid(tracer, suvrs) if tracer else None
    return best[0] if best else None


def _segmentation_figures(
    found: Measurement, network: Segmenter, scan: Image, truth: PreparedCase, tracer: Tracer | None
) -> dict[str, Any]:
    scheme, kind = network.scheme, tracer.kind if tracer else "amyloid"
    true = true_mask_uptake(scan, truth.vois, truth.masks, network.outputs.masks)
    figures: dict[str, Any] = {"centiloid": None}
    if found.labels is not None and truth.labels is not None:
        labels = scan.with_data(truth.labels)
        true |= measure_labels(scan, labels, scheme).regions
        figures |= vars(compare_labels(scan, found.labels, scheme, labels, scheme))
    regions = {
        name: (round(own.volume_ml, 2), own.mean, round(true[name].volume_ml, 2), true_mean)
        for name, own in found.regions.items()
        if own.mean is not None and name in true and (true_mean := true[name].mean) is not None
    }
    figures |= {"regions": regions, "measures": compared_suvrs(_metrics_of(kind), regions)}
    if kind != "amyloid":
        return figures | {"reference_mcsuvr": None}
    figures |= {key: found.suvrs[metric.name] for key, metric in METRIC_OF_MEASURE.items()}
    return figures | {"centiloid": _centiloid(tracer, found.suvrs), "reference_suvr": metric_suvr(CENTILOID, true)}


def _rounded(figures: Any) -> Any:
    if isinstance(figures, dict):
        return {name: _rounded(value) for name, value in figures.items()}
    return tuple(map(_rounded, figures)) if isinstance(figures, tuple) else figures and round(figures, 4)
