"""Commands' way to a listener: lines, and a question on a line."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

from agentrepl.commands.table import CommandError
from agentrepl.formatters.registry import Registry
from agentrepl.plain.asking import Asker
from agentrepl.plain.narrator import Narrator
from agentrepl.plain.wording import block_lines, indented, labelled
from agentrepl.questions.question import choice
from agentrepl.render.blocks import Block
from agentrepl.render.clean import clean


class PlainConsole:
    def __init__(
        self,
        narrator: Narrator,
        asker: Asker,
        registry: Registry,
        on_idle: Callable[[], None],
        quit_now: Callable[[], None],
    ) -> None:
        self.transcript = narrator.transcript
        self.registry = registry
        self.numbered = narrator.rows.numbered
        self._quit = quit_now
        self._narrator = narrator
        self._asker = asker
        self._on_idle = on_idle
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def quit(self) -> None:
        self._quit()

    def say(self, text: str) -> None:
        self._narrator.say(*clean(text).splitlines())

    def show(self, title: str, blocks: Sequence[Block]) -> None:
        lines = [line for block in blocks for line in block_lines(block)]
        self._narrator.say(f"{title}:", *indented(lines))

    def start(self, work: Awaitable[object]) -> None:
        task = asyncio.create_task(self._run(work))
        self._tasks.add(task)
        task.add_done_callback(self._done)

    def tell(self, title: str, blocks: Sequence[Block]) -> None:
        self.show(title, blocks)

    def offer(self, prompt: str) -> None:
        self._narrator.say(*labelled("that prompt was", prompt))

    async def ask(
        self,
        title: str,
        blocks: Sequence[Block],
        choices: Mapping[str, str],
        warnings: Sequence[str] = (),
    ) -> str | None:
        return await self._asker.ask(choice(title, blocks, choices, warnings))

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, work: Awaitable[object]) -> None:
        try:
            await work
        except CommandError as error:
            self._narrator.say(*labelled("error", str(error)))

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._on_idle()
        if not task.cancelled():
            task.result()
