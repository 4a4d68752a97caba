"""Two experiments on simulated scans: z-scores of controls that were left out, and pairs from unlike scanners.

The scans are of the anatomies that training sets aside, each reshaped into as many people as are asked for. Those that
are in the work folder already are kept.
"""

import argparse
import functools
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import amyfp
from amyfp.atlas.template import read_template
from amyfp.io.images import read_image, write_image
from amyfp.simulation import scan as simulator
from amyfp.simulation.anatomy import make_head, register
from amyfp.simulation.brain import make_brain
from amyfp.simulation.scan import draw_centiloid, simulate_scan
from amyfp.simulation.scanner import draw_scanner
from amyfp.simulation.sources import find_anatomies, read_profiles

SHARP_MM, SMOOTH_MM = (3.5, 5.5), (8.0, 10.0)


def simulate(folder, scans, options):
    """Each scan is its case, its person's number, the Centiloid and the seed of its scanner."""
    template, (profile,) = read_template(options.template), read_profiles([options.tracer])
    anatomies = find_anatomies(options.anatomy, options.heads, set_aside=True)[1]
    people = anatomies.brains[: options.anatomies]
    head = functools.cache(lambda: make_head(anatomies.heads[0], template))
    brain = functools.lru_cache(1)(lambda index: make_brain(register(people[index].path, template)))
    for case, person, centiloid, seed in sorted(scans, key=lambda scan: scan[1] % len(people)):
        if not (path := folder / f"{case}.nii.gz").exists():
            own, visit = np.random.default_rng([options.seed, person]), np.random.default_rng(seed)
            scan = simulate_scan(own, brain(person % len(people)), head(), template, profile, centiloid, visit)
            write_image(path, scan.image)


def resolution_of(seed):
    return draw_scanner(np.random.default_rng(seed)).resolution_mm


def predict(scans, output, options, **more):
    amyfp.predict(scans, output, tracer=options.tracer, workers=options.workers, resume=True, **more)
    return pd.read_csv(output / "results.csv", index_col="case")


def z_scores(options):
    work, rng = options.work / "norms", np.random.default_rng(options.seed)
    scans = [
        (f"control{n:03d}", n, rng.normal(0, 5), [options.seed, n, 1]) for n in range(options.controls + options.people)
    ]
    simulate(work / "controls", scans[: options.controls], options)
    simulate(work / "left_out", scans[options.controls :], options)
    predict(work / "controls", work / "first", options, save_mni=True)
    made = amyfp.make_norms(work / "first", work / "norms", overwrite=True)
    sound = predict(work / "left_out", work / "second", options, norms=work / "norms").query("status == 'ok'").index
    z = pd.read_csv(work / "second/regions.csv", index_col="case").z.dropna()
    maps = (read_image(work / f"second/zmaps/{case}.nii.gz").data for case in sound)
    shares = {
        "regions": (z[sound].abs() > 1.96).groupby("case").mean(),
        "voxels": pd.Series([np.mean(np.abs(each[np.isfinite(each)]) > 1.96) for each in maps]),
    }
    print(f"Norms of {len(made.controls)} simulated controls, and {len(sound)} left out that are ok.")
    for name, share in shares.items():
        print(f"Of the {name}' z-scores, {share.mean():.1%} pass 1.96 (standard error {share.sem():.1%}).")


def scanners(options):
    """A person's two scans have the same uptake. The simulator would set the load anew for each, so it is held."""
    work, rng, scans = options.work / "scanners", np.random.default_rng(options.seed), []
    for person in range(options.people):
        centiloid = draw_centiloid(rng)
        for name, (low, high) in (("sharp", SHARP_MM), ("smooth", SMOOTH_MM)):
            seeds = ([options.seed, person, draw] for draw in range(1, 1000))
            seed = next(seed for seed in seeds if low <= resolution_of(seed) <= high)
            scans.append((f"{name}{person:03d}", person, centiloid, seed))
    loads, load_for = {}, simulator._load_for
    with ExitStack() as patches:
        patches.enter_context(
            patch.object(simulator, "_load_for", lambda s, *rest: loads.setdefault(s, load_for(s, *rest)))
        )
        if not options.own_corrections:
            patches.enter_context(patch("amyfp.simulation.scanner.smooth_noise", lambda *_: torch.zeros(1)))
            patches.enter_context(
                patch.object(simulator, "draw_scanner", lambda rng: replace(draw_scanner(rng), scatter_share=0.1))
            )
        simulate(work / "in", scans, options)

    true_mm = pd.Series({case: round(resolution_of(seed), 2) for case, *_, seed in scans}, name="resolution_mm")
    (table := work / "in/cases.csv").unlink(missing_ok=True)
    runs = {"as they came": predict(work / "in", work / "plain", options)}
    runs["matched by the estimate"] = predict(work / "in", work / "estimated", options, resolution_mm=SMOOTH_MM[1])
    true_mm.rename_axis("case").to_csv(table)
    runs["matched by the true resolution"] = predict(work / "in", work / "stated", options, resolution_mm=SMOOTH_MM[1])
    print(f"The estimated resolution errs by {(runs['as they came'].resolution_mm - true_mm).abs().mean():.2f} mm.")
    for name, results in runs.items():
        sharp, smooth = (results.centiloid.filter(like=kind).to_numpy() for kind in ("sharp", "smooth"))
        gap = pd.Series(smooth - sharp).dropna()
        print(f"{len(gap)} pairs, {name}: smooth - sharp is {gap.mean():+.1f} CL, {gap.abs().mean():.1f} unsigned.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=(experiments := {"z_scores": z_scores, "scanners": scanners}))
    parser.add_argument("work", type=Path, help="a folder for the scans and the runs")
    for name in ("anatomy", "heads", "template"):
        parser.add_argument(f"--{name}", type=Path, required=True, help="as for amyfp_simulate")
    parser.add_argument("--people", type=int, default=40, help="the controls that are left out, or the pairs")
    parser.add_argument("--controls", type=int, default=30, help="for the norms")
    parser.add_argument("--anatomies", type=int, help="use only so many, since each must be registered")
    parser.add_argument("--own_corrections", action="store_true", help="scanners also differ in scatter and shading")
    parser.add_argument("--tracer", default="florbetaben")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-np", dest="workers", type=int)
    options = parser.parse_args()
    experiments[options.experiment](options)


if __name__ == "__main__":
    main()
