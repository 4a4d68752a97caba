"""The fast convolution against torch's own, in double precision."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from amyfp.networks import winograd


@pytest.mark.parametrize("seed", range(12))
def test_winograd_gives_a_plain_convolutions_answer_and_gradients(seed):
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    batch, inputs, outputs, x, y, z = rng.integers((1, 8, 1, 8, 3, 3), (4, 13, 9, 49, 8, 8)).tolist()
    kernel = (3, *rng.choice((1, 3), 2).tolist())
    image, weight, bias, pull = (
        torch.randn(shape, generator=generator)
        for shape in ((batch, inputs, x, y, z), (outputs, inputs, *kernel), (outputs,), (batch, outputs, x, y, z))
    )
    if seed % 2:
        image = image.to(memory_format=torch.channels_last_3d)
    given = [each.requires_grad_() for each in (image, weight, bias)[: 2 + (seed % 3 > 0)]]

    fast = winograd.convolve(image, weight, bias if bias.requires_grad else None).add_(1)
    exact = functional.conv3d(*(each.double() for each in given), padding="same") + 1

    for found, wanted in zip(
        *((answer, *torch.autograd.grad((answer * pull).sum(), given)) for answer in (fast, exact)), strict=True
    ):
        assert (found - wanted).abs().max() < 2e-5 * wanted.abs().max()
