"""Targets and losses of what varies smoothly: the place in the frame, a fault's gain and cause, and the resolution."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from amyfp.atlas.labels import UNKNOWN
from amyfp.atlas.spaces import near_the_brain
from amyfp.networks.heads import FIELDS
from amyfp.preprocessing.resampling import interpolation_fwhm_mm, resized
from amyfp.training import losses
from amyfp.training.objectives.answers import Answers, Figures, watched
from amyfp.training.shown import Shown
from amyfp.training.spoiling import Spoilt
from amyfp.training.task import Sample

_WEIGHT_PER_MM, _SCALP_WEIGHT = 0.14, 0.03
_CHECKS_WEIGHT_PER_MM = 0.02
"""The check's places only set the brain upright."""
_RESOLUTION_WEIGHT = 0.25
"""About what gives it as large a gradient as the classes have. The place, on which the VOIs rest, gets more."""
_GAIN_WEIGHT, _EFFECT_WEIGHT, _CAUSE_WEIGHT = 15.0, 3.0, 0.3
_DIM = 0.15
"""Added to the uptake that a change is a share of, so that a change in the CSF does not count for much."""
_MOST_GAIN = 3.0
_LEAST_EFFECT = 0.04
"""A fault that changes the SUVR, and the brain on average, by a smaller share has no cause to be named."""


def place_targets(shown: Shown) -> Sample:
    in_field, warp = shown.cell_points(shown.in_field), shown.case.to_frame
    if warp is None:
        return {"shift_mm": torch.zeros_like(in_field), "place_weights": torch.zeros_like(in_field[..., 0])}
    places = warp.forward(shown.cell_points(shown.affine))
    if shown.mirrored:
        places = places * FIELDS["mni"].mirror_signs(places)
    weights = torch.maximum(_brain(shown), (_SCALP_WEIGHT + 0.3 * near_the_brain(places.movedim(-1, 0))))
    return {"shift_mm": places - in_field, "place_weights": weights}


def place_loss(answers: Answers) -> Figures:
    weights = answers.batch["place_weights"].flatten(1)
    error_mm = answers.of_field("mni") - answers.batch["shift_mm"]
    distance_mm = losses.mean_where((error_mm.square().sum(-1).flatten(1) + 0.1).sqrt(), weights)
    weight = _CHECKS_WEIGHT_PER_MM if answers.network.plan.recipe.faults else _WEIGHT_PER_MM
    return {"loss": weight * distance_mm, "place_error_mm": watched(distance_mm, weights.any(1))}


def gain_targets(shown: Shown) -> Sample:
    """With the cause. Both images are on the scale at which most of the brain is unchanged."""
    seen, weights, fault = (shown.uptake != 0).float().mean(-1), _brain(shown), shown.spoilt
    gain, effect, cause = torch.zeros_like(seen), seen.new_zeros(()), "none"
    if fault and fault.image is not fault.sound.image:
        scene = fault.sound
        both = [scene.smoothed(scene.coarse(each), 2) for each in (scene.image, fault.image)]
        before, after = resized(torch.stack(both), shown.cells)
        before, judged = before.clamp(min=0), weights * before > 0.3
        scale = (after / before)[judged].median().clamp(min=0.1) if judged.any() else 1
        gain, effect = ((after / scale - before) / (before + _DIM)).clamp(-1, _MOST_GAIN), _effect(shown, fault)
        # What a fault has set to zero counts, unlike what was never in view.
        seen = torch.maximum(seen, 1.0 * (after < 0.1 * before))
        # By the effect alone, a curve would be a fault only in a positive scan, and amyloid itself would look suspect.
        if max(effect.abs().nan_to_num(), losses.mean_where(gain.abs().flatten(), weights.flatten())) > _LEAST_EFFECT:
            cause = fault.cause or cause
    index = seen.new_tensor(FIELDS["cause"].channels.index(cause), dtype=torch.long)
    return {"gain": gain, "gain_weights": weights * seen, "effect": effect, "cause": index}


def gain_loss(answers: Answers) -> Figures:
    batch, gain = answers.batch, answers.of_field("gain").flatten(1)
    weights, effect = batch["gain_weights"].flatten(1), batch["effect"]
    # Most places have no gain, so a loss with a sharp corner would hold the head at zero.
    misses = functional.smooth_l1_loss(gain, batch["gain"].flatten(1), beta=0.3, reduction="none")
    # The cerebellum is a tenth of the brain and half of the SUVR.
    vois = losses.voi_masks(batch["vois"]).mean(-1).flatten(2) * weights
    loss = losses.mean_where(misses, weights + 4 * vois[1])
    target, reference = (1 + losses.mean_where(gain, vois)).clamp(min=0.1).log()
    miss = (target - reference - effect.nan_to_num()) * effect.isfinite()
    effect_loss = functional.smooth_l1_loss(miss, torch.zeros_like(miss), beta=0.15, reduction="none")
    return {
        "loss": _GAIN_WEIGHT * loss + _EFFECT_WEIGHT * effect_loss,
        "fault_missed_percent": watched(100 * miss.abs() / effect.abs(), effect.abs() > _LEAST_EFFECT),
        "false_effect_percent": watched(100 * miss.abs(), effect == 0),
    }


def cause_loss(answers: Answers) -> Figures:
    entropy = functional.cross_entropy(answers.of_field("cause"), answers.batch["cause"], reduction="none")
    return {"loss": _CAUSE_WEIGHT * entropy, "cause_entropy": entropy.detach()}


def resolution_targets(shown: Shown) -> Sample:
    """That of the view, which interpolation has blurred a little more than the scan."""
    fwhm_mm = math.nan
    if shown.case.resolution_mm:
        added_mm = interpolation_fwhm_mm(shown.case.head.spacing_mm)
        zoom = abs(np.linalg.det(shown.in_field) / np.linalg.det(shown.affine)) ** (1 / 3)
        fwhm_mm = zoom * math.hypot(shown.case.resolution_mm, added_mm, shown.smoothing_fwhm_mm)
    return {"fwhm_mm": shown.image.new_tensor(fwhm_mm)}


def resolution_loss(answers: Answers) -> Figures:
    log_fwhm, true_mm = answers.of_field("resolution")[:, 0], answers.batch["fwhm_mm"]
    known = true_mm.isfinite()
    loss = functional.smooth_l1_loss(log_fwhm, true_mm.nan_to_num(1).log(), beta=0.12, reduction="none")
    return {
        "loss": _RESOLUTION_WEIGHT * loss * known,
        "resolution_error_mm": watched((log_fwhm.exp() - true_mm).abs(), known),
    }


def _brain(shown: Shown) -> Tensor:
    return ((shown.classes > 0) & (shown.classes != UNKNOWN)).float().mean(-1)


def _effect(shown: Shown, fault: Spoilt) -> Tensor:
    """The logarithm of the factor by which the fault has changed the SUVR. NaN without both VOIs in view."""
    before, after = (shown.in_cells(image).flatten() for image in (fault.sound.image, fault.image))
    masks = losses.voi_masks(shown.vois.flatten()) * (before != 0)
    changes = ((masks @ after) / (masks @ before)).clamp(min=0.1).log()
    return (changes[0] - changes[1]).clamp(-1, 1)
