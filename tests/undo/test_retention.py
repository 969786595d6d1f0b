import os
import time
from pathlib import Path

from agentrepl.agent.changes.undo_service import delete_with_snapshots
from agentrepl.core.calls import Facts, FileChange, FileState, Result
from agentrepl.core.effects import FileImpact
from agentrepl.core.events import CallFinished, ConversationStarted, PromptSent
from agentrepl.core.fs.workspace import Workspace
from agentrepl.store.log import Log
from agentrepl.undo import retention
from agentrepl.undo.retention import Lease, project_objects, prune_if_due
from agentrepl.undo.snapshotter import Snapshotter

DAY = 24 * 3600


def age(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def put(objects, data, days_ago):
    blob = objects.put(data)
    age(objects.folder / "objects" / blob[:2] / blob[2:], days_ago)
    return blob


def held(objects):
    return {objects.get(p.parent.name + p.name) for p in objects.folder.glob("objects/*/*")}


def prune():
    prune_if_due(lambda: None)


def test_what_nothing_wanted_for_thirty_days_goes_once_a_day():
    objects = project_objects(Path("/a"))
    put(objects, b"old", 31), put(objects, b"new", 29), put(objects, b"again", 40)
    objects.put(b"again")
    prune()
    assert held(objects) == {b"new", b"again"}
    put(objects, b"old", 31)
    prune()
    assert b"old" in held(objects)


def test_the_oldest_of_all_projects_go_when_there_is_too_much(monkeypatch):
    one, two = project_objects(Path("/a")), project_objects(Path("/b"))
    put(one, b"1", 1), put(two, b"2", 2), put(one, b"3", 3)
    each = next(two.folder.glob("objects/*/*")).stat().st_blocks * 512
    monkeypatch.setattr(retention, "MAX_BYTES", each * 2)
    prune()
    assert (held(one), held(two)) == ({b"1"}, {b"2"})


def test_what_a_running_instance_has_used_stays_but_a_crashed_ones_goes(monkeypatch):
    monkeypatch.setattr(retention, "MAX_BYTES", 0)
    running, crashed = project_objects(Path("/a")), project_objects(Path("/b"))
    lease = Lease(running)
    crashed.prepare()
    (crashed.folder / "lease-1").touch()
    for objects in (running, crashed):
        age(next(objects.folder.glob("lease-*")), 50)
        put(objects, b"used", 40), put(objects, b"earlier", 60)
    prune()
    lease.release()
    assert (held(running), held(crashed)) == ({b"used"}, set())


def test_a_resumed_conversation_keeps_its_old_snapshots(tmp_path):
    objects = project_objects(tmp_path)
    state = FileState(put(objects, b"needed", 40), 0o100644)
    put(objects, b"other", 40)
    snapshots = Snapshotter(Workspace(tmp_path), objects, [FileChange("a", before=state)])
    snapshots.before(FileImpact())
    snapshots.prune()
    snapshots.close()
    assert held(objects) == {b"needed"}


def test_deleting_a_conversation_removes_the_snapshots_that_it_alone_needs(tmp_path):
    objects = project_objects(tmp_path)

    def stored(*contents):
        changes = tuple(FileChange("a", after=FileState(objects.put(c), 0)) for c in contents)
        log = Log()
        log.describe(tmp_path, "model", "ask")
        log.append(ConversationStarted(str(tmp_path), "", (), seq=1))
        log.append(PromptSent("go", seq=2))
        log.append(CallFinished("c", Result.succeeded("", Facts(changes=changes)), seq=3))
        log.close()
        return log.id

    original, _ = stored(b"shared", b"own"), stored(b"shared")
    delete_with_snapshots(original)
    assert held(objects) == {b"shared"}
