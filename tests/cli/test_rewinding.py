"""Going back to a prompt, and undoing after a resume, in a real terminal."""

import json
import os
import time

import pytest

from agentrepl.agent.changes.undo_service import delete_with_snapshots
from agentrepl.store import index
from agentrepl.undo.retention import snapshots_folder
from tests.cli.test_resumed_screen import takes_answers
from tests.support.desk import shell
from tests.support.mock_api import MockApi, Reply, Use
from tests.support.pty import in_terminal
from tests.support.screen import ENTER

CTRL_U = "\x15"


def obey(body):
    """The prompt `make a` creates that file."""
    words = body["messages"][-1]["content"][-1].get("text", "")
    if words.startswith("make "):
        return Reply(Use("bash", {"command": f"echo text > {words[5:]}"}))
    if words.startswith("run "):
        return Reply(Use("bash", {"command": words[4:]}))
    return Reply(f"Reply {len(json.dumps(body))}.")


@pytest.fixture
def api():
    with MockApi(otherwise=obey) as mock:
        yield mock


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def launch(api, folder):
    def launch(*arguments, folder=folder):
        options = {"folder": folder, "environment": api.environment, "size": (160, 50)}
        return in_terminal("--mode", "bypass", *arguments, **options)

    return launch


def say(user, *prompts):
    for prompt in prompts:
        user.see("❯")
        count = user.text.count("Reply ")
        user.send(prompt, ENTER)
        user.until(lambda n=count: user.text.count("Reply ") > n and "interrupt" not in user.text)


def choose(user, choice):
    user.until(lambda: takes_answers(user, choice), choice)
    user.send(choice[0])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def last_request(api):
    return json.dumps(api.requests[-1]["messages"])


def test_both_opens_a_fork_with_the_prompt_to_edit_and_the_old_branch_resumes(launch, api, folder):
    with launch() as user:
        say(user, "make a", "make b", "make c")
        old = index.listings()[0].id
        user.send("/rewind 2", ENTER)
        choose(user, "b both")
        choose(user, "y undo")
        user.see(f"a fork of {old}")
        user.see("─\n❯ make b\n")
        assert names(folder) == ["a"]
        say(user, "2")
        assert names(folder) == ["a", "b2"]
        assert not any(words in last_request(api) for words in ("make c", "do not remember"))
        user.send(f"/resume {old}", ENTER)
        user.see("❯ make c")
        user.send("/redo", ENTER)
        choose(user, "y redo")
        user.see("Redone")
    assert names(folder) == ["a", "b", "b2", "c"]


def test_back_to_the_first_prompt_the_model_hears_of_the_files_that_stay(launch, api, folder):
    with launch() as user:
        say(user, "make a", "make b")
        user.send("/rewind x", ENTER)
        user.see("how many prompts to go back, 2 at most")
        for draft in ("make b", "make a"):
            user.send(CTRL_U, "/rewind", ENTER)
            choose(user, "c conversation")
            user.see(f"─\n❯ {draft}\n")
        say(user, "2")
    assert names(folder) == ["a", "a2", "b"]
    assert all(f"do not remember: {name} (created)." in last_request(api) for name in "ab")


def test_a_fork_knows_of_a_later_undo_and_goes_back_past_a_compaction(launch, api, folder):
    with launch() as user:
        say(user, "make a", "second")
        user.send("/undo", ENTER)
        choose(user, "y undo")
        user.see("Undone")
        user.send("/compact", ENTER)
        user.until(lambda: "compacted" in user.text.lower() and "interrupt" not in user.text)
        user.send("/rewind", ENTER)
        choose(user, "c conversation")
        user.see("a fork of")
        user.see("undone")
        say(user, " try")
        assert all(words in last_request(api) for words in ("make a", "Took back", "second try"))
        user.send("/redo", ENTER)
        choose(user, "y redo")
        user.see("Redone")
    assert names(folder) == ["a"]


def test_undo_works_after_the_folder_is_renamed(launch, folder):
    (folder / "a").write_text("mine\n")
    with launch() as user:
        say(user, "make a")
    moved = folder.rename(folder.with_name("moved"))
    with launch("-r", index.listings()[0].id, folder=moved) as user:
        user.see("This conversation worked in")
        user.send("/undo", ENTER)
        choose(user, "y undo")
        user.see("Undone")
    assert (moved / "a").read_text() == "mine\n"


def test_the_fork_can_put_back_what_its_rewind_removed(launch, api, folder):
    with launch() as user:
        say(user, "make a", "make b")
        user.send("/rewind 2", ENTER)
        choose(user, "b both")
        choose(user, "y undo")
        user.see("The rewind took back changes in a, b. /redo puts them back")
        assert names(folder) == []
        user.send(CTRL_U, "/redo", ENTER)
        choose(user, "y redo")
        user.see("Redone: 2 files")
    assert names(folder) == ["a", "b"]


def test_a_rewind_keeps_what_was_saved_during_a_slow_command_and_says_that_a_commit_stays(
    launch, folder
):
    shell(folder, "git init -q; git config user.name a; git config user.email a@b; echo 1 > notes")
    wait = "touch ../began; until [ -e ../saved ]; do sleep 0.05; done; sleep 1"
    with launch() as user:
        say(user, "run git add notes && git commit -qm notes")
        user.send(f"run {wait}", ENTER)
        user.until((folder / "../began").exists)
        shell(folder, "echo 2 >> notes; echo mine > thesis; touch ../saved")
        user.see("2 files changed meanwhile")
        user.see_no("interrupt")
        user.send("/rewind 2", ENTER)
        user.see(f"commit {shell(folder, 'git rev-parse --short=7 HEAD').decode().strip()} (stays")
        choose(user, "f files")
        user.see("(stays in git)")
        choose(user, "y undo the rest")
        user.see("2 files left alone")
    assert [(folder / name).read_text() for name in ("notes", "thesis")] == ["1\n2\n", "mine\n"]


def test_undo_is_tied_to_the_folder_in_which_the_call_ran(launch, folder):
    shell(folder, "mkdir src; echo old > old.py")
    with launch() as user:
        say(user, "run rm old.py")
    for command, choice, left in (("/undo", "y undo", ["old.py"]), ("/redo", "y redo", [])):
        with launch("-r", index.listings()[0].id, folder=folder / "src") as user:
            say(user, "hello")
            user.send(command, ENTER)
            choose(user, choice)
            user.see("done: 1 file")
        assert (names(folder), names(folder / "src")) == ([*left, "src"], [])


def test_a_command_is_undone_after_agentrepl_was_killed_while_it_ran(launch, folder):
    shell(folder, "echo keep > keep.txt; echo 1 > notes")
    with launch() as user:
        user.see("❯")
        user.send("run rm keep.txt; sleep 30", ENTER)
        user.until(lambda: names(folder) == ["notes"])
        user.process.kill()
    shell(folder, "echo 2 >> notes")
    with launch("-c") as user:
        user.see("1 file changed meanwhile")
        user.send("/undo", ENTER)
        choose(user, "y undo the rest")
        user.see("Undone")
    assert [(folder / name).read_text() for name in names(folder)] == ["keep\n", "1\n2\n"]


def test_undo_outlives_a_rename_and_the_deletion_of_another_conversation(launch, folder):
    for _ in "AB":
        (folder / "a").write_text("mine\n")
        with launch() as user:
            say(user, "make a")
    second, first = (listing.id for listing in index.listings())
    moved = folder.rename(folder.with_name("moved"))
    with launch("-r", second, folder=moved) as user:
        say(user, "hello")
    for stored in snapshots_folder().glob("*/objects/*/*"):
        os.utime(stored, (time.time() - 3600,) * 2)
    delete_with_snapshots(first)
    with launch("-c", folder=moved) as user:
        user.see("Reply")
        user.send("/undo", ENTER)
        choose(user, "y undo")
        user.see("Undone")
    assert (moved / "a").read_text() == "mine\n"
