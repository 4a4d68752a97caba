"""The regressor's task: a scan's Centiloid, learnt on the SUVR scale, or directly as the regression paper does."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI
from amyfp.core.grids import binned, binning_factors
from amyfp.core.image import Array, block_affine, transform
from amyfp.datasets.preprocessed import CaseArrays, PreparedCase
from amyfp.networks.published import PublishedResNet
from amyfp.networks.regressor import UNSEEN, Regressor
from amyfp.preprocessing.resampling import resample
from amyfp.preprocessing.views import view, view_of_others, whole_image_affine, whole_view
from amyfp.schemas.tracers import Equation
from amyfp.training.augmentation import MIRROR, draw_published_pose, pose_for
from amyfp.training.losses import rounded_absolute
from amyfp.training.spoiling import masked
from amyfp.training.task import Sample, Task
from amyfp.training.trainer import Trainer

_LEAST_SUVR = 0.1
_VOI_WEIGHT = 0.2


class RegressionTask(Task):
    network: Regressor

    def __init__(
        self, network: Regressor, arrays: CaseArrays, trainer: Trainer, targets: Mapping[str, tuple[float, Equation]]
    ) -> None:
        """`targets` holds each case's Centiloid, with the equation that turns it into an SUVR."""
        super().__init__(network, arrays, trainer, needs_ratios=True)
        self.targets = targets

    def sample(self, case: str, rng: np.random.Generator, *, augment: bool) -> Sample:
        plan = self.network.plan
        names = plan.recipe.augmentations if augment else ()
        prepared, affine = self.load(case, rng, augment=augment), plan.field_affine
        if "mirror" in names and rng.random() < 0.5:
            affine = MIRROR @ affine
        affine = pose_for(rng, prepared, plan, vary="pose" in names) @ affine
        image = view(prepared.head, plan.field_size, affine, plan.recipe)
        if "mask" in names:
            image = masked(rng, prepared, image, affine)
        centiloid, equation = self.targets[case]
        return {
            "image": image,
            "others": view_of_others(prepared.other_images, plan.field_size, affine),
            "vois": self._vois_of_cells(prepared, affine),
            "log_suvr": torch.tensor(math.log(max(equation.suvr(centiloid), _LEAST_SUVR)), dtype=torch.float32),
            "slope": torch.tensor(equation.slope, dtype=torch.float32),
        }

    def forward(self, batch: Sample) -> dict[str, Tensor]:
        log_suvr, log_weights = self.network.weigh(batch["image"], batch.get("others"))
        error = (log_suvr.detach().exp() - batch["log_suvr"].exp()) * batch["slope"]
        loss = rounded_absolute(log_suvr - batch["log_suvr"]) + _VOI_WEIGHT * _straying(log_weights, batch["vois"])
        return {
            "loss": self.trainer.loss("log_suvr", log_suvr, batch["log_suvr"], loss),
            "centiloid_error": error.abs(),
        }

    def _vois_of_cells(self, case: PreparedCase, affine: Array) -> Tensor:
        stride = np.array(self.network.encoder.stride)
        cells = (self.network.plan.field_size // stride).tolist()
        if case.vois is None:
            return torch.zeros(math.prod(cells), dtype=torch.uint8)
        to_world = affine @ block_affine(stride)
        return (
            resample(torch.from_numpy(case.vois)[None], case.head.affine, cells, to_world, "nearest").flatten().byte()
        )


def _straying(log_weights: Tensor, vois: Tensor) -> Tensor:
    """How far the two weightings are from the VOIs, as a Kullback-Leibler divergence; zero for a case without any.

    Left to itself, the network leans on whatever predicts the Centiloid in its own dataset, and nowhere else.
    """
    masks = torch.stack([vois == TARGET_VOI, vois == REFERENCE_VOI], -1) & (log_weights > UNSEEN / 2)
    wanted = masks / masks.sum(1, keepdim=True).clamp(min=1)
    return functional.kl_div(log_weights, wanted, reduction="none").sum(1).mean(-1)


class PublishedRegressionTask(Task):
    network: PublishedResNet

    def __init__(
        self, network: PublishedResNet, arrays: CaseArrays, trainer: Trainer, centiloids: Mapping[str, float]
    ) -> None:
        super().__init__(network, arrays, trainer, needs_ratios=True)
        self.centiloids = centiloids

    def sample(self, case: str, rng: np.random.Generator, *, augment: bool) -> Sample:
        scan, size = self.load(case, rng, augment=augment).head, self.network.plan.field_size
        affine = whole_image_affine(scan, size)
        scan = binned(scan, binning_factors(scan, self.network.plan.spacing_mm))  # as prediction does
        if augment and "pose" in self.network.plan.recipe.augmentations:
            affine = draw_published_pose(rng, transform(affine, (np.array(size) - 1) / 2)) @ affine
        centiloid = torch.tensor(self.centiloids[case], dtype=torch.float32)
        return {"image": whole_view(scan, size, affine), "centiloid": centiloid}

    def forward(self, batch: Sample) -> dict[str, Tensor]:
        centiloid = self.network(batch["image"])
        error = centiloid - batch["centiloid"]
        loss = self.trainer.loss("centiloid", centiloid, batch["centiloid"], error.square())
        return {"loss": loss, "centiloid_error": error.detach().abs()}
