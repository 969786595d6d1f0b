"""Numbers the calls, and turns their views and blocks into lines of plain text."""

import re
from collections.abc import Iterable, Iterator

from attrs import evolve

from agentrepl.core.calls import Hunk, Status
from agentrepl.core.humanize import duration, plural
from agentrepl.ui.plain.prose import ProseReader
from agentrepl.view.formatters.view import Fold, Keep, View
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.headers import short_path
from agentrepl.view.text.blocks import Block, Code, Diff, Markdown, Output, Styled
from agentrepl.view.text.clean import reveal
from agentrepl.view.text.escapes import strip_escapes
from agentrepl.view.text.fragments import Line, plain
from agentrepl.view.text.layout import read_output
from agentrepl.view.transcript.failures import error_of, failure_text
from agentrepl.view.transcript.items import AnswerText, Row
from agentrepl.view.transcript.transcript import Transcript

_COUNT = re.compile(r"[+−-]([\d,]+) ?")
_COUNTED = {"class:added": "{} added", "class:removed": "{} removed"}
_LAST_WORD = re.compile(r"(\w) ?$")  # a count that follows it directly needs a comma

_MAX_CHARACTERS = 200  # of an argument or of a preview's line
_NOTABLE_SECONDS = 1.0
_RULES = " \t-=_*~─━═"  # a line of these alone is left out of a preview


def indented(lines: Iterable[str]) -> list[str]:
    """Indent outside text, so that it cannot pass for a line of ours."""
    return ["  " + line if line else "" for line in lines]


def labelled(label: str, text: str) -> list[str]:
    """Return `label: text`, with the text's later lines indented."""
    first, *others = split(text) or [""]
    return [f"{label}: {first}", *indented(others)]


def split(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def spoken(line: Line) -> str:
    """Return a formatter's own words, such as a summary, with their signs spelled out."""
    return _counted(line).replace(" · ", ", ").replace("…", "...")


def block_lines(block: Block, *, strict: bool = False) -> list[str]:
    """Return a block as lines of plain text.

    `strict` is for what the user approves: markup stays, and what is invisible is spelled out.
    """
    if isinstance(block, Diff):
        lines = [line for hunk in block.change.hunks for line in _hunk_lines(hunk)]
    elif isinstance(block, Styled):
        lines = [_counted(line) for line in block.lines]
    elif strict:
        lines = block.source.rstrip("\n").split("\n")
    elif isinstance(block, Markdown):
        lines = ProseReader().read(block.source)
    elif isinstance(block, Output):
        text, note = read_output(block)
        lines = split(strip_escapes(text)) + split(note)
    elif isinstance(block, Code) and block.first_line is not None:
        lines = [f"{n}: {line}" for n, line in enumerate(split(block.source), block.first_line)]
    else:
        lines = split(block.source)
    return [reveal(line).replace("\n", "\\n") for line in lines] if strict else lines


def _counted(line: Line) -> str:
    """Spell out counts of lines: `+3 −1` becomes `3 added, 1 removed`."""
    words = ""
    for style, text in line:
        if count := _COUNT.fullmatch(text.lstrip()) if style in _COUNTED else None:
            words += " " * text.startswith(" ")
            words = _LAST_WORD.sub(r"\1, ", words) + _COUNTED[style].format(count[1])
        else:
            words += text
    return words


def _hunk_lines(hunk: Hunk) -> Iterator[str]:
    old, new = hunk.old_start, hunk.new_start
    for line in hunk.lines:
        sign, text = line[:1], line[1:]
        if sign == "\\":
            yield "no newline at the end of the file"
            continue
        word = {"-": "removed", "+": "added"}.get(sign, "same")
        number = old if sign == "-" else new
        yield f"{word}: {text}" if number is None else f"{word} {number}: {text}"
        old = old if old is None or sign == "+" else old + 1
        new = new if new is None or sign == "-" else new + 1


class RowDescriber:
    """Numbers calls as they are first met, and describes each in a line, briefly or in full."""

    def __init__(self, transcript: Transcript, appearance: Appearance) -> None:
        self.numbered: list[Row] = []
        self._numbers: dict[Row, int] = {}
        self._transcript = transcript
        self._appearance = appearance

    def number(self, row: Row) -> int:
        if row not in self._numbers:
            self.numbered.append(row)
            self._numbers[row] = len(self.numbered)
        return self._numbers[row]

    def name(self, row: Row) -> str:
        owner = f" (subagent of call {self.number(row.parent)})" if row.parent else ""
        return f"call {self.number(row)}{owner}"

    def headline(self, row: Row) -> str:
        call, view = row.call, self._appearance.registry.view(row.call)
        seconds = call.duration_seconds or 0
        status = "waiting for you" if call.status is Status.CONFIRMING else call.outcome
        error = error_of(call).removeprefix(status).lstrip(": ")
        notes = [
            f"{plain(view.title)} {self._argument(view)}".rstrip(),
            f"{status}: {error}" if error else status,
            spoken(view.summary),
            duration(seconds) if seconds >= _NOTABLE_SECONDS else "",
        ]
        return f"{self.name(row)}: {', '.join(filter(None, notes))}"

    def folded(self, row: Row, *, was_confirmed: bool) -> list[str]:
        """Return the headline, and as much of the body as the tool's fold setting shows."""
        call, registry = row.call, self._appearance.registry
        fold, view = registry.fold(call.name), registry.view(call)
        if fold is Fold.FULL or call.is_users_own:
            beneath = [line for block in view.body for line in block_lines(block)]
        elif was_confirmed and all(isinstance(block, Diff) for block in view.body):
            beneath = []  # the question has just read it out
        elif fold is Fold.PREVIEW and view.preview_lines:
            beneath = self._preview(row, view, view.preview_lines)
        else:
            # A command's error is in its output.
            is_unexplained = call.status is Status.FAILED and not error_of(call)
            beneath = self._preview(row, view, 1) if is_unexplained else []
        caption = [view.caption] if view.caption and fold is not Fold.LINE else []
        return [self.headline(row), *indented([*caption, *beneath])]

    def status(self) -> list[str]:
        """Return where things stand, with the number of the call that each entry is about."""
        from agentrepl.view.rows.status_report import status_report  # not for the first line

        lines = []
        for line in status_report(self._transcript, self._appearance.registry.canonical):
            number = f", call {self.number(line.row)}" if line.row and line.depth == 1 else ""
            lines.append("  " * line.depth + spoken(line.words).replace("  ", ", ") + number)
        return lines

    def in_full(self, row: Row) -> list[str]:
        """Return all that is known of a call, for `/show`."""
        view = self._appearance.registry.view(row.call)
        argument = plain(view.argument)
        lines = (
            split(argument) if "\n" in argument.strip() or len(argument) > _MAX_CHARACTERS else []
        )
        if (told := failure_text(row.call)) != error_of(row.call):  # the headline has that
            lines += split(told)
        for child in row.children:
            if isinstance(child, Row):
                lines.append(self.headline(child))
            elif isinstance(child, AnswerText) and child is not row.children[-1]:  # not the report
                lines += labelled("subagent", child.text)
        lines += [line for block in view.body for line in block_lines(block)]
        lines += split(spoken(view.details))
        return [self.headline(row), *indented(lines), f"end of call {self.number(row)}"]

    def _argument(self, view: View) -> str:
        workspace = self._transcript.workspace
        words = (
            short_path(text, workspace) if "class:path" in style else text
            for style, text in view.argument
        )
        first, *others = "".join(words).strip().split("\n")
        return _clipped(first) + (f" and {plural(len(others), 'more line')}" if others else "")

    def _preview(self, row: Row, view: View, count: int) -> list[str]:
        lines = [
            line
            for block in (view.body if view.preview is None else view.preview)
            for line in block_lines(
                evolve(block, file=None) if isinstance(block, Output) else block
            )
        ]
        total = max(view.total_lines or 0, len(lines))
        if lines and total > count + 1:  # else the note would take the room of what it hides
            count = min(count, len(lines))
            before = {Keep.HEAD: count, Keep.TAIL: 0, Keep.ENDS: count * 2 // 5}[view.keep]
            hidden = plural(total - count, "more line" if before else "earlier line")
            note = f"{hidden}: /show {self.number(row)}"
            lines = [*lines[:before], note, *lines[len(lines) - (count - before) :]]
        return [_clipped(line) for line in lines if line.strip(_RULES)]


def _clipped(line: str) -> str:
    if len(line) <= _MAX_CHARACTERS + 30:
        return line
    return f"{line[:_MAX_CHARACTERS]} ({plural(len(line) - _MAX_CHARACTERS, 'more character')})"
