"""What the dialog says about a call. No setting or plugin has a say in it."""

from attrs import evolve

from agentrepl.agent.approval import Request
from agentrepl.calls import ChangeKind, FileChange
from agentrepl.drawing.sources import as_json
from agentrepl.formatters.parts import clipped
from agentrepl.formatters.registry import Registry
from agentrepl.policy.decision import Finding, Risk, Verdict
from agentrepl.questions.question import ALLOW, REFUSE, Note, Question, Tone
from agentrepl.render.blocks import Block, Code, Diff, Styled
from agentrepl.render.clean import reveal
from agentrepl.render.fragments import plain
from agentrepl.render.glyphs import Glyphs

REASON, EDIT, HUNKS, ALWAYS, SAVE = "r", "e", "h", "a", "A"
_BUILT_IN = Registry()
_TASK_CHARACTERS = 28


def about_call(request: Request, glyphs: Glyphs) -> Question:
    call, command = request.call, request.effects.runs
    view = _BUILT_IN.view(call)
    blocks: list[Block] = [] if command is None else [Code(command, "bash")]
    if call.name == "web_fetch" and call.arguments == {"url": view.subject}:
        blocks.append(Code(view.subject, "text"))  # as JSON it would crowd out the warning
    for change in request.changes:
        blocks += headed_diff(change, glyphs)
    subject = command or ", ".join(change.path for change in request.changes) or view.subject
    title = "Run Outside the Sandbox" if request.sandbox_stop else plain(view.title)
    if request.task:
        title += f" {glyphs.dot} task: {reveal(clipped(request.task, _TASK_CHARACTERS))}"
    return Question(
        title,
        subject,
        blocks or [Code(as_json(call.arguments), "json")],
        _choices(request),
        notes=_notes(request),
        risk=request.decision.risk,
    )


def headed_diff(change: FileChange, glyphs: Glyphs) -> list[Block]:
    heading = [("class:strong", change.path), ("", "  ")]
    if change.kind is not ChangeKind.MODIFIED:
        word = "new file" if change.kind is ChangeKind.CREATED else "deleted"
        heading.append(("class:muted", f"{word} {glyphs.dot} "))
    added, removed = f"+{change.added} ", f"{glyphs.minus}{change.removed}"
    return [Styled([[*heading, ("class:added", added), ("class:removed", removed)]]), Diff(change)]


def _choices(request: Request) -> dict[str, str]:
    """A narrow dialog keeps the first word of each."""
    is_twice = request.decision.verdict is Verdict.ASK_TWICE
    choices = {ALLOW: "allow (asks again)" if is_twice else "allow", REFUSE: "refuse"}
    choices[REASON] = "reason to refuse"
    if request.editable is not None:
        choices[EDIT] = "edit"
    if len(request.changes) == 1 and len(request.changes[0].hunks) > 1:
        choices[HUNKS] = "hunks"
    if request.decision.proposals:
        choices[ALWAYS] = f"always: {', '.join(request.decision.proposals)}"
        choices[SAVE] = "save for the project"
    return choices


def _notes(request: Request) -> list[Note]:
    effects, decision = request.effects, request.decision
    notes = [_verdict(finding, request) for finding in decision.findings]
    notes = notes or [Note(decision.reason, Tone.WARNING)]
    shown_by_the_diff = {f"writes {change.path}" for change in request.changes}
    notes = [note for note in notes if note.text not in shown_by_the_diff]
    if request.sandbox_stop:
        notes.insert(0, Note(f"the sandbox stopped it: {request.sandbox_stop}", Tone.WARNING))
    for check in request.checks:
        # "deletes build/: 214 files" takes the place of "deletes build/".
        said = next((note for note in notes if check.text.startswith(f"{note.text}:")), None)
        if said:
            notes[notes.index(said)] = evolve(said, text=check.text)
        elif not _is_said(check.text, notes):
            notes.append(Note(check.text, Tone.WARNING if check.is_warning else Tone.FINE))
    if effects.runs is not None:
        limit = effects.time_limit_seconds
        limits = [
            f"runs in {request.folder or 'the workspace'}",
            "keeps running in the background" if effects.is_background else "",
            "no time limit" if limit is None else f"{limit:g}s limit",
            "sandboxed" if decision.is_sandboxed else "not sandboxed",
        ]
        notes.append(Note(", ".join(filter(None, limits))))
    return list(dict.fromkeys(notes))


def _is_said(check: str, notes: list[Note]) -> bool:
    verb, _, path = check.partition(" outside the workspace: ")
    return any(note.text.startswith(f"{verb} {path} (outside the workspace)") for note in notes)


def _verdict(finding: Finding, request: Request) -> Note:
    tone = Tone.DANGER if finding.risk >= Risk.HIGH else Tone.WARNING
    if finding.verdict.runs_unasked:
        tone = Tone.FINE
    is_a_part = request.effects.runs is not None and len(request.decision.findings) > 1
    return Note(finding.note, tone, finding.subject if is_a_part else "")
