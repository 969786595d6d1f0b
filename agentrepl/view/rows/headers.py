"""This module fits the header line of a call or a stack to a width."""

import os
from collections.abc import Iterable, Sequence

from agentrepl.core.calls import Call, Progress, Status
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import duration, plural, size
from agentrepl.core.regex import lazy_regex
from agentrepl.view.formatters.parts import CLEAN_EXIT
from agentrepl.view.formatters.view import View
from agentrepl.view.text.cells import clip, clip_middle, cut, line_width, pad, width
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Fragment, Line, plain, restyle
from agentrepl.view.text.glyphs import Glyphs, spinner, with_glyphs
from agentrepl.view.transcript.failures import error_of, last_output_line
from agentrepl.view.transcript.items import Stack

_JOINT_CELLS = 3
_SENTENCE_CELLS = 26  # a longer note is prose, whose start says something
_LEAST_SENTENCE_CELLS = 20
# The part of one of our notes that is true alone, as "3 matches" is without "in 2 files".
_GIST = lazy_regex(
    r"created(?=,)|no undo(?=: )|(lines|pages) [\d,-]+(?= of )|.+(?= in [\d,]+ files?$)"
)
# A note in one of these styles is a mark: it says how the call went, or warns of something.
_MARK_STYLES = ("class:error", "class:warning", "class:success")
_LEAST_ARGUMENT_CELLS = 12  # a long command gives way to marks down to this
CRAMPED_CELLS = 46  # with fewer, titles are short and stacks give up their columns
_LONGEST_RUN_SECONDS = 86_400  # a call open for longer is from a log that is still being read
_NOTABLE_SECONDS = 0.1  # anything quicker is noise, until the row is opened
_MAX_CHARACTERS = 1000  # of a fragment that any header could show
_OBVIOUS_NOUN = lazy_regex(r" (Files?|Folder|URL)$")
_SCHEME = lazy_regex(r"^https?://(www\.)?")
_STACK_COUNTS = (  # what a narrow header should lose last comes first
    Status.FAILED,
    Status.BLOCKED,
    Status.CONFIRMING,
    Status.RUNNING,
    Status.CANCELLED,
    Status.INTERRUPTED,
)
_STYLES = {
    Status.PENDING: "class:muted",
    Status.CONFIRMING: "class:warning",
    Status.RUNNING: "class:accent",
    Status.SUCCEEDED: "class:success",
    Status.FAILED: "class:error",
    Status.BLOCKED: "class:error",
    Status.CANCELLED: "class:warning",
    Status.INTERRUPTED: "class:warning",
}


@frozen
class StackColumns:
    """Holds the widths that the rows of a stack share."""

    title: int
    argument: int


@frozen
class Header:
    """Holds a call's header line, and says what had to be left out of it."""

    line: Line
    is_argument_cut: bool
    is_summary_cut: bool
    unsaid: str  # the error, if the line had no room for it
    dropped_marks: Sequence[Line]  # the tallies and warnings that it had no room for


@frozen
class HeaderBuilder:
    """Builds header lines, with paths shown relative to `workspace`."""

    glyphs: Glyphs
    workspace: str

    def call(
        self,
        call: Call,
        view: View,
        cells: int,
        now: float,
        *,
        columns: StackColumns | None = None,
        is_open: bool = False,
        is_alone: bool = False,
    ) -> Header:
        """Build a call's header.

        `is_open` is for the full view, and `is_alone` for a row with nothing beneath it.
        """
        mark = self.mark(call.status, now)
        if call.is_outcome_unknown:
            mark = "class:muted", self.glyphs.dot
        if call.facts.awaits_job:  # it does not spin, as a server would keep the screen busy
            mark = _STYLES[Status.RUNNING], self.glyphs.statuses[Status.RUNNING]
        lead = [mark, ("", " "), *self._label(view, cells, columns)]
        room = cells - line_width(lead)
        argument, has_more = self.argument(view)
        wanted, column = line_width(argument), columns.argument if columns else 0
        floor = max(_LEAST_ARGUMENT_CELLS, _naming_cells(argument))
        least = min(wanted, room, max(column or room * 3 // 5, _naming_cells(argument)))
        error, last = error_of(call), last_output_line(call) if is_alone else ""
        # An error may start left of the column, so that its row stays one line.
        taken = least if error or last else max(least, column)
        space = NoteBudget(room - taken - 2 * bool(taken), self.glyphs)

        cause = space.whole(self._words([(_STYLES[call.status], error)]))
        timing = self._timing(call, now, is_open)
        if call.status.is_open:
            timing = [space.whole(note) for note in timing]
        summary = split_notes(restyle(self._words(view.summary), "class:muted"), self.glyphs)
        if not space.fits(summary):
            summary = [note for note in summary if plain(note) != CLEAN_EXIT] or summary
        spare_cells = taken - min(least, floor)
        facts = space.leading(space.make_room_for_marks(summary, spare_cells))
        cause = cause or space.shortened(self._words([("class:error", last)]))
        notes = join_notes([*facts, cause], self.glyphs)
        if not call.status.is_open:
            spare = NoteBudget(room - max(wanted, column) - 2, self.glyphs)
            timing = spare.leading(timing) if spare.whole(notes) or not notes else []
        notes = join_notes([notes, *timing], self.glyphs)

        allowed = room - line_width(notes) - 2 * bool(notes)
        if column and notes and wanted > allowed:
            allowed = min(allowed, least)
        fitted = self._fit(argument, allowed)
        if notes and (fitted or column):
            fitted = pad(fitted, max(line_width(fitted), min(column, allowed)) + 2)
        line = self._clip([*lead, *fitted, *notes], cells)
        if is_alone and view.caption and cells - line_width(line) >= _LEAST_SENTENCE_CELLS:
            line = self._clip([*line, *self._words([("class:muted", f"  {view.caption}")])], cells)
        unsaid = "" if cause else error or last
        dropped = [note for note in summary if _is_mark(note)][sum(map(_is_mark, facts)) :]
        return Header(line, has_more or wanted > allowed, facts != summary, unsaid, dropped)

    def stack(self, stack: Stack, is_open: bool, cells: int) -> Line:
        counts = stack.statuses
        parts: list[Line] = [[("class:muted", plural(stack.call_count, "call"))]]
        for status in _STACK_COUNTS:
            if counts[status]:
                word = "waiting" if status is Status.CONFIRMING else status.value
                parts.append([(_STYLES[status], f"{counts[status]:,} {word}")])
        if stack.milliseconds:
            parts.append([("class:muted", duration(stack.milliseconds / 1000))])
        mark = self.glyphs.open if is_open else self.glyphs.closed
        notes = join_notes(NoteBudget(cells - 2, self.glyphs).leading(parts), self.glyphs)
        return self._clip([("class:muted", mark + " "), *notes], cells)

    def mark(self, status: Status, now: float) -> Fragment:
        if status is Status.RUNNING:
            return _STYLES[status], spinner(self.glyphs, now)
        return _STYLES[status], self.glyphs.statuses[status]

    def title(self, view: View) -> Line:
        return self._words(view.title)

    def argument(self, view: View) -> tuple[Line, bool]:
        """Return the first line of a view's argument, and whether there is more."""
        line: list[Fragment] = []
        is_shortened = False
        for style, text in view.argument:
            if "class:path" in style:
                line.append((style, short_path(text[:_MAX_CHARACTERS], self.workspace)))
                continue
            first, newline, rest = text[:_MAX_CHARACTERS].partition("\n")
            if "class:command" in style:
                # Going to where it already is would push the real command off the line.
                proper = first.removeprefix(f"cd {self.workspace} && ") if self.workspace else first
                is_shortened = proper != first
                line += clean_line([(style, proper)], strict=True)
            else:
                line.append((style, with_glyphs(first, self.glyphs)))
            if newline and rest.strip():
                return clean_line([*line, ("class:muted", " " + self.glyphs.ellipsis)]), True
        return clean_line(line), is_shortened

    def _label(self, view: View, cells: int, columns: StackColumns | None) -> Line:
        title = self.title(view)
        if columns:
            return pad(self._clip(title, columns.title), columns.title + 2)
        if view.sigil:
            return [*self._words([("class:call.title", view.sigil)]), ("", " ")]
        if cells < CRAMPED_CELLS:
            title = [(style, _OBVIOUS_NOUN.sub("", text)) for style, text in title]
        return [*self._clip(title, max(cells // 2, cells - 30)), ("", "  ")]

    def _fit(self, argument: Line, cells: int) -> list[Fragment]:
        """Shorten an argument to fit.

        A URL's scheme and the middle of paths give way first, and then the end is cut.
        """
        if line_width(argument) > cells:
            argument = [(style, _SCHEME.sub("", text)) for style, text in argument]
        excess = line_width(argument) - cells
        fitted: list[Fragment] = []
        for style, text in argument:
            if excess > 0 and "class:path" in style:
                least = min(cells, max(12, _name_cells(text)))
                short = clip_middle(text, max(least, width(text) - excess), self.glyphs.ellipsis)
                excess -= width(text) - width(short)
                text = short
            fitted.append((style, text))
        return self._clip(fitted, cells)

    def _timing(self, call: Call, now: float, is_open: bool) -> list[Line]:
        if call.status is Status.CONFIRMING:
            return [[("class:warning", "waiting for you")]]
        is_said = call.facts.timed_out or call.facts.awaits_job  # by its error, or its summary
        seconds = None if is_said else call.duration_seconds
        notes: list[Line] = []
        if call.status is Status.RUNNING:
            if call.progress:
                notes.append(self._words([("class:accent", _progress(call.progress))]))
            seconds = now - (call.started_at or now)
            seconds = seconds if seconds < _LONGEST_RUN_SECONDS else None
        if seconds is not None and seconds >= (0.001 if is_open else _NOTABLE_SECONDS):
            notes.append([("class:muted", duration(seconds))])
        return notes

    def _words(self, line: Line) -> list[Fragment]:
        return clean_line(
            [
                (style, with_glyphs(text[:_MAX_CHARACTERS], self.glyphs))
                for style, text in line
                if text
            ]
        )

    def _clip(self, line: Line, cells: int) -> list[Fragment]:
        return clip(line, max(0, cells), self.glyphs.ellipsis)


class NoteBudget:
    """Hands a header's spare cells out to notes, in the order in which they ask."""

    def __init__(self, cells: int, glyphs: Glyphs) -> None:
        self._left = cells
        self._glyphs = glyphs

    def fits(self, notes: Iterable[Line]) -> bool:
        return line_width(join_notes(notes, self._glyphs)) <= self._left

    def make_room_for_marks(self, notes: list[Line], spare_cells: int) -> list[Line]:
        """Return the notes to try, so that as many marks fit as can.

        Plain notes before a mark give way first. Then the budget grows, by `spare_cells` at most.
        """
        marks = [at for at, note in enumerate(notes) if _is_mark(note)]
        for last in reversed(marks):
            kept = [*notes[:last], _gist(notes[last]) or notes[last]]
            for at in reversed(range(last)):
                if at not in marks and not self.fits(kept):
                    del kept[at]
            missing = line_width(join_notes(kept, self._glyphs)) - self._left
            if missing <= spare_cells:
                self._left += max(0, missing)
                return [*kept[:-1], *notes[last:]]
        return notes

    def whole(self, note: Line) -> Line:
        """Return the note if it fits, else nothing."""
        if not note or line_width(note) > self._left:
            return ()
        self._left -= line_width(note) + _JOINT_CELLS
        return note

    def shortened(self, note: Line) -> Line:
        """Return the note, its start or its gist, whichever fits, else nothing."""
        if line_width(note) <= self._left:
            return self.whole(note)
        if line_width(note) > _SENTENCE_CELLS and self._left >= _LEAST_SENTENCE_CELLS:
            return self.whole(clip(note, self._left, self._glyphs.ellipsis))
        return self.whole(_gist(note))

    def leading(self, notes: Iterable[Line]) -> list[Line]:
        """Return the notes up to the first that does not fit even when shortened."""
        kept: list[Line] = []
        for note in notes:
            if not (short := self.shortened(note)):
                break
            kept.append(short)
        return kept


def split_notes(line: Line, glyphs: Glyphs) -> list[Line]:
    notes: list[list[Fragment]] = [[]]
    for style, text in line:
        first, *rest = text.split(f" {glyphs.dot} ")
        notes[-1].append((style, first))
        notes += [[(style, each)] for each in rest]
    return [note for note in notes if plain(note)]


def join_notes(notes: Iterable[Line], glyphs: Glyphs) -> list[Fragment]:
    line: list[Fragment] = []
    for note in notes:
        if note and line:
            line.append(("class:muted", f" {glyphs.dot} "))
        line += note
    return line


def short_path(path: str, workspace: str) -> str:
    """Return a path relative to the workspace, or else to `~`, if it is in either."""
    if workspace and path.rstrip("/") == workspace:
        return "."
    for folder, short in ((workspace, ""), (os.path.expanduser("~"), "~/")):
        if len(folder) > 1 and path.startswith(folder + "/"):
            return short + path[len(folder) + 1 :]
    return path


def _gist(note: Line) -> Line:
    found = _GIST.match(plain(note))
    return cut(note, 0, width(found[0])) if found else ()


def _is_mark(note: Line) -> bool:
    return any(mark in style for style, text in note if text for mark in _MARK_STYLES)


def _name_cells(path: str) -> int:
    """Return the width of a path cut down to `…/name`."""
    return width(path.rstrip("/").rpartition("/")[2]) + 2


def _naming_cells(argument: Line) -> int:
    """Return the cells that an argument needs to show its file's whole name.

    That is 0 unless it starts with a path.
    """
    is_path = argument and "class:path" in argument[0][0]
    return _name_cells(argument[0][1]) + (len(argument) > 1) if is_path else 0


def _progress(progress: Progress) -> str:
    amounts = [progress.done, progress.total] if progress.total else [progress.done]
    if progress.unit == "bytes":
        return " of ".join(map(size, amounts))
    figures = (f"{amount:,.1f}".removesuffix(".0") for amount in amounts)
    return f"{' of '.join(figures)} {progress.unit}".rstrip()
