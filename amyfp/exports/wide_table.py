"""A run as one table, with a row for each scan and a column for each figure, such as `region.precuneus.suvr`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from amyfp.exports.meanings import OF_A_PART, OF_A_SCAN, OF_ITS_VALUES, OWN, Meaning
from amyfp.io.result_rows import measure_rows, own_cells, result_row
from amyfp.schemas.results import CaseResult, Decision

Row = dict[str, object]


@dataclass(frozen=True)
class WideTable:
    columns: dict[str, Meaning]
    own: dict[str, str]
    """The name of each of the user's columns, by that in `results.csv`."""

    @classmethod
    def of(cls, results: Iterable[CaseResult], taken: Collection[str] = ()) -> "WideTable":
        """A figure that no scan has gets no column, and none gets a name that is `taken`."""
        typed: dict[str, str] = {}
        found: dict[str, defaultdict[str, set[str]]] = {kind: defaultdict(set) for kind in OF_A_PART}
        for result in results:
            typed |= own_cells(result)
            for kind, name, figures in _parts(result):
                found[kind][name].update(key for key, value in figures.items() if value is not None)
        of_parts = {
            f"{kind}.{name}.{figure}": Meaning(meaning.text.format(name), meaning.unit)
            for kind, parts in found.items()
            for name, figures in parts.items()
            for figure, meaning in OF_A_PART[kind].items()
            if figure in figures
        }
        names, own = {*taken, *OF_A_SCAN, *OF_ITS_VALUES, *of_parts}, {}
        for column in typed:
            own[column] = column
            while own[column] in names:
                own[column] = f"cases_{own[column]}"
            names.add(own[column])
        return cls(OF_A_SCAN | OF_ITS_VALUES | dict.fromkeys(own.values(), OWN) | of_parts, own)

    def row(self, result: CaseResult, decision: Decision | None, *, with_values: bool) -> Row:
        """Without its empty cells."""
        row = result_row(result, decision)
        if decision:
            row |= {"reviewer": decision.reviewer, "review_note": decision.note, "review_time": decision.time}
        if with_values:
            row |= {"smoothed_to_mm": result.smoothed_to_mm, "image_reference": result.image_reference}
            row["region_reference"] = result.regions[0].reference if result.regions else None
            for kind, name, figures in _parts(result):
                row |= {f"{kind}.{name}.{figure}": figures[figure] for figure in OF_A_PART[kind]}
        else:
            row = {column: row.get(column) for column in OF_A_SCAN}
        row |= {self.own[column]: text for column, text in own_cells(result).items()}
        return {column: value for column, value in row.items() if value not in (None, "")}


def _parts(result: CaseResult) -> Iterator[tuple[str, str, Mapping[str, object]]]:
    """Each one's kind, name and figures."""
    for row in measure_rows(result):
        yield "measure", str(row["measure"]), row
    for region in result.regions:
        yield "region", region.region, vars(region)
    for atlas, parcels in result.atlases.items():
        for parcel in parcels:
            yield "atlas", "_".join([f"{atlas}.{parcel.label}", *parcel.name.split()]), vars(parcel)
