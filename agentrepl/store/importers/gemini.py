"""This module imports Gemini CLI's log.

That is one document that is rewritten, or lines that each replace a message. Either way a message
comes again as it grows, so only what is new in it is passed on.
"""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from attrs import define

from agentrepl.core.blocks import TextBlock, ThinkingBlock
from agentrepl.core.calls import Call, ChangeKind, Facts, FileChange, Result
from agentrepl.core.events import Compacted, ConversationStarted, Level, Outcome, Usage
from agentrepl.core.humanize import line_count
from agentrepl.core.json_data import Json
from agentrepl.store.importers import fields, results
from agentrepl.store.importers.recorder import ImportedBlock, LogFormat, Recorder

_SHELL_HEAD = re.compile(r"(?:Command: (?s:.*?)\nDirectory: .*\n)?(?:Output|Stdout): ")
_SHELL_FOOT = re.compile(
    r"(Stderr|Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)"
)
_EXCERPT = re.compile(r"Showing lines (\d{1,12})-\d+ of (\d{1,12}) total lines")
_CONTENT = "--- FILE CONTENT (truncated) ---\n"

_LEVELS = {"info": Level.INFO, "warning": Level.WARNING, "error": Level.ERROR}
_ENDED = ("success", "error", "cancelled")
_CONTEXT = ("<session_context>", "This is the Gemini CLI. We are setting up")
_PATH_ARGUMENTS = ("file_path", "absolute_path", "dir_path", "path")
_LONGEST_PATH = 1000
_ATTACHED = "--- Content from referenced files ---"


def result(record: Json, call: Call) -> Result:
    """Return the result in one of a message's `toolCalls`."""
    parts = fields.parts(record.get("result"))
    responses = [fields.mapping(part, "functionResponse", "response") for part in parts]
    text = "\n".join(filter(None, (fields.text(each, "output") for each in responses)))
    error = "\n".join(filter(None, (fields.text(each, "error") for each in responses)))
    display = fields.text(record, "resultDisplay")
    if record.get("status") == "cancelled":
        is_refusal = re.search("did not allow|denied", error or text)
        return results.cancelled(error or text, "refused" if is_refusal else "interrupted")
    if error or record.get("status") == "error":
        return Result.failed(error or text or display)
    if kind := next(filter(None, (fields.text(x, "inlineData", "mimeType") for x in parts)), ""):
        return Result.succeeded(text, Facts(media_type=kind), output="")
    text = text or fields.prose(parts) or display
    reader = _READERS.get(call.name)
    return reader(call, text, record) if reader else Result.succeeded(text)


def _shell(call: Call, text: str, record: Json) -> Result:
    if text.startswith("Command was cancelled by user"):
        return results.cancelled(text, "interrupted", text.partition("\n")[2] or None)
    if not (head := _SHELL_HEAD.match(text)):
        return Result.succeeded(text)
    lines, footer = text[head.end() :].split("\n"), dict[str, str]()
    while len(lines) > 1 and (found := _SHELL_FOOT.fullmatch(lines[-1])) and found[1] not in footer:
        footer[found[1]] = found[2]
        lines.pop()
    lines += [footer.get("Stderr", ""), footer.get("Error", "")]
    printed = [line for line in lines if line not in ("(empty)", "(none)")]
    # Newer versions name the code only when it is not 0.
    code = footer.get("Exit Code", "" if "Signal" in footer else "0")
    exit_code = int(code) if re.fullmatch(r"-?\d{1,9}", code) else None
    return results.command(text, "\n".join(printed).rstrip("\n"), exit_code)


def _read(call: Call, text: str, record: Json) -> Result:
    if (excerpt := _EXCERPT.search(text, 0, 500)) and _CONTENT in text:
        return results.file_text(
            text, text.partition(_CONTENT)[2], int(excerpt[1]), int(excerpt[2])
        )
    return results.file_text(text, text, 1, line_count(text))


def _edit(call: Call, text: str, record: Json) -> Result:
    path = fields.text(call.arguments, "file_path")
    if text.startswith(("Successfully created", "Created new file")):
        content = fields.text(call.arguments, "content") or fields.text(
            call.arguments, "new_string"
        )
        return results.changed(text, results.whole_file(path, content, ChangeKind.CREATED))
    hunks = results.unified_hunks(fields.text(record, "resultDisplay", "fileDiff"))
    return results.changed(text, FileChange(path, hunks))


def _names(call: Call, text: str, record: Json) -> Result:
    listing = text.partition("\n")[2].partition("\n\n")[0]
    return results.path_listing(text, re.sub(r"^\[DIR\] (.*)", r"\1/", listing, flags=re.MULTILINE))


def _grep(call: Call, text: str, record: Json) -> Result:
    path, hits = "", []
    for line in text.split("\n"):
        if line.startswith("File: "):
            path = line.removeprefix("File: ")
        elif found := re.fullmatch(r"L(\d{1,12}): ?(.*)", line):
            hits.append(results.hit(call, path, int(found[1]), found[2]))
    is_understood = hits or text.startswith("No matches")
    return results.found_hits(text, hits) if is_understood else Result.succeeded(text)


def _search(call: Call, text: str, record: Json) -> Result:
    count = len(re.findall(r"^\[\d+\] ", text.rpartition("\nSources:\n")[2], re.MULTILINE))
    # The row would show a list of sources in place of the answer, which ends in that list.
    return Result.succeeded(text, Facts(count=count or None))


_READERS: dict[str, Callable[[Call, str, Json], Result]] = {
    "run_shell_command": _shell,
    "read_file": _read,
    "write_file": _edit,
    "replace": _edit,
    "list_directory": _names,
    "glob": _names,
    "grep_search": _grep,
    "search_file_content": _grep,
    "google_web_search": _search,
}


def _recognises(record: Json) -> bool:
    is_reply = record.get("type") == "gemini" and "content" in record
    return is_reply or {"sessionId", "projectHash"} <= record.keys()


def workspace(log: Path | None) -> str:
    """Return the folder that a log's conversation worked in, or "" if that is unknown.

    A log has only a hash of its folder. Newer versions name the folder in a file nearby.
    """
    if log is None or log.parent.name != "chats":
        return ""
    marker = log.parent.parent / ".project_root"
    try:
        if marker.is_symlink() or not marker.is_file():
            return ""
        with marker.open(encoding="utf-8", errors="replace") as file:
            return file.readline(4096).strip()
    except OSError:
        return ""


def folder_hash(folder: str) -> str:
    return hashlib.sha256(folder.encode(errors="surrogateescape")).hexdigest()


def prompt_text(message: Json) -> str:
    text = fields.prose(message.get("displayContent") or message.get("content"))
    return "" if text.lstrip().startswith(_CONTEXT) else text.partition(_ATTACHED)[0]


@define
class _Shown:
    thoughts: int = 0
    text: str = ""


class GeminiImporter:
    """Takes the records of one log, and passes on what is new in each message."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._id = ""
        self._folder = workspace(recorder.state.path)
        # A subagent's folder is that of its conversation.
        self._is_folder_sure = bool(self._folder or recorder.parent_id)
        self._folder_hash = ""
        self._shown: dict[str, _Shown] = {}
        self._seqs_before: dict[str, int] = {}  # by message
        self._statuses: dict[str, str] = {}

    def __call__(self, record: Json) -> None:
        recorder = self._recorder
        recorder.set_time(record.get("timestamp") or record.get("startTime"))
        recorder.start(self._folder)
        if "$rewindTo" in record:
            recorder.rewind(self._seqs_before.get(fields.text(record, "$rewindTo")))
        elif "type" in record:
            self._message(record)
        elif {"$set", "sessionId", "projectHash", "lastUpdated", "summary"} & record.keys():
            header = fields.mapping(record, "$set") or record
            self._id = fields.text(header, "sessionId") or self._id
            self._folder_hash = fields.text(header, "projectHash") or self._folder_hash
            recorder.rename(fields.text(header, "summary"))
            # This is the model's history, with outputs masked, so what is known stays.
            for message in fields.items(header, "messages"):
                if fields.text(message, "id") and message["id"] not in self._shown:
                    self._message(message)
        else:
            recorder.skip()

    def _message(self, message: Json) -> None:
        recorder, kind = self._recorder, fields.text(message, "type")
        message_id = fields.text(message, "id") or recorder.new_id("response")
        is_new = message_id not in self._shown
        shown = self._shown.setdefault(message_id, _Shown())
        self._seqs_before.setdefault(message_id, recorder.state.seq)
        if kind == "gemini":
            self._response(message_id, message, shown)
        elif kind != "user" and kind not in _LEVELS:
            recorder.skip()
        elif is_new:
            self._words(kind, prompt_text(message).strip())

    def _words(self, kind: str, text: str) -> None:
        if kind == "user" and text.startswith("<state_snapshot>"):
            self._recorder.emit(Compacted(text))
        elif kind == "user":
            self._recorder.prompt(text)
        elif text == "Request cancelled.":
            self._recorder.end_turn(Outcome.INTERRUPTED)
        else:
            self._recorder.notice(text, _LEVELS[kind])

    def _response(self, message_id: str, message: Json, shown: _Shown) -> None:
        recorder, model = self._recorder, fields.text(message, "model")
        thoughts = fields.items(message, "thoughts")
        text = fields.prose(
            [x for x in fields.parts(message.get("content")) if not x.get("thought")]
        )
        blocks: list[ImportedBlock] = [
            ThinkingBlock.of("\n\n".join(map(_thought, thoughts[shown.thoughts :]))),
            TextBlock.of("" if shown.text.startswith(text) else text.removeprefix(shown.text)),
        ]
        shown.thoughts, shown.text = max(shown.thoughts, len(thoughts)), text or shown.text
        recorder.respond(message_id, blocks, model)
        for number, call in enumerate(fields.items(message, "toolCalls")):
            if isinstance(call, dict):
                self._call(
                    message_id, model, fields.text(call, "id") or f"{message_id}-{number}", call
                )
            else:
                recorder.skip()
        recorder.record_usage(message_id, _usage(fields.mapping(message, "tokens")), model)

    def _call(self, message_id: str, model: str, call_id: str, call: Json) -> None:
        recorder = self._recorder
        if not self._is_folder_sure:
            self._find_folder(call)
        block = recorder.call_block(call_id, fields.text(call, "name"), call.get("args"))
        recorder.respond(message_id, [block], model)
        status = fields.text(call, "status") or ("success" if call.get("result") else "")
        if status in _ENDED and status != self._statuses.get(call_id):
            self._statuses[call_id] = status
            recorder.set_time(call.get("timestamp"))
            recorder.end_call(call_id, partial(result, call))
        if agent_id := fields.text(call, "agentId"):
            files = (recorder.state.file(self._id, agent_id + end) for end in (".jsonl", ".json"))
            recorder.nest(call_id, next(filter(None, files), None))

    def _find_folder(self, call: Json) -> None:
        """Take as the workspace the folder above the call's path that has the log's hash.

        In a log whose names were changed for sharing, none has it. The first folder that the log
        lists then stands in, since Gemini CLI lists none outside its workspace.
        """
        named = (fields.text(call, "args", name) for name in _PATH_ARGUMENTS)
        path = next(filter(None, named), "")[:_LONGEST_PATH]
        above = (path[: end.start()] for end in re.finditer(r"(?<=.)[/\\]|\Z", path))
        folder = next((each for each in above if folder_hash(each) == self._folder_hash), "")
        self._is_folder_sure = bool(folder)
        is_listed = (call.get("name"), call.get("status")) == ("list_directory", "success")
        if not (folder or self._folder) and is_listed and path.startswith("/"):
            folder = path.rstrip("/")
        if folder:
            self._folder = folder
            self._recorder.emit(ConversationStarted(folder, "", ()))


def _thought(thought: Json) -> str:
    subject = fields.text(thought, "subject").strip()
    description = fields.text(thought, "description").removeprefix("\\n\\n").strip()
    return f"**{subject}**\n\n{description}" if subject else description


def _usage(tokens: Json) -> Usage:
    cached = fields.count(tokens, "cached")
    written = fields.count(tokens, "output") + fields.count(tokens, "thoughts")
    return Usage(max(0, fields.count(tokens, "input") - cached), written, cached)


FORMAT = LogFormat("Gemini CLI", _recognises, GeminiImporter)
