"""Running a model's U-Nets: every fold, the mirror image, and a sliding window where the plan has patches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from amyfp.atlas.labels import LabelScheme
from amyfp.core.image import Array, affine_from, block_affine, transform
from amyfp.inference.labelling import Look, Window, likeliest, mean_logits
from amyfp.inference.placement import Placement
from amyfp.inference.settings import InferenceSettings
from amyfp.inference.windows import window_starts, window_weights
from amyfp.models.folder import FoldFolder
from amyfp.models.weights import load_network
from amyfp.networks.build import AnyUNet
from amyfp.networks.devices import mixed_precision
from amyfp.networks.encoder import depth_to_space, enlarge
from amyfp.networks.heads import FIELDS, HEMISPHERE, VOIS, OutputHead, trained_heads
from amyfp.preprocessing.resampling import on_device
from amyfp.quantification.suvr import CEREBRAL_WHITE

_SURE_BACKGROUND = 0.9
_SURELY_OUTSIDE = -10.0
_LIKELIEST = 6
"""How many classes keep a probability in each voxel, so that memory does not grow with the labels."""
_FINE_SHIFTS = ((1, 1, 1), (1.5, 0.5, -0.5), (0.5, -0.5, 0.5))
"""In the plan's voxels. With the plain view, each axis is seen at four phases of a two-voxel cell."""


@dataclass(frozen=True)
class Segmentation:
    """The U-Net's answer on its own grid, which `affine` places in the scan's world."""

    affine: Array
    image: Array
    """What the network was shown."""
    labels: Array | None = None
    confidence: Array | None = None
    """The probability of the chosen class."""
    voi_logits: Array | None = None
    mask_logits: dict[str, Array] = field(default_factory=dict)
    fields: dict[str, Array] = field(default_factory=dict)
    """Each cell head's values, (channel, x, y, z) on the grid of `cell_affine`, and each scan head's, (channel,)."""
    stride: tuple[int, int, int] = (1, 1, 1)
    input_range: tuple[float, float] = (-np.inf, np.inf)
    """In the scan's own units. No brain is outside it."""

    @property
    def cell_affine(self) -> Array:
        return np.asarray(self.affine @ block_affine(self.stride))


@dataclass(frozen=True)
class LikeliestClasses:
    """On the U-Net's own grid."""

    affine: Array
    classes: Array
    """With `probabilities`, which sum to 1: (rank, x, y, z)."""
    probabilities: Array
    on_the_right: Array


class Segmenter:
    def __init__(self, folds: Sequence[FoldFolder], settings: InferenceSettings) -> None:
        networks = [load_network(fold).to(settings.device) for fold in folds]
        self.networks = [network for network in networks if isinstance(network, AnyUNet)]
        self.plan, self.outputs = self.networks[0].plan, self.networks[0].outputs
        self.folds, self.heads = tuple(folds), trained_heads(self.outputs)
        self.scheme = LabelScheme.of(folds[0].description.dataset)
        self.settings = settings
        self.mirror = settings.mirror and all(fold.description.mirrored for fold in folds)

        self.stride = self.plan.stages[0].stride
        self.field, self.patch = (
            tuple(np.floor_divide(size, self.stride).tolist()) for size in (self.plan.field_size, self.plan.patch_size)
        )
        self.starts = [np.array(start) for start in window_starts(self.field, self.patch, settings.step_size)]
        self.window_weights = window_weights(self.patch).to(settings.device)[..., None]
        self.total_weight = self.window_weights.new_zeros(*self.field, 1)
        for start in self.starts:
            self.total_weight[*map(slice, start, start + self.patch)] += self.window_weights

    @torch.inference_mode()
    def segment(self, placement: Placement, *, with_masks: bool = False, quick: bool = False) -> Segmentation:
        """A `quick` look is without the mirror image and the smooth heads."""
        fields = () if quick else self.outputs.fields
        with mixed_precision(self.settings.device, self.settings.dtype):
            looks = self._looks(placement, fields, mirror=self.mirror and not quick)
            labels, confidence, masks = self._labelling(looks, masks=with_masks)
        vois = self._blended(VOIS, looks) if self.outputs.vois else None
        return Segmentation(
            placement.affine(self.plan),
            placement.view(self.plan, self.settings.device).cpu().numpy(),
            labels,
            confidence,
            None if vois is None else depth_to_space(vois.movedim(-1, 0), self.stride).cpu().numpy(),
            masks,
            {name: self._blended(FIELDS[name], looks).movedim(-1, 0).cpu().numpy() for name in fields},
            self.stride,
            placement.input_range(self.plan),
        )

    @torch.inference_mode()
    def glance(self, placement: Placement, name: str) -> Segmentation:
        """One smooth head's answer and nothing else, without the mirror image."""
        with mixed_precision(self.settings.device, self.settings.dtype):
            looks = self._looks(placement, (name,), mirror=False)
        image, values = placement.view(self.plan, self.settings.device), self._blended(FIELDS[name], looks)
        fields = {name: values.movedim(-1, 0).cpu().numpy()}
        return Segmentation(placement.affine(self.plan), image.cpu().numpy(), fields=fields, stride=self.stride)

    def further_views(self, placement: Placement) -> list[Segmentation]:
        """For fine labels. A network errs differently as the brain moves within its cells, so a vote errs less."""
        if not (self.settings.fine_labels and self.outputs.classes) or self.plan.recipe.view == "whole_image":
            return []
        shifts = (affine_from(np.eye(3), np.multiply(shift, self.plan.spacing_mm)) for shift in _FINE_SHIFTS)
        return [self.segment(replace(placement, pose=placement.pose @ shift)) for shift in shifts]

    @torch.inference_mode()
    def likeliest_classes(self, placement: Placement) -> LikeliestClasses:
        """The networks are run again for this, so that a segmentation stays small."""
        count, device = min(_LIKELIEST, len(self.scheme.classes)), self.settings.device
        answers = torch.zeros(2 * count + 1, *self.plan.field_size, device=device)
        answers[count] = 1  # The other cells are surely background.
        with mixed_precision(device, self.settings.dtype):
            looks, heads = self._looks(placement, (), mirror=self.mirror), [self.heads["class"], HEMISPHERE]
            for cells, logits in mean_logits(looks, heads, self.field, self.settings.dtype):
                best = logits["class"].topk(count, 0)
                parts = (best.indices.float(), best.values.softmax(0), logits["hemisphere"].sigmoid())
                self._put(answers, cells, torch.cat(parts))
        classes, probabilities, right = np.split(answers.cpu().numpy(), [count, 2 * count])
        return LikeliestClasses(placement.affine(self.plan), classes.astype(np.uint8), probabilities, right[0])

    def _looks(self, placement: Placement, fields: Sequence[str], *, mirror: bool) -> list[Look]:
        device = self.settings.device
        channels = torch.cat([placement.view(self.plan, device)[None], placement.view_of_others(self.plan, device)])
        return [
            Look(network, mirrored, [self._window(network, channels, at, fields, mirrored) for at in self.starts])
            for network in self.networks
            for mirrored in ((False, True) if mirror else (False,))
        ]

    def _window(
        self, network: AnyUNet, channels: Tensor, start: Array, fields: Sequence[str], mirrored: bool
    ) -> Window:
        stop = start + self.patch
        patch = channels[None, :, *map(slice, start * self.stride, stop * self.stride)]
        centre_mm = transform(self.plan.field_affine, (start + stop) / 2 * self.stride - 0.5)
        if mirrored:
            patch, centre_mm = patch.flip(2), centre_mm * (-1, 1, 1)
        features, *deep = network(
            patch[:, 0], on_device(centre_mm.astype(np.float32), patch.device)[None], patch[:, 1:]
        )
        near = features.new_ones(1, 1, *self.patch)
        # A coarse head could miss a small label on its own, but not a whole brain.
        if deep and self.outputs.classes and CEREBRAL_WHITE in self.scheme.regions:
            doubted = network.deep_heads[0](deep[0])[..., 2:].float().softmax(-1)[..., 0] < _SURE_BACKGROUND
            near = enlarge(functional.max_pool3d(doubted[None].float(), 3, 1, 1), self.plan.stages[1].stride, near)
        smooth = {name: network.of_field(FIELDS[name], [features, *deep])[0] for name in fields}
        features, near = (each.flip(0) if mirrored else each for each in (features[0], near[0, 0] > 0.5))
        cells = tuple(map(slice, start, stop))
        return Window(cells, self.window_weights / self.total_weight[cells], features, smooth, near)

    def _blended(self, head: OutputHead, looks: Sequence[Look]) -> Tensor:
        """The values of any head but a labelling one, with the channels last."""
        windows = [(look, window) for look in looks for window in look.windows]
        if head.kind == "scan":
            return torch.stack([look.unmirrored(head, window.fields[head.name]) for look, window in windows]).mean(0)
        voxels = (self.networks[0].cell_voxels,) if head.kind == "voxel" else ()
        total = self.total_weight.new_zeros(*self.field, *voxels, len(head.channels))
        for look, window in windows:
            own = look.network.of_cells(head, window.features.float()) if voxels else window.fields[head.name]
            share = window.share[..., None] if voxels else window.share
            total[window.cells].addcmul_(look.unmirrored(head, own), share, value=1 / len(looks))
        return total

    def _labelling(self, looks: Sequence[Look], *, masks: bool) -> tuple[Array | None, Array | None, dict[str, Array]]:
        """Each voxel's label, the probability of its class, and if they are wanted the masks' logits."""
        names = self.outputs.masks if masks else ()
        heads = [head for head in self.heads.values() if head.kind == "labelling" and (names or head.name != "mask")]
        if not heads:
            return None, None, {}
        answers = self.total_weight.new_zeros(3, *self.plan.field_size)
        mask_logits = self.total_weight.new_full((len(names), *self.plan.field_size), _SURELY_OUTSIDE)
        answers[1] = 1  # The other cells are surely background.
        for cells, logits in mean_logits(looks, heads, self.field, self.settings.dtype):
            if self.outputs.classes:
                self._put(answers, cells, torch.stack([*likeliest(logits["class"]), logits["hemisphere"][0]]))
            if names:
                self._put(mask_logits, cells, logits["mask"])
        chosen, confidence, side_logits = answers.cpu().numpy()
        by_name = dict(zip(names, mask_logits.cpu().numpy(), strict=True))
        if not self.outputs.classes:
            return None, None, by_name
        return self.scheme.decode(chosen.astype(np.uint8), side_logits > 0), confidence, by_name

    def _put(self, volumes: Tensor, cells: Tensor, values: Tensor) -> None:
        """Write values (channel, voxel, cell) into volumes (channel, x, y, z)."""
        steps = cells.new_tensor(volumes.stride()[1:])
        within = (cells.new_tensor(list(np.ndindex(self.stride))) * steps).sum(1, keepdim=True)
        index = (cells * (cells.new_tensor(self.stride) * steps)).sum(1) + within
        volumes.flatten(1).scatter_(1, index.flatten().expand(len(volumes), -1), values.flatten(1))
