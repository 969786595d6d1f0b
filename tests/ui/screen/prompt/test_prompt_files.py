"""What the prompt keeps on disk, and `@` and `!` through the installed command."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agentrepl.core.fs.folders import config_folder, state_folder
from agentrepl.policy.audit import AuditLog
from agentrepl.ui.screen.prompt import history_files
from agentrepl.ui.screen.prompt.draft import ExpandedDraft
from agentrepl.ui.screen.prompt.history_files import DraftFile, HistoryFile, project_folder
from tests.support.mock_api import MockApi, Reply
from tests.support.pty import COMMAND, in_terminal
from tests.support.released import PROJECT, install_v1
from tests.support.screen import CTRL_C, ENTER, paste


def test_the_frozen_samples_are_read_and_damaged_or_later_lines_are_passed_over():
    install_v1()
    folder = project_folder(PROJECT)
    with (folder / "history.jsonl").open("ab") as file:
        file.write(b'{"version": 2, "text": "later", "chips": []}\n[]\n\xff{"vers')
    HistoryFile(folder).add(ExpandedDraft("new"))
    old = [ExpandedDraft("explain café.py"), ExpandedDraft("why one\ntwo fails", ((4, 11),))]
    assert HistoryFile(folder).read() == [*old, ExpandedDraft("new")]
    first, second = DraftFile(folder), DraftFile(folder)
    assert first.claim() == ExpandedDraft('see @"/a/b.png" ', ((4, 15),))
    assert second.claim() is None
    first.close()
    assert second.claim()
    second.save(ExpandedDraft(""))
    assert [path.name for path in folder.iterdir()] == ["history.jsonl"]


def test_two_writers_lose_nothing_and_the_history_is_bounded_and_private(monkeypatch):
    folder = project_folder(Path("/project"))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: HistoryFile(folder).add(ExpandedDraft(str(n))), range(40)))
    assert len(HistoryFile(folder).read()) == 40
    monkeypatch.setattr(history_files, "MAX_PROMPTS", 3)
    monkeypatch.setattr(history_files, "MAX_BYTES", 300)
    for text in ("a", "b", "a", "c", "too long" * 50):
        HistoryFile(folder).add(ExpandedDraft(text))
    assert [whole.text for whole in HistoryFile(folder).read()] == ["b", "a", "c"]
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_after_a_kill_the_draft_the_history_and_the_command_are_all_back(tmp_path):
    lines, folder = "pasted\n" * 20, project_folder(tmp_path.resolve())

    def is_saved():
        return any("pasted" in path.read_text() for path in folder.glob("draft-*"))

    with MockApi(Reply("Seen.")) as api:
        with in_terminal(folder=tmp_path, environment=api.environment) as user:
            user.see("❯")
            user.send("!echo $((6 * 7))x", ENTER)
            user.see("42x")
            user.see_no("interrupt")
            user.send(paste(lines))
            user.until(is_saved, "the draft on disk")
            user.process.kill()
        with in_terminal("-c", folder=tmp_path, environment=api.environment) as user:
            user.see("❯ [pasted 20 lines]")
            user.see("42x")
            user.send(ENTER)
            user.see("Seen.")
            user.see_no("interrupt")
            user.send("\x12", "echo")
            user.see("❯ !echo $((6 * 7))x")
            user.send(*[CTRL_C] * 3)
            assert user.exit_code() == 0
    ((message,),) = (request["messages"] for request in api.requests)
    assert "<output>\n42x\n" in message["content"][0]["text"]
    assert message["content"][-1]["text"] == lines
    assert not list(folder.glob("draft-*"))
    (entry,) = AuditLog().recent(9)
    assert (entry.decided_by, entry.outcome, entry.sandboxed) == ("user", "allowed", False)


def test_a_history_that_cannot_be_saved_is_told_and_still_works_meanwhile(tmp_path):
    state_folder().mkdir(parents=True)
    (state_folder() / "prompts").touch()
    with MockApi() as api, in_terminal(folder=tmp_path, environment=api.environment) as user:
        user.see("❯")
        user.send("!true", ENTER)
        user.see("History and drafts are not saved")
        user.send("\x1b[A")
        user.see("❯ !true")


def run(folder, *arguments, piped):
    (folder / "a.py").write_text("wanted\n")
    (folder / "b.sql").write_text("unwanted\n")
    with MockApi(Reply("Seen.")) as api:
        options = {"cwd": folder, "env": {**os.environ, **api.environment}, "text": True}
        out = subprocess.check_output([COMMAND, *arguments], input=piped, **options)
    return out, json.dumps(api.requests[0]["messages"])


def test_the_command_line_attaches_and_piped_text_does_not(tmp_path):
    _, sent = run(tmp_path, "-p", "see @a.py", piped="and @b.sql")
    assert ("\\twanted" in sent, "unwanted" in sent) == (True, False)


def test_plain_mode_runs_commands_and_attaches_all_but_what_a_rule_denies(tmp_path):
    config_folder().mkdir(parents=True)
    (config_folder() / "config.toml").write_text('[permissions]\ndeny = ["read(*.sql)"]\n')
    out, sent = run(tmp_path, "--plain", piped="!echo $((6 * 7))x\n@a.py @b.sql\n")
    assert all(words in out for words in ("42x", "attached: a.py", "Not attached: b.sql"))
    assert ("42x" in sent, "\\twanted" in sent, "unwanted" in sent) == (True, True, False)
