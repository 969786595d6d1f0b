"""These formatters show a fetched page and a web search."""

from collections.abc import Sequence

from agentrepl.core.calls import Call, Source
from agentrepl.core.humanize import plural, size
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.parts import Arguments
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import Block, Markdown, Output, Styled
from agentrepl.view.text.fragments import Line


def format_fetch(call: Call) -> View:
    arguments = Arguments.of(call)
    # Gemini CLI gives no URL of its own: the prompt holds it.
    url = arguments.required("url", "prompt")
    status, size_bytes = call.facts.http_status, call.facts.size_bytes
    error = call.result.error if call.result else ""
    return View(
        parts.title("Fetch URL"),
        parts.styled("class:link", url),
        parts.joined(
            f"HTTP {status}" if status and str(status) not in error else "",
            size(size_bytes) if size_bytes is not None and parts.succeeded(call) else "",
        ),
        _page(call),
        details=parts.joined(
            call.facts.media_type or "", arguments.text("prompt") if arguments.has("url") else ""
        ),
        subject=url,
    )


def format_search(call: Call) -> View:
    arguments = Arguments.of(call)
    action = arguments.inner("action")
    if call.name == "web_search_call":
        # Codex also logs opening a page as a search, and some searches with no action at all.
        query = action.text("query") or arguments.text("query")
    else:
        query = arguments.required("query")
    sources = call.facts.sources if parts.succeeded(call) else ()
    found = parts.count(call, "result") or (plural(len(sources), "result") if sources else "")
    url, cited = action.text("url"), sum(source.is_cited for source in sources)
    return View(
        parts.title("Web Search"),
        [("", f'"{query}"')] if query else parts.styled("class:link", url),
        parts.joined(found, f"{cited} cited" if cited else ""),
        [_sources(sources)] if sources else _page(call),
        subject=query or url,
    )


def _page(call: Call) -> list[Block]:
    text = parts.result_text(call)
    if not (text and call.result):
        return []
    is_prose = call.facts.media_type in (None, "text/html", "text/markdown")
    if is_prose and not call.result.output_file and len(text) <= parts.MAX_PARSED_CHARACTERS:
        return [Markdown(text)]
    return [Output(text, call.result.output_file)]


def _sources(sources: Sequence[Source]) -> Block:
    lines: list[Line] = []
    digits = len(str(len(sources)))
    for number, source in enumerate(sources, 1):
        gutter, link = ("class:gutter", f"{number:>{digits}}. "), ("class:link", source.url)
        mark = parts.styled("class:muted", " (cited)" * source.is_cited)
        if source.title:
            lines += [[gutter, ("", source.title), *mark], [("", " " * (digits + 2)), link]]
        else:
            lines.append([gutter, link, *mark])
    return Styled(lines)
