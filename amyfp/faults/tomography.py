"""Faults in what the scanner counts along each line through a slice: attenuation, scatter and detectors.

A sinogram is (angle, offset, slice). Each slice is projected on a small square grid, since these faults are smooth.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from amyfp.faults.scene import Scene, any_direction, either_sign, factor_between
from amyfp.preprocessing.resampling import resample, resized

_WATER_PER_MM, _BONE_EXCESS_PER_MM = 0.0096, 0.006
_PIXELS, _ANGLES, _OFFSETS = 40, 40, 58
_RING_RADIUS = 2.0
"""In widths of a slice."""


def wrong_attenuation(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Not corrected at all, too weakly, or up to twice."""
    missing = rng.choice((1, rng.uniform(0.25, 1), -rng.uniform(0.25, 1)), p=(0.55, 0.2, 0.25))
    return _with_map_error(rng, scene, -missing * _body(rng, scene))


def cupping(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The middle is too dark or too bright, as when a correction was calculated from an outline, or was not."""
    if rng.random() < 0.6:
        sigma_mm = rng.uniform(10, 40) * np.array([1, 1, rng.choice((0, 1))])
        depth = scene.smoothed(_body(rng, scene), sigma_mm)
        depth = (depth / depth.max().clamp(min=1e-6)) ** rng.uniform(1, 2.5)
    else:
        radii_mm = rng.uniform((65, 80, 70), (100, 125, 110)) * (1, 1, rng.choice((1, np.inf)))
        from_middle = (scene.points_mm - torch.tensor(rng.normal(0, 8, 3))) / torch.tensor(radii_mm)
        depth = (1 - from_middle.float().norm(dim=-1) ** rng.uniform(1, 2.5)).clamp(min=0) ** rng.uniform(0.5, 1)
    return scene.image * scene.fine(torch.exp(rng.choice((-1, 1), p=(0.7, 0.3)) * rng.uniform(0.3, 1.8) * depth))


def misplaced_map(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The head moved between the CT and the PET."""
    body, moved = _body(rng, scene), np.eye(4)
    moved[:3, 3] = any_direction(rng) * rng.uniform(6, 35) * np.divide(body.shape, scene.size_mm)
    return _with_map_error(rng, scene, resample(body[None], np.eye(4), body.shape, moved, padding="border")[0] - body)


def map_without_bone(rng: np.random.Generator, scene: Scene) -> Tensor:
    """As from an MRI, or with a contour drawn inside the scalp. The skull's base is the thickest."""
    near = scene.smoothed(scene.brain, 6)
    low = torch.sigmoid(-(scene.points_mm[..., 2] + 20) / 12)
    skull = (near > 0.02) * (near < 0.3) * (1 + rng.uniform(0, 1.2) * low)
    return _with_map_error(rng, scene, -rng.uniform(0.5, 1.6) * _BONE_EXCESS_PER_MM * skull)


def flawed_map(rng: np.random.Generator, scene: Scene) -> Tensor:
    """With a void or a glare from metal, or ending before the head does."""
    body = _body(rng, scene)
    if rng.random() < 0.5:
        blob = scene.blob(rng, scene.somewhere(rng, body * (1 - scene.brain)), rng.uniform(20, 50))
        return _with_map_error(rng, scene, blob * body * rng.choice((-1, rng.uniform(0.5, 2))))
    outwards = scene.scanner_axis * rng.choice((-1, 1)) if rng.random() < 0.6 else any_direction(rng)
    beyond = torch.sigmoid((scene.points_mm @ body.new_tensor(outwards) - rng.uniform(15, 70)) / 2)
    return _with_map_error(rng, scene, -beyond * body)


def wrong_scatter(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Left in as a haze, or taken out too eagerly. More may come from the body below."""
    haze = scene.smoothed(scene.activity, factor_between(rng, 14, 70))
    haze = haze * torch.exp(rng.choice((0, -rng.uniform(0, 1.2))) * scene.points_mm[..., 2] / 70)
    haze = haze * _brain_mean(scene, scene.activity) / _brain_mean(scene, haze)
    share = rng.uniform(0.2, 1.0) if rng.random() < 0.5 else -rng.uniform(0.12, 0.55)
    return _as_reconstructed(rng, scene.image + share * scene.fine(haze) * (scene.image != 0))


def wrong_randoms(rng: np.random.Generator, scene: Scene) -> Tensor:
    """A background that owes nothing to the uptake was left in, or taken out twice."""
    uneven = torch.exp(rng.uniform(0, 0.7) * scene.unevenness(rng, int(rng.integers(2, 5))))
    within = _body(rng, scene) / _WATER_PER_MM if rng.random() < 0.5 else 1
    level = factor_between(rng, 0.12, 0.9) if rng.random() < 0.6 else -rng.uniform(0.1, 0.4)
    return _as_reconstructed(rng, scene.image + level * scene.fine(uneven * within) * (scene.image != 0))


def failed_detectors(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Every line that ends in a failed block loses counts, in some slices or all."""
    angles, offsets = _lines()
    turn = torch.acos(offsets / (_RING_RADIUS * _PIXELS))
    factor = torch.ones(_ANGLES, _OFFSETS, 1)
    for _ in range(rng.integers(1, 4)):
        place, width = rng.uniform(0, 2 * np.pi), rng.uniform(0.05, 0.4)
        hit = torch.maximum(torch.cos(angles + turn - place), torch.cos(angles - turn - place)) > np.cos(width)
        factor = factor * (1 - rng.uniform(0.5, 1) * hit[..., None] * _some_slices(rng, scene))
    return _reconstructed(rng, scene, factor)


def wrong_normalisation(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Lines at one distance from the axis share an error, which draws rings or a cold core."""
    angles, offsets = _lines()
    x, y = rng.normal(0, 2.5, 2)
    radius = (offsets - x * angles.cos() - y * angles.sin()).abs()
    period = factor_between(rng, 4, 40)
    error = either_sign(rng, 0.08, 0.45) * min(1, period / 12) * torch.cos(2 * np.pi * radius / period)
    return _reconstructed(rng, scene, 1 + error[..., None] * _some_slices(rng, scene))


def over_sharpened(rng: np.random.Generator, scene: Scene) -> Tensor:
    """As by deconvolution, which is also how partial-volume correction looks."""
    detail = scene.image - scene.smoothed(scene.image, rng.uniform(3, 7))
    return _as_reconstructed(rng, scene.image + rng.uniform(1, 3) * detail * (scene.image != 0))


def _body(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The head's attenuation, per millimetre."""
    around = scene.smoothed(scene.brain, 8) > rng.uniform(0.03, 0.15)
    return _WATER_PER_MM * scene.smoothed((around | (scene.smoothed(scene.activity, 4) > 0.2)).float(), 2)


def _brain_mean(scene: Scene, volume: Tensor) -> Tensor:
    return ((volume * scene.brain).sum() / scene.brain.sum().clamp(min=1)).clamp(min=1e-3)


def _some_slices(rng: np.random.Generator, scene: Scene) -> Tensor:
    heights_mm = scene.points_mm[0, 0, :, 2]
    return (heights_mm - rng.uniform(-70, 70)).abs() < (rng.uniform(12, 50) if rng.random() < 0.7 else np.inf)


def _with_map_error(rng: np.random.Generator, scene: Scene, error_per_mm: Tensor) -> Tensor:
    pixel_mm = float(scene.size_mm[:2].mean()) / _PIXELS
    return _reconstructed(rng, scene, torch.exp(pixel_mm * _projected(error_per_mm)))


def _reconstructed(rng: np.random.Generator, scene: Scene, factor: Tensor) -> Tensor:
    """The image when each line's counts are multiplied by a factor.

    Each voxel takes the mean factor of its lines. Back-projection adds the streaks and the bright rim that come of
    lines which disagree, and iterative reconstruction some of them.
    """
    projector, ramp = _operators()
    square = (_PIXELS, _PIXELS, scene.brain.shape[2])
    factor = factor.expand(_ANGLES, _OFFSETS, square[2])
    gain = scene.coarse((projector.T @ factor.flatten(0, 1)).view(square) / _ANGLES)
    unexplained = factor * _projected(scene.activity) - _projected(scene.activity * gain)
    streaks = (projector.T @ (ramp @ unexplained).flatten(0, 1)).view(square) * np.pi / _ANGLES
    streaks = rng.choice((0, rng.random(), 1)) * scene.fine(streaks) * (scene.image != 0)
    return _as_reconstructed(rng, scene.image * scene.fine(gain) + streaks)


def _as_reconstructed(rng: np.random.Generator, image: Tensor) -> Tensor:
    """Most reconstructions allow no negative value."""
    return image.clamp(min=0) if rng.random() < 0.75 else image


def _projected(volume: Tensor) -> Tensor:
    slices = resized(volume[None], (_PIXELS, _PIXELS, volume.shape[2])).flatten(0, 2)
    return (_operators()[0] @ slices).view(_ANGLES, _OFFSETS, -1)


def _lines() -> tuple[Tensor, Tensor]:
    """Each line's angle, (angle, 1), and its offset in pixels."""
    angles = torch.arange(_ANGLES)[:, None] * np.pi / _ANGLES
    return angles, torch.arange(_OFFSETS) - (_OFFSETS - 1) / 2


@cache
def _operators() -> tuple[Tensor, Tensor]:
    """The matrix from a slice's pixels to its lines, and the ramp filter along the offsets, smoothed a little."""
    angles, offsets = _lines()
    x, y = (torch.cartesian_prod(*[torch.arange(_PIXELS) - (_PIXELS - 1) / 2] * 2)).T
    projector = (1 - ((x * angles.cos() + y * angles.sin())[:, None] - offsets[:, None]).abs()).clamp(min=0)
    apart = offsets[:, None] - offsets
    return projector.flatten(0, 1), 2 / (np.pi**2 * (1 - 4 * apart**2))
