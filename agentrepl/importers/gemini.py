"""Gemini CLI's log: one document that is rewritten, or lines that each replace a message.

Either way a message comes again as it grows, so only what is new in it is passed on.
"""

import hashlib
import re
from functools import partial
from pathlib import Path

from attrs import define

from agentrepl.calls import Json
from agentrepl.events import Compacted, ConversationStarted, Level, Outcome, Usage
from agentrepl.importers import fields, gemini_results
from agentrepl.importers.recorder import REWOUND, Format, Recorder, text_block, thinking_block

_LEVELS = {"info": Level.INFO, "warning": Level.WARNING, "error": Level.ERROR}
_ENDED = ("success", "error", "cancelled")
_CONTEXT = ("<session_context>", "This is the Gemini CLI. We are setting up")
_PATH_ARGUMENTS = ("file_path", "absolute_path", "dir_path", "path")
_LONGEST_PATH = 1000
_ATTACHED = "--- Content from referenced files ---"


def _recognises(record: Json) -> bool:
    is_reply = record.get("type") == "gemini" and "content" in record
    return is_reply or {"sessionId", "projectHash"} <= record.keys()


def workspace(log: Path | None) -> str:
    """A log has only a hash of its folder. Newer versions name the folder in a file nearby."""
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


class Gemini:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._id = ""
        self._folder = workspace(recorder.ledger.path)
        # A subagent's folder is that of its conversation.
        self._is_folder_sure = bool(self._folder or recorder.parent_id)
        self._folder_hash = ""
        self._shown: dict[str, _Shown] = {}
        self._statuses: dict[str, str] = {}

    def __call__(self, record: Json) -> None:
        recorder = self._recorder
        recorder.clock(record.get("timestamp") or record.get("startTime"))
        recorder.start(self._folder)
        if "$rewindTo" in record:
            recorder.end_turn()
            recorder.notice(REWOUND)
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
        blocks = [
            thinking_block("\n\n".join(map(_thought, thoughts[shown.thoughts :]))),
            text_block("" if shown.text.startswith(text) else text.removeprefix(shown.text)),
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
        recorder.spend(message_id, _usage(fields.mapping(message, "tokens")), model)

    def _call(self, message_id: str, model: str, call_id: str, call: Json) -> None:
        recorder = self._recorder
        if not self._is_folder_sure:
            self._find_folder(call)
        block = recorder.call_block(call_id, fields.text(call, "name"), call.get("args"))
        recorder.respond(message_id, [block], model)
        status = fields.text(call, "status") or ("success" if call.get("result") else "")
        if status in _ENDED and status != self._statuses.get(call_id):
            self._statuses[call_id] = status
            recorder.clock(call.get("timestamp"))
            recorder.end_call(call_id, partial(gemini_results.result, call))
        if agent_id := fields.text(call, "agentId"):
            files = (recorder.ledger.file(self._id, agent_id + end) for end in (".jsonl", ".json"))
            recorder.nest(call_id, next(filter(None, files), None))

    def _find_folder(self, call: Json) -> None:
        """The one above the call's path that has the log's hash.

        None has in a log whose names were changed for sharing. The first folder that it lists
        then stands in, since Gemini CLI lists none outside its workspace.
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


FORMAT = Format("Gemini CLI", _recognises, Gemini)
