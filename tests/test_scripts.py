"""The scripts find their project with a system's plainest tools, and a short soak passes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("command", "tools"), [("sh my*/scripts/run", ["dirname"]), ("./link", ["dirname", "realpath"])]
)
def test_run_finds_its_project(tmp_path, command, tools):
    scripts, programs = tmp_path / "my project/scripts", tmp_path / "bin"
    scripts.mkdir(parents=True)
    programs.mkdir()
    shutil.copy(Path(__file__).parents[1] / "scripts/run", scripts)
    (scripts / "environment.sh").write_text('echo "$root"; exit')
    (tmp_path / "link").symlink_to(scripts / "run")
    for name in ("sh", *tools):
        (programs / name).symlink_to(shutil.which(name) or pytest.skip(f"there is no {name}"))
    environment = {"PATH": str(programs), "CDPATH": str(tmp_path)}
    said = subprocess.check_output(["sh", "-c", command], cwd=tmp_path, env=environment, text=True)
    assert said == f"{scripts.parent.resolve()}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_short_soak_passes():
    command = [sys.executable, "-m", "scripts.soaking", "--seed", "1", "--calls", "30"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
