"""Wires the parts into a prompt_toolkit application."""

from collections.abc import Callable, Mapping
from functools import partial

from prompt_toolkit.application import Application
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.input import Input
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.key_binding.key_processor import KeyProcessor
from prompt_toolkit.layout import Layout
from prompt_toolkit.styles import DynamicStyle

from agentrepl.core import events
from agentrepl.core.events import Emit, Event
from agentrepl.ui.screen.browsing.view_state import ViewStateSaver
from agentrepl.ui.screen.footer.footer import Footer
from agentrepl.ui.screen.input.early_keys import EarlyKeys
from agentrepl.ui.screen.input.keyboard import ESCAPE_SECONDS, Keyboard
from agentrepl.ui.screen.layout import Screen, title
from agentrepl.ui.screen.parts import Labels, Parts, assemble
from agentrepl.ui.screen.replay import Replay
from agentrepl.ui.screen.scrollback import last_exchange
from agentrepl.ui.screen.terminal.colours import Colours
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.ui.screen.terminal.renderer import LineRenderer
from agentrepl.view.rows.appearance import Appearance

_DEFAULT_APPEARANCE = Appearance()


class Interface:
    """Make it inside the event loop. The application's result is the exit code.

    It can paint and take a draft. The keys and commands come with an agent, in `attaching`.
    """

    def __init__(
        self,
        labels: Labels,
        *,
        keys: Input,
        terminal: Terminal,
        environment: Mapping[str, str],
        appearance: Appearance = _DEFAULT_APPEARANCE,
    ) -> None:
        self.labels, self.terminal, self.appearance = labels, terminal, appearance
        self.listeners: list[Emit] = []
        self.parts = parts = assemble(appearance, environment)
        self.keeper = ViewStateSaver(parts)
        self.replay = Replay(parts, appearance, self.keeper.restore)
        self.early_keys = EarlyKeys(parts.draft)
        self.footer = Footer(parts, labels)
        self.screen = Screen(parts, labels, self.footer, animates=appearance.settings.ui.animate)
        self.colours = Colours(environment, appearance.theme_in_use)
        self.app = app = _application(
            parts, self.screen, self.early_keys.bindings, keys, terminal, self.colours, appearance
        )
        app.after_render += lambda _: terminal.show_title(title(parts, labels))
        app.after_render += lambda _: terminal.end_frame()
        if isinstance(app.input, Keyboard):
            app.input.before_keys = self.replay.before_keys
        self._parting: Callable[[int], FormattedText] = partial(last_exchange, parts)
        if appearance.settings.ui.layout == "inline":
            from agentrepl.ui.screen.inline.layout import Inline, InlineRenderer

            inline = Inline(parts, labels, self.footer, appearance)
            app.renderer = InlineRenderer(app.renderer, inline, environment)
            self._parting = inline.rest

    def show(self, event: Event) -> None:
        _show(self.parts, event)
        for listener in self.listeners:
            listener(event)

    def parting(self, width: int) -> FormattedText:
        """What to print after quitting."""
        return self._parting(width) if self.parts.focus.has_prompt else FormattedText()


def _application(
    parts: Parts,
    screen: Screen,
    bindings: KeyBindingsBase,
    keys: Input,
    terminal: Terminal,
    colours: Colours,
    appearance: Appearance,
) -> Application[int]:
    def read_report(report: str) -> None:
        if report.startswith("\x1b[?") and report.endswith("u"):
            terminal.use_kitty_keys()
        elif colours.read_report(report):
            parts.painter.now()

    def begin_frame(_: object) -> None:
        parts.painter.painting()
        terminal.begin_frame()

    def before_key(_: object) -> None:
        parts.painter.key_began()
        parts.flash.clear()
        parts.browser.unfolded_at = 0.0  # a key ends the animation

    app: Application[int] = Application(
        Layout(screen.container, parts.focus.window),
        style=DynamicStyle(lambda: colours.style),
        include_default_pygments_style=False,
        color_depth=lambda: colours.depth,
        enable_page_navigation_bindings=False,
        full_screen=True,
        erase_when_done=True,
        mouse_support=appearance.settings.ui.mouse,
        max_render_postpone_time=None,
        terminal_size_polling_interval=None,
        before_render=begin_frame,
        input=Keyboard(keys, read_report),
        output=terminal,
    )
    app.renderer = LineRenderer(app.renderer)
    app.key_processor = KeyProcessor(bindings)
    app.ttimeoutlen = ESCAPE_SECONDS
    app.timeoutlen = None  # type: ignore[assignment]  # documented: a second key is waited for
    app.key_processor.before_key_press += before_key
    app.key_processor.after_key_press += lambda _: parts.dialog.key_pressed()
    app.key_processor.after_key_press += lambda _: parts.painter.key_pressed()
    parts.draft.buffer.on_text_insert += lambda _: parts.painter.typed()
    parts.painter.invalidate = app.invalidate
    return app


def _show(parts: Parts, event: Event) -> None:
    parts.transcript.apply(event)
    parts.activity.apply(event)
    if isinstance(event, events.TurnEnded) and event.parent_id is None:
        if event.unsent:
            parts.draft.take_back(event.unsent)
        elif event.outcome is events.Outcome.REFUSED:
            parts.flash.say("Refused. Say what to do instead.")
        parts.painter.now()
    else:
        parts.painter.soon()
