"""Going back to a prompt, and undoing after a resume, in a real terminal."""

import json

import pytest

from agentrepl.store import shelf
from tests.launch.test_resumed_screen import takes_answers
from tests.support.mock_api import MockApi, Reply, Use
from tests.support.pty import in_terminal
from tests.support.screen import ENTER

CTRL_U = "\x15"


def obey(body):
    """The prompt `make a` creates that file."""
    words = body["messages"][-1]["content"][-1].get("text", "")
    if words.startswith("make "):
        return Reply(Use("bash", {"command": f"echo text > {words[5:]}"}))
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
        options = {"folder": folder, "environment": api.environment, "size": (100, 50)}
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
        old = shelf.listings()[0].id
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
    with launch("-r", shelf.listings()[0].id, folder=moved) as user:
        user.see("This conversation worked in")
        user.send("/undo", ENTER)
        choose(user, "y undo")
        user.see("Undone")
    assert (moved / "a").read_text() == "mine\n"
