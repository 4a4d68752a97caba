"""A page for each scan, one for each person with several, and one for the folder."""

import json
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path
from typing import get_args
from urllib.parse import quote

import numpy as np

from amyfp.atlas.labels import REFERENCE_VOI, TARGET_VOI, LabelScheme
from amyfp.core.digits import minutes, shown
from amyfp.core.findings import told
from amyfp.core.image import Image
from amyfp.core.resources import REFERENCE
from amyfp.core.version import VERSION
from amyfp.drawing import colours
from amyfp.drawing.planes import View, edges
from amyfp.drawing.surfaces import SURFACES_FILE, packed_surfaces
from amyfp.io.atomic import write_bytes
from amyfp.io.json_files import read_json
from amyfp.io.pages import templates_in, write_page, write_script
from amyfp.io.result_rows import own_cells, own_names
from amyfp.io.results import VIEWERS, OutputFolder
from amyfp.models.folder import Model
from amyfp.quantification.centiloid import NEGATIVE_BELOW, POSITIVE_ABOVE, shown_centiloid
from amyfp.quantification.changes import changes, measure_changes, visits_by_subject
from amyfp.quantification.suvr import CEREBELLAR_GREY, CORTICAL_COMPOSITES, REPEATABILITY
from amyfp.reporting import listing, regions, statements
from amyfp.reporting.people import PAGE_PATTERN, Person, pair_to_compare, people_of
from amyfp.reporting.pictures import FIELD_MM, MOST_SUVR, START_MM, Pictures, draw, in_frame
from amyfp.reporting.series import series_of
from amyfp.schemas.dataset import IGNORE
from amyfp.schemas.reading import Reading
from amyfp.schemas.results import URGENCY, CaseResult, Change, MeasureChange, Run

_MOST_Z = 5
"""The end of the colour scale of z-scores."""
_MNI_MIDDLE_MM = (0, -18, 6)


class Report:
    """Threads may share it."""

    def __init__(self, model: Model | Run) -> None:
        """A run is enough for the folder's page and the people's."""
        self.dataset = model.unet[0].description.dataset if isinstance(model, Model) and model.unet else None
        self.legend, self.surfaces = regions.Legend(self.dataset), packed_surfaces(REFERENCE / SURFACES_FILE)
        self.templates = templates_in(Path(__file__).with_name("templates"))
        self.templates.filters |= {
            "minutes": minutes,
            "crossed_edges": statements.crossed_edges,
            "region_name": statements.region_name,
            "sides_known": statements.sides_known,
            "value": statements.shown_value,
            "visit_name": statements.visit_name,
            "shown": shown,
            "centiloid": shown_centiloid,
        }
        self.templates.globals |= {
            "version": VERSION if isinstance(model, Model) else model.amyfp_version,
            "about_model": statements.about_model(model) if isinstance(model, Model) else model.about_model,
            "bands": (NEGATIVE_BELOW, POSITIVE_ABOVE),
            "scale_cl": listing.SCALE_CL,
            "edges": edges,
            "views": get_args(View),
            "field_mm": FIELD_MM,
            "most_suvr": MOST_SUVR,
            "scales": colours.SCALES,
            "signed": colours.SIGNED,
        }

    def scan_page(self, reading: Reading) -> str:
        """One that belongs to no run's folder."""
        return self._scan_page(reading, root=None)[0]

    def write_scan_page(self, folder: OutputFolder, reading: Reading) -> None:
        case, (page, pictures) = reading.result.case, self._scan_page(reading, root="./")
        write_page(folder.page_path(case), page)
        if pictures.thumbnail:
            write_bytes(folder.thumbnail_path(case), pictures.thumbnail)
        if reading.result.subject and "mni" in pictures.volumes:
            variable = f"(window.amyfpVisits ??= Object.create(null))[{json.dumps(case)}]"
            write_script(folder.mni_script_path(case), variable, pictures.volumes["mni"])

    def write_label_tables(self, folder: OutputFolder) -> None:
        if self.dataset:
            rows = ({"value": value, "name": name} for name, value in self.dataset.labels.items() if name != IGNORE)
            folder.write_table(folder.label_table_path, ("value", "name"), rows)
            for viewer in VIEWERS:
                with folder.ledger.replacing(folder.colour_table_path(viewer)) as partial:
                    partial.write_bytes(colours.colour_table(self.dataset, viewer).encode())
        else:
            for path in folder.label_tables():
                folder.ledger.remove(path)

    def write_index(self, folder: OutputFolder, results: Sequence[CaseResult], rejected: Container[str] = ()) -> None:
        """With the files that the folder's run skipped, and the changes over time if anyone has several scans."""
        visits = visits_by_subject(counted := [result for result in results if result.case not in rejected])
        found, plot = list(changes(visits)), None
        _write_changes(folder, folder.changes_path, found, results)
        _write_changes(folder, folder.measure_changes_path, by_measure := list(measure_changes(counted)), results)
        if found:
            from amyfp.reporting.change_plot import change_plot  # Most runs need not wait for matplotlib's import.

            write_bytes(folder.changes_plot_path, plot := change_plot(visits, found))
        else:
            folder.changes_plot_path.unlink(missing_ok=True)
        people = people_of(results, found, by_measure)
        results = sorted(results, key=lambda result: URGENCY[result.status])
        person_pages = self._write_people(folder, people, rejected)
        entries = [listing.entry(result, person_pages.get(result.subject or "")) for result in results]
        write_script(folder.list_script_path, "window.amyfpScans", entries)
        page = self.templates.get_template("index.html").render(
            root="./",
            data=entries,
            results=results,
            columns=listing.columns(entries),
            files=[path.name for path in (*folder.tables(), folder.reviews_path) if path.exists()],
            with_thumbnail={result.case for result in results if folder.thumbnail_path(result.case).exists()},
            statuses=Counter(result.status for result in results),
            histogram=listing.histogram(counted),
            skipped=read_json(folder.run_path, Run).skipped,
            bin_cl=listing.BIN_CL,
            choices=listing.choices(results),
            people=people,
            person_pages=person_pages,
            change_plot=plot,
        )
        write_page(folder.index_path, page)

    def _scan_page(self, reading: Reading, root: str | None) -> tuple[str, Pictures]:
        result, (masks, outlined) = reading.result, self._masks(reading)
        pictures, rows = draw(reading, list(self.legend.labels), masks), regions.rows_of(reading)
        findings = told(result.findings)
        marks = {n: place for n, each in enumerate(findings, 1) if (place := in_frame(reading, each.place_mm))}
        doubted = (place for number, place in marks.items() if findings[number - 1].severity != "note")
        data = _viewer_data((0, 0, 0), next(doubted, START_MM[result.kind])) | {
            "case": result.case,
            "volumes": pictures.volumes,
            "inSuvr": bool(reading.reference),
            "legend": self.legend.entries(rows, sides_known=reading.sides_known) if reading.labels else [],
            "marks": marks,
            "surfaces": self.surfaces if "mni" in pictures.volumes else None,
            "mostZ": _MOST_Z,
        }
        page = self.templates.get_template("scan.html").render(
            root=root,
            data=data,
            result=result,
            findings=findings,
            measures=list(statements.measures(result)),
            tau_measures=statements.tau_measures(result),
            reading=reading,
            volumes=pictures.volumes,
            thumbnail=pictures.thumbnail,
            outlined=outlined,
            regions=regions.listed(rows),
            methods=statements.METHODS,
            repeatability=REPEATABILITY,
        )
        return page, pictures

    def _write_people(self, folder: OutputFolder, people: Sequence[Person], rejected: Container[str]) -> dict[str, str]:
        """Each subject's page, as a link from the run's folder."""
        paths = {person.subject: folder.people_path / person.page_name for person in people}
        for stale in set(folder.people_path.glob(PAGE_PATTERN)) - set(paths.values()):
            stale.unlink(missing_ok=True)
        for person in people:
            write_page(paths[person.subject], self._person_page(folder, person, rejected))
        return {subject: _link(folder, path) for subject, path in paths.items()}

    def _person_page(self, folder: OutputFolder, person: Person, rejected: Container[str]) -> str:
        pictured = [visit for visit in person.visits if folder.mni_script_path(visit.case).exists()]
        facts = [
            visit.model_dump(include={"case", "status", "tracer", "scanner"}) | {"reference": visit.image_reference}
            for visit in pictured
        ]
        start_mm = np.add(START_MM[person.visits[-1].kind], _MNI_MIDDLE_MM).tolist()
        return self.templates.get_template("person.html").render(
            root="../../",
            data=_viewer_data(_MNI_MIDDLE_MM, start_mm) | {"visits": facts},
            person=person,
            pictured=pictured,
            scripts={visit.case: _link(folder, folder.mni_script_path(visit.case)) for visit in pictured},
            pair=pair_to_compare(pictured, rejected),
            series=list(series_of(person)),
            rejected=rejected,
        )

    def _masks(self, reading: Reading) -> tuple[Image | None, tuple[str, str]]:
        """The target and the reference of the reported measure, with their names."""
        if statements.tau_measures(reading.result):
            return reading.vois, ("the five CenTauR masks together", "CenTauR cerebellar cortex")
        values_of = LabelScheme.of(self.dataset).regions if self.dataset else {}
        by_anatomy = reading.result.centiloid_method == "mcsuvr" or reading.vois is None
        if not (by_anatomy and reading.labels and reading.result.mcsuvr is not None):
            return reading.vois, ("cortex VOI", "whole-cerebellum VOI")
        target = [value for name in CORTICAL_COMPOSITES for value in values_of[name]]
        masks = [np.isin(reading.labels.data, values) for values in (target, values_of[CEREBELLAR_GREY])]
        values = np.select(masks, [np.uint8(TARGET_VOI), np.uint8(REFERENCE_VOI)])
        return reading.labels.with_data(values), ("the four composites", "cerebellar grey matter")


def _viewer_data(middle_mm: Sequence[float], start_mm: Sequence[float]) -> dict[str, object]:
    field = {"middle": middle_mm, "width": FIELD_MM}
    return {"field": field, "start": start_mm, "scales": colours.SCALES, "signed": colours.SIGNED}


def _link(folder: OutputFolder, path: Path) -> str:
    return quote(path.relative_to(folder.path).as_posix())


def _write_changes(
    folder: OutputFolder, path: Path, found: Sequence[Change | MeasureChange], results: Sequence[CaseResult]
) -> None:
    if not found:
        folder.ledger.remove(path)
        return
    own = {result.case: own_cells(result) for result in results}
    rows = (each.model_dump() | _from_and_to(own[each.from_case], own[each.to_case]) for each in found)
    folder.write_table(path, [*type(found[0]).model_fields, *own_names(results)], rows)


def _from_and_to(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    """A cell that differs between two visits gives both, as in 'baseline to year 2'."""
    pairs = {name: (first.get(name, ""), second.get(name, "")) for name in first | second}
    return {name: " to ".join(dict.fromkeys(filter(None, pair))) for name, pair in pairs.items()}
