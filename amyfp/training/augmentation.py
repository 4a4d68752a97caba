"""Random views of a training case, made in torch: its pose, and a scanner's faults."""

from collections.abc import Collection

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from amyfp.core.image import Array, affine_from
from amyfp.datasets.preprocessed import PreparedCase
from amyfp.preprocessing.resampling import grid_points, smooth_noise
from amyfp.schemas.plans import NetworkPlan
from amyfp.schemas.recipes import AugmentationName

Names = Collection[AugmentationName]
MIRROR = np.diag([-1.0, 1, 1, 1])
_FAR_OFF_SHARE, _AS_SCANNED_SHARE = 0.12, 0.35


def pose_for(rng: np.random.Generator, case: PreparedCase, plan: NetworkPlan, *, vary: bool) -> Array:
    """From the network's field to the case's world. Now and then far off, as a first look at an awkward scan is.

    Prediction measures an upright brain, so where the case's way to the frame is known, most are drawn near that.
    """
    upright = case.to_frame.pose if case.to_frame else np.eye(4)
    if not vary:
        return upright
    kind, start = rng.random(), np.eye(4)
    spread_deg, spread_of_field = ((16, 8, 10), 0.05) if kind < _FAR_OFF_SHARE else ((5, 3, 3), 0.02)
    if kind > _AS_SCANNED_SHARE and case.to_frame:
        spread_deg, spread_of_field, start = (3, 2, 2), 0.012, upright
    rotation = Rotation.from_euler("xyz", rng.normal(0, spread_deg), degrees=True).as_matrix()
    scale = np.exp(rng.normal(0, 0.035) + rng.normal(0, 0.02, 3))
    return np.asarray(start @ affine_from(rotation * scale, rng.normal(0, spread_of_field, 3) * plan.field_mm))


def draw_published_pose(rng: np.random.Generator, centre_mm: Array) -> Array:
    """The regression paper's turns of up to 10 degrees, and scaling, about the image's middle."""
    matrix = Rotation.from_euler("xyz", rng.uniform(-10, 10, 3), degrees=True).as_matrix() * rng.uniform(0.9, 1.1)
    return affine_from(matrix, centre_mm - matrix @ centre_mm)


def vary_scanner(rng: np.random.Generator, image: Tensor, affine: Array, field_mm: Array, names: Names) -> Tensor:
    """Sometimes shading, a hot spot, or a field of view that ends inside the head. None of them keeps ratios.

    `affine` places the image in the network's field. The labels are left whole, so the U-Net learns what a cut hides,
    and prediction can tell how much is missing.
    """
    if "shading" in names and rng.random() < 0.4:
        depth = rng.uniform(0.02, 0.1)
        image = image * (1 + depth * smooth_noise(rng, image.shape, rng.integers(3, 9))[0])
    if "hot_spot" in names and rng.random() < 0.04:
        offsets_mm = grid_points(image.shape, affine_from(np.eye(3), _on_the_scalp(rng, field_mm)) @ affine)
        image = image + rng.uniform(2, 20) * torch.exp(-offsets_mm.square().sum(-1) / rng.uniform(4, 10) ** 2)
    if "cut" in names and rng.random() < 0.22:
        outwards = np.append(rng.normal(0, (0.06, 0.2)), rng.choice((-1, 1), p=(0.6, 0.4)))
        if rng.random() < 0.15:
            outwards = rng.permutation(outwards)
        reach_mm = rng.triangular(0.1, 0.45, 0.45) * float(np.abs(outwards).round() @ field_mm)
        image = image * (grid_points(image.shape, affine_from(outwards) @ affine)[..., 0] < reach_mm)
    return image


def _on_the_scalp(rng: np.random.Generator, field_mm: Array) -> Array:
    direction = rng.normal(size=3)
    return np.asarray(direction / np.linalg.norm(direction) * field_mm * rng.uniform(0.42, 0.55))
