"""From `-c`, `-r` and `--fork` to a log, and what the user first sees of it."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.core import events
from agentrepl.core.events import Event, Level, Noticed, TurnEnded
from agentrepl.core.humanize import plural
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.gc_tuning import without_collecting
from agentrepl.core.runtime.streams import ask_yes_no
from agentrepl.store import index
from agentrepl.store.log import InUse, Log, find
from agentrepl.store.recovery import SETTLING
from agentrepl.view.transcript.backlog import Backlog

if TYPE_CHECKING:
    from agentrepl.view.rows.appearance import Appearance


def latest(folder: Path) -> str:
    for listing in index.listings(folder, most=1):
        return listing.id
    raise UsageError(
        "There is no conversation to continue in this folder. `agentrepl list --all` shows "
        "those of every folder, and -r ID resumes one here."
    )


def choose(folder: Path, appearance: "Appearance", but: str = "") -> str | None:
    """This folder's are offered first. None if the user chose none."""
    from agentrepl.ui.screen.standalone.picker import pick

    here = index.folder_name(folder)
    listings = [each for each in index.listings() if each.id != but]
    if not listings:
        raise UsageError("There is no conversation to resume yet. Start one with: agentrepl")
    chosen = pick(sorted(listings, key=lambda each: each.folder != here), "resume", appearance)
    return chosen.id if chosen else None


def open_stored(
    start: str, folder: Path, *, forks: bool, may_ask: bool, before_seq: int | None = None
) -> Log:
    """`start` is an id or its prefix. Raises `UsageError`."""
    conversation_id = find(start).id
    with without_collecting():
        if not forks:
            try:
                return Log.resume(conversation_id, lazily=True)
            except InUse as error:
                if not (may_ask and ask_yes_no(f"{error} Go on in a fork of it?")):
                    raise UsageError(
                        f"{error} Add --fork to go on in a copy, or read along with: "
                        f"agentrepl view {conversation_id} --follow"
                    ) from error
        return Log.fork(conversation_id, folder, before_seq)


@contextmanager
def closing(log: Log) -> Iterator[None]:
    """A crash then tells the way back to it."""
    try:
        yield
    except Exception as error:
        if log.is_stored:
            error.add_note(way_back(log))
        raise
    finally:
        log.close()
        if log.problem:
            tell(f"The end of the conversation was not saved: {log.problem}.")


def way_back(log: Log) -> str:
    """Return a hint that works from any folder."""
    return f"To resume: cd {shlex.quote(log.metadata.folder or '.')} && agentrepl -r {log.id}"


def notices(log: Log, folder: Path) -> list[Noticed]:
    """What the user should know before going on with it."""
    found = [log.warning] if log.warning else []
    counts = {"damaged line": log.past.damaged, "unknown event": log.past.unknown}
    if skipped := [plural(count, noun) for noun, count in counts.items() if count]:
        found.append(Noticed(f"Skipped {' and '.join(skipped)} in the log.", Level.WARNING))
    if log.metadata.folder not in ("", index.folder_name(folder)):
        found.append(
            Noticed(f"This conversation worked in {log.metadata.folder}. It goes on here.")
        )
    if log.forked_from:
        found.append(Noticed(f"This is {log.id}, a fork of {log.forked_from}."))
    return found


def tool_names(log: Log) -> list[str] | None:
    """Those that the model was last offered, if it has been."""
    for event in reversed(log.past.control_events):
        if type(event) is events.ConversationStarted and event.parent_id is None:
            return [tool.get("name", "") for tool in event.tools]
    return None


def backlog(log: Log, folder: Path, told: Sequence[Event] = ()) -> Backlog:
    """Its past for a screen, then its notices, and then what is `told`."""

    def whole() -> Iterator[Event]:
        return chain(_replay(log), notices(log, folder), told)

    if not log.end:
        return Backlog(whole)
    # Whatever comes before the first prompt or response would be shown without its call.
    starts = (events.PromptSent, events.ResponseFinished)
    end = dropwhile(lambda each: each.parent_id or type(each) not in starts, log.end)
    start = events.ConversationStarted(log.metadata.folder, "", ())
    return Backlog(whole, [start, *end], log.read_rest(), lambda: len(log.past.events))


def _replay(log: Log) -> Iterator[Event]:
    """Its events for a screen, less those that would act on it again."""
    acting = (events.ModeChanged, events.ModelChanged)
    past = log.past.events
    settled = next((n for n in reversed(range(len(past))) if type(past[n]) in SETTLING), 0)
    return (
        # The user has had the earlier ones back, and gone on.
        evolve(each, unsent=()) if type(each) is TurnEnded and each.unsent and n < settled else each
        for n, each in enumerate(past)
        if type(each) not in acting
    )
