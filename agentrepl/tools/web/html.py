"""Converts HTML to markdown, without what a reader would skip. `text` runs it as a process.

A page is parsed by the rules of HTML5, as a browser does, and a simplified copy of the tree goes
to markdownify. Those rules let a small page grow into millions of elements, and nothing stops a
thread that is in the parser, so this runs where it can be killed.
"""

import gc
import os
import re
import signal
import sys
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from justhtml import JustHTML
from markdownify import MarkdownConverter

_MAX_DEPTH = 60  # deeper elements give their text alone
_MAX_SPAN = 20
_MAX_MARGIN_NODES = 50  # that are looked at, to tell a margin from code
_SKIPPED_TAGS = frozenset(
    ("script", "style", "noscript", "template", "nav", "svg", "iframe", "select", "title")
)
_SKIPPED_ROLES = ("navigation", "search", "banner", "contentinfo")
_LINE_TAGS = frozenset(("div", "p", "li", "tr"))
_LINE_NUMBERS = re.compile(
    r"(?:^|[\s_-])(?:line-?nos?|linenodiv|line-?num(?:ber)?s?|gutter|blob-num|lnt?|ln-numbers)"
    r"(?:\s|$)"
)
_CODE_CELL = re.compile(r"\b(?:blob-code|code-line|line-content|hljs-ln-code)\b")
_REFRESH = re.compile(r"""[\d.\s]*+[;,]\s*+(?:url\s*+=\s*+)?["']?([^"']+)""", re.IGNORECASE)
_LEAST_TEXT_CHARS = 200

Node = Any  # an element or a text of justhtml's, which have no common base


def to_markdown(html: str, url: str) -> str:
    """Convert a page to markdown, with a note if a browser would show something else."""
    root = JustHTML(html, sanitize=False).root
    if base := root.query_one("base[href]"):
        url = _absolute(url, _attribute(base, "href")) or url
    soup = BeautifulSoup("", "html.parser")
    _copy(root, soup, url, 0)
    soup.endData()
    converter = _Converter(
        heading_style="atx", bullets="-", escape_underscores=False, table_infer_header=True
    )
    text = converter.convert_soup(soup).strip()
    is_bare = len(text) < _LEAST_TEXT_CHARS and not soup.find(["pre", "table"])
    note = _note(root, url, is_bare=is_bare)
    title = root.query_one("head > title")
    if title and not re.search("^# ", text, re.MULTILINE) and (words := _text(title).split()):
        text = f"# {' '.join(words)}\n\n{text}"
    return f"{text.rstrip()}\n\n{note}".strip()


class _Converter(MarkdownConverter):
    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return _marked("^", text)

    def convert_sub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return _marked("_", text)

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Take the item's number from `_copy`. markdownify counts the earlier items for each."""
        bullet = f"{el['value']}. " if el.has_attr("value") else "- "
        lines = re.sub(r"\n(?=.)", "\n" + " " * len(bullet), text.strip())
        return f"{bullet}{lines}\n" if lines else "\n"

    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        code = text.lstrip("\n").rstrip()
        return f"\n\n{fence}\n{code}\n{fence}\n\n" if code else ""


def _marked(sign: str, text: str) -> str:
    text = text.strip()
    if not text or text.startswith("["):  # a footnote's mark is plain enough
        return text
    return sign + (text if re.fullmatch(r"[-+−]?\w+", text) else f"({text})")


def _copy(parent: Node, soup: BeautifulSoup, url: str, depth: int) -> None:
    """Add to the soup what a reader would want of an element's children."""
    start = _attribute(parent, "start")
    number = int(start) if start.isdecimal() and len(start) < 10 else 1
    for node in parent.children or ():
        if node.name == "#text":
            soup.handle_data(node.data)
        elif _is_skipped(node):
            continue
        elif node.name == "pre" or (node.name == "table" and _is_listing(node)):
            soup.handle_starttag("pre", None, None, {})
            soup.handle_data(_code(node))
            soup.handle_endtag("pre")
        elif depth >= _MAX_DEPTH:
            soup.handle_data(_code(node))
        else:
            attributes = _kept_attributes(node, url)
            if (parent.name, node.name) == ("ol", "li"):
                attributes["value"], number = str(number), number + 1
            # A table that lays out code or other tables cannot be one in markdown.
            is_layout = node.name in ("table", "tbody", "tr", "td", "th") and _is_in_layout(node)
            name = "div" if is_layout else node.name
            soup.handle_starttag(name, None, None, attributes)
            _copy(node, soup, url, depth + 1)
            soup.handle_endtag(name)


def _is_in_layout(node: Node) -> bool:
    while node.name != "table" and node.parent:
        node = node.parent
    return _holds_blocks(node)


@cache
def _holds_blocks(table: Node) -> bool:
    return any(node.name in ("pre", "table") for node in _within(table))


def _kept_attributes(node: Node, url: str) -> dict[str, str]:
    kept = {name: value for name in ("alt", "title") if (value := _attribute(node, name))}
    for name in ("href", "src"):
        if link := _attribute(node, name):
            kept[name] = _absolute(url, link)
    if (span := _attribute(node, "colspan")[:4]).isdecimal():
        kept["colspan"] = str(min(int(span), _MAX_SPAN))
    return kept


def _attribute(node: Node, name: str) -> str:
    return (getattr(node, "attrs", None) or {}).get(name) or ""


def _is_skipped(node: Node) -> bool:
    return (
        node.name[0] in "#!"
        or node.name in _SKIPPED_TAGS
        or _attribute(node, "role") in _SKIPPED_ROLES
    )


def _is_line_number(node: Node) -> bool:
    """Tell whether an element is a margin of numbers. Its class alone may also be the code's."""
    return bool(_LINE_NUMBERS.search(_attribute(node, "class"))) and all(
        not each.data.strip("0123456789 \t\n\xa0")
        for each in islice(_within(node), _MAX_MARGIN_NODES)
        if each.name == "#text"
    )


def _is_listing(table: Node) -> bool:
    """Tell whether a table is code beside its line numbers."""
    cells = (node for node in _within(table) if node.name in ("td", "th"))
    first, second = next(cells, None), next(cells, None)
    if first is None or second is None:
        return False
    return _is_line_number(first) or bool(_CODE_CELL.search(_attribute(second, "class")))


def _within(parent: Node) -> Iterator[Node]:
    waiting = [iter(parent.children or ())]
    while waiting:
        if (node := next(waiting[-1], None)) is None:
            waiting.pop()
        else:
            yield node
            waiting.append(iter(node.children or ()))


def _text(parent: Node) -> str:
    return "".join(node.data for node in _within(parent) if node.name == "#text")


def _code(parent: Node) -> str:
    """Return an element's text with its lines and indentation, and without line numbers."""
    pieces: list[str] = []
    waiting: list[Node | int] = [parent]  # a number is where in `pieces` an open line began
    while waiting:
        node = waiting.pop()
        if isinstance(node, int):
            if len(pieces) == node or not pieces[-1].endswith("\n"):
                pieces.append("\n")
        elif node.name == "#text":
            pieces += [node.data] * bool(node.data)
        elif node.name == "br":
            pieces.append("\n")
        elif not (_is_skipped(node) or node.name == "button" or _is_line_number(node)):
            if node.name in _LINE_TAGS:
                pieces += ["\n"] * bool(pieces and not pieces[-1].endswith("\n"))
                waiting.append(len(pieces))
            waiting += reversed(_without_source_layout(node))
    return "".join(pieces).replace("\xa0", " ")


def _without_source_layout(parent: Node) -> list[Node]:
    """Return the children, less the white space between those that are lines or cells anyway."""
    children = parent.children or []
    if not any(node.name in _LINE_TAGS or node.name in ("td", "th", "tbody") for node in children):
        return children
    return [node for node in children if node.name != "#text" or node.data.strip()]


def _note(root: Node, url: str, *, is_bare: bool) -> str:
    """Say so if the page sends a browser elsewhere, or needs a script to have any content."""
    for meta in root.query("meta[http-equiv]"):
        target = _REFRESH.match(_attribute(meta, "content"))
        is_refresh = _attribute(meta, "http-equiv").lower() == "refresh"
        if is_refresh and target and (link := _absolute(url, target[1])):
            return f"[This page sends a browser on to {link} with a meta refresh. Fetch that URL.]"
    if is_bare and root.query_one("script"):
        return (
            "[This page has little or no text without its scripts, which are not run. Look for "
            "its source, an API or a plain version.]"
        )
    return ""


def _absolute(base: str, link: str) -> str:
    """Make a link absolute, or empty if it leads nowhere, as an image's own data does."""
    try:
        whole = urljoin(base, link.strip())
    except ValueError:
        return ""
    return "" if whole.lower().startswith(("data:", "javascript:")) else whole.replace(" ", "%20")


def main() -> None:
    """Convert stdin to stdout, or give up once the memory is out of proportion to the page."""
    url, _, html = sys.stdin.buffer.read().decode().partition("\n")
    most_blocks = sys.getallocatedblocks() + 500_000 + 40 * html.count("<")

    def check(*_: object) -> None:
        if sys.getallocatedblocks() > most_blocks:
            os._exit(1)

    signal.signal(signal.SIGVTALRM, check)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2, 0.2)
    sys.stdout.buffer.write(to_markdown(html, url).encode(errors="replace"))
    sys.stdout.flush()
    os._exit(0)  # freeing the trees would take a while


if __name__ == "__main__":
    gc.disable()  # nothing here becomes garbage, and looking for it takes half the time
    main()
