"""This module keeps the comments of a review, and words them as one prompt."""

import os
import re
from collections.abc import Iterable

from agentrepl.core import events
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.core.review import REVIEWER, findings_in
from agentrepl.core.text import clean
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.export.markdown import quoted
from agentrepl.view.text.blocks import Location


@frozen
class Comment:
    where: Location
    line: str  # or a hunk's changed lines, as the diff has them, with their signs
    text: str
    is_finding: bool = False  # the reviewing subagent's, which quotes no line


class ReviewComments:
    """Holds the user's comments and the reviewing subagent's findings, until they are sent."""

    def __init__(self, tab: Tab) -> None:
        self.all: tuple[Comment, ...] = ()
        self._tab = tab

    def add(self, comment: Comment) -> None:
        self._set([*self.all, comment])

    def drop(self, comment: Comment) -> None:
        self._set(each for each in self.all if each != comment)

    def on_event(self, event: events.Event, *, is_in_sight: bool) -> None:
        """Take the reviewing subagent's findings as comments, until the user moves on."""
        match event:
            case events.CallFinished(parent_id=None) if self._is_review(event.call_id):
                self._take_findings(event.result.text)
            case events.PromptSent(parent_id=None) if not is_in_sight:
                self._set(each for each in self.all if not each.is_finding)
            case events.TurnEnded() if count := sum(each.is_finding for each in self.all):
                self._tab.flash.say(f"/diff shows the review's {plural(count, 'finding')}")

    def move_to_draft(self) -> None:
        """Put the comments into the draft, in the order of their files and lines."""
        comments = sorted(self.all, key=lambda each: (each.where.path, each.where.line or 0))
        self._set(())
        if comments:
            self._tab.browser.end()
            gap = "" if self._tab.draft.is_empty else "\n\n"
            said = ["My comments on the changes:", *map(_in_words, comments)]
            self._tab.draft.insert(gap + "\n\n".join(said))

    def _is_review(self, call_id: str) -> bool:
        row = self._tab.transcript.rows.get(call_id)
        if row is None or row.call.name != "task":
            return False
        return str(row.call.arguments.get("agent")).lower() == REVIEWER

    def _take_findings(self, report: str) -> None:
        inside = f"{self._tab.transcript.workspace}/"
        found = (
            Comment(Location(os.path.normpath(path).removeprefix(inside), line), "", text, True)
            for path, line, text in findings_in(report)
        )
        self._set([*self.all, *found])

    def _set(self, comments: Iterable[Comment]) -> None:
        self.all = tuple(dict.fromkeys(comments))
        self._tab.labels.has_comments = bool(self.all)


def _in_words(comment: Comment) -> str:
    """Word a comment for the prompt. In a finding, `@path` must not attach a file."""
    place = f"{comment.where.path}:{comment.where.line}"
    if comment.is_finding:
        return re.sub(r"(?<![`\w])@", r"\\@", clean(f"{place}\n{comment.text}"), flags=re.ASCII)
    return f"{place}\n{quoted(comment.line)}\n{comment.text}"
