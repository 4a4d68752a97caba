"""Where a scan's labels and VOIs come from: the person's FreeSurfer run, or a model's reading of their PiB scan.

Either is made once for a person, and carried onto each of their scans by a rigid registration.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from amyfp.atlas.freesurfer import builtin_values
from amyfp.atlas.labels import REFERENCE_VOI
from amyfp.calibration.tables import MOST_DAYS_APART
from amyfp.conversion import fit
from amyfp.conversion.mri import nearest
from amyfp.conversion.outcome import Outcome
from amyfp.conversion.registration import register
from amyfp.conversion.study import Mri
from amyfp.conversion.targets import Target, labelled_target, mri_target, read_freesurfer_labels
from amyfp.core.errors import ScanError
from amyfp.core.findings import message_of
from amyfp.core.grids import moved, values_at
from amyfp.core.image import Array, Image, transform
from amyfp.io.tables.cases import CaseRow
from amyfp.scans.reading import Scan
from amyfp.scans.tracer_choice import names_a_tracer
from amyfp.schemas.reading import Reading
from amyfp.schemas.tracers import PIB

Read = Callable[[Scan], Reading]

_LEAST_SHARE_ON_CEREBELLUM = 0.7


@dataclass(frozen=True)
class Labelling:
    """How a study is labelled. Each function is None where the study makes no use of it."""

    max_mri_days: int
    min_fit: float | None
    takes_centiloids: bool
    """From the PiB scans, which a study with Centiloids of its own does not."""
    read_pib: Read | None = None
    read_vois: Read | None = None
    """For a scan with FreeSurfer labels, unless its VOIs are placed."""
    place_vois: Callable[[Image], Image] | None = None
    """From FreeSurfer's labels to the standard VOIs in their world."""


@dataclass(frozen=True)
class Carried:
    """In the PET's world, on grids of their own."""

    maps: dict[str, Image] = field(default_factory=dict)
    """`labels` and `vois`, as far as they can be trusted."""
    tissues: Image | None = None
    """To draw, also where the registration failed."""


@dataclass(frozen=True)
class _Anatomy:
    name: str
    target: Target
    maps: dict[str, Image]
    doubts: tuple[str, ...] = ()
    centiloid: float | None = None


class Person:
    """One subject's sources of labels."""

    def __init__(self, labelling: Labelling, scans: Sequence[tuple[CaseRow, Scan]]) -> None:
        self._how = labelling
        self._pibs = [(row, scan) for row, scan in scans if row.tracer == PIB.name]
        self._anatomies: dict[object, _Anatomy] = {}

    def label(self, scan: Scan, mris: Sequence[Mri], outcome: Outcome) -> tuple[Carried, Outcome]:
        """A case that loses its labels can still teach a Centiloid that the study gives."""
        try:
            if mris:
                return self._by_mri(_oriented(scan), mris, outcome)
            if self._pibs and self._how.read_pib:
                return self._by_pib(_oriented(scan), self._how.read_pib, outcome)
        except ScanError as error:
            return Carried(), outcome.doubted(f"It has no labels. {error}")
        lacking = "FreeSurfer labels" + ", and its subject has no PiB scan" * bool(self._how.read_pib)
        return Carried(), outcome.noted(f"It has no {lacking}.")

    def _by_mri(self, scan: Scan, mris: Sequence[Mri], outcome: Outcome) -> tuple[Carried, Outcome]:
        mri = nearest(mris, self._how.max_mri_days)
        if (key := (mri.labels, mri.t1)) not in self._anatomies:
            self._anatomies[key] = self._mri_anatomy(*key)
        anatomy = self._anatomies[key]
        already_there = mri.t1 is None and anatomy.maps["labels"].on_grid_of(scan.image)
        pose = np.eye(4) if already_there else register(scan.image, anatomy.target)
        found = fit.judge(scan.image, anatomy.target, pose, self._least_fit(fit.MIN_MRI_FIT))
        carried, outcome = _carry(anatomy, pose, found, replace(outcome, mri=mri, mri_fit=found.explained))
        if not (carried.maps and self._how.read_vois):
            return carried, outcome
        try:
            # FreeSurfer's cerebellum is the check on a tracer that the model has not learnt.
            maps = _maps_of(self._how.read_vois(scan), outcome.row.case, despite="tracer_not_trained")
            vois = _on_the_cerebellum(maps["vois"], carried.maps["labels"])
        except ScanError as error:
            return carried, outcome.doubted(f"It has no VOIs. {error} --standard_vois places them from the MRI.")
        return replace(carried, maps=carried.maps | {"vois": vois}), outcome.model_labelled(outcome.row.case, "VOIs")

    def _mri_anatomy(self, path: Path, t1: Path | None) -> _Anatomy:
        labels = read_freesurfer_labels(path)
        anatomy = _Anatomy("the MRI", mri_target(labels, t1), {"labels": labels})
        if not self._how.place_vois:
            return anatomy
        try:
            vois = _on_the_cerebellum(self._how.place_vois(labels), labels)
        except ScanError as error:
            return replace(anatomy, doubts=(f"It has no VOIs. {error}",))
        return replace(anatomy, maps=anatomy.maps | {"vois": vois})

    def _by_pib(self, scan: Scan, read: Read, outcome: Outcome) -> tuple[Carried, Outcome]:
        row, pib = _partner(outcome.row, self._pibs)
        if row.case not in self._anatomies:
            self._anatomies[row.case] = _pib_anatomy(read(pib), pib, row.case)
        anatomy, pose, found = self._anatomies[row.case], np.eye(4), fit.Fit(1)
        if pib is not scan:
            pose = register(scan.image, anatomy.target)
            found = fit.judge(scan.image, anatomy.target, pose, self._least_fit(fit.MIN_PIB_FIT))
            outcome = replace(outcome, pib_fit=found.explained)
        carried, outcome = _carry(anatomy, pose, found, outcome)
        if not carried.maps:
            return carried, outcome
        # With no tracers to know, only those that do not show amyloid are recognised.
        if not self._how.takes_centiloids or anatomy.centiloid is None or names_a_tracer(outcome.row.tracer or "", ()):
            return carried, outcome.model_labelled(row.case, "labels and VOIs")
        outcome = replace(outcome, row=replace(outcome.row, centiloid=anatomy.centiloid))
        return carried, outcome.model_labelled(row.case, "labels, VOIs and Centiloid")

    def _least_fit(self, default: float) -> float:
        return default if self._how.min_fit is None else self._how.min_fit


def _oriented(scan: Scan) -> Scan:
    if not scan.orientation_known:
        raise ScanError("orientation_unknown", "No registration can tell a brain from its mirror image.")
    return scan


def _partner(row: CaseRow, pibs: Sequence[tuple[CaseRow, Scan]]) -> tuple[CaseRow, Scan]:
    """A PiB scan is its own partner. Another scan's must be the only one that can be near it in time."""
    near = [(other, scan) for other, scan in pibs if other.case == row.case] or [
        (other, scan)
        for other, scan in pibs
        if not (row.date and other.date) or abs((row.date - other.date).days) <= MOST_DAYS_APART
    ]
    if len(near) != 1:
        raise ScanError(
            "pib_not_matched",
            f"It needs one PiB scan within {MOST_DAYS_APART} days, and its subject has {len(near) or 'none'}.",
            "Check the dates, and list only the PiB scan that belongs to it.",
        )
    return near[0]


def _pib_anatomy(reading: Reading, pib: Scan, case: str) -> _Anatomy:
    maps, result = _maps_of(reading, case), reading.result
    centiloid = result.centiloid if result.centiloid_method == "standard_vois" else None
    return _Anatomy("the PiB scan", labelled_target(maps["labels"], pib.image), maps, centiloid=centiloid)


def _maps_of(reading: Reading, case: str, despite: str | None = None) -> dict[str, Image]:
    """A reading that is in doubt teaches nothing."""
    doubts = [finding for finding in reading.result.findings if finding.severity != "note" and finding.code != despite]
    if doubts or not (reading.labels and reading.vois):
        raise ScanError("reading_not_ok", f"The built-in model's reading of {case} is not ok.", message_of(doubts))
    return {"labels": reading.labels, "vois": reading.vois}


def _on_the_cerebellum(vois: Image, freesurfer: Image) -> Image:
    under = values_at(freesurfer, transform(vois.affine, np.argwhere(vois.data == REFERENCE_VOI)))
    if np.isin(under, builtin_values("whole_cerebellum")).sum() <= _LEAST_SHARE_ON_CEREBELLUM * under.size:
        raise ScanError("vois_not_placed", "The cerebellar VOI misses FreeSurfer's cerebellum.", "Check the overlay.")
    return vois


def _carry(anatomy: _Anatomy, pose: Array, found: fit.Fit, outcome: Outcome) -> tuple[Carried, Outcome]:
    tissues = moved(anatomy.target.image.with_data(anatomy.target.tissues), pose)
    if found.fault:
        doubt = f"It has no labels, since {anatomy.name} does not match: {found.fault}."
        return Carried(tissues=tissues), outcome.doubted(f"{doubt} Check the pairing and the overlay.")
    if found.explained < fit.GOOD_MRI_FIT:
        outcome = outcome.doubted(f"The fit of {anatomy.name} is weak, at {found.explained:.2f}. Check the overlay.")
    maps = {name: moved(each, pose) for name, each in anatomy.maps.items()}
    return Carried(maps, tissues), outcome.doubted(*anatomy.doubts)
