"""Oddities that leave a scan fit to measure, which a check must therefore let pass."""

import numpy as np
import torch
from torch import Tensor

from amyfp.faults.scene import Scene, factor_between


def outside_activity(rng: np.random.Generator, scene: Scene) -> Tensor:
    """A marker, a drop of tracer or a salivary gland, well clear of the brain."""
    near = scene.smoothed(scene.brain, 12)
    blob = scene.blob(rng, scene.somewhere(rng, (near > 0.001) * (near < 0.04)), rng.uniform(4, 14))
    return scene.image + factor_between(rng, 1, 20) * scene.fine(blob**2 * (near < 0.1))


def slightly_off(rng: np.random.Generator, scene: Scene) -> Tensor:
    """No scanner is quite even or quite linear. It also keeps the check from learning its training scans by heart."""
    uneven = torch.exp(rng.uniform(0, 0.05) * scene.unevenness(rng, int(rng.integers(5, 16))))
    return scene.image * scene.fine(uneven * (scene.activity + 0.1) ** rng.normal(0, 0.04))


def other_surroundings(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The tissues around the brain differ far more between people than a simulated head's do, the neck's most."""
    around = (1 - 2.5 * scene.smoothed(scene.brain, 4)).clamp(min=0)
    body = scene.smoothed((scene.smoothed(scene.activity, 5) > 0.12).float(), 3)
    low = torch.sigmoid(-(scene.points_mm[..., 2] + rng.uniform(0, 40)) / 20)
    uneven = torch.exp(0.25 * scene.unevenness(rng, int(rng.integers(4, 14))))
    factor = torch.exp(around * (rng.normal(0, 0.3) + rng.normal(0, 0.3) * low))
    added = around * body * uneven * (rng.uniform(0, 0.2) + rng.uniform(0, 0.35) * low) * (rng.random() < 0.7)
    # Scanners also differ in how much scatter their correction leaves.
    haze = scene.smoothed(scene.activity, rng.uniform(15, 50)) * rng.uniform(0, 0.25) * (rng.random() < 0.5)
    return scene.image * scene.fine(factor) + scene.fine(added + haze) * (scene.image != 0)


def kept_by_a_mask(rng: np.random.Generator, scene: Scene) -> Tensor:
    """The share of each voxel that remains: of the brain alone, mostly, or of the head without its face or the air."""
    kind = rng.random()
    if kind < 0.7:
        nearness = scene.smoothed(scene.brain, rng.uniform(3, 6))
        inside = (
            nearness - rng.uniform(0.05, 0.55) + rng.uniform(0, 0.03) * scene.unevenness(rng, 8) * (nearness > 0.05)
        )
    elif kind < 0.85:
        forwards, upwards = scene.points_mm[..., 1], scene.points_mm[..., 2]
        inside = (rng.uniform(35, 70) + 0.8 * upwards - forwards) / 20 + 50 * (scene.smoothed(scene.brain, 5) > 0.05)
    else:
        inside = scene.smoothed(scene.activity, 4) - rng.uniform(0.05, 0.3) + scene.smoothed(scene.brain, 5)
    # Resampling softens a mask's edge.
    return (0.5 + scene.fine(inside) / (0.15 if rng.random() < 0.5 else 1e-4)).clamp(0, 1)
