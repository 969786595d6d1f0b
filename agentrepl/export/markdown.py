"""Items as markdown, folded content included."""

from collections.abc import Iterable

from agentrepl.events import Level
from agentrepl.export.document import Document
from agentrepl.export.markup import code_span, contained, fenced, literal, nested, words
from agentrepl.formatters.registry import Registry
from agentrepl.render.blocks import Block, Code, Diff, Markdown, Text
from agentrepl.render.clean import clean
from agentrepl.render.fragments import plain
from agentrepl.render.layout import full_text
from agentrepl.render.patches import patch_text
from agentrepl.transcript.causes import cause_of
from agentrepl.transcript.items import Answer, Item, Notice, Prompt, Row, Thought


def write(document: Document) -> str:
    title = f"# {words(document.title)}\n\n" if document.title else ""
    return title + as_markdown(document.items, document.registry)


def as_markdown(items: Iterable[Item], registry: Registry) -> str:
    return "\n\n".join(_item(item, registry) for item in items) + "\n"


def _item(item: Item, registry: Registry) -> str:
    if isinstance(item, Row):
        return _row(item, registry)
    if isinstance(item, Prompt):
        attached = "".join(f"\n\n*Attached:* {words(label)}" for label in item.attached)
        heading = f"**User**{' (not sent)' * item.is_withdrawn}"
        return f"{heading}\n\n{nested(literal(item.text))}{attached}"
    if isinstance(item, Thought):
        return f"*Thinking*\n\n{nested(contained(item.text))}"
    if isinstance(item, Notice):
        label = "Notice" if item.level is Level.INFO else item.level.value.capitalize()
        detail = f"\n\n{nested(contained(item.detail))}" if item.detail else ""
        return f"*{label}:* {words(item.line)}{detail}"
    assert isinstance(item, Answer)
    return contained(item.text)


def _row(row: Row, registry: Registry) -> str:
    call, view = row.call, registry.view(row.call)
    argument = plain(view.argument)
    is_long = "\n" in argument
    outcome = ", ".join(filter(None, [call.status.value, words(plain(view.summary))]))
    span = f" {code_span(argument)}" if argument and not is_long else ""
    pieces = [f"**{words(plain(view.title)) or 'Call'}**{span} ({outcome})"]
    pieces += [fenced(clean(text)) for text in (argument * is_long, cause_of(call)) if text]
    pieces += [_block(block) for block in view.body]
    pieces.append(words(plain(view.details)))
    if row.children:
        pieces += ["*Subagent*", nested(as_markdown(row.children, registry))]
    return "\n\n".join(filter(None, pieces))


def _block(block: Block) -> str:
    if isinstance(block, Markdown):
        return nested(contained(block.source))
    if isinstance(block, Text):
        return literal(block.source)
    if isinstance(block, Diff):
        return fenced(clean(patch_text(block.change)), "diff")
    if isinstance(block, Code):
        suffix = block.path.rpartition("/")[2].partition(".")[2].rpartition(".")[2]
        return fenced(clean(block.source), block.language or suffix)
    return fenced(clean(full_text(block)))
