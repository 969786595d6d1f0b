"""This module imports Claude Code's log.

That has a line for each block of a response, in a tree that parallel calls fork.
"""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from attrs import evolve

from agentrepl.core.calls import Call, Result
from agentrepl.core.events import Compacted, Level, Noticed, Outcome
from agentrepl.core.json_data import Json, at
from agentrepl.store.importers import api_messages, fields
from agentrepl.store.importers.api_messages import tagged
from agentrepl.store.importers.json_records import Unreadable
from agentrepl.store.importers.record_source import first_records
from agentrepl.store.importers.recorder import LogFormat, Recorder, own_command

TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}  # best last
_BOOKKEEPING = re.compile(
    r"queue-operation|file-history-\w+|(permission-)?mode|last-prompt|agent-\w+|\w+-link|tag"
    r"|worktree-state|relocated|bridge-session|atis-latch|started|result|stream_event"
    r"|rate_limit_event|content-replacement|attribution-snapshot"
)
_CONTEXT = re.compile(r"<(ide_\w+|system-reminder|local-command-caveat)>")
_OUTPUTS = ("local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr")
_AGENT_ID = re.compile(r"^agentId: ([\w-]+)", re.MULTILINE)
_SAVED = re.compile(r"<persisted-output>\s*.{0,100}saved to: (.+)")
_TASKS = ("Task", "Agent")


def _recognises(record: Json) -> bool:
    is_turn = fields.text(record, "type") in ("user", "assistant")
    return (
        ("parentUuid" in record and "sessionId" in record)
        or (is_turn and "content" in fields.mapping(record, "message"))
        or (record.get("type") == "summary" and "leafUuid" in record)
    )


class ClaudeCodeImporter:
    """Takes the records of one agent, the main one or a subagent, in the log's order."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._speakers: dict[str, ClaudeCodeImporter] = {}  # by the uuid of each record
        self._inline: dict[str, ClaudeCodeImporter] = {}  # subagents whose records are in this file
        self._tasks: dict[str, list[str]] = {}  # calls that no subagent has claimed, by prompt
        self._listed: set[str] = set()
        self._logs: dict[str, list[Path]] = {}  # of subagents, by prompt
        self._prompt_parents: dict[str, int] = {}  # with the `seq` before their first prompt
        self._title_rank = 0
        self._command = ""
        self._expects_brief = recorder.parent_id is not None

    def __call__(self, record: Json) -> None:
        uuid = fields.text(record, "uuid")
        if uuid in self._speakers:
            return
        speaker = self._speaker(record)
        if uuid:
            self._speakers[uuid] = speaker
        speaker._take(record)

    def _speaker(self, record: Json) -> "ClaudeCodeImporter":
        """Return the importer of the agent that a record belongs to.

        Version 1, and the output of `claude -p`, mix subagents' records with the main ones.
        """
        task = fields.text(record, "parent_tool_use_id")
        if record.get("isSidechain") is True:
            if known := self._speakers.get(fields.text(record, "parentUuid")):
                return known
            waiting = self._tasks.get(fields.prose(at(record, "message", "content")))
            task = waiting.pop(0) if waiting else ""
        if task not in self._recorder.state.calls:
            return self
        if task not in self._inline:
            self._inline[task] = ClaudeCodeImporter(Recorder(self._recorder.state, task))
        return self._inline[task]

    def _take(self, record: Json) -> None:
        recorder, kind = self._recorder, fields.text(record, "type")
        recorder.set_time(record.get("timestamp"))
        if "cwd" in record or kind in ("user", "assistant"):
            recorder.start(fields.text(record, "cwd"))
        if kind == "assistant":
            self._assistant(record)
        elif kind == "user":
            self._user(record)
        elif kind == "system":
            self._system(record)
        elif kind == "attachment":
            if fields.text(record, "attachment", "type") == "queued_command":
                self._said(fields.parts(at(record, "attachment", "prompt")), is_queued=True)
        elif kind == "progress":
            task = fields.text(record, "parentToolUseID")
            self._nest(record, task, fields.text(record, "data", "agentId"))
        elif kind in TITLES:
            if (rank := list(TITLES).index(kind)) >= self._title_rank:
                self._title_rank = rank
                recorder.rename(fields.text(record, TITLES[kind]))
        elif not _BOOKKEEPING.fullmatch(kind):
            recorder.skip()

    def _assistant(self, record: Json) -> None:
        message = fields.mapping(record, "message")
        self._expects_brief = False
        if record.get("isApiErrorMessage") is True:
            self._recorder.end_turn(Outcome.FAILED, fields.prose(message.get("content")))
        elif not message:
            self._recorder.skip()
        elif fields.prose(message.get("content")) != "No response requested.":
            is_made_up = message.get("model") == "<synthetic>"
            api_messages.respond(
                self._recorder, {**message, "model": ""} if is_made_up else message
            )
        for part in fields.parts(message.get("content")):
            if fields.text(part, "name") in _TASKS:
                call_id, brief = fields.text(part, "id"), fields.text(part, "input", "prompt")
                self._tasks.setdefault(brief, []).append(call_id)
                self._recorder.nest(call_id, self._briefed(record, brief))

    def _briefed(self, record: Json, brief: str) -> Path | None:
        """Find a subagent's log by its first prompt, if just one has that prompt.

        Only a result names its subagent, and a task that runs or was stopped has none.
        """
        state = self._recorder.state
        if state.path is None:
            return None
        home = self._homes(record)[0]
        for listed in (state.path.parent / home / "subagents").glob("agent-*.jsonl"):
            if listed.name not in self._listed:
                path = state.file(home, "subagents", listed.name)
                if path and (first := _first_prompt(path)):
                    self._listed.add(listed.name)
                    self._logs.setdefault(first, []).append(path)
        paths = self._logs.get(brief, [])
        return paths[0] if len(paths) == 1 else None

    def _user(self, record: Json) -> None:
        recorder = self._recorder
        parts = fields.parts(at(record, "message", "content"))
        words = [part for part in parts if part.get("type") != "tool_result"]
        for part in parts:
            if part.get("type") == "tool_result":
                self._result(record, part)
        if not parts and "message" not in record:
            recorder.skip()
        elif record.get("isCompactSummary") is True:
            boundary = Compacted("")
            if isinstance(recorder.held, Compacted):
                boundary, recorder.held = recorder.held, None
            recorder.emit(evolve(boundary, summary=fields.prose(words)))
        elif words and record.get("isMeta") is not True:
            parent = fields.text(record, "parentUuid")
            self._said(words, parent, is_queued=len(words) < len(parts))

    def _result(self, record: Json, block: Json) -> None:
        call_id = fields.text(block, "tool_use_id")
        extra = fields.mapping(record, "toolUseResult") or fields.mapping(record, "tool_use_result")
        self._recorder.end_call(call_id, partial(self._ending, record, block, extra))

    def _ending(self, record: Json, block: Json, extra: Json, call: Call) -> Result:
        result = api_messages.result(block, extra, call)
        if call.name in _TASKS:
            named = _AGENT_ID.search(fields.prose(block.get("content")))
            self._nest(
                record, call.id, fields.text(extra, "agentId") or (named[1] if named else "")
            )
        if saved := _SAVED.match(result.text):
            name = PurePosixPath(saved[1].strip().replace("\\", "/")).name
            files = (
                self._recorder.state.file(x, "tool-results", name) for x in self._homes(record)
            )
            if file := next(filter(None, files), None):
                preview = tagged(result.text, "persisted-output").partition("):\n")[2]
                facts = evolve(result.facts, total_lines=None)
                return evolve(result, facts=facts, output=preview or None, output_file=str(file))
        return result

    def _homes(self, record: Json) -> list[str]:
        """Return the names that the folder of this conversation's other files may have."""
        path = self._recorder.state.path
        return [path.name.partition(".")[0] if path else "", fields.text(record, "sessionId")]

    def _nest(self, record: Json, call_id: str, agent_id: str) -> None:
        if agent_id and call_id not in self._inline:
            name, state = f"agent-{agent_id}.jsonl", self._recorder.state
            files = [state.file(home, "subagents", name) for home in self._homes(record)]
            self._recorder.nest(call_id, next(filter(None, files), state.file(name)))

    def _said(self, parts: list[Json], parent: str = "", *, is_queued: bool = False) -> None:
        recorder = self._recorder
        text = own_words(parts)
        if text.startswith("[Request interrupted by user"):
            recorder.end_turn(Outcome.INTERRUPTED)
        elif self._expects_brief:
            self._expects_brief = False  # the task's row shows it
        elif text and not self._took_command(text):
            if parent in self._prompt_parents and not is_queued:
                recorder.rewind(self._prompt_parents[parent])
            if parent:
                self._prompt_parents.setdefault(parent, recorder.state.seq)
            recorder.prompt(text, is_queued=is_queued)

    def _took_command(self, text: str) -> bool:
        """Record the user's own command or its output, and return whether the text was one.

        They come as two records.
        """
        recorder = self._recorder
        if text.startswith(("<command-", "<bash-input>")):
            name = tagged(text, "command-name") or tagged(text, "command-message")
            slash = f"/{name.removeprefix('/')} {tagged(text, 'command-args')}".strip()
            self._command = tagged(text, "bash-input") or slash
            recorder.end_turn()
            recorder.hold(own_command(self._command))
        elif text.startswith(("<local-command-", "<bash-")):
            output = "\n".join(filter(None, (tagged(text, tag).strip("\n") for tag in _OUTPUTS)))
            if isinstance(recorder.held, Noticed):
                recorder.held = None
                recorder.emit(own_command(self._command, output))
            else:
                recorder.notice(output)
        elif text.startswith("<task-notification>"):
            recorder.notice(tagged(text, "summary") or "A background task ended.")
        else:
            return False
        return True

    def _system(self, record: Json) -> None:
        recorder, content = self._recorder, fields.text(record, "content")
        match fields.text(record, "subtype"):
            case "compact_boundary":
                before = fields.count(record, "compactMetadata", "preTokens")
                recorder.hold(Compacted("", before or None))
            case "turn_duration":
                recorder.end_turn()
            case "local_command":
                self._took_command(content)
            case "api_error" | "error":
                why = fields.text(record, "error", "formatted") or fields.text(
                    record, "error", "message"
                )
                recorder.notice(f"API error{why and ': '}{why}", Level.WARNING)
            case subtype if "refusal" in subtype or record.get("level") in ("warning", "error"):
                recorder.notice(content, Level.WARNING)


def _first_prompt(path: Path) -> str:
    with suppress(OSError, Unreadable):
        for record in first_records(path):
            if record.get("type") == "user":
                return fields.prose(at(record, "message", "content"))
    return ""


def own_words(parts: list[Json]) -> str:
    """Return a prompt without what the editor or the agent put around it."""
    return "\n".join(filter(None, (_without_context(fields.prose(part)) for part in parts)))


def _without_context(text: str) -> str:
    text, start = text.strip(), 0
    while opening := _CONTEXT.match(text, start):
        closing = re.compile(rf"</{opening[1]}>\s*").search(text, start)
        start = closing.end() if closing else len(text)
    return api_messages.without_reminders(text[start:])


FORMAT = LogFormat("Claude Code", _recognises, ClaudeCodeImporter)
