"""A person's FreeSurfer labels brought into the frame, and the standard VOIs placed on them."""

from dataclasses import dataclass

import numpy as np
import torch

from amyfp.atlas.freesurfer import MIDLINE_REGIONS, builtin_labels
from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI
from amyfp.atlas.pose import fit_shape
from amyfp.atlas.registration import fit_affine, fit_warp
from amyfp.atlas.spaces import BRAIN_AFFINE, BRAIN_SHAPE, FRAME, ICBM_2009, brain_grid
from amyfp.atlas.template import Template
from amyfp.atlas.tissues import around_the_brain
from amyfp.atlas.warp import Warp
from amyfp.core.errors import ScanError
from amyfp.core.grids import Box, moved
from amyfp.core.image import Array, Image
from amyfp.preprocessing.resampling import grid_points, resample, sample
from amyfp.schemas.landmarks import Landmarks

_MARGIN_MM = 15


@dataclass(frozen=True)
class Registered:
    """A label map with its way to the template."""

    source: Image
    frame_to_source: Array
    freesurfer: Array
    """The brain's labels in the frame, at 1 mm."""
    to_template: Warp

    def in_template(self, shape: tuple[int, ...], affine: Array) -> Array:
        """The source's labels on a grid of the frame, warped to the template's shape."""
        points = self.to_template.backward(grid_points(shape, affine))
        to_frame = np.linalg.inv(self.frame_to_source) @ self.source.affine
        labels = sample(torch.from_numpy(self.source.data)[None], to_frame, points, "nearest", "border")
        return labels[0].int().numpy()


def register_anatomy(source: Image, template: Template) -> Registered:
    """The brain must be roughly upright."""
    near = _near_the_brain(source)
    frame_to_source = fit_affine(near, template)
    freesurfer = _in_frame(near, frame_to_source)
    return Registered(source, frame_to_source, _brain_only(freesurfer), fit_warp(freesurfer, template))


def as_registered(source: Image) -> Registered:
    """For the brain that the template was made from, which needs no fitting."""
    frame_to_source, (shape, affine) = FRAME.to(ICBM_2009), brain_grid(4)
    return Registered(source, frame_to_source, _in_frame(source, frame_to_source), Warp(torch.zeros(3, *shape), affine))


def place_vois(freesurfer: Image, template: Template, landmarks: Landmarks) -> Image:
    """The template's VOIs in the labels' world, however the head lies there.

    With no skull to go by, a shrunken brain is stretched to fill the template, so its VOIs lie too deep.
    """
    near = _near_the_brain(freesurfer)
    if (shape := fit_shape(near.with_data(builtin_labels(near.data)), landmarks)) is None:
        raise ScanError("vois_not_placed", "Its FreeSurfer labels lack most of a brain's regions.", "Check the run.")
    anatomy = register_anatomy(moved(near, np.linalg.inv(shape.pose)), template)
    places = anatomy.to_template.forward(grid_points(BRAIN_SHAPE, BRAIN_AFFINE))
    target, reference = sample(torch.from_numpy(template.vois), brain_grid(2)[1], places).numpy() > 0.5
    vois = np.select([target, reference], [TARGET_VOI, REFERENCE_VOI]).astype(np.uint8)
    return Image(vois, shape.pose @ anatomy.frame_to_source @ BRAIN_AFFINE)


def _in_frame(source: Image, frame_to_source: Array) -> Array:
    labels = torch.from_numpy(source.data)[None]
    return resample(labels, source.affine, BRAIN_SHAPE, frame_to_source @ BRAIN_AFFINE, "nearest")[0].int().numpy()


def _near_the_brain(freesurfer: Image) -> Image:
    return Box.around(_brain_only(freesurfer.data) > 0, _MARGIN_MM / freesurfer.spacing_mm).of(freesurfer)


def _brain_only(freesurfer: Array) -> Array:
    outside = around_the_brain(freesurfer)
    if outside.any():  # In a whole head, CSF is also all the fluid around the brain.
        outside |= freesurfer == MIDLINE_REGIONS["csf"]
    return np.where(outside, 0, freesurfer)
