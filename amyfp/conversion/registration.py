"""Registering a PET scan to an MRI or a template by mutual information, with SimpleITK.

Headers' origins are not trusted, since the two scans come from different scanners: the search starts with the heads on
each other. SimpleITK sees both images in amyfp's RAS world, which it has no need to know is not its own LPS.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK
from scipy.spatial.transform import Rotation

from amyfp.conversion.fit import MIN_TEMPLATE_FIT, Fit, judge
from amyfp.conversion.targets import MARGIN_MM, Target
from amyfp.core.errors import ScanError
from amyfp.core.grids import Box, binned, binning_factors, finite, smoothed
from amyfp.core.image import Array, Image, affine_from, transform
from amyfp.preprocessing.head import find_head, overview

# People lie with the chin raised or tucked, but seldom turned or tilted as far.
_STARTING_PITCHES_DEGREES = (0, -25, 25)
_HEAD_REACH_MM = 140.0
_HISTOGRAM_BINS = 32
_MOST_RESTARTS, _SETTLED_RADIANS = 5, 0.01
_SHADING_SIGMA_MM = 8.0
_SEED = 1
"""SimpleITK takes 0 to mean the clock."""


@dataclass(frozen=True)
class _Level:
    spacing_mm: float
    sigma_mm: float
    margin_mm: float
    samples: int
    first_step_mm: float
    last_step_mm: float
    flatten: bool = False


_COARSE = _Level(4.0, sigma_mm=2.5, margin_mm=MARGIN_MM, samples=15_000, first_step_mm=4.0, last_step_mm=0.2)
# Uptake in the scalp and sinuses has no match in an MRI, so the last pass keeps close to the brain.
_FINE = _Level(2.0, sigma_mm=1.0, margin_mm=5.0, samples=150_000, first_step_mm=1.0, last_step_mm=0.02, flatten=True)
_LOOSE = _Level(2.0, sigma_mm=1.0, margin_mm=2.0, samples=30_000, first_step_mm=1.0, last_step_mm=0.1)


@dataclass(frozen=True)
class _Pair:
    level: _Level
    target: SimpleITK.Image
    region: SimpleITK.Image
    pet: SimpleITK.Image
    centre_mm: Array


def register(pet: Image, target: Target) -> Array:
    """The rigid pose that takes an MRI's world to the PET's. `amyfp.conversion.fit` says whether it is any good."""
    return _search(pet, target, _COARSE, _FINE, rigid=True)


def register_template(pet: Image, target: Target) -> tuple[Array, Fit]:
    """The affine pose that takes a template's world to the PET's, and its fit.

    With air around it, a template of the brain alone can swell to a bright scalp; without, it can shrink into the
    brain. So both are tried, and the better fit is kept.
    """
    poses = [
        _search(pet, target, replace(_COARSE, margin_mm=margin), replace(_LOOSE, margin_mm=margin), rigid=False)
        for margin in (MARGIN_MM, _LOOSE.margin_mm)
    ]
    judged = [(pose, judge(pet, target, pose, MIN_TEMPLATE_FIT)) for pose in poses]
    return max(judged, key=lambda one: (one[1].fault is None, one[1].explained))


def _search(pet: Image, target: Target, first: _Level, last: _Level, *, rigid: bool) -> Array:
    near_tissue = target.image.with_data(target.image.data * (target.outside_mm <= MARGIN_MM))
    centre_mm, pet_centre_mm = (find_head(overview(image)).centre_mm for image in (near_tissue, pet))
    head = finite(Box.about(pet, pet_centre_mm, _HEAD_REACH_MM).of(pet))
    coarse, fine = (_pair(level, target, head, centre_mm) for level in (first, last))

    rotations = (Rotation.from_euler("x", pitch, degrees=True).as_matrix() for pitch in _STARTING_PITCHES_DEGREES)
    starts = (affine_from(rotation, pet_centre_mm - rotation @ centre_mm) for rotation in rotations)
    try:
        pose, _ = min((_refine(coarse, start, rigid=True) for start in starts), key=lambda found: found[1])
        # A round head is slow to turn, and the steps can die out first. Each restart lengthens them again.
        for _ in range(_MOST_RESTARTS):
            earlier, (pose, _) = pose, _refine(coarse, pose, rigid=rigid)
            if np.abs(pose - earlier)[:3, :3].max() < _SETTLED_RADIANS:
                break
        return _refine(fine, pose, rigid=rigid)[0]
    except RuntimeError as error:
        raise ScanError(
            "registration_failed", "The registration found no head that both images show.", "Check that each is of one."
        ) from error


def _pair(level: _Level, target: Target, pet: Image, centre_mm: Array) -> _Pair:
    def prepared(image: Image) -> SimpleITK.Image:
        image = binned(image, binning_factors(image, level.spacing_mm))
        image = smoothed(_flattened(image) if level.flatten else image, level.sigma_mm)
        # A hot spot would squeeze the whole brain into a few of the histogram's bins.
        ceiling = np.percentile(image.data[image.data >= min(image.data.mean(), image.data.max())], 99)
        return _to_itk(image.with_data(image.data.clip(0, ceiling).astype(np.float32)))

    region = _to_itk(target.image.with_data((target.outside_mm <= level.margin_mm).astype(np.uint8)))
    return _Pair(level, prepared(target.image), region, prepared(pet), centre_mm)


def _flattened(image: Image) -> Image:
    """Divided by its local mean. Patchy amyloid and an MRI's shading otherwise pull the pose off by a millimetre."""
    local = smoothed(image, _SHADING_SIGMA_MM).data.clip(0)
    # The floor keeps noise in the air from growing.
    floor = 0.3 * local[local >= min(local.mean(), local.max())].mean() or 1.0
    return image.with_data(image.data / (local + floor))


def _refine(pair: _Pair, start: Array, *, rigid: bool) -> tuple[Array, float]:
    """The best pose near `start`, and its cost."""
    pose: Any = SimpleITK.Euler3DTransform() if rigid else SimpleITK.AffineTransform(3)
    pose.SetCenter(pair.centre_mm.tolist())
    pose.SetMatrix(start[:3, :3].ravel().tolist())
    pose.SetTranslation((transform(start, pair.centre_mm) - pair.centre_mm).tolist())

    level, method = pair.level, SimpleITK.ImageRegistrationMethod()
    # Scans are converted side by side, and on one thread the sums come out the same every time.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(_HISTOGRAM_BINS)
    method.SetMetricFixedMask(pair.region)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, level.samples / pair.target.GetNumberOfPixels()), _SEED)
    # The filters would take the gradient at every voxel, where only the samples need it.
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(SimpleITK.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        level.first_step_mm, level.last_step_mm, 150, relaxationFactor=0.75, gradientMagnitudeTolerance=1e-8
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(pose, inPlace=True)
    method.Execute(pair.target, pair.pet)
    found = affine_from(np.reshape(pose.GetMatrix(), (3, 3)), pose.TransformPoint((0.0, 0.0, 0.0)))
    return found, method.GetMetricValue()


def _to_itk(image: Image) -> SimpleITK.Image:
    converted = SimpleITK.GetImageFromArray(image.data.T)
    converted.SetSpacing(image.spacing_mm.tolist())
    converted.SetOrigin(image.affine[:3, 3].tolist())
    converted.SetDirection((image.affine[:3, :3] / image.spacing_mm).ravel().tolist())
    return converted
