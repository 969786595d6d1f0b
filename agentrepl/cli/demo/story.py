"""This module decides what the demo's model says and does next.

It claims only what the results show.
"""

import re
import textwrap
from collections.abc import Sequence
from functools import partial

from attrs import evolve

from agentrepl.agent.calls.results import REFUSED, refused_because
from agentrepl.agent.context.changed_files import FILES_CHANGED
from agentrepl.agent.context.system_prompt import PLAN_BEGINS, PLAN_ENDS
from agentrepl.cli.demo.project import (
    BILL,
    BUG,
    EXAMPLES_COMMAND,
    FIX,
    TEST_COMMAND,
    TESTS,
)
from agentrepl.core.blocks import TextBlock, ToolResultBlock, ToolUseBlock
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.model.protocol import Model
from agentrepl.model.request import Message
from agentrepl.model.scripted import Reply, ScriptedModel, Use

_VERDICT = re.compile(r"^(?:OK|FAILED \(.*)$", re.MULTILINE)
_NOTES = PLAN_BEGINS, PLAN_ENDS, FILES_CHANGED  # which the user did not type

OPENING_PROMPT = "Splitting $100 three ways loses a cent. Find out why and fix it."

_GO_ON = re.compile(
    r"\W*(please |ok,? )?(y|yes|ok|okay|sure|go|go on|go ahead|continue|carry on|retry|try again"
    r"|again|do it|fix it|apply it|run it)(,? please)?\W*",
    re.IGNORECASE,
)
_SCRIPTED = "I'm only a script, so I can't take up what you typed."
_OFFER = "This demo is scripted: type `go on` and I'll ask again."
_REAL = "For a real conversation, `/quit`, set `ANTHROPIC_API_KEY` and run `agentrepl`."
_FIX_BLOCK = f"```python\n{textwrap.dedent(FIX)}\n```"
_KEYS = """\
Every call above is a row that you can go to:

| Key | Does | Key | Does |
|---|---|---|---|
| `Esc` | browse the rows | `/` | search everything |
| `j` `k` | move down, up | `]e` `[e` | next, previous failure |
| `Enter` | unfold a row | `y` | copy it |
| `o` | open it full screen | `i` | back to the prompt |

Press `Esc` to try them, then `?` for all the keys."""
_UNDO = (
    "Now **undo my last change**: press `Esc`, then `[c` to go to it, then `u`. `D` reviews all."
)
_PLAIN_UNDO = "Type `/undo` to take my last change back, and `/redo` to have it again."
_PLAIN_KEYS = (
    "Every call above has a number. Type `/show 3` to read all of call 3, "
    "and `/help` for the other commands."
)
_PLAN = (
    ("Find where the bill is split", "Reading the code"),
    ("Reproduce the lost cent", "Running the tests"),
    ("Fix it, update the examples and test again", "Fixing the split"),
)
_RUN_TESTS = Use("bash", {"command": TEST_COMMAND, "description": "Run the tests"})
_UPDATE_EXAMPLES = Use("bash", {"command": EXAMPLES_COMMAND, "description": "Update the examples"})
_LOOK_AROUND = (
    Use("glob", {"pattern": "**/*.py"}),
    Use("grep", {"pattern": "split_evenly"}),
    Use("read", {"file_path": BILL}),
    Use("read", {"file_path": TESTS}),
    Use("read", {"file_path": "splitbill/rounding.py"}),
)

WELCOME = (
    "This is a demo: the model is scripted, but the tools are real. "
    "They work in a scratch project that is deleted when you quit."
)
_PACE_SECONDS = 0.055


@frozen
class Step:
    """Holds a call and what came of it."""

    name: str
    arguments: Json
    text: str
    is_error: bool

    @property
    def is_verdict(self) -> bool:
        """Return whether this ran the tests to their end."""
        return self.name == "bash" and bool(_VERDICT.search(self.text))

    @property
    def is_pass(self) -> bool:
        return self.is_verdict and not self.is_error

    @property
    def is_for_examples(self) -> bool:
        return self.arguments == _UPDATE_EXAMPLES.arguments

    @property
    def was_refused(self) -> bool:
        return self.text.startswith((REFUSED.text, refused_because("").text))

    @property
    def may_have_edited(self) -> bool:
        return self.name == "edit" and not self.was_refused

    def find(self, pattern: str) -> str:
        found = re.search(pattern, self.text, re.MULTILINE)
        return found[1] if found else ""


@frozen
class Situation:
    """Sums up the conversation so far, as the script needs it."""

    steps: Sequence[Step]
    latest: Sequence[Step]  # those that the model has not yet answered
    prompt: str  # what the user has said since its last response

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Situation":
        uses: dict[str, ToolUseBlock] = {}
        steps: list[Step] = []
        answered, prompt = 0, ""
        for message in messages:
            if message.role == "assistant":
                answered, prompt = len(steps), ""
            for block in message.blocks:
                if isinstance(block, ToolUseBlock):
                    uses[block.id] = block
                elif isinstance(block, ToolResultBlock):
                    use = uses[block.answered_id]
                    steps.append(Step(use.name, use.arguments, block.text, block.is_error))
                elif isinstance(block, TextBlock) and message.role == "user":
                    prompt = prompt if block.text.startswith(_NOTES) else block.text
        return cls(steps, steps[answered:], prompt)

    def done(self, name: str) -> list[Step]:
        return [step for step in self.steps if step.name == name and not step.is_error]

    @property
    def verdict(self) -> Step | None:
        """Return the last test run, unless the code may have been edited after it."""
        for step in reversed(self.steps):
            if step.is_verdict:
                return step
            if step.may_have_edited:
                break
        return None

    @property
    def setback(self) -> Step | None:
        """Return a command or edit that has just been refused, stopped or has gone wrong."""
        gone_wrong = (
            step
            for step in self.latest
            if step.name in ("bash", "edit") and step.is_error and not step.is_verdict
        )
        return next(gone_wrong, None)


def next_reply(messages: Sequence[Message], *, is_plain: bool = False) -> Reply:
    situation = Situation.of(messages)
    keys = _PLAIN_KEYS if is_plain else _KEYS
    undo = (_PLAIN_UNDO if is_plain else _UNDO) if situation.done("edit") else ""
    step = _next_step(situation, f"{keys}\n\n{undo}".rstrip())
    if not situation.prompt:
        return _change_course(situation, situation.setback) if situation.setback else step
    if situation.prompt == OPENING_PROMPT and not situation.steps:
        return step
    if _GO_ON.fullmatch(situation.prompt) and step.calls:
        heard = f"{_acknowledge(situation.setback)} " if situation.setback else ""
        return evolve(step, thinking="", text=f"{heard}Picking the script up where it stopped.")
    if situation.setback:
        return _change_course(situation, situation.setback)
    if step.calls:
        return Reply(f"{_SCRIPTED} {_standing(situation)} Type `go on` and I'll carry on.")
    return Reply(f"{_SCRIPTED} {_standing(situation)} {_REAL}\n\n{keys}")


def _next_step(situation: Situation, keys: str) -> Reply:
    plans, verdict, is_edited = (
        situation.done("todo_write"),
        situation.verdict,
        situation.done("edit"),
    )
    if not plans:
        return Reply(
            thinking="A cent that vanishes smells of rounding. I'll see it fail before I fix it.",
            calls=[_todos(done=0)],
        )
    if not any(step.arguments["file_path"] == BILL for step in situation.done("read")):
        return Reply("I'll look at the code and its tests.", calls=_LOOK_AROUND)
    if is_edited and not any(step.is_for_examples for step in situation.done("bash")):
        remark = "The README's examples come from the old code. A script rewrites them."
        return Reply(remark, calls=[_UPDATE_EXAMPLES])
    if verdict is None and is_edited:
        return Reply(thinking="Now the same tests again.", calls=[_RUN_TESTS])
    if verdict is None:
        remark = "`split_evenly` is where the shares are made. The tests should show what it loses."
        return Reply(thinking=remark, calls=[*_advance(situation, done=1), _RUN_TESTS])
    if verdict.is_pass:
        if finish := _advance(situation, done=len(_PLAN)):
            return Reply(calls=finish)
        return Reply(f"{_conclusion(verdict, bool(is_edited))}\n\n{keys}")
    if is_edited:
        return Reply(f"I made the edit, but the tests still fail, and my script ends here. {_REAL}")
    return _propose_edit(situation, verdict)


def _propose_edit(situation: Situation, verdict: Step) -> Reply:
    seen = verdict.find(r"^AssertionError: (\d+ != \d+)$")
    calls = [Use("edit", {"file_path": BILL, "old_string": BUG, "new_string": FIX})]
    if any(step.name == "edit" for step in situation.steps):
        # The user has had time to change the file.
        calls.insert(0, Use("read", {"file_path": BILL}))
    return Reply(
        f"{f'There it is: `{seen}`.' if seen else 'The tests fail.'} Each share is rounded on its "
        "own, so nobody pays the remainder. I'll hand out the spare cents one each.",
        calls=[*_advance(situation, done=2), *calls],
    )


def _advance(situation: Situation, *, done: int) -> list[Use]:
    """Return the call that marks so many todos as done, unless the list says so already."""
    todos = _todos(done=done)
    return [] if situation.done("todo_write")[-1].arguments == todos.arguments else [todos]


def _todos(*, done: int) -> Use:
    statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(_PLAN)
    todos = [
        {"content": content, "status": status, "activeForm": active}
        for (content, active), status in zip(_PLAN, statuses, strict=False)
    ]
    return Use("todo_write", {"todos": todos})


def _conclusion(verdict: Step, is_edited: bool) -> str:
    tests = verdict.find(r"^Ran (\d+ tests?)") or "the tests"
    if not is_edited:
        return f"All {tests} pass, so there is nothing left to fix."
    return (
        f"Fixed, and **all {tests} pass**.\n\n"
        "- `round()` gave everyone $33.33, a cent short in all.\n"
        "- `divmod()` keeps the remainder, and the first seats pay it.\n\n"
        "```python\nsplit_evenly(10000, people=3)  # [3334, 3333, 3333]\n```"
    )


def _acknowledge(setback: Step) -> str:
    if setback.name == "edit":
        if setback.was_refused:
            return f"You refused the edit, so I haven't changed `{BILL}`."
        return "The edit didn't finish."
    if setback.was_refused:
        return "You refused the command, so it never ran for real and changed nothing."
    if setback.is_for_examples:
        return "The script for the examples didn't run to its end."
    return "The tests didn't run to their end."


def _change_course(situation: Situation, setback: Step) -> Reply:
    if situation.done("edit"):
        path = (
            f"The edit is in, but **untested**. To check it yourself:\n\n```sh\n{TEST_COMMAND}\n```"
        )
    elif setback.name == "edit":
        path = f"To make the fix by hand, end `split_evenly` like this:\n\n{_FIX_BLOCK}"
    else:
        path = (
            "From reading alone, `split_evenly` rounds each share and drops the remainder. "
            f"This should fix it, though I haven't tested it:\n\n{_FIX_BLOCK}"
        )
    return Reply(f"{_acknowledge(setback)} {path}\n\n{_OFFER}")


def _standing(situation: Situation) -> str:
    verdict = situation.verdict
    if verdict and verdict.is_pass:
        return "The tests passed when I last ran them."
    if not situation.done("edit"):
        return "I haven't finished the fix."
    return "The edit is in, but the tests fail." if verdict else "The edit is in, but untested."


def demo_model(*, is_plain: bool = False) -> Model:
    return ScriptedModel(partial(next_reply, is_plain=is_plain), pace_seconds=_PACE_SECONDS)
