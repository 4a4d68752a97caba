"""A value's 95% interval: the model's error in validation, together with the scan's own repeatability.

Both are shares of the SUVR, so an equation's slope turns them into its unit. The model's share is fitted as a line in
the SUVR, times a factor for each tracer, and is then widened until it holds 95% of the validation errors.
Where those are errors against model-labelled targets, that model's own margin is added in quadrature.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from amyfp.core.image import Array
from amyfp.models.folder import FoldFolder, Model
from amyfp.quantification.comparison import compared_suvrs
from amyfp.quantification.suvr import NORMAL_95, REPEATABILITY, VOI_VALUES
from amyfp.schemas.dataset import DatasetDescription, TargetName
from amyfp.schemas.metric import CENTILOID, Kind, Metric
from amyfp.schemas.model import ValidatedCase
from amyfp.schemas.results import METRIC_OF_METHOD, TARGET_OF_METHOD, Method
from amyfp.schemas.tracers import AMYLOID_TRACERS, PIB_LINE, Equation, Tracer

LEAST_CASES, LEAST_SUBJECTS = 40, 10

_PRIOR_CASES = 20
"""A tracer with this many validation cases has a factor halfway between its own and the common one."""
_LEAST_SHARE_OF_MEAN = 0.5
_LEAST_SUVR = 0.5
_STEEPEST = max((tracer.equations[0] for tracer in AMYLOID_TRACERS), key=lambda equation: equation.slope)


@dataclass(frozen=True)
class Error:
    """Of one validation case."""

    subject: str
    tracer: str
    suvr: float
    share: float
    inherited: float | None = 0
    """The margin of the model that gave the case's reference, if one did. None where that is not known."""


@dataclass(frozen=True)
class ErrorModel:
    suvrs: tuple[float, float]
    shares: tuple[float, float]
    """The 95% margins at the lowest and the highest SUVR that was validated."""
    tracer_factors: dict[str, float]
    inherited: float = 0

    def share(self, tracer: str, suvr: float) -> float:
        """A tracer that was not validated is taken to be as hard as the hardest."""
        factor = self.tracer_factors.get(tracer, max(self.tracer_factors.values()))
        return math.hypot(factor * float(np.interp(suvr, self.suvrs, self.shares)), self.inherited)


@dataclass(frozen=True)
class Interval:
    """Each part is the half-width of its own 95% interval. Without the model's there is no whole."""

    repeatability: float
    model_margin: float | None = None
    low: float | None = None
    high: float | None = None


def interval_of(value: float, line: Equation, tracer: str, errors: ErrorModel | None) -> Interval:
    suvr = max((value - line.intercept) / line.slope, _LEAST_SUVR)
    repeatability = line.slope * suvr * NORMAL_95 * REPEATABILITY
    if errors is None:
        return Interval(repeatability)
    margin = line.slope * suvr * errors.share(tracer, suvr)
    whole = math.hypot(margin, repeatability)
    return Interval(repeatability, margin, value - whole, value + whole)


def suvr_margin(suvr: float, tracer: str, errors: ErrorModel) -> float:
    """Half the width of an SUVR's own interval."""
    interval = interval_of(suvr, Equation(slope=1, intercept=0), tracer, errors)
    return math.hypot(interval.repeatability, interval.model_margin or 0)


def scale_of(tracer: Tracer, method: Method) -> Equation:
    """A regressor's tracer may lack an equation. The steepest known one, whose margins are widest, then stands in."""
    return tracer.equation_of(METRIC_OF_METHOD.get(method, CENTILOID)) or _STEEPEST


def fit_errors(errors: Sequence[Error]) -> ErrorModel | None:
    """None for too few cases or people to show how large the rare errors are, or for references of unknown error."""
    subjects = len({error.subject for error in errors})
    if len(errors) < LEAST_CASES or subjects < LEAST_SUBJECTS or any(error.inherited is None for error in errors):
        return None
    suvrs, sizes = np.array([(error.suvr, abs(error.share) + 1e-9) for error in errors]).T
    ends = np.array([suvrs.min(), suvrs.max()])
    line = np.linalg.lstsq(np.column_stack([suvrs - suvrs.mean(), np.ones(len(suvrs))]), sizes)[0]
    at_ends = np.maximum(line[0] * (ends - suvrs.mean()) + line[1], _LEAST_SHARE_OF_MEAN * sizes.mean())
    scaled: Array = sizes / np.interp(suvrs, ends, at_ends)

    tracers = np.array([error.tracer for error in errors])
    factors = {
        str(name): float((own.sum() / scaled.mean() + _PRIOR_CASES) / (len(own) + _PRIOR_CASES))
        for name in np.unique(tracers)
        for own in [scaled[tracers == name]]
    }
    ranked = np.sort(scaled / [factors[name] for name in tracers])
    # One person's scans err alike, so the spread is only as well known as there are people.
    width = ranked[math.ceil(0.95 * (len(ranked) + 1)) - 1] * special.stdtrit(subjects - 1, 0.975) / NORMAL_95
    inherited = max(error.inherited or 0 for error in errors)
    return ErrorModel((ends[0], ends[1]), (width * at_ends[0], width * at_ends[1]), factors, inherited)


def fit_together(members: Sequence[Sequence[Error]]) -> ErrorModel | None:
    """The errors of an ensemble's members, pooled: a mean errs no more than its parts do on average.

    They may have read the same scans, so each member must have enough on its own.
    """
    if len(members) > 1 and any(own and not fit_errors(own) for own in members):
        return None
    return fit_errors([error for own in members for error in own])


def ratio_errors(fold: FoldFolder, metric: Metric, kind: Kind) -> Iterator[Error]:
    """Of any metric's SUVR, from its regions' means in each case, so errors that cancel or add up do so here too."""
    dataset = fold.description.dataset
    is_model_labelled = any(_target_with(region, dataset) in dataset.model_labelled for region in metric.regions)
    for case in fold.validated(kind):
        for suvr, true in compared_suvrs([metric], case.regions).values():
            share = (suvr - true) / max(suvr, _LEAST_SUVR)
            yield Error(case.subject, case.tracer or "", suvr, share, None if is_model_labelled else 0)


def _target_with(region: str, dataset: DatasetDescription) -> TargetName:
    return "vois" if region in VOI_VALUES else "masks" if region in dataset.mask_names else "labels"


def validation_errors(model: Model, method: Method) -> Iterator[Error]:
    tracers = {tracer.name: tracer for tracer in model.tracers}
    for fold in model.regressor if method == "regressor" else model.unet:
        for case in fold.validation.cases:
            tracer = tracers.get(case.tracer or "")
            if tracer and (error := _error(case, tracer, method, fold.description.dataset)):
                yield error


def _error(case: ValidatedCase, tracer: Tracer, method: Method, dataset: DatasetDescription) -> Error | None:
    """Against the known Centiloid, if that is of the same kind, or else against the reference's masks."""
    scale, target, to_own_share = scale_of(tracer, method), TARGET_OF_METHOD[method], 1.0
    value, reference = (
        None if each is None else scale.suvr(each) for each in (case.centiloid, case.reference_centiloid)
    )
    if method != "regressor":
        name = METRIC_OF_METHOD[method].name
        of_its_kind = dataset.centiloid_kind == "standard" and method == "standard_vois" and tracer.equation("suvr")
        value = case.suvrs[name]
        reference, target = (
            (reference, "centiloid") if reference and of_its_kind else (case.reference_suvrs[name], target)
        )
    if value is None or reference is None:
        return None
    if target == "centiloid":  # A model-labelled one was read in a PiB scan, and its margin is a share of that SUVR.
        pib_suvr = max(PIB_LINE.suvr(scale.centiloid(reference)), _LEAST_SUVR)
        to_own_share = PIB_LINE.slope * pib_suvr / (scale.slope * max(value, _LEAST_SUVR))
    margin = dataset.model_labelled[target].margin if target in dataset.model_labelled else 0
    share = (value - reference) / max(value, _LEAST_SUVR)
    return Error(case.subject, tracer.name, value, share, margin and margin * to_own_share)
