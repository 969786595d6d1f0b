"""This module gives a log its model and its session, and moves on to the next conversation."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.cli.gc_tuning import begin_loading, finish_loading
from agentrepl.cli.logs import backlog, open_stored, unsaved
from agentrepl.cli.options import Options
from agentrepl.cli.project import Project, check_trusted
from agentrepl.core import events
from agentrepl.core.approval import Approver
from agentrepl.core.decision import Mode
from agentrepl.core.events import Event, Level, Noticed, Outcome, TurnEnded
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.session import Session
from agentrepl.model.names import model_id
from agentrepl.model.providers.discovery import is_claude_set_up
from agentrepl.model.providers.registry import check_model, make_model
from agentrepl.model.providers.table import DEFAULT_PROVIDER, find_endpoint, split_model
from agentrepl.store.log import Log, find
from agentrepl.ui.source import SessionSource

if TYPE_CHECKING:
    from agentrepl.agent.output_schema import OutputSchema
    from agentrepl.agent.session import LocalSession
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
        from agentrepl.agent.changes.undo_service import delete_with_snapshots  # `load` imported it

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
