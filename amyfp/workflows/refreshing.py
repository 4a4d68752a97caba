"""Keeping a preprocessed dataset in step with its raw folder and its plans."""

import logging
import shutil

from amyfp.core.errors import AmyfpError
from amyfp.core.parallel import default_workers
from amyfp.datasets.fingerprint import take_fingerprint
from amyfp.datasets.locations import find_dataset, root_folder
from amyfp.datasets.preprocessed import CaseArrays, PreprocessedDataset
from amyfp.datasets.raw import RawDataset, open_dataset
from amyfp.datasets.splits import is_dealt, make_splits, split_faults
from amyfp.io.json_files import write_json
from amyfp.schemas.dataset import DatasetDescription
from amyfp.schemas.model import NetworkDescription
from amyfp.schemas.plans import NETWORK_NAMES, Plans
from amyfp.training.processes import Processes

logger = logging.getLogger(__name__)


def refresh_fingerprint(raw: RawDataset, workers: int, *, force: bool = False) -> PreprocessedDataset:
    """Bring the fingerprint and the folds up to date with the raw dataset."""
    stored = PreprocessedDataset(root_folder("amyfp_preprocessed") / raw.folder.name)
    earlier = stored.fingerprint if stored.fingerprint_path.exists() else None
    current = earlier
    if force or raw.problems or current is None or current.source_digest != raw.digest():
        logger.info("Verifying and measuring %d cases of %s.", len(raw.cases), raw.folder.name)
        current = take_fingerprint(raw, workers)
    for case in current.cases:
        for doubt in case.doubts:
            logger.warning("%s needs a look: %s", case.case, doubt)

    # Folds that a user has edited are kept for as long as they suit the cases.
    edited = stored.splits_path.exists() and not is_dealt(stored.splits, (earlier or current).cases)
    if not edited:
        if not (stored.splits_path.exists() and is_dealt(stored.splits, current.cases)):
            write_json(stored.splits_path, make_splits(current.cases))
    elif faults := split_faults(stored.splits, current.cases):
        raise AmyfpError(f"{stored.splits_path} does not suit the dataset: {'; '.join(faults)}. Mend or remove it.")
    elif idle := {case.case for case in current.cases}.difference(
        *(fold.train + fold.val for fold in stored.splits.folds)
    ):
        logger.warning("%s is your own, and leaves out %d cases, such as %s.", stored.splits_path, len(idle), min(idle))
    write_json(stored.description_path, raw.description)
    write_json(stored.fingerprint_path, current)
    return PreprocessedDataset(stored.folder)


def refresh_arrays(preprocessed: PreprocessedDataset, plans_name: str, plans: Plans, workers: int) -> CaseArrays:
    """Cut out the cases that these plans lack, and drop those that were cut for earlier data or plans."""
    arrays = preprocessed.arrays(plans_name, plans)
    if missing := arrays.missing([case.case for case in preprocessed.fingerprint.cases]):
        raw = open_dataset(find_dataset("amyfp_raw", preprocessed.folder.name))
        for outdated in set(arrays.folder.parent.glob("*/")) - {arrays.folder}:
            shutil.rmtree(outdated)
        logger.info("Preprocessing %d cases.", len(missing))
        arrays.write(raw, missing, workers)
    return arrays


def with_current_fingerprint(preprocessed: PreprocessedDataset, processes: Processes) -> PreprocessedDataset:
    """Measure the raw dataset again if it is at hand and has changed."""
    raw = root_folder("amyfp_raw") / preprocessed.folder.name
    if (
        processes.leads
        and raw.is_dir()
        and (dataset := open_dataset(raw)).digest() != preprocessed.fingerprint.source_digest
    ):
        refresh_fingerprint(dataset, default_workers())
    processes.wait()
    return PreprocessedDataset(preprocessed.folder)


def current_arrays(
    preprocessed: PreprocessedDataset,
    plans_name: str,
    plans: Plans,
    description: NetworkDescription,
    processes: Processes,
) -> CaseArrays:
    """Cut again if the plans were edited, and apart from theirs for a network that is not the planned one."""
    if changed := _changed_meanings(description, preprocessed.description):
        raise AmyfpError(
            f"The dataset's {changed} have changed since this run began. Undo that, or train again with --overwrite."
        )
    if not description.plan.same_network_as(plans.of(description.network)):
        plans_name = f"{plans_name}_own_{description.network}"
        plans = plans.model_copy(update=dict.fromkeys(NETWORK_NAMES, description.plan))
    if processes.leads:
        refresh_arrays(preprocessed, plans_name, plans, default_workers())
    processes.wait()
    return preprocessed.arrays(plans_name, plans)


def _changed_meanings(description: NetworkDescription, now: DatasetDescription) -> str | None:
    """What the network would misread in the dataset's files. Taught targets do not come from those."""
    then, outputs, taught = description.dataset, description.outputs, description.taught
    if then.channels != now.channels:
        return "channels"
    if outputs and outputs.classes and not (taught and taught.labels) and then.labels != now.labels:
        return "labels"
    own_masks = tuple(name for name in (outputs.masks if outputs else ()) if not (taught and name in taught.masks))
    return "masks" if own_masks and own_masks != now.mask_names else None
