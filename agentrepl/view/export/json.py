"""This format is JSON for programs.

Its fields are kept for ever, and docs/formats.md lists them.
"""

import json
import re

from agentrepl.view.export.document import ExportDocument
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.blocks import patch_text
from agentrepl.view.text.escapes import strip_escapes
from agentrepl.view.text.fragments import plain
from agentrepl.view.transcript.failures import error_of
from agentrepl.view.transcript.items import Item, Notice, Prompt, Row, Thought

VERSION = 1
# The controls that JSON allows as they are, but a terminal would act on or UTF-8 cannot hold.
_UNSAFE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def write(document: ExportDocument) -> str:
    items = [_item(item, document.registry) for item in document.items]
    text = json.dumps({"version": VERSION, "items": items}, indent=2, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def _item(item: Item, registry: Registry) -> dict[str, object]:
    if isinstance(item, Row):
        return _call(item, registry)
    if isinstance(item, Notice):
        notice = {"type": "notice", "level": item.level.value, "text": item.line}
        return {**notice, **_present(detail=item.detail)}
    if isinstance(item, Prompt):
        more = _present(withdrawn=item.is_withdrawn, attached=item.attached)
        return {"type": "prompt", "text": item.text, **more}
    return {"type": "thinking" if isinstance(item, Thought) else "answer", "text": item.text}


def _call(row: Row, registry: Registry) -> dict[str, object]:
    call, code = row.call, row.call.facts.exit_code
    output = call.result.shown if call.result else call.live.tail if call.live else ""
    return {
        "type": "call",
        "id": call.id,
        "name": call.name,
        # Python reads NaN and Infinity in a log, but JSON has no such numbers.
        "arguments": json.loads(json.dumps(dict(call.arguments)), parse_constant=str),
        "status": call.status.value,
        "output": strip_escapes(output),
        **({} if code is None else {"exit_code": code}),
        **_present(
            summary=plain(registry.view(call).summary),
            error=error_of(call),
            diff="".join(map(patch_text, call.facts.changes)),
            items=[_item(child, registry) for child in row.children],
        ),
    }


def _present(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}
