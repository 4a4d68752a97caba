"""Faults that change each voxel by its value alone, as display software and careless conversion do."""

import math

import numpy as np
import torch
from torch import Tensor

from amyfp.faults.scene import Scene, either_sign, factor_between

_LEVELS = 64


def gamma(rng: np.random.Generator, scene: Scene) -> Tensor:
    return scene.image.clamp(min=0).pow(float(np.exp(either_sign(rng, 0.18, 0.95))))


def other_curve(rng: np.random.Generator, scene: Scene) -> Tensor:
    """A logarithm, an exponential, a saturation, or the S of a contrast setting."""
    image, strength = scene.image.clamp(min=0), factor_between(rng, 0.5, 6)
    match rng.integers(4):
        case 0:
            return torch.log1p(3 * strength * image)
        case 1:
            return torch.expm1(0.6 * strength**0.5 * image.clamp(max=3))
        case 2:
            return torch.tanh(0.7 * strength**0.5 * image)
        case _:
            middle, steepness = rng.uniform(0.5, 1.2), rng.uniform(1.5, 5)
            return torch.sigmoid(steepness * (image - middle)) - 1 / (1 + math.exp(steepness * middle))


def any_curve(rng: np.random.Generator, scene: Scene) -> Tensor:
    """Straight pieces of any slope, as a look-up table or a detector's dead time gives. A few fall."""
    knots = np.linspace(0, _brain_quantile(scene, 0.995), rng.integers(3, 8))
    slopes = rng.lognormal(0, rng.uniform(0.5, 1.1), len(knots))
    slopes[2:] *= np.where(rng.random(len(knots) - 2) < 0.08, -0.5, 1)
    bends = np.diff(slopes, prepend=0).tolist()
    pieces = [bend * (scene.image - knot).clamp(min=0) for knot, bend in zip(knots.tolist(), bends, strict=True)]
    return torch.stack(pieces).sum(0).clamp(min=0)


def equalised(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The histogram was flattened, wholly or in part."""
    top = _brain_quantile(scene, 1)
    place = (scene.image / top).clamp(0, 1) * (_LEVELS - 1)
    ranks = torch.histc(place[scene.image > rng.uniform(0, 0.4)], _LEVELS, 0, _LEVELS).cumsum(0)
    ranks = torch.cat([ranks.new_zeros(1), ranks]) / ranks[-1].clamp(min=1)
    flat = torch.lerp(ranks[place.long()], ranks[place.long() + 1], place.frac())
    return torch.lerp(scene.image, top * flat, rng.choice((1, rng.uniform(0.5, 1))))


def clipped(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The brightest uptake was cut off, or has wrapped round as whole numbers do."""
    top = _brain_quantile(scene, rng.uniform(0.35, 0.95))
    if rng.random() < 0.7:
        return scene.image.clamp(max=top)
    return torch.where(scene.image > top, rng.choice((0, 1)) * (scene.image - top), scene.image)


def shifted(rng: np.random.Generator, scene: Scene) -> Tensor:
    """A constant was added or taken away, or all under a threshold was set to zero."""
    match rng.integers(3):
        case 0:
            inside = scene.image != 0 if rng.random() < 0.6 else 1
            return scene.image + factor_between(rng, 0.1, 1.2) * inside
        case 1:
            return (scene.image - rng.uniform(0.1, 0.55)).clamp(min=0)
        case _:
            return scene.image * (scene.image > _brain_quantile(scene, rng.uniform(0.05, 0.45)))


def quantised(rng: np.random.Generator, scene: Scene) -> Tensor:
    step = rng.uniform(0.2, 0.7)
    return (scene.image.clamp(min=0) / step + 0.5 * (rng.random() < 0.5)).floor() * step


def _brain_quantile(scene: Scene, share: float) -> float:
    values = scene.activity[scene.brain >= scene.brain.max() / 2]
    return max(float(values.quantile(share)), 1e-3)
