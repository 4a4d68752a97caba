"""What the training loop needs of a network's job."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from amyfp.core.errors import AmyfpError
from amyfp.datasets.preprocessed import CaseArrays, PreparedCase
from amyfp.networks.build import Network
from amyfp.networks.heads import HeadedNetwork
from amyfp.preprocessing.head import head_level, overview
from amyfp.schemas.recipes import LEVEL_PERCENTILES
from amyfp.training.trainer import Trainer
from amyfp.training.transforms import transformed

Sample = dict[str, Tensor]


class Task(nn.Module, ABC):
    """A network with its samples and its loss."""

    network: Network

    def __init__(self, network: Network, arrays: CaseArrays, trainer: Trainer, *, needs_ratios: bool) -> None:
        """`needs_ratios` is for a target that cannot be measured again on a changed scan."""
        super().__init__()
        self.network, self.arrays, self.trainer = network, arrays, trainer
        self.augmentations = [
            each for each in trainer.augmentations(network.plan) if each.keeps_ratios or not needs_ratios
        ]

    def load(self, case: str, rng: np.random.Generator, *, augment: bool) -> PreparedCase:
        prepared, percentile = self.arrays.load(case), self.network.plan.recipe.level_percentile
        if percentile != LEVEL_PERCENTILES[0]:  # Cases are stored over the usual level.
            head = prepared.in_float32
            level = np.float32(head_level(overview(head), np.zeros(3), percentile))
            prepared = replace(prepared, head=head.with_data(head.data / level))
        if not (augment and self.augmentations):
            return prepared
        changed = transformed(rng, prepared, self.augmentations)
        learns_places = isinstance(self.network, HeadedNetwork) and "mni" in self.network.heads
        if learns_places and prepared.to_frame and not changed.to_frame:
            raise AmyfpError(
                f"A transform of this trainer moves or crops the labels of {case}, and its MNI coordinates cannot "
                "follow. Leave that transform out, since amyfp poses each case itself, or remove the dataset's mniTr."
            )
        return changed

    @abstractmethod
    def sample(self, case: str, rng: np.random.Generator, *, augment: bool) -> Sample:
        """One item of a batch, on the CPU."""

    @abstractmethod
    def forward(self, batch: Sample) -> dict[str, Tensor]:
        """`loss` and any figures worth watching, each with a value for each item; NaN where a figure does not apply."""
