"""What a scanner does to the tracer's distribution: its grid, blur, scatter, noise and field of view."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from amyfp.core.image import Array
from amyfp.preprocessing.resampling import FWHM_PER_SIGMA, blur, smooth_noise, upsample

# Matrix, voxel size in mm, and how often it is drawn.
_GRIDS = (
    ((128, 128, 63), (2.06, 2.06, 2.425), 4),
    ((128, 128, 90), (2.0, 2.0, 2.0), 6),
    ((168, 168, 109), (2.04, 2.04, 2.03), 2),
    ((128, 128, 47), (2.34, 2.34, 3.27), 3),
    ((128, 128, 71), (1.95, 1.95, 2.79), 2),
    ((112, 112, 55), (2.73, 2.73, 3.27), 2),
    ((128, 128, 35), (2.0, 2.0, 4.25), 1),
    ((160, 160, 104), (1.5, 1.5, 1.5), 1),
    ((224, 224, 79), (1.0, 1.0, 2.0), 0.25),
)
_FWHM_MM = (3.5, 7.0, 11.0)
"""The least, the commonest and the greatest resolution, with any smoothing after reconstruction."""
_OVERSHOOT_SIGMA_MM = 3.0
_MODEL_FWHM_MM = 2.3
"""The blur that comes from keeping uptake on a 2 mm grid and interpolating it."""


@dataclass(frozen=True)
class Scanner:
    shape: tuple[int, int, int]
    spacing_mm: Array
    fwhm_mm: Array
    overshoot: float
    """Reconstruction that models the blur sharpens edges, and rings at them."""
    scatter_share: float
    noise: float
    """The standard deviation at the uptake of cerebellar cortex."""
    noise_fwhm_mm: float
    back_projection: bool

    @property
    def resolution_mm(self) -> float:
        """The width of a point's image at half its height, which overshoot narrows."""
        sigma_mm, radii_mm = float(np.sqrt(np.mean(self.fwhm_mm**2))) / FWHM_PER_SIGMA, np.linspace(0, 10, 1001)
        sharp, soft = (
            np.exp(-0.5 * (radii_mm / each) ** 2) / each**3
            for each in (sigma_mm, np.hypot(sigma_mm, _OVERSHOOT_SIGMA_MM))
        )
        point = sharp + self.overshoot * (sharp - soft)
        return float(2 * radii_mm[np.argmax(point < point[0] / 2)])

    @property
    def antialias_sigma_mm(self) -> Array:
        """The part of the blur that is applied before sampling, so that thick slices miss nothing."""
        return np.asarray(0.35 * np.sqrt((self.spacing_mm**2 - 4).clip(0)))


def draw_scanner(rng: np.random.Generator) -> Scanner:
    frequency = np.array([grid[2] for grid in _GRIDS])
    shape, spacing_mm, _ = _GRIDS[rng.choice(len(_GRIDS), p=frequency / frequency.sum())]
    fwhm_mm = rng.triangular(*_FWHM_MM)
    return Scanner(
        shape,
        np.array(spacing_mm),
        fwhm_mm=np.maximum(fwhm_mm * np.array([1, 1, rng.uniform(0.85, 1.2)]), np.multiply(spacing_mm, 1.3)),
        overshoot=rng.uniform(0.2, 0.9) * (rng.random() < 0.2),
        scatter_share=rng.uniform(0, 0.2),
        noise=float(np.exp(rng.uniform(np.log(0.025), np.log(0.22)))) * (6 / fwhm_mm) ** 0.7,
        noise_fwhm_mm=fwhm_mm * rng.uniform(0.5, 1.0),
        back_projection=rng.random() < 0.25,
    )


def reconstruct(rng: np.random.Generator, scanner: Scanner, activity: Tensor) -> Tensor:
    """Each channel without noise: blurred, with left-over scatter and the shading of an imperfect attenuation map."""
    variance = (scanner.fwhm_mm**2 - _MODEL_FWHM_MM**2) / FWHM_PER_SIGMA**2 - scanner.antialias_sigma_mm**2
    sharp = blur(activity, np.sqrt(variance.clip(0)) / scanner.spacing_mm)
    if scanner.overshoot:
        softer = blur(sharp, _OVERSHOOT_SIGMA_MM / scanner.spacing_mm)
        sharp = (sharp + scanner.overshoot * (sharp - softer)).clamp(min=0)
    haze = upsample(blur(sharp[:, ::4, ::4, ::4], rng.uniform(8, 25) / (4 * scanner.spacing_mm)), sharp.shape[1:])
    shading = torch.exp(smooth_noise(rng, sharp.shape[1:], 3) * rng.uniform(0, 0.06))
    return torch.lerp(sharp, haze, scanner.scatter_share) * shading


def add_noise(rng: np.random.Generator, scanner: Scanner, image: Tensor) -> Tensor:
    """Correlated noise, stronger in the end slices. Iterative reconstruction keeps the image positive."""
    sigma = scanner.noise_fwhm_mm / FWHM_PER_SIGMA / scanner.spacing_mm * (1, 1, rng.uniform(0.4, 1))
    generator = torch.Generator().manual_seed(int(rng.integers(2**32)))  # Three times as fast as numpy's.
    noise = blur(torch.randn(1, *image.shape, generator=generator), sigma)[0]
    sensitivity = (1.05 - torch.linspace(-1, 1, image.shape[2]).abs()).clamp(max=0.4) / 0.4
    noise *= scanner.noise / noise.std() * sensitivity ** -rng.uniform(0, 0.4)
    if scanner.back_projection:
        return image + noise * (0.35 + 0.65 * image.clamp(0, 1))
    return (image + noise * image.clamp(min=0).sqrt()).clamp(min=0)
