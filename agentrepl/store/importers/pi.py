"""This module imports pi's log.

That has a whole response on each line, in a tree that forks where the user went back.
"""

import re
from functools import partial

from attrs import evolve

from agentrepl.core.blocks import TextBlock, ThinkingBlock
from agentrepl.core.calls import Call, Facts, FileChange, Result, Status
from agentrepl.core.events import Compacted, Noticed, Outcome, Usage
from agentrepl.core.humanize import line_count
from agentrepl.core.json_data import Json, at
from agentrepl.store.importers import fields, results
from agentrepl.store.importers.recorder import (
    ImportedBlock,
    LogFormat,
    Recorder,
    own_command,
)

_BOOKKEEPING = ("session", "thinking_level_change", "model_change", "label", "custom")
_ENDING = re.compile(r"Command (?:exited with code (-?\d{1,9})|(aborted)|timed out.*)")
_FOOTER = re.compile(
    r"\[(?:Showing lines \d+-\d+ of (\d{1,12})|(\d{1,12}) more lines).*offset=.*\]"
)


def _recognises(record: Json) -> bool:
    kind, role = fields.text(record, "type"), fields.text(record, "message", "role")
    return (kind == "session" and "cwd" in record) or (kind == "message" and bool(role))


class PiImporter:
    """Takes the entries of one log, and notices where the user went back in its tree."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._seqs_before: dict[str, int] = {}  # by the id of each entry, or else its index
        self._seqs_after: dict[str, int] = {}  # by id
        self._last_id = ""

    def __call__(self, record: Json) -> None:
        recorder, kind = self._recorder, fields.text(record, "type")
        recorder.set_time(record.get("timestamp"))
        recorder.start(fields.text(record, "cwd"))
        if not self._follow_tree(record):
            return
        if kind == "message":
            self._message(fields.mapping(record, "message"))
        elif kind == "compaction":
            before = fields.count(record, "tokensBefore") or None
            recorder.emit(Compacted(fields.text(record, "summary"), before))
            kept = str(record.get("firstKeptEntryId") or record.get("firstKeptEntryIndex"))
            if kept in self._seqs_before:
                recorder.state.jumps.summaries[recorder.state.seq] = self._seqs_before[kept]
        elif kind == "branch_summary":
            summary = fields.text(record, "summary")
            recorder.emit(Noticed("The branch that was left is summarised", detail=summary))
        elif kind == "session_info":
            recorder.rename(fields.text(record, "name"))
        elif kind == "custom_message":
            self._message({**record, "role": "custom"})
        elif kind not in _BOOKKEEPING:
            recorder.skip()

    def _follow_tree(self, record: Json) -> bool:
        """Note an entry, and any rewind before it. Return False if it was seen before."""
        entry_id, parent = fields.text(record, "id"), fields.text(record, "parentId")
        state, after = self._recorder.state, self._seqs_after
        if entry_id in self._seqs_before:
            return False
        if entry_id and record.get("type") != "session":
            if self._last_id:
                after[self._last_id] = state.seq
            is_new_root = bool(after) and record.get("parentId", "") is None
            if is_new_root or (parent != self._last_id and parent in after):
                self._recorder.rewind(after.get(parent, 0))
            self._last_id = entry_id
        self._seqs_before.setdefault(self._last_id or str(len(self._seqs_before)), state.seq)
        return True

    def _message(self, message: Json) -> None:
        recorder = self._recorder
        match message.get("role"):
            case "user":
                recorder.prompt(fields.prose(message.get("content")))
            case "assistant":
                self._response(message)
            case "toolResult":
                recorder.end_call(fields.text(message, "toolCallId"), partial(_result, message))
            case "bashExecution":
                code = fields.number(message, "exitCode")
                ending = "stopped" if message.get("cancelled") else f"exit {code}" if code else ""
                command, output = fields.text(message, "command"), fields.text(message, "output")
                recorder.emit(own_command(command, output, ending))
            case "custom" | "hookMessage":
                if message.get("display"):
                    recorder.notice(fields.prose(message.get("content")))
            case _:
                recorder.skip()

    def _response(self, message: Json) -> None:
        recorder, model = self._recorder, fields.text(message, "model")
        response_id = recorder.new_id("response")
        blocks = filter(None, map(self._block, fields.parts(message.get("content"))))
        recorder.respond(response_id, blocks, model)
        tokens = (
            fields.count(message, "usage", x)
            for x in ("input", "output", "cacheRead", "cacheWrite")
        )
        cost = at(message, "usage", "cost", "total")
        is_cost = type(cost) in (int, float) and 0 < cost < 1e6
        recorder.record_usage(response_id, Usage(*tokens), model, float(cost) if is_cost else None)
        match message.get("stopReason"):
            case "aborted":
                recorder.end_turn(Outcome.INTERRUPTED)
            case "error":
                recorder.end_turn(Outcome.FAILED, _why(fields.text(message, "errorMessage")))
            case "stop":
                recorder.end_turn()

    def _block(self, part: Json) -> ImportedBlock | None:
        match part.get("type"):
            case "text":
                return TextBlock.of(fields.text(part, "text"))
            case "thinking":
                return ThinkingBlock.of(fields.text(part, "thinking"))
            case "toolCall":
                name, arguments = fields.text(part, "name"), part.get("arguments")
                if name == "bash" and (seconds := fields.number(arguments, "timeout")):
                    # Our tool of this name, whose row this becomes, counts in milliseconds.
                    arguments = {**part["arguments"], "timeout": seconds * 1000}
                return self._recorder.call_block(fields.text(part, "id"), name, arguments)
        self._recorder.skip()
        return None


def _why(error: str) -> str:
    status, _, body = error.partition(" ")
    message = fields.text(fields.decoded(body), "error", "message")
    return f"{status} {message}" if message else error or "The request failed."


def _result(message: Json, call: Call) -> Result:
    text, is_error = fields.prose(message.get("content")), message.get("isError") is True
    if call.name == "bash":
        return _command(text, is_error)
    if is_error:
        is_stop = text in ("Operation aborted", "Skipped due to queued user message.")
        return results.cancelled(text, "interrupted") if is_stop else Result.failed(text)
    kinds = (fields.text(part, "mimeType") for part in fields.parts(message.get("content")))
    if kind := next(filter(None, kinds), ""):
        return Result.succeeded(text, Facts(media_type=kind), output="")
    match call.name:
        case "read":
            return _read(call, text)
        case "edit":
            hunks = results.numbered_hunks(fields.text(message, "details", "diff"))
            return results.changed(text, FileChange(fields.text(call.arguments, "path"), hunks))
        case "grep":
            return results.matches(call, text, text)
        case "find" | "ls":
            return results.path_listing(text, text)
    return Result.succeeded(text)


def _command(text: str, is_error: bool) -> Result:
    if not is_error:
        return results.command(text, "" if text == "(no output)" else text, 0)
    printed, _, last = text.rstrip().rpartition("\n")
    printed = printed.rstrip("\n").removeprefix("(no output)")
    if not (ending := _ENDING.fullmatch(last)):
        return Result.failed(text)
    if ending[2]:
        return results.cancelled(text, "interrupted", printed)
    if ending[1]:
        return evolve(results.command(text, printed, int(ending[1])), status=Status.FAILED)
    return Result(Status.FAILED, text, Facts(timed_out=True), output=printed, error="timed out")


def _read(call: Call, text: str) -> Result:
    first = fields.count(call.arguments, "offset") or 1
    source, _, last = text.rpartition("\n\n")
    if not (footer := _FOOTER.fullmatch(last)):
        is_to_the_end = "limit" not in call.arguments
        total = first - 1 + line_count(text) if is_to_the_end else None
        return results.file_text(text, text, first, total)
    total = int(footer[1]) if footer[1] else first + source.count("\n") + int(footer[2])
    return results.file_text(text, source + "\n", first, total)


FORMAT = LogFormat("pi", _recognises, PiImporter)
