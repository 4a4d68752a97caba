"""Run as DATASET STEPS [NNUNET_PLANS]: times amyfp's training steps, on its own network or on nnU-Net's.

The last line printed is JSON.
"""

import json
import sys
import time
from pathlib import Path

import torch
from torch import nn

from amyfp.networks.encoder import convolution
from amyfp.networks.published import PublishedUNet
from amyfp.schemas.plans import Stage
from amyfp.training.processes import Processes
from tests.support.trainers import unet_trainer


class PlainUNet(PublishedUNet):
    """nnU-Net's layers: strided and transposed convolutions, instance normalisation, and a head at every stage."""

    def __init__(self, plan, outputs):
        super().__init__(plan, outputs)
        widths = [1, *(stage.channels for stage in plan.stages)]
        self.encoder = nn.ModuleList(map(two_layers, widths, plan.stages, [stage.stride for stage in plan.stages]))
        self.decoder = nn.ModuleList(two_layers(2 * stage.channels, stage, (1, 1, 1)) for stage in plan.stages[:-1])
        self.deep_heads = nn.ModuleList(
            nn.Linear(width, len(self.heads["class"].channels) + 2) for width in widths[2:-1]
        )
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, image, _centre_mm, _others):
        skips = [image[:, None]]
        for layers in self.encoder:
            skips.append(layers(skips[-1]))
        features, decoded = skips.pop(), []
        for enlarger, layers in reversed(list(zip(self.enlargers, self.decoder, strict=True))):
            features = layers(torch.cat([enlarger(features), skips.pop()], 1))
            decoded.insert(0, features.movedim(1, -1))
        return decoded


def two_layers(inputs, stage, stride):
    layers = nn.Sequential()
    for width, step in ((inputs, stride), (stage.channels, (1, 1, 1))):
        normalised = nn.GroupNorm(stage.channels, stage.channels)  # a group for each channel: instance normalisation
        layers.extend([convolution(width, stage.channels, stage.kernel, step), normalised, nn.LeakyReLU(inplace=True)])
    return layers


def as_nnunet_plans(path):
    """Its axes run the other way."""
    plan = json.loads(path.read_text())["configurations"]["3d_fullres"]
    design, patch = plan["architecture"]["arch_kwargs"], tuple(plan["patch_size"][::-1])
    stages = zip(design["features_per_stage"], design["kernel_sizes"], design["strides"], strict=True)
    return {
        "build": PlainUNet,
        "spacing_mm": tuple(plan["spacing"][::-1]),
        "field_size": patch,
        "patch_size": patch,
        "batch_size": plan["batch_size"],
        "stages": tuple(Stage(channels=c, kernel=k[::-1], stride=s[::-1], blocks=2) for c, k, s in stages),
    }


def main(dataset, steps, nnunet_plans=None):
    changes = as_nnunet_plans(Path(nnunet_plans)) if nnunet_plans else {}
    trainer, waited_s = unet_trainer(dataset, Processes(torch.device("cpu")), **changes), 0
    with trainer.at_work() as coming:
        trainer.step(next(coming))
        began = time.perf_counter()
        for _ in range(int(steps)):
            asked = time.perf_counter()
            batch = next(coming)
            waited_s += time.perf_counter() - asked
            trainer.step(batch)
        seconds = time.perf_counter() - began
    weights = sum(weight.numel() for weight in trainer.task.parameters())
    print(json.dumps({"step_s": seconds / int(steps), "waiting": waited_s / seconds, "weights": weights}))


if __name__ == "__main__":
    main(*sys.argv[1:])
