"""Many simulated scans, written as a dataset's images, labels and VOIs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from amyfp.atlas.template import Template
from amyfp.core.image import Array
from amyfp.core.progress import track
from amyfp.io.images import write_image
from amyfp.io.tables.cases import CaseRow
from amyfp.networks.workers import map_on_many_cores
from amyfp.scans.case_names import safe_name
from amyfp.schemas.profile import UptakeProfile
from amyfp.simulation.anatomy import make_head, register
from amyfp.simulation.brain import Brain, make_brain
from amyfp.simulation.scan import SimulatedScan, draw_centiloid, simulate_scan
from amyfp.simulation.sources import Anatomies, LabelMap

Part = Literal["Tr", "Ts"]

_SAME_CENTILOID = 0.01


@dataclass(frozen=True)
class Simulator:
    template: Template
    profiles: Sequence[UptakeProfile]
    seed: int
    workers: int
    paired: bool = False
    """Each made-up person is scanned with every tracer, at one Centiloid."""

    def write_scans(self, folder: Path, part: Part, anatomies: Anatomies, count: int) -> list[CaseRow]:
        """Write the scans of `count` made-up people, shared evenly among the anatomies and the tracers."""
        if count == 0:
            return []
        # Pairs are known by their subject, so relatives cannot both take part.
        people = list({each.subject: each for each in anatomies.people}.values()) if self.paired else anatomies.people
        people = [people[index] for index in np.random.default_rng(self.seed).permutation(len(people))[:count]]
        fitted = map_on_many_cores(partial(make_head, template=self.template), anatomies.heads, self.workers)
        heads = dict(zip(anatomies.heads, track(fitted, "Fitting heads", len(anatomies.heads)), strict=True))
        # A brain takes as long to prepare as ten scans, so it is shared out only if there are too few to go round.
        shares = math.ceil(self.workers / len(people))
        jobs = [
            (person, share.tolist())
            for person, own in zip(people, np.array_split(np.arange(count), len(people)), strict=True)
            for share in np.array_split(own, min(shares, len(own)))
        ]

        def write(job: tuple[LabelMap, list[int]]) -> list[CaseRow]:
            person, numbers = job
            brain = make_brain(register(person.path, self.template))
            return [row for number in numbers for row in self._write_person(folder, part, heads, number, person, brain)]

        rows = map_on_many_cores(write, jobs, self.workers)
        return [row for own in track(rows, "Simulating", len(jobs)) for row in own]

    def _write_person(
        self, folder: Path, part: Part, heads: dict[LabelMap, Array], number: int, person: LabelMap, brain: Brain
    ) -> list[CaseRow]:
        name, seed = f"{'sim' if part == 'Tr' else 'test'}{number + 1:04d}", [self.seed, part == "Ts", number]
        group = "atlas" if person.subject is None else "head" if person in heads else "brain"
        profiles = self.profiles if self.paired else [self.profiles[number % len(self.profiles)]]

        def simulated(visit: int, centiloid: float | None = None) -> tuple[SimulatedScan, float]:
            """The scan, and by how much it misses the Centiloid that it aims for."""
            rng = np.random.default_rng(seed)
            visit_rng = np.random.default_rng([*seed, visit + 1]) if self.paired else None
            head, drawn = heads.get(person, list(heads.values())[rng.integers(len(heads))]), draw_centiloid(rng)
            aim = drawn if centiloid is None else centiloid
            scan = simulate_scan(rng, brain, head, self.template, profiles[visit], aim, visit_rng)
            return scan, 0 if scan.centiloid is None else abs(scan.centiloid - aim)

        visits = [simulated(visit) for visit in range(len(profiles))]
        # A tracer's white matter can put a low Centiloid out of its reach. The others then join it.
        furthest, miss = max(visits, key=lambda visit: visit[1])
        if self.paired and miss > _SAME_CENTILOID:
            visits = [simulated(visit, furthest.centiloid) for visit in range(len(profiles))]
        rows = []
        for profile, (scan, _) in zip(profiles, visits, strict=True):
            tracer = profile.full_tracer.name
            case = safe_name(f"{name}_{tracer}") if self.paired else name
            write_image(folder / f"images{part}" / f"{case}_0000.nii.gz", scan.image)
            write_image(folder / f"labels{part}" / f"{case}.nii.gz", scan.labels)
            write_image(folder / f"vois{part}" / f"{case}.nii.gz", scan.vois)
            row = CaseRow(case, person.subject or name, tracer, scan.centiloid and round(scan.centiloid, 2), group)
            if scan.masks:
                write_image(folder / f"masks{part}" / f"{case}.nii.gz", scan.masks)
                write_image(folder / f"mni{part}" / f"{case}.nii.gz", scan.mni)
                row = replace(row, resolution_mm=round(scan.resolution_mm, 2))
            rows.append(row)
        return rows
