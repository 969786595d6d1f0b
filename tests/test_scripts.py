"""The scripts find their project with a system's plainest tools, and a short soak passes."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from agentrepl.core.fs.folders import data_folder
from scripts.soaking.ledger import Ledger
from tests.support.mock_api import MockApi, Reply, Use
from tests.support.warm import COMMAND, run_to_end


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


def test_the_soak_expects_the_calls_that_a_compaction_keeps_and_misses_a_lost_one(tmp_path):
    (tmp_path / "a").write_text("a line of text\n" * 300)
    reads = [Reply(Use("read", {"file_path": "a"})) for _ in range(8)]
    with MockApi(*reads, otherwise=Reply("Done.")) as api:
        environment, typed = {**os.environ, **api.environment}, "go\n/compact\nmore\n"
        run_to_end([COMMAND, "--plain"], folder=tmp_path, environment=environment, typed=typed)
    body = api.requests[-1]
    assert "toolu_8_" in str(body) and "toolu_1_" not in str(body)
    with closing(Ledger(data_folder() / "conversations", Counter())) as ledger:
        ledger.asked(body, is_summary=False, is_subagent=False)
        assert ledger.faults() == []
        del body["messages"][3:5]  # a call and its result
        ledger.asked(body, is_summary=False, is_subagent=False)
        assert "differ from its log" in ledger.faults()[0]
