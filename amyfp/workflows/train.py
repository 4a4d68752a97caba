"""`amyfp_train` as a function."""

import logging
import math
import time
from dataclasses import replace
from pathlib import Path

import torch

from amyfp.core.counting import scans_of_people
from amyfp.core.errors import AmyfpError
from amyfp.core.heap import share_one_heap
from amyfp.datasets.locations import find_dataset, model_name, root_folder
from amyfp.datasets.preprocessed import CaseArrays, PreprocessedDataset
from amyfp.evaluation.trained_subjects import trained_in
from amyfp.inference.fold_all import borrow_validation
from amyfp.inference.settings import choose_settings
from amyfp.inference.validation import validate
from amyfp.io.atomic import atomic_folder
from amyfp.io.json_files import read_json, write_json
from amyfp.models.folder import FoldFolder, open_model
from amyfp.models.reference import ReferenceModel
from amyfp.models.summary import describe_validation
from amyfp.models.weights import load_network, transfer_weights, write_weights
from amyfp.networks.arithmetic import true_float32
from amyfp.networks.devices import explaining_gpu_faults, find_device
from amyfp.schemas.model import TrainedSubjects, TrainingLog, Validation
from amyfp.schemas.plans import DEFAULT_PLANS, NETWORK_NAMES, FoldName, NetworkName, NetworkPlan, Plans
from amyfp.schemas.recipes import DEFAULT_TRAINER
from amyfp.training.curves import draw_learning_curves
from amyfp.training.loop import TrainingLoop
from amyfp.training.processes import Processes, join_processes
from amyfp.training.setup import (
    Cases,
    cases_digest,
    check_can_train,
    describe_network,
    fold_cases,
    keep_to_budget,
    make_task,
    with_choices,
)
from amyfp.training.state import RunSettings, TrainingState, read_settings
from amyfp.training.text_log import write_text_log
from amyfp.workflows.refreshing import current_arrays, with_current_fingerprint
from amyfp.workflows.teaching import keep_teacher, settle_teacher, with_taught_targets

_FIRST_CURVES_S = 30

logger = logging.getLogger(__name__)


@true_float32()
def train(
    dataset: int | str,
    network: NetworkName,
    fold: FoldName = 0,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    pretrained: Path | str | None = None,
    patience: int | None = None,
    learning_rate: float | None = None,
    plans_name: str = DEFAULT_PLANS,
    trainer: str = DEFAULT_TRAINER,
    seed: int = 0,
    device: str | None = None,
) -> FoldFolder:
    """Train one network on one fold, validate it, and return its folder in `amyfp_results`.

    The schedule is `minutes` long, or else `steps`, or else as long as the plans say. `resume` goes on from the last
    checkpoint, with the settings that the run began with. `pretrained` is a model folder, or "builtin". The fold "all"
    trains on every case. `trainer` is the name of an installed plug-in.

    >>> fold = train(1, "unet", 0, minutes=30, pretrained="builtin")  # doctest: +SKIP
    >>> errors_cl = [case.centiloid_error for case in fold.validation.cases]  # doctest: +SKIP
    """
    started = time.monotonic()
    share_one_heap()
    if network not in NETWORK_NAMES:
        raise AmyfpError(f"The network is unet or regressor, not {network!r}.")
    if learning_rate is not None and not 0 < learning_rate < math.inf:
        raise AmyfpError(f"The learning rate must be above 0, not {learning_rate}.")
    if resume and overwrite:
        raise AmyfpError("A run is either resumed (--c) or started again (--overwrite), not both.")
    preprocessed = PreprocessedDataset(find_dataset("amyfp_preprocessed", dataset))
    folder = FoldFolder.of(_model_folder(preprocessed, plans_name, trainer), network, fold)
    resuming = resume and folder.checkpoint_path.exists()
    if resume and folder.finished and not resuming:
        logger.info("This run has finished already.")
        return folder
    if resume and not resuming:
        logger.warning("%s holds no checkpoint, so training starts afresh, with this command's options.", folder.path)
    if not (resume or overwrite):
        _refuse_to_overwrite(folder)

    with join_processes(find_device(device)) as processes:
        if not processes.agrees(float(resuming)):
            raise AmyfpError(f"Only some processes see {folder.checkpoint_path}. Keep amyfp_results on a shared disk.")
        plans = read_json(preprocessed.plans_path(plans_name), Plans)
        preprocessing_began = time.monotonic()
        preprocessed = with_current_fingerprint(preprocessed, processes)
        start = _pretrained_fold(pretrained, network, fold) if pretrained and not resuming else None
        if resuming:
            settings = _resumed_settings(folder, preprocessed)
        else:
            plans = with_choices(plans, network, trainer, learning_rate)
            training, validation = fold_cases(preprocessed, plans.of(network), network, fold)
            description = describe_network(preprocessed, plans, network, training, seed, start)
            if start and processes.leads:
                _warn_of_shared_subjects(start, validation)
                if description.taught:
                    keep_teacher(start, folder, description.taught)
            settings = RunSettings(
                description=description,
                training_cases=tuple(case.case for case in training),
                validation_cases=tuple(case.case for case in validation),
                cases_digest=cases_digest([*training, *validation]),
                steps=steps or description.plan.training_steps,
                seconds=minutes and 60 * minutes,
                patience=patience or description.plan.recipe.patience,
            )
        arrays = current_arrays(preprocessed, plans_name, plans, settings.description, processes)
        cases = (*settings.training_cases, *settings.validation_cases)
        arrays = with_taught_targets(arrays, cases, folder, settings.description, processes)
        started += time.monotonic() - preprocessing_began
        check_can_train(settings.description, processes)
        keep_to_budget(settings.description, plans.budget, preprocessed.fingerprint, processes)
        with explaining_gpu_faults(_to_save_memory(settings.description.plan)):
            state = _fit(
                folder, settings, preprocessed, arrays, processes, start=start, resuming=resuming, started=started
            )
        if processes.leads:
            with explaining_gpu_faults("Training has ended. Add --c -device cpu to validate and store it."):
                _finish(folder, state, preprocessed, arrays, processes.device)
        processes.wait()  # Once one node has left, torchrun gives the others only five minutes.
    return FoldFolder(folder.path)


def _model_folder(preprocessed: PreprocessedDataset, plans_name: str, trainer: str) -> Path:
    return root_folder("amyfp_results") / preprocessed.folder.name / model_name(plans_name, trainer)


def _refuse_to_overwrite(folder: FoldFolder) -> None:
    if folder.finished:
        raise AmyfpError(f"{folder.path} holds a finished run. Add --overwrite to replace it, or choose another fold.")
    if folder.checkpoint_path.exists():
        raise AmyfpError(f"{folder.path} holds an unfinished run. Add --c to go on, or --overwrite to start again.")


def _to_save_memory(plan: NetworkPlan) -> str:
    if plan.recipe.view == "whole_image":
        return "A published network has one size: lower batch_size in the plans, or use a larger GPU, with --overwrite."
    smaller_gb = 0.75 * plan.estimated_memory_gb
    return f"Plan again with -gpu_memory_target {smaller_gb:.1f} and your other options, and train with --overwrite."


def _resumed_settings(folder: FoldFolder, preprocessed: PreprocessedDataset) -> RunSettings:
    settings = read_settings(folder.checkpoint_path)
    names = {*settings.training_cases, *settings.validation_cases}
    if settings.cases_digest != cases_digest([case for case in preprocessed.fingerprint.cases if case.case in names]):
        raise AmyfpError("This run's cases have changed since it began, so it cannot go on. Use --overwrite.")
    return settings


def _pretrained_fold(location: Path | str, network: NetworkName, fold: FoldName) -> FoldFolder:
    """The model's network of the same kind, or else its other one, whose encoder is then used.

    The same fold is preferred: within one dataset, any other was trained on this fold's validation cases.
    """
    model = open_model(location)
    folds = model.regressor if network == "regressor" and model.regressor else model.unet or model.regressor
    same = replace(folds[0], path=folds[0].path.with_name(f"fold_{fold}"))
    return same if same.finished else folds[0]


def _warn_of_shared_subjects(start: FoldFolder, validation: Cases) -> None:
    if shared := {case.subject for case in validation if trained_in([start]).includes(case.subject)}:
        logger.warning(
            "%s was trained on %d subjects with the names of this fold's validation subjects. If they are the same "
            "people, the validation will flatter the model and its intervals will be too narrow.",
            start.path,
            len(shared),
        )


def _fit(
    folder: FoldFolder,
    settings: RunSettings,
    preprocessed: PreprocessedDataset,
    arrays: CaseArrays,
    processes: Processes,
    *,
    start: FoldFolder | None,
    resuming: bool,
    started: float,
) -> TrainingState:
    description = settings.description
    task = make_task(description, preprocessed, arrays)
    if start:
        transfer_weights(load_network(start), task.network)
    task.to(processes.device)
    optimisers = task.trainer.optimisers(task.network, fine_tuning=bool(description.pretrained_on))
    log = TrainingLog(held_out=bool(settings.validation_cases))
    state = TrainingState(settings, task.network, optimisers, log, best_weights={})
    if resuming:
        state.restore(folder.checkpoint_path)
    if processes.leads:
        logger.info(
            "%s the %s on %s, on %s.",
            f"From step {state.log.steps}, going on with" if resuming else "Training",
            description.network,
            scans_of_people(description.training_cases, description.training_subjects),
            processes.device if processes.size == 1 else f"{processes.size} processes",
        )

    def save() -> None:
        state.save(folder.checkpoint_path)
        if folder.finished:  # An earlier run stays whole until this one replaces it.
            return
        write_text_log(folder.text_log_path, state.log, description)
        if state.log.checks and state.log.seconds > _FIRST_CURVES_S:
            draw_learning_curves(folder.curves_path, state.log, description)

    TrainingLoop(task, state, processes, save).run(started)
    return state


def _finish(
    folder: FoldFolder,
    state: TrainingState,
    preprocessed: PreprocessedDataset,
    arrays: CaseArrays,
    device: torch.device,
) -> None:
    """Put the best weights and their validation in place of the checkpoint, and of any earlier run."""
    cases = [case for case in preprocessed.fingerprint.cases if case.case in state.settings.validation_cases]
    subjects = {case.subject for case in preprocessed.fingerprint.cases if case.case in state.settings.training_cases}
    with atomic_folder(folder.path) as partial:
        finished = FoldFolder(partial)
        write_weights(finished.weights_path, state.best_weights)
        write_json(finished.description_path, state.settings.description)
        write_json(finished.subjects_path, TrainedSubjects(subjects=tuple(sorted(subjects))))
        write_json(finished.log_path, state.log)
        draw_learning_curves(finished.curves_path, state.log, state.settings.description)
        state.release()
        if folder.is_fold_all:
            validation = borrow_validation(finished)
        else:
            settings = choose_settings(str(device))
            validation = validate(finished, cases, arrays, ReferenceModel(), settings, correct_bias=True)
        write_json(finished.validation_path, validation)
        settle_teacher(folder, finished, validation)
        write_text_log(finished.text_log_path, state.log, finished.description, [*describe_validation(finished)])


@explaining_gpu_faults("Add -device cpu.")
@true_float32()
def validate_again(
    dataset: int | str,
    network: NetworkName,
    fold: FoldName = 0,
    *,
    plans_name: str = DEFAULT_PLANS,
    trainer: str = DEFAULT_TRAINER,
    device: str | None = None,
) -> FoldFolder:
    """Read a finished fold's validation cases again, as after an upgrade of the built-in model that judges them.

    Fold all takes the results of the numbered folds that have finished by now.

    >>> validate_again(1, "unet", "all").validation.borrowed_from  # doctest: +SKIP
    ('fold_0', 'fold_1')
    """
    share_one_heap()
    preprocessed = PreprocessedDataset(find_dataset("amyfp_preprocessed", dataset))
    (folder,) = open_model(_model_folder(preprocessed, plans_name, trainer) / network, [fold]).folds
    shift = folder.validation.reference_shift
    if folder.is_fold_all:
        validation = borrow_validation(folder, shift)
    else:
        validation = _read_again(folder, preprocessed, plans_name, device).model_copy(update={"reference_shift": shift})
    write_json(folder.validation_path, validation)
    settle_teacher(folder, folder, validation)
    return FoldFolder(folder.path)


def _read_again(
    folder: FoldFolder, preprocessed: PreprocessedDataset, plans_name: str, device: str | None
) -> Validation:
    settings, plans = choose_settings(device), read_json(preprocessed.plans_path(plans_name), Plans)
    processes = Processes(settings.device)
    preprocessed = with_current_fingerprint(preprocessed, processes)
    arrays = current_arrays(preprocessed, plans_name, plans, folder.description, processes)
    names = {case.case for case in folder.validation.cases}
    if not (cases := [case for case in preprocessed.fingerprint.cases if case.case in names]):
        raise AmyfpError(f"None of the validation cases of {folder.path} is in the dataset any more.")
    arrays = with_taught_targets(arrays, [case.case for case in cases], folder, folder.description, processes)
    return validate(folder, cases, arrays, ReferenceModel(), settings)
