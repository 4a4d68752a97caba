"""The template: the ICBM 2009 grey- and white-matter maps, and the standard Centiloid VOIs."""

from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI
from amyfp.atlas.spaces import BRAIN_AFFINE, BRAIN_SHAPE, FRAME, ICBM_2009, MNI, Space, pooled
from amyfp.atlas.tissues import grey_and_white
from amyfp.core.errors import AmyfpError
from amyfp.core.image import Array, Image
from amyfp.core.resources import REFERENCE
from amyfp.io.images import read_image, read_labels
from amyfp.preprocessing.resampling import blur, resample

STANDARD_MASKS = {
    "cerebellar_grey_voi": "voi_cerebgry_*.nii*",
    "cerebellum_brainstem_voi": "voi_whlcblbrnstm_*.nii*",
    "pons_voi": "voi_pons_*.nii*",
    **{
        f"centaur_{name}": f"tau/{name}.nii*"
        for name in (
            "universal",
            "mesial_temporal",
            "meta_temporal",
            "temporo_parietal",
            "frontal",
            "cerebellar_cortex",
        )
    },
}
"""The Centiloid Project's other reference regions and the CenTauR masks, with their files in a template folder."""

_CLOSING_MM, _FLUID_RIM_MM = 14, 1.2
"""With this rim, the VOIs lie on eight whole heads, young and old, as SPM8's model puts them on a T1 made from each."""


@dataclass(frozen=True)
class Template:
    """Arrays on the brain's box at 2 mm."""

    grey_and_white: Array
    vois: Array
    """The share of each voxel in the cortical VOI, and in the whole-cerebellum VOI."""
    masks: Array | None = None
    """At 1 mm, with a bit for each of `STANDARD_MASKS`."""
    labels_path: Path | None = None
    """The label map that it was made from, if any."""

    @cached_property
    def cavity(self) -> Array:
        """The share of each voxel inside the skull: the brain with its clefts closed, and a rim of fluid."""
        margin = _CLOSING_MM // 2 + 2
        outside = np.pad(self.grey_and_white.sum(0) < 0.5, margin, constant_values=True)
        swollen = ndimage.binary_fill_holes(2 * ndimage.distance_transform_edt(outside) <= _CLOSING_MM)
        beyond_mm = _CLOSING_MM - 2 * ndimage.distance_transform_edt(swollen)
        share = (0.5 + (_FLUID_RIM_MM - beyond_mm) / 2).clip(0, 1)
        return np.asarray(share[(slice(margin, -margin),) * 3], np.float32)


def read_template(folder: Path, *, with_masks: bool = False) -> Template:
    tissues = [read_image(_only_file(folder, pattern)) for pattern in ("*2009*_gm.nii*", "*2009*_wm.nii*")]
    vois = [read_image(_only_file(folder, pattern)) for pattern in ("voi_ctx_*.nii*", "voi_whlcbl_*.nii*")]
    if not with_masks:
        return Template(_in_frame(tissues), _in_frame(vois, MNI))
    masks = (_at_1mm(read_image(_only_file(folder, pattern)), MNI) > 0.5 for pattern in STANDARD_MASKS.values())
    bits = np.bitwise_or.reduce([mask.astype(np.int16) << bit for bit, mask in enumerate(masks)])
    return Template(_in_frame(tissues), _in_frame(vois, MNI), bits)


def atlas_template() -> Template:
    """The group atlas standing in for the template. It is stored on the brain's box.

    Its VOIs are the built-in U-Net's, not the standard's own.
    """
    brain, vois = read_labels(REFERENCE / "brain.nii.gz"), read_labels(REFERENCE / "vois.nii.gz")
    tissues = torch.stack([pooled(tissue, 2) for tissue in grey_and_white(brain.data)])
    masks = np.stack([pooled(vois.data == value, 2) for value in (TARGET_VOI, REFERENCE_VOI)])
    return Template(blur(tissues, 0.7).numpy(), masks, labels_path=REFERENCE / "brain.nii.gz")


def _only_file(folder: Path, pattern: str) -> Path:
    found = [path for path in (folder / pattern).parent.glob("[!.]*") if fnmatch(path.name.lower(), Path(pattern).name)]
    if len(found) != 1:
        raise AmyfpError(f"The template folder {folder} needs one file named like {pattern}, and has {len(found)}.")
    return found[0]


def _in_frame(images: list[Image], space: Space = ICBM_2009) -> Array:
    return np.stack([pooled(_at_1mm(image, space), 2).numpy() for image in images])


def _at_1mm(image: Image, space: Space) -> Array:
    values = torch.from_numpy(np.nan_to_num(image.data.astype(np.float32)))
    return resample(values[None] / values.max(), image.affine, BRAIN_SHAPE, FRAME.to(space) @ BRAIN_AFFINE)[0].numpy()
