"""What the first release stored opens whole, and what a later one stored is left as it is."""

import json
import os
import re
from pathlib import Path

import pytest

from agentrepl.agent.changes.undo_service import delete_with_snapshots
from agentrepl.cli.commands.export import export_log
from agentrepl.core.config.loading import trust_store
from agentrepl.core.config.trust import Trust, TrustStore
from agentrepl.core.effects import FileImpact
from agentrepl.core.events import Noticed
from agentrepl.core.fs.folders import data_folder, outputs_folder, state_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.runtime.errors import UsageError
from agentrepl.policy import audit
from agentrepl.store import index, log, outputs
from agentrepl.store.codec import encode
from agentrepl.ui.screen.prompt.draft import ExpandedDraft
from agentrepl.ui.screen.prompt.history_files import PromptStore
from agentrepl.undo import apply, planner, retention
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.ledger import Ledger
from agentrepl.undo.snapshotter import Snapshotter
from tests.support.api_fixtures import api, start
from tests.support.command import run
from tests.support.desk import tree
from tests.support.mock_api import Reply
from tests.support.released import PROJECT, V1, install_v1
from tests.support.stored import events_in, exchange, store

__all__ = ["api", "run", "start"]


@pytest.fixture(autouse=True)
def conversation():
    return install_v1()


@pytest.fixture
def files(tmp_path):
    """The project as the conversation left it, moved to another folder."""
    for name, text in (("a.py", "tries = 3\n"), ("b.txt", "built\n")):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o644)
    return WorkingTree(Workspace(tmp_path), retention.project_objects(PROJECT))


def the_one(pattern):
    (path,) = (*data_folder().glob(pattern), *state_folder().glob(pattern))
    return path


def make_newer(pattern):
    path = the_one(pattern)
    text, count = re.subn(r'(\bversion"?(?:: ?| = | ))1\b', r"\g<1>2", path.read_text())
    assert count
    path.write_text(text)


def test_the_conversation_is_listed_and_every_line_is_understood(conversation):
    (listing,) = index.listings(PROJECT)
    assert (listing.id, listing.title) == (conversation.name, "Fix the retries")
    _, *written = map(json.loads, listing.path.read_bytes().splitlines())
    assert list(map(encode, events_in(listing.path))) == written
    assert outputs.claims(conversation) == set(os.listdir(outputs_folder()))


def test_the_conversation_goes_on(conversation, api, run):
    api.add(Reply("Yes."))
    assert run("-p", "Done?", "-r", conversation.name).stdout == "Yes.\n"
    (request,) = api.requests
    sent = json.dumps(request["messages"])
    assert all(words in sent for words in ("Fix the retries", "toolu_3", "It tries three times."))


def test_its_export_has_all_that_it_had_with_the_saved_output(conversation, tmp_path):
    export_log(conversation.name, "json", str(tmp_path / "out"), masks=True)
    now, then = (json.loads(path.read_bytes()) for path in (tmp_path / "out", V1 / "export.json"))
    assert now["version"] == then["version"]
    for item, released in zip(now["items"], then["items"], strict=True):
        assert item.keys() >= released.keys()
        released.pop("summary", None)  # its wording may change
        assert {name: item[name] for name in released} == released
    assert now["items"][-2]["output"].split() == [str(number) for number in range(1, 100)]


def test_its_calls_can_be_undone(conversation, files, tmp_path):
    ledger = Ledger()
    for event in events_in(conversation / index.LOG):
        ledger.apply(event)
    apply.apply(planner.plan_undo(ledger, files, ["toolu_2", "toolu_3"]), files)
    assert tree(tmp_path) == {"a.py": (0o100644, b"tries = 1\n")}


def test_its_undo_that_was_cut_short_is_rolled_back(files, tmp_path):
    journal, whole = the_one("snapshots/*/journals/*"), tree(tmp_path)
    journal.write_text(journal.read_text().replace(str(PROJECT), str(files.workspace.root)))
    (tmp_path / "b.txt").unlink()
    (notice,) = apply.recover(files)
    assert ("rolled back" in notice, tree(tmp_path)) == (True, whole)


def test_its_trust_holds():
    settings = Trust.of('[permissions]\nallow = ["bash(make *)"]\n')
    assert trust_store().get(PROJECT) == Trust(settings.digest, ("bash(make *)",))
    servers = TrustStore(state_folder() / "mcp-trust")
    assert servers.get(PROJECT) == Trust.of('{"mcpServers": {}}\n')


def test_its_audit_log_is_read_with_every_field(conversation, tmp_path):
    released, copy = audit.AuditLog(), audit.AuditLog(tmp_path / "copy")
    for entry in released.recent(9, conversation=conversation.name):
        copy.record(entry)
    assert copy.path.read_text() == released.path.read_text() != ""


async def recalled():
    warnings = []
    memory = PromptStore(PROJECT, lambda: ExpandedDraft(""), warnings.append)
    history, draft = await memory.history(), await memory.left_draft()
    memory.close()
    return history, draft, warnings


async def test_its_prompts_and_its_draft_come_back():
    history = [ExpandedDraft("explain café.py"), ExpandedDraft("why one\ntwo fails", ((4, 11),))]
    assert await recalled() == (history, ExpandedDraft('see @"/a/b.png" ', ((4, 15),)), [])


@pytest.mark.parametrize("name", ["log.jsonl", "about.json", "outputs.txt"])
def test_a_newer_conversation_is_listed_and_refused(conversation, name):
    make_newer(f"conversations/*/{name}")
    before = tree(Path.home())
    assert len(index.listings(PROJECT)) == 1
    for attempt in (
        lambda: log.Log.resume(conversation.name),
        lambda: log.Log.resume(conversation.name, lazily=True),
        lambda: log.Log.fork(conversation.name, PROJECT),
    ):
        with pytest.raises(log.StoreError, match=r"format 2.*Upgrade"):
            attempt()
    assert tree(Path.home()) == before


def test_outputs_stay_while_a_newer_conversation_may_need_them(conversation, tmp_path):
    newer, saved = store(tmp_path, *exchange("one")), tree(outputs_folder())
    (newer.folder / "outputs.txt").write_text("version 2\n")
    log.delete(conversation.name)
    assert tree(outputs_folder()) == saved != {}


def test_newer_snapshots_are_neither_added_to_nor_removed(conversation, files):
    make_newer("snapshots/*/config")
    before = tree(files.objects.folder)
    snapshots = Snapshotter(files.workspace, files.objects)
    snapshots.before(FileImpact())
    snapshots.close()
    assert "a newer agentrepl" in snapshots.notices["store"]
    for name in before:
        os.utime(files.objects.folder / name, (0, 0))
    retention.prune_if_due(lambda: None)
    delete_with_snapshots(conversation.name)
    assert tree(files.objects.folder) == before


def test_a_newer_journal_is_named_whatever_it_holds(files):
    journal = the_one("snapshots/*/journals/*")
    journal.write_text('{"version": 2}')
    (notice,) = apply.recover(files)
    assert (f"{journal} holds an unfinished undo by a newer" in notice, journal.exists()) == (1, 1)


def test_newer_trust_trusts_nothing_and_is_not_replaced():
    make_newer("trust/*")
    before = tree(state_folder())
    assert trust_store().get(PROJECT) == Trust()
    with pytest.raises(UsageError, match="a newer agentrepl wrote"):
        trust_store().put(PROJECT, Trust.of(""))
    assert tree(state_folder()) == before


async def test_newer_decisions_are_passed_over_with_a_notice(start):
    async with start(audit=audit.AuditLog(), log=(stored := log.Log())) as rig:
        newer = {"version": 2, "conversation": stored.id}
        the_one("audit.jsonl").write_text(json.dumps(newer))
        assert await rig.agent.audit.entries(9) == []
    assert "a newer agentrepl" in rig.of(Noticed)[0].text


async def test_newer_prompts_and_drafts_are_passed_over_with_a_notice():
    make_newer("prompts/*/history.jsonl")
    make_newer("prompts/*/draft-*")
    before = tree(state_folder())
    history, draft, warnings = await recalled()
    assert (history, draft, tree(state_folder())) == ([], None, before)
    assert ["a newer agentrepl" in warning for warning in warnings] == [True, True]
