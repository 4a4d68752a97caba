"""Time and memory for 1,000 training cases against 100. The cases are links to those of one simulated dataset."""

import argparse
import json
import shutil
from pathlib import Path

from tests.benchmarks.harness import amyfp, use_roots

STEPS = 30


def write_dataset(source, folder, count):
    cases = sorted(path.name for path in source.glob("labelsTr/*"))[:100]
    shutil.rmtree(folder, ignore_errors=True)
    for kind, suffix in (("imagesTr", "_0000"), ("labelsTr", ""), ("voisTr", "")):
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            linked = source / kind / cases[number % len(cases)].replace(".nii", f"{suffix}.nii")
            (folder / kind / f"case{number}{suffix}.nii.gz").symlink_to(linked)
    description = json.loads((source / "dataset.json").read_text())
    (folder / "dataset.json").write_text(json.dumps(description | {"numTraining": count}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the datasets and the models")
    parser.add_argument("dataset", type=Path, help="a folder from amyfp_simulate")
    options = parser.parse_args()
    use_roots(work := options.work.resolve())
    for number, count in ((41, 100), (42, 1000)):
        name = f"Dataset{number:03d}_Linked"
        write_dataset(options.dataset.resolve(), work / "amyfp_raw" / name, count)
        shutil.rmtree(work / "amyfp_preprocessed" / name, ignore_errors=True)
        planning = amyfp("plan_and_preprocess", "-d", number)
        training = amyfp("train", number, "unet", "--steps", STEPS, "--overwrite")
        print(
            f"{count} cases: preprocessing {planning.seconds:.0f} s, {planning.peak_gb:.2f} GB; "
            f"{STEPS} steps and validation {training.seconds:.0f} s, {training.peak_gb:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
