"""The parts of the interface, each of which owns its own state and keys."""

from attrs import frozen

from agentrepl.drawing.drawer import Drawer
from agentrepl.drawing.outline import Outline
from agentrepl.transcript.activity import Activity
from agentrepl.transcript.transcript import Transcript
from agentrepl.ui.browser import Browser
from agentrepl.ui.commands import Commands
from agentrepl.ui.dialog import Dialog
from agentrepl.ui.focus import Focus
from agentrepl.ui.keys import Count
from agentrepl.ui.line import InputLine
from agentrepl.ui.painter import Flash, Painter
from agentrepl.ui.pane import Pane
from agentrepl.ui.prompt import Draft
from agentrepl.ui.viewport import Viewport


@frozen(kw_only=True)
class Labels:
    """What the screen says about the conversation as a whole."""

    model: str
    mode: str
    folder: str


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
    viewport: Viewport
    browser: Browser
    pane: Pane
    dialog: Dialog
