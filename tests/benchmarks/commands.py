"""Every command and its Python function, on a study of the usual size and on one ten times as large."""

import argparse
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd

from amyfp.io.images import read_image, read_labels
from tests.benchmarks.harness import Usage, amyfp, run, use_roots
from tests.benchmarks.prediction import SHAPE, on_grid
from tests.benchmarks.tracer_study import write_run
from tests.support import dicom

SOME_FAILED = (0, 1)
ONE_AT_A_TIME = """
import amyfp, pathlib
model = amyfp.load_model()
for path in pathlib.Path({!r}).iterdir():
    model.read(path, tracer="pib")
"""


def function(name, *arguments, **options):
    return run(sys.executable, "-c", f"import amyfp; amyfp.{name}(*{arguments!r}, **{options!r})")


def first_page(folder):
    """From the call of amyfp_review until its list has been fetched."""
    began, program = time.perf_counter(), Path(sys.executable).with_name("amyfp_review")
    with subprocess.Popen([program, folder, "--no_browser"], stdout=subprocess.PIPE, text=True) as server:
        address = next(line for line in server.stdout if line.startswith("http"))
        urllib.request.build_opener(urllib.request.HTTPCookieProcessor()).open(address.strip()).read()
        seconds = time.perf_counter() - began
        server.terminate()
        server.communicate()
    return Usage(seconds, np.nan, "")


def write_sources(work, dataset, cases):
    """A table with FreeSurfer runs, and the same scans as DICOM."""
    for number, case in enumerate(cases.case):
        write_run(work / "runs" / case, read_labels(dataset / f"labelsTr/{case}.nii.gz"), np.random.default_rng(number))
        data = on_grid(read_image(dataset / f"imagesTr/{case}_0000.nii.gz"), SHAPE, 2.0)[0][::-1, ::-1]
        images = dicom.classic([data], [50, 70], tracer="PiB", PixelSpacing=[2, 2], SliceThickness=2)
        for place, image in enumerate(images):
            image.ImagePositionPatient = [0, 0, 2 * place]
        dicom.write(work / "dicom" / case, images)
    cases.assign(labels="runs/" + cases.case).to_csv(work / "with_mri.csv", index=False)


def timings(work, scans, seed):
    dataset, read = work / "amyfp_raw/Dataset001_Simulated", work / "read"
    images, controls = dataset / "imagesTr", ("-i", read, "-o", work / "norms")
    yield "simulate", amyfp("simulate", "-d", 1, "-n", scans, "--tracer", "pib", "--seed", seed)
    yield "plan_and_preprocess", amyfp("plan_and_preprocess", "-d", 1)
    start = ("--steps", 5, "-pretrained_weights", "builtin")
    for network in ("unet", "regressor"):
        yield f"train {network}, 5 steps and validation", amyfp("train", 1, network, *start)
    yield "find_best_configuration", amyfp("find_best_configuration", 1)
    yield "export_model", amyfp("export_model", "-d", 1, "-o", work / "model.zip")
    yield "predict --save_mni", amyfp("predict", "-i", images, "-o", read, "--save_mni", codes=SOME_FAILED)
    again = ("--save_mni", "--continue_prediction")
    yield "predict, a finished run", amyfp("predict", "-i", images, "-o", read, *again, codes=SOME_FAILED)
    yield "amyfp.predict", function("predict", str(images), str(work / "again"), save_mni=True)
    yield "load_model and read", run(sys.executable, "-c", ONE_AT_A_TIME.format(str(images)))
    yield "evaluate", amyfp("evaluate", "-i", read, "-d", 1, "-o", work / "scores")
    yield "make_norms", amyfp("make_norms", *controls)
    yield "review, to the first page", first_page(read)
    for form, name in (("xlsx", "study.xlsx"), ("bids", "bids")):
        yield f"export_results, {form}", amyfp("export_results", "-i", read, "--to", form, "-o", work / name)

    cases = pd.read_csv(dataset / "cases.csv")
    cases.assign(group=np.where(cases.centiloid > 30, "AD", "YC")).to_csv(work / "published.csv", index=False)
    yield "calibrate level1", amyfp("calibrate", "level1", read, work / "published.csv", codes=SOME_FAILED)
    cases["pet"], kind = f"{images}/" + cases.case + "_0000.nii.gz", ("--centiloid_kind", "standard")
    cases.to_csv(work / "plain.csv", index=False)
    yield "convert", amyfp("convert", "table", "-i", work / "plain.csv", "-d", 2, *kind, codes=SOME_FAILED)
    write_sources(work, dataset, cases[: scans // 10])
    yield "convert with FreeSurfer, a tenth", amyfp("convert", "table", "-i", work / "with_mri.csv", "-d", 3, *kind)
    yield "predict DICOM, a tenth", amyfp("predict", "-i", work / "dicom", "-o", work / "series", codes=SOME_FAILED)
    options = ("-i", work / "series", "--to", "dicom", "-o", work / "objects")
    yield "export_results, dicom, a tenth", amyfp("export_results", *options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the studies")
    parser.add_argument("--scans", type=int, nargs="+", default=(24, 240))
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    for scans in options.scans:
        shutil.rmtree(work := options.work.resolve() / f"study{scans}", ignore_errors=True)
        use_roots(work)
        for name, usage in timings(work, scans, options.seed):
            print(f"{scans} scans, {name}: {usage.seconds:.1f} s, {usage.peak_gb:.2f} GB", flush=True)
    print(f"demo: {amyfp('demo', '-o', work / 'demo').seconds:.1f} s")


if __name__ == "__main__":
    main()
