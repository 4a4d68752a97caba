"""Every fault, under the cause that a finding names."""

from collections.abc import Callable, Collection

import numpy as np
from torch import Tensor

from amyfp.faults import curves, patient, scaling, tomography
from amyfp.faults.scene import Scene
from amyfp.schemas.evidence import Cause

Fault = Callable[[np.random.Generator, Scene], Tensor]

FAULTS: dict[Cause, dict[Fault, float]] = {
    "attenuation": {
        tomography.wrong_attenuation: 6,
        tomography.cupping: 4,
        tomography.misplaced_map: 5,
        tomography.map_without_bone: 2,
        tomography.flawed_map: 3,
    },
    "scatter": {tomography.wrong_scatter: 7, tomography.wrong_randoms: 3},
    "reconstruction": {tomography.failed_detectors: 3, tomography.wrong_normalisation: 2, tomography.over_sharpened: 2},
    "slice_scale": {scaling.bed_step: 8, scaling.wrong_slab: 4, scaling.slices_apart: 4},
    "shading": {scaling.gradient: 7, scaling.shading: 3, scaling.wrong_part: 6},
    "intensity_curve": {
        curves.gamma: 8,
        curves.any_curve: 4,
        curves.other_curve: 3,
        curves.equalised: 2,
        curves.clipped: 2,
        curves.shifted: 5,
        curves.quantised: 1,
    },
    "motion": {patient.motion: 6, patient.torn: 1},
    "cold_lesion": {patient.cerebellar_loss: 8, patient.cerebral_loss: 5},
    "hot_lesion": {patient.hot_lesion: 9, patient.hot_rim: 3, patient.bright_cerebellum: 2},
}
"""With how often each is drawn."""


def draw_fault(rng: np.random.Generator, causes: Collection[Cause]) -> tuple[Cause, Fault]:
    choices = [(cause, fault) for cause in causes for fault in FAULTS[cause]]
    odds = np.array([FAULTS[cause][fault] for cause, fault in choices])
    return choices[rng.choice(len(choices), p=odds / odds.sum())]
