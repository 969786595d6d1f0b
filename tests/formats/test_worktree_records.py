"""A worktree's record and an open conversation's file read back, unless they are newer."""

import json
from pathlib import Path

import attrs

from agentrepl.agent.changes.neighbours import Neighbours
from agentrepl.core.fs.folders import data_folder, state_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.fs.worktrees import find_worktree, worktrees_folder
from tests.support.files import write
from tests.support.released import V1


def test_a_worktrees_record_reads_back_whole():
    text, name = (V1 / "worktree.json").read_text(), "app-retries-3f2a9c"
    write(data_folder(), {f"worktrees/{name}.json": text})
    found = attrs.asdict(find_worktree(worktrees_folder() / name / "src"))
    found |= {"version": 1, "path": json.loads(text)["path"]}
    assert json.loads(json.dumps(found, default=str)) == json.loads(text)
    for other in (text.replace('"version": 1', '"version": 2'), text[:90], "[]"):
        write(data_folder(), {f"worktrees/{name}.json": other})
        assert find_worktree(worktrees_folder() / name) is None


def test_an_open_conversations_writes_read_back():
    text = (V1 / "open-conversation.jsonl").read_text()
    newer = text.replace('"version": 1', '"version": 2').replace("a.py", "b.py")
    write(state_folder(), {"open/one.jsonl": f"{text}[]\n{newer}"})
    neighbours = Neighbours(Workspace(Path("/app")))
    neighbours.join()
    overlap = neighbours.overlap(0, [])
    neighbours.leave()
    assert ([each.path for each in overlap.changes], overlap.has_command) == (["a.py"], True)
