"""A typed letter is shown at once, and leaves the transcript to the frames of its own."""

import asyncio

import pytest

from agentrepl.core.events import TextDelta
from tests.support.screen import ESC, PAGE_UP, on_screen, paste
from tests.support.stories import numbered


async def next_frame(user, keys):
    """What the screen says after the first frame that follows the keys."""
    app, text = user.window.app, asyncio.get_running_loop().create_future()

    def taken(_):
        app.key_processor.after_key_press -= taken
        app.after_render += painted

    def painted(_):
        if not text.done():
            text.set_result(user.text)

    app.key_processor.after_key_press += taken
    user.send(keys)
    return await text


@pytest.mark.parametrize("seconds", [0, 0.05])
async def test_a_letter_does_not_wait_for_the_deltas_and_they_still_come(seconds):
    async with on_screen(TextDelta("r", 0, "first")) as user:

        def delta(_):
            user.tab.on_event(TextDelta("r", 0, " second"))
            user.window.scheduler.after(seconds)

        user.window.app.key_processor.before_key_press += delta
        text = await next_frame(user, "x")
        assert "❯ x" in text and "first" in text
        assert "second" not in text and "new" not in text.splitlines()[-3]
        await user.see("first second")


async def test_a_letter_that_takes_another_line_moves_the_transcript_up():
    async with on_screen(TextDelta("r", 0, numbered("- item", 40)), size=(40, 12)) as user:
        await user.press(paste("x" * 37))
        assert "item 40" in await next_frame(user, "y")
        assert user.lines[-2] == "  y"


async def test_a_letter_that_comes_with_another_key_hides_nothing_of_what_that_did():
    async with on_screen(TextDelta("r", 0, numbered("- item", 90))) as user:
        assert "item 90" not in await next_frame(user, PAGE_UP + "x")
        await user.press(ESC)
        assert user.at_cursor
        assert "▌" not in await next_frame(user, paste("y"))
