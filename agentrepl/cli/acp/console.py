"""Implements `Approver` and `Console` for an editor, where a question is a permission request."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence

from agentrepl.cli.acp.content import as_markdown, diffs, locations, text_content
from agentrepl.cli.acp.reporter import Reporter
from agentrepl.core.approval import Answer, Request
from agentrepl.core.decision import Verdict
from agentrepl.core.events import Level
from agentrepl.core.json_data import Json
from agentrepl.core.json_rpc import ConnectionLost, RpcError
from agentrepl.core.runtime.errors import where_traceback_is
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.ui.commands.table import CommandError
from agentrepl.ui.questions.approval import ALWAYS, SAVE, about_call
from agentrepl.ui.questions.question import ALLOW, REFUSE, Note, Question, Tone
from agentrepl.view.export.markdown import escape_inline
from agentrepl.view.rows.source_text import heading_of
from agentrepl.view.text.blocks import Block, Output, Text
from agentrepl.view.text.clean import reveal
from agentrepl.view.text.glyphs import UNICODE
from agentrepl.view.transcript.items import Row

_KINDS = {REFUSE: "reject_once", ALWAYS: "allow_always", SAVE: "allow_always"}
_LISTED_CALLS = 100

_log = logging.getLogger(__name__)


class EditorApprover:
    """Asks through `request`, and calls `on_cancelled` if the editor ends the turn instead."""

    def __init__(
        self,
        request: Callable[[Json], Awaitable[Json]],
        reporter: Reporter,
        on_cancelled: Callable[[], None],
    ) -> None:
        self._request = request
        self._reporter = reporter
        self._on_cancelled = on_cancelled
        self._queue = asyncio.Lock()  # some editors show one question, and drop the others

    async def confirm(self, request: Request) -> Answer:
        call, rules = self._describe(request), request.decision.proposals
        buttons = {ALLOW: "Allow", REFUSE: "Refuse"}
        if rules:
            named = ", ".join(rules)
            buttons[ALWAYS] = f"Allow in this conversation: {named}"
            buttons[SAVE] = f"Allow in this project: {named}"
        try:
            async with self._queue, asyncio.timeout(request.timeout_seconds or None):
                key = await self._ask(call, buttons, _KINDS)
                if key != REFUSE and request.decision.verdict is Verdict.ASK_TWICE:
                    again = {REFUSE: "Refuse", ALLOW: "Yes, I am sure"}
                    key = key if await self._ask(call, again, _KINDS) == ALLOW else REFUSE
        except TimeoutError:
            return Answer(False, timed_out=True)
        finally:
            self._reporter.forget_content(request.call.id)
        granted = rules if key in (ALWAYS, SAVE) else ()
        return Answer(key != REFUSE, rules=granted, saves_rules=key == SAVE)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
        key = await self.ask("Question", [Text(question)], {**numbered, REFUSE: "No answer"})
        return numbered.get(key)

    async def ask(self, title: str, blocks: Sequence[Block], buttons: Mapping[str, str]) -> str:
        """Ask about something that is no call. It gets one, since a question must have it."""
        call_id, key = f"question_{os.urandom(6).hex()}", REFUSE
        content = [text_content(as_markdown(blocks, strict=True))]
        fields = {"title": reveal(title), "kind": "other", "status": "pending", "content": content}
        async with self._queue:
            self._reporter.send_call(call_id, fields)
            try:
                call = {"toolCallId": call_id, **fields}
                key = await self._ask(call, buttons, {REFUSE: _KINDS[REFUSE]})
            finally:
                status = "failed" if key == REFUSE else "completed"
                self._reporter.send_call(call_id, {"status": status})
        return key

    def _describe(self, request: Request) -> Json:
        question, root = about_call(request, UNICODE), self._reporter.root
        fields = {"toolCallId": request.call.id, **self._reporter.describe(request.call)}
        shown = "" if request.changes else as_markdown(question.blocks, strict=True)
        words = "\n\n".join(filter(None, [_heading(question), shown, _listed(question.notes)]))
        fields["content"] = [text_content(words), *diffs(request.changes, root)]
        fields["locations"] = locations(request.changes, root) or fields["locations"]
        return fields

    async def _ask(self, call: Json, buttons: Mapping[str, str], kinds: Mapping[str, str]) -> str:
        """Return the key of the button that was pressed. Any other reply is `REFUSE`."""
        options = [
            {"optionId": key, "name": reveal(words), "kind": kinds.get(key, "allow_once")}
            for key, words in buttons.items()
        ]
        try:
            reply = await self._request({"toolCall": call, "options": options})
        except (RpcError, ConnectionLost) as error:
            self._reporter.notice(f"Refused, as the editor did not ask: {error}", Level.WARNING)
            return REFUSE
        match reply:
            case {"outcome": {"outcome": "selected", "optionId": str(key)}} if key in buttons:
                return key
            case {"outcome": {"outcome": "cancelled"}}:
                self._on_cancelled()
        return REFUSE


def _heading(question: Question) -> str:
    risk = f" ({question.risk.name.lower()} risk)" if question.risk else ""
    return f"**{escape_inline(question.title)}**{risk}"


def _listed(notes: Sequence[Note]) -> str:
    def line(note: Note) -> str:
        words = escape_inline(reveal(": ".join(filter(None, [note.subject, note.text]))))
        return f"- **{words}**" if note.tone is Tone.DANGER else f"- {words}"

    return "\n".join(map(line, notes))


class EditorConsole:
    """Implements `Console`, with what a command shows as part of the agent's message."""

    navigator = None

    def __init__(self, reporter: Reporter, approver: EditorApprover) -> None:
        self.transcript = reporter.transcript
        self.registry = reporter.registry
        self._reporter = reporter
        self._approver = approver
        self._tasks = TaskSet()

    @property
    def numbered(self) -> Sequence[Row]:
        return list(self.transcript.rows.values())

    def list_calls(self) -> None:
        """Show the latest calls with their numbers, which an editor's own list lacks."""
        if not (rows := self.numbered[-_LISTED_CALLS:]):
            raise CommandError("There has been no call yet.")
        headings = (" ".join(heading_of(self.registry.view(r.call))[:120].split()) for r in rows)
        lines = (f"{row.number:>3}  {text}" for row, text in zip(rows, headings, strict=True))
        self.open_page("Calls", [Output("\n".join(lines))])

    def quit(self) -> None:
        raise CommandError("Close the conversation in the editor.")

    def flash(self, text: str) -> None:
        self._reporter.notice(text)

    def open_page(self, title: str, blocks: Sequence[Block]) -> None:
        self._reporter.say(f"**{escape_inline(title)}**\n\n{as_markdown(blocks)}")

    def alert(self, title: str, blocks: Sequence[Block]) -> None:
        self.open_page(title, blocks)

    def prefill(self, prompt: str) -> None:
        self.open_page("That Prompt Was", [Text(prompt)])

    async def ask(
        self,
        title: str,
        blocks: Sequence[Block],
        choices: Mapping[str, str],
        warnings: Sequence[str] = (),
    ) -> str | None:
        buttons = {key: words[:1].upper() + words[1:] or key for key, words in choices.items()}
        return await self._approver.ask(title, [*blocks, *map(Text, warnings)], buttons)

    def start(self, work: Awaitable[object]) -> None:
        self._tasks.start(work).add_done_callback(self._report_failure)

    async def wait(self) -> None:
        """Return once every command has ended."""
        await self._tasks.wait()

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _report_failure(self, task: asyncio.Future[object]) -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, CommandError):
            self._reporter.notice(str(error))
        elif error:  # the other conversations go on
            _log.error("A command crashed", exc_info=error)
            text = f"Internal error ({type(error).__name__}).{where_traceback_is()}"
            self._reporter.notice(text, Level.ERROR)
