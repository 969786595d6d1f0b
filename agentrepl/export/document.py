"""A copy of a transcript that no longer changes, so that a thread can write it out."""

from collections.abc import Callable, Iterable

from attrs import evolve

from agentrepl.calls import Call
from agentrepl.export.secrets import masked_call
from agentrepl.formatters.registry import Registry
from agentrepl.masking import mask
from agentrepl.records import frozen
from agentrepl.render.blocks import Output
from agentrepl.render.output import read_output
from agentrepl.transcript.items import Item, Notice, Prompt, Prose, Row, Stack
from agentrepl.transcript.transcript import Transcript


@frozen
class Document:
    items: list[Item]
    registry: Registry
    title: str
    workspace: str


def snapshot(transcript: Transcript, registry: Registry) -> Document:
    """Quick enough for the event loop: calls and texts are shared, since they are immutable."""
    items = _copies(transcript.items, str, lambda call: call)
    return Document(items, registry, transcript.title, transcript.workspace)


def completed(document: Document, *, masks: bool) -> Document:
    """With saved outputs read in, and secrets hidden before anything can cut or colour them."""
    if not masks:
        return evolve(document, items=_copies(document.items, str, _with_whole_output))
    items = _copies(document.items, mask, lambda call: masked_call(_with_whole_output(call)))
    return evolve(document, items=items, title=mask(document.title))


def _with_whole_output(call: Call) -> Call:
    result = call.result
    if result is None or result.output_file is None:
        return call
    text, note = read_output(Output(result.shown, result.output_file))
    text = text.removesuffix("\n") + f"\n[{note}]\n" if note else text
    return evolve(call, result=evolve(result, output=text, output_file=None))


def _copies(
    items: Iterable[Item], of_text: Callable[[str], str], of_call: Callable[[Call], Call]
) -> list[Item]:
    copies: list[Item] = []
    stacks: dict[Stack, Stack] = {}
    for item in items:
        copy: Item
        if isinstance(item, Row):
            copy = Row(of_call(item.call))
            copy.children = _copies(item.children, of_text, of_call) if item.children else []
            if item.stack and item.stack not in stacks:
                stacks[item.stack] = Stack(copy)
        elif isinstance(item, Prompt):
            copy = Prompt(of_text(item.text), item.is_withdrawn, (*map(of_text, item.attached),))
        elif isinstance(item, Notice):
            copy = Notice(of_text(item.line), item.level, of_text(item.detail))
        else:
            assert isinstance(item, Prose)
            copy = type(item)()
            copy.finish(of_text(item.text))
        if item.stack:
            stacks[item.stack].push(copy)
        copies.append(copy)
    return copies
