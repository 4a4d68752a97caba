"""What a page says of a model and of an interval."""

from collections.abc import Sequence

from amyfp.core.counting import counted
from amyfp.models.folder import FoldFolder, Model
from amyfp.models.summary import summarise_validation
from amyfp.quantification.centiloid import NEGATIVE_BELOW, POSITIVE_ABOVE
from amyfp.schemas.results import CaseResult

METHODS = {
    "standard_vois": "the standard Centiloid volumes of interest",
    "mcsuvr": "the mean cortical SUVR",
    "regressor": "the regressor",
}


def about_model(model: Model) -> str:
    networks = (("U-Net", model.unet), ("Regressor", model.regressor))
    name = "Built-in model" if model.is_builtin else f"Model {model.path.name}"
    return " ".join([f"{name}, {model.digest()[:12]}.", *(_about(title, folds) for title, folds in networks if folds)])


def crossed_edges(result: CaseResult) -> str:
    """The edges of the bands that lie inside the interval, as in '10 and 30'."""
    low, high = result.centiloid_low, result.centiloid_high
    if low is None or high is None:
        return ""
    return " and ".join(f"{edge:g}" for edge in (NEGATIVE_BELOW, POSITIVE_ABOVE) if low < edge < high)


def _about(title: str, folds: Sequence[FoldFolder]) -> str:
    description, summary = folds[0].description, summarise_validation(folds)
    kind = "simulated scan" if description.dataset.simulated else "real scan"
    return (
        f"{title}: trained on {description.dataset_name} ({', '.join(description.tracers) or 'tracers not stated'}), "
        f"and validated on {counted(summary.scans, kind)} of {counted(summary.people, 'other person', 'other people')}"
        + ("." if summary.mean_error_cl is None else f", with a mean error of {summary.mean_error_cl:.1f} CL.")
    )
