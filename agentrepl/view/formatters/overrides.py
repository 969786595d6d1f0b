"""This module applies the `[tools.*]` and `verbosity` settings to a formatter's work."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from attrs import asdict, evolve

from agentrepl.core.calls import Call
from agentrepl.core.config.settings import ToolSettings, Verbosity
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.default import brief_value
from agentrepl.view.formatters.view import Fold, View

_VERBOSE_FACTOR = 4
_KEY_ARGUMENT_CHARACTERS = 200


def settings_for(names: Sequence[str], tools: Mapping[str, ToolSettings]) -> ToolSettings:
    """Merge the tables that apply to a tool, key by key.

    The first of `names` wins, then the next, then the globs that match, longest first.
    """
    globs = [each for each in tools if any(fnmatchcase(name, each) for name in names)]
    chosen: dict[str, Any] = {}
    for table in [*sorted(globs, key=len), *(name for name in reversed(names) if name in tools)]:
        chosen |= asdict(tools[table], recurse=False, filter=lambda _, value: value is not None)
    return ToolSettings(**chosen)


def fold(default: Fold, settings: ToolSettings, verbosity: Verbosity) -> Fold:
    if settings.fold:
        return Fold(settings.fold)
    if verbosity == "compact":
        return Fold.LINE
    return Fold.PREVIEW if verbosity == "verbose" and default is Fold.LINE else default


def without_hidden(call: Call, settings: ToolSettings) -> Call:
    hidden = settings.hide_arguments
    if not hidden:
        return call
    return evolve(call, arguments={k: v for k, v in call.arguments.items() if k not in hidden})


def with_overrides(view: View, call: Call, settings: ToolSettings, verbosity: Verbosity) -> View:
    if settings.preview_lines is not None:
        view = evolve(view, preview_lines=settings.preview_lines)
    elif verbosity == "verbose":
        view = evolve(view, preview_lines=view.preview_lines * _VERBOSE_FACTOR)
    if settings.title:
        view = evolve(view, title=parts.title(settings.title), sigil="")
    if settings.icon:
        sigil = settings.icon if view.sigil else ""
        view = evolve(view, title=[("", f"{settings.icon} "), *view.title], sigil=sigil)
    if settings.key_argument and settings.key_argument in call.arguments:
        value = call.arguments[settings.key_argument]
        subject = view.subject or (value if isinstance(value, str) else "")
        view = evolve(
            view, argument=[("", brief_value(value, _KEY_ARGUMENT_CHARACTERS))], subject=subject
        )
    return view
