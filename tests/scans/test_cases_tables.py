"""A tracer that the user wrote down is used, or the run stops."""

import json
import os
from pathlib import Path

import pytest

from amyfp.core.errors import AmyfpError
from amyfp.scans.discovery import find_scans
from amyfp.scans.jobs import make_jobs
from tests.support.scan_files import read, save


def tracers_in(folder, scans, tables):
    for name in scans:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        save(folder / name)
    for place, rows in tables.items():
        (folder / place / "cases.csv").write_text(f"case,tracer\n{rows}\n")
    return {job.case: job.row and job.row.tracer for job in make_jobs(folder, find_scans(folder).sources, "pib")}


@pytest.mark.parametrize("relative", [False, True])
def test_each_sites_table_serves_the_scans_below_it(tmp_path, monkeypatch, relative):
    monkeypatch.chdir(tmp_path)
    scans = ["top.nii", "a/P1.nii", "b/late/P1.nii", "c/P1.nii"]
    found = tracers_in(Path() if relative else tmp_path, scans, {".": "top,nav", "a": "P1,fbb", "b": "P1,fbp"})
    assert found == {"top": "nav", "a_P1": "fbb", "b_late_P1": "fbp", "c_P1": None}


def test_two_tables_may_agree_on_a_scan_but_not_differ(tmp_path):
    assert tracers_in(tmp_path, ["a/P1.nii"], {".": "P1,fbb", "a": "P1,Neuraceq"}) == {"P1": "fbb"}
    with pytest.raises(AmyfpError, match="differ on the tracer of 'P1'"):
        tracers_in(tmp_path, [], {"a": "P1,fbp"})


@pytest.mark.parametrize("name", ["P08_av45", "P08-baseline", "p08 PET", "P08.sum"])
def test_a_row_that_gives_only_the_start_of_a_scans_name_stops_the_run(tmp_path, name):
    with pytest.raises(AmyfpError, match=f"the scan's is '{name}'"):
        tracers_in(tmp_path, [f"{name}.nii"], {".": "P08,florbetapir"})


def test_a_row_for_another_person_is_no_near_miss(tmp_path):
    assert tracers_in(tmp_path, ["P10_av45.nii"], {".": "P1,florbetapir"}) == {"P10_av45": None}


@pytest.mark.parametrize(
    ("sidecar", "key"),
    [("x.nii.json", "TracerName"), ("x.nii.gz.json", "TracerName"), ("x.json", "Tracer"), ("x.json", "tracer_name")],
)
def test_a_sidecar_as_people_write_one(tmp_path, sidecar, key):
    (tmp_path / sidecar).write_text(json.dumps({key: "AV45"}))
    assert read(save(tmp_path / "x.nii.gz")).tracer.name == "florbetapir"


def test_a_sites_table_may_use_the_runs_names_and_gives_only_the_tracer(tmp_path):
    tracers_in(tmp_path, ["P1/pet.nii", "P2/pet.nii"], {})
    (tmp_path / "cases.csv").write_text("case,subject\nP1_pet,s1\n")
    (tmp_path / "P1/cases.csv").write_text("case,tracer,subject\nP1_pet,fbb,1\n")
    (tmp_path / "P2/cases.csv").write_text("case,tracer,subject\npet,fbp,1\n")
    jobs = make_jobs(tmp_path, find_scans(tmp_path).sources, "pib")
    assert [(job.row.tracer, job.row.subject) for job in jobs] == [("fbb", "s1"), ("fbp", None)]


def test_one_file_is_read_beside_another_scans_row(tmp_path):
    tracers_in(tmp_path, ["P08.nii", "P08_followup.nii"], {".": "P08,fbb"})
    (job,) = make_jobs(path := tmp_path / "P08_followup.nii", find_scans(path).sources, "pib")
    assert job.row is None


def test_a_sidecars_spellings_of_the_tracer_must_agree(tmp_path):
    quiet = {"#TracerName": "PiB", "tracer_name": None, "scan_start": "10:32:00"}
    assert read(save(tmp_path / "x.nii", TracerName="AV45", **quiet)).tracer.name == "florbetapir"
    with pytest.raises(AmyfpError, match="TracerName is given twice"):
        read(save(tmp_path / "y.nii", TracerName="AV45", tracer_name="PiB"))


@pytest.mark.parametrize("code_page", ["cp1252", "cp850"])
def test_a_row_finds_a_file_whose_name_is_in_a_windows_code_page(tmp_path, code_page):
    names = [os.fsdecode(f"{name}.nii".encode(code_page)) for name in ("Müller", "Möller")]
    tracers_in(tmp_path, names, {".": "Müller,fbb\nMöller,fbp"})
    jobs = make_jobs(tmp_path, find_scans(tmp_path).sources, None)
    assert {job.source.path.name: job.row.tracer for job in jobs} == dict(zip(names, ("fbb", "fbp"), strict=True))


def test_a_row_in_a_code_page_that_is_not_read_stops_the_run(tmp_path):
    save(tmp_path / "Dvořák.nii")
    (tmp_path / "cases.csv").write_text("case,tracer\nDvořák,fbb\n", encoding="cp1250")
    with pytest.raises(AmyfpError, match="Spell it as the scan does"):
        make_jobs(tmp_path, find_scans(tmp_path).sources, "pib")


@pytest.mark.parametrize(
    ("name", "code_page"), [("Иванов", "cp1251"), ("田中", "cp932"), ("Иванов", "cp1252"), ("谢伟", "gbk")]
)
def test_a_row_in_another_alphabets_code_page_stops_the_run(tmp_path, name, code_page):
    save(tmp_path / f"{name}.nii")
    (tmp_path / "cases.csv").write_text(f"case,tracer\n{name},fbb\n", encoding=code_page, errors="replace")
    with pytest.raises(AmyfpError, match="UTF-8"):
        make_jobs(tmp_path, find_scans(tmp_path).sources, "pib")


def test_a_row_of_the_scan_beside_it_is_not_taken_for_garbled(tmp_path):
    for name in ("Dvořák", "Müller"):
        save(tmp_path / f"{name}.nii")
    (tmp_path / "cases.csv").write_text("case,tracer\nMüller,fbb\n", encoding="utf-8")
    (job,) = make_jobs(path := tmp_path / "Dvořák.nii", find_scans(path).sources, "pib")
    assert job.row is None
