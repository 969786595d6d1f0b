"""`agentrepl export` writes any agent's log as a document. It needs no key."""

import os
import select
from contextlib import closing
from pathlib import Path

from agentrepl.cli.commands.view import open_log
from agentrepl.cli.layouts import full_appearance
from agentrepl.cli.project import open_project
from agentrepl.core.humanize import os_cause
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.store.export_files import CannotWrite, check_destination, write_file
from agentrepl.store.importers.reader import BadLog
from agentrepl.view.export.document import ExportDocument, snapshot
from agentrepl.view.export.formats import export, format_for

_STDOUT = 1


def export_log(name: str, format_name: str | None, out: str | None, *, masks: bool) -> int:
    """Write the log to `out` or to stdout, and return the exit code."""
    path = Path(out) if out and out != "-" else None
    try:
        if path:
            check_destination(path)
        data = export(_read(name), format_name or format_for(out or ""), masks=masks)
        if path:
            write_file(path, data)
            return 0
    except (BadLog, CannotWrite) as error:
        raise UsageError(str(error)) from error
    return _print(data)


def _read(name: str) -> ExportDocument:
    configuration = open_project().configuration
    with configuration.checked():
        appearance, notices = full_appearance(configuration, "plain")
    transcript = appearance.new_transcript()
    with closing(open_log(name)) as reader:
        while not reader.is_at_end:
            for event in reader.read():
                transcript.apply(event)
        for event in reader.finish():
            transcript.apply(event)
    for notice in notices:
        tell(notice.text)
    return snapshot(transcript, appearance.registry)


def _print(data: bytes) -> int:
    """Write to stdout past Python's buffer, which would complain of a closed pipe at exit."""
    rest = memoryview(data)
    try:
        while rest:
            select.select([], [_STDOUT], [])  # another program may have made it non-blocking
            rest = rest[os.write(_STDOUT, rest) :]
    except BrokenPipeError:
        pass
    except OSError as error:
        tell(f"Cannot write the export: {os_cause(error)}. Try -o FILE.")
        return 1
    return 0
