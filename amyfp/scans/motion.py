"""Rigid head motion between the frames of one scan.

Late frames of one tracer differ only by noise, scale and pose, so least squares on smoothed voxels is the right
measure. It runs on the affine as it is, shear included, and gives the same answer every time.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.spatial.transform import Rotation

from amyfp.core.grids import binned_finite, moved, resampled, smoothed, values_at
from amyfp.core.image import Array, Image, affine_from, transform

_WORKING_SPACING_MM = 4.0
# The coarse pass finds a large step; the fine one settles it.
_SMOOTHING_SIGMAS_MM = (8.0, 3.5)
_HEAD_HEIGHT_MM = 200.0
_MAX_POINTS = 12_000
_MIN_POINTS = 500
# Dividing a rotation by this makes a unit of it move the cortex about as far as a unit of shift.
_HEAD_RADIUS_MM = 70.0


@dataclass(frozen=True)
class Motion:
    world: Array
    """Takes a point of the head in the reference frame to where it is in the other."""
    distance_mm: float
    """How far the head's points moved, on average."""
    correlation: float
    """Of the two frames once aligned, under the coarse smoothing, so that noise alone does not lower it."""


@dataclass(frozen=True)
class Reference:
    points_mm: Array
    values: tuple[Array, ...]
    """At the points, for each level of smoothing."""


def make_reference(frame: Image) -> Reference | None:
    """Points in and around the head. None if the image is too small to follow a head in."""
    levels = _smoothed(frame)
    coarse = levels[0]
    # The coarse blur spreads past the scalp, so the points take in the head's outline.
    voxels = np.argwhere(coarse.data > 0.3 * coarse.data[coarse.data >= coarse.data.mean()].mean())
    points_mm = transform(coarse.affine, voxels)
    # A torso in view does not move with the head.
    points_mm = points_mm[points_mm[:, 2] > points_mm[:, 2].max(initial=-np.inf) - _HEAD_HEIGHT_MM]
    if len(points_mm) < _MIN_POINTS:
        return None
    # Off the grid, the reference is blurred by interpolation as much as a moved frame is.
    rng = np.random.default_rng(0)
    points_mm = rng.permutation(points_mm)[:_MAX_POINTS]
    points_mm += rng.uniform(-0.5, 0.5, points_mm.shape) * _WORKING_SPACING_MM
    return Reference(points_mm, tuple(values_at(level, points_mm, "edge") for level in levels))


def estimate_motion(reference: Reference, frame: Image) -> Motion:
    centre_mm = reference.points_mm.mean(axis=0)

    def world(pose: Array) -> Array:
        rotation = Rotation.from_rotvec(pose[3:] / _HEAD_RADIUS_MM).as_matrix()
        return affine_from(rotation, centre_mm - rotation @ centre_mm + pose[:3])

    def mismatch(pose: Array, level: Image, target: Array) -> Array:
        seen = values_at(level, transform(world(pose), reference.points_mm), "edge")
        return np.asarray(_unit(seen) - _unit(target))

    pose, levels = np.zeros(6), _smoothed(frame)
    for level, target in zip(levels, reference.values, strict=True):
        pose = optimize.least_squares(mismatch, pose, args=(level, target), x_scale=5.0, ftol=1e-4, max_nfev=30).x
    moved_mm = np.linalg.norm(transform(world(pose), reference.points_mm) - reference.points_mm, axis=1)
    # For unit vectors, half the squared distance is one minus the correlation.
    correlation = 1 - np.sum(mismatch(pose, levels[0], reference.values[0]) ** 2) / 2
    return Motion(world(pose), float(moved_mm.mean()), float(correlation))


def undo_motion(frame: Image, motion: Motion) -> Array:
    """The frame's voxels in the reference's pose; NaN where the head had left the field of view."""
    return resampled(frame, moved(frame, motion.world)).data


def _smoothed(frame: Image) -> list[Image]:
    """The frame in blocks of about the working spacing, with hot spots clipped so that they do not steer the fit."""
    block = np.clip(np.rint(_WORKING_SPACING_MM / frame.spacing_mm), 1, frame.shape).astype(int)
    small = binned_finite(frame, block)
    data = small.data.astype(float)
    data = np.minimum(data, np.percentile(data[data >= min(data.mean(), data.max())], 98))
    return [smoothed(small.with_data(data), sigma_mm) for sigma_mm in _SMOOTHING_SIGMAS_MM]


def _unit(values: Array) -> Array:
    centred = values - values.mean()
    return np.asarray(centred / (np.linalg.norm(centred) or 1.0))
