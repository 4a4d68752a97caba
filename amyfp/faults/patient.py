"""Faults that come from the person: movement, and lesions of any shape and place."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from amyfp.core.image import Array, affine_from
from amyfp.faults.scene import Scene, any_direction, factor_between
from amyfp.preprocessing.resampling import resample

_HEAD_RADIUS_MM = 70.0


def motion(rng: np.random.Generator, scene: Scene) -> Tensor:
    """A jerk, or a drift through several poses. The labels are where the head was for longest."""
    count, motion_mm = rng.choice((1, 2, 3)), _draw_motion_mm(rng)
    steps = (1,) if count == 1 else (-0.5, 0.5) if count == 2 else (-0.4, 0.35, 0.7)
    others = torch.stack([_moved(scene, step * motion_mm) for step in steps]).mean(0)
    return torch.lerp(scene.image, others, rng.uniform(0.6, 1) * count / (count + 1))


def torn(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The head moved between two bed positions."""
    beyond = scene.heights_mm(scene.scanner_axis * rng.choice((-1, 1))) > rng.uniform(5, 50)
    return torch.where(beyond, _moved(scene, _draw_motion_mm(rng)), scene.image)


def cerebellar_loss(rng: np.random.Generator, scene: Scene) -> Tensor:
    """An infarct, a cyst or a resection, or a whole hemisphere that has lost its blood flow."""
    if rng.random() < 0.25:
        return _dimmed(scene, scene.cerebellum * _one_side(rng, scene), rng.uniform(0.2, 0.9))
    if rng.random() < 0.12:
        return _dimmed(scene, scene.cerebellum, rng.uniform(0.2, 0.6))
    blob = scene.blob(rng, scene.somewhere(rng, scene.cerebellum), rng.uniform(13, 38))
    near = (3 * scene.smoothed(scene.cerebellum, 4)).clamp(max=1) if rng.random() < 0.6 else 1
    return _dimmed(scene, blob * near, rng.uniform(0.4, 1))


def bright_cerebellum(rng: np.random.Generator, scene: Scene) -> Tensor:
    """All or half of it takes up the tracer, as in some inherited disease and in angiopathy."""
    part = scene.cerebellum * (_one_side(rng, scene) if rng.random() < 0.3 else 1)
    if rng.random() < 0.5:
        return _dimmed(scene, part, -rng.uniform(0.25, 1))
    return scene.image + rng.uniform(0.2, 0.8) * scene.fine(scene.smoothed(part, 2)) * (scene.image != 0)


def cerebral_loss(rng: np.random.Generator, scene: Scene) -> Tensor:
    """One lesion or several, up to an artery's whole territory."""
    cerebrum = (scene.brain - scene.cerebellum).clamp(min=0)
    count = rng.choice((1, 1, 2, 4))
    blobs = [scene.blob(rng, scene.somewhere(rng, cerebrum), rng.uniform(18, 62) / count**0.3) for _ in range(count)]
    within = (2 * scene.smoothed(cerebrum, 3)).clamp(max=1) if rng.random() < 0.6 else 1
    side = _one_side(rng, scene, blobs[0]) if count == 1 and rng.random() < 0.5 else 1
    return _dimmed(scene, torch.stack(blobs).amax(0) * within * side, rng.uniform(0.35, 1))


def hot_lesion(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Tumours in the brain or on its surface, or tracer spilt beside it; often by the cerebellum."""
    organ, added = scene.smoothed(scene.cerebellum if rng.random() < 0.4 else scene.brain, 6), 0 * scene.brain
    count = rng.choice((1, 2, 4), p=(0.75, 0.15, 0.1))
    for _ in range(count):
        centre_mm = scene.somewhere(rng, organ if rng.random() < 0.4 else (organ > 0.1) * (organ < 0.8))
        radius_mm = rng.uniform(7, 32) / count**0.3
        added += factor_between(rng, 0.5, 3.5) * (20 / radius_mm) * scene.blob(rng, centre_mm, radius_mm)
    return scene.image + scene.fine(scene.smoothed(added, 2)) * (scene.image != 0)


def hot_rim(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Bone that takes up free fluoride, or blood in the sinuses, so bright that it spills into the brain."""
    near = scene.smoothed(scene.brain, 5)
    rim = (near > rng.uniform(0.02, 0.1)) * (near < rng.uniform(0.2, 0.4))
    place = scene.somewhere(rng, scene.cerebellum if rng.random() < 0.6 else scene.brain)
    part = scene.blob(rng, place, rng.uniform(35, 70)) if rng.random() < 0.6 else 1
    glow = scene.smoothed(rim.float() * part, rng.uniform(2.5, 4.5))
    return scene.image + factor_between(rng, 1.5, 7) * scene.fine(glow) * (scene.image != 0)


def _draw_motion_mm(rng: np.random.Generator) -> Array:
    """A shift and a turn, the turn as the way that the cortex goes."""
    share = rng.random()
    return factor_between(rng, 7, 40) * np.concatenate([share * any_direction(rng), (1 - share) * any_direction(rng)])


def _moved(scene: Scene, motion_mm: Array) -> Tensor:
    pose = affine_from(Rotation.from_rotvec(motion_mm[3:] / _HEAD_RADIUS_MM).as_matrix(), motion_mm[:3])
    return resample(scene.image[None], scene.affine, scene.image.shape, pose @ scene.affine, padding="border")[0]


def _one_side(rng: np.random.Generator, scene: Scene, holding: Tensor | None = None) -> Tensor:
    across_mm = scene.points_mm[..., 0]
    across_mm = across_mm - (across_mm * scene.brain).sum() / scene.brain.sum().clamp(min=1)
    side = rng.choice((-1, 1)) if holding is None else (across_mm * holding).sum().sign()
    return torch.sigmoid(side * across_mm / 2)


def _dimmed(scene: Scene, lesion: Tensor, loss: float) -> Tensor:
    return scene.image * (1 - loss * scene.fine(scene.smoothed(lesion, 2)))
