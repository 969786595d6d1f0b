"""This module gives a call's text as copying and searching see it: no margins, wraps or escapes."""

import json
from collections.abc import Iterator

from attrs import asdict

from agentrepl.core.calls import NO_FACTS, Call
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import Diff, Failures, Output, patch_text
from agentrepl.view.text.escapes import strip_escapes
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.layout import full_text, read_output
from agentrepl.view.transcript.failures import cause_of

_PIECE_CHARACTERS = 32_000


def heading_of(view: View, *, with_argument: bool = True) -> str:
    words = [plain(view.title), plain(view.argument) * with_argument, plain(view.summary)]
    return "  ".join(filter(None, words))


def output_of(call: Call, view: View) -> str:
    """Return the text that the full view holds.

    A diff comes with its file's name and hunk lines.
    """
    texts = [
        patch_text(block.change) if isinstance(block, Diff) else full_text(block)
        for block in view.body
        if not isinstance(block, Failures)  # they are drawn from the output, and no part of it
    ]
    joined = "".join(text.removesuffix("\n") + "\n" for text in texts[:-1]) + "".join(texts[-1:])
    return joined or cause_of(call) or (call.result.shown if call.result else "")


def searched_texts(call: Call, view: View) -> Iterator[str]:
    """Yield the texts of a call that a search looks through.

    A long output comes in pieces of whole lines, so that a search can pause within it.
    """
    yield from (heading_of(view), cause_of(call), plain(view.details))
    for block in view.body:
        if not isinstance(block, Output):
            yield block.source
            continue
        text, start = read_output(block)[0], 0
        while start < len(text):
            end = text.find("\n", start + _PIECE_CHARACTERS) + 1 or len(text)
            yield strip_escapes(text[start:end])
            start = end


def as_json(value: object) -> str:
    try:
        return json.dumps(value, indent=2, ensure_ascii=False, default=str)
    except RecursionError:
        return '"(nested too deeply to show)"'


def raw_json(call: Call) -> str:
    """Return as JSON the arguments as the model sent them, and the result as it got it."""
    raw: dict[str, object] = {"id": call.id, "name": call.name, "arguments": call.arguments}
    raw["status"] = call.status.value
    if call.result:
        facts, unknown = asdict(call.facts), asdict(NO_FACTS)
        known = {name: value for name, value in facts.items() if value != unknown[name]}
        raw["result"] = {"text": call.result.text, **known}
    return as_json(raw)
