"""A call in full, as the formats for people show it: a heading, and the blocks beneath it."""

from agentrepl.calls import Call
from agentrepl.drawing.headers import Headers
from agentrepl.drawing.notes import joined
from agentrepl.export.document import Document
from agentrepl.formatters.view import View
from agentrepl.records import frozen
from agentrepl.render.blocks import Block, Code, Text
from agentrepl.render.cells import clip, line_width
from agentrepl.render.fragments import Line, plain, restyle
from agentrepl.render.glyphs import UNICODE
from agentrepl.transcript.causes import cause_of, error_of
from agentrepl.words import duration

_ARGUMENT_CELLS = 200
_NOTABLE_SECONDS = 0.1


@frozen
class Card:
    view: View
    argument: Line  # one line of it
    notes: Line
    blocks: list[Block]  # with all that the heading had no room for


def card_of(call: Call, document: Document) -> Card:
    view = document.registry.view(call)
    argument, has_more = Headers(UNICODE, document.workspace).argument(view)
    blocks: list[Block] = []
    if has_more or line_width(argument) > _ARGUMENT_CELLS:
        is_command = any("class:command" in style for style, _ in view.argument)
        blocks.append(Code(plain(view.argument), "bash" if is_command else ""))
    style = "class:error" if call.status.is_failure else "class:warning"
    error, cause = clip([(style, error_of(call))], _ARGUMENT_CELLS), cause_of(call)
    if cause != plain(error):
        blocks.append(Text(cause.removeprefix(plain(error) + "\n"), style))
    blocks += view.body
    if view.details:
        blocks.append(Text(plain(view.details), "class:muted"))
    seconds = call.duration_seconds or 0
    notes = [
        restyle(view.summary, "class:muted"),
        error if plain(error) else (),
        [("class:muted", duration(seconds))] if seconds >= _NOTABLE_SECONDS else (),
    ]
    return Card(view, clip(argument, _ARGUMENT_CELLS), joined(notes, UNICODE), blocks)
