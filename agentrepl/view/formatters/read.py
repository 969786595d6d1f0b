"""These formatters show the reading of a file (text, an image or a PDF) and of a skill."""

import re

from agentrepl.core.calls import Call, Facts
from agentrepl.core.humanize import line_count, plural, size
from agentrepl.core.regex import lazy_regex
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.parts import Arguments
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import Block, Code, Text

_NUMBER = lazy_regex(r"^ *(\d{1,12})(?:→|\t)", re.MULTILINE)
# What other agents append to a file's text, for their model.
_FOOTER = lazy_regex(
    r"\n*<system-reminder>(?s:.*)</system-reminder>\s*\Z|\n\n\[.*offset=\d+ to continue\.?\]\Z"
)
_FOOTER_CHARACTERS = 1_000


def format_read(call: Call) -> View:
    arguments = Arguments.of(call)
    path = arguments.required("file_path", "path", "absolute_path")
    first_line = call.facts.first_line or arguments.number("offset")
    body: list[Block] = []
    if not parts.succeeded(call) or call.facts.unreported:
        summary = parts.joined("" if call.result else _requested(arguments))
    elif call.facts.media_type:
        summary = parts.joined(*_media(call.facts, arguments.scalar("pages")))
        body = [Text(parts.result_text(call))] if parts.result_text(call) else []
    else:
        code = _code(call, path, first_line or 1)
        is_repeat = bool(call.result and call.result.refers_to)
        summary = parts.joined(_extent(call.facts, code), "unchanged" * is_repeat)
        body = [code] if code.source else []
        first_line = code.first_line
    return View(
        parts.title("Read File"),
        parts.styled("class:path", path),
        summary,
        body,
        subject=path,
        location=parts.path_location(path, first_line),
    )


def _requested(arguments: Arguments) -> str:
    first, limit = arguments.number("offset"), arguments.number("limit")
    if pages := arguments.scalar("pages"):
        return _pages(pages)
    if limit and limit > 0:
        return _lines(first or 1, (first or 1) + limit - 1)
    return f"from line {first}" if first else ""


def _lines(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first}-{last}"


def _pages(pages: str) -> str:
    return f"page {pages}" if pages.isdecimal() else f"pages {pages}"


def _media(facts: Facts, pages: str) -> list[str]:
    family, _, kind = (facts.media_type or "").partition("/")
    words = [kind.upper() if family == "image" or kind == "pdf" else "binary"]
    if kind == "x-ipynb+json":
        words = ["notebook", plural(facts.count or 0, "cell")]
    if facts.pixels:
        words.append("{}x{}".format(*facts.pixels))
    if pages:
        words.append(_pages(pages) + (f" of {facts.page_count}" if facts.page_count else ""))
    elif facts.page_count is not None:
        words.append(plural(facts.page_count, "page"))
    if facts.size_bytes is not None:
        words.append(size(facts.size_bytes))
    return words


def _code(call: Call, path: str, first_line: int) -> Code:
    text = parts.result_text(call)
    if call.result and call.result.output is not None:
        return Code(text, path=path, first_line=first_line)
    # Gemini CLI numbers no lines, so there a leading number is the file's own.
    numbered = None if call.name == "read_file" else _NUMBER.match(text)
    if len(text) > parts.MAX_PARSED_CHARACTERS:
        return Code(text, path=path, first_line=None if numbered else first_line)
    if footer := _FOOTER.search(text, max(0, len(text) - _FOOTER_CHARACTERS)):
        text = text[: footer.start()]
    if numbered:
        return Code(_NUMBER.sub("", text), path=path, first_line=int(numbered[1]))
    return Code(text, path=path, first_line=first_line)


def _extent(facts: Facts, code: Code) -> str:
    first, total = code.first_line or 1, facts.total_lines
    last = facts.last_line or first + line_count(code.source) - 1
    if last < first:
        return "no lines" if total or first > 1 else "empty"
    if first == 1 and (last == total or (total is None and facts.last_line is None)):
        return plural(last, "line")
    return _lines(first, last) + ("" if total is None else f" of {total:,}")


def format_skill(call: Call) -> View:
    name, text = Arguments.of(call).required("name", "skill", "command"), parts.result_text(call)
    return View(
        parts.title("Skill"),
        parts.styled("", parts.clipped(name, 120)),
        parts.joined(plural(line_count(text), "line") if text else ""),
        [parts.prose(text)] if text else (),
    )
