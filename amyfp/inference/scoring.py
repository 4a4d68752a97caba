"""A scan's z-scores, by the norms that hold for it, or else the reason why it has none."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from amyfp.core.findings import note
from amyfp.io.norms import FIGURES, Norms
from amyfp.quantification.norms import Normal, differences, regional_suvrs, resolution_difference
from amyfp.schemas.norms import Basis, NormsDescription
from amyfp.schemas.reading import Reading

_USUAL_AGE_SDS = 3.0
_NO_AGE = note(
    "norms_need_age",
    "There are no z-scores: the norms are adjusted for age, and this scan has none.",
    "Give it as a number of years, in the column age of cases.csv.",
)


def with_z_scores(reading: Reading, every: Sequence[Norms], basis: Basis, age_years: float | None) -> Reading:
    def why_not(norms: NormsDescription) -> str:
        return "; ".join([*differences(basis, norms.basis)] or resolution_difference(reading.result, norms))

    unlike = [(norms, why_not(norms.description)) for norms in every]
    norms, image = next((norms for norms, reasons in unlike if not reasons), None), reading.mni_image()
    if not (norms and image):
        causes = [f"The norms in {each.path.name!r} give no z-scores: {reasons}." for each, reasons in unlike]
        return reading.told(note("norms_unfit", " ".join(causes)))
    ages, regions = norms.description.ages, norms.description.regions
    if ages and not age_years:
        return reading.told(_NO_AGE)
    if ages and age_years and abs(age_years - ages.mean_years) > _USUAL_AGE_SDS * ages.sd_years:
        cause = f"The controls were {ages.mean_years:.0f} +- {ages.sd_years:.0f} years old, far from this person's age."
        reading = reading.told(note("norms_extrapolated", cause, "The z-scores rest on a line drawn beyond them."))

    of_regions = Normal(*(np.array([getattr(each, name) for each in regions.values()]) for name in FIGURES))
    scores = of_regions.z_scores(regional_suvrs(reading.result, [*regions]), ages, age_years).tolist()
    z = {name: round(score, 2) for name, score in zip(regions, scores, strict=True) if math.isfinite(score)}
    rows = tuple(row.model_copy(update={"z": z.get(row.region)}) for row in reading.result.regions)
    z_map = Normal(*(norms.images[name].data for name in FIGURES)).z_scores(image.data, ages, age_years)
    result = reading.result.model_copy(update={"regions": rows})
    return replace(reading, result=result, z_map=image.with_data(z_map.round(2).astype(np.float32)))
