"""The U-Net's task: each of its outputs, on the cases that carry its target."""

import numpy as np
import torch
from torch import Tensor

from amyfp.atlas.labels import UNKNOWN, LabelScheme
from amyfp.core.image import affine_from, centred_affine, transform
from amyfp.datasets.preprocessed import CaseArrays, PreparedCase
from amyfp.networks.build import AnyUNet
from amyfp.networks.heads import trained_heads
from amyfp.preprocessing.resampling import FWHM_PER_SIGMA, blur
from amyfp.preprocessing.views import view, view_of_others, whole_image_affine, whole_view
from amyfp.training import losses
from amyfp.training.augmentation import MIRROR, pose_for, vary_scanner
from amyfp.training.objectives import OBJECTIVES
from amyfp.training.objectives.answers import Answers
from amyfp.training.shown import Shown
from amyfp.training.spoiling import draw_smoothing_mm, in_other_surroundings, masked, scene_of, spoilt
from amyfp.training.task import Sample, Task
from amyfp.training.trainer import Trainer


class SegmentationTask(Task):
    network: AnyUNet

    def __init__(
        self, network: AnyUNet, arrays: CaseArrays, trainer: Trainer, scheme: LabelScheme, *, mirror: bool
    ) -> None:
        super().__init__(network, arrays, trainer, needs_ratios=False)
        self.scheme, self.mirror = scheme, mirror
        self.objectives = [OBJECTIVES[name] for name in trained_heads(network.outputs)]

    def sample(self, case: str, rng: np.random.Generator, *, augment: bool) -> Sample:
        shown = self._show(self.load(case, rng, augment=augment), rng, augment=augment)
        centre_mm = transform(shown.in_field, (np.array(shown.image.shape) - 1) / 2)
        sample = {
            "image": shown.image,
            "others": view_of_others(shown.case.other_images, shown.image.shape, shown.affine),
            "centre_mm": torch.from_numpy(centre_mm).float(),
            "uptake": shown.uptake,
            "unmasked": shown.uptake if shown.unmasked is shown.image else shown.in_cells(shown.unmasked),
            "cells": shown.some_cells(rng),
            "classes": shown.classes,
            "vois": shown.vois,
        }
        return sample | {name: target for each in self.objectives for name, target in each.targets(shown).items()}

    def forward(self, batch: Sample) -> dict[str, Tensor]:
        features = self.network(batch["image"], batch["centre_mm"], batch.get("others"))
        answers = Answers(self.network, features, batch, self.trainer)
        figures = {"loss": self._deep_loss(answers)}
        for objective in self.objectives:
            own = objective.loss(answers)
            figures |= own | {"loss": figures["loss"] + own["loss"]}
        return figures

    def _show(self, case: PreparedCase, rng: np.random.Generator, *, augment: bool) -> Shown:
        plan = self.network.plan
        stride, names = plan.stages[0].stride, set(plan.recipe.augmentations if augment else ())
        if plan.recipe.view == "whole_image":
            affine = whole_image_affine(case.head, plan.field_size)
            image = whole_view(case.head, plan.field_size, affine)
            return Shown(case, self.scheme, image, image, stride, affine, plan.field_affine)

        # Patches at the field's edge are drawn more often, as a sliding window visits them.
        spare_mm = plan.field_mm - np.multiply(plan.patch_size, plan.spacing_mm)
        centre_mm = rng.uniform(-0.6, 0.6, 3).clip(-0.5, 0.5) * spare_mm
        in_field = affine_from(np.eye(3), centre_mm) @ centred_affine(plan.patch_size, plan.spacing_mm)
        mirrored = augment and self.mirror and rng.random() < 0.5
        pose = pose_for(rng, case, plan, vary="pose" in names)
        affine = pose @ (MIRROR if mirrored else np.eye(4)) @ in_field

        image, fault = view(case.head, plan.patch_size, affine, plan.recipe), None
        smoothing_mm = draw_smoothing_mm(rng) if "blur" in names and self.network.outputs.fields else 0
        image = blur(image[None], smoothing_mm / FWHM_PER_SIGMA / np.array(plan.spacing_mm))[0]
        if "surroundings" in names:
            image = in_other_surroundings(rng, case, image, affine)
        if plan.recipe.faults:
            fault = spoilt(rng, scene_of(case, image, affine), plan.recipe.faults)
            image = fault.image
        whole = vary_scanner(rng, image, in_field, plan.field_mm, names).clamp(*plan.recipe.input_range)
        image = masked(rng, case, whole, affine) if "mask" in names else whole
        return Shown(case, self.scheme, image, whole, stride, affine, in_field, mirrored, smoothing_mm, fault)

    def _deep_loss(self, answers: Answers) -> Tensor:
        """Deep supervision: each coarser stage predicts the labels at its own points, with half the weight."""
        batch = answers.batch
        loss = batch["image"].new_zeros(len(batch["image"]))
        if self.network.plan.recipe.faults:
            return loss
        strides = np.cumprod([stage.stride for stage in self.network.plan.stages[1:]], axis=0)
        for level, (features, head) in enumerate(zip(answers.features[1:], self.network.deep_heads, strict=True)):
            x, y, z = strides[level]
            classes, vois = (batch[name][:, ::x, ::y, ::z, 0].flatten(1) for name in ("classes", "vois"))
            logits = head(features).flatten(1, 3).float()
            overlap = losses.overlap_loss(logits[..., :2].movedim(-1, 0), losses.voi_masks(vois), vois != UNKNOWN)
            loss = loss + 0.5 ** (level + 1) * (losses.class_entropy(logits[..., 2:], classes) + overlap)
        return loss
