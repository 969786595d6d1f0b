import datetime
import os
import subprocess

from agentrepl.agent.context import system_prompt
from agentrepl.agent.context.system_prompt import build_system_prompt
from agentrepl.core.fs.workspace import Workspace
from tests.support.mock_api import Reply


async def test_names_the_workspace_and_the_date_and_never_changes(start, api, tmp_path):
    today = datetime.date.today()
    async with start(Reply("One."), Reply("Two."), system=None) as rig:
        await rig.ask()
        subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
        await rig.ask()
    first, second = (request["system"][0]["text"] for request in api.requests)
    assert first == second
    assert f"Workspace: {tmp_path.resolve()}\n" in first
    assert any(f"Date: {day}" in first for day in (today, datetime.date.today()))


async def test_git_state_is_bounded_and_leaves_the_index_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(system_prompt, "GIT_SECONDS", 30)
    (tmp_path / "tracked").write_text("a")
    setup = "git init -qb trunk; git add .; git -c user.name=a -c user.email=a@b commit -qm Begin"
    subprocess.run(["sh", "-ec", setup], cwd=tmp_path, check=True)
    os.utime(tmp_path / "tracked", (1, 1))  # which a plain `git status` would record
    for number in range(30):
        (tmp_path / f"new{number}").touch()
    index = (tmp_path / ".git/index").read_bytes()
    prompt = await build_system_prompt(Workspace(tmp_path))
    assert all(words in prompt for words in ("## trunk", "?? new0", "and 11 more", " Begin"))
    assert (tmp_path / ".git/index").read_bytes() == index


async def test_nothing_that_a_repository_names_is_run(tmp_path, monkeypatch):
    monkeypatch.setattr(system_prompt, "GIT_SECONDS", 30)
    setup = """git init -qb trunk; mkdir app; echo a > app/f; git add .; touch -t 200001010000 app/f
        echo '* filter=x' > .git/info/attributes; git config filter.x.clean 'touch ~/ran; cat'
        git config core.fsmonitor 'touch ~/ran'"""
    subprocess.run(["sh", "-ec", setup], cwd=tmp_path, check=True)
    prompt = await build_system_prompt(Workspace(tmp_path / "app"))
    assert prompt.endswith("on trunk\nA  f\nRecent commits:\nnone")
    assert not os.path.exists(os.path.expanduser("~/ran"))


async def test_a_slow_or_missing_git_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(system_prompt, "GIT_SECONDS", 0.05)
    workspace = Workspace(tmp_path / "app")
    subprocess.run(["git", "init", "-q", workspace.root], check=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (await build_system_prompt(workspace)).endswith("Git: state unknown")
    (tmp_path / "git").write_text("#!/bin/sh\nexec /bin/sleep 999\n")
    (tmp_path / "git").chmod(0o755)
    assert (await build_system_prompt(workspace)).endswith("Git: state unknown")
    assert (await build_system_prompt(Workspace(tmp_path))).endswith("Git: no repository found")
