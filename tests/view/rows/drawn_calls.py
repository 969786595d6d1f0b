"""Calls drawn by the real page cache, at a fixed time and in a fixed workspace."""

from attrs import evolve

from agentrepl.core.calls import Call
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.page import PageSpec
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.glyphs import UNICODE
from agentrepl.view.text.sheet import Look
from tests.support.sample_calls import START
from tests.support.stories import response
from tests.view.text.drawn import all_lines

_APPEARANCE = Appearance()


class DrawnCalls:
    """The calls of one response. More than three are a stack."""

    def __init__(self, *calls, glyphs=UNICODE, timestamps=False):
        calls = [evolve(call, id=f"toolu_{number}") for number, call in enumerate(calls)]
        transcript = _APPEARANCE.new_transcript()
        transcript.workspace = "/project"
        [asked] = response(*(Call(call.id, call.name, call.arguments) for call in calls))
        transcript.apply(evolve(asked, time=START))
        self.rows = list(transcript.rows.values())
        for row, call in zip(self.rows, calls, strict=True):
            row.replace(call)
        self.pages = PageCache(
            transcript, _APPEARANCE.registry, Look(glyphs), lambda: START + 3, timestamps=timestamps
        )

    def lines(self, fold, width, **options):
        stack = self.rows[0].stack
        header = all_lines(self.pages.page(stack, PageSpec(fold.PREVIEW, width))) if stack else []
        spec = PageSpec(fold, width, is_stacked=bool(stack), **options)
        return header + [
            line for row in self.rows for line in all_lines(self.pages.page(row, spec))
        ]
