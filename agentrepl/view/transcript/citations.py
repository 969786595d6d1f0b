"""This module joins an answer that citations have cut up, and shows which sources it cites."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from attrs import evolve

from agentrepl.core.blocks import ContentBlock, TextBlock, cited_sources
from agentrepl.core.calls import Result, Source

_MARKUP = re.compile(r"[\s\[\]<>*`\\|~]+")


def mark_cited(result: Result, sources: Iterable[Source]) -> Result:
    """Return a search's result with these of its sources marked as cited."""
    urls = {source.url for source in sources}
    marked = (evolve(s, is_cited=s.is_cited or s.url in urls) for s in result.facts.sources)
    return evolve(result, facts=evolve(result.facts, sources=tuple(marked)))


def source_list(blocks: Iterable[ContentBlock]) -> str:
    """Return the markdown that lists an answer's sources, or "" if it cites none.

    A page's title and address cannot add markup of their own.
    """
    lines = [
        f"- {_MARKUP.sub(' ', each.title).strip()} <{quote(each.url, safe=':/?#@!$&()+,;=%')}>"
        for each in cited_sources(blocks)
    ]
    return "\n\nSources:\n" + "\n".join(lines) if lines else ""


def join_cited_text(blocks: Sequence[ContentBlock]) -> Iterable[tuple[int, ContentBlock]]:
    """Return each block with its index, joining text that citations cut up.

    The last text gets the list of sources.
    """
    if not any(type(block) is TextBlock and block.may_cite for block in blocks):
        return enumerate(blocks)
    joined = dict(enumerate(blocks))
    start, text = 0, ""
    for index, block in enumerate(blocks):
        if not isinstance(block, TextBlock):
            continue
        if index and block.continues(blocks[index - 1]):
            del joined[index]
            text += block.text
        else:
            start, text = index, block.text
        joined[start] = TextBlock.of(text)
    joined[start] = TextBlock.of(text + source_list(blocks))
    return joined.items()
