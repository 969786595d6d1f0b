"""This module reads a prompt from stdin and prints results, where either may be a pipe."""

import asyncio
import os
import select
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from agentrepl.core.fs.encodings import Encoding, detect
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.streams import abandon
from agentrepl.core.text import clean

QUIET_STDIN_SECONDS = 1.0
MAX_STDIN_BYTES = 8 * 1024 * 1024  # more than any model's context holds


@contextmanager
def watching_stdout(on_leaving: Callable[[], None]) -> Iterator[None]:
    """Call back when stdout is a pipe that nobody reads any more, without waiting for a write."""
    try:
        descriptor = sys.stdout.fileno()
        is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    except (AttributeError, OSError, ValueError):
        is_pipe = False
    if not is_pipe:
        yield
        return
    loop = asyncio.get_running_loop()

    def check() -> None:
        loop.remove_reader(descriptor)
        poller = select.poll()
        poller.register(descriptor, select.POLLOUT)
        if any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poller.poll(0)):
            on_leaving()

    loop.add_reader(descriptor, check)  # a pipe's writing end is "readable" once it is broken
    try:
        yield
    finally:
        loop.remove_reader(descriptor)


def print_result(text: str) -> int:
    """Print the final answer on stdout, and return the exit code."""
    if not text.strip() or sys.stdout is None:
        return 0
    try:
        write_line(sys.stdout, clean(text) if sys.stdout.isatty() else text)
    except BrokenPipeError:
        pass  # the reader has all that it wanted
    except OSError as error:
        tell_line(f"Could not write the answer: {error.strerror}.")
        return 1
    return 0


def tell_line(message: str) -> None:
    """Print a message on stderr as a single line."""
    tell(" ".join(clean(message).splitlines()))


def write_line(stream: TextIO, text: str) -> None:
    line = text if text.endswith("\n") else text + "\n"
    try:
        stream.write(line.encode(stream.encoding, "replace").decode(stream.encoding))
        stream.flush()
    except OSError:
        abandon(stream)
        raise


def read_prompt(prompt: str) -> str:
    """Return the prompt followed by whatever is piped in.

    Raises `UsageError` if that is too much.
    """
    if sys.stdin is None or sys.stdin.isatty():
        return prompt
    try:
        data = _read_all(sys.stdin.fileno())
    except OSError:
        return prompt  # nohup leaves a stdin that cannot be read
    encoding = detect(data) or Encoding()
    piped = encoding.decode_lossy(data)
    return "\n\n".join(part for part in (prompt, piped) if part.strip())


def _read_all(descriptor: int) -> bytes:
    data = bytearray()
    patience: float | None = QUIET_STDIN_SECONDS
    while len(data) <= MAX_STDIN_BYTES:
        if not select.select([descriptor], [], [], patience)[0]:
            tell_line(
                "Waiting for stdin to end, to add it to the prompt. To skip it, add </dev/null."
            )
            patience = None
        elif chunk := os.read(descriptor, 1 << 16):
            data += chunk
        else:
            return bytes(data)
    raise UsageError(
        f"Stdin is over {MAX_STDIN_BYTES >> 20} MB. Save it to a file and name that in the prompt."
    )
