"""`amyfpPlans.json`: all that is needed to build and train both networks. Axes are right, front, top."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from amyfp.core.image import Array, centred_affine
from amyfp.schemas.base import Count, Millimetres3, Positive, Schema, StoredSchema, Voxels3
from amyfp.schemas.recipes import Recipe, migrated_plan

NetworkName = Literal["unet", "regressor"]
NETWORK_NAMES: tuple[NetworkName, ...] = ("unet", "regressor")
FoldName = int | Literal["all"]
DEFAULT_PLANS = "amyfpPlans"
GB = 2**30

MAX_FIELD_VOXELS = 320**3

Kernel = Literal[1, 3, 5]
Stride = Literal[1, 2]


class Stage(Schema):
    channels: Annotated[int, Field(ge=4, le=1024)]
    kernel: tuple[Kernel, Kernel, Kernel]
    stride: tuple[Stride, Stride, Stride]
    """The first stage's stride folds neighbouring voxels into channels; the U-Net unfolds them at its end."""
    blocks: Annotated[int, Field(ge=0, le=8)]


class NetworkPlan(Schema):
    spacing_mm: Millimetres3
    field_size: Voxels3
    """The box about the head's centre that the network reads, in voxels."""
    patch_size: Voxels3
    stages: tuple[Stage, ...] = Field(min_length=2, max_length=8)
    batch_size: Count
    training_steps: Count
    """The schedule's length where no time budget is given."""
    recipe: Recipe = Recipe()
    estimated_memory_gb: float = 0
    reasons: dict[str, str] = {}

    @property
    def field_mm(self) -> Array:
        return np.asarray(np.multiply(self.field_size, self.spacing_mm))

    @property
    def field_affine(self) -> Array:
        return centred_affine(self.field_size, self.spacing_mm)

    def with_recipe(self, recipe: Recipe) -> Self:
        return self.model_validate(dict(self) | {"recipe": recipe})

    def same_network_as(self, other: "NetworkPlan") -> bool:
        keys = ("spacing_mm", "field_size", "patch_size", "stages")
        same_design = self.recipe.network == other.recipe.network
        return same_design and all(getattr(self, key) == getattr(other, key) for key in keys)

    @model_validator(mode="after")
    def _sizes_fit_together(self) -> Self:
        if math.prod(self.field_size) > MAX_FIELD_VOXELS:
            raise ValueError(f"field_size {list(self.field_size)} is over the limit of {MAX_FIELD_VOXELS:,} voxels")
        if any(np.greater(self.patch_size, self.field_size)):
            raise ValueError(f"patch_size {list(self.patch_size)} is larger than field_size {list(self.field_size)}")
        stride = self.stages[0].stride
        if self.recipe.view == "whole_image" and (self.patch_size != self.field_size or max(stride) > 1):
            raise ValueError("the whole image is read in one patch, with a first stride of 1")
        for name, size in (("patch_size", self.patch_size), ("field_size", self.field_size)):
            if any(np.mod(size, stride)):
                raise ValueError(f"{name} {list(size)} must be a multiple of the first stage's stride {list(stride)}")
        return self


class Budget(Schema):
    device: Literal["cpu", "cuda"]
    memory_gb: Positive
    """On a GPU, of its memory; on a CPU, of the whole process."""
    chosen_by_user: bool
    half_precision: bool


class Plans(StoredSchema):
    planner: str
    budget: Budget
    unet: NetworkPlan
    regressor: NetworkPlan

    def of(self, network: NetworkName) -> NetworkPlan:
        return self.unet if network == "unet" else self.regressor

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        return content | {name: migrated_plan(content[name], name) for name in NETWORK_NAMES if name in content}

    @model_validator(mode="after")
    def _each_plan_suits_its_network(self) -> Self:
        if self.unet.recipe.network == "bottleneck_resnet" or self.regressor.recipe.network == "plain_unet":
            raise ValueError("plain_unet is a network for the U-Net, and bottleneck_resnet one for the regressor")
        if self.regressor.patch_size != self.regressor.field_size:
            raise ValueError("the regressor reads the whole head, so its patch_size must equal its field_size")
        return self


class Outputs(Schema):
    """What a U-Net predicts."""

    classes: tuple[str, ...]
    """Background first; empty for a dataset without labels."""
    hemisphere: bool
    """Whether the labels have sides. The output itself is there wherever `classes` are."""
    vois: bool
    masks: tuple[str, ...] = ()
    """Further regions, which may overlap."""
    fields: tuple[str, ...] = ()
    """Outputs that vary smoothly, by their names in `amyfp.networks.heads`."""


class PlanRequest(Schema):
    """What a planner is given besides the fingerprint."""

    budget: Budget
    outputs: Outputs
    spacing_mm: Millimetres3 | None = None
    """The user's own choice of target spacing."""
    field_mm: Millimetres3 | None = None
    """The user's own choice of field."""
