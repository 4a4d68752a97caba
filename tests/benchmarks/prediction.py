"""Reading scans: today's amyfp beside an earlier commit and DCCC, on the same simulated scans."""

import argparse
import shutil
import statistics
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from amyfp.core.image import centred_affine
from amyfp.io.images import read_image
from amyfp.preprocessing.head import find_head, overview
from tests.benchmarks.harness import amyfp, checked_out, peer, run, use_roots
from tests.support import dicom

SHAPE, SCANS, PEERS_SCANS = (128, 128, 90), 40, 5
LARGE_SHAPE, LARGE_SPACING_MM = (440, 440, 600), 1.65
FRAME_EDGES_MIN = np.cumsum([0, *[0.25] * 4, *[0.5] * 4, *[1] * 4, *[2] * 4, *[5.5] * 2, *[6] * 4, *[5] * 4]).tolist()
CENTILOIDS = ["centiloid", "centiloid_regressor"]
CASES = ("one", "folder", "study", "dicom", "large", "many", "peer")


def on_grid(scan, shape, spacing_mm):
    affine = centred_affine(shape, spacing_mm)
    affine[:3, 3] += find_head(overview(scan)).centre_mm
    return ndimage.affine_transform(scan.data, np.linalg.inv(scan.affine) @ affine, output_shape=shape, order=1), affine


def write_scans(work):
    folder = work / "scans"
    if not folder.exists():
        amyfp("simulate", "-d", 1, "-n", SCANS, "--tracer", "pib")
        folder.mkdir()
        for path in work.glob("amyfp_raw/Dataset001_*/imagesTr/*"):
            nib.save(nib.Nifti1Image(*on_grid(read_image(path), SHAPE, 2.0)), folder / path.name)
    return sorted(folder.iterdir())


def write_dynamic_series(folder, scan):
    """26 frames with noise of their own, of which the last four are the tracer's window."""
    if not folder.exists():
        data, rng = on_grid(scan, SHAPE, dicom.SPACING_MM[0])[0][::-1, ::-1], np.random.default_rng(0)
        frames = [data * rng.gamma(100, 0.01, SHAPE) for _ in FRAME_EDGES_MIN[1:]]
        images = dicom.classic(frames, FRAME_EDGES_MIN, tracer="PiB", PixelSpacing=[2, 2], SliceThickness=2)
        for number, image in enumerate(images):
            image.ImagePositionPatient = [0, 0, 2 * (number % SHAPE[2])]
        dicom.write(folder, images)
    return folder


def write_large_scan(path, scan):
    """The head on a body, as a long scanner sees it."""
    if not path.exists():
        head, affine = on_grid(scan, (140, 160, 130), LARGE_SPACING_MM)
        data, level = np.zeros(LARGE_SHAPE, np.int16), head[head > head.mean()].mean()
        data[130:310, 160:280, :400] = np.random.default_rng(0).gamma(20, 0.02 * level, (180, 120, 400))
        data[150:290, 140:300, 440:570] = head
        nib.save(nib.Nifti1Image(data, affine), path)
    return path


def linked(folder, scans, count):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(count):
        (folder / f"scan{number}.nii.gz").symlink_to(scans[number % len(scans)])
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the scans, the peer and the outputs")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES)
    parser.add_argument("--beside", metavar="COMMIT", help="also time this commit")
    parser.add_argument("--atlas", type=Path, help="a label image in MNI space, for the case study")
    options = parser.parse_args()
    use_roots(work := options.work.resolve())
    scans, earlier = write_scans(work), options.beside and checked_out(options.beside, work)

    def predict(source, *flags, **variables):
        shutil.rmtree(work / "out", ignore_errors=True)
        usage = amyfp("predict", "-i", source, "-o", work / "out", "--tracer", "pib", *flags, **variables)
        return usage, pd.read_csv(work / "out/results.csv", index_col="case")[CENTILOIDS]

    def timed(name, *sources):
        """The median over the sources. The two programs take turns."""
        ways = [{"PYTHONPATH": earlier}] * bool(earlier) + [{}]
        runs = [[predict(source, **way) for way in ways] for source in sources]
        seconds = [statistics.median(usage.seconds for usage, _ in own) for own in zip(*runs, strict=True)]
        peaks = [max(usage.peak_gb for usage, _ in own) for own in zip(*runs, strict=True)]
        beside = f"; {options.beside} {seconds[0]:.1f} s, {peaks[0]:.2f} GB: {seconds[0] / seconds[-1]:.2f} times"
        print(f"{name}: {seconds[-1]:.1f} s, {peaks[-1]:.2f} GB{beside * bool(earlier)}", flush=True)
        return seconds[-1], runs[-1][-1][1]

    if "one" in options.cases:
        print(f"--help: {statistics.median(amyfp('predict', '--help').seconds for _ in range(5)):.2f} s")
        timed("One scan", *scans[:5])
    if "folder" in options.cases:
        _, fast = timed(f"{SCANS} scans", work / "scans")
        if "bfloat16" in (work / "out/run.json").read_text():
            plain, exact = predict(work / "scans", "--float32")
            print(f"In float32: {plain.seconds:.1f} s; worst CL:", (fast - exact).abs().max().round(2).to_dict())
    if "study" in options.cases:
        if not (norms := work / "norms").exists():
            predict(work / "scans", "--save_mni")
            amyfp("make_norms", "-i", work / "out", "-o", norms)
        usage, _ = predict(work / "scans", "--save_mni", "--atlas", options.atlas, "--norms", norms)
        print(f"With --save_mni, an atlas and norms: {usage.seconds:.1f} s, {usage.peak_gb:.2f} GB", flush=True)
    if "dicom" in options.cases:
        timed("A dynamic DICOM series", *[write_dynamic_series(work / "dynamic", read_image(scans[0]))] * 3)
    if "large" in options.cases:
        timed("A large scan", *[write_large_scan(work / "large.nii.gz", read_image(scans[0]))] * 3)
    if "many" in options.cases:
        usage, _ = predict(linked(work / "many", scans, 10 * SCANS))
        print(f"{10 * SCANS} scans: {usage.seconds:.1f} s, {usage.peak_gb:.2f} GB", flush=True)
    if "peer" in options.cases:
        dccc, normalised = peer("dccc", work) / "dcccpy", linked(work / "dccc", scans, 0)
        few = linked(work / "few", scans, PEERS_SCANS)
        batch = run(dccc, "centiloid", "--batch", "--input", few, "--output", normalised)
        if len(list(normalised.glob("*.nii*"))) < PEERS_SCANS:
            sys.exit(f"DCCC did not read every scan:\n{batch.output[-2000:]}")
        one = run(dccc, "centiloid", "--input", scans[0], "--output", normalised / "one.nii")
        print(f"DCCC: one scan {one.seconds:.1f} s; {PEERS_SCANS} scans {batch.seconds:.1f} s, {batch.peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
