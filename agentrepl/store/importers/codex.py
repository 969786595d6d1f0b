"""This module imports Codex's log: the model's items, and events that repeat or complete them.

A subagent's file is looked for only in the log's folder and below, so not in another day's.
"""

import re
from functools import partial
from typing import Any

from attrs import Factory, define, evolve

from agentrepl.core.blocks import TextBlock, ThinkingBlock
from agentrepl.core.calls import Call, ChangeKind, Facts, FileChange, Result, Status
from agentrepl.core.events import Compacted, Level, Outcome, Usage
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json, at
from agentrepl.store.importers import fields, results
from agentrepl.store.importers.recorder import (
    ImportedBlock,
    LogFormat,
    Recorder,
    own_command,
)

_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Process|Original|Total|Script).*\n)+Output:\n?"
)
_EXIT = re.compile(r"(?:Process exited with code|Exit code:) (-?\d{1,9})")
_JOB = re.compile(r"Process running with session ID (\w+)")
_ABORTED = re.compile(r"(Wall time: .*\n)?aborted( by user.*)?\s*\Z")
_REFUSED = re.compile(r".{0,300}\brejected by user\b.{0,20}\s*\Z")
_FAILED = re.compile(
    r"\w+ (verification )?failed\b|(failed to|unable to|unsupported call|execution error)\b"
    r"|(err|error|tool call error):|failed in sandbox|(patch|exec command) rejected|Script failed"
)

_CONTEXT = re.compile(r"\s*(# AGENTS\.md|</?[a-z_]+[ >])")
_REQUEST = "## My request for Codex:"  # after what an editor adds
_BOOKKEEPING = re.compile(
    r"\w+_(begin|delta|started|request|response|end|updated|applied|metadata|review_mode)"
    r"|world_state|ghost_snapshot|context_compacted|compaction|sub_agent_activity|undo_completed"
    r"|guardian_assessment|view_image_tool_call|agent_reasoning_\w+|turn_diff|plan_update"
)


@frozen
class CallOutput:
    """Holds what a tool gave the model, with the header that Codex adds taken apart."""

    text: str
    body: str  # without the header
    exit_code: int | None = None
    job_id: str | None = None  # of a command that is still running
    is_error: bool = False

    @property
    def stop(self) -> Result | None:
        if self.exit_code is None and _ABORTED.match(self.text):
            return results.cancelled(self.text, "interrupted")
        if self.exit_code is None and self.job_id is None and _REFUSED.match(self.text):
            return results.cancelled(self.text, "refused")
        return None


def parse_output(output: Any) -> CallOutput:
    is_error = at(output, "success") is False
    text = fields.prose(at(output, "content") or output)
    if header := _HEADER.match(text):
        code, job = _EXIT.search(header[0]), _JOB.search(header[0])
        is_error |= text.startswith("Script failed")
        body = text[header.end() :]
        return CallOutput(
            text, body, int(code[1]) if code else None, job[1] if job else None, is_error
        )
    inner = fields.decoded(text) if text.startswith('{"output"') else output
    if (exit_code := fields.number(inner, "metadata", "exit_code")) is not None:
        return CallOutput(fields.text(inner, "output"), fields.text(inner, "output"), exit_code)
    return CallOutput(text, text, is_error=is_error or bool(_FAILED.match(text)))


def result(output: CallOutput, call: Call) -> Result:
    """Return the result that a call's output stands for."""
    if stop := output.stop:
        return stop
    if output.is_error or (output.exit_code and call.name == "apply_patch"):
        return Result.failed(output.body)
    if output.job_id:
        facts = Facts(job_id=output.job_id, job_running=True)
        return Result.succeeded(output.text, facts, output=output.body)
    if output.exit_code is None or call.name == "apply_patch":
        return Result.succeeded(output.body)
    ended = results.command(output.text, output.body, output.exit_code)
    if output.body.startswith("command timed out"):
        return evolve(ended, facts=evolve(ended.facts, timed_out=True))
    return ended


def command_end(event: Json) -> Result:
    printed = fields.text(event, "aggregated_output") or (
        fields.text(event, "stdout") + fields.text(event, "stderr")
    )
    if event.get("status") == "declined":
        return results.cancelled(printed, "refused")
    return results.command(printed, printed, fields.number(event, "exit_code"))


def patch_end(event: Json) -> Result:
    text = fields.text(event, "stdout") + fields.text(event, "stderr")
    if event.get("status") == "declined":
        return results.cancelled(text, "refused")
    if event.get("success") is False or event.get("status") == "failed":
        return Result(Status.FAILED, text)
    changes = fields.mapping(event, "changes")
    return results.changed(text, *(_change(path, changes[path]) for path in sorted(changes)))


def _change(path: str, change: Any) -> FileChange:
    kinds = {"add": ChangeKind.CREATED, "delete": ChangeKind.DELETED}
    if kind := kinds.get(fields.text(change, "type")):
        return results.whole_file(path, fields.text(change, "content"), kind)
    hunks = results.unified_hunks(fields.text(change, "unified_diff"))
    return FileChange(fields.text(change, "move_path") or path, hunks)


def _recognises(record: Json) -> bool:
    kind = fields.text(record, "type")
    is_wrapped = kind in ("session_meta", "response_item", "event_msg", "turn_context")
    # Early versions wrote the items bare.
    is_bare = record.get("record_type") == "state" or {"id", "instructions"} <= record.keys()
    return (is_wrapped and isinstance(record.get("payload"), dict)) or is_bare


def prompt_text(content: object) -> str:
    """Return a user message without the context that Codex sends in the user's name."""
    parts = (fields.prose(part) for part in fields.parts(content))
    return "\n".join(part for part in parts if not _CONTEXT.match(part))


def request(prompt: str) -> str:
    """Return the user's own words, without what an editor put before them."""
    return prompt.partition(_REQUEST)[2] or prompt


@define
class _Job:
    """Tracks a command that outlived its call. The model polls for the rest of its output."""

    call_id: str
    job_id: str
    printed: list[str] = Factory(list)

    def output(self, exit_code: int | None) -> CallOutput:
        text = "".join(self.printed)
        return CallOutput(text, text, exit_code, self.job_id if exit_code is None else None)


class CodexImporter:
    """Takes the records of one log, and passes on once what several of them repeat."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._model = ""
        self._response_id = ""
        self._is_response_over = True
        self._total_usage: Json = {}
        self._origins: dict[str, set[str]] = {}  # which kinds of record have given each text
        self._has_prompt_events = False
        self._search_id = ""
        self._jobs: dict[str, _Job] = {}
        self._polls: dict[str, _Job] = {}
        self._inputs: dict[str, _Job] = {}
        self._settled: set[str] = set()  # by an event, which knows more than the output does

    def __call__(self, record: Json) -> None:
        recorder, kind = self._recorder, fields.text(record, "type")
        payload = fields.mapping(record, "payload")
        recorder.set_time(record.get("timestamp"))
        recorder.start(fields.text(payload, "cwd"))
        if kind == "response_item":
            self._item(payload)
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "turn_context":
            self._model = fields.text(payload, "model") or self._model
        elif kind == "compacted":
            recorder.emit(Compacted(fields.text(payload, "message")))
        elif kind != "session_meta" and not _recognises(record):
            self._item(record)

    def _item(self, item: Json) -> None:
        kind, call_id = fields.text(item, "type"), fields.text(item, "call_id")
        if kind == "message":
            if item.get("role") == "assistant":
                self._say("item", fields.prose(item.get("content")))
            elif item.get("role") == "user" and not self._has_prompt_events:
                self._prompt("item", prompt_text(item.get("content")))
        elif kind == "reasoning":
            for part in fields.items(item, "summary") or fields.items(item, "content"):
                self._think("item", fields.prose(part))
        elif kind == "agent_message":
            self._recorder.notice(fields.prose(item.get("content")))
        elif kind in ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call"):
            self._call(item)
        elif kind in ("web_search_call", "image_generation_call"):
            self._hosted_call(kind, item)
        elif kind == "tool_search_output":
            found = "\n".join(fields.text(tool, "name") for tool in fields.items(item, "tools"))
            self._recorder.end_call(call_id, lambda call: Result.succeeded(found))
        elif kind.endswith("_output"):
            self._is_response_over = True
            self._output(call_id, parse_output(item.get("output")))
        elif not _BOOKKEEPING.fullmatch(kind):
            self._recorder.skip()

    def _event(self, event: Json) -> None:
        recorder = self._recorder
        match kind := fields.text(event, "type"):
            case "user_message":
                images = fields.items(event, "images") + fields.items(event, "local_images")
                self._prompt("event", "[image]\n" * len(images) + fields.text(event, "message"))
            case "agent_message":
                self._say("event", fields.text(event, "message"))
            case "agent_reasoning":
                self._think("event", fields.text(event, "text"))
            case "item_completed":
                self._completed(fields.mapping(event, "item"))
            case "token_count":
                self._count(fields.mapping(event, "info"))
            case "exec_command_end" | "patch_apply_end":
                self._settle(fields.text(event, "call_id"), event)
            case "web_search_end":
                self._search_id = fields.text(event, "call_id")
            case "collab_agent_spawn_end":
                self._nest(fields.text(event, "call_id"), fields.text(event, "new_thread_id"))
            case "thread_name_updated":
                recorder.rename(fields.text(event, "thread_name"))
            case _:
                self._turn_event(kind, event)

    def _turn_event(self, kind: str, event: Json) -> None:
        recorder = self._recorder
        if kind in ("task_complete", "turn_complete"):
            recorder.end_turn()
        elif kind == "turn_aborted":
            recorder.end_turn(Outcome.INTERRUPTED)
        elif kind == "thread_rolled_back":
            recorder.rewind_turns(fields.count(event, "num_turns"))
        elif kind in ("error", "warning", "stream_error"):
            level = Level.ERROR if kind == "error" else Level.WARNING
            recorder.notice(fields.text(event, "message"), level)
        elif not _BOOKKEEPING.fullmatch(kind):
            recorder.skip()

    def _completed(self, item: Json) -> None:
        match item.get("type"):
            case "UserMessage":
                self._prompt("completed", fields.prose(item.get("content")))
            case "AgentMessage":
                self._say("completed", fields.prose(item.get("content")))
            case "CommandExecution" | "FileChange":
                self._settle(fields.text(item, "id"), item)

    def _is_echo(self, origin: str, role: str, text: str) -> bool:
        """Return whether another kind of record has just given the same words.

        Up to three kinds do, in any order.
        """
        key = role + "".join(text.replace("[image]", "").split())
        origins = self._origins.pop(key, set())
        is_echo = bool(origins) and origin not in origins
        self._origins[key] = origins | {origin} if is_echo else {origin}
        if len(self._origins) > 100:
            del self._origins[next(iter(self._origins))]
        return is_echo

    def _prompt(self, origin: str, text: str) -> None:
        self._has_prompt_events |= origin != "item"
        text = request(text)
        if text.strip() and not self._is_echo(origin, "user", text):
            self._is_response_over = True
            self._recorder.prompt(text)

    def _say(self, origin: str, text: str) -> None:
        if not self._is_echo(origin, "assistant", text):
            self._respond(TextBlock.of(text))

    def _think(self, origin: str, text: str) -> None:
        if not self._is_echo(origin, "thought", text):
            self._respond(ThinkingBlock.of(text))

    def _respond(self, block: ImportedBlock) -> None:
        if self._is_response_over:
            self._response_id, self._is_response_over = self._recorder.new_id("response"), False
        self._recorder.respond(self._response_id, [block], self._model)

    def _count(self, info: Json) -> None:
        total, last = (fields.mapping(info, f"{x}_token_usage") for x in ("total", "last"))
        if not last or (total and total == self._total_usage):
            return  # sent again with news of rate limits
        cached = fields.count(last, "cached_input_tokens")
        fresh = max(0, fields.count(last, "input_tokens") - cached)
        usage = Usage(fresh, fields.count(last, "output_tokens"), cached)
        response_id = self._response_id or self._recorder.new_id("response")
        self._recorder.record_usage(response_id, usage, self._model)
        self._total_usage, self._response_id, self._is_response_over = total, "", True

    def _call(self, item: Json) -> None:
        call_id = fields.text(item, "call_id") or fields.text(item, "id")
        own_name = "shell" if item["type"] == "local_shell_call" else "tool_search"
        name = fields.text(item, "name") or own_name
        arguments = item.get("arguments", item.get("input", item.get("action")))
        if isinstance(arguments, str) and isinstance(decoded := fields.decoded(arguments), dict):
            arguments = decoded
        job = self._jobs.get(str(at(arguments, "session_id")))
        if job and name == "write_stdin":
            if not at(arguments, "chars"):
                self._polls[call_id] = job
                return
            self._inputs[call_id] = job
        self._respond(self._recorder.call_block(call_id, name, arguments))

    def _hosted_call(self, name: str, item: Json) -> None:
        """Record a call that ran at the provider's, and so has no output."""
        call_id, self._search_id = fields.text(item, "id") or self._search_id, ""
        arguments = {key: item[key] for key in ("action", "revised_prompt") if key in item}
        block = self._recorder.call_block(call_id, name, arguments)
        self._respond(block)
        result = Result.failed("failed") if item.get("status") == "failed" else Result.succeeded("")
        self._recorder.end_call(block.id, lambda call: result)

    def _output(self, call_id: str, output: CallOutput) -> None:
        if job := self._polls.get(call_id) or self._inputs.get(call_id):
            self._advance(job, output)
            if call_id in self._polls:
                return
        elif output.job_id:
            self._jobs[output.job_id] = job = _Job(call_id, output.job_id)
            self._advance(job, output)
            return
        if call_id not in self._settled or output.stop:
            self._recorder.end_call(call_id, partial(result, output))
        if output.text.startswith('{"agent_id"'):
            self._nest(call_id, fields.text(fields.decoded(output.text), "agent_id"))

    def _advance(self, job: _Job, output: CallOutput) -> None:
        if job.call_id in self._settled or (output.exit_code is None and not output.job_id):
            return
        job.printed.append(output.body)
        code, recorder = output.exit_code, self._recorder
        end = recorder.leave_running if code is None else recorder.end_call
        end(job.call_id, lambda call: result(job.output(code), call))

    def _settle(self, call_id: str, event: Json) -> None:
        is_patch = "changes" in event
        result = (patch_end if is_patch else command_end)(event)
        if event.get("source") == "user_shell":
            command = fields.prose(fields.items(event, "command")[-1:])
            self._recorder.emit(own_command(command, result.shown))
        elif call_id in self._recorder.state.calls and call_id not in self._inputs:
            self._settled.add(call_id)
            self._recorder.end_call(call_id, lambda call: result)

    def _nest(self, call_id: str, thread_id: str) -> None:
        state = self._recorder.state
        if state.path and re.fullmatch(r"[\w-]{1,100}", thread_id):
            for path in state.path.parent.glob(f"rollout-*-{thread_id}.jsonl*"):
                self._recorder.nest(call_id, state.file(path.name))


FORMAT = LogFormat("Codex", _recognises, CodexImporter)
