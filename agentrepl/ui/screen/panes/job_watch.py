"""This module shows background jobs, and has the keys that move a command to the background."""

from functools import lru_cache

from agentrepl.core.calls import Status
from agentrepl.core.capabilities import BackgroundJob, JobCapability
from agentrepl.core.events import CallFinished, Event
from agentrepl.ui.commands.jobs import heading, output
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.input.line import LineRequest
from agentrepl.ui.screen.panes.pane import Content
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.rows.page import FixedSheet, Page, pane_page
from agentrepl.view.text.cells import clip
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.layout import lay_out
from agentrepl.view.transcript.items import Row


class JobWatch:
    """Counts a tab's running jobs for the status line, and shows one of them in the pane."""

    def __init__(self, jobs: JobCapability, tab: Tab) -> None:
        self._jobs = jobs
        self._tab = tab
        self._pane = tab.pane
        self._scheduler = tab.scheduler
        self._line = tab.line
        self._flash = tab.flash
        self._labels = tab.labels
        self._counted: set[BackgroundJob] = set()

    def keys(self) -> dict[Scope, Key]:
        jobs, draft = self._jobs, self._tab.draft
        at_prompt = Key(
            "background",
            ("ctrl-b",),
            "on an empty draft: move the running command to the background",
            jobs.move_to_background,
            when=lambda: draft.is_empty and jobs.can_move,
        )
        on_row = Key("background", ("b",), "move a running command to the background", self._move)
        return {Scope.PROMPT: at_prompt, Scope.BROWSE: on_row}

    def on_event(self, event: Event) -> None:
        if isinstance(event, CallFinished):
            for job in set(self._jobs.by_id.values()) - self._counted:
                self._counted.add(job)
                self._labels.jobs += 1
                self._tab.start(self._count_out(job))

    def watch(self, job_id: str, job: BackgroundJob, *, takes_input: bool = False) -> None:
        look = self._tab.pages.look

        @lru_cache(maxsize=1)
        def page(width: int, is_wrapped: bool, title: str, _printed: bytes) -> Page:
            header = clip(clean_line([("class:heading", title)]), width - 2, look.glyphs.ellipsis)
            body = lay_out(output(job), width - 2, look, wrap=is_wrapped)
            return pane_page(FixedSheet([header]), body)

        def draw(width: int, is_wrapped: bool) -> Page:
            job.on_next_output = self._scheduler.soon
            return page(width, is_wrapped, heading(job_id, job), job.recent)

        self._pane.open(Content("JOB", draw, has_header=True, is_live=True))
        if takes_input:

            def accept(line: str) -> None:
                self._tab.start(self._type(job_id, line))

            hint = "Enter sends it; it is not logged"
            self._line.ask(LineRequest(f"{job_id}> ", accept, hint=hint, is_secret=True))
        self._scheduler.now()

    def _move(self) -> None:
        row = self._tab.viewport.cursor
        is_elsewhere = isinstance(row, Row) and row.call.status is not Status.RUNNING
        if self._jobs.can_move and not is_elsewhere:
            self._jobs.move_to_background()
        else:
            self._flash.warn("This is not a running command")

    async def _type(self, job_id: str, line: str) -> None:
        try:
            await self._jobs.type_into(job_id, line)
        except OSError as error:
            self._flash.warn(f"Not sent to {job_id}: {error.strerror}")

    async def _count_out(self, job: BackgroundJob) -> None:
        await job.ended()
        self._labels.jobs -= 1
        self._scheduler.soon()
