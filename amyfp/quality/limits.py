"""What counts as usual, derived from the validation results that a model folder keeps.

The built-in model's results give every model its limits for anatomy and uptake pattern. A user's model stretches them
by as far as its own cases' median lies from the built-in's, so a new tracer or scanner is not flagged for being what
the model was trained on, and one bad scan among a few validation cases changes nothing. Each kind of tracer
has limits of its own.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from amyfp.models.folder import FoldFolder, Model
from amyfp.models.reference import ReferenceModel
from amyfp.schemas.evidence import Evidence, PatternTests
from amyfp.schemas.metric import KINDS, Kind
from amyfp.schemas.model import ValidatedCase
from amyfp.schemas.results import METRIC_OF_METHOD, TARGET_OF_METHOD, Method
from amyfp.schemas.tracers import PIB_LINE

_TAIL_PERCENT = 2.5
_TAIL_WIDTHS = 2.0
"""A limit lies this many times as far from the median as the tail begins: near 4 standard deviations, if normal."""
_LEAST_OWN_CASES = 5
_COARSEST_MM = 13.0
"""Of a resolution: beyond any scanner with its usual smoothing."""
_DISAGREEMENT_QUANTILE = 0.9999
_LEVEL_SCALE_CL = 150.0
"""Errors are a share of the SUVR, which doubles over about this many Centiloids."""
_MOST_UNANSWERED_SHARE = 0.2


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    @classmethod
    def usual(cls, builtin: Sequence[float], own: Sequence[float] = ()) -> "Range":
        low, median, high = np.percentile(builtin, (_TAIL_PERCENT, 50, 100 - _TAIL_PERCENT))
        medians = [median, np.median(own)] if len(own) >= _LEAST_OWN_CASES else [median]
        return cls(min(medians) - _TAIL_WIDTHS * (median - low), max(medians) + _TAIL_WIDTHS * (high - median))

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Limits:
    kind: Kind
    confidence: Range
    misfit_mm: Range
    size: tuple[Range, Range, Range]
    pattern_tests: PatternTests
    pattern_allowance: float
    """How much less like their kind the model's own scans look than the built-in's, in log odds."""
    fault_allowance: float
    """How much more like a fault they look, in log odds, as a tracer of unusual contrast may."""
    effect_allowance: float
    """The effect that the check sees in them, beyond that in the built-in's."""
    coarsest_mm: float
    trained_on_brains: bool
    """False for a model whose own data held no brain that the built-in U-Net could find."""
    disagreement: float
    """Between the two networks, in Centiloids at 0 CL."""
    mean_errors: dict[Method, float]
    """In SUVR, or for the regressor in Centiloids. A method that validation says nothing of is left out."""

    def disagreement_at(self, centiloid: float) -> float:
        return self.disagreement * _level_factor(centiloid)


def derive_limits(model: Model, reference: ReferenceModel, kind: Kind = "amyloid") -> Limits:
    builtin, tests = reference.evidence(kind) or reference.evidence(), reference.pattern_tests
    cases = _cases(model.folds, *KINDS)
    own = [case.evidence for case in _cases(model.folds, kind) if case.evidence]

    def usual(measure: Callable[[Evidence], float]) -> Range:
        return Range.usual([*map(measure, builtin)], [*map(measure, own)])

    def excess(measure: Callable[[Evidence], float | None]) -> float:
        """Of the model's own median over the built-in's."""
        theirs, ours = ([value for seen in each if (value := measure(seen)) is not None] for each in (own, builtin))
        return max(0, float(np.median(theirs) - np.median(ours))) if len(theirs) >= _LEAST_OWN_CASES and ours else 0

    unet, regressor = _cases(model.unet, kind), _cases(model.regressor, kind)
    errors: dict[Method, float | None] = {
        method: _mean_error((case.suvrs[metric.name], case.reference_suvrs[metric.name]) for case in unet)
        for method, metric in METRIC_OF_METHOD.items()
    }
    errors["regressor"] = _mean_error((case.centiloid, case.reference_centiloid) for case in regressor)
    errors = {method: _with_labellers_error(error, model, method) for method, error in errors.items()}
    return Limits(
        kind=kind,
        confidence=usual(lambda seen: seen.confidence),
        misfit_mm=usual(lambda seen: seen.misfit_mm),
        size=(usual(lambda seen: seen.size[0]), usual(lambda seen: seen.size[1]), usual(lambda seen: seen.size[2])),
        pattern_tests=tests,
        pattern_allowance=excess(lambda seen: tests.log_odds(seen.pattern, kind)),
        fault_allowance=excess(lambda seen: seen.fault.log_odds if seen.fault else None),
        effect_allowance=excess(lambda seen: seen.fault.effect if seen.fault else None)
        - excess(lambda seen: -seen.fault.effect if seen.fault else None),
        coarsest_mm=_COARSEST_MM + excess(lambda seen: seen.resolution_mm),
        trained_on_brains=2 * sum(case.evidence is not None for case in cases) >= len(cases),
        disagreement=_disagreement(unet, regressor),
        mean_errors={method: error for method, error in errors.items() if error is not None},
    )


def _cases(folds: Iterable[FoldFolder], *kinds: Kind) -> list[ValidatedCase]:
    """Each once for every member of an ensemble."""
    cases = ((fold, case) for fold in folds for kind in kinds for case in fold.validated(kind))
    return list({(fold.path.parents[1], case.case): case for fold, case in cases}.values())


def _mean_error(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    """From values and their references. None if there are none, or if the network often gave no value."""
    errors = [None if value is None else abs(value - reference) for value, reference in pairs if reference is not None]
    found = [error for error in errors if error is not None]
    return float(np.mean(found)) if found and len(found) >= (1 - _MOST_UNANSWERED_SHARE) * len(errors) else None


def _with_labellers_error(error: float | None, model: Model, method: Method) -> float | None:
    """Against model-labelled targets, a network has that model's error as well as its own."""
    folds, unit = (model.regressor, PIB_LINE.slope) if method == "regressor" else (model.unet, 1)
    labellers = (fold.description.dataset.model_labelled.get(TARGET_OF_METHOD[method]) for fold in folds)
    inherited = [labeller.mean_error for labeller in labellers if labeller]
    if error is None or None in inherited:
        return None
    return math.hypot(error, unit * max(filter(None, inherited), default=0))


def _level_factor(centiloid: float) -> float:
    return 1 + max(centiloid, 0) / _LEVEL_SCALE_CL


def _disagreement(unet: Sequence[ValidatedCase], regressor: Sequence[ValidatedCase]) -> float:
    """From the two networks' errors, taken as independent: they may have been validated on different cases."""
    errors = [
        [
            case.centiloid_error / _level_factor(case.reference_centiloid or 0)
            for case in cases
            if case.centiloid_error is not None
        ]
        for cases in (unet, regressor)
    ]
    if not errors[1]:
        return math.inf
    spread = math.sqrt(sum(np.mean(np.square(each)) for each in errors if each))
    return float(spread * special.stdtrit(max(len(errors[1]), _LEAST_OWN_CASES), _DISAGREEMENT_QUANTILE))
