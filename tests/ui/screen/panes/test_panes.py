import json
import sys
import time

import pytest

from agentrepl.core.calls import Call, LiveOutput, Status
from agentrepl.core.config.settings import Settings, ToolSettings
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallPrinted, ConversationStarted, PromptSent
from agentrepl.model.scripted import Reply, Use
from agentrepl.ui.screen.editor import editor_command
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text import highlight
from tests.support.screen import DARK, ENTER, ESC, on_screen
from tests.support.stories import edited, numbered, one_by_one, ran, read, response, said

CTRL_W = "\x17"
RUNNING = Call("live", "bash", {"command": "make"}, Status.RUNNING)


async def test_the_pane_pages_searches_and_copies_lines():
    async with on_screen(*response(ran("seq", numbered("line", 500)))) as user:
        await user.press(ESC, "o", "G")
        assert "line 500" in user.at_cursor
        await user.press("/", "line 25", ENTER)
        await user.see("1/11 ")
        await user.press("2n")
        assert "line 251" in user.at_cursor
        assert await user.copy("v", "2j", "y") == "line 251\nline 252\nline 253\n"
        await user.press("40G")
        assert "line 40" in user.at_cursor
        await user.press(ESC, ESC)
        assert "$ seq" in user.at_cursor
        assert "BROWSE" in user.text


async def test_long_lines_wrap_or_scroll_sideways():
    async with on_screen(*response(ran("cat", "start" + "-" * 100 + "finish\n"))) as user:
        await user.press(ESC, "o")
        assert "finish" in user.text
        await user.press("w")
        assert "finish" not in user.text
        await user.press("5l")
        assert "finish" in user.text
        assert "start" not in user.text


async def test_the_pane_moves_between_calls_and_shows_raw_json():
    first, second = read("a.py", "alpha\n"), read("b.py", "beta\n")
    async with on_screen(*response(first), said("Between."), *response(second)) as user:
        await user.press(ESC, "o", "K")
        assert "alpha" in user.text
        await user.press("r", "J")
        assert '"file_path": "b.py"' in user.text
        raw = json.loads(await user.copy("y"))
        assert (raw["id"], raw["result"]["text"]) == (second.id, "beta\n")
        await user.press("q")
        assert "b.py" in user.at_cursor


async def test_raw_json_gets_its_colours_once_the_lexer_has_loaded():
    async with on_screen(*response(ran("true", ""))) as user:
        with highlight._LOADING:
            await user.press(ESC, "o", "r")
        await user.until(lambda: user.cell('"succeeded"').fg != "default", "colours")


async def test_a_diff_goes_side_by_side_in_a_wide_pane():
    async with on_screen(*response(edited("a.py", "old = 1", "new = 2")), size=(120, 20)) as user:
        await user.press(ESC, "o")
        assert user.y_of("old = 1") == user.y_of("new = 2")
        await user.press("s")
        assert user.y_of("old = 1") + 1 == user.y_of("new = 2")


@pytest.mark.parametrize("size", [(120, 40), (80, 24)])
async def test_the_side_pane_holds_several_pins_and_follows_a_live_one(size):
    async with on_screen(*one_by_one([read("a.py", "pinned text\n"), RUNNING]), size=size) as user:
        await user.press(ESC, "p", "k", "p", "zM", "i")
        await user.show(CallPrinted("live", LiveOutput(numbered("built", 90), 90)))
        assert "pinned text" in user.text
        assert "built 90" in user.text
        await user.press(ESC, CTRL_W, "K", "gg")
        assert "built 2" in user.text
        await user.press("p", "p")
        assert "pinned text" not in user.text
        assert "BROWSE" in user.text


@pytest.mark.parametrize(("way", "sign"), [("pane", "PANE"), ("side", "pinned")])
async def test_a_tool_can_be_set_to_open_elsewhere(way, sign):
    settings = Settings(tools={"read": ToolSettings(open=way)})
    appearance = Appearance(settings, Registry(tools=settings.tools))
    async with on_screen(*response(read("a.py", "secret\n")), appearance=appearance) as user:
        await user.press(ESC, ENTER)
        assert "secret" in user.text
        assert sign in user.text


async def test_unfolding_fills_in_from_the_top_and_a_key_ends_it():
    story = response(read("a.py", numbered("line", 18)))
    async with on_screen(*story, appearance=Appearance()) as user:
        await user.press(ESC, ENTER)
        await user.see("line 18")
        user.tab.browser.unfolded_at = time.monotonic() + 1000  # as if it had only just begun
        await user.frame()
        assert "line 2" in user.text
        assert "line 18" not in user.text
        await user.press("x")
        assert "line 18" in user.text


async def test_e_opens_the_changed_line_in_the_editor(tmp_path):
    (tmp_path / "-a.py").write_text("x\n")
    editor = tmp_path / "vim"
    editor.write_text(f"#!{sys.executable}\nimport sys\nopen(sys.argv[-1], 'w').write(sys.argv[1])")
    editor.chmod(0o755)
    story = [ConversationStarted(str(tmp_path), "", ()), *response(edited("-a.py", "x", "y"))]
    async with on_screen(*story, environment={**DARK, "EDITOR": str(editor)}) as user:
        await user.press(ESC)
        user.send("e")
        await user.until(lambda: (tmp_path / "-a.py").read_text() == "+7")
        await user.see("Edit File")


async def test_a_missing_editor_is_named(tmp_path):
    (tmp_path / "a.py").touch()
    environment = {**DARK, "EDITOR": str(tmp_path / "none")}
    story = response(read(str(tmp_path / "a.py")))
    async with on_screen(*story, environment=environment, size=(200, 10)) as user:
        await user.press(ESC)
        user.send("e")
        await user.see("Set EDITOR")


def test_each_editor_is_told_the_line_in_its_own_way():
    assert editor_command("code -w", "/a", 3) == ["code", "-w", "--goto", "/a:3"]
    assert editor_command("/bin/nvim", "/a", 3) == ["/bin/nvim", "+3", "/a"]
    assert editor_command("ed -s", "/a", 3) == ["ed", "-s", "/a"]


async def test_a_running_command_opens_at_its_end_and_n_finds_what_it_printed_since():
    async with on_screen(*response(RUNNING)) as user:
        await user.show(CallPrinted("live", LiveOutput(numbered("built", 40), 40)))
        await user.press(ESC, "o")
        assert "built 40" in user.text
        await user.press("/", "built 7", ENTER)
        await user.see("1/1 ")
        await user.show(CallPrinted("live", LiveOutput(numbered("built", 71), 71)))
        await user.press("n")
        await user.see("2/3 ")
        assert "built 70" in user.at_cursor


async def test_n_searches_again_in_the_next_call():
    async with on_screen(*one_by_one([ran("a", "x\nhit a\n"), ran("b", "hit b\n")])) as user:
        await user.press(ESC, "o", "/", "hit", ENTER, "K", "n")
        await user.until(lambda: "hit a" in user.at_cursor)


async def test_a_match_beyond_the_edge_is_scrolled_to_sideways():
    async with on_screen(*response(ran("cat", f"pin one {'-' * 300} pin two\n"))) as user:
        await user.press(ESC, "o", "w", "/", "pin", ENTER, "n")
        await user.see("pin two")
        await user.press("n")
        await user.see("pin one")


async def test_a_huge_count_goes_to_the_line_without_laying_out_those_between():
    async with on_screen(*response(ran("seq", numbered("x" * 90, 3000)))) as user:
        await user.press(ESC, "o", "2000j")
        assert "2,000/3,000" in user.text
        await user.press("999999k")
        assert "$ seq" in user.at_cursor


async def test_help_goes_back_to_the_pane_that_it_covered():
    async with on_screen(*response(ran("seq", numbered("line", 500)))) as user:
        await user.press(ESC, "o", "40G", "?", "?")
        assert "k, Up" in user.text
        await user.press("q")
        assert "line 40" in user.at_cursor
        await user.press("q")
        assert "BROWSE" in user.text


async def test_hints_name_the_keys_that_the_user_chose():
    keys = {"browse": {"side": ("S",)}, "anywhere": {"interrupt": ("ctrl-x",)}}
    story = [PromptSent("build it"), *response(RUNNING)]
    async with on_screen(*story, appearance=Appearance(Settings(keys=keys))) as user:
        await user.press(ESC, "p")
        assert "Ctrl-X interrupt" in user.lines[-1]
        await user.resize(120, 24)
        assert "S pins" in user.lines[-1]
        assert "Ctrl-W" not in user.text


async def test_pins_that_are_too_many_take_turns_rather_than_shrink_to_nothing():
    async with on_screen(*one_by_one(read(n, numbered(n, 30)) for n in "abc")) as user:
        await user.press(ESC, "p", "k", "p", "k", "p")
        assert "a 3" in user.text
        assert "pin 1 of 3" not in user.text
        await user.press(CTRL_W, "2K")
        assert "c 3" in user.text


async def test_a_small_pin_shows_a_running_commands_output_rather_than_its_details(tmp_path):
    script = [Reply(calls=[Use("bash", {"command": "seq 7000 7050; sleep 60"})])]
    async with on_screen(model=script, folder=tmp_path, mode=Mode.BYPASS, size=(40, 10)) as user:
        await user.press("go", ENTER)
        await user.see("7049")
        await user.press(ESC, "p")
        assert user.lines[user.y_of("pinned") + 2].strip() == "7050"
