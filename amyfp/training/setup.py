"""From a preprocessed dataset and its plans to a run's settings, and from those to its task."""

import hashlib
import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from amyfp.atlas.labels import LabelScheme
from amyfp.core.errors import AmyfpError
from amyfp.core.heap import keep_large_blocks_off_the_heap
from amyfp.core.version import VERSION
from amyfp.datasets.preprocessed import CaseArrays, PreprocessedDataset
from amyfp.datasets.splits import split_faults
from amyfp.models.folder import FoldFolder
from amyfp.networks.build import AnyUNet, build_network
from amyfp.networks.devices import fast_dtype
from amyfp.networks.heads import CHECK_OUTPUTS
from amyfp.networks.memory import training_footprint
from amyfp.networks.published import PublishedResNet
from amyfp.schemas.fingerprint import CaseFingerprint, Fingerprint
from amyfp.schemas.model import NetworkDescription
from amyfp.schemas.plans import Budget, FoldName, NetworkName, NetworkPlan, Outputs, Plans
from amyfp.schemas.recipes import DEFAULT_TRAINER
from amyfp.schemas.tracers import PIB_LINE, Equation, with_known_tracers
from amyfp.training.processes import Processes
from amyfp.training.regression import PublishedRegressionTask, RegressionTask
from amyfp.training.segmentation import SegmentationTask
from amyfp.training.task import Task
from amyfp.training.teacher import with_kept_outputs
from amyfp.training.trainer import find_trainer

Cases = Sequence[CaseFingerprint]

_PLANNED_FOR = {
    "cpu": "These plans were made for a CPU, so this GPU gets a far shorter schedule than it could manage, and their "
    "memory estimate does not hold. For a better model, plan again with -device cuda and train with --overwrite.",
    "cuda": "These plans were made for a GPU, so this CPU may take weeks over them, and their memory estimate does not "
    "hold. Plan again with -device cpu and train with --overwrite.",
}
_DIGESTED: dict[str, Any] = {
    **dict.fromkeys(("case", "subject", "tracer", "centiloid", "group", "shape", "spacing_mm", "orientation"), True),
    **dict.fromkeys(("head_extent_mm", "label_volumes_ml", "has_vois", "labelled_extent_mm", "doubts"), True),
    "intensities": {"minimum", "maximum", "head_level", "negative_share", "missing_share"},
}
"""Stored checkpoints hold a digest of these fields, so one that the fingerprint gains later is not added."""

logger = logging.getLogger(__name__)


def fold_cases(
    dataset: PreprocessedDataset, plan: NetworkPlan, network: NetworkName, fold: FoldName
) -> tuple[Cases, Cases]:
    """The fold's training and validation cases that carry the network's target."""
    outputs = dataset.outputs

    def has_target(case: CaseFingerprint) -> bool:
        if network == "regressor":
            return case.centiloid is not None
        return case.has_vois or (case.label_volumes_ml is not None and bool(outputs.classes))

    usable = {case.case: case for case in dataset.fingerprint.cases if has_target(case)}
    target = "labels or VOIs" if network == "unet" else "a Centiloid in cases.csv"
    if not usable:
        raise AmyfpError(
            f"No case of {dataset.folder.name} has {target}, so there is nothing for the {network} to learn."
        )
    if fold == "all":
        return list(usable.values()), []
    folds = dataset.splits.folds
    if fold not in range(len(folds)):
        raise AmyfpError(f"There is no fold {fold!r}: {dataset.splits_path} has folds 0 to {len(folds) - 1}.")
    if faults := split_faults(dataset.splits, dataset.fingerprint.cases):
        raise AmyfpError(f"In {dataset.splits_path}, {'; '.join(faults)}. Mend it, or remove it and plan again.")
    training, validation = (
        [usable[name] for name in names if name in usable] for names in (folds[fold].train, folds[fold].val)
    )
    if share := plan.recipe.validation_share:
        subjects = sorted({case.subject for case in validation})
        wanted = round(share * len({case.subject for case in usable.values()}))
        spare = {subjects[index] for index in np.random.default_rng(0).permutation(len(subjects))[max(wanted, 1) :]}
        training += [case for case in validation if case.subject in spare]
        validation = [case for case in validation if case.subject not in spare]
    if not (training and validation):
        raise AmyfpError(
            f"Fold {fold} has {len(training)} training and {len(validation)} validation cases with {target}, and "
            "needs at least one of each, from different subjects. Add cases, or choose another fold."
        )
    return training, validation


def cases_digest(cases: Cases) -> str:
    """Changes with the cases' content, as far as their fingerprints show it, and not when their files are copied."""
    described = sorted(case.model_dump_json(include=_DIGESTED) for case in cases)
    return hashlib.sha256("".join(described).encode()).hexdigest()


def with_choices(plans: Plans, network: NetworkName, trainer: str, learning_rate: float | None) -> Plans:
    """The plans as a trainer changes them, and then as the user does. They may name a trainer of their own."""
    planned = plans.of(network).recipe
    name = planned.trainer if trainer == DEFAULT_TRAINER else trainer
    recipe = find_trainer(name).recipe(planned)
    recipe = recipe.changed(trainer=name, learning_rate=learning_rate or recipe.learning_rate)
    return plans.model_copy(update={network: plans.of(network).with_recipe(recipe)})


def describe_network(
    dataset: PreprocessedDataset, plans: Plans, network: NetworkName, cases: Cases, seed: int, start: FoldFolder | None
) -> NetworkDescription:
    described, outputs, taught = dataset.description, dataset.outputs if network == "unet" else None, None
    if outputs and plans.unet.recipe.faults:
        outputs = CHECK_OUTPUTS
    elif start and outputs:
        described, outputs, taught = with_kept_outputs(described, outputs, cases, start)
    tracers = sorted({case.tracer for case in cases if case.tracer})
    plan = _plan_to_fine_tune(dataset, plans, outputs, start) if start else plans.of(network)
    if outputs and plan.recipe.view == "whole_image":  # The paper's network knows nothing of its place.
        outputs = outputs.model_copy(update={"fields": ()})
    sides_allow = not (outputs and outputs.classes) or described.left_right_pairs is not None
    learns_suvr = network == "regressor" and plan.recipe.network == "residual"
    return NetworkDescription(
        network=network,
        amyfp_version=VERSION,
        dataset_name=dataset.folder.name,
        dataset=described,
        plan=plan,
        outputs=outputs,
        mirrored=sides_allow and "mirror" in plan.recipe.augmentations,
        tracers=tuple(tracers),
        scales={tracer: _scale(dataset, tracer) for tracer in tracers if learns_suvr},
        memory_budget_gb=plans.budget.memory_gb,
        training_cases=len(cases),
        training_subjects=len({case.subject for case in cases}),
        seed=seed,
        pretrained_on=start.description.dataset_name if start else None,
        taught=taught,
    )


def check_can_train(description: NetworkDescription, processes: Processes) -> None:
    """Plans know nothing of the number of processes."""
    plan = description.plan
    if plan.batch_size < processes.size:
        raise AmyfpError(
            f"A batch of {plan.batch_size} cannot be shared by {processes.size} processes. Use fewer, or raise "
            "batch_size in the plans: the memory budget holds for each process."
        )
    if processes.size > 1 and plan.recipe.network == "bottleneck_resnet":
        raise AmyfpError("The published regressor normalises over its whole batch, so it is trained by one process.")


def keep_to_budget(
    description: NetworkDescription, budget: Budget, fingerprint: Fingerprint, processes: Processes
) -> None:
    """Refuse plans that do not fit in this device's precision, and trade speed for memory where they only just do."""
    if budget.device != processes.device.type:
        if processes.leads:
            logger.warning(_PLANNED_FOR[budget.device])
        return
    here = budget.model_copy(update={"half_precision": fast_dtype(processes.device) != torch.float32})
    footprint = training_footprint(description.plan, description.outputs, here, fingerprint)
    share = math.ceil(description.plan.batch_size / processes.size)
    if budget.half_precision and not here.half_precision and footprint.gb(share) > budget.memory_gb:
        raise AmyfpError(
            f"The plans count on bfloat16, which this processor lacks, so training would take "
            f"{footprint.gb(share):.2f} GB of their {budget.memory_gb:.3g}. Plan again on this machine."
        )
    if footprint.is_tight(share, budget):
        keep_large_blocks_off_the_heap()


def make_task(description: NetworkDescription, dataset: PreprocessedDataset, arrays: CaseArrays) -> Task:
    trainer = find_trainer(description.plan.recipe.trainer)
    with torch.random.fork_rng(devices=()):
        torch.manual_seed(description.seed)
        network = build_network(description.plan, description.outputs, description.dataset.channels.others)
    if isinstance(network, AnyUNet):
        return SegmentationTask(
            network, arrays, trainer, LabelScheme.of(description.dataset), mirror=description.mirrored
        )
    targets = {
        case.case: (case.centiloid, _scale(dataset, case.tracer))
        for case in dataset.fingerprint.cases
        if case.centiloid is not None
    }
    if isinstance(network, PublishedResNet):
        centiloids = {case: centiloid for case, (centiloid, _) in targets.items()}
        return PublishedRegressionTask(network, arrays, trainer, centiloids)
    return RegressionTask(network, arrays, trainer, targets)


def _scale(dataset: PreprocessedDataset, tracer: str | None) -> Equation:
    """The regressor learns each tracer's own SUVR, which it can see, and PiB's where a tracer has no equation."""
    equations = {each.name: each.equation("suvr") for each in with_known_tracers(dataset.description.tracers)}
    return equations.get(tracer or "") or PIB_LINE


def _plan_to_fine_tune(
    dataset: PreprocessedDataset, plans: Plans, outputs: Outputs | None, start: FoldFolder
) -> NetworkPlan:
    """Weights fit only the stages and spacing that they were trained with, so those take the place of the planned."""
    planned, given = plans.unet if outputs else plans.regressor, start.description.plan
    if planned.same_network_as(given):
        if outputs in (None, dataset.outputs):
            return planned
        plan = planned  # The outputs that are kept need memory too.
    elif "whole_image" in (planned.recipe.view, given.recipe.view):
        raise AmyfpError("A published network and another share no weights. Use the same plans, or train afresh.")
    else:
        logger.info("The pretrained network differs from the planned one, so its spacing, field and stages are used.")
        plan = given.model_copy(
            update={
                "patch_size": given.patch_size if outputs else given.field_size,
                "training_steps": planned.training_steps,
                "recipe": planned.recipe,
                "reasons": {"stages": f"those of the pretrained {start.description.network}"},
            }
        )
    footprint = training_footprint(plan, outputs, plans.budget, dataset.fingerprint)
    batch_size = min(planned.batch_size, footprint.largest_batch(plans.budget.memory_gb))
    if batch_size < 1:
        raise AmyfpError(
            f"The pretrained network needs {footprint.least_budget_gb(1):g} GB, and the plans allow "
            f"{plans.budget.memory_gb:g}. Plan again with a larger -gpu_memory_target."
        )
    expected_gb = round(footprint.expected_gb(batch_size, plans.budget), 3)
    return plan.model_copy(update={"batch_size": batch_size, "estimated_memory_gb": expected_gb})
