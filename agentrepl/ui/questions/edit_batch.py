"""Asks about the consecutive edits of one response at once: a list of files, then their diffs."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from agentrepl.core.approval import Answer, Request
from agentrepl.core.calls import FileChange
from agentrepl.core.humanize import plural
from agentrepl.ui.questions import approval
from agentrepl.ui.questions.approval import ALWAYS, EDIT, HUNKS, REASON, SAVE
from agentrepl.ui.questions.question import ALLOW, REFUSE, Interview, Note, Question, Tone
from agentrepl.view.text.blocks import Styled
from agentrepl.view.text.glyphs import Glyphs

_SKIPPED = Answer(False, is_skipped=True)


def interview(request: Request, glyphs: Glyphs) -> Interview[Answer]:
    """Ask about a request, together with its later edits if it has any."""
    if not request.later:
        return (yield from approval.interview(request, glyphs))
    requests = [request, *request.later]
    question, rules = _about_edits(requests, glyphs), _proposals(requests)
    while True:
        key = yield question
        answer: Answer | None = Answer(key == ALLOW)
        if key == EDIT:
            return (yield from approval.interview(request, glyphs))
        if key == HUNKS:
            if picked := (yield from _pick(requests, glyphs)):
                return evolve(picked[0], later=tuple(picked[1:]))
            continue
        if key == REASON:
            answer = yield from approval.ask_reason(question)
        elif key in (ALWAYS, SAVE):
            answer = yield from approval.ask_rules(question, rules, saves=key == SAVE)
        if answer:
            return evolve(answer, later=(evolve(answer, rules=()),) * len(request.later))


def _about_edits(requests: Sequence[Request], glyphs: Glyphs) -> Question:
    singles = [approval.about_call(request, glyphs) for request in requests]
    files: dict[str, FileChange] = {}
    for change in (change for request in requests for change in request.changes):
        first = files.get(change.path)
        files[change.path] = evolve(first, hunks=first.hunks + change.hunks) if first else change
    listing = [approval.heading(change, glyphs) for change in files.values()]
    diffs = [block for single in singles for block in (Styled([[("", " ")]]), *single.blocks)]
    choices = {ALLOW: "allow all", REFUSE: "refuse", REASON: "reason to refuse"}
    choices |= {HUNKS: "pick files and hunks", EDIT: "each by itself"}
    return Question(
        approval.titled(
            f"{len(requests)} Edits to {plural(len(files), 'File')}", requests[0], glyphs
        ),
        ", ".join(files),
        [Styled(listing), *diffs] if len(files) > 1 else diffs[1:],
        choices | approval.rule_choices(_proposals(requests)),
        notes=list(dict.fromkeys(_notes(requests, singles))),
        risk=max(single.risk for single in singles),
    )


def _notes(requests: Sequence[Request], singles: Sequence[Question]) -> Iterator[Note]:
    """Yield each warning with its file, and what is fine only if that holds for every edit."""
    for request, single in zip(requests, singles, strict=True):
        path = request.changes[0].path
        for note in single.notes:
            if all(note in other.notes for other in singles):
                yield note
            elif note.tone is not Tone.FINE:
                yield note if path in note.text else evolve(note, subject=path)


def _proposals(requests: Sequence[Request]) -> tuple[str, ...]:
    """Return the rules that would let all the edits run, or none if one of them has no rule."""
    each = [request.decision.proposals for request in requests]
    return tuple(dict.fromkeys(rule for rules in each for rule in rules)) if all(each) else ()


def _pick(requests: Sequence[Request], glyphs: Glyphs) -> Interview[list[Answer] | None]:
    """Ask about each edit in turn. Esc goes back one, and from the first to the whole."""
    answers: list[Answer] = []
    while len(answers) < len(requests):
        request = requests[len(answers)]
        choices = {ALLOW: "apply it", REFUSE: "skip it"}
        choices |= {HUNKS: "hunks"} if len(request.changes[0].hunks) > 1 else {}
        question = evolve(
            approval.about_call(request, glyphs),
            title=f"Edit {len(answers) + 1} of {len(requests)}",
            choices=choices,
            is_follow_up=True,
        )
        key = yield question
        if key is None and not answers:
            return None
        if key is None:
            answers.pop()
        elif key != HUNKS:
            answers.append(Answer(key == ALLOW))
        elif chosen := (yield from approval.ask_hunks(question, request, glyphs)):
            answers.append(chosen)
    if not any(answer.allowed for answer in answers):
        return answers
    return [answer if answer.allowed else _SKIPPED for answer in answers]
