"""The scripts find their project from anywhere, with a system's plainest tools."""

import shutil
import subprocess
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
