"""The workbook is read back by another library than the one that wrote it."""

import datetime
from unittest.mock import Mock

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape

from amyfp import AmyfpError, export_results
from amyfp.cli.export_results import main
from amyfp.exports.meanings import OF_A_PART, OF_A_SCAN, OF_ITS_VALUES
from amyfp.io.result_rows import RESULT_COLUMNS
from amyfp.io.results import OutputFolder
from amyfp.schemas.results import CaseResult, MeasureResult, ParcelResult, RegionResult
from tests.exports.runs import UNDER_REVIEW, decide, files_in, result, write_run


def exported(folder):
    (path,) = export_results(folder.path, folder.path.with_name("out.xlsx"), to="xlsx").files
    return openpyxl.load_workbook(path)


def rows_of(sheet):
    header, *rows = sheet.values
    assert len(set(header)) == len(header)
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_each_scan_has_a_row_with_its_figures_and_each_column_a_meaning(tmp_path):
    results = [
        result("a", date=datetime.date(2024, 3, 5)),
        result("B", **UNDER_REVIEW),
        CaseResult(case="c", status="failed", message="Damaged."),
    ]
    book = exported(write_run(tmp_path / "run", results))
    rows, meanings = rows_of(book["scans"]), rows_of(book["columns"])
    assert [(case, row["status"], row["centiloid"]) for case, row in rows.items()] == [
        ("a", "ok", 46.02),
        ("B", "review", 46.02),
        ("c", "failed", None),
    ]
    expected = {
        "date": datetime.datetime(2024, 3, 5),
        "window_min": "50-70",
        "measure.centiloid.suvr": 1.5,
        "region.precuneus.suvr_left": 1.5,
        "region.precuneus.z": -2.25,
        "region_reference": "cerebellar_grey_matter",
        "atlas.own.3_Left_pole.suvr": 0,
    }
    assert {column: rows["a"][column] for column in expected} == expected
    assert list(meanings) == list(rows["a"])
    assert all(row["meaning"].endswith(".") for row in meanings.values())
    assert meanings["region.precuneus.volume_ml"]["unit"] == "mL"
    assert "region.cortex_voi.suvr_left" not in meanings


def test_every_figure_of_a_record_has_a_column():
    assert set(RESULT_COLUMNS) <= OF_A_SCAN.keys() | OF_ITS_VALUES.keys()
    assert {*OF_A_PART["measure"]} == {*MeasureResult.model_fields}
    assert {*OF_A_PART["region"], "region", "reference"} == {*RegionResult.model_fields}
    assert {*OF_A_PART["atlas"], "label", "name", "reference"} == {*ParcelResult.model_fields}


def test_text_stays_text(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "1e5", "#N/A", "TRUE", "a\x01\x0bb\nc", "_x0041_", "<r>&</r>", "mailto:é", " x "]
    own = {f"={number}": text for number, text in enumerate(texts)} | {"reviewer": "mine"}
    sheet = exported(write_run(tmp_path / "run", [result("007", own_columns=own)]))["scans"]
    row = rows_of(sheet)["007"]
    assert [unescape(row[column]) for column in list(own)[:-1]] == texts
    assert (row["reviewer"], row["cases_reviewer"]) == (None, "mine")
    assert {cell.data_type for cells in sheet for cell in cells} == {"s", "n"}


def test_a_rejected_scan_keeps_its_row_and_its_values_are_set_apart(tmp_path):
    folder = write_run(tmp_path / "run", [result("a", **UNDER_REVIEW), result("b", own_columns={"site": "x"})])
    decide(folder, "a,accept", "b,reject,Ann,=moved")
    book = exported(folder)
    rows = rows_of(book["scans"])
    assert (rows["a"]["status"], rows["a"]["decision"], rows["a"]["centiloid"]) == ("review", "accept", 46.02)
    assert {column: value for column, value in rows["b"].items() if value is not None} == {
        "case": "b",
        "tracer": "pib",
        "status": "ok",
        "decision": "reject",
        "reviewer": "Ann",
        "review_note": "=moved",
        "window_min": "50-70",
        "site": "x",
    }
    assert [(case, row["centiloid"]) for case, row in rows_of(book["rejected"]).items()] == [("b", 46.02)]


def test_columns_beyond_a_sheets_go_on_the_next(tmp_path, monkeypatch):
    whole = rows_of(exported(folder := write_run(tmp_path / "run", [result("a")]))["scans"])["a"]
    monkeypatch.setattr("amyfp.exports.workbook.MOST_COLUMNS", 25)
    book = exported(folder)
    sheets = {name: rows_of(book[name])["a"] for name in book.sheetnames if name.startswith("scans")}
    assert [len(row) for row in sheets.values()][:2] == [25, 25]
    assert all(row["status"] == "ok" for row in sheets.values())
    assert {column: sheets[row["sheet"]][column] for column, row in rows_of(book["columns"]).items()} == whole


def test_only_its_own_unchanged_workbook_is_replaced(tmp_path, capsys):
    write_run(tmp_path / "run", [result("a")])
    write_run(tmp_path / "other", [result("b")])

    def export(run, *more):
        return main(["-i", str(tmp_path / run), "--to", "xlsx", "-o", str(tmp_path / "out"), *more])

    assert (export("run"), export("run"), export("other"), export("other", "--overwrite")) == (0, 0, 2, 0)
    assert "is from a run in another folder" in capsys.readouterr().err
    book = openpyxl.load_workbook(path := tmp_path / "out/results.xlsx")
    assert book["scans"]["A2"].value == "b"
    book.save(path)
    before = files_in(tmp_path / "out")
    assert export("other", "--overwrite") == 2
    assert "has been changed since it was exported" in capsys.readouterr().err
    assert files_in(tmp_path / "out") == before
    path.rename(mine := path.with_name("mine.xlsx"))
    assert export("run") == 0
    with pytest.raises(AmyfpError, match="is not from an export"):
        export_results(tmp_path / "run", mine, to="xlsx", overwrite=True)


@pytest.mark.parametrize(
    ("run", "output", "options", "said"),
    [
        ("absent", "out", {"to": "bids"}, "holds no run"),
        ("empty", "out", {"to": "xlsx"}, "has finished no scan"),
        ("run", "out", {"to": "csv"}, "one of bids, dicom, xlsx"),
        ("run", "out.xls", {"to": "xlsx"}, "end in .xlsx"),
        ("run", "out", {"to": "bids", "scans": "scans"}, "leave out --scans"),
        ("run", "run", {"to": "bids"}, "new or empty folder"),
        ("run", "run/run.json", {"to": "dicom"}, "new or empty folder"),
        ("run", "out", {"to": "dicom"}, "None of the run's measured scans came as DICOM"),
    ],
)
def test_a_wrong_call_is_explained_and_writes_nothing(tmp_path, run, output, options, said):
    write_run(tmp_path / "run", [result("a")])
    write_run(tmp_path / "empty", [])
    before = files_in(tmp_path)
    with pytest.raises(AmyfpError, match=said):
        export_results(tmp_path / run, tmp_path / output, **options)
    assert files_in(tmp_path) == before


def test_an_export_brings_the_runs_own_table_into_line_if_it_may(tmp_path, monkeypatch, caplog):
    folder = write_run(tmp_path / "run", [result("a")])
    decide(folder, "a,reject")
    exported(folder)
    assert pd.read_csv(folder.results_path).decision.tolist() == ["reject"]

    decide(folder, "a,accept")
    monkeypatch.setattr(OutputFolder, "locks_path", property(Mock(side_effect=OSError(30, "Read-only file system"))))
    assert rows_of(exported(folder)["scans"])["a"]["decision"] == "accept"
    assert "lack the latest decisions" in caplog.text
