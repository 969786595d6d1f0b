import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentrepl.core.events import Noticed
from agentrepl.core.undo_plans import CannotUndo
from agentrepl.model.scripted import ScriptedModel
from agentrepl.undo.apply import recover
from tests.support.agent_rig import Rig
from tests.support.desk import Desk

START = "mkdir d e; echo old | tee a b d/c e/gone swap"
COMMAND = "echo new | tee a b d/c made; chmod +x b; rm -r e swap; mkdir swap; echo x > swap/in"
ROLLED_BACK = "Your last undo here was cut short, and has been rolled back."

# It stops itself at the given write, with the bytes in a temporary file.
UNDO_AND_STOP = f"""
import itertools, os, signal, sys
from pathlib import Path
from tests.support.desk import Desk
desk = Desk(Path(sys.argv[1]))
desk.user({START!r})
plan = desk.plan(desk.call({COMMAND!r}))
writes = itertools.count()
os.fsync = lambda fd: next(writes) == int(sys.argv[2]) and os.kill(os.getpid(), signal.SIGSTOP)
desk.apply(plan)
"""


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def changed(tmp_path_factory):
    other = Desk(tmp_path_factory.mktemp("other"))
    other.user(f"{START}; {COMMAND}")
    return other.tree()


def kill_in_mid_undo(desk, write):
    argv = [sys.executable, "-c", UNDO_AND_STOP, desk.root.parent, str(write)]
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2]) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            half_done = desk.tree()
            assert (recover(desk.files), desk.tree()) == ([], half_done)  # its owner lives
        finally:
            process.send_signal(signal.SIGKILL)


def test_a_file_edited_after_planning_stops_it_all(desk):
    desk.user(START)
    plan = desk.plan(desk.call(COMMAND))
    desk.user("echo mine >> made")
    before = desk.tree()
    with pytest.raises(CannotUndo, match="made: it has just changed"):
        desk.apply(plan)
    assert desk.tree() == before


@pytest.mark.parametrize("failing", range(6))
def test_a_full_disk_at_any_write_changes_nothing(desk, changed, monkeypatch, failing):
    desk.user(START)
    plan = desk.plan(desk.call(COMMAND))
    writes = iter(range(99))

    def fsync(_):
        if next(writes) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(CannotUndo, match="no space left on device"):
        desk.apply(plan)
    assert (desk.tree(), recover(desk.files)) == (changed, [])


@pytest.mark.parametrize("write", [1, 3, 5])
async def test_a_kill_in_mid_undo_is_rolled_back_at_the_next_start(desk, changed, tmp_path, write):
    kill_in_mid_undo(desk, write)
    assert desk.tree() != changed
    for root, notices in ((tmp_path, []), (desk.root, [ROLLED_BACK]), (desk.root, [])):
        async with Rig(ScriptedModel([]), root, snapshots=desk.files.objects) as rig:
            assert [each.text for each in rig.of(Noticed) if "undo" in each.text] == notices
    assert desk.tree() == changed


def test_recovery_keeps_what_the_user_has_edited_since(desk, changed):
    kill_in_mid_undo(desk, 3)
    desk.user("echo mine >> a")
    [notice] = recover(desk.files)
    assert "Left alone, as edited since: a." in notice
    assert desk.tree() == changed | {"a": (changed["a"][0], b"old\nmine\n")}
    assert (Path(notice.split()[-1][:-1]) / "1-a").read_text() == "new\n"


JOURNAL_1 = """{"version": 1, "workspace": WORKSPACE, "direction": "undo", "new_folders": ["d"], "files": [
{"path": "a", "before": {"blob": "3e757656cf36eca53338e520d134963a44f793f8", "mode": 33188}, "after": null},
{"path": "d/b", "before": null, "after": {"blob": "3367afdbbf91e638efe983616377c60477cc6612", "mode": 33188}}
]}"""  # noqa: E501


def leave_journal(desk, text):
    for data in (b"old\n", b"new\n"):
        desk.files.objects.put(data)
    path = desk.files.objects.folder / "journals" / "0.json"
    path.parent.mkdir()
    path.write_text(text.replace("WORKSPACE", json.dumps(str(desk.files.workspace.root))))
    desk.user("umask 22; mkdir d; echo old > d/b")
    return path


def test_a_journal_of_version_1_is_read(desk):
    leave_journal(desk, JOURNAL_1)
    assert recover(desk.files) == [ROLLED_BACK]
    assert desk.tree() == {"a": (0o100644, b"new\n")}


@pytest.mark.parametrize("text", [JOURNAL_1.replace(": 1,", ": 2,"), JOURNAL_1[:99], "[]"])
def test_a_newer_or_damaged_journal_is_named_and_left(desk, text):
    path = leave_journal(desk, text)
    [notice] = recover(desk.files)
    assert str(path) in notice
    assert (path.exists(), desk.words("d/b")) == (True, "old")
