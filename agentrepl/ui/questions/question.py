"""Describes what a dialog shows and offers, whichever way it is drawn."""

from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from enum import Enum, auto
from typing import TypeVar

from attrs import evolve, field

from agentrepl.core.decision import Risk
from agentrepl.core.frozen import frozen
from agentrepl.view.text.blocks import Block, Styled, Text

ALLOW, REFUSE = "y", "n"
_TYPE = "t"


class Tone(Enum):
    """Grades a note, from the least to the most alarming."""

    PLAIN = auto()
    FINE = auto()
    WARNING = auto()
    DANGER = auto()


@frozen
class Note:
    text: str
    tone: Tone = Tone.PLAIN
    subject: str = ""  # the part of a command that it is about


@frozen
class Field:
    """Asks for text that the user types, starting from `initial`."""

    label: str
    initial: str = ""
    accepts: str = "accept"  # what Enter does
    problem: str = field(default="", kw_only=True)  # with the last try
    file_name: str = field(default="", kw_only=True)  # if given, it is edited in $EDITOR


@frozen
class Work:
    """Names what goes on while a question is open, and shows newer versions of that question.

    The last one that it shows has no work. Any reply cancels it, and Esc does no more than that.
    """

    name: str
    run: Callable[[Callable[["Question"], None]], Awaitable[None]]


@frozen
class Question:
    """Holds one step of a dialog, answered by a key of `choices` or by text for its `entry`."""

    title: str
    subject: str  # for the one line that stands for it while it is parked
    blocks: Sequence[Block]
    choices: Mapping[str, str] = field(factory=dict)
    notes: Sequence[Note] = field(default=(), kw_only=True)
    risk: Risk = field(default=Risk.NONE, kw_only=True)
    entry: Field | None = field(default=None, kw_only=True)
    is_follow_up: bool = field(default=False, kw_only=True)  # Esc goes back, instead of refusing
    lead: int = field(default=0, kw_only=True)  # the block that the user asked to see
    work: Work | None = field(default=None, kw_only=True)

    @property
    def numbers(self) -> list[str]:
        """Return the keys whose words are in the body, where the last block has a line for each."""
        return [key for key, words in self.choices.items() if key.isdigit() and not words]


_Outcome = TypeVar("_Outcome")

# An interview yields each question and is sent the reply, or None for Esc. Being a generator,
# it has the next question ready before the next key is read.
Interview = Generator[Question, str | None, _Outcome]


def with_entry(question: Question, entry: Field) -> Question:
    """Return a follow-up that shows the same content and asks for text."""
    return evolve(question, choices={}, entry=entry, is_follow_up=True)


def choice(
    title: str, blocks: Sequence[Block], choices: Mapping[str, str], warnings: Sequence[str]
) -> Interview[str | None]:
    """Ask one question, for the key of a choice."""
    notes = [Note(warning, Tone.WARNING) for warning in warnings]
    subject = blocks[0].source[:200].partition("\n")[0]
    return (yield Question(title, subject, blocks, choices, notes=notes))


def one_of(text: str, choices: Sequence[str]) -> Interview[str | None]:
    """Ask for one of the choices. The first nine have keys from 1, and `t` types an answer."""
    numbered = {str(number): choice for number, choice in enumerate(choices[:9], 1)}
    lines = [[("class:key", key), ("", f"  {choice}")] for key, choice in numbered.items()]
    offered = {**dict.fromkeys(numbered, ""), _TYPE: "type an answer", REFUSE: "no answer"}
    question = Question("Question", text, [Text(text + "\n\n"), Styled(lines)], offered)
    entry = Field("Your answer", accepts="answer")
    while (key := (yield question)) == _TYPE:
        typed = yield with_entry(question, entry)
        if typed and typed.strip():
            return typed.strip()
    return numbered.get(key or "")
