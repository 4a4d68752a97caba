"""`amyfp_simulate` as a function."""

from collections.abc import Sequence
from pathlib import Path

from amyfp.atlas.freesurfer import builtin_description
from amyfp.atlas.template import STANDARD_MASKS, atlas_template, read_template
from amyfp.core.errors import AmyfpError
from amyfp.core.heap import reuse_freed_memory
from amyfp.core.parallel import default_workers
from amyfp.datasets.locations import new_dataset_folder
from amyfp.io.atomic import atomic_folder
from amyfp.io.json_files import write_json
from amyfp.io.tables.cases import write_cases
from amyfp.networks.devices import torch_threads
from amyfp.simulation.dataset import Simulator
from amyfp.simulation.sources import Anatomies, find_anatomies, read_profiles


def simulate(
    dataset: int | str,
    count: int,
    *,
    test_count: int = 0,
    tracers: Sequence[str] = (),
    paired: bool = False,
    anatomy: Path | str | None = None,
    heads: Path | str | None = None,
    template: Path | str | None = None,
    all_targets: bool = False,
    seed: int = 0,
    workers: int | None = None,
) -> Path:
    """Write a dataset of `count` training and `test_count` test scans into `amyfp_raw`, and return its folder.

    `tracers` holds names or uptake profiles' JSON files; the default is a mix of the five that ship. If `paired`, the
    counts are of people, and each is scanned with every tracer. The group atlas stands in
    for whichever of `anatomy`, `heads` and `template` is not given. `all_targets` also writes what the built-in model
    alone needs: the template's further masks, each point's place in MNI space, and the resolution.

    >>> simulate(1, 40, test_count=10, tracers=["pib"])  # doctest: +SKIP
    """
    if count < 1 or test_count < 0:
        raise AmyfpError(f"Cannot simulate {count} training and {test_count} test scans.")
    if all_targets and not template:
        raise AmyfpError("--all_targets needs --template, the folder that holds the standard masks.")
    reuse_freed_memory()
    folder = new_dataset_folder(dataset, "Simulated")
    profiles = read_profiles([tracers] if isinstance(tracers, str) else tracers)
    training, test = find_anatomies(
        Path(anatomy) if anatomy else None, Path(heads) if heads else None, set_aside=test_count > 0
    )
    if paired:
        _check_pairing([profile.full_tracer.name for profile in profiles], ((training, count), (test, test_count)))
    standard = read_template(Path(template), with_masks=all_targets) if template else atlas_template()
    simulator = Simulator(standard, profiles, seed, workers or default_workers(), paired)
    with atomic_folder(folder) as partial, torch_threads(1):
        rows = simulator.write_scans(partial, "Tr", training, count)
        training_scans = len(rows)
        rows += simulator.write_scans(partial, "Ts", test, test_count)
        write_cases(partial / "cases.csv", rows)
        simulated = {profile.full_tracer.name: profile.full_tracer for profile in profiles}
        description = builtin_description(list(simulated.values()), training_scans)
        masks = tuple(STANDARD_MASKS) if all_targets else ()
        facts = {"simulated": True, "centiloid_kind": "standard", "mask_names": masks}
        write_json(partial / "dataset.json", description.model_copy(update=facts))
    return folder


def _check_pairing(tracers: Sequence[str], parts: Sequence[tuple[Anatomies, int]]) -> None:
    if len(set(tracers)) != len(tracers) or len(tracers) < 2:
        raise AmyfpError("Paired scans need two or more different tracers.")
    for anatomies, count in parts:
        subjects = {each.subject for each in anatomies.people}
        if any(subjects) and count > len(subjects):
            raise AmyfpError(f"{count} pairs need as many unrelated anatomies, and there are {len(subjects)}.")
