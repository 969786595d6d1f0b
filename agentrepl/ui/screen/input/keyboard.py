"""This module translates or removes the input sequences that prompt_toolkit does not know.

prompt_toolkit reports such a sequence as Esc and then letters, which would start browsing and run
them.
"""

import re
import select
import termios
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from prompt_toolkit.input import Input
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from agentrepl.core.runtime.type_ahead import TYPE_AHEAD

ESCAPE_SECONDS = 0.025  # in which a lone Esc might still turn out to begin a sequence
CONTROL_ENTER = Keys.ControlF24  # prompt_toolkit has no name for it, and no keyboard has this

_WHOLE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\]\d+;[^\x07\x1b]*(\x07|\x1b\\))")
_UNFINISHED = re.compile(r"\x1b(\[[0-?]*[ -/]*|\](\d+(;[^\x07\x1b\r]{0,200}\x1b?)?)?)?")
_KITTY_KEY = re.compile(
    r"\x1b\[(?P<code>\d{1,6})(:(?P<shifted>\d{0,6})(:(?P<base>\d{0,6}))?)?"
    r"(;(?P<held>\d{0,3})(:\d+)?(;(?P<text>\d{1,6}(:\d{1,6})*))?)?u"
)
_XTERM_KEY = re.compile(r"\x1b\[27;(?P<held>\d{1,3});(?P<code>\d{1,6})~")
_WITH_LOCKS = re.compile(r"\x1b\[(\d+);(\d{1,3})([A-H~])")
_SHIFT, _ALT, _CONTROL, _COMMAND = 1, 2, 4, 8 | 16 | 32
_KEYPAD = dict(zip(range(57399, 57416), "0123456789./*-+\r=", strict=True))
_LAST_LATIN = "\u024f"
_US_SHIFTED = dict(zip("`-=[]\\;',./", '~_+{}|:"<>?', strict=True))
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_KEY_BYTES, _PASTE_BYTES = 1024, 64 * 1024  # read at a time


class _KeyReader:
    """Parses a terminal's input, and gives the parser a paste only once all of it has come.

    The parser copies and searches all that it has of a paste for each piece, in quadratic time.
    """

    def __init__(self, terminal: Vt100Input) -> None:
        self._reader = terminal.stdin_reader
        self._presses: list[KeyPress] = []
        self._parser = Vt100Parser(self._presses.append)
        self._pieces: list[str] = []
        self._recent = ""  # in which a mark may have begun
        self._is_in_paste = False

    def read_keys(self) -> list[KeyPress]:
        piece = self._reader.read(_PASTE_BYTES if self._is_in_paste else _KEY_BYTES)
        self._pieces.append(piece)
        window = self._recent + piece
        self._recent = window[1 - len(_PASTE_END) :]
        start, end = window.rfind(_PASTE_START), window.rfind(_PASTE_END)
        if end >= 0 or not self._is_in_paste:
            self._is_in_paste = start > end
            self._parser.feed("".join(self._pieces))
            self._pieces.clear()
        return self._take()

    def flush_keys(self) -> list[KeyPress]:
        self._parser.flush()
        return self._take()

    def _take(self) -> list[KeyPress]:
        presses = self._presses.copy()
        self._presses.clear()
        return presses


class Keyboard(Input):
    """Wraps another input, and decodes its keys. `on_report` gets the sequences that are no key."""

    def __init__(self, inner: Input, on_report: Callable[[str], None]) -> None:
        self.before_keys: Callable[[list[KeyPress]], None] = lambda _: None
        self._inner = inner
        self._source = _KeyReader(inner) if isinstance(inner, Vt100Input) else inner
        self._on_report = on_report
        self._held: list[KeyPress] = []
        self._was_typed_ahead = self._was_raw = False
        self._as_found: list[Any] = []

    def read_keys(self) -> list[KeyPress]:
        keys = self._decode(self._source.read_keys())
        # Until raw mode began, the terminal turned Enter into the line feed of Ctrl-J.
        if self._was_typed_ahead and keys and keys[-1].key == Keys.ControlJ:
            keys[-1] = KeyPress(Keys.ControlM, "\r")
        self._was_typed_ahead = False
        self.before_keys(keys)
        return keys

    def flush_keys(self) -> list[KeyPress]:
        keys = self._flushed()
        self.before_keys(keys)
        return keys

    def _flushed(self) -> list[KeyPress]:
        keys = self._decode(self._source.flush_keys())
        # More than Esc and one key is a sequence that a slow link has cut: the rest will come.
        if len(self._held) <= 2:
            keys, self._held = keys + self._held, []
        return keys

    def _decode(self, presses: list[KeyPress]) -> list[KeyPress]:
        keys: list[KeyPress] = []
        for press in presses:
            if self._held:
                text = "".join(each.data for each in [*self._held, press])
                if _WHOLE.fullmatch(text):
                    keys, self._held = keys + self._translate(text), []
                    continue
                if _UNFINISHED.fullmatch(text):
                    self._held.append(press)
                    continue
                keys, self._held = keys + (self._held if len(self._held) <= 2 else []), []
            if press.key == Keys.Escape and press.data == "\x1b":
                self._held = [press]
            elif press.key == Keys.ControlM and _XTERM_KEY.fullmatch(press.data):
                keys += self._translate(press.data)
            else:
                keys.append(press)
        return keys

    def _translate(self, sequence: str) -> list[KeyPress]:
        if match := _KITTY_KEY.fullmatch(sequence):
            return _kitty_presses(match)
        if match := _XTERM_KEY.fullmatch(sequence):
            return _presses(int(match["code"]), int(match["held"] or 1) - 1)
        if match := _WITH_LOCKS.fullmatch(sequence):
            # With kitty's protocol, Num Lock and Caps Lock count as modifiers of the arrows.
            number, held, final = match[1], (int(match[2]) - 1) & 63, match[3]
            if held:
                return _named(f"\x1b[{number};{held + 1}{final}")
            return _named(f"\x1b[{number if final == '~' else ''}{final}")
        self._on_report(sequence)
        return []

    def fileno(self) -> int:
        return self._inner.fileno()

    def typeahead_hash(self) -> str:
        return self._inner.typeahead_hash()

    @property
    def closed(self) -> bool:
        return self._inner.closed

    def raw_mode(self) -> AbstractContextManager[None]:
        self._was_raw = TYPE_AHEAD.is_raw
        with suppress(termios.error):  # not a terminal
            self._as_found = self._as_found or TYPE_AHEAD.modes_as_found(self.fileno())
            TYPE_AHEAD.stay_raw(self.fileno(), self._inner.raw_mode())
        return self._inner.raw_mode()

    @contextmanager
    def cooked_mode(self) -> Iterator[None]:
        """Restore the terminal's modes for the shell or an editor.

        The inner input alone would leave flow control off.
        """
        with self._inner.cooked_mode():
            if self._as_found:
                with suppress(termios.error):
                    termios.tcsetattr(self.fileno(), termios.TCSANOW, self._as_found)
            yield

    @contextmanager
    def attach(self, input_ready_callback: Callable[[], None]) -> Iterator[None]:
        is_waiting = bool(select.select([self.fileno()], [], [], 0)[0])
        self._was_typed_ahead = is_waiting and not self._was_raw
        with self._inner.attach(input_ready_callback):
            yield
        if TYPE_AHEAD.is_raw:  # an Esc that might still have begun a sequence is the next screen's
            store_typeahead(self, self._flushed())

    def detach(self) -> AbstractContextManager[None]:
        return self._inner.detach()


def _kitty_presses(report: re.Match[str]) -> list[KeyPress]:
    """Decode a key of kitty's protocol. In another script, it counts as its place on a US keyboard.

    Such a press has that place as its `key`, for bindings, and what it types as its `data`.
    """
    code, held = int(report["code"]), int(report["held"] or 1) - 1
    base = chr(int(report["base"] or 0))
    has_base = code > 127 and base.isascii() and base.isprintable()
    if held & (_CONTROL | _ALT | _COMMAND) and not report["text"]:
        return _presses(ord(base) if has_base else code, held)
    typed = report["text"] or (report["shifted"] if held & _SHIFT else "")
    text = "".join(chr(int(each)) for each in typed.split(":")) if typed else ""
    presses = [KeyPress(each) for each in text if each.isprintable()] or _presses(code, held)
    if has_base and not base.isdigit() and len(presses) == 1 and presses[0].data > _LAST_LATIN:
        key = _US_SHIFTED.get(base, base.upper()) if held & _SHIFT else base
        return [KeyPress(key, presses[0].data)]
    return presses


def _presses(code: int, held: int) -> list[KeyPress]:
    """Return what an older terminal sends for a key with modifiers, if it has a way to."""
    character = _KEYPAD.get(code) or chr(code)
    if held & _COMMAND or not (character.isprintable() or character in "\r\t\x1b\x7f"):
        return []
    if character == "\r" and held & (_SHIFT | _CONTROL):
        return [KeyPress(CONTROL_ENTER if held & _CONTROL else Keys.ControlJ, "")]
    if character == "\t" and held & _SHIFT:
        return [KeyPress(Keys.BackTab, "")]
    if held & _CONTROL and character.isprintable():
        if not ((character.isascii() and character.isalpha()) or character in "[\\]^_ "):
            return []
        character = chr(ord(character) & 0x1F)
    elif held & _SHIFT:
        character = character.upper()[0]
    alt = [KeyPress(Keys.Escape, "\x1b")] if held & _ALT else []
    return alt + (_named(character) or [KeyPress(character)])


def _named(sequence: str) -> list[KeyPress]:
    keys = ANSI_SEQUENCES.get(sequence, ())
    return [KeyPress(key, sequence) for key in (keys if isinstance(keys, tuple) else (keys,))]
