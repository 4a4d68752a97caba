"""Where the tracer goes, before any scanner sees it. Values are relative to cerebellar cortex.

Amyloid is a volume of its own, to be scaled to the wanted Centiloid, and in a tau scan that volume holds the tau. Some
amyloid lies just under the cortex, as plaques do. Nothing else depends on the load, or the networks would learn to read
it from the white matter or the scalp.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from amyfp.atlas.spaces import HEAD_AFFINE
from amyfp.atlas.tissues import BRAIN_TISSUES, CEREBELLAR_GREY_TISSUES, CORTEX, HEAD_LABELS
from amyfp.core.image import Array
from amyfp.networks.encoder import space_to_depth
from amyfp.preprocessing.resampling import blur, smooth_noise
from amyfp.schemas.profile import UptakeProfile
from amyfp.simulation import tau
from amyfp.simulation.other_tracers import Pattern

_AMYLOID_AFFINITY = {
    **dict.fromkeys(CORTEX, 0.95),
    **dict.fromkeys(("precuneus", "posterior_cingulate", "rostral_anterior_cingulate", "medial_orbitofrontal"), 1.15),
    **dict.fromkeys(("insula", "superior_parietal", "fusiform", "transverse_temporal", "other_cortex"), 0.8),
    "parahippocampal": 0.45,
    "entorhinal": 0.3,
    "amygdala": 0.3,
    "hippocampus": 0.15,
    "thalamus": 0.18,
    "pallidum": 0.15,
}
_MOST_SURFACE_FLUID, _SURFACE_SIGMA_VOXELS = 0.5, 2.0
_OCCIPITAL = ("cuneus", "lingual", "pericalcarine", "lateral_occipital")
_SENSORIMOTOR = ("precentral", "postcentral", "paracentral")


@dataclass(frozen=True)
class Uptake:
    brain: Tensor
    """On the brain's box at 2 mm: uptake without amyloid, amyloid's pattern, and the brain's share of each voxel."""
    head: Tensor
    """Uptake on the head's grid, with CSF in place of a brain."""


def draw_uptake(
    rng: np.random.Generator, profile: UptakeProfile, tissues: Array, head: Array, other: Pattern | None = None
) -> Uptake:
    """`other` is the pattern of another kind of tracer, to take the place of the profile's in the brain."""
    white, csf = rng.uniform(*profile.white_matter), rng.uniform(*profile.csf)
    normal = other or _background(rng, profile, white, csf) | (tau.off_target(rng, profile.tau) if profile.tau else {})
    deposits = tau.deposits(rng, profile.tau) if profile.tau else _affinity(rng)
    tables = (normal, deposits, dict.fromkeys(BRAIN_TISSUES[1:], 1.0))
    by_tissue = torch.tensor([[table.get(name, 0) for table in tables] for name in BRAIN_TISSUES], dtype=torch.float32)
    background, amyloid, share = _at_2mm(by_tissue, tissues)

    background *= _patchiness(rng, background, knots=6, spread=0.06) * _patchiness(rng, background, 18, 0.08)
    amyloid *= _patchiness(rng, amyloid, knots=5, spread=0.35) * _patchiness(rng, amyloid, 14, 0.25)
    if rng.random() < 0.12:  # focal
        amyloid *= _patchiness(rng, amyloid, knots=5, spread=0.8).clamp(max=2.5)
    if rng.random() < (0.4 if profile.tau else 0.12):  # one-sided
        side = torch.tanh(torch.linspace(-15, 15, len(amyloid)))[:, None, None]
        amyloid *= 1 + rng.uniform(-0.6, 0.6) * side
    # Label maps count the fluid between folia and in fine sulci as tissue, so a brain's surface is really dimmer.
    fluid = rng.uniform(0, _MOST_SURFACE_FLUID) * (2 - 2 * blur(share[None], _SURFACE_SIGMA_VOXELS)[0]).clamp(0, 1)
    background, amyloid, share = (volume * (1 - fluid) for volume in (background, amyloid, share))
    around = _head_uptake(rng, profile, head, white, csf)
    return Uptake(torch.stack([background, amyloid, share]), around * rng.uniform(0.15, 1) if other else around)


def _at_2mm(by_tissue: Tensor, tissues: Array) -> Tensor:
    """A volume for each of the table's columns, with the mean over each cell's eight tissues."""
    cells = space_to_depth(torch.from_numpy(tissues)[None], (2, 2, 2))[0]
    means = functional.embedding_bag(cells.flatten(0, 2).int(), by_tissue, mode="sum") / cells.shape[-1]
    return means.T.contiguous().view(-1, *cells.shape[:3])


def _background(rng: np.random.Generator, profile: UptakeProfile, white: float, csf: float) -> dict[str, float]:
    def towards_white(low: float, high: float) -> float:
        return 1 + (white - 1) * rng.uniform(low, high)

    cortex, cerebellar_white = rng.uniform(*profile.cortex), towards_white(0.7, 1.45)
    return {
        **{name: cortex * rng.lognormal(0, 0.06) for name in CORTEX},
        "cerebellar_grey_matter": 1.0,
        "inner_cerebellar_grey_matter": towards_white(0, 0.25),
        "cerebellar_white_matter": 1 + (cerebellar_white - 1) * rng.uniform(0.6, 1),
        "deep_cerebellar_white_matter": cerebellar_white,
        "cerebral_white_matter": white,
        "juxtacortical_white_matter": towards_white(0.6, 1.1),
        # The old often have lesions here, which take up less.
        "periventricular_white_matter": white * rng.triangular(0.6, 1.05, 1.1),
        "capsules": towards_white(0.9, 1.5),
        "corpus_callosum": towards_white(0.7, 1.15),
        "brain_stem": towards_white(0.6, 1.35),
        "ventral_diencephalon": towards_white(0.5, 1.15),
        "pallidum": towards_white(0.4, 0.9),
        "thalamus": towards_white(0.05, 0.6),
        "putamen": rng.uniform(0.95, 1.4),
        "caudate_accumbens": rng.uniform(0.75, 1.2),
        "hippocampus": rng.uniform(0.9, 1.35),
        "amygdala": rng.uniform(0.85, 1.25),
        "choroid": rng.uniform(0.3, 1.0),
        "csf": csf,
    }


def _affinity(rng: np.random.Generator) -> dict[str, float]:
    cerebellar = rng.uniform(0, 0.15) if rng.random() < 0.15 else 0.0
    usual = {
        **_AMYLOID_AFFINITY,
        **dict.fromkeys(_OCCIPITAL, rng.uniform(0.25, 1.0)),
        **dict.fromkeys(_SENSORIMOTOR, rng.uniform(0.35, 0.85)),
        **dict.fromkeys(("putamen", "caudate_accumbens"), rng.uniform(0.15, 0.75)),
        **dict.fromkeys(CEREBELLAR_GREY_TISSUES, cerebellar),
        "juxtacortical_white_matter": rng.uniform(0, 0.5),
        "cerebral_white_matter": rng.uniform(0, 0.08),
    }
    return {name: affinity * rng.lognormal(0, 0.12) for name, affinity in usual.items()}


def _head_uptake(rng: np.random.Generator, profile: UptakeProfile, head: Array, white: float, csf: float) -> Tensor:
    def spread_over(limits: tuple[float, float]) -> float:
        return float(np.exp(rng.uniform(*np.log(limits))))

    soft = rng.uniform(*profile.soft_tissue)
    uptake = {
        "air": 0.0,
        "csf": csf,
        "meninges": csf + spread_over(profile.meninges),
        "blood": spread_over(profile.blood),
        "eye": spread_over(profile.tau.eye) if profile.tau else rng.uniform(0.05, 0.4),
        "soft_tissue": soft,
        "muscle": soft * rng.uniform(1, 2),
        "mucosa": soft * rng.uniform(0.8, 2.5),
        "scalp": rng.uniform(*profile.scalp),
        "spinal_cord": white * rng.uniform(0.45, 0.9),
        "bone": spread_over((0.1, 0.9)),
        "marrow": spread_over(profile.marrow),
    }
    table = np.zeros(head.max() + 1, np.float32)
    for name, values in HEAD_LABELS.items():
        table[[value for value in values if value < len(table)]] = uptake[name]
    volume = torch.from_numpy(table.take(head))
    # The maps' scalp is the skin alone. Over the vault, what lies under it may be as bright.
    height_mm = torch.from_numpy(HEAD_AFFINE[2, 3] + HEAD_AFFINE[2, 2] * np.arange(head.shape[2])).float()
    vault = torch.sigmoid((height_mm - rng.uniform(-70, 0)) / 12) * rng.random()
    volume += (uptake["scalp"] - soft) * vault * torch.from_numpy(head == HEAD_LABELS["soft_tissue"][0])
    # Marrow is patchier than the rest: a clivus can outshine the brain beside a dark vault.
    spread = torch.where(torch.from_numpy(head == HEAD_LABELS["marrow"][0]), 0.6, 0.22) * rng.uniform(0.3, 1.2)
    return volume * torch.exp(spread * smooth_noise(rng, volume.shape, rng.integers(6, 16))[0])


def _patchiness(rng: np.random.Generator, volume: Tensor, knots: int, spread: float) -> Tensor:
    return torch.exp(smooth_noise(rng, volume.shape, knots)[0] * spread * rng.uniform(0.3, 1))
