"""Faults and harmless oddities in a network's view of a case, with the truth of what they did."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from amyfp.atlas.labels import REFERENCE_VOI
from amyfp.core.image import Array, block_affine
from amyfp.datasets.preprocessed import PreparedCase
from amyfp.faults.catalogue import draw_fault
from amyfp.faults.harmless import kept_by_a_mask, other_surroundings, outside_activity, slightly_off
from amyfp.faults.scene import Scene
from amyfp.preprocessing.resampling import resample
from amyfp.schemas.evidence import Cause

_COARSE_MM = 4.0
_WHOLE_BRAIN_ML = (700, 2200)
_MASKED_SHARE, _SMOOTHED_SHARE, _MARKED_SHARE, _SPOILT_SHARE, _SPOILT_TWICE_SHARE = 0.12, 0.08, 0.06, 0.65, 0.08
_OTHER_SURROUNDINGS_SHARE, _SLIGHTLY_OFF_SHARE = 0.4, 0.5
_SMOOTHING_FWHM_MM = (6.0, 14.0)


@dataclass(frozen=True)
class Spoilt:
    sound: Scene
    image: Tensor
    cause: Cause | None


def scene_of(case: PreparedCase, image: Tensor, affine: Array) -> Scene:
    """`affine` places the image in the case's world."""
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
    size_mm = spacing_mm * image.shape
    shape = np.rint(image.shape / np.rint(_COARSE_MM / spacing_mm).clip(1)).astype(int).tolist()
    step = np.divide(image.shape, shape)
    coarse = affine @ block_affine(step)
    labels, vois = (np.zeros(case.head.shape) if each is None else each for each in (case.labels, case.vois))
    parts = (labels > 0).view(np.uint8) + 2 * (vois == REFERENCE_VOI).view(np.uint8)
    parts_here = resample(torch.from_numpy(parts)[None], case.head.affine, shape, coarse, "nearest")[0]

    axis = np.linalg.solve(affine[:3, :3] / spacing_mm, (0, 0, 1))
    scene = Scene(image, size_mm, parts_here % 2, image, axis / np.linalg.norm(axis))
    # The VOI stops short of the cerebellum's top and its surface.
    near_the_voi = 3 * scene.smoothed((parts_here >= 2).float(), 4)
    return replace(scene, cerebellum=near_the_voi.clamp(max=1) * scene.brain)


def masked(rng: np.random.Generator, case: PreparedCase, image: Tensor, affine: Array) -> Tensor:
    """Now and then without its skull, its face or the air, if the case's labels are of a whole brain."""
    if rng.random() >= _MASKED_SHARE:
        return image
    scene = scene_of(case, image, affine)
    return image * kept_by_a_mask(rng, scene) if _holds_a_whole_brain(scene) else image


def in_other_surroundings(rng: np.random.Generator, case: PreparedCase, image: Tensor, affine: Array) -> Tensor:
    """Often with a brighter or darker scalp and neck, if the case's labels are of a whole brain."""
    if rng.random() >= _OTHER_SURROUNDINGS_SHARE:
        return image
    scene = scene_of(case, image, affine)
    return _as_bright(other_surroundings(rng, scene), scene) if _holds_a_whole_brain(scene) else image


def draw_smoothing_mm(rng: np.random.Generator) -> float:
    """Now and then far more than a scanner's, which a resolution must still be read from."""
    return rng.uniform(*_SMOOTHING_FWHM_MM) * (rng.random() < _SMOOTHED_SHARE)


def spoilt(rng: np.random.Generator, scene: Scene, causes: Collection[Cause]) -> Spoilt:
    if rng.random() < _SLIGHTLY_OFF_SHARE:
        scene = replace(scene, image=slightly_off(rng, scene))
    image = outside_activity(rng, scene) if rng.random() < _MARKED_SHARE else scene.image
    if rng.random() >= _SPOILT_SHARE:
        return Spoilt(scene, image, None)
    faults = [draw_fault(rng, causes) for _ in range(1 + (rng.random() < _SPOILT_TWICE_SHARE))]
    for _, fault in faults:
        image = _as_bright(fault(rng, replace(scene, image=image)), scene)
    return Spoilt(scene, image, faults[0][0])


def _holds_a_whole_brain(scene: Scene) -> bool:
    return bool(_WHOLE_BRAIN_ML[0] < float(scene.brain.mean()) * scene.size_mm.prod() / 1000 < _WHOLE_BRAIN_ML[1])


def _as_bright(image: Tensor, scene: Scene) -> Tensor:
    """Prediction divides a scan by its own level, so a fault must not show in the brightness."""
    own, wanted = (torch.sum(volume * scene.brain) for volume in (scene.coarse(image), scene.activity))
    return image * (wanted / own) if own > 0.02 * wanted else scene.image
