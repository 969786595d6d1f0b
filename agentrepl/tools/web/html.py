"""Converts HTML to markdown, without what a reader would skip. It is imported on first use."""

import re
import warnings
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from agentrepl.core.calls import ToolError
from agentrepl.core.runtime.cancellation import Checkpoint

MAX_TAGS = 500_000  # each can take a kilobyte of memory
_SKIPPED_TAGS = frozenset(
    ("script", "style", "noscript", "template", "nav", "svg", "iframe", "select", "title")
)
_SKIPPED_ROLES = ("navigation", "search", "banner", "contentinfo")

# They would be printed over the screen.
warnings.filterwarnings("ignore", module=rf"bs4|{re.escape(__name__)}")


def to_markdown(html: str, url: str, checkpoint: Checkpoint) -> str:
    """Convert a page to markdown.

    It can take seconds, so call it in a thread. Raises `ToolError`.
    """
    if html.count("<") > MAX_TAGS:
        raise ToolError(
            f"{url} has over {MAX_TAGS:,} tags. If you need it, download it with bash.",
            "the page has too many tags",
        )

    class Soup(BeautifulSoup):
        def handle_starttag(self, *arguments: Any, **named: Any) -> Tag | None:
            checkpoint()
            return super().handle_starttag(*arguments, **named)

        # Each tag that is unfinished or was never opened can cost a pass over the whole page.
        def handle_endtag(self, *arguments: Any, **named: Any) -> None:
            checkpoint()
            super().handle_endtag(*arguments, **named)

        def handle_data(self, data: str) -> None:
            checkpoint()
            super().handle_data(data)

    class Converter(MarkdownConverter):
        def process_tag(self, *arguments: Any, **named: Any) -> Any:
            checkpoint()
            return super().process_tag(*arguments, **named)  # type: ignore[misc]

    soup = Soup(html, "html.parser")
    title = " ".join(soup.title.get_text().split()) if soup.title else ""
    if base := soup.find("base", href=True):
        url = _absolute(url, str(base["href"])) or url
    for tag in soup.find_all(True):
        checkpoint()
        if tag.name in _SKIPPED_TAGS or tag.get("role") in _SKIPPED_ROLES:
            tag.extract()
        for name in {"href", "src"}.intersection(tag.attrs):
            tag[name] = _absolute(url, str(tag[name]))
    converter = Converter(heading_style="atx", bullets="-", escape_underscores=False)
    try:
        text = converter.convert_soup(soup).strip()
    except RecursionError:
        text = soup.get_text("\n", strip=True)
    return f"# {title}\n\n{text}" if title and not re.search("^# ", text, re.MULTILINE) else text


def _absolute(base: str, link: str) -> str:
    """Make a link absolute, or empty if it leads nowhere, as an image's own data does."""
    try:
        whole = urljoin(base, link.strip())
    except ValueError:
        return ""
    return "" if whole.lower().startswith(("data:", "javascript:")) else whole.replace(" ", "%20")
