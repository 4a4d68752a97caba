"""Making a model: simulating scans, and a step of the built-in U-Net's plan, beside an earlier commit."""

import argparse
import json
import shutil
import sys
from pathlib import Path

from tests.benchmarks.harness import amyfp, checked_out, run, use_roots

SCANS, STEPS = 60, 20


def simulated(work, number, *options, **way):
    for root in ("amyfp_raw", "amyfp_preprocessed"):
        shutil.rmtree(work / root / f"Dataset{number:03d}_Simulated", ignore_errors=True)
    return amyfp("simulate", "-d", number, *options, **way).seconds


def step_seconds(work, number, source, way):
    """Each commit takes its own built-in plan, and learns all the targets that its own built-in U-Net does."""
    description = json.loads((source / "amyfp/resources/model/unet/fold_0/network.json").read_text())
    amyfp("plan_and_preprocess", "-d", number, "-overwrite_target_spacing", *description["plan"]["spacing_mm"], **way)
    path = work / f"amyfp_preprocessed/Dataset{number:03d}_Simulated/amyfpPlans.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"unet": description["plan"]}))
    amyfp("train", number, "unet", "--steps", 1, "--overwrite", **way)  # This prepares the cases for that plan.
    usage = run(sys.executable, source / "tests/benchmarks/steps.py", number, STEPS, PYTHONPATH=source)
    return json.loads(usage.output.splitlines()[-1])["step_s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the datasets")
    parser.add_argument("sources", type=Path, help="the folder of the recipe's public files")
    parser.add_argument("--beside", metavar="COMMIT", required=True, help="the commit to compare with")
    options = parser.parse_args()
    use_roots(work := options.work.resolve())
    earlier, template = checked_out(options.beside, work), ("--template", options.sources / "mni")
    (brains := work / "brains").mkdir(exist_ok=True)
    for path in sorted(options.sources.glob("anatomy/brains/*.mgz"))[:4]:
        shutil.copy(path, brains)

    def compare(name, before, now):
        print(f"{name}: {now:.2f} s; {options.beside} {before:.2f} s: {before / now:.2f} times", flush=True)

    old = {"PYTHONPATH": earlier}
    for name, flags in (("the group atlas", ()), ("four brains", ("--anatomy", brains, *template))):
        times = (simulated(work, 51, "-n", SCANS, *flags, **way) for way in (old, {}))
        compare(f"{SCANS} scans from {name}", *times)
    simulated(work, 52, "-n", 10, *template, **old)
    simulated(work, 53, "-n", 10, *template, "--all_targets")
    compare("A training step", step_seconds(work, 52, earlier, old), step_seconds(work, 53, Path.cwd(), {}))


if __name__ == "__main__":
    main()
