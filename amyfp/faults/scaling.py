"""Faults that multiply a scan by something that depends on the place: slices, bed positions and shading."""

import math

import numpy as np
import torch
from torch import Tensor

from amyfp.faults.scene import Scene, any_direction, either_sign, factor_between


def bed_step(rng: np.random.Generator, scene: Scene) -> Tensor:
    """All beyond a plane is on another scale, abruptly or across the beds' overlap."""
    beyond = torch.sigmoid((_along_slices(rng, scene) - rng.uniform(-60, 45)) / factor_between(rng, 0.3, 9))
    return scene.image * torch.lerp(torch.ones_like(beyond), beyond.new_tensor(_wrong_scale(rng)), beyond)


def wrong_slab(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Some neighbouring slices are on another scale, or all but lost."""
    distance_mm = (_along_slices(rng, scene) - rng.uniform(-70, 50)).abs()
    within = torch.sigmoid((factor_between(rng, 2, 25) - distance_mm) / factor_between(rng, 0.3, 4))
    return scene.image * (1 + (math.pow(_wrong_scale(rng), rng.uniform(1, 2)) - 1) * within)


def slices_apart(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Each slice has lost its own scale: at random, in a pattern, or so that all share their maximum or their mean."""
    heights_mm = _along_slices(rng, scene)
    index = ((heights_mm - heights_mm.min()) / factor_between(rng, 2, 5)).long()
    count, kind = int(index.max()) + 1, rng.random()
    if kind < 0.25:
        scales = np.exp(rng.normal(0, rng.uniform(0.08, 0.4), count))
    elif kind < 0.4:
        scales = np.exp(rng.uniform(0.1, 0.5) * np.cos(2 * np.pi * np.arange(count) / factor_between(rng, 2, 25)))
    else:
        own = scene.image.new_zeros(count).scatter_reduce(
            0, index.flatten(), scene.image.flatten(), "amax" if kind < 0.8 else "sum"
        )
        scales = (own.max() / own.clamp(min=0.15 * float(own.max()) + 1e-6)).numpy()
    return scene.image * scene.image.new_tensor(scales)[index]


def gradient(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Most often along the scanner's axis, as when decay or its sensitivity is not corrected."""
    direction = scene.scanner_axis if rng.random() < 0.6 else any_direction(rng)
    along = scene.points_mm @ scene.image.new_tensor(direction) / 100
    bend = either_sign(rng, 0.3, 1.5) * (along - rng.uniform(-0.4, 0.4)) ** 2 if rng.random() < 0.3 else 0
    slope = either_sign(rng, 0.2, 0.9) * (1 if isinstance(bend, int) else rng.random())
    return scene.image * scene.fine(torch.exp(slope * along + bend))


def shading(rng: np.random.Generator, scene: Scene) -> Tensor:
    field = rng.uniform(0.12, 0.35) * scene.unevenness(rng, int(rng.integers(3, 7)))
    return scene.image * scene.fine(torch.exp(field))


def wrong_part(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Some part of any shape is on another scale, for whatever reason: a patch, or what lies beyond some planes."""
    if rng.random() < 0.5:
        inside_mm = 25 * (scene.unevenness(rng, int(rng.integers(2, 7))) - rng.uniform(0, 1))
    else:
        from_corner_mm = scene.points_mm - scene.somewhere(rng, scene.brain) * rng.random()
        planes = [
            any_direction(rng) if rng.random() < 0.6 else np.eye(3)[rng.integers(3)] * rng.choice((-1, 1))
            for _ in range(rng.integers(1, 4))
        ]
        inside_mm = (from_corner_mm @ from_corner_mm.new_tensor(np.transpose(planes))).amin(-1)
    within = torch.sigmoid(inside_mm / factor_between(rng, 0.5, 10))
    return scene.image * scene.fine(1 + (math.pow(_wrong_scale(rng), rng.uniform(1, 1.5)) - 1) * within)


def _along_slices(rng: np.random.Generator, scene: Scene) -> Tensor:
    """A scan that was stored in another plane has its slices along another axis."""
    return scene.heights_mm(scene.scanner_axis if rng.random() < 0.85 else np.eye(3)[rng.integers(3)])


def _wrong_scale(rng: np.random.Generator) -> float:
    return float(np.exp(rng.choice((-1, 1)) * factor_between(rng, 0.12, 0.9)))
