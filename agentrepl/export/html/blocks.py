"""Blocks as HTML, whole or as a preview."""

from collections.abc import Iterable

from attrs import evolve

from agentrepl.drawing.page import Page, Section
from agentrepl.drawing.previews import excerpt
from agentrepl.export.html.prose import link, prose
from agentrepl.export.html.styles import Styles, escape
from agentrepl.formatters.view import View
from agentrepl.render.blocks import Block, Code, Diff, Markdown, Output, Styled, Text
from agentrepl.render.escapes import coloured, last_written, strip_escapes
from agentrepl.render.fragments import Line
from agentrepl.render.frame import Look
from agentrepl.render.highlight import Highlighted, Highlighter
from agentrepl.render.layout import lay_out

_DIFF_CELLS = 2000  # the browser does the wrapping
_PREVIEW_CELLS = 240
# Lexing is by far the slowest part, so a page colours this many characters of files, and as many
# of diffs. The rest is plain.
_COLOURED_CHARACTERS = 400_000


class _NoColours(Highlighter):
    def lexer(self, language: str, path: str) -> None:
        return None


class Blocks:
    def __init__(self, styles: Styles) -> None:
        self._styles = styles
        self._look, self._plain_look = Look(), Look(highlighter=_NoColours())
        self._coloured = {"file": 0, "diff": 0, "snippet": 0}

    def whole(self, block: Block) -> str:
        match block:
            case Text():
                return f"<div class=text>{self._styles.span(block.style, block.source)}</div>"
            case Styled():
                return _pre("text", "\n".join(map(self._linked, block.lines)))
            case Code():
                return self._code(block)
            case Output():
                return _pre("output", self._output(block.text))
            case Diff():
                sheet = lay_out(block, _DIFF_CELLS, self._look_for(block))
                lines = (line for part in range(len(sheet)) for line in sheet.lines(part))
                return f"<div class=diff>{self._rows(lines)}</div>"
            case Markdown():
                return f"<div class=prose>{prose(block.source, self._code)}</div>"

    def preview(self, view: View) -> str:
        """The lines that the terminal shows, each clipped by the browser."""
        sections = [
            Section(
                lay_out(block, _PREVIEW_CELLS, self._look_for(block, is_whole=False), wrap=False)
            )
            for block in (view.body if view.preview is None else view.preview)
        ]
        if not view.preview_lines or not any(len(section.sheet) for section in sections):
            return ""
        page, glyphs = Page(sections), self._look.glyphs
        lines = excerpt(
            page, view.preview_lines, view.keep, _PREVIEW_CELLS, glyphs, view.total_lines
        )
        return f"<span class=preview>{self._rows(lines.rows)}</span>"

    def _look_for(self, block: Block, *, is_whole: bool = True) -> Look:
        kind = "snippet"
        if isinstance(block, Diff):
            kind = "diff"
        elif isinstance(block, Code) and block.path:
            kind = "file"
        size = len(block.source)
        if self._coloured[kind] + size > _COLOURED_CHARACTERS:
            return self._plain_look
        self._coloured[kind] += size * is_whole
        return self._look

    def _rows(self, lines: Iterable[Line]) -> str:
        return "".join(map(self._row, lines))

    def _row(self, line: Line) -> str:
        """A line of a sheet. Its number and sign hang in the margin, and its tint fills the row."""
        number = ""
        if line and line[0][0] == "class:gutter":
            number, line = f"<span class=number>{escape(line[0][1])}</span>", line[1:]
        tint = next((t for t in ("added", "removed") if line and f"diff.{t}" in line[0][0]), "")
        if tint:
            line = [*line[:-1], (line[-1][0], line[-1][1].rstrip(" "))]
            line = [(_without(style, f"class:diff.{tint}"), text) for style, text in line]
        text = self._styles.line(line)
        return f'<span class=line>{number}<span class="{tint}">{text}</span></span>'

    def _linked(self, line: Line) -> str:
        spans = ((style, text, self._styles.span(style, text)) for style, text in line)
        return "".join(
            link(text, span) or span if "class:link" in style else span
            for style, text, span in spans
        )

    def _code(self, code: Code) -> str:
        code = evolve(code, source=code.source.replace("\r\n", "\n").removesuffix("\n"))
        highlighter = self._look_for(code).highlighter
        if highlighter.lexer(code.language, code.path):
            lines = code.source.split("\n")
            colours = Highlighted(highlighter, lambda a, b: lines[a:b], code.language, code.path)
            text = "\n".join(self._styles.line(colours.line(*each)) for each in enumerate(lines))
        else:
            text = escape(code.source)
        numbers = ""
        if (first := code.first_line) is not None:
            every = range(first, first + code.source.count("\n") + 1)
            numbers = _pre("number", "\n".join(map(str, every)))
        return f"<div class=code>{numbers}{_pre('source', text)}</div>"

    def _output(self, text: str) -> str:
        if "\x1b" not in text:
            return escape(strip_escapes(text).removesuffix("\n"))
        lines = text.removesuffix("\n").split("\n")
        text = "\n".join(line[slice(*last_written(line, 0, len(line)))] for line in lines)
        return self._styles.line(coloured(text, 0, len(text)))


def _pre(name: str, content: str) -> str:
    return f"<pre class={name}>\n{content}</pre>"  # a parser drops the first newline


def _without(style: str, word: str) -> str:
    return " ".join(each for each in style.split() if each != word)
