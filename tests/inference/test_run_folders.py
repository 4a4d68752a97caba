"""What an output folder survives: a second run, a person's edits, a kill, and a machine that runs out.

The scans are damaged files, which get their rows without a network being run.
"""

import errno
import functools
import json
import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from amyfp.cli.predict import main
from amyfp.core import heap
from amyfp.core.errors import ScanError
from amyfp.inference import batch
from amyfp.inference.predictor import Predictor
from amyfp.io.overwriting import Ledger
from amyfp.reporting.report import Report
from amyfp.workflows import predict

AGAIN = ["--continue_prediction", "--overwrite"]
HOLD_A_LOCK = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"


_predictor, _report = functools.cache(Predictor), functools.cache(Report)


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predict, "Predictor", _predictor)
    monkeypatch.setattr(predict, "Report", _report)
    Path("in").mkdir()
    for case in "ab":
        Path(f"in/{case}.nii").write_text("damaged")


def call(*options):
    return main(["-i", "in", "-o", "out", "-np", "1", *options])


def part(index, count=2):
    return ["-num_parts", str(count), "-part_id", str(index)]


def codes():
    return pd.read_csv("out/findings.csv").code.tolist()


def kept():
    return {path.name: path.read_bytes() for path in Path("out").glob("*edited*")}


def before_the_first_scan(monkeypatch, action):
    def read_scan(*arguments, original=batch.read_scan, **options):
        monkeypatch.setattr(batch, "read_scan", original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(batch, "read_scan", read_scan)


@pytest.mark.parametrize(
    ("live", "second"),
    [
        ([], []),
        ([], ["--overwrite"]),
        ([], ["--continue_prediction"]),
        ([], part(1)),
        (part(0), ["--overwrite"]),
        (part(0), [*part(0), "--continue_prediction"]),
        (part(0), part(1, 3)),
        (part(0), [*part(1), "--overwrite", "--tracer", "pib"]),
    ],
)
def test_a_second_run_in_a_live_runs_folder_is_refused(monkeypatch, live, second):
    # A command sets a signal's handler, which only the main thread may do.
    monkeypatch.setattr(predict, "map_on_shared_cores", lambda function, jobs, _: map(function, jobs))
    exits = []
    before_the_first_scan(monkeypatch, lambda: exits.append(call(*second)))
    assert (call(*live), exits) == (1, [2])
    assert codes() == ["file_damaged"] * (1 if live else 2)


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_two_live_parts_share_a_folder(monkeypatch, options):
    before_the_first_scan(monkeypatch, lambda: predict.predict("in", "out", parts=2, part=1, overwrite=bool(options)))
    call(*part(0), *options)
    assert (codes(), kept()) == (["file_damaged"] * 2, {})


def test_a_killed_run_leaves_no_lock(capsys):
    call()
    (lock,) = Path("out/bookkeeping/locks").glob("*-of-*")
    with subprocess.Popen([sys.executable, "-c", HOLD_A_LOCK, lock], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        assert call("--overwrite") == 2
        assert "Another run is writing into out" in capsys.readouterr().err
        other.kill()
    assert call("--overwrite") == 1


@pytest.mark.parametrize("again", AGAIN)
def test_every_edited_table_is_kept_and_never_over_an_earlier_one(capsys, again):
    call()
    as_excel_saves_it = b"\xef\xbb\xbf" + Path("out/results.csv").read_bytes().replace(b",", b";")
    edits = {"results.csv": as_excel_saves_it, "changes.csv": b"mine", "labels_itksnap.txt": b"red", "labels.csv": b""}
    for name, content in edits.items():
        Path("out", name).write_bytes(content)
    call(again)
    assert "results.csv may hold your edits, so it is kept as results_edited_1.csv" in capsys.readouterr().out
    Path("out/results.csv").write_bytes(b"second thoughts")
    call(again)
    call(again)
    first = {name.replace(".", "_edited_1."): content for name, content in edits.items()}
    assert kept() == first | {"results_edited_2.csv": b"second thoughts"}
    assert pd.read_csv("out/results.csv").case.tolist() == ["a", "b"]


def test_an_edit_made_during_the_run_is_kept(monkeypatch):
    call()
    before_the_first_scan(monkeypatch, lambda: Path("out/results.csv").write_bytes(b"mine"))
    call("--continue_prediction")
    assert kept() == {"results_edited_1.csv": b"mine"}


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("step", ["touch", "rename", "replace", "unlink"])
def test_a_stop_at_any_step_of_a_rewrite_loses_nothing_and_raises_no_alarm(monkeypatch, step, edited):
    ledger, path = Ledger(Path("out/ledger")), Path("out/table.csv")

    def write(content):
        with ledger.replacing(path) as partial:
            partial.write_bytes(content)

    write(b"first")
    if edited:
        path.write_bytes(b"mine")
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Path, step, Mock(side_effect=KeyboardInterrupt))
        write(b"second")
    write(b"third")
    assert (path.read_bytes(), kept()) == (b"third", {"table_edited_1.csv": b"mine"} if edited else {})


def allocate_in_a_reader():
    try:
        torch.empty(2**60, dtype=torch.uint8)
    except RuntimeError as error:
        raise ScanError("file_damaged", "It seems damaged.") from error


@pytest.mark.parametrize(
    "allocate", [lambda: np.empty(2**60, np.uint8), lambda: torch.empty(2**60, dtype=torch.uint8), allocate_in_a_reader]
)
def test_a_scan_that_lacked_memory_is_told_so_and_read_when_the_advice_is_followed(monkeypatch, capsys, allocate):
    before_the_first_scan(monkeypatch, allocate)
    assert (call(), codes()) == (1, ["out_of_memory", "file_damaged"])
    assert "--continue_prediction" in capsys.readouterr().out
    call("--continue_prediction")
    assert codes() == ["file_damaged"] * 2


def test_a_scan_that_lacked_memory_beside_others_is_read_again_alone(monkeypatch):
    before_the_first_scan(monkeypatch, Mock(side_effect=MemoryError))
    call("-np", "2")
    assert codes() == ["file_damaged"] * 2


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, "No space"), "disk is full"),
        (OSError(errno.EDQUOT, "Over quota"), "quota is used up"),
        (MemoryError(), "ran out of memory"),
    ],
)
def test_a_machine_that_runs_out_stops_the_run_and_blames_no_scan(monkeypatch, capsys, error, words):
    with monkeypatch.context() as patch:
        patch.setattr(Report, "write_index", Mock(side_effect=error))
        if isinstance(error, OSError):
            before_the_first_scan(patch, Mock(side_effect=error))
        assert call() == 2
    assert words in (told := capsys.readouterr().err)
    assert "--continue_prediction" in told
    assert set(codes()) <= {"file_damaged"}
    assert (call("--continue_prediction"), codes()) == (1, ["file_damaged"] * 2)


def test_a_limit_on_file_size_leaves_only_whole_files(capsys):
    for number in range(8):  # So that the list is the largest file, and the only one over the limit.
        Path(f"in/{number}.nii").write_text("damaged")
    call()
    whole = {path.name: path.read_bytes() for path in Path("out").glob("*.*") if path.name != "run.json"}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole["index.html"]) - 1, limits[1]))
    try:
        assert call("--overwrite") == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "ulimit -f" in capsys.readouterr().err
    assert {(path.name, path.read_bytes()) for path in Path("out").glob("[!r]*.*")} < set(whole.items())
    call("--continue_prediction")
    assert all(Path("out", name).read_bytes() == content for name, content in whole.items())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_text_stop_nothing(capsys):
    name = os.fsdecode("Müller".encode("latin-1"))
    folder = Path("in").rename(name)
    for file in (f"{name}.nii", f"{name}_T1w.nii"):
        (folder / file).write_text("damaged")
    for again in AGAIN:
        assert main(["-i", name, "-o", f"{name}_out", again]) == 1
    assert json.loads(Path(f"{name}_out/run.json").read_text())["skipped"][0]["path"].endswith("ller_T1w.nii")
    assert pd.read_csv(f"{name}_out/findings.csv").code.tolist() == ["file_damaged"] * 3
    assert "ller_out" in capsys.readouterr().out


def test_equations_are_recorded_and_continued_in_any_order():
    for tracer in ("pib", "fbb"):
        Path(f"{tracer}.json").write_text(json.dumps({"tracer": tracer, "slope": 100, "intercept": -100}))
    call("--equation", "pib.json", "--equation", "fbb.json")
    stored = json.loads(Path("out/run.json").read_text())["options"]["equations"]
    assert {each["tracer"] for each in stored} == {"pib", "fbb"}
    assert len(predict.predict("in", "out", equation=["fbb.json", Path("pib.json")], resume=True)) == 2
    assert call("--equation", "pib.json", "--continue_prediction") == 2


def test_only_a_command_changes_the_allocator(monkeypatch):
    monkeypatch.setattr(heap, "ctypes", ctypes := Mock())
    monkeypatch.setattr(heap.platform, "libc_ver", lambda: ("glibc", ""))
    predict.predict("in", "out")
    heap.keep_large_blocks_off_the_heap()
    assert not ctypes.CDLL().mallopt.called
    call("--overwrite")
    assert ctypes.CDLL().mallopt.called


def test_a_file_that_only_has_the_name_of_an_output_is_neither_removed_nor_replaced(capsys):
    call()
    own = [Path("out", name) for name in ("mni/a.nii.gz", "zmaps/a.nii.gz", "suvr/a.nii.gz", "a.npz")]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert [call(option) for option in AGAIN] == [1, 1]
    assert call("--overwrite", "--save_probabilities") == 2
    assert "a.npz exists, and is not from the run" in capsys.readouterr().err
    assert [path.read_text() for path in own] == ["mine"] * 4


def decisions():
    return pd.read_csv("out/results.csv", keep_default_na=False).decision.tolist()


@pytest.mark.parametrize(
    "calls", [[[AGAIN[0]]], [[AGAIN[1]]], [[AGAIN[1], *part(1)], [AGAIN[1], *part(0)]]], ids=[*AGAIN, "parts"]
)
def test_no_run_discards_a_decision_or_passes_it_on_to_another_scan(calls):
    call()
    Path("out/reviews.csv").write_bytes(typed := b"Case;Decision\r\na;Rejected\r\nb;Accepted\r\n")
    Path("in/b.nii").write_text("another scan")
    for options in calls * 2:
        call(*options)
    assert (decisions(), kept()) == (["reject", "outdated_accept"], {})
    assert Path("out/reviews.csv").read_bytes() == typed
    script = Path("out/decisions.js").read_text().removeprefix("window.amyfpDecisions = ").removesuffix(";\n")
    assert json.loads(script)["b"] == {"decision": "accept", "reviewer": "", "note": "", "time": "", "outdated": True}


def test_a_decision_that_is_not_understood_stops_a_run_before_it_removes_anything(capsys):
    call()
    Path("out/reviews.csv").write_text("case,decision\na,maybe\n")
    assert call("--overwrite") == 2
    assert "line 2: the decision on 'a' is 'maybe'" in capsys.readouterr().err
    assert decisions() == ["", ""]


def test_an_acceptance_that_is_typed_during_a_run_holds_only_for_a_scan_that_has_been_read(monkeypatch):
    def read_job(job, *others):
        if job.case == "b":
            Path("out/reviews.csv").write_text("case,decision\na,accept\nb,accept\n")
        return batch.read_job(job, *others)

    monkeypatch.setattr(predict, "read_job", read_job)
    call("-np", "1")
    assert decisions() == ["accept", "outdated_accept"]
