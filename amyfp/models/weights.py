"""A network's weights on disk: safetensors, in float16, which halves their size."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from amyfp.core.errors import AmyfpError
from amyfp.io.atomic import write_bytes
from amyfp.models.folder import FoldFolder
from amyfp.networks.build import Network, build_network
from amyfp.networks.heads import HeadedNetwork


class _SkipInitialisation(TorchFunctionMode):
    """For weights that are about to be replaced. The meta device would too, but takes a second to import."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if func in (Tensor.normal_, nn.init.kaiming_uniform_) else func(*args, **(kwargs or {}))


def write_weights(path: Path, weights: Mapping[str, Tensor]) -> None:
    halved = {name: value.half() if value.is_floating_point() else value for name, value in weights.items()}
    write_bytes(path, save({name: value.contiguous() for name, value in halved.items()}))


def load_network(fold: FoldFolder) -> Network:
    plan = fold.description.plan
    try:
        weights = load_file(fold.weights_path)
        # Checked before the network is built, since a description can ask for one of any size.
        planned = sum(stage.blocks * stage.channels**2 * math.prod(stage.kernel) for stage in plan.stages)
        if planned > 2 * sum(value.numel() for value in weights.values()):
            raise RuntimeError("too few weights")
        with _SkipInitialisation():
            network = build_network(plan, fold.description.outputs, fold.description.dataset.channels.others)
        network.load_state_dict(weights)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise AmyfpError(f"{fold.weights_path} is missing, damaged or not this network's. Copy it again.") from error
    return network.eval()


@torch.no_grad()
def transfer_weights(source: Network, target: Network) -> None:
    """Start `target` from a network with the same stages. Of the outputs, those that both have are kept, by name."""
    given, wanted = source.state_dict(), target.state_dict()
    old, new = _row_names(source), _row_names(target)
    for name in wanted:
        if name.startswith("encoder.other_entries."):  # A channel that the source lacks starts without effect.
            wanted[name].zero_()
    for name in given.keys() & wanted.keys():
        if (part := name.split(".")[0]) in new:
            rows, given_rows = (
                weights[name].unflatten(0, (-1, len(names[part]))) for weights, names in ((wanted, new), (given, old))
            )
            for index, label in enumerate(new[part]):
                if label in old[part]:
                    rows[:, index] = given_rows[:, old[part].index(label)]
        else:
            wanted[name].copy_(given[name])


def _row_names(network: Network) -> dict[str, tuple[str, ...]]:
    """For the layers whose rows depend on the dataset. A head's rows repeat for each voxel of a cell."""
    if not isinstance(network, HeadedNetwork):
        return {}
    names = {f"{head.name}_head": head.channels for head in network.heads.values() if head.kind == "labelling"}
    return names | {"deep_heads": ("target VOI", "reference VOI", *names["class_head"])}
