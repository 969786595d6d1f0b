"""The questions from a request to its answer: the call, then whatever the user's choice needs."""

import os

from attrs import evolve

from agentrepl.agent.approval import Answer, Request
from agentrepl.policy.decision import Verdict
from agentrepl.policy.rules import BadRule, parse_rule
from agentrepl.questions.about_call import (
    ALWAYS,
    EDIT,
    HUNKS,
    REASON,
    SAVE,
    about_call,
    headed_diff,
)
from agentrepl.questions.question import ALLOW, REFUSE, Field, Interview, Question, with_entry
from agentrepl.render.glyphs import Glyphs


def interview(request: Request, glyphs: Glyphs) -> Interview[Answer]:
    question = about_call(request, glyphs)
    while True:
        key = yield question
        answer: Answer | None = Answer(False)
        if key == ALLOW:
            answer = Answer(True)
        elif key == REASON:
            answer = yield from _reason(question)
        elif key == EDIT:
            answer = yield from _edit(question, request)
        elif key == HUNKS:
            answer = yield from _hunks(question, request, glyphs)
        elif key in (ALWAYS, SAVE):
            answer = yield from _rules(question, request, saves=key == SAVE)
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


def _reason(question: Question) -> Interview[Answer | None]:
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


def _hunks(question: Question, request: Request, glyphs: Glyphs) -> Interview[Answer | None]:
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


def _rules(question: Question, request: Request, *, saves: bool) -> Interview[Answer | None]:
    """One rule at a time, so that each is read, and can be edited or left out, on its own."""
    proposals, rules = request.decision.proposals, []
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
