"""Targets and losses of the regions: classes, sides, the two VOIs and further masks. Each is judged by its mean too."""

import math

import numpy as np
import torch

from amyfp.atlas.labels import UNKNOWN
from amyfp.networks.heads import VOI_LOSS_ML, VOIS
from amyfp.training import losses
from amyfp.training.objectives.answers import Answers, Figures, of_cells, watched
from amyfp.training.shown import Shown
from amyfp.training.task import Sample

_SIDE_WEIGHT = 0.5
_VOI_MEAN_WEIGHT, _VOI_RATIO_WEIGHT = 0.8, 2.5
_MASK_OVERLAP_WEIGHT, _MASK_MEAN_WEIGHT = 0.7, 2.0
_UNKNOWN_MASKS = -1


def class_loss(answers: Answers) -> Figures:
    logits, weights = answers.labelling("class"), answers.network.plan.recipe.losses
    classes = answers.sampled("classes")
    with torch.autocast(logits.device.type, enabled=False):
        entropy, dice, error = losses.class_losses(logits, classes, answers.sampled("uptake"))
    loss = entropy + weights.dice * (1 - dice) + weights.region_means * error
    return {
        "loss": answers.trainer.loss("classes", logits, classes, loss),
        "soft_dice": watched(dice, dice > 0),
        "region_error_percent": watched(100 * error, error > 0),
    }


def side_targets(shown: Shown) -> Sample:
    sides = shown.scheme.encode()[1]
    if shown.mirrored:
        sides = np.where(sides == UNKNOWN, sides, sides ^ 1)
    return {"sides": shown.looked_up(sides)}


def side_loss(answers: Answers) -> Figures:
    return {"loss": _SIDE_WEIGHT * losses.side_loss(answers.labelling("hemisphere")[..., 0], answers.sampled("sides"))}


def voi_loss(answers: Answers) -> Figures:
    chosen, batch = _cells_for_vois(answers), answers.batch
    logits = answers.network.of_cells(VOIS, of_cells(chosen, answers.features[0])).flatten(1, 2).movedim(-1, 0).float()
    vois, uptake, unmasked = (of_cells(chosen, batch[name]).flatten(1) for name in ("vois", "uptake", "unmasked"))
    masks, known = losses.voi_masks(vois), vois != UNKNOWN
    errors, judged = losses.mean_errors(logits, masks, uptake * known, unmasked * known)
    ratio_error, ratio_judged = errors[0] - errors[1], judged.all(0)
    loss = (
        losses.overlap_loss(logits, masks, known)
        + _VOI_MEAN_WEIGHT * (losses.rounded_absolute(errors) * judged).sum(0)
        + _VOI_RATIO_WEIGHT * losses.rounded_absolute(ratio_error) * ratio_judged
    )
    return {
        "loss": answers.trainer.loss("vois", logits, vois, loss),
        "suvr_error_percent": watched(100 * ratio_error.abs(), ratio_judged),
    }


def mask_targets(shown: Shown) -> Sample:
    return {"masks": shown.truth(shown.case.masks, unknown=_UNKNOWN_MASKS)}


def mask_loss(answers: Answers) -> Figures:
    logits, bits = answers.labelling("mask").movedim(-1, 0).contiguous().float(), answers.sampled("masks")
    known = bits != _UNKNOWN_MASKS
    masks = torch.stack([(bits >> bit & 1) * known for bit in range(len(logits))]).float()
    errors, judged = losses.mean_errors(
        logits, masks, *(answers.sampled(name) * known for name in ("uptake", "unmasked"))
    )
    error = losses.mean_where(losses.rounded_absolute(errors).T, judged.T)
    return {
        "loss": _MASK_OVERLAP_WEIGHT * losses.overlap_loss(logits, masks, known) + _MASK_MEAN_WEIGHT * error,
        "mask_error_percent": watched(100 * error, judged.any(0)),
    }


@torch.no_grad()
def _cells_for_vois(answers: Answers) -> torch.Tensor:
    """The cells that hold a VOI, and those that the network is nearest to taking for one."""
    network, vois = answers.network, answers.batch["vois"]
    claim = network.of_cells(VOIS, answers.features[0]).flatten(1, 3).amax((-2, -1)).float()
    claim.masked_fill_((vois.where(vois != UNKNOWN, 0).amax(-1) > 0).flatten(1), math.inf)
    cell_ml = math.prod(network.plan.spacing_mm) * network.cell_voxels / 1000
    return claim.topk(min(claim.shape[1], round(VOI_LOSS_ML / cell_ml)), sorted=False).indices
