"""Pieces that the views of many tools are made of."""

from agentrepl.calls import Call, Status
from agentrepl.render.blocks import Block, Location, Markdown, Text
from agentrepl.render.fragments import Fragment, Line
from agentrepl.words import plural

# Longer text is shown as it is: taking it apart would hold up a frame.
MAX_PARSED_CHARACTERS = 200_000


def title(text: str) -> Line:
    return [("class:call.title", text)]


def styled(style: str, text: str) -> list[Fragment]:
    return [(style, text)] if text else []


def joined(*parts: str | Line) -> list[Fragment]:
    """The parts that are not empty, with a dot between them."""
    line: list[Fragment] = []
    for part in filter(None, parts):
        if line:
            line.append(("", " · "))
        line.extend([("", part)] if isinstance(part, str) else part)
    return line


def clipped(text: str, length: int) -> str:
    """The start of a text, on one line."""
    start = " ".join(text[: length * 4].split())
    return start if len(start) <= length and len(text) <= length * 4 else start[: length - 1] + "…"


def prose(text: str) -> Block:
    return Markdown(text) if len(text) <= MAX_PARSED_CHARACTERS else Text(text)


def succeeded(call: Call) -> bool:
    return call.status is Status.SUCCEEDED


def stands(call: Call) -> bool:
    """Whether it has succeeded, or still may."""
    return call.status.is_open or succeeded(call)


def answer(call: Call) -> str:
    """What a call that succeeded gave back. The text of any other result is its error."""
    return call.result.shown if call.result and succeeded(call) else ""


def count(call: Call, noun: str) -> str:
    """`3 files`, `no files`, or `100+ files` where the tool stopped counting."""
    number = call.facts.count
    if number is None or not succeeded(call):
        return ""
    nouns = plural(2 if call.facts.is_partial else number, noun).partition(" ")[2]
    if call.facts.is_partial:
        return f"{number:,}+ {nouns}"
    return f"{number:,} {nouns}" if number else f"no {nouns}"


def path_location(path: str, line: int | None = None) -> Location | None:
    return Location(path, line) if path else None
