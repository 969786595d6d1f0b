"""This module starts the conversation of each new tab, and says at the end how to resume them."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from attrs import evolve

from agentrepl.cli.conversations import StoredSource, has_key
from agentrepl.cli.gc_tuning import expect_garbage
from agentrepl.cli.logs import closing_log, resume_hint, stored_metadata, unsaved
from agentrepl.cli.options import Options
from agentrepl.cli.project import Project
from agentrepl.cli.worktrees import (
    Destination,
    in_new_worktree,
    project_in,
    tidy_up,
    where_it_worked,
)
from agentrepl.core.events import Event
from agentrepl.core.fs.worktrees import main_folder
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.session import running_work
from agentrepl.store.log import Log
from agentrepl.ui.source import SessionSource, TabRequest


class TabSource(StoredSource):
    """Gives one tab its conversations. `tabs` is one list, of the sources of all that are open."""

    tabs: list["TabSource"]
    flags: Options  # of the launch, which hold in every tab
    folders: tuple[Path, ...] = ()  # all that its conversations have worked in
    stopped = ""  # what was running when it was last closed

    async def open_beside(self, request: TabRequest) -> SessionSource:
        """Start a conversation with this one's agent and model, unless the request names either.

        Its mode is the one that a launch would have, so what was allowed in a tab stays there.
        """
        log, is_named = Log(), bool(request.agent or request.model)
        if not is_named:  # as flags, they would also win over a conversation that is resumed there
            stored = self.log.metadata.model if self.log.metadata.agent else self.model
            own = self._model.name if self._model else stored
            log.metadata = evolve(log.metadata, model=own, agent=self.agent)
        options = evolve(self.flags, agent=request.agent, model=request.model, resume=None)
        folder = request.folder or await asyncio.to_thread(main_folder, self._root)
        project, told = await asyncio.to_thread(project_in, folder, self._project, options)
        with project.configuration.checked():
            if is_named and not (request.agent or has_key(options, project, "")):
                raise UsageError("There is no key for Claude. Choose another --model.")
            source = TabSource(options, project, log, project.mode(options.mode), told)
        if request.worktree:  # only now that nothing else is wrong with the request
            project, told = await asyncio.to_thread(
                in_new_worktree, project, options, request.prompt
            )
            source = TabSource(options, project, log, project.mode(options.mode), told)
        source.tabs, source.flags = self.tabs, self.flags
        self.tabs.append(source)
        return source

    def _model_name(self, log: Log, options: Options | None = None) -> str:
        options = options or self._options
        if options.agent or log.metadata.agent:  # these two are then for the other tabs
            options = evolve(options, base_url=None, effort=None)
        return super()._model_name(log, options)

    async def resume(
        self, conversation_id: str, *, forks: bool = False, told: Sequence[Event] = ()
    ) -> None:
        """Resume a conversation in its own checkout, if that is a worktree or the main one."""

        def look() -> Destination:
            stored = stored_metadata(Options(resume=conversation_id), self._root)
            return where_it_worked(stored.folder, self._project, self._options)

        left, (project, about_it) = self._project, await asyncio.to_thread(look)
        self._work_in(project)
        try:
            await super().resume(conversation_id, forks=forks, told=[*told, *about_it])
        except UsageError:
            self._work_in(left)
            raise

    def _work_in(self, project: Project) -> None:
        super()._work_in(project)
        self.folders = (*self.folders, self._root)

    async def aclose(self) -> None:
        self.stopped = running_work(self._session) if self._session else ""
        await super().aclose()

    async def end(self) -> str:
        try:
            await self.aclose()
        finally:
            self.log.close()
            self.tabs.remove(self)
            expect_garbage()
        about_worktrees = await asyncio.to_thread(tidy_up, self.folders)
        way_back = f'Closed "{self.log.metadata.title}". To open it again: /resume {self.log.id}'
        about_log = unsaved(self.log) if self.log.problem else way_back * self.log.is_stored
        return "\n".join(filter(None, (about_log, *about_worktrees)))


@contextmanager
def closing_tabs(first: TabSource, flags: Options) -> Iterator[Sequence[TabSource]]:
    """Yield the sources of the open tabs, as they come and go, and close their logs at the end."""
    tabs = first.tabs = [first]
    first.flags = flags
    with ExitStack() as logs:
        try:
            yield tabs
        finally:
            for log in reversed([each.log for each in tabs]):
                logs.enter_context(closing_log(lambda log=log: log))  # type: ignore[misc]


def farewells(tabs: Sequence[TabSource]) -> Iterator[str]:
    """Yield how to resume each stored conversation. Of several, each is named, with its work."""
    for tab in tabs:
        if tab.log.is_stored and len(tabs) == 1:
            yield resume_hint(tab.log)
        elif tab.log.is_stored:
            stopped = f", stopped with {tab.stopped} running" * bool(tab.stopped)
            yield f'"{tab.log.metadata.title}"{stopped}:\n  {resume_hint(tab.log)}'
