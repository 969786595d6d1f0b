"""Markdown as HTML. Every tag is ours: raw HTML stays text, and an image becomes a link."""

import html
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agentrepl.export.html.styles import escape
from agentrepl.export.markup import is_safe_address
from agentrepl.render.blocks import Code
from agentrepl.render.clean import clean
from agentrepl.render.markdown.parsing import (
    LONGEST_MARKUP,
    TASK_BOX,
    block_tokens,
    fence_language,
    parser,
)

if TYPE_CHECKING:
    from markdown_it.token import Token

_DEEPEST = 90  # a little further down, the parser drops text


def prose(source: str, code: Callable[[Code], str]) -> str:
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
            pieces.append(_inline(token.content))
        else:
            pieces.append("" if token.hidden else _tag(token))
    return "".join(pieces)


def link(address: str, content: str) -> str:
    """Nothing, unless the address is one of the web or of mail."""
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


def _inline(text: str) -> str:
    if len(text) > LONGEST_MARKUP:
        return escape(text).replace("\n", "<br>")
    return _spans(parser().inline.parse(text, parser(), {}, []))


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
