"""This module bundles all that the user has chosen about how a conversation looks."""

from attrs import field

from agentrepl.core.config.settings import Settings
from agentrepl.core.frozen import frozen
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.formatters.view import Fold
from agentrepl.view.text.glyphs import ASCII, UNICODE, Glyphs
from agentrepl.view.text.themes import ThemeChoice
from agentrepl.view.transcript.transcript import Transcript


@frozen
class Appearance:
    settings: Settings = field(factory=Settings)
    registry: Registry = field(factory=Registry)
    theme: ThemeChoice = field(factory=ThemeChoice)

    @property
    def glyphs(self) -> Glyphs:
        return ASCII if self.settings.ui.glyphs == "ascii" else UNICODE

    def new_transcript(self) -> Transcript:
        return Transcript(
            lambda name: self.registry.fold(name) is Fold.LINE, self.settings.ui.stack_over
        )
