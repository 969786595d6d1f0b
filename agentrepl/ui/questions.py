"""What the dialog shows and offers. No setting or plugin has a say in it."""

import json
from collections.abc import Sequence

from attrs import field, frozen

from agentrepl.agent.approval import Request
from agentrepl.calls import ChangeKind, FileChange
from agentrepl.formatters.registry import Registry
from agentrepl.render.blocks import Block, Code, Diff, Styled, Text
from agentrepl.render.fragments import Fragment, plain
from agentrepl.render.glyphs import Glyphs

ALLOW, REFUSE = "y", "n"
_BUILT_IN = Registry()


@frozen
class Question:
    """It is answered with a key of `choices`. Esc gives `REFUSE`."""

    title: str
    subject: str  # for the one line that stands for it while it is parked
    blocks: Sequence[Block]
    choices: dict[str, str]
    notes: Sequence[str] = field(default=(), kw_only=True)


def about_call(request: Request, glyphs: Glyphs) -> Question:
    call, command = request.call, request.effects.runs
    view = _BUILT_IN.view(call)
    blocks: list[Block] = []
    if command is not None:
        blocks.append(Code(command, "bash"))
    for change in request.changes:
        blocks += [Styled([_change_heading(change, glyphs)]), Diff(change)]
    if not blocks:
        blocks.append(Code(json.dumps(call.arguments, indent=2, ensure_ascii=False), "json"))
    subject = command or ", ".join(change.path for change in request.changes)
    choices = {ALLOW: "allow", REFUSE: "refuse"}
    title = plain(view.title)
    return Question(title, subject or view.subject, blocks, choices, notes=_notes(request))


def with_choices(question: str, choices: Sequence[str]) -> Question:
    """The choices are numbered from 1. There are keys for nine."""
    numbered = {str(number): choice for number, choice in enumerate(choices[:9], 1)}
    lines = [[("class:key", key), ("", f"  {choice}")] for key, choice in numbered.items()]
    offered = {**dict.fromkeys(numbered, ""), REFUSE: "no answer"}
    return Question("Question", question, [Text(question + "\n\n"), Styled(lines)], offered)


def _notes(request: Request) -> list[str]:
    effects, reason = request.effects, request.decision.reason
    if effects.runs is None:
        shown_by_the_diff = f"writes {', '.join(change.path for change in request.changes)}"
        return [] if reason == shown_by_the_diff else [reason]
    notes = [f"runs in {request.folder or 'the workspace'}"]
    if effects.is_background:
        notes.append("keeps running in the background")
    limit = effects.time_limit_seconds
    return [*notes, "no time limit" if limit is None else f"{limit:g}s limit"]


def _change_heading(change: FileChange, glyphs: Glyphs) -> list[Fragment]:
    heading = [("class:strong", change.path), ("", "  ")]
    if change.kind is not ChangeKind.MODIFIED:
        word = "new file" if change.kind is ChangeKind.CREATED else "deleted"
        heading.append(("class:muted", f"{word} {glyphs.dot} "))
    added, removed = f"+{change.added} ", f"{glyphs.minus}{change.removed}"
    return [*heading, ("class:added", added), ("class:removed", removed)]
