"""Letting a pretrained U-Net read a dataset's cases, for the targets that fine-tuning would otherwise lack."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from safetensors.numpy import save

from amyfp.atlas.labels import LabelScheme
from amyfp.core.errors import AmyfpError
from amyfp.core.image import Array
from amyfp.core.progress import track
from amyfp.datasets.preprocessed import CaseArrays
from amyfp.inference.inspector import Inspector
from amyfp.inference.measuring import Measurement, measure, part_over
from amyfp.inference.placement import Placement
from amyfp.inference.segmenter import Segmentation
from amyfp.inference.settings import choose_settings, scans_at_a_time
from amyfp.io.atomic import atomic_folder, write_bytes
from amyfp.io.json_files import write_json
from amyfp.models.folder import FoldFolder, Model, digest_of
from amyfp.models.reference import ReferenceModel
from amyfp.networks.devices import explaining_gpu_faults, map_on_shared_cores
from amyfp.preprocessing.resampling import resample
from amyfp.quality.anatomy import judge_anatomy
from amyfp.quality.limits import Limits, derive_limits
from amyfp.schemas.dataset import Labeller
from amyfp.schemas.metric import KINDS, Kind
from amyfp.schemas.model import NetworkDescription, Taught, Validation
from amyfp.schemas.tracers import kind_of, with_known_tracers
from amyfp.training.processes import Processes
from amyfp.training.teacher import TaughtArrays

logger = logging.getLogger(__name__)


def teacher_in(run: FoldFolder, taught: Taught) -> FoldFolder:
    """A run keeps a copy of its teacher, so that it can go on and be validated again once the original has changed."""
    return FoldFolder(run.path / f"teacher_{taught.teacher_digest}")


def keep_teacher(teacher: FoldFolder, run: FoldFolder, taught: Taught) -> None:
    with atomic_folder(teacher_in(run, taught).path) as partial:
        for path in teacher.deciding_paths:
            shutil.copyfile(path, partial / path.name)


def with_taught_targets(
    arrays: CaseArrays, cases: Sequence[str], run: FoldFolder, description: NetworkDescription, processes: Processes
) -> CaseArrays:
    if not (taught := description.taught):
        return arrays
    own_masks = len(description.dataset.mask_names) - len(taught.masks)
    completed = TaughtArrays(**vars(arrays), taught=taught, own_masks=own_masks)
    if processes.leads and (missing := [case for case in cases if not completed.taught_path(case).is_file()]):
        if not (teacher := teacher_in(run, taught)).finished:
            raise AmyfpError(f"{teacher.path} is missing. Put it back, or train again with --overwrite.")
        logger.info("The pretrained model labels %d cases, for the outputs that have no target here.", len(missing))
        _write(teacher, arrays, completed, missing, description.dataset.channels.others, processes.device)
    processes.wait()
    return completed


def settle_teacher(run: FoldFolder, finished: FoldFolder, validation: Validation) -> None:
    """Move the teacher into the finished run. Its error is known only for scans like those that it learnt from."""
    description = finished.description
    if not (description.taught and (teacher := teacher_in(run, description.taught)).finished):
        return
    if finished != run:
        keep_teacher(teacher, finished, description.taught)
    limits = {kind: _limits_of(teacher, kind) for kind in KINDS}
    tracers = with_known_tracers(description.dataset.tracers)
    unusual = [
        case.evidence is None or bool(judge_anatomy(case.evidence, limits[kind_of(case.tracer, tracers)]))
        for case in validation.cases
    ]
    if limits["amyloid"].trained_on_brains and 2 * sum(unusual) > len(unusual):
        logger.warning(
            "The pretrained model doubts most of these scans, so nothing shows that its targets are right, "
            "and Centiloids will be marked for review. Give the dataset VOIs of its own: see amyfp_convert's "
            "--standard_vois and --from_pib."
        )
        labellers = description.dataset.model_labelled
        unknown = {target: Labeller(model=labellers[target].model) for target in description.taught.targets}
        dataset = description.dataset.model_copy(update={"model_labelled": labellers | unknown})
        write_json(finished.description_path, description.model_copy(update={"dataset": dataset}))


@explaining_gpu_faults("Add -device cpu.")
def _write(
    teacher: FoldFolder,
    arrays: CaseArrays,
    completed: TaughtArrays,
    cases: Sequence[str],
    channels: Sequence[str],
    device: torch.device,
) -> None:
    """Every case is read, doubtful or not: the aim is that the network still says there what it said before."""
    settings = choose_settings(str(device))
    inspector = Inspector(reference := ReferenceModel(), _limits_of(teacher), settings)
    is_builtin = digest_of(teacher.deciding_paths) == digest_of(reference.unet.deciding_paths)
    segmenter = inspector.segmenter_of([reference.unet if is_builtin else teacher])
    read_channels = [channels.index(name) for name in teacher.description.dataset.channels.others]

    def write_case(case: str) -> None:
        prepared = arrays.load(case)
        inspection = inspector.inspect(prepared.in_float32)
        placement = replace(inspection.placement, others=tuple(prepared.others[index] for index in read_channels))
        found = inspector.segment(segmenter, replace(inspection, placement=placement))
        targets = _targets(placement, found, segmenter.scheme, completed.taught)
        write_bytes(completed.taught_path(case), save({name: np.ascontiguousarray(v) for name, v in targets.items()}))

    written = map_on_shared_cores(write_case, cases, scans_at_a_time([teacher], settings))
    for _ in track(written, "Labelling", len(cases)):
        pass


def _limits_of(teacher: FoldFolder, kind: Kind = "amyloid") -> Limits:
    return derive_limits(Model(teacher.path, (teacher,), ()), ReferenceModel(), kind)


def _targets(placement: Placement, found: Segmentation, scheme: LabelScheme, taught: Taught) -> dict[str, Array]:
    scan, targets = placement.scan, {}
    measured = measure(placement, found, scheme) if taught.labels or taught.vois else Measurement()
    if taught.labels and measured.labels:
        targets["labels"] = measured.labels.data
    if taught.vois and measured.vois:
        targets["vois"] = measured.vois.data
    if taught.masks:
        targets["masks"] = np.zeros(scan.shape, np.int16)
        for bit, logits in enumerate(found.mask_logits[name] for name in taught.masks):
            box, part = part_over(scan, logits > 0, found.affine)
            own = resample(torch.from_numpy(logits)[None], found.affine, part.shape, part.affine, padding="border")
            targets["masks"][box] |= (own[0].numpy() > 0).astype(np.int16) << bit
    return targets
