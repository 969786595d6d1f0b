"""This module opens stored conversations: the one that the flags name, and each that follows it."""

import asyncio
import os
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from itertools import chain, dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.cli.args import Output
from agentrepl.cli.gc_tuning import begin_loading, finish_loading
from agentrepl.cli.project import Project, check_trusted
from agentrepl.core import events
from agentrepl.core.approval import Approver
from agentrepl.core.config.settings import Layout
from agentrepl.core.decision import Mode
from agentrepl.core.events import Event, Level, Noticed, Outcome, TurnEnded
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.fs.worktrees import main_folder
from agentrepl.core.humanize import plural
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.streams import ask_yes_no
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.session import Session
from agentrepl.model.names import model_id
from agentrepl.model.providers.discovery import is_claude_set_up
from agentrepl.model.providers.registry import check_model, make_model
from agentrepl.model.providers.table import DEFAULT_PROVIDER, find_endpoint, split_model
from agentrepl.store import index
from agentrepl.store.log import InUse, Log, find
from agentrepl.store.recovery import SETTLING
from agentrepl.ui.source import SessionSource
from agentrepl.view.transcript.backlog import Backlog

if TYPE_CHECKING:
    from agentrepl.agent.output_schema import OutputSchema
    from agentrepl.agent.session import LocalSession
    from agentrepl.core.rules import Rules
    from agentrepl.model.provider import RemoteModel

_FOR_OUR_AGENT = (
    "base_url",
    "tools",
    "system",
    "append_system",
    "output_schema",
    "max_turns",
    "max_cost",
)


@frozen(kw_only=True)
class Options:
    """Holds what the command line asked of a conversation."""

    prompt: str = ""
    prints: bool = False
    model: str | None = None
    agent: str | None = None  # another one than ours
    base_url: str | None = None
    base_url_for: str = DEFAULT_PROVIDER  # the provider that --model named at the start
    mode: str | None = None
    tools: str | None = None
    system: str | None = None
    append_system: str | None = None
    effort: str | None = None
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    add_dir: Sequence[str] = ()
    layout: Layout | None = None
    continues: bool = False
    resume: str | None = None  # an id or its start, another agent's log, or "" to choose one
    fork: bool = False
    worktree: bool = False
    output: Output | None = None
    output_schema: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None


class StoredSource(SessionSource):
    """Gives a front end an agent on a log, and is the `Switcher` to the next log.

    `told` is shown after the log's past. `piped` is the part of the first prompt that came from
    stdin, in which `@` names no file.
    """

    def __init__(
        self,
        options: Options,
        project: Project,
        log: Log,
        mode: Mode,
        told: Sequence[Event] = (),
        piped: str = "",
    ) -> None:
        super().__init__()
        self.switcher = self
        self._options = options
        self._work_in(project)
        self._piped = piped
        self._session: LocalSession | None = None
        self._was_cleared = False
        self._model: RemoteModel | None = None  # the first frame does not wait for its imports
        self.mode = mode
        self.agent = ""
        self._use(log, self._model_name(log), told)

    async def load(self, approver: Approver) -> Session:
        # The agent takes as long to import as all that the first frame needs.
        model = await asyncio.wrap_future(in_background(self._import_agent_and_make_model))
        self._model, is_first = model, self._session is None
        session = self._session = session_for(
            self._options, self._project, self.log, model, Mode(self.mode), approver
        )
        session.mentions.take_literally(self._piped)
        if self._was_cleared:
            session.hooks.source, self._was_cleared = "clear", False
        session.subscribe(self._on_event)
        finish_loading(frees_old=not is_first)
        return session

    async def clear(self) -> None:
        if self._session:
            self._session.hooks.exit_reason, self._was_cleared = "clear", True
        await self._move_to(Log(), self._way_back())

    async def resume(
        self, conversation_id: str, *, forks: bool = False, told: Sequence[Event] = ()
    ) -> None:
        rules = self._project.permissions.rules
        log = await asyncio.to_thread(open_stored, conversation_id, self._root, rules, forks=forks)
        if self._session:
            self._session.hooks.exit_reason = "resume"
        await self._move_to(log, [*told, *self._way_back()])

    async def rewind(self, before_seq: int, carried: Sequence[Event], draft: str) -> None:
        def fork() -> Log:
            log = Log.fork(find(self.log.id).id, self._root, before_seq)
            for event in carried:
                log.past.add(evolve(event, seq=log.past.last_seq + 1, time=time.time()))
                log.append(log.past.events[-1])
            return log

        handed_back = [TurnEnded(Outcome.DONE, unsent=(draft,))] if draft else []
        await self._move_to(await asyncio.to_thread(fork), [*self._way_back(), *handed_back])

    async def delete(self) -> None:
        from agentrepl.agent.undo_service import delete_with_snapshots  # `load` imported it

        def delete_or_reopen(conversation_id: str) -> tuple[Log, Noticed]:
            try:
                delete_with_snapshots(conversation_id)
            except UsageError as error:
                failure = Noticed(str(error), Level.ERROR)
            else:
                return Log(), Noticed("The conversation is deleted. This is a new one.")
            try:
                return open_stored(conversation_id, self._root), failure
            except UsageError:
                return Log(), failure

        await self._close_conversation()  # an open log cannot be deleted
        log, notice = await asyncio.to_thread(delete_or_reopen, self.log.id)
        self._use(log, self._next_model(log), [notice])

    def _work_in(self, project: Project) -> None:
        self._project, self._root = project, project.workspace.root
        self.folder = str(self._root)

    async def _move_to(self, log: Log, told: Sequence[Event]) -> None:
        with ExitStack() as on_failure:
            on_failure.callback(log.close)
            model = self._next_model(log)
            await self._close_conversation()
            on_failure.pop_all()
        lost = [Noticed(unsaved(self.log), Level.WARNING)] if self.log.problem else []
        self._use(log, model, [*lost, *told])

    async def _close_conversation(self) -> None:
        await self.aclose()
        self.log.close()
        if self._session:
            self.mode = self._session.info.mode or self.mode
        begin_loading()

    def _import_agent_and_make_model(self) -> "RemoteModel | None":
        import_module("agentrepl.cli.wiring")
        if self.agent:
            import_module("agentrepl.agent.acp.session")
        return model_for(self._options, self._project, self.log)

    def _next_model(self, log: Log) -> str:
        """Name the model for a log that follows this one, which passes its own on to a new one."""
        model = self._model.name if self._model else self.model
        if not log.metadata.model:
            is_used = self.agent and self.log.metadata.agent == self.agent
            model = self.log.metadata.model if is_used else model
            log.metadata = evolve(log.metadata, model=model, agent=self.agent)
        # --with was for the first log, and --model is for the agent that it was given with.
        flag = self._options.model if log.metadata.agent == self.agent else None
        options = evolve(self._options, agent=None, model=flag)
        name, self._options = self._model_name(log, options), options
        return name

    def _model_name(self, log: Log, options: Options | None = None) -> str:
        options, settings = options or self._options, self._project.configuration.settings
        if agent := options.agent or log.metadata.agent:
            check_agent(agent, options, self._project)
            return ":".join(filter(None, (agent, _agents_model(options, log))))
        name = check_model(
            settings, options.model or log.metadata.model, options.base_url, options.base_url_for
        )
        check_trusted(name, self._project)
        return name

    def _use(self, log: Log, model: str, told: Sequence[Event]) -> None:
        self.log, self.model = log, model
        self.agent, self._model = self._options.agent or log.metadata.agent, None
        self.backlog = backlog(log, self._root, told)

    def _way_back(self) -> list[Event]:
        text = f"To go back to the last conversation: /resume {self.log.id}"
        return [Noticed(text)] if self.log.is_stored else []

    def _on_event(self, event: Event) -> None:
        if isinstance(event, events.ModelChanged):
            self._options = evolve(self._options, model=None)  # /model has the last word


def first_log(
    options: Options, folder: Path, start: str | None, rules: "Rules | None" = None
) -> Log:
    """Open the log that `-c` or the id `start` names, or a new one. Raises `UsageError`."""
    if options.continues:
        start = _latest(folder)
    if start is None:
        return Log()
    return open_stored(start, folder, rules, forks=options.fork, may_ask=not options.prints)


def first_mode(options: Options, project: Project, log: Log) -> tuple[Mode, list[Noticed]]:
    """Return the mode to begin in, with a notice if the log's bypass mode does not come back."""
    kept = log.metadata.mode
    may_return = kept in list(Mode) and kept != Mode.BYPASS
    mode = project.mode(options.mode or (kept if may_return else None))
    if kept == Mode.BYPASS and mode is not Mode.BYPASS and not options.mode:
        return mode, [Noticed(f"The mode is {mode}: bypass comes back only with --mode bypass.")]
    return mode, []


def session_for(
    options: Options,
    project: Project,
    log: Log,
    model: "RemoteModel | None",
    mode: Mode,
    approver: Approver | None,
    schema: "OutputSchema | None" = None,
) -> "LocalSession":
    """Build the session for a log, with what `model_for` gave."""
    from agentrepl.cli.wiring import make_acp_session, make_session

    if model is None:
        chosen = evolve(
            options, agent=options.agent or log.metadata.agent, model=_agents_model(options, log)
        )
        return make_acp_session(project, log, mode, approver, chosen)
    return make_session(project, log, model, mode, approver, options, schema)


def check_agent(name: str, options: Options, project: Project) -> None:
    """Raise `UsageError` unless this other agent can be started, and the flags can be kept to."""
    from agentrepl.agent.acp.profiles import check_installed, find_profile

    for flag in _FOR_OUR_AGENT:
        if getattr(options, flag) is not None:
            raise UsageError(
                f"--{flag.replace('_', '-')} is for our own agent, and not for {name}."
            )
    check_installed(find_profile(name, project.configuration))


def has_key(options: Options, project: Project, stored_model: str) -> bool:
    """Return False if the model is Claude and has no key. Raises `UsageError` for another's."""
    settings = project.configuration.settings
    if options.resume == "" and not options.model:
        return True  # the model is not known until a conversation is picked
    name = model_id(options.model or stored_model, settings.model)
    check_trusted(name, project)
    provider = split_model(name, settings)[0]
    if provider == DEFAULT_PROVIDER:
        return is_claude_set_up(settings)
    if options.base_url and not options.model and name == settings.model:
        raise UsageError(f"To send {provider}'s key to --base-url, name it: --model {name}")
    base_url = options.base_url if provider == options.base_url_for else None
    if problem := find_endpoint(provider, settings, base_url).key_problem:
        raise UsageError(f"{problem}. Set it to your key, or choose another --model.")
    return True


def _agents_model(options: Options, log: Log) -> str:
    """Return the model that the user chose for another agent, or "" for its usual one."""
    stored = log.metadata
    is_same_agent = options.agent in (None, stored.agent)
    return options.model or stored.model.removeprefix(stored.agent)[1:] * is_same_agent


def model_for(options: Options, project: Project, log: Log) -> "RemoteModel | None":
    """Make the model that the flags, the log or the settings name, unless another agent answers."""
    if options.agent or log.metadata.agent:
        return None
    name = options.model or log.metadata.model
    check_trusted(name, project)
    return make_model(project.configuration.settings, name, options.base_url, options.base_url_for)


def stored_metadata(options: Options, folder: Path) -> index.Metadata:
    """Describe the conversation that the flags resume, if any, and open no log."""
    start = _latest(folder) if options.continues else options.resume
    if not start or _other_agents_log(start, folder):
        return index.Metadata()
    return index.read_metadata(find(start).path.parent)


def _other_agents_log(name: str, folder: Path) -> Path | None:
    """Return the log that a path or another agent's id names. Our own ids come first."""
    if "/" in name or "." in name:
        return Path(os.path.expanduser(name))
    if not name or index.listings(prefix=name, most=1):
        return None
    if os.path.isfile(name):
        return Path(name)
    from agentrepl.store.importers.discovery import discover

    found = {each.id: each.path for each in discover(folder) if each.id.startswith(name)}
    if len(found) > 1:
        raise UsageError(
            f"{len(found)} conversations have an id that starts with {name}. Give more of it."
        )
    return next(iter(found.values()), None)


def _latest(folder: Path) -> str:
    for listing in index.listings(folder, most=1, with_worktrees=main_folder(folder) == folder):
        return listing.id
    raise UsageError(
        "There is no conversation to continue in this folder. `agentrepl list --all` shows "
        "those of every folder, and -r ID resumes one here."
    )


def copy_of_log(path: Path, folder: Path, rules: "Rules | None" = None) -> Log:
    """Copy another agent's log into a new conversation, with its secrets masked."""
    from agentrepl.core.rules import Rules
    from agentrepl.policy.policy import Policy
    from agentrepl.policy.secrets.copied_log import masked_events
    from agentrepl.store.adoption import adopt

    policy = Policy(Mode.ASK, Workspace(folder), lambda _: False, rules or Rules())
    return adopt(path, folder, partial(masked_events, policy=policy))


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
