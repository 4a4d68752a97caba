"""`amyfp_train 001 unet -tr example`. Each method stands alone: keep those that you need.

It shows what can be changed, and is not known to train a better model.
"""

import math

import torch
from batchgenerators.transforms.color_transforms import GammaTransform

import amyfp
from amyfp.atlas.labels import UNKNOWN


class ExampleTrainer(amyfp.Trainer):
    def recipe(self, planned):
        # The networks have no normalisation layers, so Adam needs a low rate.
        return planned.changed(optimiser="adam", learning_rate=0.0003)

    def augmentations(self, plan):
        # Gamma changes a scan's ratios, so the regressor will not get it.
        gamma = amyfp.Augmentation(GammaTransform((0.9, 1.1), p_per_sample=0.1), keeps_ratios=False)
        return [*super().augmentations(plan), gamma]

    def loss(self, output, predicted, target, standard):
        """Add the cross-entropy of the hardest tenth of the voxels."""
        if output != "classes":
            return standard
        logits = predicted.float().movedim(-1, 1)
        each = torch.nn.functional.cross_entropy(logits, target.long(), ignore_index=UNKNOWN, reduction="none")
        return standard + 0.2 * each.topk(each.shape[1] // 10).values.mean(1)

    def optimisers(self, network, *, fine_tuning):
        rate = network.plan.recipe.learning_rate
        return [torch.optim.AdamW(network.parameters(), rate / 3 if fine_tuning else rate, weight_decay=0.01)]

    def schedule(self, recipe, progress):
        """A short warm-up, and then half a cosine."""
        return min(0.05 + progress / 0.05, (1 + math.cos(math.pi * progress)) / 2)
