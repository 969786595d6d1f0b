"""This format writes items as markdown, folded content included."""

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from agentrepl.core.events import Level
from agentrepl.core.text import clean, fence_for
from agentrepl.view.export.document import ExportDocument
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.blocks import Block, Code, Diff, Markdown, Text, patch_text
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.layout import full_text
from agentrepl.view.text.markdown.inline import parser
from agentrepl.view.transcript.failures import cause_of
from agentrepl.view.transcript.items import AnswerText, Item, Notice, Prompt, Row, Thought

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_SAFE_ADDRESS = re.compile(r"(?i)https?://|mailto:")
_MARKUP = re.compile(
    r"[\\`*~\[\]<&|]|(?<![^\W_])_|_(?![^\W_])|#$|^[#>=]|^[+-](?!\d)|(?<=\d)[.)](?=\s|$)"
)
# What is already escaped, code and autolinks are matched so as to be passed over.
_ACTIVE = re.compile(
    r"\\.|(?<!`)(`++)(?s:.{1,2000}?)(?<!`)\1(?!`)|<https?://[^\s<>`]*+>"
    r"|(?P<active><(?=[A-Za-z/!?])|!(?=\[)|(?<=\]):|(?<=\])\((?=\s*+<?(?!https?:|mailto:)[\w+.-]+:\D))"
)
_END = "end"


def write(document: ExportDocument) -> str:
    title = f"# {escape_inline(document.title)}\n\n" if document.title else ""
    return title + as_markdown(document.items, document.registry)


def as_markdown(items: Iterable[Item], registry: Registry) -> str:
    return "\n\n".join(_item(item, registry) for item in items) + "\n"


def _item(item: Item, registry: Registry) -> str:
    if isinstance(item, Row):
        return _row(item, registry)
    if isinstance(item, Prompt):
        attached = "".join(f"\n\n*Attached:* {escape_inline(label)}" for label in item.attached)
        heading = f"**User**{' (not sent)' * item.is_withdrawn}"
        return f"{heading}\n\n{as_quotation(literal(item.text))}{attached}"
    if isinstance(item, Thought):
        return f"*Thinking*\n\n{as_quotation(sanitize(item.text))}"
    if isinstance(item, Notice):
        label = "Notice" if item.level is Level.INFO else item.level.value.capitalize()
        detail = f"\n\n{as_quotation(sanitize(item.detail))}" if item.detail else ""
        return f"*{label}:* {escape_inline(item.line)}{detail}"
    assert isinstance(item, AnswerText)
    return sanitize(item.text)


def _row(row: Row, registry: Registry) -> str:
    call, view = row.call, registry.view(row.call)
    argument = plain(view.argument)
    is_long = "\n" in argument
    outcome = ", ".join(filter(None, [call.outcome, escape_inline(plain(view.summary))]))
    span = f" {code_span(argument)}" if argument and not is_long else ""
    pieces = [f"**{escape_inline(plain(view.title)) or 'Call'}**{span} ({outcome})"]
    pieces += [fenced(clean(text)) for text in (argument * is_long, cause_of(call)) if text]
    pieces += [_block(block) for block in view.body]
    pieces.append(escape_inline(plain(view.details)))
    if row.children:
        pieces += ["*Subagent*", as_quotation(as_markdown(row.children, registry))]
    return "\n\n".join(filter(None, pieces))


def _block(block: Block) -> str:
    if isinstance(block, Markdown):
        return as_quotation(sanitize(block.source))
    if isinstance(block, Text):
        return literal(block.source)
    if isinstance(block, Diff):
        return fenced(clean(patch_text(block.change)), "diff")
    if isinstance(block, Code):
        suffix = block.path.rpartition("/")[2].partition(".")[2].rpartition(".")[2]
        return fenced(clean(block.source), block.language or suffix)
    return fenced(clean(full_text(block)))


def is_safe_address(address: str) -> bool:
    return _SAFE_ADDRESS.match(address) is not None


def quoted(text: str, mark: str = ">") -> str:
    return "\n".join(f"{mark} {line}" if line else mark for line in text.strip("\n").split("\n"))


def as_quotation(markdown: str) -> str:
    """Nest markdown in a quotation.

    Where there is a tab, a mark of four columns keeps the tab stops, and so what the tab means.
    """
    return quoted(markdown, "  >" if "\t" in markdown else ">")


def fenced(text: str, language: str = "") -> str:
    """Put text in a fence that is longer than any inside it, so the text cannot close it."""
    fence = fence_for(text)
    return "\n".join([fence + re.sub(r"[^\w+#-]", "", language), text.removesuffix("\n"), fence])


def code_span(line: str) -> str:
    line = clean(line)
    ticks = "`" * (_longest_ticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def escape_inline(text: str) -> str:
    """Return text on one line, escaped so that nothing in it is taken for markup."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(clean(text).split()))


def literal(text: str) -> str:
    """Return plain text as markdown that reads the same: in a fence, where spacing matters."""
    text = clean(text).strip("\n")
    if re.search(r"(?m)^[ \t]+\S|```|\t", text):
        return fenced(text)
    paragraphs = (each.split("\n") for each in re.split(r"\n\s*\n", text.strip()))
    return "\n\n".join("  \n".join(map(escape_inline, lines)) for lines in paragraphs)


def sanitize(source: str) -> str:
    """Defuse raw HTML, images, definitions and odd links in markdown, and close its fence.

    The result is parsed to make sure. What cannot be made so is shown as its source.
    """
    source = clean(source).strip()
    if not re.search(r"[<\[]|```|~~~", source):
        return source
    lines, done = source.split("\n"), 0
    pieces: list[str] = []
    closing = ""
    for token in parser().parse(source):
        if token.map and token.type in ("fence", "code_block"):
            start, stop = token.map
            pieces += [*_defused(lines[done:start]), *lines[start:stop]]
            done, closing = stop, token.markup
    text = "\n".join([*pieces, *_defused(lines[done:])])
    return next(filter(_is_sanitized, [text, f"{text}\n{closing}"]), fenced(source, "md"))


def _defused(lines: list[str]) -> list[str]:
    paragraphs = "\n".join(lines).split("\n\n")
    defused = (
        _ACTIVE.sub(lambda found: "\\" * bool(found["active"]) + found[0], paragraph)
        for paragraph in paragraphs
    )
    return ["\n\n".join(defused)] if lines else []


def _is_sanitized(markdown: str) -> bool:
    found: dict[str, Any] = {}
    tokens = _permissive_parser().parse(f"{markdown}\n\n{_END}", found)
    if found.get("references") or [token.content for token in tokens[-2:]] != [_END, ""]:
        return False
    return not any(
        token.type in ("html_block", "html_inline", "image")
        or _has_other_scheme(str(token.attrs.get("href", "")))
        for block in tokens
        for token in (block, *(block.children or ()))
    )


def _has_other_scheme(address: str) -> bool:
    """Return whether an address is neither web, mail nor a path.

    A path is harmless, with its line number too.
    """
    return not is_safe_address(address) and not re.fullmatch(r"[^:]*(:[\d:-]+)?|/.*", address)


@cache
def _permissive_parser() -> "MarkdownIt":
    """Return a parser that accepts all that the page which shows the export might."""
    return type(parser())("js-default", {"html": True})


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
