"""`agentrepl view`: any agent's log in the browser. It needs no key, and writes nothing."""

import sys
from contextlib import closing
from pathlib import Path

from attrs import evolve

from agentrepl.collecting import without_collecting
from agentrepl.config.settings import Layout
from agentrepl.drawing.appearance import Appearance
from agentrepl.events import Noticed
from agentrepl.faults import UsageError
from agentrepl.importers.reading import BadLog, LogReader
from agentrepl.launch.interface import full_appearance
from agentrepl.launch.logs import every_conversation, open_log
from agentrepl.launch.settings import open_project
from agentrepl.streams import is_terminal
from agentrepl.terminal_loop import run_at_terminal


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
                from agentrepl.plain.reading import read_out

                return read_out(reader, appearance, follows=follows)
            return _browse(reader, appearance, notices, follows)
    except BadLog as error:
        raise UsageError(str(error)) from error


def _choose(folder: Path, appearance: Appearance) -> str | None:
    from agentrepl.ui.standalone.picker import pick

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
) -> int:
    with without_collecting():
        from agentrepl.ui import run
        from agentrepl.ui.parts import Labels
        from agentrepl.ui.viewer import Viewer

    first = reader.read()
    while not (reader.agent or reader.is_at_end):
        first += reader.read()
    if reader.is_at_end and not (reader.agent or follows):
        first += reader.finish()  # so that what is no log is refused before the screen opens
    viewer = Viewer(reader, [*notices, *first], follows=follows)
    labels = Labels(model=reader.agent, mode="", folder="")
    settings = evolve(appearance.settings, ui=evolve(appearance.settings.ui, layout="full"))
    appearance = evolve(appearance, settings=settings)
    return run_at_terminal(run.browse(viewer, labels, appearance))
