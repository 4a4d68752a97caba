"""Finding and straightening the brain with the built-in networks, for every model.

Intensity says roughly where the head is. The check then says where the brain is and how it is turned, and the U-Net
confirms that, so that a model's own networks are shown it upright and centred, where they are most accurate.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from amyfp.atlas.pose import BrainShape, fit_shape
from amyfp.core.errors import AmyfpError
from amyfp.core.image import Array, Image
from amyfp.inference.appraising import likeliest_fault, resolution_mm
from amyfp.inference.normalising import warp_to_frame
from amyfp.inference.placement import Placement
from amyfp.inference.segmenter import Segmentation, Segmenter
from amyfp.inference.settings import InferenceSettings
from amyfp.models.reference import ReferenceModel
from amyfp.quality.evidence import gather_evidence
from amyfp.schemas.evidence import Evidence
from amyfp.schemas.metric import Kind

_MOST_LOOKS = 3
_SETTLED_DEG, _SETTLED_MM = 15.0, 15.0
"""A look at a brain that was no further off than this places it as well as another would."""
_UPRIGHT_SHARE = 0.5
"""Of that: how far off a brain may be when it is measured."""


@dataclass(frozen=True)
class Sighting:
    placement: Placement
    evidence: Evidence | None
    """None if nothing like a brain was seen."""
    seen: Segmentation
    is_upright: bool = False
    """Whether the regions that were seen bear out the placement."""


class BrainFinder:
    def __init__(self, reference: ReferenceModel, settings: InferenceSettings) -> None:
        # This U-Net has learnt for so long that its mirror image would move a Centiloid by only 0.3.
        self.segmenter = Segmenter([reference.unet], replace(settings, mirror=False))
        self.check, self.landmarks = Segmenter([reference.check], settings), reference.landmarks

    def find(self, start: Placement, looks: int = _MOST_LOOKS) -> Sighting:
        """The brain near `start`, upright, by quick looks."""
        seen = self.segmenter.segment(start, quick=True)
        if (shape := self._shape(seen)) is None:
            return Sighting(start, None, seen)
        upright = start.moved_to(shape.pose)
        if looks > 1 and not _is_small(np.linalg.inv(start.pose) @ shape.pose):
            return self.find(upright, looks - 1)
        return Sighting(upright, _evidence(seen, shape), seen)

    def straightened(self, start: Placement, looks: int = _MOST_LOOKS) -> Placement:
        """As `find`, in a fraction of the time, by the check's places in the frame. It takes anything for a brain."""
        upright = start.moved_to(warp_to_frame(self.check.glance(start, "mni")).pose)
        if looks > 1 and not _is_small(np.linalg.inv(start.pose) @ upright.pose):
            return self.straightened(upright, looks - 1)
        return upright

    def examine(self, placement: Placement, kind: Kind) -> Sighting:
        """A full look at an upright brain. It is what the built-in model measures with, too."""
        seen = self.segmenter.segment(placement, with_masks=True)
        if (shape := self._shape(seen)) is None:
            return Sighting(placement, None, seen)
        quality = {
            "resolution_mm": resolution_mm(seen, placement.scan),
            "fault": likeliest_fault(self.check.segment(placement), seen, kind),
        }
        is_upright = _is_small(np.linalg.inv(placement.pose) @ shape.pose, _UPRIGHT_SHARE)
        return Sighting(placement, _evidence(seen, shape).model_copy(update=quality), seen, is_upright)

    def _shape(self, seen: Segmentation) -> BrainShape | None:
        return None if seen.labels is None else fit_shape(Image(seen.labels, seen.affine), self.landmarks)


def _evidence(seen: Segmentation, shape: BrainShape) -> Evidence:
    if seen.labels is None or seen.confidence is None or seen.voi_logits is None:
        raise AmyfpError("The built-in U-Net lacks its labels or its VOIs. Install amyfp again.")
    vois = seen.voi_logits > 0
    masks = {name: logits > 0 for name, logits in seen.mask_logits.items()}
    return gather_evidence(Image(seen.image, seen.affine), seen.labels, seen.confidence, vois, shape, masks)


def _is_small(motion: Array, share: float = 1) -> bool:
    turn_deg = np.degrees(Rotation.from_matrix(motion[:3, :3]).magnitude())
    return bool(turn_deg < share * _SETTLED_DEG and np.linalg.norm(motion[:3, 3]) < share * _SETTLED_MM)
