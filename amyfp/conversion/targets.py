"""What a PET scan is registered to: a person's MRI or PiB scan, or a template."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from amyfp.atlas.freesurfer import DKT_PARCELS, builtin_labels, builtin_values
from amyfp.core.errors import ScanError
from amyfp.core.grids import Box, binned, binning_factors, finite, resampled
from amyfp.core.image import Array, Image
from amyfp.io.images import open_image, read_image, read_labels
from amyfp.quantification.suvr import CEREBELLAR_GREY, CORTICAL_COMPOSITES

WORKING_SPACING_MM = 2.0
MARGIN_MM = 10.0
"""Takes in the brain's outline, but not the jaw and neck, which move against it."""

# Regions that take up an amyloid tracer alike, from dark to bright on a T1 image.
_TISSUES = (
    ("csf",),
    ("hippocampus", "amygdala"),
    tuple(DKT_PARCELS),
    (CEREBELLAR_GREY,),
    ("caudate_accumbens", "putamen"),
    ("thalamus", "pallidum", "ventral_diencephalon"),
    ("cerebral_white_matter", "corpus_callosum", "cerebellar_white_matter", "brain_stem"),
)
WHITE_MATTER_TISSUE = len(_TISSUES)
_TEMPLATE_SHADES = 7
_FIRST_FOREIGN_LABEL = 3000
"""From here on lie the labels of wmparc and of the Destrieux atlas."""


@dataclass(frozen=True)
class Target:
    image: Image
    tissues: Array
    """On the image's grid: a number for each kind of tissue, and 0 outside."""
    outside_mm: Array
    """How far each voxel is from the nearest tissue."""


def read_freesurfer_labels(path: Path) -> Image:
    """Any other label map would lose regions to the background unseen, so it is refused."""
    labels = read_labels(_oriented(path))
    present = np.unique(labels.data[labels.data != 0])
    needed = builtin_values(*CORTICAL_COMPOSITES, CEREBELLAR_GREY, "cerebral_white_matter")
    if not np.isin(needed, present).all() or present[0] < 0 or present[-1] >= _FIRST_FOREIGN_LABEL:
        raise ScanError(
            "labels_invalid",
            f"{path.name} is not a whole brain in FreeSurfer's aparc+aseg numbers.",
            "Give aparc+aseg.mgz.",
        )
    return labels


def mri_target(labels: Image, t1: Path | None) -> Target:
    return labelled_target(labels, read_image(_oriented(t1)) if t1 else None)


def labelled_target(labels: Image, scan: Image | None) -> Target:
    """Without the scan that the labels are of, a picture of their tissues stands in for it."""
    image = _coarse(scan or labels.with_data(labels.data.astype(np.float32)))
    builtin = builtin_labels(resampled(labels, image).data)
    tissues = np.select([np.isin(builtin, builtin_values(*names)) for names in _TISSUES], range(1, len(_TISSUES) + 1))
    if not tissues.any():
        raise ScanError(
            "labels_invalid", "The labels lie outside the T1 image.", "Give the image that they were made from."
        )
    return _target(image if scan else image.with_data(tissues.astype(np.float32)), tissues)


def read_template(path: Path) -> tuple[Image, Target]:
    """The template, and its target, in which shades of grey stand in for tissues."""
    template = read_image(_oriented(path))
    image = _coarse(template)
    if not (image.data > 0).any():
        raise ScanError("image_empty", f"{path.name} is empty.", "Give a T1 or PET image in MNI space as the template.")
    brightest = np.percentile(image.data[image.data > 0], 99)
    shades = np.rint(np.clip(image.data / brightest, 0, 1) * _TEMPLATE_SHADES).astype(np.uint8)
    return template, _target(image, shades)


def _oriented(path: Path) -> Path:
    if not open_image(path).orientation_known:
        raise ScanError(
            "orientation_unknown",
            f"{path.name} does not say which side is left.",
            "Save it as NIfTI with an orientation.",
        )
    return path


def _coarse(image: Image) -> Image:
    return binned(finite(image), binning_factors(image, WORKING_SPACING_MM))


def _target(image: Image, tissues: Array) -> Target:
    box = Box.around(tissues > 0, MARGIN_MM / image.spacing_mm)
    tissues = tissues[box.slices]
    outside_mm = np.asarray(ndimage.distance_transform_edt(tissues == 0, image.spacing_mm))
    return Target(box.of(image), tissues, outside_mm)
