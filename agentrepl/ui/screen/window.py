"""A `Window` owns the terminal and the row of tabs, and shows one of them."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from prompt_toolkit import layout
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.input import Input
from prompt_toolkit.key_binding import KeyBindings, KeyPress
from prompt_toolkit.keys import Keys

from agentrepl.core.runtime.errors import internal_error
from agentrepl.ui.screen.app import build_app
from agentrepl.ui.screen.dialog.queue import QuestionQueue
from agentrepl.ui.screen.footer.bars import Bars
from agentrepl.ui.screen.footer.footer import Footer
from agentrepl.ui.screen.input.key_router import KeyRouter
from agentrepl.ui.screen.input.keyboard import Keyboard
from agentrepl.ui.screen.input.keys import Count, Keymap
from agentrepl.ui.screen.layout import Screen, title
from agentrepl.ui.screen.scrollback import last_exchange
from agentrepl.ui.screen.shutdown import add_leaving_keys
from agentrepl.ui.screen.tab import Labels, Tab
from agentrepl.ui.screen.tab_line import TabLine
from agentrepl.ui.screen.terminal.canvas import Canvas, Picture
from agentrepl.ui.screen.terminal.colours import Colours
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.highlight import Highlighter
from agentrepl.view.text.sheet import Look

if TYPE_CHECKING:
    from agentrepl.ui.screen.inline.layout import InlineRenderer

_log = logging.getLogger(__name__)


class Window:
    """Owns what all conversations share: the terminal, the keyboard and the order of the tabs.

    Make it inside the event loop. It paints and takes a draft at once, and holds other keys until
    the tab's session has loaded. The result of `app` is the exit code.

    `tab` is the one that is shown, so it is for what a key does at once. What acts after an `await`
    or on an event keeps its own tab.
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
        self.scheduler = FrameScheduler()
        self.keys, self.count = KeyRouter(), Count()
        self._is_in_frame = False
        self._logged_failures: set[str] = set()
        self._cancel_modal: Callable[[], None] = lambda: None
        self.tabs: list[Tab] = []
        self.tab_line = TabLine(self.tabs, appearance.glyphs, self.scheduler)
        self.questions = QuestionQueue(self.tabs, self.show)
        self._screens: dict[Tab, Screen] = {}
        self.tab = self._keyed_tab = self.new_tab(labels)
        self.tabs.append(self.tab)
        if not has_prompt:
            self.tab.focus.go_without_prompt()

        keyboard = Keyboard(keys, self._on_report)
        keyboard.before_keys = self._on_keys_read
        mouse = appearance.settings.ui.mouse
        self.app = app = build_app(keyboard, terminal, self.colours, has_mouse=mouse)
        self._inline: InlineRenderer | None = None
        if appearance.settings.ui.layout == "inline":
            from agentrepl.ui.screen.inline import layout as inline  # 4 ms of the first frame

            app.renderer = self._inline = inline.InlineRenderer(
                app.renderer, self.scheduler, appearance, environment
            )
        app.key_processor = self.keys.processor
        app.key_processor.before_key_press += self._before_key
        app.key_processor.after_key_press += self._after_key
        app.before_render += self._before_frame
        app.after_render += self._after_frame
        self.scheduler.invalidate = app.invalidate
        self._scrollback = FormattedText()  # of the conversations that were replaced
        self.show(self.tab)

    @property
    def screen(self) -> Screen:
        return self._screens[self.tab]

    def screen_of(self, tab: Tab) -> Screen:
        return self._screens[tab]

    def survives(self, error: BaseException) -> bool:
        """Show an error from a frame, a key or a callback in the tab, if others must go on.

        Return False if it has to end the application.
        """
        if len(self.tabs) == 1:
            return False
        try:
            if self._is_in_frame:
                return self._survives_frame(error)
            if self.keys.is_holding:  # nothing would release them
                return False
            self.tab.report_failure(error)
        except Exception:  # noqa: BLE001 (the first error then ends the application)
            return False
        return True

    def show(self, tab: Tab) -> None:
        """Put a tab on the screen. It gets the keys, which wait if its session is loading."""
        if tab is not self.tab:
            self.tab.hide()
        was_shown, self.tab = self.tab, tab
        self.screen.drag = None
        if self._inline:
            self._inline.show(tab, self.screen.footer)
        self._set_layout(self.screen.container)
        tab.focus.is_shown = True
        if tab is not was_shown:
            tab.dialog.key_pressed()  # its question opens only after a quiet moment
        if tab.keymap:
            self.keys.release(tab.keymap)
        else:
            self.keys.hold(tab.draft)

    def add_tab(self, tab: Tab) -> None:
        """Put a tab from `new_tab` after the others."""
        self.tabs.append(tab)
        self.scheduler.now()

    def remove_tab(self, tab: Tab, fallback: Tab | None = None) -> None:
        """Take away one of several tabs. If it is shown, `fallback` or its neighbour is instead."""
        del self._screens[tab]
        del self.tabs[index := self.tabs.index(tab)]
        if tab is self.tab:
            self.show(fallback if fallback in self._screens else self.tabs[max(0, index - 1)])
        self.scheduler.now()

    def replace_tab(self, labels: Labels) -> None:
        """Show an empty tab in place of the closed one. It takes over the draft."""
        old, width = self.tab, self.terminal.get_size().columns
        left_behind = FormattedText() if self._inline else last_exchange(old, width)
        new = self.new_tab(labels)
        self._scrollback += left_behind
        new.draft.show(new.draft.chips.fold(old.draft.whole()))
        self.tabs[self.tabs.index(old)] = self._keyed_tab = new
        del self._screens[old]
        self.keys.processor.reset()  # it would keep the old tab in memory, by what it last called
        self.show(new)

    def open_modal(
        self,
        draw: Callable[[int, int], Picture],
        focused: layout.Window,
        keys: KeyBindings,
        cancel: Callable[[], None],
    ) -> None:
        """Cover the tab with a full-screen picture that takes all keys, until `close_modal`.

        Esc calls `cancel`. Ctrl-C and Ctrl-Z do what they would on a screen of its own, except that
        Ctrl-C only cancels while there are other tabs.
        """
        add_leaving_keys(keys, cancel)
        for key in (Keys.ControlC, Keys.SIGINT) if len(self.tabs) > 1 else ():
            keys.add(key)(lambda _: cancel())
        keys.add(Keys.Vt100MouseEvent)(lambda _: None)
        self.app.editing_mode = EditingMode.EMACS
        self.tab.focus.modal, self._cancel_modal = focused, cancel
        self._set_layout(Canvas(draw, [focused]))
        self.keys.release(Keymap(keys, has_vi=False))

    def close_modal(self) -> None:
        self.tab.focus.modal, self._cancel_modal = None, lambda: None
        self._set_layout(self.screen.container)

    def scrollback(self, width: int) -> FormattedText:
        """Return what to print after quitting."""
        if not self.tab.focus.has_prompt:
            return FormattedText()
        if self._inline:
            return self._inline.rest(width)
        return FormattedText([*self._scrollback, *last_exchange(self.tab, width)])

    def new_tab(self, labels: Labels) -> Tab:
        """Make an empty tab, which is not yet in the row."""
        scheduler = self.scheduler
        tab = Tab(labels, self.appearance, self.look, scheduler, self.environment)
        tab.is_alone = lambda: self.tabs == [tab]
        tab.dialog.label = partial(self.tab_line.label, tab)
        footer = Footer(tab, Bars(tab, self.count, scheduler), self.questions)
        animates = self.appearance.settings.ui.animate
        self._screens[tab] = Screen(tab, self.tab_line, footer, scheduler, animates=animates)
        return tab

    def _survives_frame(self, error: BaseException) -> bool:
        """Have the next frame show the error. The one after that tries the tab again."""
        self._is_in_frame = False
        if self.screen.failure:  # not even that could be drawn
            return False
        self.app.renderer.clear()
        if self.tab.focus.modal:
            self._cancel_modal()
            self.tab.report_failure(error)
            return True
        self.screen.failure = failure = internal_error(error)
        if failure not in self._logged_failures:
            self._logged_failures.add(failure)
            _log.error("A tab could not be drawn", exc_info=error)
        if self.tab.dialog.guard:  # no key may answer a question that is not seen
            self.tab.dialog.put_aside()
        self.scheduler.now()
        return True

    def _set_layout(self, container: layout.Container) -> None:
        self.app.layout = layout.Layout(container, self.tab.focus.window)
        self.scheduler.now()

    def _on_report(self, report: str) -> None:
        """Act on the terminal's answer about its keyboard protocol or its colours."""
        if report.startswith("\x1b[?") and report.endswith("u"):
            self.terminal.use_kitty_keys()
            self.scheduler.now()
        elif self.colours.read_report(report):
            self.scheduler.now()

    def _on_keys_read(self, presses: list[KeyPress]) -> None:
        """Tell a loading tab of keys that cannot wait for it."""
        if self.keys.is_holding and presses:
            for press in presses:
                if press.key == Keys.ControlC:
                    self.tab.on_held_interrupt()
            self._loop.call_soon(self.tab.on_held_keys)  # by when they are among the held ones

    def _before_key(self, _: object) -> None:
        tab = self._keyed_tab = self.tab
        self.scheduler.key_began()
        tab.flash.clear()
        tab.browser.unfolded_at = 0.0  # a key ends the animation
        if not tab.focus.modal:
            tab.before_key()

    def _after_key(self, _: object) -> None:
        self.tab.dialog.key_pressed()
        self.scheduler.key_pressed()
        self._keyed_tab.after_key()

    def _before_frame(self, _: object) -> None:
        self._is_in_frame = True
        self.scheduler.painting()
        self.terminal.begin_frame()
        if not self.screen.failure:
            self.tab.before_frame()

    def _after_frame(self, _: object) -> None:
        is_asking = any(tab.dialog.box for tab in self.tabs)
        is_busy = any(tab.activity.is_busy for tab in self.tabs)
        self.terminal.show_title(
            title(self.tab.labels.folder, is_asking=is_asking, is_busy=is_busy)
        )
        self.terminal.report_letters(not (self.tab.focus.is_typing or self.tab.focus.modal))
        self.terminal.end_frame()
        self._is_in_frame, self.screen.failure = False, ""

    def _on_lexer_loaded(self) -> None:
        """Repaint code in colour. The thread that loaded the lexer calls this."""

        def repaint() -> None:
            for tab in self.tabs:
                tab.pages.forget()
                if tab.dialog.box:
                    tab.dialog.box.forget()
            self.scheduler.now()

        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(repaint)
