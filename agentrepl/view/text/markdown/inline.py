"""This module turns the markup within a paragraph into raw fragments."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from agentrepl.core.regex import lazy_regex
from agentrepl.view.text.fragments import Fragment, Line, plain

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

LONGEST_MARKUP = 8000  # characters; a longer line is shown as it is written

_MARKUP = lazy_regex(r"[*`\\]|~~|\]\(|<[^ <>]+(?: /)?>|&#?\w+;|_(?<![^\W_]_)")
_SPAN_EDGE = lazy_regex(r"\\.|(?<!`)(`++).*?(?<!`)\1(?!`)|(?P<code>`++)|(?P<stars>\*++)", re.DOTALL)
_OPEN_ADDRESS = lazy_regex(r"(?<![\w\]\\])\[[^\[\]\n]+\]\([^\s()`]*\Z")
_BREAK = lazy_regex(r"<br ?/?> *", re.IGNORECASE)
_STYLES = {"strong": "class:strong", "em": "class:emphasis", "s": "class:strike", "a": "class:link"}


def _cell_break(state: "StateInline", silent: bool) -> bool:
    """Read `<br>` in a table, whose cells have no other way to break a line."""
    tag = _BREAK.match(state.src, state.pos, state.posMax) if state.env.get("is_cell") else None
    if tag:
        if not silent:
            state.push("hardbreak", "br", 0)
        state.pos = tag.end()
    return tag is not None


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from agentrepl.view.text.markdown import literals

    class Parser(MarkdownIt):
        """Leaves a link's address as it was written, since it is only ever shown."""

        def normalizeLink(self, url: str) -> str:
            return url

        def validateLink(self, url: str) -> bool:
            return True

    # With references and underlined headings, a later line would change those before it.
    made = Parser("js-default").disable(["reference", "lheading"])
    made.inline.ruler.before("emphasis", "dunder", literals.keep_dunder)
    made.inline.ruler.before("emphasis", "stars", literals.read_stars)
    made.inline.ruler.before("escape", "backslash", literals.keep_backslash)
    made.inline.ruler.before("autolink", "cell_break", _cell_break)
    return made


def inline_tokens(text: str, *, is_cell: bool = False) -> list["Token"]:
    return parser().inline.parse(text, parser(), {"is_cell": is_cell}, [])


@lru_cache(maxsize=512)
def inline_lines(text: str, *, is_cell: bool = False) -> Sequence[Line]:
    """Return a styled line for each of the text's lines.

    There are fewer if code or a link's address runs over a line's end.
    """
    if len(text) > LONGEST_MARKUP or not _MARKUP.search(text):
        return [[("", line)] for line in text.split("\n")]
    lines: list[list[Fragment]] = [[]]
    styles: list[str] = []
    address = ""
    for token in inline_tokens(text, is_cell=is_cell):
        line, style = lines[-1], " ".join(styles)
        if token.nesting > 0:
            styles.append(_STYLES[token.tag])
            address = str(token.attrs.get("href", address))
        elif token.nesting < 0:
            styles.pop()
            if token.tag == "a" and not plain(line).endswith(address.removeprefix("mailto:")):
                line.append(("class:muted", f" ({address})"))
        elif token.tag == "br":
            lines.append([])
        elif token.type == "image":
            line.append((f"{style} class:link".lstrip(), token.content or "image"))
            line.append(("class:muted", f" ({token.attrs['src']})"))
        elif token.type == "code_inline":
            line.append((f"{style} class:code.inline".lstrip(), token.content))
        elif token.content:
            line.append((style, token.content))
    return lines


def inline(text: str) -> Line:
    """Return one line of markdown as fragments."""
    return inline_lines(text)[0]


def close_open_markup(text: str) -> str:
    """Close the open code, bold and links of text that is still arriving, so no marker shows."""
    bold = ""
    for edge in _SPAN_EDGE.finditer(text):
        before, after = text[edge.start() - 1 : edge.start()], text[edge.end() : edge.end() + 1]
        if ticks := edge["code"]:
            code = text[edge.end() :].rstrip("`")
            text = text[: edge.start()] + (f"{ticks}{code}{ticks}" if code.strip() else "")
            break
        stars = edge["stars"] or ""
        if stars and not after and (len(stars) < len(bold) or not before.strip()):
            text = text[: edge.start()]  # half of a marker, or one with nothing in it yet
        elif after.isdigit() and before.isascii() and (before.isalnum() or before == ")"):
            continue  # a power, as in x**2
        elif len(stars) > 1 and bold:
            bold = "" if before.strip() else bold
        elif len(stars) > 1 and after.strip() and not before.isalnum():
            bold = stars
    text += ")" if _OPEN_ADDRESS.search(text) else ""
    words = text.rstrip()
    return f"{words}{bold}{text[len(words) :]}".rstrip(" ")
