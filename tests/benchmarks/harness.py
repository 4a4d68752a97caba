"""Timing whole processes, and the peers' own environments. docs/benchmarks.md says how to run the benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

GB = 2**30
PEERS = {
    "dccc": ["dcccpy==0.2.0", "dcccpy-linux-runtime"],
    "nnunet": ["torch==2.13.0", "nnunetv2==2.8.1"],
}


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float
    output: str


def run(*command, codes=(0,), **variables):
    """The peak is the largest process's, or that of all together when last looked at, if that is more."""
    with tempfile.TemporaryFile("w+") as log:
        began, together, next_look_s = time.perf_counter(), 0, 1
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            elapsed = time.perf_counter() - began
            with suppress(psutil.Error):
                if elapsed > next_look_s and (children := process.children(recursive=True)):
                    next_look_s = elapsed + 2  # looking takes time from the cores that are being measured
                    together = max(together, sum(each.memory_full_info().pss for each in (process, *children)))
            time.sleep(min(0.005 + elapsed / 200, 1))
        seconds = time.perf_counter() - began
        log.seek(0)
        usage = Usage(seconds, max(1024 * ended[2].ru_maxrss, together) / GB, log.read())
    if os.waitstatus_to_exitcode(ended[1]) not in codes:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{usage.output[-3000:]}")
    return usage


def amyfp(command, *arguments, **options):
    return run(Path(sys.executable).with_name(f"amyfp_{command}"), *arguments, **options)


def peer(name, work):
    """The folder of a peer's programs, which are installed on first use."""
    programs = work / f"peer_{name}/bin"
    if not (programs / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
        subprocess.run([programs / "pip", "install", "--quiet", *PEERS[name]], check=True)
        (programs / "installed").touch()
    return programs


def checked_out(commit, work):
    """A folder that, as PYTHONPATH, makes the commands run that commit's code."""
    if not (folder := work / commit).exists():
        folder.mkdir()
        subprocess.run(
            ["tar", "-x", "-C", folder], input=subprocess.check_output(["git", "archive", commit]), check=True
        )
        (folder / "planners").rename(folder / "amyfp_planners")
        run(sys.executable, "-m", "compileall", folder)
    return folder


def use_roots(work):
    run(sys.executable, "-m", "compileall", "amyfp", "planners")  # As an installation does.
    work.mkdir(parents=True, exist_ok=True)
    os.environ.update({root: str(work / root) for root in ("amyfp_raw", "amyfp_preprocessed", "amyfp_results")})
