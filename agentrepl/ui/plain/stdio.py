"""Reads lines from a terminal or a pipe, and writes lines, without blocking the event loop."""

import asyncio
import codecs
import copy
import os
import re
import select
import signal
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.text import clean
from agentrepl.view.text.cells import clusters, width

_CHUNK_BYTES = 512  # a pipe that has any room takes this much without blocking

_PASTE_GAP_SECONDS = 0.05  # what follows Enter sooner than this is more of a paste
_KEY = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O[A-Z])?|[\x00-\x08\n-\x1f\x7f]|[^\x00-\x08\n-\x1f\x7f]+"
)
_WHOLE_LINE = re.compile(r"\S[ \t]*[\r\n]")
_PASTE_START = "\x1b[200~"  # never asked for, but an earlier program may have left it on
_END, _ERASE_LINE, _ERASE_WORD, _ERASE = "\x04", "\x15", "\x17", ("\x7f", "\b")
_INPUT_FLAGS, _LOCAL_FLAGS, _CHARACTERS = 0, 3, 6

_MAX_LINE_BYTES = 8 * 1024 * 1024  # more than any model's context holds


class LineWriter:
    """Writes to a descriptor without blocking, and buffers what does not fit yet.

    After an error it calls `broke` once, and drops whatever follows.
    """

    def __init__(self, descriptor: int, encoding: str, broke: Callable[[OSError], None]) -> None:
        self.is_mid_line = False
        self._descriptor = descriptor
        self._encoding = encoding
        self._broke = broke
        self._is_broken = False
        self._unwritten = bytearray()
        self._drained = asyncio.Event()
        self._drained.set()

    def say(self, *lines: str) -> None:
        """Write whole lines, cleaned. A line that the user is typing is ended first."""
        if lines:
            text = "".join(clean(line).replace("\n", " ") + "\n" for line in lines)
            self.write("\n" * self.is_mid_line + text)

    def write(self, text: str) -> None:
        if text and not self._is_broken:
            self.is_mid_line = not text.endswith("\n")
            self._unwritten += text.encode(self._encoding, "backslashreplace")
            self._pump()

    async def drain(self) -> None:
        while self._unwritten:
            await self._drained.wait()

    def _pump(self) -> None:
        try:
            while self._unwritten and select.select([], [self._descriptor], [], 0)[1]:
                del self._unwritten[: os.write(self._descriptor, self._unwritten[:_CHUNK_BYTES])]
        except BlockingIOError:
            pass  # another program made the descriptor non-blocking
        except OSError as error:
            self._is_broken = True
            self._unwritten.clear()
            self._broke(error)
        loop = asyncio.get_running_loop()
        if self._unwritten and self._drained.is_set():
            self._drained.clear()
            loop.add_writer(self._descriptor, self._pump)
        elif not self._unwritten and not self._drained.is_set():
            self._drained.set()
            loop.remove_writer(self._descriptor)


@frozen
class TypedLine:
    """Holds what one Enter sent: a line, or several that were pasted."""

    text: str
    is_reply: bool  # one line, begun after the last `LineEditor.expect_reply`
    is_pasted: bool  # its words and its end arrived together


class LineEditor:
    """Reads lines from a terminal, and gives each to `entered`, then None when the input ends.

    The terminal's own line editing drops what is past 4,095 bytes (1,023 on macOS) without a word,
    and hides when a line was begun. So it is turned off, and its keys and its echo are done here.
    """

    def __init__(
        self,
        descriptor: int,
        encoding: str,
        echo: LineWriter,
        entered: Callable[[TypedLine | None], None],
    ) -> None:
        self._descriptor = descriptor
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._writer = echo
        self._entered = entered
        self._modes = termios.tcgetattr(descriptor)
        # An editor's shell buffer shows the line itself, and turns the echo off.
        self._echoes = bool(self._modes[_LOCAL_FLAGS] & termios.ECHO)
        self._lines: list[str] = []  # ended, but more of a paste may follow
        self._line = ""
        self._is_reply = True
        self._is_pasted = False
        self._follows_return = False
        self._has_ended = False
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Take over the terminal and read it, giving it back on Ctrl-Z and at the end."""
        loop = asyncio.get_running_loop()
        self._take_terminal()
        loop.add_reader(self._descriptor, self._read)
        self._read_early_keys()
        loop.add_signal_handler(signal.SIGTSTP, self._suspend)
        loop.add_signal_handler(signal.SIGCONT, self._take_terminal)
        try:
            yield
        finally:
            self._stop_reading()
            loop.remove_signal_handler(signal.SIGTSTP)
            loop.remove_signal_handler(signal.SIGCONT)
            self._give_terminal_back()

    def expect_reply(self) -> None:
        """Mark the start of a reply. Nothing typed up to now, read or not, is part of it."""
        self._read()
        self._is_reply = not (self._lines or self._line)

    def drop_draft(self) -> bool:
        """Discard what has been typed and not entered, and say whether there was any."""
        self._settle()
        had_draft = bool(self._lines or self._line)
        self._take_draft()
        return had_draft

    def _read_early_keys(self) -> None:
        """Read what was typed during start-up, with no echo, as the terminal has shown it."""
        echoes, self._echoes = self._echoes, False
        self._read()
        self._echoes = echoes
        self._writer.is_mid_line |= echoes and bool(self._line)

    def _read(self) -> bool:
        """Take in all input that is ready, and say whether there was any."""
        has_read = False
        while not self._has_ended and select.select([self._descriptor], [], [], 0)[0]:
            has_read, data = True, b""
            with suppress(OSError):  # a terminal that hung up
                data = os.read(self._descriptor, 1 << 16)
            if not data:
                self._end()
            self._feed(self._decoder.decode(data))
        if has_read and not self._has_ended:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(_PASTE_GAP_SECONDS, self._settle)
        return has_read

    def _feed(self, text: str) -> None:
        rest = text.removeprefix("\n") if self._follows_return else text
        self._follows_return = text.endswith("\r")
        if rest and not self._writer.is_mid_line:
            self._echo(_shown(self._line))  # output came in between
        # An editor's shell buffer sends every line whole, so there that says nothing.
        self._is_pasted |= self._echoes and bool(_WHOLE_LINE.search(rest))
        for key in _KEY.findall(rest.replace("\r\n", "\n").replace("\r", "\n")):
            if not self._has_ended:
                self._press(key)

    def _press(self, key: str) -> None:
        if key == "\n":
            self._lines.append(self._line)
            self._line = ""
            self._echo(key)
        elif key in _ERASE:
            self._erase(len(list(clusters(self._line[-64:]))[-1][0]) if self._line else 0)
        elif key == _ERASE_WORD:
            self._erase(len(self._line) - self._line.rstrip().rfind(" ") - 1)
        elif key == _ERASE_LINE:
            self._erase(len(self._line))
            self._take_draft()
        elif key == _END and not self._line:
            self._end()
        elif key == _PASTE_START:
            self._is_reply = False
        elif key[0] >= " " or key[0] == "\t":
            self._line += key
            self._echo(_shown(key))

    def _erase(self, count: int) -> None:
        kept = len(self._line) - count
        self._echo("\b \b" * width(_shown(self._line[kept:])))
        self._line = self._line[:kept]
        self._is_reply |= not (self._lines or self._line)

    def _echo(self, text: str) -> None:
        if self._echoes:
            self._writer.write(text)

    def _settle(self) -> None:
        if not self._read():
            self._enter()

    def _enter(self) -> None:
        if self._lines and not self._line:
            self._entered(self._take_draft())

    def _take_draft(self) -> TypedLine:
        is_reply = self._is_reply and len(self._lines) == 1
        typed = TypedLine("\n".join(self._lines), is_reply, self._is_pasted)
        self._lines, self._line, self._is_reply, self._is_pasted = [], "", True, False
        return typed

    def _end(self) -> None:
        self._stop_reading()
        self._enter()
        self._entered(None)

    def _stop_reading(self) -> None:
        self._has_ended = True
        asyncio.get_running_loop().remove_reader(self._descriptor)
        if self._timer:
            self._timer.cancel()

    def _take_terminal(self) -> None:
        modes = copy.deepcopy(self._modes)
        modes[_INPUT_FLAGS] &= ~termios.ICRNL  # or a pasted \r\n is two lines
        modes[_LOCAL_FLAGS] &= ~(termios.ICANON | termios.ECHO)
        modes[_LOCAL_FLAGS] |= termios.NOFLSH  # or Ctrl-C discards output that is on its way
        modes[_CHARACTERS][termios.VMIN], modes[_CHARACTERS][termios.VTIME] = 1, 0
        with suppress(termios.error):
            termios.tcsetattr(self._descriptor, termios.TCSANOW, modes)

    def _give_terminal_back(self) -> None:
        with suppress(termios.error):
            termios.tcsetattr(self._descriptor, termios.TCSANOW, self._modes)

    def _suspend(self) -> None:
        self._give_terminal_back()
        # Unlike SIGSTOP, this does nothing where no shell could continue us, as under `ssh -t`.
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
        self._take_terminal()


def _shown(text: str) -> str:
    """Return text as it is echoed. A tab is a space, as its unknown width could not be erased."""
    return clean(text.replace("\t", " "))


class PipedLines:
    """Reads lines from a pipe or a file, one at a time, as they are asked for."""

    def __init__(self, descriptor: int | None) -> None:
        self._descriptor = descriptor
        self._unread = bytearray()

    async def next(self) -> str | None:
        """Return the next line that is not blank, or None at the end. Cancelling loses nothing.

        Raises `UsageError`.
        """
        while self._unread or self._descriptor is not None:
            end = self._unread.find(b"\n") + 1
            if (end or len(self._unread)) > _MAX_LINE_BYTES:
                raise UsageError(
                    f"A line of stdin is over {_MAX_LINE_BYTES >> 20} MB. "
                    "Save it to a file and name that in the prompt."
                )
            if not end and self._descriptor is not None:
                await self._read(self._descriptor)
                continue
            line = self._unread[: end or None].decode("utf-8-sig", "replace")
            del self._unread[: end or None]
            if line.strip():
                return line.rstrip("\r\n")
        return None

    async def _read(self, descriptor: int) -> None:
        data = b""
        with suppress(OSError):  # nohup leaves a stdin that cannot be read
            await _readable(descriptor)
            data = os.read(descriptor, 1 << 16)
        self._unread += data
        if not data:
            self._descriptor = None


async def _readable(descriptor: int) -> None:
    await asyncio.sleep(0)
    # A file is always ready, and the loop refuses to watch one.
    if not select.select([descriptor], [], [], 0)[0]:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(descriptor)
