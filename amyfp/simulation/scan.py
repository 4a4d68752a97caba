"""One simulated scan: a person, a tracer and a scanner put together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI
from amyfp.atlas.spaces import BRAIN_AFFINE, FRAME, HEAD_AFFINE, MNI, brain_grid
from amyfp.atlas.template import Template
from amyfp.core.grids import Box
from amyfp.core.image import Array, Image, affine_from, centred_affine, transform
from amyfp.preprocessing.interpolation import Interpolation
from amyfp.preprocessing.resampling import blur, grid_points, sample, upsample
from amyfp.schemas.profile import UptakeProfile
from amyfp.simulation.brain import Brain
from amyfp.simulation.other_tracers import Pattern
from amyfp.simulation.person import Person, draw_person
from amyfp.simulation.scanner import Scanner, add_noise, draw_scanner, reconstruct
from amyfp.simulation.uptake import Uptake, draw_uptake

_BOX_MM = np.array([208, 256, 184])
"""The least that is simulated, so that the true Centiloid is measured on a whole brain."""
_LEAST_LOAD = -0.3
"""A cortex can be darker than its profile drew it, but not by more than this."""
_MNI_SPACING_MM = 7.0
_BEYOND_THE_BRAIN_MM = 10
"""How far the standard masks can reach beyond the box around a shrunken brain."""


@dataclass(frozen=True)
class SimulatedScan:
    image: Image
    labels: Image
    vois: Image
    masks: Image | None
    """With a bit for each of the template's further masks."""
    mni: Image
    """(x, y, z, 3): the place in MNI space of each point of a coarse grid."""
    resolution_mm: float
    centiloid: float | None
    """The tracer's equation on the true VOIs' mean ratio, after the blur and before noise and cropping."""


def draw_centiloid(rng: np.random.Generator) -> float:
    """About a third negative, a quarter around the intermediate band, and the rest positive."""
    negative, borderline, positive = rng.normal(0, 7), rng.uniform(8, 35), rng.triangular(30, 75, 175)
    return float(rng.choice([negative, borderline, positive], p=(0.32, 0.23, 0.45)))


def simulate_scan(
    rng: np.random.Generator,
    brain: Brain,
    head: Array,
    template: Template,
    profile: UptakeProfile,
    content: float | Pattern,
    visit_rng: np.random.Generator | None = None,
) -> SimulatedScan:
    """`content` is the Centiloid to aim for, or the pattern of another kind of tracer. A tau scan needs neither.

    With `visit_rng`, `rng` draws only the person and their uptake, so that they can be scanned again.
    """
    person = draw_person(rng, brain)
    uptake = draw_uptake(rng, profile, person.tissues, head, content if isinstance(content, dict) else None)
    rng = visit_rng or rng
    scanner = draw_scanner(rng)
    shape = np.ceil(_BOX_MM / scanner.spacing_mm).astype(int)
    shape[2] = max(shape[2], scanner.shape[2])
    in_brain, in_template = _posed_points(rng, person, brain, shape, scanner.spacing_mm)

    labels = sample(torch.from_numpy(person.labels)[None], BRAIN_AFFINE, in_brain, "nearest")[0].short()
    # The standard pipeline matches the CSF too, so it hardly stretches a shrunken brain.
    from_standard = _enlarged_by(0.8 * person.skull_gap)
    near = Box.around((labels > 0).numpy(), _BEYOND_THE_BRAIN_MM / scanner.spacing_mm)
    inside = _sampled_in(near, torch.from_numpy(template.vois), from_standard @ brain_grid(2)[1], in_template) > 0.5
    vois = [np.flatnonzero(each) for each in inside]
    background, deposits = reconstruct(rng, scanner, _activity(person, uptake, scanner, near, in_brain, in_template))

    clean, centiloid = background + deposits if profile.tau else background, None
    if not (profile.tau or isinstance(content, dict)):
        clean = background + _load_for(profile.equation.suvr(content), background, deposits, vois) * deposits
        target, reference = _means(clean, vois)
        centiloid = profile.equation.centiloid(target / reference)

    offset = _offset_in_view(rng, scanner, labels > 0)
    affine = affine_from(np.diag(scanner.spacing_mm), rng.uniform(-250, 50, 3))
    flipped = ((), (0,), (0, 1))[rng.integers(3)]

    def stored(volume: Tensor) -> Image:
        return _stored(_in_view(volume, offset, scanner), affine, flipped)

    counts = add_noise(rng, scanner, _in_view(clean, offset, scanner)) * _in_view(
        _kept(rng, in_template), offset, scanner
    )
    step = np.rint(_MNI_SPACING_MM / scanner.spacing_mm).astype(int)
    in_mni = transform(
        FRAME.to(MNI) @ np.linalg.inv(from_standard), in_template[:: step[0], :: step[1], :: step[2]].numpy()
    )
    masks = None if template.masks is None else torch.from_numpy(template.masks)[None]
    return SimulatedScan(
        _stored((counts * (rng.uniform(2000, 30000) / counts.abs().max())).round_(), affine, flipped),
        stored(labels),
        stored((REFERENCE_VOI * inside[1].short()).masked_fill_(inside[0], TARGET_VOI)),
        None
        if masks is None
        else stored(_sampled_in(near, masks, from_standard @ BRAIN_AFFINE, in_template, "nearest")[0]),
        Image(in_mni.astype(np.float32), affine @ affine_from(np.diag(step), offset)),
        scanner.resolution_mm,
        centiloid,
    )


def _posed_points(
    rng: np.random.Generator, person: Person, brain: Brain, shape: Array, spacing_mm: Array
) -> tuple[Tensor, Tensor]:
    """For each voxel of the scanner's grid, its place in the brain's labels and in the template."""
    angles = rng.normal(0, (11, 4, 5)) if rng.random() < 0.88 else rng.uniform(-1, 1, 3) * (38, 12, 18)
    to_person = affine_from(np.diag(1 / person.size) @ Rotation.from_euler("xyz", angles, degrees=True).as_matrix())
    # A long scanner's extra slices go to the neck.
    lowered = affine_from(np.eye(3), (0, 0, -0.35 * (shape[2] * spacing_mm[2] - _BOX_MM[2])))
    # The warps are smooth, so they are followed on a coarser lattice.
    lattice = np.ceil(shape * spacing_mm / 3.5).astype(int)
    lattice_affine = centred_affine(lattice, spacing_mm * (shape - 1) / (lattice - 1))
    points = grid_points(lattice.tolist(), to_person @ lowered @ lattice_affine)
    in_brain = points + sample(person.warp_mm, brain_grid(2)[1], points, padding="border").movedim(0, -1)
    both = upsample(torch.cat([in_brain, brain.to_template.forward(in_brain)], -1).movedim(-1, 0), shape.tolist())
    return both[:3].movedim(0, -1), both[3:].movedim(0, -1)


def _activity(
    person: Person, uptake: Uptake, scanner: Scanner, near: Box, in_brain: Tensor, in_template: Tensor
) -> Tensor:
    """On the scanner's grid: the whole head without amyloid, and amyloid's pattern."""
    sigma = scanner.antialias_sigma_mm / 2
    background, amyloid, share = _sampled_in(near, blur(uptake.brain, sigma), brain_grid(2)[1], in_brain)
    head = sample(
        blur(uptake.head[None], sigma), _enlarged_by(person.skull_gap) @ HEAD_AFFINE, in_template, padding="border"
    )
    return torch.stack([background + (1 - share) * head[0], amyloid])


def _sampled_in(box: Box, volume: Tensor, affine: Array, points: Tensor, method: Interpolation = "linear") -> Tensor:
    """With zero outside the box, which is over half of the points."""
    values = torch.zeros(len(volume), *points.shape[:3])
    values[:, *box.slices] = sample(
        volume, affine, points.movedim(-1, 0)[:, *box.slices].contiguous().movedim(0, -1), method
    )
    return values


def _enlarged_by(gap: float) -> Array:
    return affine_from(np.eye(3) / (1 - gap))


def _means(volume: Tensor, regions: Sequence[Array]) -> list[float]:
    """Each region is given by its flat indices."""
    return [float(volume.numpy().take(region).mean()) for region in regions]


def _load_for(suvr: float, background: Tensor, amyloid: Tensor, vois: Sequence[Array]) -> float:
    """How much of amyloid's pattern gives this SUVR. The scan is linear in it."""
    (target, reference), (target_gain, reference_gain) = _means(background, vois), _means(amyloid, vois)
    # Amyloid in the cerebellum puts the highest ratios out of reach.
    gain = max(target_gain - suvr * reference_gain, 0.4 * target_gain)
    return max((suvr * reference - target) / gain, _LEAST_LOAD / float(amyloid.max()))


def _kept(rng: np.random.Generator, in_template: Tensor) -> Tensor:
    """What earlier processing leaves of a scan: all, or a box as spatial normalisation does."""
    if rng.random() < 0.25:
        low, high = -rng.uniform((70, 86, 68), (90, 104, 84)), rng.uniform((70, 86, 73), (90, 104, 96))
        return ((in_template > torch.tensor(low)) & (in_template < torch.tensor(high))).all(-1)
    return torch.ones(in_template.shape[:3], dtype=torch.bool)


def _offset_in_view(rng: np.random.Generator, scanner: Scanner, brain: Tensor) -> Array:
    """Where the first simulated voxel lies in the scanner's matrix. A short scanner may clip the brain."""
    slices = brain.any(0).any(0).nonzero()
    limits = sorted((int(slices.min()), int(slices.max()) + 1 - scanner.shape[2]))
    first_slice = np.clip(rng.integers(limits[0], limits[1] + 1), 0, brain.shape[2] - scanner.shape[2])
    spare = np.subtract(scanner.shape[:2], brain.shape[:2])
    return np.append(np.rint(spare / 2 + rng.uniform(-10, 10, 2) / scanner.spacing_mm[:2]), -first_slice).astype(int)


def _in_view(volume: Tensor, offset: Array, scanner: Scanner) -> Tensor:
    """Cut or padded to the scanner's matrix."""
    after = np.subtract(scanner.shape, volume.shape) - offset
    return torch.nn.functional.pad(volume, np.stack([offset, after], 1)[::-1].ravel().tolist())


def _stored(volume: Tensor, affine: Array, flipped_axes: tuple[int, ...]) -> Image:
    """As whole numbers, with some axes running backwards, as scanners and converters write them."""
    flips = np.isin(range(3), flipped_axes)
    reverse = affine_from(np.diag(np.where(flips, -1, 1)), flips * (np.array(volume.shape) - 1))
    return Image(volume.short().flip(flipped_axes).numpy(), affine @ reverse)
