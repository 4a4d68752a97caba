"""Matching an anatomy's tissue maps to the template's, as the standard Centiloid pipeline does with an MRI.

That pipeline normalises with SPM8, whose warp is a sum of cosines no finer than 25 mm. The same kind of warp is used
here, because the VOIs must follow a brain as loosely as they do there. SPM8 matches the CSF as well, so it does not
stretch a shrunken brain to fill the template. A whole head is therefore also matched by the inside of its skull.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from amyfp.atlas.spaces import brain_grid, pooled
from amyfp.atlas.template import Template
from amyfp.atlas.tissues import cranial_cavity, grey_and_white
from amyfp.atlas.warp import Warp
from amyfp.core.image import Array, Image, affine_from, block_affine, transform
from amyfp.preprocessing.resampling import blur, grid_points, sample

_COSINES = (7, 9, 7)
_BENDING_WEIGHT = 6e-7
_LEVER_MM = 50.0
"""Puts the affine's matrix and its shift on one scale for the optimiser."""


def fit_affine(freesurfer: Image, template: Template) -> Array:
    """The affine from the frame to the label map's world."""
    factor = max(1, round(3 / freesurfer.spacing_mm.min()))
    tissues = _tissue_maps(freesurfer.data, factor)
    affine = freesurfer.affine @ block_affine(factor)
    wanted, (_, template_affine) = _template_maps(template, like=tissues), brain_grid(2)
    start = _centre(tissues, affine) - _centre(wanted, template_affine)

    change = torch.zeros(3, 4, requires_grad=True)
    points = grid_points(*brain_grid(6))
    for sigma_mm in (8, 3):
        moving = blur(tissues, sigma_mm / (factor * freesurfer.spacing_mm))
        fixed = sample(blur(wanted, sigma_mm / 2), template_affine, points)

        def mismatch(moving: Tensor = moving, fixed: Tensor = fixed) -> Tensor:
            moved = points + points @ change[:, :3].T / _LEVER_MM + change[:, 3] + torch.from_numpy(start).float()
            return (sample(moving, affine, moved) - fixed).square().sum(0).mean()

        _minimise(mismatch, change)
    fitted = change.detach().numpy()
    return affine_from(np.eye(3) + fitted[:, :3] / _LEVER_MM, fitted[:, 3] + start)


def fit_warp(freesurfer_in_frame: Array, template: Template) -> Warp:
    """From each point of the brain to its place in the template, both in the frame."""
    shape, affine = brain_grid(4)
    tissues = _tissue_maps(freesurfer_in_frame, 2)
    points, (_, fine_affine) = grid_points(shape, affine), brain_grid(2)
    fixed = sample(blur(tissues, 1.2), fine_affine, points)
    moving = blur(_template_maps(template, like=tissues), 1.0)

    bases = [
        torch.cos(torch.pi * torch.arange(count)[:, None] * (torch.arange(size) + 0.5) / size)
        for count, size in zip(_COSINES, shape, strict=True)
    ]
    bending = torch.from_numpy((np.indices(_COSINES) ** 2).sum(0) ** 2).float()
    weights = torch.zeros(3, *_COSINES, requires_grad=True)

    def warp() -> Tensor:
        return torch.einsum("cijk,kz,jy,ix->cxyz", weights, *reversed(bases))

    def mismatch() -> Tensor:
        error = (sample(moving, fine_affine, points + warp().movedim(0, -1)) - fixed).square().sum(0).mean()
        return error + _BENDING_WEIGHT * (bending * weights.square()).sum()

    _minimise(mismatch, weights)
    return Warp(warp().detach(), affine)


def _tissue_maps(freesurfer: Array, factor: int) -> Tensor:
    maps = [pooled(tissue, factor) for tissue in grey_and_white(freesurfer)]
    if (cavity := cranial_cavity(freesurfer)) is not None:
        maps.append(pooled(cavity, factor))
    return torch.stack(maps)


def _template_maps(template: Template, like: Tensor) -> Tensor:
    return torch.from_numpy(np.stack([*template.grey_and_white, template.cavity]))[: len(like)]


def _centre(tissues: Tensor, affine: Array) -> Array:
    return transform(affine, np.argwhere(tissues[:2].sum(0).numpy() > 0.5).mean(0))


def _minimise(loss: Callable[[], Tensor], parameters: Tensor) -> None:
    optimiser = torch.optim.LBFGS([parameters], max_iter=35, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = 1e4 * loss()  # L-BFGS stops at a fixed, small gradient.
        value.backward()
        return value

    optimiser.step(evaluate)
