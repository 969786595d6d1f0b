"""`/cost`, `/theme`, `/jobs`, the todo list and the title, on the screen against the mock."""

import re
from pathlib import Path

import pytest

from agentrepl.cli.conversations import StoredSource
from agentrepl.cli.options import Options
from agentrepl.cli.project import open_project
from agentrepl.core.decision import Mode
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.store.log import Log
from agentrepl.ui.screen.layout import title
from tests.support.api_fixtures import api
from tests.support.api_rules import MODELS
from tests.support.claude import claude_model
from tests.support.files import write
from tests.support.mock_api import Gate, Reply, Text, Thinking, Use
from tests.support.screen import ENTER, on_screen

__all__ = ["api"]


@pytest.fixture
def screen(api, tmp_path):
    def screen(model=DEFAULT_MODEL, mode=Mode.BYPASS, **options):
        claude = claude_model(model, base_url=api.url)
        return on_screen(model=claude, folder=tmp_path, mode=mode, **options)

    return screen


async def test_cost_counts_subagents_and_summaries(screen, api):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 5000, "output_tokens": 100}
    task = Use("task", {"description": "Look", "prompt": "Look."})
    api.add(*(Reply(part, usage=usage) for part in (task, "Seen.", "Done.", "Summary.")))
    async with screen() as user:
        user.send("/cost" + ENTER)
        await user.see("Nothing has been spent yet.")
        user.send("\x15go" + ENTER)
        await user.see("Done.")
        await user.idle()
        user.send("/compact" + ENTER)
        await user.see("ompacted")
        user.send("/cost" + ENTER)
        await user.see("At list prices")
        words = " ".join(user.text.split())
    assert "conversation 2 $0.0140 subagents 1 $0.0070 summaries 1 $0.0070 all 4 $0.0280" in words
    assert "input 4,000 cache read 20,000 cache write 0 output 400" in words


async def test_cost_says_when_prices_are_unknown(screen, api, monkeypatch):
    monkeypatch.setitem(MODELS, "local-model", (200_000, 64_000))
    api.add(Reply("Done."))
    async with screen("local-model") as user:
        user.send("go" + ENTER)
        await user.see("Done.")
        await user.idle()
        user.send("/cost" + ENTER)
        await user.see("The prices of local-model are not known")
        assert "$" not in user.text


async def test_a_theme_holds_at_once_and_a_broken_one_changes_nothing(api, tmp_path):
    themes = {"mine.toml": '[styles]\naccent = "#123456"', "broken.toml": 'base = "nope"'}
    write(Path.home() / ".config/agentrepl/themes", themes)
    source = StoredSource(Options(), open_project(folder=tmp_path), Log(), Mode.ASK)
    async with on_screen(source=source) as user:
        user.send("/theme mine" + ENTER)
        await user.see('To keep it: theme = "mine" under [ui]')
        assert user.cell("❯").fg == "123456"
        user.send("/theme nope" + ENTER)
        await user.see("No theme nope. There are: auto")
        user.send("/theme broken" + ENTER)
        await user.see("THEME")
        assert "broken.toml" in "".join(user.text.split())
        first = user.tab
        user.send("q/clear" + ENTER)
        await user.until(lambda: user.tab is not first and user.agent)
        await user.see("for keys")
        assert user.cell("❯").fg == "123456"
        user.send("/theme" + ENTER)
        await user.see("mine  in use")


async def test_a_job_is_counted_watched_and_stopped_and_the_model_is_told(screen, api, tmp_path):
    command = "echo fir''st; until [ -e go ]; do sleep .02; done; echo sec''ond; sleep 999"
    start, gate = Use("bash", {"command": command, "run_in_background": True}), Gate()
    slow = Reply(Thinking("Hm."), Text("Started", gate, "."))
    api.add(Reply(start), slow, Reply("Noted."))
    async with screen() as user:
        user.send("go" + ENTER)
        await user.see("Started")
        assert "1 job" in user.lines[-1]
        user.send("/jobs 7" + ENTER)
        await user.see("Name one of the jobs: job1.")
        user.send("\x15/jobs 1" + ENTER)
        await user.see("first")
        (tmp_path / "go").touch()
        await user.see("second")
        user.send("q/jobs stop 1" + ENTER)
        await user.see("Stopped job1.")
        await user.see_no("1 job")
        gate.open()
        await user.idle()
        user.send("and?" + ENTER)
        await user.see("Noted.")
        user.send("/jobs" + ENTER)
        await user.see("job1   stopped")
    assert "The user stopped the background command job1" in str(api.requests[-1]["messages"][-1])


def todos(*statuses):
    steps = [{"content": f"Step {n}", "status": status} for n, status in enumerate(statuses)]
    return Reply(Use("todo_write", {"todos": steps}))


async def test_the_todo_list_stays_in_sight_while_there_is_work(screen, api):
    gates = [Gate() for _ in range(4)]
    long = Text(gates[0], "word\n\n" * 30 + "End", gates[1])
    all_done = todos(*["completed"] * 6).parts[0]
    api.add(todos("completed", "pending", "in_progress", *["pending"] * 3))
    api.add(Reply(long, all_done), Reply(Text("Nearly", gates[2], ".")))
    async with screen() as user:
        user.send("go" + ENTER)
        await user.see("1 of 6 done")
        assert "1/6" not in user.text
        gates[0].open()
        await user.see("End")
        await user.see("1/6")
        assert user.lines[-6:-3] == ["  1/6 ● Step 2", "      ○ Step 1", "      ○ Step 3"]
        await user.resize(40, 10)
        assert [line for line in user.lines if "Step" in line] == ["  1/6 ● Step 2"]
        gates[1].open()
        await user.see("Nearly")
        assert not re.search(r"\d/6", user.text)
        gates[2].open()
        await user.idle()

        api.add(todos("pending"), Reply(Text("Giving\n\n" * 10, gates[3], " up.")))
        user.send("more" + ENTER)
        await user.see("0/1 ○ Step 0")
        gates[3].open()
        await user.see_no("0/1")


async def test_the_title_says_that_a_question_waits_and_is_clean(screen, api):
    api.add(Reply(Use("bash", {"command": "touch x"})))
    async with screen(mode=Mode.ASK) as user:
        assert user.screen.title == "project: waiting - agentrepl"
        hostile = "/a\x1b]0;b\x07\n\x9c"
        assert title(hostile, is_asking=False, is_busy=False).isprintable()
        user.send("go" + ENTER)
        await user.until(lambda: "waiting for an answer" in user.screen.title, "the title")


async def test_markup_that_is_still_open_shows_no_marker(api, screen):
    gate = Gate()
    api.add(Reply(Text("It is **all in `one", gate, "`**, or **not")))
    async with screen() as user:
        user.send("go" + ENTER)
        await user.see("It is all in one")
        gate.open()
        await user.see("It is all in one, or **not")
