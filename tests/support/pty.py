"""The installed command in a real pseudo-terminal, with an emulator at the other end.

with in_terminal("--mode", "bypass", folder=tmp_path, environment=api.environment) as user:
    user.see("❯")
    user.send("hello", ENTER)
"""

import fcntl
import os
import select
import signal
import struct
import termios
import time
from contextlib import contextmanager, suppress

import pyte

from tests.support.emulator import Emulator
from tests.support.warm import COMMAND, start

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.02
_ALTERNATE_SCREEN = 1049


class _Emulator(Emulator):
    """Adds the alternate screen, and keeps the private modes that are on by their numbers."""

    def __init__(self, width, height):
        super().__init__(width, height)
        self.private_modes = {7, 25}
        self._main = None

    def set_mode(self, *modes, private=False):
        super().set_mode(*modes, private=private)
        self.private_modes |= set(modes if private else ())
        if private and _ALTERNATE_SCREEN in modes and self._main is None:
            self._main = dict(self.buffer), self.cursor.x, self.cursor.y
            self.buffer.clear()

    def set_margins(self, *margins, private=False):
        if not private:  # or it is xterm's sequence that restores a mode
            super().set_margins(*margins)

    def reset_mode(self, *modes, private=False):
        super().reset_mode(*modes, private=private)
        self.private_modes -= set(modes if private else ())
        if private and _ALTERNATE_SCREEN in modes and self._main is not None:
            (rows, self.cursor.x, self.cursor.y), self._main = self._main, None
            self.buffer.clear()
            self.buffer.update(rows)


class PtyUser:
    """Someone at the terminal. `written` is every byte that the program has sent it."""

    def __init__(self, command, folder, environment, size, inherits=True):
        self.screen = _Emulator(*size)
        self.written = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)
        self.resize(*size)
        self._first_state = self._state()
        self.process = start(
            command,
            folder=folder,
            environment={**os.environ, **environment} if inherits else environment,
            streams=[self._slave] * 3,
            takes_terminal=True,
        )

    @property
    def lines(self):
        return self.screen.lines_of_text

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def is_restored(self):
        """Echo, the cursor, the main screen, and the mouse, paste and key modes are as at first."""
        asked, undone = (self.written.rfind(b"\x1b[>4;%dm" % level) for level in (1, 0))
        pushed, popped = (self.written.count(kitty) for kitty in (b"\x1b[>5u", b"\x1b[<u"))
        return self._state() == self._first_state and asked <= undone and pushed == popped

    def send(self, *keys):
        data = "".join(keys).encode()
        while data:
            with suppress(BlockingIOError):
                data = data[os.write(self._master, data) :]
            self.read(_POLL_SECONDS if data else 0)

    def until(self, condition, what="the condition"):
        """It is tried between frames only."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while 2026 in self.screen.private_modes or not condition():
            assert time.monotonic() < deadline, f"never saw {what}:\n{self.text}"
            self.read(_POLL_SECONDS)

    def see(self, text):
        self.until(lambda: text in self.text, repr(text))

    def see_no(self, text):
        self.until(lambda: text not in self.text, f"{text!r} go")

    def see_dialog(self, choice="y allow"):
        """Until it is open and takes answers, which is when its keys stop being muted."""

        def takes_answers():
            y = next((y for y, line in enumerate(self.lines) if choice in line), None)
            if y is None:
                return False
            row, x = self.screen.buffer[y], self.lines[y].index(choice)
            return row[x]._replace(data="") != row[x + 2]._replace(data="")

        self.until(takes_answers, "the dialog")

    def exit_code(self):
        """Waits for it. What was printed last is then on the screen."""
        self.until(lambda: self.process.poll() is not None, "it exit")
        while self.read(0):
            pass
        return self.process.returncode

    def resize(self, width, height):
        self.screen.resize(height, width)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def hang_up(self):
        """As when the window is closed."""
        os.close(self._master)
        self._master = None

    def close(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGHUP)
        if self._master is not None:
            self.hang_up()
        os.close(self._slave)
        try:
            self.process.wait(_PATIENCE_SECONDS)
        finally:
            self.process.kill()

    def _state(self):
        return termios.tcgetattr(self._master), frozenset(self.screen.private_modes)

    def read(self, seconds):
        """Take in what comes within that time. Whether anything did."""
        if self._master is None:
            time.sleep(seconds)
            return False
        data = b""
        if select.select([self._master], [], [], seconds)[0]:
            with suppress(OSError):
                data = os.read(self._master, 1 << 16)
        self.written += data
        self._stream.feed(data.replace(b"\x1b[<u", b""))  # pyte would print its last letter
        return bool(data)


@contextmanager
def in_terminal(*arguments, folder, environment=None, size=(80, 24), command=(COMMAND,)):
    """`environment` is added to the test's own, which is a scratch one."""
    user = PtyUser([*command, *arguments], folder, environment or {}, size)
    try:
        yield user
    finally:
        user.close()
