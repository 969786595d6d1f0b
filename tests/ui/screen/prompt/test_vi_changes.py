"""With vi editing, `u` undoes a whole change and `.` repeats it."""

import pytest

from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.model.scripted import Reply
from agentrepl.view.rows.appearance import Appearance
from tests.support.screen import ENTER, ESC, on_screen

VI = Appearance(Settings(ui=UiSettings(animate=False, editing="vi")))


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        (["bbciwold", ESC, "u"], "hello brave new world"),
        (["bbciwolx\x7fd", ESC, "0."], "old brave old world"),
        (["0dw", "."], "new world"),
        (["0dw", ".", "u"], "brave new world"),
        (["0x", "3.", "w", "."], "o ve new world"),
        (["A!", ESC, "..", "uu"], "hello brave new world!"),
        (["0rj", "yw", "w."], "jello jrave new world"),
        (["0dw", "u", "."], "brave new world"),
        (["0f.", "u"], ""),
    ],
)
async def test_a_change_is_undone_and_repeated_whole(keys, text):
    async with on_screen(appearance=VI) as user:
        await user.press("hello brave new world", ESC, *keys)
        assert user.tab.draft.buffer.text == text


async def test_repeating_never_sends():
    async with on_screen(model=[Reply("Done.")], appearance=VI) as user:
        await user.press("one", ENTER, "two", ESC, "0.")
        await user.idle()
        assert user.tab.draft.buffer.text == "twotwo"
        assert [prompt.text for prompt in user.tab.transcript.prompts] == ["one"]
