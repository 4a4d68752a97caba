"""`amyfp_plan_and_preprocess` as a function."""

import logging
import re
from collections.abc import Callable
from importlib.metadata import entry_points

import numpy as np
import torch

from amyfp.core.errors import AmyfpError
from amyfp.core.parallel import default_workers
from amyfp.datasets.locations import find_dataset
from amyfp.datasets.raw import open_dataset
from amyfp.io.atomic import write_bytes
from amyfp.io.json_files import write_json
from amyfp.networks.devices import fast_dtype, find_device, memory_bytes
from amyfp.schemas.fingerprint import Fingerprint
from amyfp.schemas.plans import DEFAULT_PLANS, GB, NETWORK_NAMES, Budget, NetworkPlan, PlanRequest, Plans
from amyfp.workflows.refreshing import refresh_arrays, refresh_fingerprint

Planner = Callable[[Fingerprint, PlanRequest], Plans]

_USABLE_SHARE = {"cpu": 0.5, "cuda": 0.85}
_RESERVED_NAMES = ("dataset", "dataset_fingerprint", "splits_final")

logger = logging.getLogger(__name__)


def plan_and_preprocess(
    dataset: int | str,
    *,
    memory_gb: float | None = None,
    planner: str = "default",
    device: str | None = None,
    spacing_mm: tuple[float, float, float] | None = None,
    field_mm: tuple[float, float, float] | None = None,
    learning_rate: float | None = None,
    plans_name: str = DEFAULT_PLANS,
    verify: bool = False,
    workers: int | None = None,
) -> Plans:
    """Verify, fingerprint, plan and preprocess a dataset of `amyfp_raw`. Work that is still up to date is kept.

    `verify` reads every file again even if none has changed. `spacing_mm`, `field_mm` and `learning_rate` take the
    place of the planner's choices, for both networks.

    >>> plans = plan_and_preprocess(1, memory_gb=8, field_mm=(180, 220, 180), plans_name="wide")  # doctest: +SKIP
    >>> print(plans.unet.field_size, plans.unet.reasons["field_size"])  # doctest: +SKIP
    """
    if not re.fullmatch(r"\w[\w.-]*", plans_name) or plans_name in _RESERVED_NAMES:
        raise AmyfpError(f"{plans_name!r} cannot name plans. Use letters and digits, such as {DEFAULT_PLANS}.")
    for name, values in (("spacing_mm", spacing_mm), ("field_mm", field_mm), ("learning_rate", learning_rate)):
        if values is not None and not np.all(np.isfinite(values) & np.greater(values, 0)):
            raise AmyfpError(f"{name} must be above 0, not {values}.")
    make_plans, budget = _find_planner(planner), _budget(device, memory_gb)
    workers = workers or default_workers()
    raw = open_dataset(find_dataset("amyfp_raw", dataset))
    preprocessed = refresh_fingerprint(raw, workers, force=verify)

    request = PlanRequest(budget=budget, outputs=preprocessed.outputs, spacing_mm=spacing_mm, field_mm=field_mm)
    plans = make_plans(preprocessed.fingerprint, request)
    if learning_rate:
        plans = plans.model_copy(update={name: _at_rate(plans.of(name), learning_rate) for name in NETWORK_NAMES})
    path = preprocessed.plans_path(plans_name)
    earlier = path.read_bytes() if path.exists() else None
    write_json(path, plans)
    if earlier not in (None, path.read_bytes()):
        write_bytes(path.with_suffix(".previous.json"), earlier or b"")
        logger.info("The plans have changed. The earlier ones are kept as %s.previous.json.", plans_name)
    refresh_arrays(preprocessed, plans_name, plans, workers)
    return plans


def _at_rate(plan: NetworkPlan, learning_rate: float) -> NetworkPlan:
    reasons = plan.reasons | {"learning_rate": "as asked for"}
    return plan.model_copy(update={"recipe": plan.recipe.changed(learning_rate=learning_rate), "reasons": reasons})


def _find_planner(name: str) -> Planner:
    planners = entry_points(group="amyfp.planners")
    if name not in planners.names:
        raise AmyfpError(f"There is no planner named {name!r}. Installed: {', '.join(sorted(planners.names))}.")
    planner: Planner = planners[name].load()
    return planner


def _budget(device_name: str | None, memory_gb: float | None) -> Budget:
    if memory_gb is not None and device_name == "cuda":  # The GPU may be on another machine.
        return Budget(device="cuda", memory_gb=memory_gb, chosen_by_user=True, half_precision=True)
    device = find_device(device_name)
    if memory_gb is not None and device_name is None and device.type == "cpu":
        logger.warning("There is no GPU here, so the plans are for a CPU. For a GPU elsewhere, add -device cuda.")
    return Budget(
        device="cuda" if device.type == "cuda" else "cpu",
        memory_gb=memory_gb or round(memory_bytes(device) / GB * _USABLE_SHARE[device.type], 1),
        chosen_by_user=memory_gb is not None,
        half_precision=fast_dtype(device) != torch.float32,
    )
