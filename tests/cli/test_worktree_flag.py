"""`--worktree` through the installed command."""

import json
import os
import subprocess

from tests.support.api_fixtures import api
from tests.support.command import run
from tests.support.mock_api import Reply, Use
from tests.support.pty import COMMAND
from tests.support.repositories import git, repository

__all__ = ["api", "run"]


def test_a_script_works_in_a_worktree_and_the_plain_layout_merges_it(run, api, tmp_path):
    repository(tmp_path, {".agentrepl/config.toml": '[worktree]\nsetup = "touch untrusted"\n'})
    api.add(Reply(Use("write", {"file_path": "new", "content": "x\n"})), Reply("Done."))
    done = run("-pw", "--mode", "edits", "--output", "json", "add it", **api.environment)
    assert json.loads(done.stdout)["text"] == "Done." and "The worktree is kept" in done.stderr
    result = json.loads(done.stdout)
    assert git(result["worktree"], "status", "-sb").splitlines() == [
        f"## {result['branch']}",
        "?? new",
    ]
    assert git(tmp_path, "status", "--short") == ""
    merged = subprocess.run(
        [COMMAND, "--plain", "-c"],
        cwd=tmp_path,
        env={**os.environ, **api.environment},
        input="/merge\ny\n",
        capture_output=True,
        text=True,
    )
    assert git(tmp_path, "status", "--short") == "?? new", merged.stdout + merged.stderr
    assert "The worktree is removed" in merged.stderr
    assert len(git(tmp_path, "worktree", "list").splitlines()) == 1


def test_it_cannot_resume(run):
    done = run("-w", "-c")
    assert done.returncode == 2 and "--worktree starts a new conversation" in done.stderr
