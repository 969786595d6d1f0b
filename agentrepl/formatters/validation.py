"""Checks a view's shape where a fault can still be pinned on its formatter."""

from collections.abc import Sequence

from agentrepl.calls import FileChange
from agentrepl.formatters.view import Keep, View
from agentrepl.render.blocks import Code, Diff, Location, Markdown, Output, Styled, Text
from agentrepl.render.styles import unknown_word


def check_view(view: object) -> View:
    """The view, or `TypeError` naming the field that could not be drawn."""
    if not isinstance(view, View):
        raise TypeError(f"returned {type(view).__name__}, not a View")
    is_sound = {
        "title": _is_line(view.title),
        "argument": _is_line(view.argument),
        "summary": _is_line(view.summary),
        "details": _is_line(view.details),
        "body": _are_blocks(view.body),
        "preview": view.preview is None or _are_blocks(view.preview),
        "preview_lines": isinstance(view.preview_lines, int) and view.preview_lines >= 0,
        "keep": isinstance(view.keep, Keep),
        "total_lines": isinstance(view.total_lines, int | None),
        "sigil": isinstance(view.sigil, str),
        "subject": isinstance(view.subject, str),
        "location": _is_location(view.location),
    }
    for name, sound in is_sound.items():
        if not sound:
            raise TypeError(f"the view's {name} is malformed")
    return view


def _is_line(line: object) -> bool:
    return isinstance(line, list | tuple) and all(
        isinstance(fragment, tuple)
        and len(fragment) == 2
        and _is_style(fragment[0])
        and isinstance(fragment[1], str)
        for fragment in line
    )


def _is_style(style: object) -> bool:
    if isinstance(style, str) and (word := unknown_word(style)):
        raise TypeError(f"{word!r} is not a style")
    return isinstance(style, str)


def _is_location(location: object) -> bool:
    return location is None or (
        isinstance(location, Location)
        and isinstance(location.path, str)
        and isinstance(location.line, int | None)
    )


def _are_blocks(blocks: object) -> bool:
    return isinstance(blocks, list | tuple) and all(map(_is_block, blocks))


def _is_block(block: object) -> bool:
    match block:
        case Text(str(), style):
            return _is_style(style)
        case (
            Markdown(str())
            | Output(str(), str() | None)
            | Code(str(), str(), path=str(), first_line=int() | None)
            | Diff(FileChange(str(), tuple() | list()))
        ):
            return True
        case Styled(Sequence() as lines, Sequence() as locations):
            return (
                all(map(_is_line, lines))
                and len(locations) in (0, len(lines))
                and all(map(_is_location, locations))
            )
    return False
