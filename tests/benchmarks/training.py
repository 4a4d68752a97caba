"""amyfp and nnU-Net on one simulated dataset with the paper's 30 regions: planning, and training for the same time."""

import argparse
import json
import shutil
import statistics
import sys
from pathlib import Path

from amyfp.atlas.freesurfer import PAPER_REGIONS, paper_description, paper_labels
from amyfp.io.images import read_labels, write_image
from amyfp.io.json_files import write_json
from amyfp.quantification.overlap import dice_by_region
from tests.benchmarks.harness import amyfp, peer, run, use_roots

NUMBER, NAME = 31, "Dataset031_Regions"
REGIONS = {name: (value,) for value, name in enumerate(PAPER_REGIONS, start=1)}


def write_dataset(source, folder):
    """nnU-Net needs label values without gaps. Both then read this one folder."""
    for path in shutil.copytree(source, folder).glob("labels*/*"):
        labels = read_labels(path)
        write_image(path, labels.with_data(paper_labels(labels.data)))
    write_json(folder / "dataset.json", paper_description([], len(list(folder.glob("imagesTr/*")))))


def mean_dice(predicted, dataset):
    return statistics.fmean(
        statistics.fmean(
            dice_by_region(read_labels(predicted / path.name).data, read_labels(path).data, REGIONS).values()
        )
        for path in dataset.glob("labelsTs/*")
    )


def last_line(usage):
    return json.loads(next(line for line in reversed(usage.output.splitlines()) if line.startswith("{")))


class Comparison:
    def __init__(self, work, minutes):
        self.work, self.minutes, self.dataset = work, minutes, work / "amyfp_raw" / NAME
        self.programs = peer("nnunet", work)

    def nnunet(self, program, *arguments):
        roots = {f"nnUNet_{name}": self.work / f"nnunet_{name}" for name in ("preprocessed", "results")}
        return run(self.programs / program, *arguments, nnUNet_raw=self.dataset.parent, **roots)

    def planning(self):
        for root in ("amyfp_preprocessed", "nnunet_preprocessed"):
            shutil.rmtree(self.work / root / NAME, ignore_errors=True)
        ours = amyfp("plan_and_preprocess", "-d", NUMBER)
        theirs = self.nnunet("nnUNetv2_plan_and_preprocess", "-d", NUMBER, "-c", "3d_fullres", "-np", 2, "-npfp", 2)
        for name, usage in (("amyfp", ours), ("nnU-Net", theirs)):
            print(f"{name} plans and preprocesses in {usage.seconds:.0f} s, {usage.peak_gb:.2f} GB")

    def ours(self):
        usage = amyfp("train", NUMBER, "unet", "--minutes", self.minutes, "--overwrite")
        log = json.loads((self.work / "amyfp_results" / NAME / "amyfpPlans/unet/fold_0/training.json").read_text())
        amyfp("predict", "-i", self.dataset / "imagesTs", "-o", self.work / "ours", "-d", NUMBER, "--overwrite")
        dice = mean_dice(self.work / "ours", self.dataset)
        print(f"amyfp: {log['steps']} steps in {usage.seconds / 60:.1f} min, {usage.peak_gb:.1f} GB, Dice {dice:.3f}")

    def theirs(self):
        usage = self.nnunet("python", Path(__file__).with_name("nnunet_for_minutes.py"), NUMBER, self.minutes)
        print(f"nnU-Net: {last_line(usage)} in {usage.seconds / 60:.1f} min, {usage.peak_gb:.1f} GB", flush=True)

    def steps(self):
        plans = self.work / "nnunet_preprocessed" / NAME / "nnUNetPlans.json"
        for name, arguments in (("its own", (20,)), ("nnU-Net's", (2, plans))):
            usage = run(sys.executable, "-m", "tests.benchmarks.steps", NUMBER, *arguments)
            print(f"amyfp's loop on {name} network: {last_line(usage)}, {usage.peak_gb:.1f} GB")


def main():
    parts = ("planning", "ours", "theirs", "steps")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the dataset, the peer and the models")
    parser.add_argument("dataset", type=Path, help="a folder from amyfp_simulate, with a test set")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    use_roots(work := options.work.resolve())
    sys.stdout.reconfigure(line_buffering=True)
    comparison = Comparison(work, options.minutes)
    if not comparison.dataset.exists():
        write_dataset(options.dataset, comparison.dataset)
    for part in options.only:
        getattr(comparison, part)()


if __name__ == "__main__":
    main()
