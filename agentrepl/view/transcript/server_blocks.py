"""The blocks of tools that run at the API, as results and as answers with their sources."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from attrs import evolve

from agentrepl.core.calls import Facts, Result, Source, Status
from agentrepl.core.events import runs_on
from agentrepl.core.json_data import Json

_MARKUP = re.compile(r"[\s\[\]<>*`\\|~]+")


def answered_id(block: Json) -> str:
    """The call whose result this is, if it is one."""
    return _text(block, "tool_use_id") if block["type"].endswith("_tool_result") else ""


def result_of(block: Json) -> Result:
    content = block.get("content")
    if isinstance(content, list):
        sources = _sources(content)
        text = "\n".join(f"{source.title} {source.url}".strip() for source in sources)
        return Result.succeeded(text, Facts(count=len(sources), sources=sources))
    if not isinstance(content, dict):
        return Result.succeeded("")
    if code := _text(content, "error_code").replace("_", " "):
        return Result.failed(_text(content, "error_message") or code, code)
    if isinstance(exit_code := content.get("return_code"), int):
        is_hidden = "encrypted_stdout" in content
        printed = "(the output is encrypted)" if is_hidden else _text(content, "stdout")
        text = "\n".join(filter(None, [printed.rstrip("\n"), _text(content, "stderr")]))
        status = Status.FAILED if exit_code else Status.SUCCEEDED
        return Result(status, text, Facts(exit_code=exit_code))
    return Result.succeeded(_text(content, "content"))


def cited(blocks: Iterable[Json]) -> tuple[Source, ...]:
    lists = (each for block in blocks if isinstance(each := block.get("citations"), list))
    return _sources(citation for citations in lists for citation in citations)


def marking_cited(result: Result, sources: Iterable[Source]) -> Result:
    urls = {source.url for source in sources}
    marked = (evolve(s, is_cited=s.is_cited or s.url in urls) for s in result.facts.sources)
    return evolve(result, facts=evolve(result.facts, sources=tuple(marked)))


def source_list(sources: Sequence[Source]) -> str:
    """Markdown to follow an answer. A page's title and address cannot add markup of their own."""
    lines = [
        f"- {_MARKUP.sub(' ', each.title).strip()} <{quote(each.url, safe=':/?#@!$&()+,;=%')}>"
        for each in sources
    ]
    return "\n\nSources:\n" + "\n".join(lines) if lines else ""


def as_read(blocks: Sequence[Json]) -> Sequence[tuple[int, Json]]:
    """Each with its index: text that citations cut up is whole, and the last has the sources."""
    if not any("citations" in block for block in blocks):
        return list(enumerate(blocks))
    read: list[tuple[int, Json]] = []
    for index, block in enumerate(blocks):
        if index and runs_on(blocks[index - 1], block):
            read[-1] = _extended(read[-1], block["text"])
        else:
            read.append((index, block))
    texts = [at for at, (_, block) in enumerate(read) if block["type"] == "text"]
    for last in texts[-1:]:
        read[last] = _extended(read[last], source_list(cited(blocks)))
    return read


def _extended(placed: tuple[int, Json], text: str) -> tuple[int, Json]:
    return placed[0], {"type": "text", "text": placed[1]["text"] + text}


def _sources(entries: Iterable[object]) -> tuple[Source, ...]:
    pages = (each for each in entries if isinstance(each, dict) and _text(each, "url"))
    return tuple({p["url"]: Source(p["url"], _text(p, "title")) for p in pages}.values())


def _text(fields: Json, name: str) -> str:
    return value if isinstance(value := fields.get(name), str) else ""
