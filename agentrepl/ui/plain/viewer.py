"""Prints a log from start to end, where there is no screen to browse it on."""

import asyncio
import errno
import sys
import time

from agentrepl.core.events import Event
from agentrepl.core.runtime.errors import tell
from agentrepl.core.runtime.streams import abandon
from agentrepl.core.text import clean
from agentrepl.store.importers.reader import LogReader
from agentrepl.ui.plain.narrator import Narrator
from agentrepl.view.rows.appearance import Appearance

_POLL_SECONDS = 0.3


def read_out(reader: LogReader, appearance: Appearance, *, follows: bool) -> int:
    """Print the log and return the exit code. With `follows`, go on until Ctrl-C.

    Raises `BadLog`.
    """

    def say(*lines: str) -> None:
        text = "".join(f"{clean(line)}\n" for line in lines)
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))

    async def narrate(events: list[Event]) -> None:
        for event in events:
            narrator.on_event(event)
        sys.stdout.flush()

    narrator = Narrator(appearance, say)
    try:
        # The narrator sets timers, so it needs a loop; reading blocks between that loop's runs.
        with asyncio.Runner() as runner:
            while follows or not reader.is_at_end:
                time.sleep(_POLL_SECONDS if reader.is_at_end else 0)
                runner.run(narrate(reader.read()))
            runner.run(narrate(reader.finish()))
    except OSError as error:
        abandon(sys.stdout)
        if error.errno != errno.EPIPE:
            tell(f"Could not write the output: {error.strerror}.")
            return 1
    return 0
