"""A preprocessed dataset folder: its JSON files, and each case cut down to its head."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save

from amyfp.atlas.labels import LabelScheme
from amyfp.atlas.spaces import FRAME, MNI, near_the_brain
from amyfp.atlas.warp import Warp
from amyfp.core.image import Array, Image, affine_from, transform
from amyfp.core.progress import track
from amyfp.datasets.raw import LoadedCase, RawDataset
from amyfp.io.atomic import write_bytes
from amyfp.io.json_files import read_json
from amyfp.networks.workers import map_on_many_cores
from amyfp.preprocessing.channels import normalised
from amyfp.preprocessing.head import find_head, head_level, overview
from amyfp.preprocessing.views import POSE_MARGIN_MM, WHOLE_IMAGE_MM, Cut
from amyfp.schemas.dataset import DatasetDescription
from amyfp.schemas.fingerprint import Fingerprint, Splits
from amyfp.schemas.plans import Outputs, Plans

_ARRAYS_VERSION = 1


@dataclass(frozen=True)
class PreparedCase:
    """On the scan's own grid, with the head's centre at the origin and its level at 1."""

    head: Image
    labels: Array | None
    vois: Array | None
    masks: Array | None = None
    to_frame: Warp | None = None
    resolution_mm: float | None = None
    others: tuple[Array, ...] = ()
    """The channels beside the PET, normalised."""

    @property
    def in_float32(self) -> Image:
        """The head, which is stored in half as many bits."""
        return self.head.with_data(self.head.data.astype(np.float32))

    @property
    def other_images(self) -> list[Image]:
        return [self.head.with_data(each) for each in self.others]


@dataclass(frozen=True)
class CaseArrays:
    """The cases of one state of a dataset, cut for one plan. Its folder's name changes with either."""

    folder: Path
    size_mm: Array
    spacing_mm: Array

    def load(self, case: str) -> PreparedCase:
        arrays = load_file(self._path(case))
        return PreparedCase(
            Image(arrays["head"], arrays["affine"]),
            arrays.get("labels"),
            arrays.get("vois"),
            arrays.get("masks"),
            to_frame=Warp(torch.from_numpy(arrays["shift"]), *arrays["warp"]) if "warp" in arrays else None,
            resolution_mm=arrays["resolution_mm"].item() if "resolution_mm" in arrays else None,
            others=tuple(arrays.get("others", ())),
        )

    def missing(self, cases: list[str]) -> list[str]:
        return [case for case in cases if not self._path(case).is_file()]

    def write(self, dataset: RawDataset, cases: list[str], workers: int) -> None:
        by_name = {case.row.case: case for case in dataset.cases}

        def write_case(case: str) -> None:
            write_bytes(self._path(case), save(self._prepare(dataset.load(by_name[case]))))

        for _ in track(map_on_many_cores(write_case, cases, workers), "Preprocessing", len(cases)):
            pass

    def _path(self, case: str) -> Path:
        return self.folder / f"{case}.safetensors"

    def _prepare(self, case: LoadedCase) -> dict[str, Array]:
        image = case.scan.image
        coarse = overview(image)
        centre_mm = find_head(coarse).centre_mm
        cut = Cut.around(image, affine_from(np.eye(3), centre_mm), self.size_mm, self.spacing_mm)
        head = cut.of_scan(image, head_level(coarse, centre_mm))
        largest = np.finfo(np.float16).max
        arrays = {
            "head": head.data.clip(-largest, largest).astype(np.float16),
            "affine": affine_from(np.eye(3), -centre_mm) @ head.affine,
        }
        if others := normalised(image, case.scan.others, centre_mm):
            arrays["others"] = np.stack(
                [cut.of_scan(image.with_data(each), 1).data for each in others], dtype=np.float16
            )
        if case.labels:
            arrays["labels"] = cut.of_labels(case.labels).data.astype(np.int16)
        if case.vois:
            arrays["vois"] = cut.of_labels(case.vois).data.astype(np.uint8)
        if case.masks:
            arrays["masks"] = cut.of_labels(case.masks).data.astype(np.int16)
        if case.mni:
            places = torch.from_numpy(transform(MNI.to(FRAME), case.mni.data)).float().movedim(-1, 0)
            warp = Warp.through(places, affine_from(np.eye(3), -centre_mm) @ case.mni.affine, near_the_brain(places))
            arrays |= {"shift": warp.shift_mm.numpy(), "warp": np.stack([warp.grid, warp.affine])}
        if case.row.resolution_mm:
            arrays["resolution_mm"] = np.array([case.row.resolution_mm])
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


@dataclass(frozen=True)
class PreprocessedDataset:
    folder: Path

    @property
    def description_path(self) -> Path:
        return self.folder / "dataset.json"

    @property
    def fingerprint_path(self) -> Path:
        return self.folder / "dataset_fingerprint.json"

    @property
    def splits_path(self) -> Path:
        return self.folder / "splits_final.json"

    def plans_path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    @cached_property
    def description(self) -> DatasetDescription:
        return read_json(self.description_path, DatasetDescription)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return read_json(self.fingerprint_path, Fingerprint)

    @cached_property
    def splits(self) -> Splits:
        return read_json(self.splits_path, Splits)

    @property
    def outputs(self) -> Outputs:
        """What a U-Net can learn from this dataset."""
        scheme, overall = LabelScheme.of(self.description), self.fingerprint.overall
        labelled = overall.cases_with_labels > 0 and len(scheme.classes) > 1
        further = {target for case in self.fingerprint.cases for target in case.further_targets}
        return Outputs(
            classes=tuple(scheme.classes) if labelled else (),
            hemisphere=labelled and scheme.has_sides,
            vois=overall.cases_with_vois > 0,
            masks=self.description.mask_names if "masks" in further else (),
            fields=tuple(name for name in ("mni", "resolution") if {name, "mni"} <= further),
        )

    def arrays(self, plans_name: str, plans: Plans) -> CaseArrays:
        size_mm = np.maximum(plans.unet.field_mm, plans.regressor.field_mm) + POSE_MARGIN_MM
        if "whole_image" in (plans.unet.recipe.view, plans.regressor.recipe.view):
            size_mm = np.full(3, WHOLE_IMAGE_MM)
        spacing_mm = np.minimum(plans.unet.spacing_mm, plans.regressor.spacing_mm)
        state = (_ARRAYS_VERSION, self.fingerprint.source_digest, size_mm.tolist(), spacing_mm.tolist())
        digest = hashlib.sha256(repr(state).encode()).hexdigest()[:12]
        return CaseArrays(self.folder / f"{plans_name}_arrays" / digest, size_mm, spacing_mm)
