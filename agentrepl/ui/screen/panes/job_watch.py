"""This module counts the background commands that run, and shows one's output as it comes."""

from functools import lru_cache

from prompt_toolkit.application import get_app

from agentrepl.core.events import CallFinished, Event
from agentrepl.core.session import BackgroundJob, JobCapability
from agentrepl.ui.commands.jobs import heading, output
from agentrepl.ui.screen.panes.pane import Content
from agentrepl.ui.screen.parts import Labels, Parts
from agentrepl.view.rows.page import FixedSheet, Page, pane_page
from agentrepl.view.text.cells import clip
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.layout import lay_out


class JobWatch:
    def __init__(self, jobs: JobCapability, parts: Parts, labels: Labels) -> None:
        self._jobs = jobs
        self._parts = parts
        self._labels = labels
        self._counted: set[BackgroundJob] = set()

    def on_event(self, event: Event) -> None:
        if isinstance(event, CallFinished):
            for job in set(self._jobs.by_id.values()) - self._counted:
                self._counted.add(job)
                self._labels.jobs += 1
                get_app().create_background_task(self._count_out(job))

    def watch(self, job_id: str, job: BackgroundJob) -> None:
        parts, look = self._parts, self._parts.drawer.look

        @lru_cache(maxsize=1)
        def page(width: int, is_wrapped: bool, title: str, _printed: bytes) -> Page:
            header = clip(clean_line([("class:heading", title)]), width - 2, look.glyphs.ellipsis)
            body = lay_out(output(job), width - 2, look, wrap=is_wrapped)
            return pane_page(FixedSheet([header]), body)

        def draw(width: int, is_wrapped: bool) -> Page:
            job.on_next_output = parts.painter.soon
            return page(width, is_wrapped, heading(job_id, job), job.recent)

        parts.pane.open(Content("JOB", draw, has_header=True, is_live=True))
        parts.painter.now()

    async def _count_out(self, job: BackgroundJob) -> None:
        await job.ended()
        self._labels.jobs -= 1
        self._parts.painter.soon()
