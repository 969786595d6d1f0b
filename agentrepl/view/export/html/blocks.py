"""This module writes blocks as HTML, whole or as a preview."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.core.text import clean
from agentrepl.view.export.markdown import is_safe_address
from agentrepl.view.formatters.view import View
from agentrepl.view.rows.page import Page, Section, excerpt
from agentrepl.view.text.blocks import Block, Code, Diff, Markdown, Output, Styled, Text
from agentrepl.view.text.escapes import coloured, last_written, strip_escapes
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.highlight import HighlightedCode, Highlighter
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.markdown.document import TASK_BOX, block_tokens, fence_language
from agentrepl.view.text.markdown.inline import LONGEST_MARKUP, inline_tokens
from agentrepl.view.text.sheet import Look
from agentrepl.view.text.themes import THEMES

if TYPE_CHECKING:
    from markdown_it.token import Token

_COLOUR = re.compile(r"(fg:|bg:)?(#[0-9a-fA-F]{3,6}|ansi[a-z]+|default)")
_ATTRIBUTES = {
    "bold": "font-weight:600",
    "dim": "opacity:.7",
    "italic": "font-style:italic",
    "underline": "text-decoration:underline",
    "strike": "text-decoration:line-through",
}
_DEEPEST = 90  # a little further down, the parser drops text
_DIFF_CELLS = 2000  # the browser does the wrapping
_PREVIEW_CELLS = 240
# Lexing is by far the slowest part, so a page colours this many characters of files, and as many
# of diffs. The rest is plain.
_COLOURED_CHARACTERS = 400_000


class BlockWriter:
    """Writes the blocks of one page, colouring code until the page's budget for that is spent."""

    def __init__(self, styles: "CssClasses") -> None:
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
                return f"<div class=prose>{markdown_html(block.source, self._code)}</div>"

    def preview(self, view: View) -> str:
        """Return the lines that the terminal's preview shows, each to be clipped by the browser."""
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
        """Write a line of a sheet.

        Its number and sign hang in the margin, and its tint fills the row.
        """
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
            colours = HighlightedCode(
                highlighter, lambda a, b: lines[a:b], code.language, code.path
            )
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


def escape(text: str) -> str:
    return html.escape(clean(text), quote=False)


def markdown_html(source: str, code: Callable[[Code], str]) -> str:
    tokens = block_tokens(clean(source))
    if any(token.level > _DEEPEST for token in tokens):
        return f"<div class=text>{escape(source)}</div>"
    pieces: list[str] = []
    for index, token in enumerate(tokens):
        if token.type in ("fence", "code_block"):
            pieces.append(code(Code(token.content, fence_language(token))))
        elif token.type == "inline":
            starts_item = index > 1 and tokens[index - 2].type == "list_item_open"
            if starts_item and (task := TASK_BOX.match(token.content)):
                mark = "○" if task[1] == " " else "✓"
                pieces[-2:-1] = [f"<li class=todo><span class=box>{mark}</span>"]
                token.content = token.content[task.end() :]
            pieces.append(_inline(token.content, is_cell=tokens[index - 1].tag in ("td", "th")))
        else:
            pieces.append("" if token.hidden else _tag(token))
    return "".join(pieces)


def link(address: str, content: str) -> str:
    """Return a link, or "" unless the address is one of the web or of mail."""
    if not is_safe_address(address):
        return ""
    return f'<a href="{html.escape(clean(address))}" rel="noreferrer nofollow">{content}</a>'


def _tag(token: "Token") -> str:
    if token.nesting < 0:
        return f"</{token.tag}>"
    if isinstance(start := token.attrs.get("start"), int):
        return f"<ol start={start}>"
    side = str(token.attrs.get("style", "")).partition(":")[2]
    return f"<{token.tag} class={side}>" if side in ("right", "center") else f"<{token.tag}>"


def _inline(text: str, *, is_cell: bool) -> str:
    if len(text) > LONGEST_MARKUP:
        return escape(text).replace("\n", "<br>")
    return _spans(inline_tokens(text, is_cell=is_cell))


def _spans(tokens: Sequence["Token"]) -> str:
    pieces: list[str] = []
    links: list[tuple[str, int]] = []
    for token in tokens:
        if token.type == "link_open":
            links.append((str(token.attrs["href"]), len(pieces)))
        elif token.type == "link_close":
            address, start = links.pop()
            pieces[start:] = [_reference(address, "".join(pieces[start:]))]
        elif token.type == "image":
            name = escape(token.content or "image")
            pieces.append(name if links else _reference(str(token.attrs["src"]), name))
        elif token.type == "code_inline":
            pieces.append(f"<code>{escape(token.content)}</code>")
        else:
            pieces.append(_tag(token) if token.tag else escape(token.content))
    return "".join(pieces)


def _reference(address: str, content: str) -> str:
    aside = "" if content == escape(address) else f" <span class=aside>({escape(address)})</span>"
    return link(address, content) or content + aside


class _NoColours(Highlighter):
    def lexer(self, language: str, path: str) -> None:
        return None


class CssClasses:
    """Gives each style a CSS class, since the page's policy forbids `style` attributes."""

    def __init__(self) -> None:
        self._by_style: dict[str, str] = {"": ""}
        self._by_rule: dict[str, str] = {"": ""}

    def line(self, line: Line) -> str:
        return "".join([self.span(style, text) for style, text in line if text])

    def span(self, style: str, text: str) -> str:
        name = self._by_style.get(style)
        if name is None:
            name = self._by_rule.setdefault(_declarations(style), f"s{len(self._by_rule)}")
            self._by_style[style] = name
        return f"<span class={name}>{escape(text)}</span>" if name else escape(text)

    def css(self) -> str:
        """Return the style sheet for the classes that have been given out."""
        rules = "".join(f".{name}{{{rule}}}" for rule, name in self._by_rule.items() if name)
        dark = f"@media screen and (prefers-color-scheme:dark){{:root{{{_variables('dark')}}}}}"
        return f":root{{{_variables('light')}}}\n{dark}\n{rules}\n"


def _variable(role: str, side: str | None) -> str:
    return f"--{role.replace('.', '-')}{'-bg' * (side == 'bg:')}"


def _variables(theme: str) -> str:
    return "".join(
        f"{_variable(role, colour[1])}:{colour[2]};"
        for role, style in THEMES[theme].items()
        for colour in map(_COLOUR.fullmatch, style.split())
        if colour
    )


def _words(style: str) -> list[tuple[str, str]]:
    """Return each word of a style with the role that it came from, if any.

    The role `a.b` has the words of `a` too.
    """
    words: list[tuple[str, str]] = []
    for word in style.split():
        if not word.startswith("class:"):
            words.append((word, ""))
            continue
        for name in word.removeprefix("class:").split(","):
            for role in (name.partition(".")[0], name):
                words += [(each, role) for each in THEMES["light"].get(role, "").split()]
    return words


def _declarations(style: str) -> str:
    colours: dict[bool, str] = {}
    attributes: set[str] = set()
    for word, role in _words(style):
        if not (colour := _COLOUR.fullmatch(word)):
            attributes = (attributes | {word}) - {word[2:] if word.startswith("no") else ""}
        elif role:
            colours[colour[1] == "bg:"] = f"var({_variable(role, colour[1])})"
        elif colour[2] == "default":
            colours.pop(colour[1] == "bg:", None)
        else:
            colours[colour[1] == "bg:"] = colour[2] if "#" in word else f"var(--{colour[2]})"
    text, back = colours.get(False, ""), colours.get(True, "")
    if "reverse" in attributes:
        text, back = back or "var(--page)", text or "var(--text)"
    elif "ansi" in back:
        text = "var(--page)"  # the named colours are chosen to stand out from the page alone
    rules = [text and f"color:{text}", back and f"background:{back}"]
    return ";".join(
        filter(None, rules + [_ATTRIBUTES.get(each, "") for each in sorted(attributes)])
    )
