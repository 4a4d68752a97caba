import configparser
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tomllib import loads

import pytest

import amyfp
from amyfp.core.resources import BUILTIN_MODEL, RESOURCES
from tests.support.roots import ROOT

COMMANDS = loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]


def test_every_package_is_installed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("amyfp/**/__init__.py")}
    assert set(setup["options"]["packages"].split()) == found | {"amyfp_planners"}


def test_what_ships_is_under_30_mb_and_holds_no_pickle():
    assert sum(path.stat().st_size for path in RESOURCES.rglob("*")) < 30e6
    assert {path.suffix for path in BUILTIN_MODEL.rglob("*.*")} <= {".json", ".safetensors", ".md"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_help(name, capsys):
    with pytest.raises(SystemExit) as raised:
        import_module(COMMANDS[name].partition(":")[0]).main(["--help"])
    assert raised.value.code == 0
    assert f"usage: {name}" in capsys.readouterr().out


def test_no_command_imports_a_heavy_library_before_it_acts():
    modules = ", ".join(target.partition(":")[0] for target in COMMANDS.values())
    script = f"import sys, {modules}; print(sorted({{'torch', 'numpy', 'pandas', 'pydantic'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_citation_is_of_this_version():
    version = loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()


def test_a_commands_own_process_keeps_its_output_and_exit_code_and_leaves_no_temporary_file(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    (tmp_path / "a.nii").write_text("no scan")
    amyfp.export_model(tmp_path / "model.zip", model="builtin")
    call = [Path(sys.executable).with_name("amyfp_predict"), "-i", "a.nii", "-o", "out", "-m", "model.zip"]
    done = subprocess.run(call, cwd=tmp_path, env={"TMPDIR": str(scratch)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr, list(scratch.iterdir())) == (1, "", [])
    assert "1 failed" in done.stdout
