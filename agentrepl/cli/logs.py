"""This module finds and opens a conversation's log, gives its past to a screen, and closes it."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.cli.options import Options
from agentrepl.core import events
from agentrepl.core.decision import Mode
from agentrepl.core.events import Event, Level, Noticed, TurnEnded
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.fs.worktrees import main_folder
from agentrepl.core.humanize import plural
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.streams import ask_yes_no
from agentrepl.store import index
from agentrepl.store.log import InUse, Log, find, match_id
from agentrepl.store.recovery import SETTLING
from agentrepl.view.transcript.backlog import Backlog

if TYPE_CHECKING:
    from agentrepl.core.rules import Rules


def first_log(
    options: Options, folder: Path, start: str | None, rules: "Rules | None" = None
) -> Log:
    """Open the log that `-c` or the id `start` names, or a new one. Raises `UsageError`."""
    if options.continues:
        start = _latest(folder)
    if start is None:
        return Log()
    return open_stored(start, folder, rules, forks=options.fork, may_ask=not options.prints)


def stored_metadata(options: Options, folder: Path) -> index.Metadata:
    """Describe the conversation that the flags resume, if any, and open no log."""
    start = _latest(folder) if options.continues else options.resume
    if not start or _other_agents_log(start, folder):
        return index.Metadata()
    return index.read_metadata(find(start).path.parent)


def open_stored(
    start: str,
    folder: Path,
    rules: "Rules | None" = None,
    *,
    forks: bool = False,
    may_ask: bool = False,
) -> Log:
    """Open the log whose id begins with `start`, or a fork of it. Raises `UsageError`.

    With `may_ask`, one that is open elsewhere is offered as a fork, by a question on stdin.
    Another agent's log, named by its path or id, is copied into a new conversation.
    """
    if path := _other_agents_log(start, folder):
        return copy_of_log(path, folder, rules)
    conversation_id = find(start).id
    if not forks:
        try:
            return Log.resume(conversation_id, lazily=True)
        except InUse as error:
            if not (may_ask and ask_yes_no(f"{error} Go on in a fork of it?")):
                raise UsageError(
                    f"{error} Add --fork to go on in a copy, or read along with: "
                    f"agentrepl view {conversation_id} --follow"
                ) from error
    return Log.fork(conversation_id, folder)


def copy_of_log(path: Path, folder: Path, rules: "Rules | None" = None) -> Log:
    """Copy another agent's log into a new conversation, with its secrets masked."""
    from agentrepl.core.rules import Rules
    from agentrepl.policy.policy import Policy
    from agentrepl.policy.secrets.copied_log import masked_events
    from agentrepl.store.adoption import adopt

    policy = Policy(Mode.ASK, Workspace(folder), lambda _: False, rules or Rules())
    return adopt(path, folder, partial(masked_events, policy=policy))


def _other_agents_log(name: str, folder: Path) -> Path | None:
    """Return the log that a path or another agent's id names. Our own ids come first."""
    if "/" in name or "." in name:
        return Path(os.path.expanduser(name))
    if not name or index.listings(prefix=name, most=1):
        return None
    if os.path.isfile(name):
        return Path(name)
    from agentrepl.store.importers.discovery import discover

    found = match_id(discover(folder), name)
    return found.path if found else None


def _latest(folder: Path) -> str:
    for listing in index.listings(folder, most=1, with_worktrees=main_folder(folder) == folder):
        return listing.id
    raise UsageError(
        "There is no conversation to continue in this folder. `agentrepl list --all` shows "
        "those of every folder, and -r ID resumes one here."
    )


@contextmanager
def closing_log(current: Callable[[], Log]) -> Iterator[None]:
    """Close whichever log is `current` at the end. A crash then tells the way back to it."""
    try:
        yield
    except Exception as error:
        if current().is_stored:
            error.add_note(resume_hint(current()))
        raise
    finally:
        current().close()
        if current().problem:
            tell(unsaved(current()))


def unsaved(log: Log) -> str:
    return f"The end of the conversation was not saved: {log.problem}."


def resume_hint(log: Log) -> str:
    """Return a command that resumes the conversation from any folder."""
    folder = main_folder(Path(log.metadata.folder))  # from there it finds its worktree again
    return f"To resume: cd {shlex.quote(str(folder))} && agentrepl -r {log.id}"


def backlog(log: Log, folder: Path, told: Sequence[Event] = ()) -> Backlog:
    """Return a log's past for a screen, then its notices, and then what is `told`."""

    # Paths are shown from this folder until the log names one, which an adopted log does late.
    start = events.ConversationStarted(log.metadata.folder, "", ())

    def whole() -> Iterator[Event]:
        return chain([start] * bool(log.metadata.folder), _replay(log), notices(log, folder), told)

    if not log.end:
        return Backlog(whole)
    # Whatever comes before the first prompt or response would be shown without its call.
    starts = (events.PromptSent, events.ResponseFinished)
    end = dropwhile(lambda each: each.parent_id or type(each) not in starts, log.end)
    return Backlog(whole, [start, *end], log.read_rest(), lambda: len(log.past.events))


def notices(log: Log, folder: Path) -> list[Noticed]:
    """Return what the user should know before going on with a log."""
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


def _replay(log: Log) -> Iterator[Event]:
    """Return a log's events for a screen, less those that would act on it again."""
    acting = (events.ModeChanged, events.ModelChanged)
    past = log.past.events
    settled = next((n for n in reversed(range(len(past))) if type(past[n]) in SETTLING), 0)
    return (
        # The user has had the earlier ones back, and gone on.
        evolve(each, unsent=()) if type(each) is TurnEnded and each.unsent and n < settled else each
        for n, each in enumerate(past)
        if type(each) not in acting
    )
