"""Commands' way to the screen: the status line, the pane and the dialog."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache

from prompt_toolkit.application import get_app

from agentrepl.commands.table import CommandError
from agentrepl.drawing.page import Page, pane_page
from agentrepl.formatters.registry import Registry
from agentrepl.questions.question import REFUSE, choice
from agentrepl.records import frozen
from agentrepl.render.blocks import Block, Text
from agentrepl.render.layout import lay_out
from agentrepl.transcript.items import Row
from agentrepl.transcript.transcript import Transcript
from agentrepl.ui.panes.pane import Content
from agentrepl.ui.parts import Parts


@frozen
class ScreenConsole:
    _parts: Parts
    _quit: Callable[[], None]

    @property
    def transcript(self) -> Transcript:
        return self._parts.transcript

    @property
    def registry(self) -> Registry:
        return self._parts.drawer.registry

    @property
    def numbered(self) -> Sequence[Row]:
        return list(self.transcript.rows.values())

    def quit(self) -> None:
        self._quit()

    def say(self, text: str) -> None:
        self._parts.flash.say(text)

    def show(self, title: str, blocks: Sequence[Block]) -> None:
        look = self._parts.drawer.look

        @lru_cache(maxsize=1)
        def page(width: int, is_wrapped: bool) -> Page:
            every, cells = [Text(title, "class:heading"), *blocks], max(1, width - 2)
            return pane_page(*(lay_out(block, cells, look, wrap=is_wrapped) for block in every))

        self._parts.pane.open(Content(title.upper(), page, has_header=True))
        self._parts.painter.now()

    def start(self, work: Awaitable[object]) -> None:
        async def run() -> None:
            try:
                await work
            except CommandError as error:
                self._parts.flash.warn(str(error))

        get_app().create_background_task(run())

    def tell(self, title: str, blocks: Sequence[Block]) -> None:
        async def until_closed() -> None:
            await self.ask(title, blocks, {REFUSE: "close"})

        self.start(until_closed())

    def offer(self, prompt: str) -> None:
        self._parts.browser.end()
        self._parts.draft.take_back([prompt])

    async def ask(
        self,
        title: str,
        blocks: Sequence[Block],
        choices: Mapping[str, str],
        warnings: Sequence[str] = (),
    ) -> str | None:
        return await self._parts.dialog.ask(choice(title, blocks, choices, warnings), at_once=True)
