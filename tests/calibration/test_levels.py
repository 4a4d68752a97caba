import json
from pathlib import Path

import pytest

from amyfp.cli.calibrate import main
from amyfp.schemas.results import CaseResult
from amyfp.workflows.calibrate import calibrate_level1, calibrate_level2
from tests.support.made_up_results import write_predictions
from tests.support.roots import SHARED, needs_shared

TABLES = SHARED / "tables"

# SUVR = 0.5 x PiB's + 0.5, with residuals of +-0.05 that leave the line as it is.
PAIRS = "pib_suvr,suvr\n1,1.05\n1,0.95\n2,1.55\n2,1.45\n"
PUBLISHED = "case,centiloid\nYC1,-5\nYC2,5\nAD1,80\nAD10,120\n"
RESULTS = "case,tracer,suvr\nYC1_PiB,pib,1.15\nYC2_PiB,pib,1.25\nAD1_PiB,pib,2.0\nAD10_PiB,pib,2.4\n"


def write(folder, text, name="table.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


def test_level2_inverts_the_line_fitted_on_pib(tmp_path):
    assert main(["level2", write(tmp_path, PAIRS), "-o", str(tmp_path / "out.json")]) == 0
    written = json.loads((tmp_path / "out.json").read_text())
    # PiB's SUVR is 2 S - 1, and the Centiloid 100 (2 S - 1 - 1.009) / 1.067.
    assert written["slope"] == pytest.approx(200 / 1.067)
    assert written["intercept"] == pytest.approx(-200.9 / 1.067)
    assert written["r2"] == pytest.approx(0.25 / 0.26)
    assert (written["tracer"], written["window_min"], written["measure"]) == (None, None, "suvr")


def test_level2_records_its_options_and_the_rows_left_out(tmp_path, capsys):
    table = write(tmp_path, "pib_suvr;suvr;mcsuvr\n1;3;1\n1,5;3;1,25\n2;3;1,5\n2;3;\n")
    options = ["--tracer", "AV-45", "--window", "50", "70", "--regions", "mcsuvr"]
    assert main(["level2", table, "-o", str(tmp_path / "out.json"), *options]) == 0
    written = json.loads((tmp_path / "out.json").read_text())
    assert (written["tracer"], written["window_min"], written["measure"]) == ("florbetapir", [50, 70], "mcsuvr")
    assert written["slope"] == pytest.approx(200 / 1.067)
    assert "Left out line 5: mcsuvr is empty" in capsys.readouterr().out


def test_level2_gives_the_young_controls_sd_ratio(tmp_path):
    # The line is S = 0.5 x PiB's + 0.5 again. In the young, PiB spans 0.1 and the tracer 0.15, which is 0.3 of PiB's.
    rows = "0.95,0.925,YC\n1.05,1.075,Young controls\n0.95,1.025,old\n1.05,0.975,old\n2,1.5,AD\n"
    young = calibrate_level2(write(tmp_path, f"pib_suvr,suvr,group\n{rows}")).fit.young_controls
    assert (young.count, young.sd_ratio) == (2, pytest.approx(3))


def test_level2_takes_only_the_chosen_tracer(tmp_path):
    rows = "1,1,New-1\n1.5,1.25,new 1\n2,1.5,NEW1\n1,2,FBB\n2,5,FBB\n"
    found = calibrate_level2(write(tmp_path, f"pib_suvr,suvr,tracer\n{rows}"), tracer="new1")
    assert (found.tracer, found.fit.pairs, found.slope) == ("new1", 3, pytest.approx(200 / 1.067))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("pib_suvr,suvr,tracer\n1,1,FBB\n2,2,AV45\n3,3,FBB\n", [], "florbetaben, florbetapir, and each needs its own"),
        ("pib_suvr,suvr,tracer\n1,1,FBB\n2,2,\n3,3,FBB\n", [], "line 3: the tracer is empty"),
        ("pib_suvr,suvr,tracer\n1,1,FBB\n2,2,FBB\n3,3,FBB\n", ["--tracer", "AV45"], "no pairs of florbetapir"),
        ("pib_suvr,suvr,Tracer name\n1,1,x\n2,2,y\n3,3,x\n", [], "'tracer_name' seems to name tracers"),
        ("pib_suvr,suvr,study\n1,1,FBB\n2,2,AV45\n3,3,FBB\n", [], "'study' seems to name tracers"),
        ("pib,suvr\n1,1\n", [], "columns: pib_suvr, suvr"),
        ("pib_suvr,suvr\n1,1\n2,2\n", [], "at least 3"),
        ("pib_suvr,suvr\n1,1\n2,95\n3,3\n", [], "line 3, suvr: 95 is not an SUVR"),
        ("pib_suvr,suvr\n1,1\n1,2\n1,3\n", [], "same value in every row"),
        ("pib_suvr,suvr\n1,3\n2,2\n3,1\n", [], "does not rise"),
        ("id,pib_suvr,suvr\na,1,1\nb,1.5,1.3\nc,2,1.6\nSD,0.5,0.3\n", [], "line 5: 'SD' reads as a summary"),
        (",pib_suvr,suvr\n,1,1\n,2,1.6\nMean,1.5,1.3\n", [], "line 4: 'Mean' reads as a summary"),
        ("group,id,pib_suvr,suvr\nSC,a,1,1\nAD,b,2,1.6\nAD,Mean,2,1.6\n", [], "line 4: 'AD Mean' reads as a summary"),
        (PAIRS, ["--window", "70", "50"], "earlier minute"),
    ],
)
def test_level2_refuses(tmp_path, capsys, text, options, message):
    assert main(["level2", write(tmp_path, text), "-o", str(tmp_path / "out.json"), *options]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.json").exists()


def test_nothing_is_replaced_unasked_and_the_table_never(tmp_path):
    table, output = write(tmp_path, PAIRS), write(tmp_path, "mine", "out.json")
    assert main(["level2", table, "-o", output]) == 2
    assert main(["level2", table, "-o", table, "--overwrite"]) == 2
    assert (Path(output).read_text(), Path(table).read_text()) == ("mine", PAIRS)
    assert main(["level2", table, "-o", output, "--overwrite"]) == 0


@needs_shared
@pytest.mark.parametrize(
    ("tracer", "pairs", "slope", "intercept"),
    [
        ("florbetapir", 46, 174.8, -182.2),
        ("florbetaben", 35, 153.9, -154.5),
        ("flutemetamol", 74, 122.1, -121.5),
        ("nav4694", 55, 86.0, -88.3),
    ],
)
def test_level2_on_gaain(tracer, pairs, slope, intercept):
    found = calibrate_level2(TABLES / "gaain_pairs.csv", tracer=tracer)
    assert (found.fit.pairs, round(found.slope, 1), round(found.intercept, 1)) == (pairs, slope, intercept)


def test_level1_passes_from_a_prediction_folder(tmp_path, capsys):
    write(tmp_path, RESULTS + "AD1_FBB,florbetaben,1.5\n", "results.csv")
    assert main(["level1", str(tmp_path), write(tmp_path, PUBLISHED), "-o", str(tmp_path / "out.json")]) == 0
    written = json.loads((tmp_path / "out.json").read_text())
    figures = [written[key] for key in ("slope", "intercept", "r2", "young_mean_suvr", "patient_mean_suvr")]
    assert figures == pytest.approx([1, 0, 1, 1.2, 2.2])
    assert "not the standard's level 1" in capsys.readouterr().out


def test_level1_fails_on_each_criterion(tmp_path):
    results = write(tmp_path, RESULTS.replace("2.0", "2.4", 1).replace("AD10_PiB,pib,2.4", "AD10_PiB,pib,2.0"), "r.csv")
    verdict = calibrate_level1(results, write(tmp_path, PUBLISHED))
    # About the means of 50, Sxx and Syy are 10,850 and Sxy is 9,250.
    assert (verdict.slope, verdict.r2) == pytest.approx((9250 / 10850, (9250 / 10850) ** 2))
    assert not any(criterion.met for criterion in verdict.criteria)
    assert not verdict.passed


def test_level1_is_not_passed_by_losing_scans(tmp_path, capsys):
    results = write(tmp_path, RESULTS + "AD3_PiB,pib,\n", "results.csv")
    assert main(["level1", results, write(tmp_path, PUBLISHED + "AD3,100\nYC3,0\n")]) == 1
    printed = capsys.readouterr().out
    assert "NOT met" not in printed
    assert "Missing AD3: its scan has no suvr" in printed
    assert "Missing YC3: it has no PiB scan" in printed


@pytest.mark.parametrize(
    ("results", "published", "message"),
    [
        (RESULTS + "AD1_again,pib,2\n", PUBLISHED, "'AD1_PiB' and 'AD1_again'"),
        (RESULTS, PUBLISHED + "Mean,50\n", "line 6: 'Mean' is in neither group"),
        (RESULTS, PUBLISHED + "AD1,81\n", "listed again"),
        ("case,suvr\nother,1\n", PUBLISHED, "needs both groups"),
    ],
)
def test_level1_refuses(tmp_path, capsys, results, published, message):
    assert main(["level1", write(tmp_path, results, "results.csv"), write(tmp_path, published)]) == 2
    assert message in capsys.readouterr().err


@needs_shared
def test_level1_on_gaain_gives_the_published_anchors():
    verdict = calibrate_level1(TABLES / "gaain_pib.csv", TABLES / "gaain_pib.csv")
    assert (verdict.passed, verdict.young_controls, verdict.patients, verdict.warnings) == (True, 34, 45, ())
    assert (verdict.young_mean_suvr, verdict.patient_mean_suvr) == pytest.approx((1.009, 2.076), abs=0.001)


def test_level2_pairs_a_prediction_folders_scans_by_subject(tmp_path):
    scans = [("a", 1, 1.05), ("b", 1, 0.95), ("c", 2, 1.55), ("d", 2, 1.45), ("doubted", 1, 3), ("single", None, 3)]
    results = [
        CaseResult(case=f"{t}_{who}", subject=who, tracer=t, suvr=suvr, status="review" if who == "doubted" else "ok")
        for who, *suvrs in scans
        for t, suvr in zip(("pib", "novel"), suvrs, strict=True)
        if suvr
    ]
    results += [
        CaseResult(case=f"{t}_years_apart", subject="e", tracer=t, suvr=suvr, status="ok", date=date)
        for t, suvr, date in (("pib", 1, "2010-01-01"), ("novel", 2, "2015-01-01"))
    ]
    found = calibrate_level2(write_predictions(tmp_path, results).path)
    assert (found.tracer, found.slope) == ("novel", pytest.approx(200 / 1.067))
    assert [row.name for row in found.fit.left_out] == ["novel_doubted", "novel_single", "novel_years_apart"]
