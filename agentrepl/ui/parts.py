"""The parts of the interface, each of which owns its own state and keys."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from attrs import define

from agentrepl.commands.table import Commands
from agentrepl.drawing.appearance import Appearance
from agentrepl.drawing.drawer import Drawer
from agentrepl.drawing.outline import Outline
from agentrepl.records import frozen
from agentrepl.render.frame import Look
from agentrepl.render.highlight import Highlighter
from agentrepl.transcript.activity import Activity
from agentrepl.transcript.transcript import Transcript
from agentrepl.ui.browsing.browser import Browser
from agentrepl.ui.browsing.finder import Finder
from agentrepl.ui.browsing.places import Places
from agentrepl.ui.browsing.viewport import Viewport
from agentrepl.ui.dialog.dialog import Dialog
from agentrepl.ui.drafting.draft import Draft
from agentrepl.ui.editor import Editor
from agentrepl.ui.footer.flash import Flash
from agentrepl.ui.input.focus import Focus, Scope
from agentrepl.ui.input.keys import Count
from agentrepl.ui.input.line import InputLine
from agentrepl.ui.painting.painter import Painter
from agentrepl.ui.panes.pane import Pane
from agentrepl.ui.panes.side import Side

if TYPE_CHECKING:
    from agentrepl.ui.browsing.copying import Copier
    from agentrepl.ui.panes.reader import Reader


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
    drawer: Drawer
    focus: Focus
    count: Count
    painter: Painter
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
        from agentrepl.ui.browsing.clipboard import Clipboard
        from agentrepl.ui.browsing.copying import Copier

        return Copier(self.drawer, Clipboard(self._environment, self.flash), self.flash)

    @cached_property
    def reader(self) -> "Reader":
        from agentrepl.ui.panes.reader import Reader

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

    focus, painter, commands = Focus(), Painter(), Commands()
    flash = Flash(painter)
    registry, transcript = appearance.registry, appearance.new_transcript()
    look = Look(appearance.glyphs, Highlighter(lexer_loaded))
    outline = Outline(transcript, registry.fold)
    drawer = Drawer(transcript, registry, look, timestamps=appearance.settings.ui.timestamps)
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
