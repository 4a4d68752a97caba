"""Planned against measured memory, with steps a second, on a CPU or with `--device cuda` on a GPU."""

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


def write_datasets(work, count, grids):
    """The same simulated people, on each grid."""
    from nibabel import load, processing, save

    if not (source := work / "amyfp_raw/Dataset001_Simulated").exists():
        amyfp("simulate", "-d", 1, "-n", count, "--tracer", "pib")
    for name in grids:
        number, spacing_mm = 11 + list(DATASETS).index(name), DATASETS[name]
        if not (folder := work / f"amyfp_raw/Dataset{number:03d}_Grid").exists():
            for path in shutil.copytree(source, folder).glob("*Tr/*"):
                save(processing.resample_to_output(load(path), spacing_mm, int("images" in path.parent.name)), path)
        yield name, number, folder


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
    parser.add_argument("--grids", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--scans", type=int)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    use_roots(work := options.work.resolve())
    device = options.device
    count, steps = options.scans or SCANS[device], options.steps or STEPS[device]

    print("dataset | budget | network | planned GB | peak GB | error | steps/s, with the checks")
    for name, number, folder in write_datasets(work, count, options.grids):
        for budget in options.budgets or BUDGETS_GB[device]:
            amyfp("plan_and_preprocess", "-d", number, "-gpu_memory_target", budget, "-device", device)
            for network in ("unet", "regressor"):
                _, peak = measured(device, "train", number, network, "--steps", steps, "--overwrite")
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


if __name__ == "__main__":
    on_gpu(*sys.argv[2:]) if sys.argv[1:2] == ["--on_gpu"] else main()
