"""What is normal for many values at once, and how far from it a new scan lies.

Each value is a line through age with normal scatter. A new person's distance from it, over the standard error of a
prediction, follows Student's t, and the z-score is the normal deviate of the same probability. So 5% of healthy
people's scores pass 1.96 however few the controls are, where (value - mean) / SD would give 7-9% with twenty.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from amyfp.core.digits import minutes
from amyfp.core.image import Array
from amyfp.quantification.changes import ALIKE_WITHIN_MM
from amyfp.quantification.quantities import same_window
from amyfp.schemas.metric import Window
from amyfp.schemas.norms import Ages, Basis, NormsDescription
from amyfp.schemas.results import CaseResult
from amyfp.schemas.tracers import find_tracer

_LEAST_SHARE_OF_CONTROLS = 0.75
_LEAST_SD = 1e-5
"""The reference's own SUVR is 1 in everybody."""
_RESOLUTION_SLACK_MM = 1.0


@dataclass(frozen=True)
class Normal:
    """The figures of a `RegionNorm`, for any array of values. They are NaN where too few controls have one."""

    mean: Array
    sd: Array
    slope: Array
    count: Array

    @classmethod
    def of(cls, sums: Array, controls: int, ages: Ages | None) -> Self:
        """From the sum of each control's `terms`."""
        count, x, xx, y, xy, yy = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = xx - x**2 / count
            slope = (xy - x * y / count) / spread if ages else np.zeros_like(y)
            sd = np.sqrt((yy - y**2 / count - slope**2 * spread) / _freedom(count, ages))
            figures = (y - slope * x) / count, sd, slope, count
        known = (count >= _LEAST_SHARE_OF_CONTROLS * controls) & (sd > _LEAST_SD)
        return cls(*(np.where(known, each, np.nan) for each in figures))

    def z_scores(self, values: Array, ages: Ages | None, age_years: float | None) -> Array:
        years = _from_the_mean(ages, age_years)
        leverage = (1 + (years / ages.sd_years if ages else 0) ** 2) / self.count
        t = ((values - self.mean - self.slope * years) / (self.sd * np.sqrt(1 + leverage))).astype(np.float64)
        tail = special.stdtr(_freedom(self.count, ages), -np.abs(t))
        return np.asarray(np.copysign(special.ndtri(tail.clip(np.finfo(float).tiny)), t))


def terms(values: Array, ages: Ages | None, age_years: float | None) -> Array:
    """One control's part in the sums, so that the controls need never be in memory together."""
    has, years = np.isfinite(values), _from_the_mean(ages, age_years)
    y = np.where(has, values, 0).astype(np.float64)
    return np.stack([has, has * years, has * years**2, y, y * years, y**2])


def regional_suvrs(result: CaseResult, regions: list[str]) -> Array:
    """Over the reference of the scan's images. NaN for a region that it lacks."""
    means = {region.region: region.mean for region in result.regions}
    *values, level = (means.get(name or "") for name in (*regions, result.image_reference))
    return np.asarray(np.array(values, float) / (level or np.nan))


def basis_of(result: CaseResult, model_sha256: str, reference_sha256: str | None, wanted_mm: float | None) -> Basis:
    """`wanted_mm` is the run's common resolution. A scan without timing is taken to be in its tracer's window."""
    known, own_mm = find_tracer(result.tracer or ""), result.resolution_mm or 0
    window_min = result.window_min or (known.window_min if known else None)
    return Basis(
        model_sha256=model_sha256,
        reference_sha256=reference_sha256,
        tracer=result.tracer,
        window_min=window_min and (round(window_min[0]), round(window_min[1])),
        reference=result.image_reference,
        resolution_mm=own_mm if wanted_mm and own_mm > wanted_mm + _RESOLUTION_SLACK_MM else wanted_mm,
    )


def differences(scan: Basis, controls: Basis) -> Iterator[str]:
    """Each as a clause."""
    if (scan.model_sha256, scan.reference_sha256) != (controls.model_sha256, controls.reference_sha256):
        yield "another model read the controls"
    if scan.tracer != controls.tracer:
        yield f"the controls had {controls.tracer}, and this scan {scan.tracer or 'no known tracer'}"
        return
    if not _same_window(scan.window_min, controls.window_min):
        theirs, own = (minutes(each.window_min) or "unknown" for each in (controls, scan))
        yield f"the controls were read at {theirs} minutes, and this scan at {own}"
    if scan.reference != controls.reference:
        yield f"the controls' reference is {controls.reference}, and this scan's {scan.reference}"
    if scan.resolution_mm != controls.resolution_mm:
        theirs, own = (f"{mm:g} mm" if mm else "no --resolution" for mm in (controls.resolution_mm, scan.resolution_mm))
        yield f"the controls had {theirs}, and this scan {own}"


def usual_resolution_mm(controls: Sequence[CaseResult]) -> tuple[float, float] | None:
    known = [each.resolution_mm for each in controls if each.resolution_mm]
    return tuple(np.percentile(known, (25, 75)).round(1).tolist()) if known else None


def resolution_difference(scan: CaseResult, norms: NormsDescription) -> Iterator[str]:
    """As a clause. Blur alone would make a healthy person's thin or bright regions stand out."""
    if (own_mm := scan.resolution_mm) and norms.usual_resolution_mm and not norms.basis.resolution_mm:
        least_mm, most_mm = norms.usual_resolution_mm
        if round(max(least_mm - own_mm, own_mm - most_mm), 2) > ALIKE_WITHIN_MM:
            yield (
                f"the controls' resolution was {least_mm:g}-{most_mm:g} mm, and this scan's is {own_mm:g}, so read "
                f"both with --resolution {math.ceil(max(own_mm, most_mm))}"
            )


def _same_window(first: Window | None, second: Window | None) -> bool:
    return same_window(first, second) if first and second else first == second


def _from_the_mean(ages: Ages | None, age_years: float | None) -> float:
    return age_years - ages.mean_years if ages and age_years else 0.0


def _freedom(count: Array, ages: Ages | None) -> Array:
    return count - (2 if ages else 1)
