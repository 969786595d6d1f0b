"""This module counts the background commands that run, and shows one's output as it comes."""

from functools import lru_cache

from agentrepl.core.capabilities import BackgroundJob, JobCapability
from agentrepl.core.events import CallFinished, Event
from agentrepl.ui.commands.jobs import heading, output
from agentrepl.ui.screen.panes.pane import Content, Pane
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.rows.page import FixedSheet, Page, pane_page
from agentrepl.view.text.cells import clip
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.layout import lay_out


class JobWatch:
    def __init__(self, jobs: JobCapability, tab: Tab, pane: Pane, painter: FrameScheduler) -> None:
        self._jobs = jobs
        self._tab = tab
        self._pane = pane
        self._painter = painter
        self._labels = tab.labels
        self._counted: set[BackgroundJob] = set()

    def on_event(self, event: Event) -> None:
        if isinstance(event, CallFinished):
            for job in set(self._jobs.by_id.values()) - self._counted:
                self._counted.add(job)
                self._labels.jobs += 1
                self._tab.start(self._count_out(job))

    def watch(self, job_id: str, job: BackgroundJob) -> None:
        look = self._tab.pages.look

        @lru_cache(maxsize=1)
        def page(width: int, is_wrapped: bool, title: str, _printed: bytes) -> Page:
            header = clip(clean_line([("class:heading", title)]), width - 2, look.glyphs.ellipsis)
            body = lay_out(output(job), width - 2, look, wrap=is_wrapped)
            return pane_page(FixedSheet([header]), body)

        def draw(width: int, is_wrapped: bool) -> Page:
            job.on_next_output = self._painter.soon
            return page(width, is_wrapped, heading(job_id, job), job.recent)

        self._pane.open(Content("JOB", draw, has_header=True, is_live=True))
        self._painter.now()

    async def _count_out(self, job: BackgroundJob) -> None:
        await job.ended()
        self._labels.jobs -= 1
        self._painter.soon()
