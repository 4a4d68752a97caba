"""The optimisers and their schedule.

The convolutions take Muon's steps (Jordan et al. 2024): momentum, made orthogonal, so that rare directions are learnt
as fast as common ones. That matters where there is time for only a few thousand steps. All else takes AdamW's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from amyfp.networks.arithmetic import true_float32
from amyfp.networks.build import Network
from amyfp.networks.regressor import Regressor

_ADAM_SHARE = 0.5
"""Of the recipe's learning rate, which is Muon's."""
_FINE_TUNING_SHARE = 0.3
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.03
_WARM_UP, _FULL_RATE_UNTIL = 0.02, 0.25
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], rate: float) -> None:
        super().__init__(weights, {"lr": rate})

    @torch.no_grad()
    @true_float32()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[len(weight)].append(weight)
            for weights in alike.values():
                directions = _orthogonalised([self._look_ahead(weight) for weight in weights])
                for weight, direction in zip(weights, directions, strict=True):
                    weight.mul_(1 - group["lr"] * _WEIGHT_DECAY)
                    weight.movedim(1, -1).sub_(direction.view_as(weight.movedim(1, -1)), alpha=group["lr"])

    def _look_ahead(self, weight: Any) -> Tensor:
        # Channels last, as the weights lie in memory, so that no step copies them.
        gradient: Tensor = weight.grad.movedim(1, -1).flatten(1)
        if not (state := self.state[weight]):
            state["momentum"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def make_optimisers(network: Network, *, fine_tuning: bool) -> list[torch.optim.Optimizer]:
    rate = network.plan.recipe.learning_rate
    if network.plan.recipe.optimiser == "adam":
        return [torch.optim.Adam(network.parameters(), rate)]
    rate_share = _FINE_TUNING_SHARE if fine_tuning else 1
    # A regressor mostly starts from a U-Net, and then has its heads to learn afresh.
    heads_share = 1 if isinstance(network, Regressor) else rate_share
    convolutions = [weight for weight in network.parameters() if weight.ndim == 5]
    others = [weight for weight in network.parameters() if weight.ndim != 5]
    return [
        Muon(convolutions, rate * rate_share),
        torch.optim.AdamW(others, rate * _ADAM_SHARE * heads_share, betas=(0.9, 0.98), weight_decay=0),
    ]


def warm_up_and_decay(progress: float) -> float:
    """Warm up, hold, and fall to zero as `progress` goes from 0 to 1."""
    return min(0.05 + progress / _WARM_UP, 1, max(1 - progress, 0) / (1 - _FULL_RATE_UNTIL))


def set_rates(optimisers: Iterable[torch.optim.Optimizer], share: float) -> None:
    """To this share of the rate that each group of weights began with."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * share


def _orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Matrices with equally many rows, with every singular value brought near 1 by Newton-Schulz iteration.

    Each round multiplies a matrix by a polynomial of its Gram matrix. That is much smaller, so the rounds run on it
    alone. It squares the matrix's condition number, and so needs all the bits of float32.
    """
    a, b, c = _NEWTON_SCHULZ
    gram = torch.stack([matrix @ matrix.T for matrix in matrices])
    square_norm = gram.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-24
    identity = torch.eye(gram.shape[1], device=gram.device)
    gram, product = gram / square_norm, identity / square_norm.sqrt()
    for _ in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        gram, product = factor @ gram @ factor, factor @ product
    return [own @ matrix for own, matrix in zip(product, matrices, strict=True)]
