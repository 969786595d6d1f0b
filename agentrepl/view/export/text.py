"""This format is plain text. Outside text is indented, so it cannot pass for a line of ours."""

from collections.abc import Iterable

from agentrepl.core.text import clean
from agentrepl.view.export.document import ExportDocument, summarize_call
from agentrepl.view.text.blocks import Block, Diff, patch_text
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.layout import full_text
from agentrepl.view.transcript.items import Item, Notice, Prompt, Row, Thought


def write(document: ExportDocument) -> str:
    title = [_under("Title", document.title)] if document.title else []
    return "\n\n".join([*title, *_items(document.items, document)]) + "\n"


def _items(items: Iterable[Item], document: ExportDocument) -> list[str]:
    return [_row(item, document) if isinstance(item, Row) else _words(item) for item in items]


def _words(item: Item) -> str:
    words = _under(_label(item), item.text)
    if isinstance(item, Prompt) and item.attached:
        words += "\n" + _under("Attached", "\n".join(item.attached))
    return words


def _label(item: Item) -> str:
    if isinstance(item, Prompt):
        return "User (not sent)" if item.is_withdrawn else "User"
    if isinstance(item, Notice):
        return item.level.value.capitalize()
    return "Thinking" if isinstance(item, Thought) else "Assistant"


def _row(row: Row, document: ExportDocument) -> str:
    summary = summarize_call(row.call, document)
    words = (
        plain(clean_line(line)) for line in (summary.view.title, summary.argument, summary.notes)
    )
    heading = f"[{row.call.outcome}] {'  '.join(filter(None, words))}"
    beneath = "\n".join(_set_in(text) for block in summary.blocks if (text := _block(block)))
    nested = _set_in("\n\n".join(_items(row.children, document)), "  | ")
    return "\n".join(filter(None, [heading, beneath, nested]))


def _block(block: Block) -> str:
    return patch_text(block.change) if isinstance(block, Diff) else full_text(block)


def _under(label: str, text: str) -> str:
    return f"{label}:\n{_set_in(text)}"


def _set_in(text: str, margin: str = "    ") -> str:
    lines = clean(text).strip("\n").split("\n") if text else []
    return "\n".join(margin + line if line else margin.rstrip() for line in lines)
