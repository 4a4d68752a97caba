"""`norms.json`: what is normal in a group of controls. It holds sums over them all, and nothing of any one."""

from amyfp.schemas.base import Count, Positive, Schema, StoredSchema
from amyfp.schemas.metric import Window

NORMS_FILE = "norms.json"


class Basis(Schema):
    """What a scan must share with the controls."""

    model_sha256: str
    reference_sha256: str | None
    """Of the reference model, which gives the way to MNI space."""
    tracer: str | None
    window_min: Window | None
    reference: str | None
    """The region that uptake is divided by."""
    resolution_mm: float | None
    """None for scans that were not smoothed to a common one."""


class Ages(Schema):
    mean_years: float
    sd_years: Positive


class RegionNorm(Schema):
    mean: float
    """Of the SUVR, at the controls' mean age."""
    sd: Positive
    """About the line through age."""
    slope: float
    """For each year."""
    count: Count


class NormsDescription(StoredSchema):
    amyfp_version: str
    basis: Basis
    controls: Count
    ages: Ages | None
    """None for norms that are not adjusted for age."""
    regions: dict[str, RegionNorm]
    usual_resolution_mm: tuple[Positive, Positive] | None = None
    """The range of the middle half of the controls, before any smoothing."""
