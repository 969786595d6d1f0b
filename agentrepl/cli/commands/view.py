"""`agentrepl view` opens any agent's log in the browser. It needs no key, and writes nothing."""

import os
import sys
from contextlib import closing
from pathlib import Path

from attrs import evolve

from agentrepl.cli.gc_tuning import begin_loading, finish_loading
from agentrepl.cli.layouts import full_appearance, pick
from agentrepl.cli.project import open_project
from agentrepl.core.config.settings import Layout
from agentrepl.core.events import Noticed
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.event_loop import run_at_terminal
from agentrepl.core.runtime.streams import is_terminal
from agentrepl.store import index
from agentrepl.store.importers.reader import BadLog, LogReader
from agentrepl.store.index import LogListing
from agentrepl.store.log import match_id
from agentrepl.view.rows.appearance import Appearance


def every_conversation(folder: Path) -> list[LogListing]:
    """Return the conversations of all agents: this folder's first, then the newest."""
    from agentrepl.store.importers.discovery import discover

    here = {str(folder), index.folder_name(folder.resolve())}
    listings = [*index.listings(), *discover(folder)]
    return sorted(listings, key=lambda each: (each.folder not in here, -each.modified))


def open_log(name: str) -> LogReader:
    """Open a file, a conversation's id, or `-` for stdin."""
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("- reads a log from stdin, and nothing is piped in.")
        # Unbuffered, because a thread that waits on a silent pipe must hold no lock at exit.
        return LogReader(os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False))
    if os.path.lexists(name) or "/" in name or "." in name:
        return LogReader(Path(name))
    ours = [each for each in index.listings(prefix=name) if each.id == name]  # needs no search
    if found := match_id(ours or every_conversation(Path()), name):
        return LogReader(found.path)
    raise UsageError(
        f"No conversation has the id {name}, and there is no such file. "
        "`agentrepl view` offers them all."
    )


def view(name: str | None, *, follows: bool, layout: Layout | None) -> int:
    project = open_project()
    appearance, notices = full_appearance(
        project.configuration, layout if is_terminal(sys.stdout) else "plain"
    )
    if name is None and sys.stdin and not sys.stdin.isatty():
        name = "-"
    name = name or _choose(project.workspace.root, appearance)
    if name is None:
        return 0
    try:
        with closing(open_log(name)) as reader, project.configuration.checked():
            if appearance.settings.ui.layout == "plain":
                from agentrepl.ui.plain.viewer import read_out

                finish_loading()
                return read_out(reader, appearance, follows=follows)
            code = _browse(reader, appearance, notices, follows)
    except BadLog as error:
        raise UsageError(str(error)) from error
    return _go_on(reader, layout) if code is None else code


def _go_on(reader: LogReader, layout: Layout | None) -> int:
    """Go on with the log that was viewed: one of ours as it is, and another agent's in a copy."""
    from agentrepl.cli.options import Options
    from agentrepl.cli.startup import converse

    path = Path(reader.path or "").absolute()
    is_stored = path.parent.parent == index.conversations_folder()
    begin_loading()
    return converse(Options(resume=path.parent.name if is_stored else str(path), layout=layout))


def _choose(folder: Path, appearance: Appearance) -> str | None:
    listings = every_conversation(folder)
    if not listings:
        raise UsageError(
            "No conversation of agentrepl, Claude Code, Codex, Gemini CLI or pi was found. "
            "Name a log: agentrepl view FILE"
        )
    chosen = pick(listings, "view", appearance)
    return str(chosen.path) if chosen else None


def _browse(
    reader: LogReader, appearance: Appearance, notices: list[Noticed], follows: bool
) -> int | None:
    """Show the log, and return the exit code, or None if the user wants to go on from it."""
    from agentrepl.ui.screen.viewer import LogSession, browse

    first = reader.read()
    while not (reader.agent or reader.is_at_end):
        first += reader.read()
    if reader.is_at_end and not (reader.agent or follows):
        first += reader.finish()  # so that what is no log is refused before the screen opens
    session = LogSession(reader, [*notices, *first], follows=follows)
    settings = evolve(appearance.settings, ui=evolve(appearance.settings.ui, layout="full"))
    appearance = evolve(appearance, settings=settings)
    code = run_at_terminal(browse(session, appearance, finish_loading))
    return None if session.wants_to_go_on else code
