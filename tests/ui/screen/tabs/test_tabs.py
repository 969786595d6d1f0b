"""Several conversations in one running application."""

import asyncio
import re
from functools import partial
from pathlib import Path

import pytest
from attrs import evolve

from agentrepl.agent.session import LocalSession
from agentrepl.cli.tabs import TabSource
from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.core.decision import Mode
from agentrepl.store import index
from agentrepl.store.log import check_free
from agentrepl.tools.shell import reaper
from agentrepl.ui.commands.table import CommandError
from agentrepl.ui.commands.tabs import parse_request
from agentrepl.ui.screen.shutdown import crash_handler
from agentrepl.ui.screen.standalone.picker import Picker
from agentrepl.ui.source import TabRequest
from agentrepl.view.rows.appearance import Appearance
from tests.support.acp_rig import FakeAgent
from tests.support.context import until
from tests.support.dialogs import SHIFT_TAB
from tests.support.mock_api import MockApi, Reply, Use
from tests.support.pty import in_terminal
from tests.support.screen import CTRL_C, ENTER, ESC, STILL, TAB, mouse, on_screen
from tests.support.tabs import alt, obey, with_tabs


@pytest.fixture
def screen(tmp_path, monkeypatch):
    return partial(with_tabs, tmp_path, monkeypatch)


def drafts(user):
    return [tab.draft.buffer.text for tab in user.tabs]


async def test_three_tabs_work_at_once_and_their_questions_share_one_queue(screen, tmp_path):
    async with screen() as user:
        await user.command("write one.txt a b")
        await user.see("Tab to answer")
        assert "1 write" not in user.text  # with one tab, there is no tab line and no label
        await user.command("/new write two.txt c")
        await user.until(lambda: user.tab.dialog.box)
        await user.command("/new $ touch three.txt")
        await user.until(lambda: user.lines[0].count("? waiting") == 3)
        assert "? 3 $ touch three.txt · Run Command" in user.text
        assert "2 more elsewhere" in user.text

        assert await user.answer() == 3  # that of the tab in sight, and then the oldest
        await user.see("Finished.")
        await user.wait(60)
        assert "? 1 write one.txt a b · " in user.text
        assert "Tab to go there · 1 more elsewhere" in user.text and not user.asked
        assert await user.answer() == user.number == 1
        assert await user.answer("n") == user.number == 2

        await user.see("1 write one.txt a b ✓ +2 −0")
        await user.see("2 write two.txt c − stopped")
        assert sorted(each.name for each in tmp_path.iterdir()) == ["one.txt", "three.txt"]
        await user.press(alt(1))
        await user.command("/undo")
        await user.until(lambda: user.asked == 1)
        await user.wait(1)
        await user.press("y", ENTER)
        await user.until(lambda: "+2" not in user.lines[0])
        assert [each.name for each in tmp_path.iterdir()] == ["three.txt"]


async def test_a_hidden_tab_shows_its_job_and_then_the_check_that_failed(screen, tmp_path):
    tally = "echo '== 1 failed, 2 passed in 0.10s =='; exit 1"
    (tmp_path / "check").write_text(f"until [ -e go ]; do sleep 0.01; done; {tally}")
    async with screen(mode=Mode.BYPASS) as user:
        user.api.add(Reply(Use("bash", {"command": "sh check", "run_in_background": True})))
        await user.command("test")
        await user.see("Finished.")
        await user.command("/new")
        await user.see("1 test ● 1 job")
        (tmp_path / "go").touch()
        await user.see("1 test ✗ check fails")


async def test_a_resumed_conversation_gives_no_job_the_id_of_an_earlier_one(screen):
    job = Use("bash", {"command": "sleep 99", "run_in_background": True})
    async with screen(mode=Mode.BYPASS) as user:
        user.api.add(Reply(job), Reply("Started."), Reply(job))
        await user.command("serve")
        await user.see("Started.")
        await user.command("/jobs stop 1")
        await user.see("job1 · stopped")
        await user.command("/clear")
        await user.command("/undo")
        await user.see("/resume a conversation to undo its changes")
        await user.command(re.findall(r"/resume [0-9a-f]{12}", user.text)[0])
        await user.command("/jobs")
        await user.see("No job is running")
        await user.command("again")
        await user.see("job2 · running")


async def test_help_names_the_keys_of_the_tabs_by_their_ends(screen):
    async with screen(size=(100, 150)) as user:
        await user.command("/help")
        await user.see("Alt-1 to Alt-9    go to that tab")


@pytest.mark.parametrize("named", [{"XTERM_VERSION": "XTerm(379)"}, {}])
def test_xterm_is_asked_to_send_alt_as_escape_until_we_quit(tmp_path, named):
    with (
        MockApi() as api,
        in_terminal(folder=tmp_path, environment=api.environment | named) as user,
    ):
        user.see("Say what you want done.")
        user.send("/quit", ENTER)
        assert user.exit_code() == 0
        asked = re.findall(rb"\x1b\[\?1036(.)", user.written)
        assert asked == ([b"s", b"h", b"r"] if named else [])


async def test_a_stray_tab_key_answers_nothing_and_the_words_go_home(screen, tmp_path):
    async with screen() as user:
        await user.command("$ touch made")
        await user.see("Tab to answer")
        await user.press(TAB, alt(2), TAB)
        await user.command("/new")
        await user.see("Tab to go there")
        await user.press("say ", TAB)
        assert user.asked == 1
        await user.wait(1)
        await user.press("y", "es")
        await user.wait(5)
        assert (user.number, drafts(user)) == (2, ["", "say yes"])

        await user.press(TAB)
        await user.wait(1)
        await user.press("y", alt(2))  # neither the Esc in it nor the letter's timer answers
        await user.wait(5)
        assert user.number == 2 and user.tabs[0].dialog.is_parked
        assert not (tmp_path / "made").exists()


async def test_a_mode_a_grant_and_a_plan_stay_in_their_tab(screen):
    async with screen() as user:
        await user.command("$ touch a")
        await user.see("Tab to answer")
        await user.answer("a")
        await user.press(ENTER)
        await user.see("Finished.")
        await user.command("/mode plan")
        await user.command("/new $ touch b")
        await user.see("Tab to answer")
        assert user.agent.info.mode is Mode.ASK and not user.agent.rules.entries()
        user.tabs[0].session.submit("make a plan")
        await user.until(lambda: user.tabs[0].dialog.box)
        assert [tab.dialog.box.question.title for tab in user.tabs] == ["Plan", "Run Command"]
        await user.press(SHIFT_TAB, alt(1))
        await user.wait(1)
        assert [tab.session.info.mode for tab in user.tabs] == [Mode.PLAN, Mode.EDITS]


async def test_a_tab_is_found_as_it_was_left(screen):
    async with screen() as user:
        await user.command("/new")
        await user.command("/new hello")
        await user.see("Heard hello")
        await user.command("/help")
        await user.press(alt(1), "first", ESC, "gt", "gt")
        assert user.number == 3 and "HELP" in user.lines[-1]
        await user.press(alt(2), "second")  # it was only passed through, and is not browsing
        assert drafts(user) == ["first", "second", ""]
        await user.press(mouse(0, 2, 0), mouse(0, 2, 0, released=True))
        assert user.number == 1 and "BROWSE" in user.lines[-1]
        await user.press("gT")
        assert user.number == 3
        await user.press("q", ESC, "2gt", alt(7))
        assert user.number == 2 and "There is no tab 7" in user.text


async def test_vi_steps_between_tabs_and_its_dot_repeats_no_switch(screen):
    async with screen(appearance=Appearance(Settings(ui=UiSettings(editing="vi")))) as user:
        await user.command("/new")
        await user.press("a", alt(1), alt(2), "b", ESC, ".")
        assert (user.number, drafts(user)) == (2, ["", "abb"])
        await user.press("gt")
        assert user.number == 1


async def test_control_c_in_the_picker_leaves_the_other_tabs_running(screen):
    async with screen() as user:
        await user.command("stall")
        await user.command(f"/new{ENTER}/resume")
        await user.until(lambda: user.tab.focus.modal)
        await user.press(CTRL_C)
        assert not user.tab.focus.modal and not user.running.done()


def test_quitting_names_what_still_runs_and_how_to_resume_each(tmp_path):
    with (
        MockApi(otherwise=obey) as api,
        in_terminal("stall", folder=tmp_path, environment=api.environment, size=(200, 30)) as user,
    ):
        user.see("Stalling.")
        user.send(f"/new hello{ENTER}")
        user.see("2 hello ✓")
        user.send(CTRL_C, CTRL_C)
        user.see("1 stall: a turn")
        user.see_dialog("y stop it")
        user.send("y")
        assert user.exit_code() == 0 and user.is_restored
        ids = {each.title: each.id for each in index.listings()}
        resume = f"  To resume: cd {tmp_path} && agentrepl -r"
        assert [line for line in user.lines if line][-4:] == [
            'agentrepl: "stall", stopped with a turn running:',
            f"{resume} {ids['stall']}",
            'agentrepl: "hello":',
            f"{resume} {ids['hello']}",
        ]


async def test_the_size_of_a_tab_is_what_its_changes_come_to(screen):
    async with screen(mode="edits") as user:
        await user.command("/new write a.txt one two")
        await user.see("✓ +2 −0")
        await user.command("write a.txt one 2 3")
        await user.until(lambda: "✓ +3 −0" in user.lines[0])
        await user.press(ESC, "D")
        await user.see("hunk 1")
        await user.press("t")
        await user.see("Changes of the last turn")
        await user.press("J", "u")
        await user.see("y revert")
        await user.wait(1)
        await user.press("y")
        await user.until(lambda: "✓ +2 −0" in user.lines[0])


async def test_a_hidden_tab_lays_nothing_out(screen):
    async with screen() as user:
        await user.command("/new")
        hidden, laid_out = user.tabs[0], []
        hidden.viewport.frame = lambda *size: laid_out.append(size)
        hidden.session.submit("hello")
        await user.see("1 hello ✓")
        assert not laid_out and "Heard" not in user.text


async def test_what_is_typed_ahead_goes_to_the_new_tab_or_else_to_no_model(screen):
    async with screen() as user:
        user.send(f"/new --model claude-haiku-4-5{ENTER}ahead{ENTER}{alt(1)}home")
        await user.see("2 ahead ✓")
        assert (user.number, drafts(user)) == (1, ["home", ""])
        assert [each["model"] for each in user.api.requests] == ["claude-haiku-4-5"]

        user.send(f"{CTRL_C}/new --with codx{ENTER}for codex{ENTER}")
        await user.see("The tab was not opened. No agent is named codx. Did you mean codex?")
        assert drafts(user) == ["/new --with codx\n\nfor codex", ""]
        assert len(user.api.requests) == 1


async def test_a_tab_that_fails_stops_no_other(screen, monkeypatch):
    async def broken(*_):
        raise RuntimeError("a bug")

    async with screen() as user:
        await user.command("stall")
        await user.command("/new fail")
        await user.see("✗ failed")
        user.tab.start(broken())
        await user.see("Internal error (RuntimeError: a bug)")
        monkeypatch.setattr(LocalSession, "open", broken)
        await user.press(CTRL_C)
        await user.command("/new never")
        await user.see("The tab was not opened. Internal error")
        monkeypatch.setattr(LocalSession, "open", lambda _: asyncio.Event().wait())
        await user.press(CTRL_C, "/new hangs", ENTER)
        await user.until(lambda: len(user.tabs) == 3 and user.agent)
        await user.press(CTRL_C)
        await user.see("The tab was not opened. You stopped it.")
        assert drafts(user) == ["", "/new hangs"] and user.tabs[0].session.info.busy


def bug(*_):
    raise RuntimeError("a bug")


async def test_an_error_in_a_key_or_in_drawing_or_in_clearing_stops_no_other_tab(
    screen, monkeypatch, tmp_path
):
    async with screen() as user:
        asyncio.get_running_loop().set_exception_handler(
            crash_handler(user.window.app, user.window.survives)
        )
        await user.command("stall")
        await user.command("/new")
        user.tab.after_key.append(bug)
        user.send("x")
        await user.see("Internal error (RuntimeError: a bug)")
        user.tab.after_key.remove(bug)

        await user.press(CTRL_C)
        await user.command("$ touch unseen")
        await user.until(lambda: user.tab.dialog.box)
        monkeypatch.setattr(user.window.screen.footer, "room", bug)
        await user.answer()
        await user.see("This tab cannot be drawn")
        assert user.tab.dialog.is_parked and not (tmp_path / "unseen").exists()
        await user.press(alt(1))
        await user.see("Stalling.")

        await user.command("/new")
        monkeypatch.setattr(TabSource, "clear", bug)
        user.send(f"/clear{ENTER}")
        await user.until(lambda: len(user.tabs) == 2)
        await user.press(alt(1))
        await user.see("Stalling.")
        assert user.agent.info.busy


async def test_a_second_control_c_kills_only_the_command_of_its_tab(screen, tmp_path, monkeypatch):
    monkeypatch.setattr(reaper, "GRACE_SECONDS", 999)
    async with screen() as user:
        for name in "ab":
            await user.command(f"!trap '' TERM; touch {name}; exec sleep 99")
            await until((tmp_path / name).exists)
            await user.press(CTRL_C)
            await until(lambda: user.agent.info.is_stopping)
            if name == "a":
                await user.command("/new")
                assert not user.agent.info.is_stopping
        await user.press(CTRL_C)
        await user.idle()
        assert [tab.session.info.is_stopping for tab in user.tabs] == [True, False]
        await user.press(alt(1), CTRL_C, CTRL_C)


async def test_closing_asks_about_work_and_frees_the_conversation(screen):
    async with screen() as user:
        await user.command("/close")
        await user.see("This is the only tab")
        await user.press(CTRL_C)
        await user.command("stall")
        first = user.agent.info.id
        await user.command(f"/new{ENTER}/resume {first}")
        await user.see("is open in another agentrepl or tab")
        await user.press(CTRL_C, alt(1))
        await user.command("/close")
        await user.see("Closing this tab stops what runs in it: a turn.")
        await user.wait(1)
        await user.press("y", ENTER)
        await user.see(f"To open it again: /resume {first}")
        assert len(user.tabs) == len(user.sources) == 1 and "1 new" not in user.text
        check_free(first)


async def test_a_tab_can_have_another_agent_or_another_folder(screen, tmp_path, tmp_path_factory):
    config = Path.home() / ".config/agentrepl"
    config.mkdir(parents=True)
    fake = FakeAgent([["say", "From the other agent."]])
    (config / "config.toml").write_text(fake.settings)
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    async with screen(deny=["bash(touch *)"]) as user:
        await user.command("/new --with fake go")
        await user.see("From the other agent.")
        await user.command("/new")
        await user.command("/new --model sonnet")
        assert [each.agent for each in user.sources] == ["", "fake", "fake", ""]
        assert [each[-1] for each in fake.prompts] == ["go"] and not user.api.requests

        await user.command("/new")
        await user.command("/close")
        user.tab_set.open(TabRequest(prompt="write a.txt a", folder=elsewhere), "")
        await user.see("Tab to answer")
        await user.answer()
        await user.see("Finished.")
        await user.command("/export chat.md")
        await user.see("Exported")
        assert [each.text for each in user.agent.rules.entries()] == ["bash(touch *)"]
    assert sorted(each.name for each in elsewhere.iterdir()) == ["a.txt", "chat.md"]
    assert not list(tmp_path.iterdir())


async def test_nine_tabs_fit_a_narrow_screen_and_a_tenth_is_refused(screen):
    async with screen(size=(40, 10)) as user:
        await user.command("/rename \x1b[200~日本語 \x1b]0;x\x07 name\x1b[201~")
        for _ in range(9):
            await user.command("/new")
        assert user.lines[0].split()[:9] == list("123456789")
        assert "There are 9 tabs" in user.text


async def test_the_inline_layout_says_that_tabs_need_the_full_screen():
    async with on_screen(appearance=Appearance(Settings(ui=UiSettings(layout="inline")))) as user:
        await user.press("/new", ENTER)
        await user.see("Tabs need the full screen")


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("it's  --model\nsaid", TabRequest(prompt="it's  --model\nsaid")),
        ("--model=a --with b  fix  it", TabRequest(model="a", agent="b", prompt="fix  it")),
        ("-- --help is broken", TabRequest(prompt="--help is broken")),
        ("--modle a", "No option --modle"),
        ("--model --with b", "--model needs a name"),
    ],
)
def test_flags_come_first_and_the_prompt_is_kept_as_typed(typed, wanted):
    if isinstance(wanted, TabRequest):
        assert parse_request(typed) == wanted
    else:
        with pytest.raises(CommandError, match=wanted):
            parse_request(typed)


@pytest.mark.parametrize("part", ["style", "tab line", "callback", "picker"])
async def test_whichever_part_of_a_frame_fails_the_other_tabs_go_on(screen, monkeypatch, part):
    async with screen() as user:
        window = user.window
        asyncio.get_running_loop().set_exception_handler(crash_handler(window.app, window.survives))
        await user.command("stall")
        await user.command("/new")
        with monkeypatch.context() as patch:
            if part == "style":
                patch.setattr(window.screen.footer.bars, "status", lambda _: [("#nocolour", "x")])
            elif part == "tab line":
                patch.setattr(window.tab_line, "draw", bug)
            elif part == "callback":
                user.tab.before_frame.append(bug)
            else:
                patch.setattr(Picker, "draw", bug)
            user.send(f"/resume{ENTER}" if part == "picker" else "x")
            await user.see("Internal error")
        await user.press(alt(1))
        await user.see("Stalling.")
        assert user.agent.info.busy


@pytest.fixture
def session_may_open(monkeypatch):
    """Makes each session but the first take until this event is set."""
    event, opened, usual = asyncio.Event(), [], LocalSession.open

    async def slowly(session):
        opened.append(session)
        if opened[1:]:
            await event.wait()
        await usual(session)

    monkeypatch.setattr(LocalSession, "open", slowly)
    return event


@pytest.mark.parametrize("key", [ESC, alt(1), mouse(0, 2, 0)])
async def test_leaving_a_tab_does_not_wait_for_it_to_load(screen, session_may_open, key):
    async with screen() as user:
        user.send(f"/new{ENTER}")
        await user.until(lambda: len(user.tabs) == 2)
        await user.press("ahead", key)
        await user.until(lambda: user.number == 1)
        await user.command("/close")
        await user.see("The other tab is still opening")
        await user.press(CTRL_C, "home", alt(2), " still", ENTER)
        assert (user.number, drafts(user)) == (2, ["home", "ahead still"])
        session_may_open.set()
        await user.see("Heard ahead still")


async def test_a_rebound_tab_key_leaves_a_loading_tab_and_the_old_key_does_not(
    screen, session_may_open
):
    settings = evolve(STILL.settings, keys={"anywhere": {"tab_1": ("ctrl-t",)}})
    async with screen(appearance=Appearance(settings)) as user:
        user.send(f"/new{ENTER}")
        await user.until(lambda: len(user.tabs) == 2)
        await user.press(alt(1))
        assert user.number == 2
        await user.press("\x14")
        await user.until(lambda: user.number == 1)
        session_may_open.set()


async def test_the_esc_that_leaves_an_opening_tab_refuses_no_question(screen, monkeypatch):
    may_end, usual = asyncio.Event(), TabSource.open_beside

    async def slowly(*given):
        await may_end.wait()
        return await usual(*given)

    monkeypatch.setattr(TabSource, "open_beside", slowly)
    async with screen() as user:
        await user.command("$ touch a")
        await user.see("Tab to answer")
        await user.press("/new", ENTER)
        await user.wait(1)
        await user.wait(1)
        await user.press(ESC)
        await user.see("The new tab opens when it is ready")
        may_end.set()
        await user.see("2 new")
        assert user.number == 1 and user.tab.dialog.box


async def test_a_check_that_passes_last_does_not_hide_one_that_failed(screen):
    async with screen(mode=Mode.BYPASS) as user:
        await user.command("/new $ printf '1 failed in 0.10s\\nAll checks passed!\\n'")
        await user.see("ruff: no errors")
        await user.see("✗ check fails")


async def test_a_rewind_does_not_count_a_file_that_was_reverted(screen):
    async with screen(mode=Mode.BYPASS) as user:
        await user.command("$ echo 1 > a; echo 2 > b")
        await user.see("D review")
        await user.command("/diff")
        await user.see("in 2 files")
        await user.press("}", "U")
        await user.see("y revert")
        await user.wait(1)
        await user.press("y")
        await user.see("Reverted: 1 file")
        await user.press("q")
        await user.wait(1)
        await user.command("/rewind")
        await user.see("files: undo 1 call, in 1 file")
