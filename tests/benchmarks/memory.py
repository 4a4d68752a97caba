"""Planned against measured memory, with steps and scans a second, on a CPU or with `--device cuda` on a GPU."""

import argparse
import json
import runpy
import shutil
import sys
from pathlib import Path

from tests.benchmarks.harness import GB, amyfp, run, use_roots

SCANS, STEPS = {"cpu": 5, "cuda": 160}, {"cpu": 10, "cuda": 200}
"""A GPU gets enough cases for the largest batch."""
DATASETS = {
    "2 mm": (2, 2, 2),
    "thick slices": (2, 2, 4.5),
    "3 mm": (3, 3, 3),
    "1.5 mm": (1.5, 1.5, 1.5),
}
BUDGETS_GB = {"cpu": (1, 1.5, 3), "cuda": (2, 6, 16)}


def write_datasets(work, count):
    """The same simulated people, on four grids."""
    from nibabel import load, processing, save

    if not (source := work / "amyfp_raw/Dataset001_Simulated").exists():
        amyfp("simulate", "-d", 1, "-n", count, "--tracer", "pib")
    for number, spacing_mm in enumerate(DATASETS.values(), start=11):
        if not (folder := work / f"amyfp_raw/Dataset{number:03d}_Grid").exists():
            for path in shutil.copytree(source, folder).glob("*Tr/*"):
                save(processing.resample_to_output(load(path), spacing_mm, int("images" in path.parent.name)), path)
        yield number, folder


def measured(device, command, *arguments):
    """The seconds and the peak: of the whole process on a CPU, and on a GPU of its memory, CUDA's context included."""
    if device == "cpu":
        usage = amyfp(command, *arguments, "-device", device)
        return usage.seconds, usage.peak_gb
    usage = run(sys.executable, "-m", __spec__.name, "--on_gpu", command, *arguments, "-device", device)
    return usage.seconds, float(usage.output.split()[-1])


def on_gpu(command, *arguments):
    import torch

    code = runpy.run_module(f"amyfp.cli.{command}")["main"](arguments)
    free, total = torch.cuda.mem_get_info()
    print((total - free - torch.cuda.memory_reserved() + torch.cuda.max_memory_reserved()) / GB)
    sys.exit(code)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the datasets and the models")
    parser.add_argument("--device", choices=tuple(BUDGETS_GB), default="cpu")
    parser.add_argument("--budgets", type=float, nargs="+", metavar="GB")
    options = parser.parse_args()
    use_roots(work := options.work.resolve())
    device = options.device

    print("dataset | budget | network | planned GB | peak GB | error | steps/s, with the checks")
    for name, (number, folder) in zip(DATASETS, write_datasets(work, SCANS[device]), strict=True):
        for budget in options.budgets or BUDGETS_GB[device]:
            amyfp("plan_and_preprocess", "-d", number, "-gpu_memory_target", budget, "-device", device)
            for network in ("unet", "regressor"):
                _, peak = measured(device, "train", number, network, "--steps", STEPS[device], "--overwrite")
                fold = work / "amyfp_results" / folder.name / "amyfpPlans" / network / "fold_0"
                planned = json.loads((fold / "network.json").read_text())["plan"]["estimated_memory_gb"]
                first, *_, last = json.loads((fold / "training.json").read_text())["checks"]  # leaves out the start
                rate = (last["step"] - first["step"]) / (60 * (last["minutes"] - first["minutes"]))
                figures = f"{planned:.2f} | {peak:.2f} | {planned / peak - 1:+.0%} | {rate:.2f}"
                print(f"{name} | {budget} | {network} | {figures}{' OVER' * (peak > budget)}", flush=True)
            scans = folder / "imagesTr"
            _, peak = measured(
                device, "predict", "-i", min(scans.iterdir()), "-o", work / "out", "-d", number, "--overwrite"
            )
            print(f"{name} | {budget} | prediction | | {peak:.2f}{' OVER' * (peak > budget)}", flush=True)

    if device == "cuda":
        seconds = {}
        for count in (20, 120):
            (many := work / f"many{count}").mkdir(exist_ok=True)
            for index, path in enumerate(sorted(work.glob("amyfp_raw/Dataset011_Grid/imagesTr/*"))[:count]):
                shutil.copy(path, many / f"scan{index}.nii.gz")
            seconds[count], _ = measured(
                device, "predict", "-i", many, "-o", work / "out", "--tracer", "pib", "--overwrite"
            )
        print(f"The built-in model, with all outputs: {100 / (seconds[120] - seconds[20]):.1f} scans a second")


if __name__ == "__main__":
    on_gpu(*sys.argv[2:]) if sys.argv[1:2] == ["--on_gpu"] else main()
