"""History, vi mode, the editor, menus, chips and the queue."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.model.scripted import Reply, Use
from agentrepl.ui.screen.prompt.draft import Chips, dropped_images
from agentrepl.ui.screen.prompt.path_completion import Index
from agentrepl.view.rows.appearance import Appearance
from tests.support.agent_rig import tool
from tests.support.screen import CTRL_C, DARK, ENTER, ESC, TAB, on_screen, paste
from tests.ui.screen.prompt.test_prompt import DOWN, UP, Listener, draft, send

CTRL_G, CTRL_R, LEFT, BACKSPACE = "\x07", "\x12", "\x1b[D", "\x7f"
VI = Appearance(Settings(ui=UiSettings(animate=False, editing="vi")))
LOG = "".join(f"line\t{number} @a.py\n" for number in range(30))


async def say(user, *prompts):
    for prompt in prompts:
        await send(user, prompt)
        await user.idle()


async def test_up_and_down_go_through_earlier_prompts_and_lose_no_draft():
    async with on_screen(model=Listener()) as user:
        await say(user, "one", "two\nlines")
        await user.press("x")
        seen = []
        for key in (UP, UP, UP, UP, DOWN, DOWN, DOWN):
            await user.press(key)
            seen.append(draft(user))
        assert seen == ["two\nlines", "two\nlines", "one", "one", "two\nlines", "x", "x"]
        await user.press(UP, UP, UP, CTRL_C, UP)
        assert draft(user) == "two\nlines"
        await user.press(ENTER)
        assert draft(user) == "x"


async def test_ctrl_r_finds_older_matches_says_when_there_is_none_and_can_be_cancelled():
    async with on_screen(model=Listener()) as user:
        await say(user, "Fix a", "other", "fix b")
        await user.press("x", CTRL_R, "f")
        assert user.lines[-2:] == ["❯ fix b", "history: f"]
        await user.press(CTRL_R, CTRL_R)
        assert user.lines[-2:] == ["❯ Fix a", "no match: f"]
        await user.press(ESC)
        assert draft(user) == "x"
        await user.press(CTRL_R, "h", ENTER, "s")
        assert draft(user) == "others"


async def test_vi_mode_edits_browses_from_normal_mode_and_leaves_the_search_line_alone():
    async with on_screen(model=Listener(), appearance=VI) as user:
        await say(user, "earlier")
        await user.press(paste("one two"))
        assert "INSERT" in user.lines[-1]
        await user.press(ESC, *"0dw", "d", ESC)
        assert (draft(user), user.lines[-1].split()[0]) == ("two", "NORMAL")
        await user.press("k")
        assert draft(user) == "earlier"
        await user.press("j", CTRL_R, *"li")
        assert user.lines[-1] == "history: li"
        await user.press(ESC, ESC)
        assert "BROWSE" in user.lines[-1]
        await user.press("/", *"ea")
        assert user.lines[-1] == "/ea"
        await user.press(ESC, "i", "x")
        assert "x" in draft(user)


async def test_a_chip_moves_and_deletes_as_one_and_is_sent_whole_also_from_history(tmp_path):
    (tmp_path / "a.py").write_text("not asked for")
    model = Listener()
    async with on_screen(model=model, folder=tmp_path) as user:
        await user.press(paste(LOG), BACKSPACE)
        assert draft(user) == ""
        await user.press(paste(LOG), LEFT, "a", ENTER)
        await user.idle()
        await user.press(UP)
        assert user.lines[-2] == "❯ a[pasted 30 lines]"
        await user.press(ENTER)
        await user.idle()
        assert model.heard == [["a" + LOG]] * 2


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ('grep -q "29 @a" "$1" && echo more >> "$1"', "❯ [pasted 30 lines]more"),
        ('echo lost > "$1"; exit 1', "❯ [pasted 30 lines]"),
    ],
)
async def test_the_editor_gets_the_whole_draft_and_one_that_fails_changes_nothing(
    tmp_path, script, shown
):
    (tmp_path / "edit").write_text(script)
    environment = {**DARK, "PATH": "/usr/bin:/bin", "EDITOR": f"sh {tmp_path}/edit"}
    async with on_screen(environment=environment) as user:
        await user.press(paste(LOG))
        done, edit = asyncio.Event(), user.tab.editor.edit_text
        user.tab.editor.edit_text = lambda text, name, then: edit(
            text, name, lambda edited: (then(edited), done.set())
        )
        user.send(CTRL_G)
        await done.wait()
        await user.frame()
        assert shown in user.lines


async def test_paths_are_offered_fuzzily_without_ignored_ones_and_the_menu_closes(tmp_path):
    (tmp_path / "src").mkdir()
    for name in ("src/parser.py", "src/my parts.txt", "src/parser.pyc"):
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_text("*.pyc\n")
    async with on_screen(folder=tmp_path) as user:
        await user.press(*"@spr")
        await user.see("▸ src/parser.py\n  src/my parts.txt\n─")
        await user.press(DOWN, ENTER, *"@spp", TAB)
        assert draft(user) == '@"src/my parts.txt" @src/parser.py '
        await user.press("@")
        await user.see("▸ src/")
        assert "Esc close" in user.lines[-1]
        await user.press(ESC)
        assert "▸" not in user.text
        assert "BROWSE" not in user.text
        await user.press(paste(" me@s"), "r")
        assert "▸" not in user.text


async def test_the_menu_of_commands_has_the_same_keys():
    async with on_screen() as user:
        await user.press("/", DOWN, ENTER)
        assert draft(user) == "/status "


async def test_up_takes_the_newest_queued_prompt_back_to_edit_or_drop():
    release, model = asyncio.Event(), Listener(Reply(calls=[Use("wait")]))
    async with on_screen(model=model, tools=[tool("wait", lambda _: release.wait())]) as user:
        await send(user, "first")
        await user.see("Wait")
        await send(user, "second")
        await send(user, "third")
        assert "queued: third · Up to edit" in user.text
        await user.press(UP, "\x15", UP, "s", ENTER)
        release.set()
        await user.idle()
        assert model.heard == [["first"], ["seconds"]]


async def test_words_that_come_back_behind_a_command_do_not_become_part_of_it():
    model = Listener(Reply(calls=[Use("wait")]))
    async with on_screen(model=model, tools=[tool("wait", lambda _: asyncio.Future())]) as user:
        await send(user, "first")
        await user.see("Wait")
        await send(user, "!true")
        await user.press("x", CTRL_C)
        await user.idle()
        assert draft(user) == " !true\n\nx"


def test_a_dropped_image_is_known_in_each_terminals_spelling(tmp_path):
    path = str(tmp_path / "a b.PNG")
    assert dropped_images(path) == []
    open(path, "wb").close()
    spellings = [path, f"'{path}' ", f'"{path}"', path.replace(" ", "\\ ")]
    for spelling in (*spellings, "file://" + path.replace(" ", "%20")):
        assert dropped_images(spelling) == [path]
    assert dropped_images(f"'{path}' '{path}'") == [path, path]
    assert dropped_images(f"look at {path}") == []


def test_paths_rank_by_start_then_name_then_anywhere_then_loosely():
    ranked = ["app.py", "a/b/App.js", "a/snapp.c", "wrapper/x", "z/a_p_p", "a/p/p"]
    assert [*Index([*reversed(ranked), "other"]).search("app")][-1] == ranked
    assert [*Index(["a___c", "b/b/a_c"]).search("ac")][-1] == ["b/b/a_c", "a___c"]
    assert [*Index(["[^\\]"]).search("^]")][-1] == ["[^\\]"]


@given(st.lists(st.tuples(st.booleans(), st.text("a\n\U0010f000\U0010f001", min_size=1))))
def test_whatever_is_typed_or_pasted_is_what_is_sent(pieces):
    chips, other = Chips(), Chips()
    whole = chips.unfold("".join(chips.mark(t) if big else chips.escaped(t) for big, t in pieces))
    assert whole.text == "".join(text for _, text in pieces)
    assert other.unfold(other.fold(whole)) == whole
    assert chips.unfold(chips.refold(whole.text)).text == whole.text
