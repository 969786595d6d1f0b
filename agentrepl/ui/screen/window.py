"""A `Window` owns the terminal, and shows one tab in it."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from prompt_toolkit import layout
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.input import Input
from prompt_toolkit.key_binding import KeyBindings, KeyPress
from prompt_toolkit.keys import Keys

from agentrepl.ui.screen.app import build_app
from agentrepl.ui.screen.dialog.dialog import Dialog
from agentrepl.ui.screen.editor import Editor
from agentrepl.ui.screen.footer.bars import Bars
from agentrepl.ui.screen.footer.footer import Footer
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.key_router import KeyRouter
from agentrepl.ui.screen.input.keyboard import Keyboard
from agentrepl.ui.screen.input.keys import Count, Keymap
from agentrepl.ui.screen.input.line import InputLine
from agentrepl.ui.screen.layout import Screen, title
from agentrepl.ui.screen.panes.pane import Pane
from agentrepl.ui.screen.scrollback import last_exchange
from agentrepl.ui.screen.shutdown import add_leaving_keys
from agentrepl.ui.screen.tab import Labels, Tab
from agentrepl.ui.screen.terminal.canvas import Canvas, Picture
from agentrepl.ui.screen.terminal.colours import Colours
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.highlight import Highlighter
from agentrepl.view.text.sheet import Look

if TYPE_CHECKING:
    from agentrepl.ui.screen.inline.layout import InlineRenderer


class Window:
    """Owns what outlasts a conversation: terminal, focus, keys, dialog queue and status line.

    Make it inside the event loop. It paints and takes a draft at once, and holds other keys until
    the tab's session has loaded. The result of `app` is the exit code.
    """

    def __init__(
        self,
        labels: Labels,
        *,
        keys: Input,
        terminal: Terminal,
        environment: Mapping[str, str],
        appearance: Appearance,
        has_prompt: bool = True,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.terminal, self.environment, self.appearance = terminal, environment, appearance
        self.colours = Colours(environment, appearance.theme)
        self.look = Look(appearance.glyphs, Highlighter(self._on_lexer_loaded))
        self.painter = FrameScheduler()
        self.focus = focus = Focus()
        if not has_prompt:
            focus.go_without_prompt()
        self.keys, self.count = KeyRouter(), Count()
        # A held Ctrl-C may wait for long, so this hears of it at once.
        self.on_held_interrupt: Callable[[], None] = lambda: None
        self.flash = Flash(self.painter)
        self.line = InputLine(focus)
        self.pane = Pane(focus, self.painter, appearance.glyphs)
        self.editor = Editor(environment, lambda: self.tab.transcript.workspace, self.flash)
        self.tab = self._new_tab(labels)
        self.dialog = Dialog(
            focus, self.tab.draft, self.look, self._loop, self.painter, self.pane, self.editor
        )

        keyboard = Keyboard(keys, self._on_report)
        keyboard.before_keys = self._on_keys_read
        mouse = appearance.settings.ui.mouse
        self.app = app = build_app(keyboard, terminal, self.colours, has_mouse=mouse)
        self._inline: InlineRenderer | None = None
        if appearance.settings.ui.layout == "inline":
            from agentrepl.ui.screen.inline import layout as inline  # 4 ms of the first frame

            app.renderer = self._inline = inline.InlineRenderer(
                app.renderer, focus, self.painter, appearance, environment
            )
        app.key_processor = self.keys.processor
        app.key_processor.before_key_press += self._before_key
        app.key_processor.after_key_press += self._after_key
        app.before_render += self._before_frame
        app.after_render += self._after_frame
        self.painter.invalidate = app.invalidate
        self._scrollback = FormattedText()  # of the conversations that were replaced
        self._show_tab()

    def replace_tab(self, labels: Labels) -> None:
        """Show an empty tab in place of the closed one. It takes over the draft."""
        if not self._inline:
            self._scrollback += last_exchange(self.tab, self.terminal.get_size().columns)
        typed = self.tab.draft.whole()
        self.tab = self._new_tab(labels)
        self.tab.draft.show(self.tab.draft.chips.fold(typed))
        self.line.cancel()
        # These two would keep the old tab in memory, by what they last showed and last called.
        self.pane.content = None
        self.keys.processor.reset()
        self._show_tab()
        self.focus.back_to_prompt()

    def open_modal(
        self,
        draw: Callable[[int, int], Picture],
        focused: layout.Window,
        keys: KeyBindings,
        cancel: Callable[[], None],
    ) -> None:
        """Cover the tab with a full-screen picture that takes all keys, until `close_modal`.

        Esc calls `cancel`. Ctrl-C and Ctrl-Z do what they would on a screen of its own.
        """
        add_leaving_keys(keys, cancel)
        keys.add(Keys.Vt100MouseEvent)(lambda _: None)
        self.app.editing_mode = EditingMode.EMACS
        self.focus.modal = focused
        self._set_layout(Canvas(draw, [focused]))
        self.keys.release(Keymap(keys, has_vi=False))

    def close_modal(self) -> None:
        self.focus.modal = None
        self._set_layout(self.screen.container)

    def scrollback(self, width: int) -> FormattedText:
        """Return what to print after quitting."""
        if not self.focus.has_prompt:
            return FormattedText()
        if self._inline:
            return self._inline.rest(width)
        return FormattedText([*self._scrollback, *last_exchange(self.tab, width)])

    def _new_tab(self, labels: Labels) -> Tab:
        return Tab(labels, self.appearance, self.look, self.focus, self.flash, self.painter)

    def _show_tab(self) -> None:
        tab, focus, dialog, painter = self.tab, self.focus, self.dialog, self.painter
        focus.edits(Scope.PROMPT, tab.draft.buffer)
        dialog.draft = tab.draft
        self.bars = Bars(tab, focus, dialog, self.pane, self.count, self.flash, painter)
        footer = Footer(tab, self.bars, focus, dialog, self.line)
        animates = self.appearance.settings.ui.animate
        self.screen = Screen(tab, footer, focus, dialog, self.pane, painter, animates=animates)
        if self._inline:
            self._inline.show(tab, footer)
        self._set_layout(self.screen.container)

    def _set_layout(self, container: layout.Container) -> None:
        self.app.layout = layout.Layout(container, self.focus.window)
        self.painter.now()

    def _on_report(self, report: str) -> None:
        """Act on the terminal's answer about its keyboard protocol or its colours."""
        if report.startswith("\x1b[?") and report.endswith("u"):
            self.terminal.use_kitty_keys()
            self.painter.now()
        elif self.colours.read_report(report):
            self.painter.now()

    def _on_keys_read(self, presses: list[KeyPress]) -> None:
        for press in presses if self.keys.is_holding else ():
            if press.key == Keys.ControlC:
                self.on_held_interrupt()

    def _before_key(self, _: object) -> None:
        self.painter.key_began()
        self.flash.clear()
        self.tab.browser.unfolded_at = 0.0  # a key ends the animation
        if not self.focus.modal:
            self.tab.before_key()

    def _after_key(self, _: object) -> None:
        self.dialog.key_pressed()
        self.painter.key_pressed()
        self.tab.after_key()

    def _before_frame(self, _: object) -> None:
        self.painter.painting()
        self.terminal.begin_frame()
        self.tab.before_frame()

    def _after_frame(self, _: object) -> None:
        is_asking, is_busy = self.dialog.box is not None, self.tab.activity.is_busy
        self.terminal.show_title(
            title(self.tab.labels.folder, is_asking=is_asking, is_busy=is_busy)
        )
        self.terminal.report_letters(not (self.focus.is_typing or self.focus.modal))
        self.terminal.end_frame()

    def _on_lexer_loaded(self) -> None:
        """Repaint code in colour. The thread that loaded the lexer calls this."""

        def repaint() -> None:
            self.tab.pages.forget()
            if self.dialog.box:
                self.dialog.box.forget()
            self.painter.now()

        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(repaint)
