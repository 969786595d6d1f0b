"""With ASCII glyphs, nothing of ours is outside ASCII, and the user's own text stays as it is."""

from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.core.decision import Mode
from agentrepl.view.rows.appearance import Appearance
from tests.support.screen import ENTER, ESC, TAB
from tests.support.tabs import with_tabs

ASCII = Appearance(Settings(ui=UiSettings(animate=False, glyphs="ascii")))
FAILING = "import unittest\nclass T(unittest.TestCase):\n def test(self): self.fail('no ' * 200)"


async def test_no_row_question_or_pane_has_a_mark_outside_ascii(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("1\n")
    (tmp_path / "test_it.py").write_text(FAILING)
    async with with_tabs(tmp_path, monkeypatch, (100, 60), ASCII, mode=Mode.BYPASS) as user:

        async def check(words):
            await user.see(words)
            assert user.text.isascii(), user.text

        await user.command("$ python3 -m unittest")
        await check("unittest: 1 failing")
        await user.command(f"$ echo 2 > a; echo 3 > {'long-name-' * 7}")
        await check("2 files +2 -1")
        for command, words in [("undo", "a  change +1 -1"), ("rewind", "Rewind to This")]:
            await user.command(f"/{command}")
            await check(words)
            await user.press(TAB)
            await check("Tab to answer")
            await user.answer("n")
        for command in ("diff", "status", "context", "cost", "stats", "mode", "theme", "help"):
            await user.command(f"/{command}")
            await check("q close")
            await user.press("q")
        await user.press(ESC, "zR")
        await check("BROWSE")
        await user.press("i", "/new", ENTER)
        await check("2 new")


async def test_a_command_that_is_asked_about_is_shown_as_it_is(tmp_path, monkeypatch):
    async with with_tabs(tmp_path, monkeypatch, appearance=ASCII) as user:
        await user.command("$ touch −a·b…")
        await user.see("Tab to answer")
        await user.press(TAB)
        await user.see("| touch −a·b…")
