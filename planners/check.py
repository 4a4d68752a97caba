"""Plans whose U-Net is the check: a small, coarse network that learns to see faults, and how the brain lies.

A fault is smooth and rare, so the check needs many samples far more than fine ones. As heads of the U-Net that
measures, its outputs learnt next to nothing: that network sees a tenth as many, and gains by being blind to faults.
"""

import numpy as np

from amyfp.core.errors import AmyfpError
from amyfp.networks.heads import CHECK_OUTPUTS
from amyfp.networks.memory import training_footprint
from amyfp.schemas.evidence import CAUSES
from amyfp.schemas.fingerprint import Fingerprint
from amyfp.schemas.plans import NetworkPlan, PlanRequest, Plans, Stage
from amyfp.schemas.recipes import Recipe

_SPACING_MM, _FIELD_MM = 4.0, (176, 208, 192)
_WIDTHS_AND_BLOCKS = ((32, 1), (64, 1), (96, 2), (128, 1))
_BATCH_SIZE, _STEPS = 12, 7000
_AUGMENTATIONS = ("mirror", "pose", "blur", "noise", "brightness", "surroundings", "cut", "mask")
"""All but shading and hot spots, which are faults."""


def plan(fingerprint: Fingerprint, request: PlanRequest) -> Plans:
    if not (request.outputs.classes and request.outputs.vois and "mni" in request.outputs.fields):
        raise AmyfpError("The check needs labels, VOIs and MNI coordinates, as amyfp_simulate --all_targets writes.")
    size = np.divide(_FIELD_MM, _SPACING_MM).astype(int).tolist()
    check = NetworkPlan(
        spacing_mm=(_SPACING_MM,) * 3,
        field_size=size,
        patch_size=size,
        stages=tuple(
            Stage(channels=wide, kernel=(3, 3, 3), stride=(2, 2, 2), blocks=n) for wide, n in _WIDTHS_AND_BLOCKS
        ),
        batch_size=_BATCH_SIZE,
        training_steps=_STEPS,
        recipe=Recipe().changed(faults=CAUSES, augmentations=_AUGMENTATIONS),
        reasons={"spacing_mm": "faults are smooth", "field_size": "the scalp and the air show faults too"},
    )
    memory_gb = training_footprint(check, CHECK_OUTPUTS, request.budget, fingerprint).gb(_BATCH_SIZE)
    check = check.model_copy(update={"estimated_memory_gb": round(memory_gb, 3)})
    return Plans(
        planner="check", budget=request.budget, unet=check, regressor=check.model_copy(update={"recipe": Recipe()})
    )
