"""The plain layout's `Approver` and `Console`: each question is asked and answered on a line."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from attrs import evolve

from agentrepl.core.approval import Answer, Request
from agentrepl.core.frozen import frozen
from agentrepl.core.text import clean
from agentrepl.ui.commands.table import CommandError
from agentrepl.ui.plain.narrator import Narrator
from agentrepl.ui.plain.rows import block_lines, indented, labelled
from agentrepl.ui.questions.edit_batch import interview
from agentrepl.ui.questions.question import ALLOW, REFUSE, Interview, Question, Tone, choice, one_of
from agentrepl.ui.source import Navigator
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.blocks import Block
from agentrepl.view.text.clean import reveal
from agentrepl.view.text.glyphs import ASCII

_Outcome = TypeVar("_Outcome")

_WORDS = {"yes": ALLOW, "no": REFUSE}
_BACK = "back"
_PASTED = "That yes came as a paste. Press Enter to give it, or type n."
_TONES = {Tone.PLAIN: "note", Tone.FINE: "fine", Tone.WARNING: "warning", Tone.DANGER: "danger"}
_GLYPHS = evolve(ASCII, dot="with")  # "new file with 3 added"


@frozen
class _OpenQuestion:
    question: Question
    line: str
    answer: asyncio.Future[str | None]
    pasted: str = ""  # a yes that waits for Enter


class LineApprover:
    """Asks one question at a time, and takes lines of input as the replies.

    `before_asking` returns once the content is out and all earlier typing has been set aside.
    """

    def __init__(self, narrator: Narrator, before_asking: Callable[[], Awaitable[None]]) -> None:
        self._narrator = narrator
        self._before_asking = before_asking
        self._queue = asyncio.Lock()
        self._open: _OpenQuestion | None = None
        self._is_refusing = False

    @property
    def is_waiting(self) -> bool:
        return self._open is not None and not self._open.answer.done()

    async def confirm(self, request: Request) -> Answer:
        rows, known = self._narrator.rows, self._narrator.transcript.rows
        row = known[request.call.id]
        if request.effects.runs is None:
            request = evolve(request, editable=None)  # a file's text would need an editor's screen
        heading, asking = f"{rows.name(row)} needs permission: ", f"Allow call {rows.number(row)}?"
        if request.later:
            numbers = ", ".join(str(rows.number(known[each.call.id])) for each in request.later)
            heading, asking = (
                "Permission is needed for ",
                f"Allow calls {rows.number(row)}, {numbers}?",
            )
        try:
            steps = interview(request, _GLYPHS)
            return await self.ask(steps, heading, asking, request.timeout_seconds)
        except TimeoutError:
            return Answer(False, timed_out=True)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self.ask(one_of(question, choices))

    async def ask(
        self, steps: Interview[_Outcome], heading: str = "", asking: str = "", seconds: float = 0
    ) -> _Outcome:
        async with self._queue:
            self._is_refusing = False
            question, said = next(steps), None
            while True:
                question = await self._after_work(question)
                if said is None or question.blocks is not said.blocks:
                    self._narrator.say(*_spoken(question, heading))
                said = question
                reply = None if self._is_refusing else await self._reply(question, asking, seconds)
                try:
                    question = steps.send(reply)
                except StopIteration as end:
                    outcome: _Outcome = end.value
                    return outcome

    async def _after_work(self, question: Question) -> Question:
        """Wait for a question's work, since lines cannot be redrawn, and return how it ended."""
        versions = deque([question], maxlen=1)
        if question.work:
            self._narrator.say(f"Running the {question.work.name}.")
            await question.work.run(versions.append)
        return versions[0]

    def answer(self, line: str, is_pasted: bool = False) -> bool:
        """Offer a line as the reply to the open question, and say whether it was taken."""
        if self._open is None or not self.is_waiting:
            return False
        line = line.strip() or self._open.pasted
        question, word = self._open.question, line.lower()
        if is_pasted and _WORDS.get(word, word) == ALLOW and ALLOW in question.choices:
            self._open = evolve(self._open, pasted=line)
            self._narrator.say(_PASTED)
            return True
        reply: str | None
        if question.is_follow_up and word == _BACK:
            reply = None
        elif question.entry:
            reply = line or question.entry.initial
        else:
            # Where two choices differ by case alone, the one that was typed wins.
            keys = (_WORDS.get(word, line), word)
            reply = next((key for key in keys if key in question.choices), None)
            if reply is None:
                return False
        self._open.answer.set_result(reply)
        return True

    def refuse(self, why: str) -> None:
        """Refuse the open question, and any that follows from it."""
        if self._open and self.is_waiting:
            self._is_refusing = True
            self._open.answer.set_result(None)
            self._narrator.say(f"Refused: {why}.")

    def remind(self) -> None:
        """Say the open question's choices again."""
        if self._open and self.is_waiting:
            self._open = evolve(self._open, pasted="")
            self._narrator.say(self._open.line)

    async def _reply(self, question: Question, asking: str, seconds: float) -> str | None:
        await self._before_asking()
        seconds = 0 if question.is_follow_up else seconds
        line = _choices_line(question, asking) + (
            f", within {seconds:g} seconds" if seconds else ""
        )
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._open = _OpenQuestion(question, reveal(line), answer)
        try:
            self.remind()
            return await asyncio.wait_for(answer, seconds or None)
        finally:
            self._open = None


def _spoken(question: Question, heading: str) -> list[str]:
    risk = f", {question.risk.name.lower()} risk" if question.risk else ""
    lines = [line for block in question.blocks for line in block_lines(block, strict=True)]
    notes = [
        ": ".join(filter(None, [_TONES[note.tone], " ".join(note.subject.split()), note.text]))
        for note in question.notes
    ]
    title = f"{heading}{question.title}{risk}" if heading else f"{question.title.lower()}:"
    return [reveal(title), *indented(lines), *map(reveal, notes)]


def _choices_line(question: Question, asking: str) -> str:
    back = [f"{_BACK}: go back"] if question.is_follow_up else []
    if entry := question.entry:
        keeping = [f"an empty line keeps {entry.initial}"] if entry.initial else []
        return ", ".join([f"{entry.problem} {entry.label}".strip(), *keeping, *back])
    usual = {ALLOW: "allow", REFUSE: "refuse"}
    if not asking and question.choices.get(REFUSE) == "cancel" and ALLOW in question.choices:
        usual = {ALLOW: question.choices[ALLOW], REFUSE: "cancel"}
        asking = f"{usual[ALLOW][:1].upper()}{usual[ALLOW][1:]}?"
    others = [
        f"{key}: {does}"
        for key, does in question.choices.items()
        if does and does != usual.get(key)
    ]
    keys = "y/n" if ALLOW in question.choices else "/".join(question.choices)
    start = f"({keys})" if question.is_follow_up else f"{asking or 'Which one?'} ({keys})"
    return ", ".join([start, *others, *back])


class PlainConsole:
    """Implements `Console` in lines. `on_idle` is called as each started task ends."""

    def __init__(
        self,
        narrator: Narrator,
        approver: LineApprover,
        registry: Registry,
        on_idle: Callable[[], None],
        quit_now: Callable[[], None],
        navigator: Navigator | None,
    ) -> None:
        self.transcript = narrator.transcript
        self.registry = registry
        self.navigator = navigator
        self.numbered = narrator.rows.numbered
        self._quit = quit_now
        self._narrator = narrator
        self._approver = approver
        self._on_idle = on_idle
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def quit(self) -> None:
        self._quit()

    def flash(self, text: str) -> None:
        self._narrator.say(*clean(text).splitlines())

    def open_page(self, title: str, blocks: Sequence[Block]) -> None:
        lines = [line for block in blocks for line in block_lines(block)]
        self._narrator.say(f"{title}:", *indented(lines))

    def start(self, work: Awaitable[object]) -> None:
        task = asyncio.create_task(self._run(work))
        self._tasks.add(task)
        task.add_done_callback(self._done)

    def alert(self, title: str, blocks: Sequence[Block]) -> None:
        self.open_page(title, blocks)

    def prefill(self, prompt: str) -> None:
        self._narrator.say(*labelled("that prompt was", prompt))

    async def ask(
        self,
        title: str,
        blocks: Sequence[Block],
        choices: Mapping[str, str],
        warnings: Sequence[str] = (),
    ) -> str | None:
        return await self._approver.ask(choice(title, blocks, choices, warnings))

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, work: Awaitable[object]) -> None:
        try:
            await work
        except CommandError as error:
            self._narrator.say(*labelled("error", str(error)))

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._on_idle()
        if not task.cancelled():
            task.result()
