"""The questions from a request to its answer: the call, then whatever the user's choice needs."""

import os
from collections.abc import Sequence

from attrs import evolve

from agentrepl.core.approval import Answer, Request
from agentrepl.core.calls import Call, ChangeKind, FileChange
from agentrepl.core.decision import Finding, Risk, Verdict
from agentrepl.core.rules import BadRule, parse_rule
from agentrepl.ui.questions.preview import PreviewStep
from agentrepl.ui.questions.question import (
    ALLOW,
    REFUSE,
    Field,
    Interview,
    Note,
    Question,
    Tone,
    with_entry,
)
from agentrepl.view.formatters.changes import patch_changes
from agentrepl.view.formatters.parts import clipped
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.rows.source_text import as_json
from agentrepl.view.text.blocks import Block, Code, Diff, Styled
from agentrepl.view.text.clean import reveal
from agentrepl.view.text.fragments import Line, plain
from agentrepl.view.text.glyphs import Glyphs

REASON, EDIT, HUNKS, ALWAYS, SAVE = "r", "e", "h", "a", "A"
_BUILT_IN = Registry()
_TASK_CHARACTERS = 28
_DESCRIPTION_CHARACTERS = 200
_SUBJECTS = ("file_path", "path", "url")  # arguments that need no label


def about_call(request: Request, glyphs: Glyphs) -> Question:
    call, command = request.call, request.effects.runs
    view = _BUILT_IN.view(call)
    blocks: list[Block] = [] if command is None else [Code(command, "bash"), *_description(call)]
    patch = call.arguments["input"] if call.name == "apply_patch" and request.run_by else ""
    for change in (*request.changes, *patch_changes(patch)):
        blocks += headed_diff(change, glyphs)
    subject = command or ", ".join(change.path for change in request.changes) or view.subject
    title = "Run Outside the Sandbox" if request.leaves_sandbox else plain(view.title)
    if host := request.effects.connects:
        title, subject = "Connect from the Sandbox", host
        blocks = [Styled([[("class:strong", host)]]), *_asking_command(call)]
    return Question(
        titled(title, request, glyphs),
        subject,
        blocks or _arguments(call, view.subject),
        _choices(request),
        notes=_notes(request),
        risk=request.decision.risk,
    )


def titled(title: str, request: Request, glyphs: Glyphs) -> str:
    """Add to a title the task of the subagent that asks, if one does."""
    task = reveal(clipped(request.task, _TASK_CHARACTERS))
    return f"{title} {glyphs.dot} task: {task}" if task else title


def _asking_command(call: Call) -> list[Block]:
    """Show the running command that wants a connection."""
    command = call.arguments.get("command")
    return [Code(command, "bash"), *_description(call)] if isinstance(command, str) else []


def _description(call: Call) -> list[Block]:
    """Show what the model says that its command does, as its words: nothing has checked them."""
    said = call.arguments.get("description")
    words = clipped(said, _DESCRIPTION_CHARACTERS) if isinstance(said, str) else ""
    return [Styled([[("class:muted", f"the model says: {words}")]])] if words else []


def _arguments(call: Call, subject: str) -> list[Block]:
    """Show all of a call's arguments: its path or address, and then a line for each of the rest.

    An MCP tool's are shown as the JSON that is sent, and so are any that one line cannot hold.
    """
    texts = {
        name: value if isinstance(value, str) else as_json(value)
        for name, value in call.arguments.items()
    }
    if call.name.startswith("mcp__") or not texts or any("\n" in each for each in texts.values()):
        return [Code(as_json(call.arguments), "json")]
    lead = next((name for name in _SUBJECTS if texts.get(name) == subject), None)
    blocks: list[Block] = [Code(texts.pop(lead), "text")] if lead else []
    lines = [[("class:muted", f"{name}: "), ("", text)] for name, text in texts.items()]
    return [*blocks, Styled(lines)] if lines else blocks


def headed_diff(change: FileChange, glyphs: Glyphs) -> list[Block]:
    return [Styled([heading(change, glyphs)]), Diff(change)]


def heading(change: FileChange, glyphs: Glyphs) -> Line:
    words = [("class:strong", change.path), ("", "  ")]
    if change.kind is not ChangeKind.MODIFIED:
        word = "new file" if change.kind is ChangeKind.CREATED else "deleted"
        words.append(("class:muted", f"{word} {glyphs.dot} "))
    added, removed = f"+{change.added} ", f"{glyphs.minus}{change.removed}"
    return [*words, ("class:added", added), ("class:removed", removed)]


def _choices(request: Request) -> dict[str, str]:
    """Return the keys with their words, of which a narrow dialog keeps the first."""
    is_twice = request.decision.verdict is Verdict.ASK_TWICE
    choices = {ALLOW: "allow (asks again)" if is_twice else "allow", REFUSE: "refuse"}
    if request.takes_reason:
        choices[REASON] = "reason to refuse"
    if request.editable is not None:
        choices[EDIT] = "edit"
    if len(request.changes) == 1 and len(request.changes[0].hunks) > 1 and not request.run_by:
        choices[HUNKS] = "hunks"
    return choices | rule_choices(request.decision.proposals)


def rule_choices(proposals: Sequence[str]) -> dict[str, str]:
    choices = {ALWAYS: f"always: {', '.join(proposals)}", SAVE: "save for the project"}
    return choices if proposals else {}


def _notes(request: Request) -> list[Note]:
    effects, decision = request.effects, request.decision
    notes = [_verdict(finding, request) for finding in decision.findings]
    notes = notes or [Note(decision.reason, Tone.WARNING)]
    shown_by_the_diff = {f"writes {change.path}" for change in request.changes}
    notes = [note for note in notes if note.text not in shown_by_the_diff]
    if request.sandbox_stop:
        notes.insert(0, Note(f"the sandbox stopped it: {request.sandbox_stop}", Tone.WARNING))
    if effects.connects:
        notes.append(Note("a yes holds for the rest of this conversation"))
    for check in request.checks:
        # "deletes build/: 214 files" takes the place of "deletes build/".
        said = next((note for note in notes if check.text.startswith(f"{note.text}:")), None)
        if said:
            notes[notes.index(said)] = evolve(said, text=check.text)
        elif check.is_loss:
            notes.insert(0, Note(check.text, Tone.DANGER))
        elif not _is_said(check.text, notes):
            notes.append(Note(check.text, Tone.WARNING if check.is_warning else Tone.FINE))
    if effects.runs is not None and request.run_by:
        place = request.folder or "the workspace"
        notes.append(Note(f"{request.run_by} runs it in {place}, outside our sandbox"))
    elif effects.runs is not None and not effects.input_to:
        limit = effects.time_limit_seconds
        timing = "moves to the background after {:g}s" if effects.moves_at_limit else "{:g}s limit"
        limits = [
            f"runs in {request.folder or 'the workspace'}",
            "keeps running in the background" if effects.is_background else "",
            "no time limit" if limit is None else timing.format(limit),
            "sandboxed" if decision.is_sandboxed else "not sandboxed",
        ]
        notes.append(Note(", ".join(filter(None, limits))))
    if request.mentions_auto:
        notes.append(Note("auto mode would run this unasked, in a sandbox"))
    return list(dict.fromkeys(notes))


def _is_said(check: str, notes: list[Note]) -> bool:
    verb, _, path = check.partition(" outside the workspace: ")
    return any(note.text.startswith(f"{verb} {path} (outside the workspace)") for note in notes)


def _verdict(finding: Finding, request: Request) -> Note:
    tone = Tone.DANGER if finding.risk >= Risk.HIGH else Tone.WARNING
    if finding.verdict.runs_unasked:
        tone = Tone.FINE
    is_a_part = request.effects.runs is not None and len(request.decision.findings) > 1
    is_by_rule = is_a_part and finding.rule and finding.verdict.runs_unasked
    words = f"allowed by {finding.rule}" if is_by_rule else finding.note
    return Note(words, tone, finding.subject if is_a_part else "")


def interview(request: Request, glyphs: Glyphs) -> Interview[Answer]:
    question = about_call(request, glyphs)
    preview = request.previewer and PreviewStep(question, request.previewer, glyphs)
    while True:
        key = yield preview.question if preview else question
        if preview:
            if preview.takes(key):
                continue
            question = preview.question
        answer: Answer | None = Answer(False)
        if key == ALLOW:
            answer = Answer(True)
        elif key == REASON:
            answer = yield from ask_reason(question)
        elif key == EDIT:
            answer = yield from _edit(question, request)
        elif key == HUNKS:
            answer = yield from ask_hunks(question, request, glyphs)
        elif key in (ALWAYS, SAVE):
            answer = yield from ask_rules(question, request.decision.proposals, saves=key == SAVE)
        is_twice = request.decision.verdict is Verdict.ASK_TWICE
        if answer and answer.allowed and is_twice and not (yield from _typed_yes(question)):
            answer = None
        if answer:
            return answer


def _typed_yes(question: Question) -> Interview[bool]:
    entry = Field("Type yes to allow it", accepts="allow")
    while (text := (yield with_entry(question, entry))) is not None:
        if text.strip().lower() == "yes":
            return True
        if text.strip().lower() in ("n", "no"):
            break
        entry = evolve(entry, problem="It takes the whole word: yes")
    return False


def ask_reason(question: Question) -> Interview[Answer | None]:
    text = yield with_entry(
        question, Field("Tell the model why, or what to do instead", "", "refuse")
    )
    return None if text is None else Answer(False, reason=text.strip())


def _edit(question: Question, request: Request) -> Interview[Answer | None]:
    name = "" if request.effects.runs is not None else os.path.basename(request.changes[0].path)
    entry = Field("Edit the command", request.editable or "", "judge it again", file_name=name)
    text = yield with_entry(question, entry)
    is_changed = text is not None and text != request.editable and (name or text.strip())
    return Answer(False, edited=text) if is_changed else None


def ask_hunks(question: Question, request: Request, glyphs: Glyphs) -> Interview[Answer | None]:
    [change], chosen = request.changes, set[int]()
    for index, hunk in enumerate(change.hunks):
        key = yield evolve(
            question,
            title=f"Hunk {index + 1} of {len(change.hunks)}",
            blocks=headed_diff(evolve(change, hunks=(hunk,)), glyphs),
            choices={ALLOW: "apply it", REFUSE: "skip it"},
            notes=(),
            is_follow_up=True,
        )
        if key is None:
            return None
        if key == ALLOW:
            chosen.add(index)
    if len(chosen) in (0, len(change.hunks)):
        return Answer(bool(chosen))
    return Answer(True, hunks=frozenset(chosen))


def ask_rules(
    question: Question, proposals: Sequence[str], *, saves: bool
) -> Interview[Answer | None]:
    """Ask about one rule at a time, so that each can be read, edited or left out."""
    rules = []
    for number, proposal in enumerate(proposals, 1):
        which = f"rule {number} of {len(proposals)}" if proposals[1:] else "this rule"
        label = f"Save {which} for the project" if saves else f"Allow {which} in this conversation"
        entry = Field(label, proposal, "grant")
        while True:
            text = yield with_entry(question, entry)
            if text is None:
                return None
            try:
                rules += [parse_rule(text.strip()).text] if text.strip() else []
                break
            except BadRule as error:
                entry = evolve(entry, initial=text, problem=str(error))
    return Answer(True, rules=tuple(rules), saves_rules=saves) if rules else None
