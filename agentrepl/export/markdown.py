"""Items as markdown, folded content included."""

import re
from collections.abc import Iterable

from agentrepl.drawing.sources import cause_of
from agentrepl.formatters.registry import Registry
from agentrepl.render.blocks import Block, Code, Diff, Markdown
from agentrepl.render.fragments import plain
from agentrepl.render.layout import full_text
from agentrepl.render.patches import patch_text
from agentrepl.transcript.items import Answer, Item, Notice, Prompt, Row, Thought


def as_markdown(items: Iterable[Item], registry: Registry) -> str:
    return "\n\n".join(_item(item, registry) for item in items) + "\n"


def quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.strip("\n").split("\n"))


def fenced(text: str, language: str = "") -> str:
    """The fence is longer than any inside, so the text cannot close it."""
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return "\n".join([fence + re.sub(r"[^\w+#-]", "", language), text.removesuffix("\n"), fence])


def _item(item: Item, registry: Registry) -> str:
    if isinstance(item, Row):
        return _row(item, registry)
    if isinstance(item, Prompt):
        return f"**User**\n\n{quoted(item.text)}"
    if isinstance(item, Thought):
        return f"*Thinking*\n\n{quoted(item.text)}"
    if isinstance(item, Notice):
        return quoted(item.text)
    assert isinstance(item, Answer)
    return item.text.strip()


def _row(row: Row, registry: Registry) -> str:
    call, view = row.call, registry.view(row.call)
    argument = plain(view.argument)
    is_long = "\n" in argument
    outcome = ", ".join(filter(None, [call.status.value, plain(view.summary)]))
    name = f"**{plain(view.title)}**" + (f" {_code(argument)}" if argument and not is_long else "")
    pieces = [f"{name} ({outcome})"]
    pieces += [fenced(text) for text in (argument * is_long, cause_of(call)) if text]
    pieces += [_block(block) for block in view.body]
    if row.children:
        pieces.append(quoted(as_markdown(row.children, registry)))
    return "\n\n".join(pieces)


def _block(block: Block) -> str:
    if isinstance(block, Markdown):
        return quoted(block.source)
    if isinstance(block, Diff):
        return fenced(patch_text(block.change), "diff")
    if isinstance(block, Code):
        suffix = block.path.rpartition("/")[2].partition(".")[2].rpartition(".")[2]
        return fenced(block.source, block.language or suffix)
    return fenced(full_text(block))


def _code(text: str) -> str:
    ticks = "`" * (_longest_ticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
