"""The Centiloid method's two calibrations: level 1 checks a pipeline, level 2 puts a tracer on PiB's scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from amyfp.core.errors import AmyfpError
from amyfp.core.image import Array
from amyfp.schemas.calibration import Calibration, Criterion, LeftOut, Level1, Level2Fit, YoungControls
from amyfp.schemas.metric import Window
from amyfp.schemas.tracers import PIB, Equation, Measure

STANDARD_YOUNG_CONTROLS, STANDARD_PATIENTS = 34, 45

_PIB_EQUATION = PIB.equations[0]
_LEAST_POINTS = 3
_ADVISED_PAIRS = 25
_ADVISED_SPAN_CL = 50


@dataclass(frozen=True)
class AnchorScan:
    """A PiB scan of a young control or of a patient with Alzheimer's disease."""

    suvr: float
    published_cl: float
    young: bool


@dataclass(frozen=True)
class Pair:
    """One person's two scans."""

    pib_suvr: float
    suvr: float
    young: bool


def check_level1(scans: Sequence[AnchorScan], missing: Sequence[LeftOut], measure: Measure) -> Level1:
    young = np.array([scan.young for scan in scans], bool)
    counts = int(young.sum()), int((~young).sum())
    if not all(counts) or len(scans) < _LEAST_POINTS:
        raise AmyfpError(
            f"Level 1 needs both groups, and {counts[0]} young controls and {counts[1]} patients have an SUVR. "
            "Name the scans as the published table names its subjects, such as YC101 and AD01_PiB_5070."
        )
    suvr, published_cl = np.array([(scan.suvr, scan.published_cl) for scan in scans]).T
    young_mean, patient_mean = suvr[young].mean(), suvr[~young].mean()
    if patient_mean <= young_mean:
        raise AmyfpError("The patients' mean SUVR is not above the young controls'. Check the groups.")
    slope, intercept, r2 = _line(published_cl, 100 * (suvr - young_mean) / (patient_mean - young_mean))
    criteria = (
        Criterion(figure="slope", value=slope, required="0.98 to 1.02", met=0.98 <= slope <= 1.02),
        Criterion(figure="intercept", value=intercept, required="-2 to 2", met=abs(intercept) <= 2),
        Criterion(figure="r2", value=r2, required="above 0.98", met=r2 > 0.98),
    )
    other_set = (
        f"The standard set has {STANDARD_YOUNG_CONTROLS} young controls and {STANDARD_PATIENTS} patients. "
        "Other people have other group means, so this is not the standard's level 1."
    )
    return Level1(
        # A pipeline must not pass by failing on the scans that it finds hard.
        passed=all(criterion.met for criterion in criteria) and not missing,
        slope=slope,
        intercept=intercept,
        r2=r2,
        criteria=criteria,
        measure=measure,
        young_controls=counts[0],
        patients=counts[1],
        young_mean_suvr=young_mean,
        patient_mean_suvr=patient_mean,
        missing=tuple(missing),
        warnings=() if counts == (STANDARD_YOUNG_CONTROLS, STANDARD_PATIENTS) else (other_set,),
    )


def fit_level2(
    pairs: Sequence[Pair],
    left_out: Sequence[LeftOut],
    *,
    tracer: str | None,
    window_min: Window | None,
    measure: Measure,
) -> Calibration:
    if len(pairs) < _LEAST_POINTS:
        raise AmyfpError(f"{len(pairs)} rows have both SUVRs. Give at least {_LEAST_POINTS}, better {_ADVISED_PAIRS}.")
    pib_suvr, suvr = np.array([(pair.pib_suvr, pair.suvr) for pair in pairs]).T
    # PiB is the x axis and the line is inverted afterwards. Regressing the other way round shrinks the scale by R2.
    slope, intercept, r2 = _line(pib_suvr, suvr)
    if slope <= 0:
        raise AmyfpError("The SUVR does not rise with PiB's. Check that each row pairs the scans of one person.")
    equation = Equation(slope=_PIB_EQUATION.slope / slope, intercept=_PIB_EQUATION.centiloid(-intercept / slope))
    fit = Level2Fit(
        slope=slope,
        intercept=intercept,
        pairs=len(pairs),
        young_controls=_young_controls([pair for pair in pairs if pair.young], equation),
        left_out=tuple(left_out),
        warnings=_level2_warnings(pib_suvr),
    )
    return Calibration(
        tracer=tracer,
        window_min=window_min,
        measure=measure,
        slope=equation.slope,
        intercept=equation.intercept,
        r2=r2,
        fit=fit,
    )


def _line(x: Array, y: Array) -> tuple[float, float, float]:
    """Slope, intercept and R2."""
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        raise AmyfpError("A column has the same value in every row. Give people with and without amyloid.")
    line = stats.linregress(x, y)
    return float(line.slope), float(line.intercept), float(line.rvalue**2)


def _young_controls(pairs: Sequence[Pair], equation: Equation) -> YoungControls | None:
    if len({pair.pib_suvr for pair in pairs}) < 2:
        return None
    centiloids = [(equation.centiloid(pair.suvr), _PIB_EQUATION.centiloid(pair.pib_suvr)) for pair in pairs]
    sd_cl, pib_sd_cl = np.std(centiloids, axis=0, ddof=1)
    return YoungControls(count=len(pairs), sd_cl=sd_cl, pib_sd_cl=pib_sd_cl, sd_ratio=sd_cl / pib_sd_cl)


def _level2_warnings(pib_suvr: Array) -> tuple[str, ...]:
    warnings = []
    if len(pib_suvr) < _ADVISED_PAIRS:
        warnings.append(f"{len(pib_suvr)} pairs leave the line uncertain. Aim for {_ADVISED_PAIRS} or more.")
    if (span_cl := _PIB_EQUATION.slope * np.ptp(pib_suvr)) < _ADVISED_SPAN_CL:
        warnings.append(f"The pairs span only {span_cl:.0f} CL. Add people with and without amyloid.")
    return tuple(warnings)
