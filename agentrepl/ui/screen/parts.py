"""The parts of the interface, each of which owns its own state and keys."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from attrs import define

from agentrepl.core.frozen import frozen
from agentrepl.ui.commands.table import Commands
from agentrepl.ui.screen.browsing.browser import Browser
from agentrepl.ui.screen.browsing.finder import Finder
from agentrepl.ui.screen.browsing.viewport import Places, Viewport
from agentrepl.ui.screen.dialog.dialog import Dialog
from agentrepl.ui.screen.editor import Editor
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.keys import Count
from agentrepl.ui.screen.input.line import InputLine
from agentrepl.ui.screen.panes.pane import Pane
from agentrepl.ui.screen.panes.side import Side
from agentrepl.ui.screen.prompt.draft import Draft
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.outline import Outline
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.highlight import Highlighter
from agentrepl.view.text.sheet import Look
from agentrepl.view.transcript.activity import Activity
from agentrepl.view.transcript.transcript import Transcript

if TYPE_CHECKING:
    from agentrepl.ui.screen.browsing.clipboard import Copier
    from agentrepl.ui.screen.panes.reader import Reader


@define(kw_only=True)
class Labels:
    """What the screen says about the conversation as a whole."""

    model: str
    mode: str
    folder: str
    jobs: int = 0  # background commands that run


@frozen(kw_only=True)
class Parts:
    transcript: Transcript
    activity: Activity
    outline: Outline
    drawer: PageCache
    focus: Focus
    count: Count
    painter: FrameScheduler
    flash: Flash
    commands: Commands
    draft: Draft
    line: InputLine
    places: Places
    viewport: Viewport
    browser: Browser
    finder: Finder
    pane: Pane
    side: Side
    editor: Editor
    dialog: Dialog
    _environment: Mapping[str, str]

    # These draw nothing themselves, so the first frame does not wait for their modules.

    @cached_property
    def copier(self) -> "Copier":
        from agentrepl.ui.screen.browsing.clipboard import Clipboard, Copier

        return Copier(self.drawer, Clipboard(self._environment, self.flash), self.flash)

    @cached_property
    def reader(self) -> "Reader":
        from agentrepl.ui.screen.panes.reader import Reader

        return Reader(self.pane, self.drawer, self.copier, self.editor, self.browser.to_call)


def assemble(appearance: Appearance, environment: Mapping[str, str]) -> Parts:
    loop = asyncio.get_running_loop()

    def repaint_in_colour() -> None:
        drawer.forget()
        if dialog.box:
            dialog.box.forget()
        painter.now()

    def lexer_loaded() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(repaint_in_colour)

    focus, painter, commands = Focus(), FrameScheduler(), Commands()
    flash = Flash(painter)
    registry, transcript = appearance.registry, appearance.new_transcript()
    look = Look(appearance.glyphs, Highlighter(lexer_loaded))
    outline = Outline(transcript, registry.fold)
    drawer = PageCache(transcript, registry, look, timestamps=appearance.settings.ui.timestamps)
    places = Places(outline, drawer)
    viewport = Viewport(transcript, places)
    finder = Finder(transcript, registry, places, viewport, painter)
    browser = Browser(transcript, registry, outline, viewport, finder, focus, flash, painter)
    editor = Editor(environment, transcript, flash)
    pane = Pane(focus, painter, look.glyphs)
    draft = Draft(commands, flash, is_vi=appearance.settings.ui.editing == "vi")
    focus.edits(Scope.PROMPT, draft.buffer)
    dialog = Dialog(focus, draft, look, loop, painter, pane, editor)
    return Parts(
        transcript=transcript,
        activity=Activity(),
        outline=outline,
        drawer=drawer,
        focus=focus,
        count=Count(),
        painter=painter,
        flash=flash,
        commands=commands,
        draft=draft,
        line=InputLine(focus),
        places=places,
        viewport=viewport,
        browser=browser,
        finder=finder,
        pane=pane,
        side=Side(drawer, focus),
        environment=environment,
        editor=editor,
        dialog=dialog,
    )
