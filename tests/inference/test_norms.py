"""Normal databases, from made-up results whose distribution is known."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import amyfp
from amyfp.atlas.spaces import MNI_AFFINE, MNI_SHAPE
from amyfp.cli.make_norms import main
from amyfp.core.image import Image
from amyfp.inference.scoring import with_z_scores
from amyfp.io.images import write_image
from amyfp.io.json_files import read_json, write_json
from amyfp.io.norms import read_norms
from amyfp.quantification.norms import Normal, basis_of, terms
from amyfp.schemas.norms import Ages
from amyfp.schemas.reading import Normalised, Reading
from amyfp.schemas.results import CaseResult, RegionResult, Run
from tests.support.made_up_results import write_predictions

YEARS = np.arange(60, 80) + 0.37
SUVRS = 1 + 0.01 * YEARS + np.random.default_rng(0).normal(0, 0.03, 20)


def result(case, suvr, age=70, group="Control", **facts):
    regions = [
        RegionResult(region=name, volume_ml=1, mean=mean, suvr=None, reference=None)
        for name, mean in (("cortex", 500 * suvr), ("cerebellum_voi", 500))
    ]
    usual = {"status": "ok", "tracer": "pib", "image_reference": "cerebellum_voi", "regions": regions}
    usual["resolution_mm"] = 6
    return CaseResult(case=case, own_columns={"age": str(age), "group": group}, **usual | facts)


def flat(value):
    return Image(np.full(MNI_SHAPE, value, np.float32), MNI_AFFINE)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    controls = [result(f"Smith{n}", SUVRS[n], YEARS[n], subject=f"s{n}", date="2020-01-01") for n in range(20)]
    others = [
        result("flagged", 9, status="review"),
        result("late", 9, window_min=(60, 70)),
        result("again", 9, subject="s3", date="2022-01-01"),
        result("patient", 3, group="AD"),
        result("ageless", 1.7, age="90+", group="AD"),
        result("other", 9, tracer="florbetaben"),
    ]
    folder = write_predictions(tmp_path_factory.mktemp("run"), [*controls, *others])
    made = read_json(folder.run_path, Run)
    write_json(folder.run_path, made.model_copy(update={"options": made.options.model_copy(update={"save_mni": True})}))
    for each, suvr in zip(controls, SUVRS, strict=True):
        write_image(folder.mni_path(each.case), flat(suvr))
    shutil.copy(folder.mni_path("Smith0"), folder.mni_path("patient"))
    return folder.path


@pytest.fixture(scope="module")
def made(run):
    return amyfp.make_norms(run, run / "norms", tracer="PiB", where={"Group": "control"})


@pytest.fixture
def score(run, made):
    def score(scan, age, model="", wanted_mm=None):
        reading = Reading(scan, reference=("cerebellum_voi", 500), normalised=Normalised(flat(900), None, None))
        return with_z_scores(reading, [read_norms(run / "norms")], basis_of(scan, model, None, wanted_mm), age)

    return score


@pytest.mark.parametrize("adjusted", [False, True])
def test_5_percent_of_new_controls_pass_with_only_20_in_the_norms(adjusted):
    rng, ages = np.random.default_rng(1), Ages(mean_years=YEARS.mean(), sd_years=YEARS.std()) if adjusted else None
    *controls, new = ((0.3 * age * adjusted + rng.normal(size=40_000), age) for age in (*YEARS, 84))
    controls[0][0][::2] = np.nan
    normal = Normal.of(sum(terms(values, ages, age) for values, age in controls), 20, ages)
    assert np.mean(np.abs(normal.z_scores(new[0], ages, new[1])) > 1.96) == pytest.approx(0.05, abs=0.004)


def test_only_sound_first_visits_of_one_kind_go_in_and_nobody_is_named(run, made):
    assert (len(made.controls), made.outliers, set(made.left_out)) == (20, {}, {"flagged", "late", "again"})
    text = (run / "norms/norms.json").read_text()
    assert not re.search(r"Smith|\d\.37\b|2020", text)
    assert json.loads(text)["format_version"] == 1
    assert np.isnan(read_norms(run / "norms").images["mean"].data[45, 104, 20])


def test_a_z_score_is_that_of_the_textbooks_prediction_interval(score):
    line, spread = stats.linregress(YEARS, SUVRS), YEARS.var() * 20
    t = (1.8 - line.intercept - line.slope * 65) / (
        line.stderr * np.sqrt(spread * (1 + 1 / 20 + (65 - YEARS.mean()) ** 2 / spread))
    )
    expected, scored = (
        stats.norm.isf(stats.t.sf(t, 18)),
        score(result("new", 1.8, window_min=(50.5, 69.5), resolution_mm=7.5), 65),
    )
    assert [row.z for row in scored.result.regions] == [pytest.approx(expected, abs=0.006), None]
    assert scored.z_map.data[45, 54, 45] == pytest.approx(expected, abs=0.006)
    assert scored.result.findings == ()
    assert "far from this person's age" in score(result("young", 1.8), 30).result.message


@pytest.mark.parametrize(
    ("facts", "call", "told"),
    [
        ({"tracer": "florbetaben"}, {}, "the controls had pib, and this scan florbetaben"),
        ({"window_min": (40, 60)}, {}, "at 50-70 minutes, and this scan at 40-60"),
        ({"image_reference": "cortex"}, {}, "reference is cerebellum_voi"),
        ({}, {"model": "new"}, "another model"),
        ({}, {"wanted_mm": 8}, "no --resolution, and this scan 8 mm"),
        ({"resolution_mm": 7.6}, {}, "was 6-6 mm, and this scan's is 7.6, so read both with --resolution 8"),
        ({"resolution_mm": 4}, {}, "this scan's is 4, so read both with --resolution 6"),
        ({}, {"age": None}, "column age"),
    ],
)
def test_an_unlike_scan_gets_none_and_is_told_why(score, facts, call, told):
    scored = score(result("new", 1.8, **facts), **{"age": 70} | call)
    assert told in scored.result.message
    assert (scored.z_map, scored.result.regions[0].z, scored.result.status) == (None, None, "ok")


def test_controls_with_raised_tau_are_named_though_they_hide_each_other_in_the_norms(run, tmp_path):
    def control(n):
        measure = {"suvr": 1, "reference": "any", "category": "positive" if n < 4 else "negative"}
        facts = {"tracer": "flortaucipir", "kind": "tau", "measures": {"centaur_mesial_temporal": measure}}
        return result(f"Smith{n}", SUVRS[n] + (n < 4), **facts)

    folder = write_predictions(tmp_path / "run", list(map(control, range(20))))
    shutil.copy(run / "run.json", folder.run_path)
    shutil.copytree(run / "mni", folder.path / "mni")
    assert list(amyfp.make_norms(folder.path, tmp_path / "norms").outliers) == [f"Smith{n}" for n in range(4)]


def test_an_outlier_is_named(run, tmp_path, capsys):
    assert main(["-i", str(run), "-o", str(tmp_path / "norms"), "--tracer", "pib", "--exclude", "ageless"]) == 0
    assert re.findall(r"(\w+) is an outlier: its z-score in (\w+)", capsys.readouterr().out) == [("patient", "cortex")]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ("", "Add --tracer"),
        ("--tracer pib", "no number of years for ageless"),
        ("--tracer pib --where group=control --exclude Smith0", "there are 19"),
        ("--where group=healthy", "Its values are: AD, Control"),
        ("--exclude smith0", "no case 'smith0'"),
        ("-o norms", "Add --overwrite"),
        ("-o mni --overwrite", "holds no norms"),
        ("-i mni", "holds no run"),
    ],
)
def test_a_wrong_call_says_what_to_do(run, made, monkeypatch, capsys, options, told):
    monkeypatch.chdir(run)
    assert main(["-i", ".", "-o", "new", *options.split()]) == 2
    assert told in capsys.readouterr().err
    assert not Path("new").exists()


def test_a_rejected_scan_is_no_control(run, tmp_path, caplog):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("mni", "norms"))
    (copy / "reviews.csv").write_text("case,decision\nSmith7,reject\nSmith8,accept\nflagged,accept\n")
    with caplog.at_level("INFO"), pytest.raises(amyfp.AmyfpError, match="there are 19"):
        amyfp.make_norms(copy, tmp_path / "norms", tracer="pib", where={"group": "control"})
    assert "Left out Smith7: it is rejected" in caplog.text
