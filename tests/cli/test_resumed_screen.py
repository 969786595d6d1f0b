"""Resuming, and moving between conversations, in a real terminal."""

import pytest

from agentrepl.core.events import (
    Outcome,
    PromptSent,
    Renamed,
    TurnEnded,
    UnsentDropped,
    ViewChanged,
)
from agentrepl.core.fs.folders import data_folder
from agentrepl.store import index
from agentrepl.store.log import Log
from tests.support.api_rules import turns
from tests.support.mock_api import Gate, MockApi, Reply, Thinking, Use
from tests.support.pty import in_terminal
from tests.support.screen import CTRL_C, ENTER, ESC
from tests.support.stored import events_in, exchange, path_of, store


@pytest.fixture
def api():
    with MockApi(otherwise=Reply("Hello.")) as mock:
        yield mock


@pytest.fixture
def launch(api, tmp_path):
    def launch(*arguments, size=(100, 30)):
        return in_terminal(*arguments, folder=tmp_path, environment=api.environment, size=size)

    return launch


def takes_answers(user, choice):
    """A dialog's keys are as muted as their labels until then."""
    for y, line in enumerate(user.lines):
        if (x := line.find(choice)) >= 0:
            key, label = (user.screen.buffer[y][at]._replace(data="") for at in (x, x + 2))
            return key != label
    return False


def leave(user):
    user.send("/quit", ENTER)
    assert user.exit_code() == 0


def test_the_resumed_screen_equals_the_live_one_with_folds_pins_and_cost(launch, api, tmp_path):
    (tmp_path / "a.py").write_text("first = 1\n")
    (tmp_path / "b.py").write_text("second = 2\n")
    reads = [Use("read", {"file_path": name}) for name in ("a.py", "b.py")]
    api.add(Reply(Thinking("Two files."), *reads, usage={"output_tokens": 9000}))
    with launch("look", "--mode", "edits", size=(120, 30)) as user:
        user.see("Hello.")
        user.send(ESC)
        user.see("BROWSE")
        user.send(ENTER, "K", "p", "i")
        user.see_no("BROWSE")
        user.until(lambda: events_in(index.listings()[0].path, ViewChanged))
        user.send("x")
        user.see("❯ x")
        live = user.lines
        user.send(CTRL_C)
        leave(user)
        listing = index.listings()[0]
        hint = f"To resume: cd {listing.folder} && agentrepl -r {listing.id}"
        user.until(lambda: hint.replace(" ", "") in "".join(user.text.split()))
    assert all(part in "\n".join(live) for part in ("first = 1", "second = 2", "$0.", "edits"))
    with launch("-c", size=(120, 30)) as user:
        user.see("Hello.")
        user.send("x")
        user.until(lambda: user.lines == live, "\n".join(live))


def test_thinking_that_was_interrupted_is_never_sent_and_the_rest_is(launch, api):
    api.add(Reply(Thinking("Signed."), "One."), Reply(Thinking("Unsigned", Gate())))
    api.add(Reply(Thinking("Signed too."), "Three."))
    with launch("one") as user:
        user.see("One.")
        user.send("two", ENTER)
        user.see("Unsigned")
        user.send(CTRL_C)
        user.see("Interrupted.")
        user.send("three", ENTER)
        user.see("Three.")
        leave(user)
    with launch("-c", "four") as user:
        user.see("Hello.")
    sent = [block for _, content in turns(api.requests[-1]) for block in content]
    assert [b["thinking"] for b in sent if b["type"] == "thinking"] == ["Signed.", "Signed too."]


def test_a_launch_and_a_quit_store_nothing_and_nor_does_the_demo(launch):
    with launch() as user:
        user.see("❯")
        leave(user)
        assert "To resume" not in user.text
    with launch("demo") as user:
        user.see("Read File")
    assert not list(data_folder().glob("conversations/*"))


def test_clear_rename_resume_and_delete_stay_in_one_process(launch, api, tmp_path):
    first = store(tmp_path, *exchange("the first", "First answer."))
    with launch("-c", "--mode", "edits") as user:
        user.see("First answer.")
        user.send("/rename Kept  for later", ENTER, "/clear", ENTER)
        user.see(f"/resume {first.id}")
        assert ("First answer." in user.text, "edits" in user.lines[-1]) == (False, True)
        user.send("the second", ENTER)
        user.see("Hello.")
        user.see_no("interrupt")  # the answer shows before the turn ends, and /resume needs that
        assert len(api.requests[0]["messages"]) == 1
        user.send("/resume", ENTER)
        user.see("type to search")
        user.send(ESC)
        user.see("Hello.")
        user.send("/resume", ENTER)
        user.see("Kept for later")
        user.send(ENTER)
        user.see("To go back")
        user.see("First answer.")
        user.send("/delete", ENTER)
        user.until(lambda: takes_answers(user, "y delete"), "the dialog")
        assert events_in(path_of(first), Renamed)
        user.send("y")
        user.see("is deleted")
        assert [each.title for each in index.listings()] == ["the second"]
        assert not first.folder.exists()
        leave(user)
        assert user.is_restored


def test_one_that_is_open_elsewhere_is_offered_as_a_fork(launch, tmp_path):
    held = Log.resume(store(tmp_path, *exchange("one", "First answer.")).id)
    with launch("-c") as user:
        user.see("fork of it? (y/n)")
        user.send("y", ENTER)
        user.see(f"a fork of {held.id}")
        user.send(f"/resume {held.id}", ENTER)
        user.see("open in another agentrepl")
    held.close()
    assert len(index.listings()) == 2


def test_only_a_prompt_that_is_still_unsent_returns_to_the_draft(launch, tmp_path):
    def failed(text):
        return [PromptSent("tried"), TurnEnded(Outcome.FAILED, "No.", (text,))]

    store(tmp_path, *failed("settled since"), *exchange("one"), *failed("still waiting"))
    with launch("-r") as user:
        user.see("type to search")
        user.send(ENTER)
        user.see("❯ still waiting")
        assert "settled since" not in user.text


def test_a_prompt_that_was_handed_back_and_cleared_does_not_return(launch, api, tmp_path):
    log = store(tmp_path, PromptSent("one"), TurnEnded(Outcome.FAILED, "No.", ("from before",)))
    api.add(Reply(Thinking("Thinking on", Gate())))
    with launch("-c") as user:
        user.see("❯ from before")
        user.send(CTRL_C)
        user.until(lambda: events_in(path_of(log), UnsentDropped))
        user.send("two", ENTER)
        user.see("Thinking on")
        user.send("in the queue", ENTER, CTRL_C)
        user.see("❯ in the queue")
        assert len(events_in(path_of(log), UnsentDropped)) == 1
        user.send(CTRL_C)
        leave(user)
    with launch("-c") as user:
        user.see("Interrupted.")
        user.send("anew")
        user.see("anew")
        assert "❯ anew" in user.lines


@pytest.mark.parametrize("layout", ["--plain", "--inline"])
def test_a_layout_that_prints_shows_the_end_of_a_long_one(launch, api, tmp_path, layout):
    store(tmp_path, *(event for n in range(500) for event in exchange(f"ask {n}", f"answer {n}.")))
    with launch("-c", layout) as user:
        user.see("answer 499.")
        user.send("more", ENTER)
        user.see("Hello.")
        assert b"only the end" in user.written
        assert b"ask 400" not in user.written
        user.send("/export all.md", ENTER)
        user.see("Exported")
    assert len(api.requests[0]["messages"]) == 1001
    assert "ask 0" in (tmp_path / "all.md").read_text()


def long_one(folder, *last):
    turns = (event for n in range(5000) for event in exchange(f"ask {n}", f"answer {n}."))
    return store(folder, *turns, *last)


def test_keys_that_come_while_a_long_one_loads_act_on_all_of_it(launch, tmp_path):
    long_one(tmp_path, ViewChanged({}, pins=("5",)))
    with launch("-c") as user:
        user.see("answer 4999.")
        user.send(ESC)
        user.see("BROWSE")
        user.see("pins")
        user.send("gg")
        user.see("ask 0")


def test_a_long_one_reports_early_damage_and_keeps_what_was_typed(launch, tmp_path):
    path = path_of(long_one(tmp_path))
    path.write_bytes(path.read_bytes().replace(b'"ask 3"', b'"ask 3', 1))
    with launch("-c") as user:
        user.see("answer 4999.")
        user.send("helx\x7flo")
        user.see("Skipped 1 damaged line")
        user.see("❯ hello")


def test_a_prompt_sent_while_a_long_one_loads_follows_it(launch, api, tmp_path):
    long_one(tmp_path)
    with launch("-c", "more", "--mode", "plan") as user:
        user.see("Hello.")
        assert user.text.index("answer 4999.") < user.text.index("more")
    assert len(api.requests[0]["messages"]) == 10_001


def test_an_old_refusal_is_not_announced_again(launch, tmp_path):
    store(tmp_path, PromptSent("no"), TurnEnded(Outcome.REFUSED), *exchange("yes"))
    with launch("-c") as user:
        user.see("for keys")
        assert "Refused" not in user.text


def test_the_picker_shows_what_tells_two_branches_apart(launch, tmp_path):
    title = "a title so long that it would push all else out of the line " * 2
    log = store(tmp_path, *exchange(title), *exchange("use a lock"), *exchange("use a queue"))
    Log.fork(log.id, tmp_path, events_in(path_of(log), PromptSent)[-1].seq).close()
    with launch("-r") as user:
        user.see("(fork) > use a lock")
        user.see("… > use a queue")
