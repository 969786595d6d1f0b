"""`ScreenConsole` gives commands the status line, the pane and the dialog. `/theme` is here too."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from functools import lru_cache

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import config_folder
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.session import running_work
from agentrepl.ui.commands.table import Command, CommandError, Console, confirm
from agentrepl.ui.questions.question import REFUSE, choice
from agentrepl.ui.screen.panes.pane import Content
from agentrepl.ui.screen.shutdown import stop
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.colours import Colours
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import Navigator
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.page import Page, pane_page
from agentrepl.view.text.blocks import Block, Styled, Text
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.themes import load_theme, theme_names
from agentrepl.view.transcript.items import Row
from agentrepl.view.transcript.transcript import Transcript

_QUIT = "Quit"


@frozen
class ScreenConsole:
    """Implements `Console` for one tab."""

    _window: Window
    _tab: Tab
    navigator: Navigator | None = None

    @property
    def transcript(self) -> Transcript:
        return self._tab.transcript

    @property
    def registry(self) -> Registry:
        return self._tab.pages.registry

    @property
    def numbered(self) -> Sequence[Row]:
        return self.transcript.numbered

    def quit(self) -> None:
        """Quit, after a question if that would stop work in a tab that is out of sight."""
        window, box = self._window, self._tab.dialog.box
        running = {
            tab: work for tab in window.tabs if tab.session and (work := running_work(tab.session))
        }
        if running.keys() <= {self._tab} or (box and box.question.title == _QUIT):
            stop(window.app, 0)
            return

        async def ask_first() -> None:
            lines = [f"  {window.tab_line.label(tab)}: {work}" for tab, work in running.items()]
            text = "\n".join(["Quitting stops the work in these tabs:", "", *lines])
            if await confirm(self, _QUIT, text, "stop it and quit"):
                stop(window.app, 0)

        self.start(ask_first())

    def flash(self, text: str) -> None:
        self._tab.flash.say(text)

    def open_page(self, title: str, blocks: Sequence[Block]) -> None:
        look = self._tab.pages.look

        @lru_cache(maxsize=1)
        def page(width: int, is_wrapped: bool) -> Page:
            every, cells = [Text(title, "class:heading"), *blocks], max(1, width - 2)
            return pane_page(*(lay_out(block, cells, look, wrap=is_wrapped) for block in every))

        self._tab.pane.open(Content(title.upper(), page, has_header=True))
        self._window.scheduler.now()

    def start(self, work: Awaitable[object]) -> None:
        async def run() -> None:
            try:
                await work
            except CommandError as error:
                self._tab.flash.warn(str(error))

        self._tab.start(run())

    def alert(self, title: str, blocks: Sequence[Block]) -> None:
        async def until_closed() -> None:
            await self.ask(title, blocks, {REFUSE: "close"})

        self.start(until_closed())

    def prefill(self, prompt: str) -> None:
        self._tab.browser.end()
        self._tab.draft.take_back([prompt])

    async def ask(
        self,
        title: str,
        blocks: Sequence[Block],
        choices: Mapping[str, str],
        warnings: Sequence[str] = (),
    ) -> str | None:
        return await self._tab.dialog.ask(choice(title, blocks, choices, warnings), at_once=True)


def theme_command(colours: Colours, console: Console, appearance: Appearance) -> Command:
    """Return `/theme`, which lists the themes, or switches to one until agentrepl quits."""
    folder = config_folder() / "themes"

    async def switch(name: str, names: list[str]) -> None:
        if name not in names:
            raise CommandError(f"No theme {name[:40]}. There are: {', '.join(names)}.")
        try:
            theme = await asyncio.to_thread(load_theme, name, folder)
        except UsageError as error:
            console.open_page("Theme", [Text(f"\n{error}", "class:warning")])
            return
        colours.switch(name, theme)
        console.flash(f'To keep it: theme = "{name}" under [ui] in config.toml')

    async def run(name: str) -> None:
        names = await asyncio.to_thread(theme_names, folder)
        if name:
            await switch(name, names)
            return
        current = colours.switched_to or appearance.settings.ui.theme.removesuffix(".toml")
        lines = [[("class:key", each), ("", "  in use" * (each == current))] for each in names]
        advice = (
            f'\n/theme NAME switches. To keep one, put theme = "NAME" under [ui] in '
            f"{config_folder() / 'config.toml'}. Your own go in {folder}."
        )
        console.open_page("Themes", [Styled([(), *lines]), Text(advice, "class:muted")])

    return Command(
        "theme", "list the themes; add a name to switch", lambda n: console.start(run(n))
    )
