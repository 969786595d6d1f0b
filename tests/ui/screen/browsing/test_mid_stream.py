"""What the user does to the view while a real agent's answer is arriving."""

import asyncio
import re

from agentrepl.model.scripted import Reply, ScriptedModel
from tests.support.screen import ENTER, ESC, PAGE_UP, on_screen

ANSWER = "\n\n".join(f"Paragraph {number}: " + "word " * 20 for number in range(60))


class HeldModel(ScriptedModel):
    """It streams as many events as it has been let."""

    def __init__(self):
        super().__init__([Reply(ANSWER)])
        self._turns = asyncio.Semaphore(0)

    def let(self, count=1000):
        for _ in range(count):
            self._turns.release()

    async def stream(self, request, receive):
        events = []
        await super().stream(request, events.append)
        for event in events:
            await self._turns.acquire()
            receive(event)


def paragraphs(user):
    return [int(number) for number in re.findall(r"Paragraph (\d+):", user.text)]


async def test_reading_back_stops_nothing_and_the_way_to_interrupt_stays_in_sight():
    async with on_screen(model=(model := HeldModel())) as user:
        await user.press("go", ENTER)
        model.let(300)
        await user.see("Paragraph 30:")
        await user.press(ESC, PAGE_UP)
        assert "BROWSE" in user.text and "Ctrl-C interrupt" in user.text
        before = paragraphs(user)
        model.let()
        await user.idle()
        assert paragraphs(user) == before
        assert "↓" in user.text and "Interrupted" not in user.text
        await user.press("G")
        assert paragraphs(user)[-1] == 59


async def test_resizing_rewraps_and_neither_doubles_nor_loses_a_line():
    async with on_screen(model=(model := HeldModel()), size=(120, 40)) as user:
        await user.press("go", ENTER)
        model.let(400)
        await user.see("Paragraph 40:")
        await user.press(PAGE_UP)
        top = paragraphs(user)[0]
        for columns, rows in ((40, 10), (5, 2), (120, 40)):
            model.let(20)
            await user.resize(columns, rows)
            if columns > 5:
                shown = paragraphs(user)
                assert shown == list(range(top, top + len(shown)))
                words = user.lines[user.y_of(f"Paragraph {top}:")].count("word")
                assert words == 20 if columns == 120 else 0 < words < 6
        model.let()
        await user.idle()
        assert paragraphs(user)[0] == top
