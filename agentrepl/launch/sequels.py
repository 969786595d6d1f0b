"""The conversations that one process opens in turn, by `/clear`, `/resume` and `/delete`."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.agent.resuming import Sequel
from agentrepl.changes.retention import delete_with_snapshots
from agentrepl.events import Event, Level, Noticed, Outcome, TurnEnded
from agentrepl.faults import UsageError
from agentrepl.launch import stored
from agentrepl.launch.settings import Project
from agentrepl.policy.permissions import Origin, Permissions
from agentrepl.store.log import Log

if TYPE_CHECKING:
    from agentrepl.drawing.appearance import Appearance


def follow(
    closed: Log, sequel: Sequel, project: Project, appearance: "Appearance"
) -> tuple[Log, list[Event]]:
    """The next log, and the end of its opening. If that fails, the last one is opened again."""
    folder, told = project.workspace.root, list[Event]()
    try:
        start = sequel.resumes
        if start == "":
            start = stored.choose(folder, appearance, but=closed.id) or ""
        if start != "":
            log = _open(closed, sequel, start, project)
            asyncio.run(_forget_grants(project.permissions))
            return log, _parting(closed, sequel)
    except UsageError as error:
        told.append(Noticed(str(error), Level.ERROR))
    with suppress(UsageError):
        return stored.open_stored(closed.id, folder, forks=False, may_ask=False), told
    return Log(), told


def _open(closed: Log, sequel: Sequel, start: str | None, project: Project) -> Log:
    if sequel.deletes:
        delete_with_snapshots(closed.id)
    if start is None:
        return Log()
    root, seq = project.workspace.root, sequel.before_seq
    log = stored.open_stored(start, root, forks=seq is not None, may_ask=True, before_seq=seq)
    for event in sequel.carried:
        log.past.add(evolve(event, seq=log.past.last_seq + 1, time=time.time()))
        log.append(log.past.events[-1])
    return log


def _parting(closed: Log, sequel: Sequel) -> list[Event]:
    told: list[Event] = []
    if sequel.deletes:
        told.append(Noticed("The conversation is deleted. This is a new one."))
    elif closed.is_stored:
        told.append(Noticed(f"To go back to the last conversation: /resume {closed.id}"))
    if sequel.draft:
        told.append(TurnEnded(Outcome.DONE, unsent=(sequel.draft,)))
    return told


async def _forget_grants(permissions: Permissions) -> None:
    """What was allowed for one conversation ends with it. Saved rules stay."""
    for entry in permissions.entries():
        if entry.origin is Origin.CONVERSATION:
            await permissions.remove(entry)
