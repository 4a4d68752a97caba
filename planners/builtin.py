"""Plans for the two small networks that ship beside the built-in U-Net. They run on every scan, mostly on CPUs.

The check is a network of its own. A fault is smooth and rare, so it needs many samples far more than fine ones. As
heads of the U-Net that measures, its outputs learnt next to nothing, since that network gains by being blind to faults.
"""

from collections.abc import Sequence

import numpy as np

from amyfp.core.errors import AmyfpError
from amyfp.networks.heads import CHECK_OUTPUTS
from amyfp.networks.memory import training_footprint
from amyfp.schemas.evidence import CAUSES
from amyfp.schemas.fingerprint import Fingerprint
from amyfp.schemas.plans import NetworkPlan, Outputs, PlanRequest, Plans, Stage
from amyfp.schemas.recipes import Recipe

_CHECKS_FIELD_MM, _REGRESSORS_FIELD_MM = (176, 208, 192), (160, 200, 176)
"""The scalp and the air show faults too. The regressor shares the built-in U-Net's view."""
_CHECK = ((32, 1), (64, 1), (96, 2), (128, 1))
_REGRESSOR = ((16, 0), (32, 2), (48, 2), (64, 2))
"""Each stage's channels and blocks."""
_CHECKS_AUGMENTATIONS = ("mirror", "pose", "blur", "noise", "brightness", "surroundings", "cut", "mask")
"""All but shading and hot spots, which are faults."""


def plan_check(fingerprint: Fingerprint, request: PlanRequest) -> Plans:
    """Only the U-Net of these plans is of use."""
    if not (request.outputs.classes and request.outputs.vois and "mni" in request.outputs.fields):
        raise AmyfpError("The check needs labels, VOIs and MNI coordinates, as amyfp_simulate --all_targets writes.")
    recipe = Recipe().changed(faults=CAUSES, augmentations=_CHECKS_AUGMENTATIONS)
    check = _network(4.0, _CHECKS_FIELD_MM, _CHECK, recipe, batch_size=12, steps=18_000)
    check = _with_memory(check, CHECK_OUTPUTS, fingerprint, request)
    return Plans(planner="check", budget=request.budget, unet=check, regressor=check.with_recipe(Recipe()))


def plan_small_regressor(fingerprint: Fingerprint, request: PlanRequest) -> Plans:
    """Only the regressor of these plans is of use."""
    recipe = Recipe(validation_share=0.12, patience=99)
    small = _network(2.0, _REGRESSORS_FIELD_MM, _REGRESSOR, recipe, batch_size=6, steps=3_000)
    small = _with_memory(small, None, fingerprint, request)
    return Plans(planner="small_regressor", budget=request.budget, unet=small, regressor=small)


def _network(
    spacing_mm: float,
    field_mm: Sequence[int],
    stages: Sequence[tuple[int, int]],
    recipe: Recipe,
    *,
    batch_size: int,
    steps: int,
) -> NetworkPlan:
    size = np.divide(field_mm, spacing_mm).astype(int).tolist()
    return NetworkPlan(
        spacing_mm=(spacing_mm,) * 3,
        field_size=size,
        patch_size=size,
        stages=tuple(Stage(channels=wide, kernel=(3, 3, 3), stride=(2, 2, 2), blocks=n) for wide, n in stages),
        batch_size=batch_size,
        training_steps=steps,
        recipe=recipe,
    )


def _with_memory(
    network: NetworkPlan, outputs: Outputs | None, fingerprint: Fingerprint, request: PlanRequest
) -> NetworkPlan:
    memory_gb = training_footprint(network, outputs, request.budget, fingerprint).gb(network.batch_size)
    return network.model_copy(update={"estimated_memory_gb": round(memory_gb, 3)})
