"""The lower part of the dialog: its notes, and its choices or the text being typed."""

from collections.abc import Iterator, Mapping, Sequence

from prompt_toolkit.document import Document

from agentrepl.calls import Status
from agentrepl.questions.question import Field, Note, Question, Tone
from agentrepl.render.cells import clip, cut, line_width, pad
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Fragment, Line
from agentrepl.render.glyphs import Glyphs
from agentrepl.render.wrap import wrap
from agentrepl.ui.dialog.guard import Guard
from agentrepl.ui.input.editing import draw_document

_GAP = ("", "   ")
_MAX_CHARACTERS = 2000
_STYLES = {Tone.FINE: "class:success", Tone.WARNING: "class:warning", Tone.DANGER: "class:error"}


def note_lines(notes: Sequence[Note], cells: int, glyphs: Glyphs) -> list[Line]:
    return [line for lines in lines_by_note(notes, cells, glyphs) for line in lines]


def lines_by_note(notes: Sequence[Note], cells: int, glyphs: Glyphs) -> Iterator[Sequence[Line]]:
    """The parts of a command stand in a column, beside their verdicts."""
    subjects = [_safe("", " ".join(note.subject.split())) for note in notes]
    column = min(max(map(line_width, subjects), default=0), cells * 2 // 5)
    for note, subject in zip(notes, subjects, strict=True):
        if note.tone is Tone.PLAIN:
            yield wrap(_safe("class:muted", note.text), cells)
            continue
        is_fine = note.tone is Tone.FINE
        mark = glyphs.statuses[Status.SUCCEEDED] if is_fine else "!"
        lead = [(_STYLES[note.tone], mark + " ")]
        if note.subject:
            lead += pad(clip(subject, column, glyphs.ellipsis), column + 2)
        words = _safe("class:muted" if is_fine else _STYLES[note.tone], note.text)
        first, *rest = wrap(words, max(1, cells - line_width(lead)))
        yield [[*lead, *first], *([("", " " * line_width(lead)), *line] for line in rest)]


def reminder_line(warnings: Sequence[Note], cells: int, glyphs: Glyphs) -> Line:
    """One line that stands for them all: the first, and a count of the others."""
    first, *others = warnings
    count = [("class:warning", f"  +{len(others)}")] if others else []
    words = _safe(_STYLES[first.tone], f"! {first.text}")
    return [*clip(words, max(1, cells - line_width(count)), glyphs.ellipsis), *count]


def choice_lines(
    question: Question,
    others: Mapping[str, str],
    guard: Guard,
    cells: int,
    most: int,
    glyphs: Glyphs,
) -> list[Line]:
    """With all their words if those fit in `most` lines, else with the first word of each."""
    choices = question.choices
    if digits := question.numbers:  # they share one place
        span = "-".join(dict.fromkeys((digits[0], digits[-1])))
        span = guard.pending if guard.pending and guard.pending in digits else span
        choices = {span: "choose"} | {key: choices[key] for key in choices if key not in digits}
    for is_brief in (False, True):
        lines: list[list[Fragment]] = [[]]
        for key, words in {**choices, **others}.items():
            if is_brief:
                words = words.partition(" ")[0].rstrip(":")
            choice = _choice(key, words, guard, is_aside=key in others)
            gap = [("", "  ") if is_brief else _GAP] if lines[-1] else []
            if line_width([*lines[-1], *gap, *choice]) > cells and lines[-1]:
                lines.append([])
                gap = []
            lines[-1] += gap + choice
        if len(lines) <= most:
            break
    return [clip(line, cells, glyphs.ellipsis) for line in lines[:most]]


def entry_lines(
    entry: Field, document: Document, cells: int, most: int, glyphs: Glyphs
) -> list[Line]:
    label = (
        _safe("class:error", entry.problem) if entry.problem else [("class:strong", entry.label)]
    )
    above = wrap(label, cells)[: max(1, most // 3)]
    text = draw_document(document, max(1, cells - 3), max(1, most - len(above) - 1))
    lines: list[Line] = []
    for y, line in enumerate(text.lines):
        line = clean_line(line, strict=True)
        if text.cursor and text.cursor.y == y:
            x, line = text.cursor.x, pad(line, text.cursor.x + 1)
            under = [(f"{style} reverse", part) for style, part in cut(line, x, x + 1)]
            line = [*cut(line, 0, x), *under, *cut(line, x + 1, cells)]
        lines.append([("class:accent", "  " if y else glyphs.prompt + " "), *line])
    keys = [("class:key", "Enter"), ("", f" {entry.accepts}"), _GAP]
    keys += [("class:key", "Esc"), ("class:muted", " back")]
    return [clip(line, cells, glyphs.ellipsis) for line in (*above, *lines, keys)]


def _choice(key: str, words: str, guard: Guard, *, is_aside: bool) -> list[Fragment]:
    key_style, style = "class:key", "class:muted" if is_aside else ""
    if guard.is_deaf:
        key_style = style = "class:muted"
    if key == guard.pending:
        key_style = style = "class:mode"
    return [(key_style, key), *_safe(style, f" {words}" if words else "")]


def _safe(style: str, text: str) -> list[Fragment]:
    return clean_line([(style, text[:_MAX_CHARACTERS])], strict=True)
