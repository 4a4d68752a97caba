"""Reading single scans from Python, with a model that is loaded once."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import pandas as pd
from nibabel.spatialimages import SpatialImage

from amyfp.core.errors import AmyfpError, ScanError
from amyfp.core.findings import Status
from amyfp.core.image import Image
from amyfp.inference.batch import read_job, read_loaded
from amyfp.inference.predictor import Predictor
from amyfp.inference.settings import choose_settings
from amyfp.io.images import to_nifti, warp_to_nifti
from amyfp.io.nifti import open_in_memory
from amyfp.io.pages import write_page
from amyfp.io.result_rows import (
    ATLAS_COLUMNS,
    MEASURE_COLUMNS,
    REGION_COLUMNS,
    atlas_rows,
    measure_rows,
    own_cells,
    region_rows,
    result_row,
)
from amyfp.models.ensemble import Locations
from amyfp.models.reference import ReferenceModel
from amyfp.reporting.report import Report
from amyfp.scans.discovery import find_scans
from amyfp.scans.jobs import make_jobs
from amyfp.scans.reading import scan_of
from amyfp.schemas.plans import DEFAULT_PLANS, FoldName
from amyfp.schemas.reading import Reading
from amyfp.schemas.recipes import DEFAULT_TRAINER
from amyfp.schemas.results import CaseResult, Category
from amyfp.workflows.choice import ModelChoice
from amyfp.workflows.options import Files, choose_options


@dataclass(frozen=True, repr=False)
class ScanResult:
    """One scan's result. In a notebook it shows as its report.

    >>> result = load_model().read("scan.nii.gz", tracer="pib")  # doctest: +SKIP
    >>> result.status, result.centiloid, result.regions[["suvr", "reference"]]  # doctest: +SKIP
    """

    _reading: Reading
    _report: Report = field(compare=False)

    @property
    def values(self) -> CaseResult:
        """Every column of `results.csv`, typed."""
        return self._reading.result

    @property
    def status(self) -> Status:
        return self.values.status

    @property
    def message(self) -> str:
        return self.values.message

    @property
    def centiloid(self) -> float | None:
        return self.values.centiloid

    @property
    def interval(self) -> tuple[float, float] | None:
        low, high = self.values.centiloid_low, self.values.centiloid_high
        return None if low is None or high is None else (low, high)

    @property
    def category(self) -> Category | None:
        return self.values.category

    @property
    def table(self) -> pd.DataFrame:
        """The scan's row of `results.csv`."""
        return pd.DataFrame([result_row(self.values) | own_cells(self.values)])

    @property
    def regions(self) -> pd.DataFrame:
        """Its rows of `regions.csv`, by region."""
        return pd.DataFrame(region_rows(self.values), columns=REGION_COLUMNS).set_index("region")

    @property
    def measures(self) -> pd.DataFrame:
        """Its rows of `measures.csv`, by measure."""
        return pd.DataFrame(measure_rows(self.values), columns=MEASURE_COLUMNS).set_index("measure")

    @property
    def atlases(self) -> dict[str, pd.DataFrame]:
        """Its rows of each atlas's table, by label."""
        rows = {name: atlas_rows(name, self.values) for name in self.values.atlases}
        return {name: pd.DataFrame(own, columns=ATLAS_COLUMNS).set_index("label") for name, own in rows.items()}

    @property
    def labels(self) -> nib.Nifti1Image | None:
        return _nifti(self._reading.labels)

    @property
    def vois(self) -> nib.Nifti1Image | None:
        return _nifti(self._reading.vois)

    @property
    def suvr_image(self) -> nib.Nifti1Image | None:
        return _nifti(self._reading.suvr_image())

    @property
    def mni_image(self) -> nib.Nifti1Image | None:
        """With `mni=True`, as the two warps are: what `--save_mni` writes."""
        return _nifti(self._reading.mni_image())

    @property
    def to_mni(self) -> nib.Nifti1Image | None:
        return warp_to_nifti(normalised.to_mni) if (normalised := self._reading.normalised) else None

    @property
    def from_mni(self) -> nib.Nifti1Image | None:
        return warp_to_nifti(normalised.from_mni) if (normalised := self._reading.normalised) else None

    @property
    def z_map(self) -> nib.Nifti1Image | None:
        return _nifti(self._reading.z_map)

    @property
    def heat_map(self) -> nib.Nifti1Image | None:
        """On the regressor's own grid, in the scan's world."""
        return _nifti(self._reading.heat_map)

    def probability(self, label: int) -> nib.Nifti1Image:
        """Of the label with this value, on the scan's grid, as in `result.probability(17)`."""
        labels, known = self._reading.labels, self._reading.probabilities
        if not (labels and known):
            raise AmyfpError("There are no probabilities. They need probabilities=True, and a scan that did not fail.")
        if label not in known:
            raise AmyfpError(f"The model has no label {label!r}. Its values are: {', '.join(map(str, known))}.")
        return to_nifti(labels.with_data(known[label]()))

    def save_report(self, path: Path | str) -> None:
        """Write the scan's page, as in `result.save_report("scan.html")`."""
        write_page(Path(path).expanduser(), self._report.scan_page(self._reading))

    def __repr__(self) -> str:
        shown = self.values.model_dump(include={"case", "status", "centiloid", "category", "message"})
        return f"ScanResult({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _repr_html_(self) -> str:
        page, style = html.escape(self._report.scan_page(self._reading)), "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="{style}"></iframe>'


class LoadedModel:
    """What `load_model` returns. Its networks are loaded once, for any number of scans.

    >>> model = load_model()  # doctest: +SKIP
    >>> [model.read(path, tracer="pib").centiloid for path in ("first.nii.gz", "second.nii.gz")]  # doctest: +SKIP
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._report = predictor, Report(predictor.model)

    def read(
        self,
        scan: Path | str | SpatialImage,
        *,
        tracer: str | None = None,
        equation: Files = None,
        measures: Files = None,
        atlases: Files = None,
        norms: Files = None,
        resolution_mm: float | None = None,
        mni: bool = False,
        probabilities: bool = False,
        explain: bool = False,
    ) -> ScanResult:
        """Read one file, DICOM folder or nibabel image. A scan that cannot be measured has the status `failed`.

        A path is read as `predict` reads it, with its sidecar and `cases.csv`. An image has only its header. For
        a model of several channels, give any one of a case's files.

        >>> model.read("scan.nii.gz", tracer="pib", measures=["trial.json"]).measures  # doctest: +SKIP
        """
        if not isinstance(scan, str | Path | SpatialImage):
            raise AmyfpError(f"A scan is a path or a nibabel image, not a {type(scan).__name__}.")
        request = choose_options(
            self._predictor,
            tracer,
            equation,
            measures,
            explain=explain,
            save_mni=mni,
            save_probabilities=probabilities,
            atlases=atlases,
            norms=norms,
            resolution_mm=resolution_mm,
        )
        options = request.options
        if isinstance(scan, SpatialImage):
            tracers, tracer = self._predictor.tracers(options), options.tracer
            try:
                loaded = scan_of("The image", open_in_memory("The image", scan), tracers=tracers, option_tracer=tracer)
            except ScanError as error:
                return ScanResult(Reading.failed("image", error.finding), self._report)
            return ScanResult(read_loaded("image", loaded, self._predictor, request), self._report)
        path = Path(scan).expanduser()
        job, *others = make_jobs(path, find_scans(path, channels=self._predictor.channels).sources, options.tracer)
        if others:
            raise AmyfpError(f"{path} holds {len(others) + 1} scans. Read one, or the folder with amyfp.predict.")
        return ScanResult(read_job(job, self._predictor, request), self._report)


def load_model(
    model: Locations | None = None,
    *,
    dataset: int | str | None = None,
    plans_name: str = DEFAULT_PLANS,
    trainer: str = DEFAULT_TRAINER,
    folds: Sequence[FoldName] | None = None,
    device: str | None = None,
    mirror: bool = True,
    step_size: float = 0.5,
    float32: bool = False,
    fine_labels: bool = False,
) -> LoadedModel:
    """The built-in model, or the folder or archive `model`, or the model trained on `dataset`.

    >>> load_model(dataset=1).read("scan.nii.gz", tracer="pib").centiloid  # doctest: +SKIP
    """
    settings = choose_settings(device, mirror=mirror, step_size=step_size, float32=float32, fine_labels=fine_labels)
    return LoadedModel(
        Predictor(ModelChoice(model, dataset, plans_name, folds, trainer).open(), ReferenceModel(), settings)
    )


def _nifti(image: Image | None) -> nib.Nifti1Image | None:
    return to_nifti(image) if image else None
