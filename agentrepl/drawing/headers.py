"""The one line of a call or a stack, fitted to a width."""

import os
from collections.abc import Iterable

from attrs import frozen

from agentrepl.calls import Call, Progress, Status
from agentrepl.formatters.view import View
from agentrepl.formatters.words import duration, plural, size
from agentrepl.render.cells import clip, clip_middle, line_width, pad, width
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Fragment, Line, restyle
from agentrepl.render.glyphs import Glyphs
from agentrepl.render.layout import strip_escapes
from agentrepl.transcript.items import Stack

SPINS_PER_SECOND = 10
_NOTABLE_SECONDS = 0.1  # anything quicker is noise, until the row is opened
_LONGEST = 1000  # characters of a fragment that any header could show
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
class Columns:
    """The widths that the rows of a stack share."""

    title: int
    argument: int


@frozen
class Header:
    line: Line
    is_argument_cut: bool
    is_error_cut: bool


@frozen
class Headers:
    glyphs: Glyphs
    workspace: str

    def call(
        self,
        call: Call,
        view: View,
        cells: int,
        now: float,
        *,
        columns: Columns | None = None,
        is_open: bool = False,
        is_alone: bool = False,
    ) -> Header:
        """`is_open` is for the full view, and `is_alone` for a row with nothing beneath it."""
        lead = [self.mark(call.status, now), ("", " ")]
        if columns:
            lead += pad(self._clip(self.title(view), columns.title), columns.title + 2)
        elif view.sigil:
            lead += [*self._words([("class:call.title", view.sigil)]), ("", " ")]
        else:
            lead += [*self._clip(self.title(view), max(cells // 2, cells - 30)), ("", "  ")]
        room = cells - line_width(lead)
        argument, has_more = self.argument(view)
        summary = restyle(self._words(view.summary), "class:muted")
        error = self._words([(_STYLES[call.status], error_of(call))])

        def tail(*extras: Line) -> list[Fragment]:
            return self._joined([summary, *extras])

        wanted = line_width(argument)
        least = min(wanted, columns.argument if columns else room * 3 // 5)
        shared = columns.argument if columns else least
        is_error_cut = shared + 2 + line_width(tail(error)) > room and bool(error_of(call))
        if is_error_cut:
            error = []
        notes = tail(error, *self._timing(call, now, is_open))
        if shared + 2 + line_width(notes) > room and not call.status.is_open:
            notes = tail(error)
        allowed = shared if columns else max(least, room - line_width(notes) - 2 * bool(notes))
        fitted = self._fit(argument, allowed)
        if is_alone and (last := _last_output_line(call)):
            notes = self._joined([notes, self._words([("class:error", last)])])
        if notes and (fitted or columns):
            fitted = pad(fitted, (shared if columns else line_width(fitted)) + 2)
        line = self._clip([*lead, *fitted, *notes], cells)
        return Header(line, has_more or wanted > allowed, is_error_cut)

    def stack(self, stack: Stack, is_open: bool, cells: int) -> Line:
        counts = stack.statuses
        parts: list[Line] = [[("class:muted", plural(stack.call_count, "call"))]]
        for status in Status:
            if counts[status] and status not in (Status.SUCCEEDED, Status.PENDING):
                word = "waiting" if status is Status.CONFIRMING else status.value
                parts.append([(_STYLES[status], f"{counts[status]:,} {word}")])
        if stack.milliseconds:
            parts.append([("class:muted", duration(stack.milliseconds / 1000))])
        mark = self.glyphs.open if is_open else self.glyphs.closed
        return self._clip([("class:muted", mark + " "), *self._joined(parts)], cells)

    def mark(self, status: Status, now: float) -> Fragment:
        if status is Status.RUNNING:
            return _STYLES[status], spinner(self.glyphs, now)
        return _STYLES[status], self.glyphs.statuses[status]

    def title(self, view: View) -> Line:
        return self._words(view.title)

    def argument(self, view: View) -> tuple[Line, bool]:
        """Its first line, and whether there is more."""
        line: list[Fragment] = []
        for style, text in view.argument:
            if "class:path" in style:
                line.append((style, self.relative(text[:_LONGEST])))
                continue
            first, newline, rest = text[:_LONGEST].partition("\n")
            line.append((style, first))
            if newline and rest.strip():
                return clean_line([*line, ("class:muted", " " + self.glyphs.ellipsis)]), True
        return clean_line(line), False

    def relative(self, path: str) -> str:
        if self.workspace and path.rstrip("/") == self.workspace:
            return "."
        for folder, short in ((self.workspace, ""), (os.path.expanduser("~"), "~/")):
            if len(folder) > 1 and path.startswith(folder + "/"):
                return short + path[len(folder) + 1 :]
        return path

    def _fit(self, argument: Line, cells: int) -> list[Fragment]:
        """Paths give way first, in the middle; then the end is cut."""
        excess = line_width(argument) - cells
        fitted: list[Fragment] = []
        for style, text in argument:
            if excess > 0 and "class:path" in style:
                least = min(cells, 12)
                short = clip_middle(text, max(least, width(text) - excess), self.glyphs.ellipsis)
                excess -= width(text) - width(short)
                text = short
            fitted.append((style, text))
        return self._clip(fitted, cells)

    def _timing(self, call: Call, now: float, is_open: bool) -> list[Line]:
        if call.status is Status.CONFIRMING:
            return [[("class:warning", "waiting for you")]]
        seconds = call.duration_seconds
        notes: list[Line] = []
        if call.status is Status.RUNNING:
            if call.progress:
                notes.append(self._words([("class:accent", _progress(call.progress))]))
            seconds = now - (call.started_at or now)
        if seconds is not None and seconds >= (0.001 if is_open else _NOTABLE_SECONDS):
            notes.append([("class:muted", duration(seconds))])
        return notes

    def _words(self, line: Line) -> list[Fragment]:
        return clean_line(
            [(style, spell(text[:_LONGEST], self.glyphs)) for style, text in line if text]
        )

    def _joined(self, parts: Iterable[Line]) -> list[Fragment]:
        joined: list[Fragment] = []
        for part in parts:
            if part and joined:
                joined.append(("class:muted", f" {self.glyphs.dot} "))
            joined += part
        return joined

    def _clip(self, line: Line, cells: int) -> list[Fragment]:
        return clip(line, max(0, cells), self.glyphs.ellipsis)


def spinner(glyphs: Glyphs, now: float) -> str:
    return glyphs.spinner[int(now * SPINS_PER_SECOND) % len(glyphs.spinner)]


def spell(text: str, glyphs: Glyphs) -> str:
    """Our own words, with the punctuation that the glyph set has."""
    if text.isascii():
        return text
    return text.replace("·", glyphs.dot).replace("…", glyphs.ellipsis).replace("−", glyphs.minus)


def error_of(call: Call) -> str:
    """Why a call did not succeed, in one line. A command's exit code is in its summary."""
    if call.status.is_open or call.status is Status.SUCCEEDED:
        return ""
    if call.result is None:
        return "interrupted: no result"
    cause = call.result.error
    if not cause and call.facts.exit_code is None:
        cause = call.result.text[:_LONGEST].strip().partition("\n")[0]
    if call.status is Status.FAILED:
        return cause or ("failed" if call.facts.exit_code is None else "")
    if call.status is Status.BLOCKED:
        return f"blocked: {cause}" if cause else "blocked"
    return cause or call.status.value


def _last_output_line(call: Call) -> str:
    if call.status is not Status.FAILED or error_of(call) or call.result is None:
        return ""
    return strip_escapes(call.result.shown[-_LONGEST:]).strip().rpartition("\n")[2].strip()


def _progress(progress: Progress) -> str:
    amounts = [progress.done, progress.total] if progress.total else [progress.done]
    if progress.unit == "bytes":
        return " of ".join(map(size, amounts))
    figures = (f"{amount:,.1f}".removesuffix(".0") for amount in amounts)
    return f"{' of '.join(figures)} {progress.unit}".rstrip()
