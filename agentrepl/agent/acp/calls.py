"""Gathers what an agent reports of one call, and reads it as one of ours, with its effects."""

import asyncio
import re
import shlex
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from agentrepl.agent.acp.log_masker import with_mask_note
from agentrepl.agent.acp.profiles import Profile
from agentrepl.core.calls import AGENT_CALL, Call, Facts, LiveOutput, Result, Status
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.policy.secrets.redactor import Redactor
from agentrepl.store.importers import fields
from agentrepl.tools.shell.capture import LIVE_CHARS, Capture
from agentrepl.tools.shell.pipeline import answer_of_exit_one
from agentrepl.tools.shell.results import read_checks

_OUR_KEYS = {
    "filePath": "file_path",
    "filepath": "file_path",
    "notebook_path": "file_path",
    "oldString": "old_string",
    "newString": "new_string",
    "replaceAll": "replace_all",
}
_HOOK_KINDS = {"Bash": "execute"} | dict.fromkeys(
    ("Edit", "Write", "NotebookEdit", "apply_patch"), "edit"
)
_ROW_NAMES = {"read": "read", "edit": "edit", "execute": "bash", "fetch": "web_fetch"}
# A formatter or a rule of ours would mistake a call of such a name, if we could not read it.
_TAKEN = {"bash", "exec_command", "shell", "read", "edit", "write", "grep", "glob", "task"}
_TAKEN |= {"web_fetch", "web_search", "todo_write", "apply_patch"}
_PATCH_PATH = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.M)
_GEMINI_FOLDER = re.compile(r"\[in (.+?)\](?= \(| \[background\]$|$)")
_GEMINI_TODOS = re.compile(r"write_todos__write_todos_[\d_]+")  # only its id names the tool
_EXIT_LINE = re.compile(r"\AExit code \d+\n?")
_SILENT_EXIT = re.compile(r"Command exited with code: (\d{1,3})")  # Gemini's, in place of no output
_FENCED = re.compile(r"(`{3,})[\w+#-]*\n((?:(?!\1).*\n)*+)\1\n?")
_PADDING = re.compile(r"(?<! ) +$", re.M)


class Release(NamedTuple):
    """Tells an agent whether a call that it holds may run."""

    is_allowed: bool
    reason: str = ""  # for its model: why not, or what was changed
    new_input: Json | None = None


class Ending(Enum):
    REPORTED = auto()  # by the agent
    INTERRUPTED = auto()
    LEFT_RUNNING = auto()  # the agent went on without it
    LOST = auto()  # the agent died, or never said


class AgentCall:
    """Holds one call as it stands. `id` is that of its row, which no other row has."""

    def __init__(
        self,
        row_id: str,
        profile: Profile,
        workspace: Workspace,
        new_file: Callable[[], Path],
        redactor: Redactor,
    ) -> None:
        self.id = row_id
        self.redactor = redactor  # for its output, from the first piece on
        self.kind = self.status = self.folder = ""
        self.input: dict[str, Any] = {}  # as the agent names its arguments
        self.has_hook = False  # so it can be given a reason, or another command
        self.is_reported = False  # a hook can come first, or alone
        self.is_background = False
        self.ending: Ending | None = None
        self.ended = asyncio.Event()
        self._profile = profile
        self._workspace = workspace
        self._new_file = new_file
        self._tool = self._title = ""
        self._locations: list[str] = []
        self._content: list[Json] = []
        self._raw_output: object = None
        self._exit_code: int | None = None
        self._terminal: Capture | None = None

    def take_hook(self, event: Json) -> None:
        """Take a hook's account of the call, which no later report overrules."""
        self._tool = self._title = fields.text(event, "tool_name")
        self.kind = _HOOK_KINDS.get(self._tool, "other")
        self.input = dict(fields.mapping(event, "tool_input"))
        self.folder, self.has_hook = fields.text(event, "cwd"), True
        self._note_background_tool()

    def take_report(self, update: Json, *, is_question: bool = False) -> None:
        """Apply an update, in which a missing field is unchanged."""
        self.is_reported = True
        if isinstance(update.get("content"), list):
            self._content = update["content"]
        if not self.has_hook:
            self._take_description(update)
        if is_question:
            return
        self.status = fields.text(update, "status") or self.status
        if self.status == "completed" and self._title == self._profile.unknown_tool_title:
            self.status = "failed"
        self._raw_output = update.get("rawOutput", self._raw_output)
        if data := fields.text(update, "_meta", "terminal_output", "data"):
            data = data if self._terminal else _EXIT_LINE.sub("", data)
            self._terminal = self._terminal or Capture(self._new_file, self.redactor)
            self._terminal.feed(data.encode())
        for path in (
            ("_meta", "terminal_exit", "exit_code"),
            ("rawOutput", "exit_code"),
            ("rawOutput", "metadata", "exit"),
        ):
            if (code := fields.number(update, *path)) is not None:
                self._exit_code = code

    def _take_description(self, update: Json) -> None:
        self._title = fields.text(update, "title") or self._title
        is_named_by_title = self._profile.asks_once_started and not self._tool
        self._tool = self._tool or fields.text(update, "name") or self._title * is_named_by_title
        if self.kind in ("", "other"):
            self.kind = fields.text(update, "kind") or self.kind
        self.input |= fields.mapping(update, "rawInput")
        self._note_background_tool()
        paths = [fields.text(each, "path") for each in fields.items(update, "locations")]
        self._locations = list(filter(None, paths)) or self._locations
        self.folder = (
            fields.text(self.input, "workdir") or fields.text(self.input, "cwd") or self.folder
        )
        if self._profile.title_is_command and self.status in ("", "pending") and self._text:
            self.is_background = self._text.endswith(" [background]")
            self.folder = found[1] if (found := _GEMINI_FOLDER.match(self._text)) else self.folder

    def _note_background_tool(self) -> None:
        if self._tool in self._profile.background_tools and fields.text(self.input, "command"):
            self.kind, self.is_background = "execute", True

    def end(self, ending: Ending) -> None:
        self.ending = self.ending or ending
        self.ended.set()

    @property
    def likely_name(self) -> str:
        """Return a name for the row while the arguments are still coming."""
        if self._tool.lower() == "write":
            return "write"
        return _ROW_NAMES.get(self.kind) or self._tool or AGENT_CALL

    @property
    def diffs(self) -> list[Json]:
        return [each for each in self._content if fields.text(each, "type") == "diff"]

    def as_call(self) -> Call:
        """Return the call under the name and the arguments that our formatters and rules know."""
        given = {_OUR_KEYS.get(key, key): value for key, value in self.input.items()}
        if self._tool.startswith("mcp__"):
            return Call(self.id, self._tool, self.input.copy())
        if self.kind == "execute" and (command := self._command):
            kept = dict(_only(given, "description", "run_in_background"))
            kept |= {"run_in_background": True} if self.is_background else {}
            folder = self._workspace.display(self.cwd)
            kept |= {"workdir": folder} if self.cwd != self._workspace.root else {}
            return Call(self.id, "bash", {"command": command, **kept})
        known = self._file_call(given) or self._other_call(given)
        if known is None and self._tool and self._tool.lower() not in _TAKEN:
            known = self._tool, given
        untold = {"kind": self._tool or self.kind, "title": self._title, "input": given}
        return Call(self.id, *(known or (AGENT_CALL, untold)))

    @property
    def cwd(self) -> Path:
        return self._resolve(self.folder or ".")

    def effects(self, call: Call) -> Effects:
        """Declare what the call does. One that cannot be read counts as able to do anything."""
        arguments = call.arguments
        if call.name == "bash":
            is_background = bool(arguments.get("run_in_background"))
            return Effects(runs=fields.text(arguments, "command"), is_background=is_background)
        if call.name.startswith("mcp__"):
            return Effects(server=call.name.split("__")[1])
        if self.kind == "edit" and (paths := self._paths(arguments)):
            return Effects(writes=paths)
        if self.kind in ("read", "search"):
            return Effects(reads=self._paths(arguments) or (self._workspace.root,))
        if call.name == "web_fetch":
            return Effects(fetches=(arguments["url"],))
        is_inert = call.name in ("task", "todo_write") or self.kind == "think"
        is_inert |= self._profile.title_is_command and bool(_GEMINI_TODOS.fullmatch(self.id))
        return Effects() if is_inert else Effects(server=self._profile.name)

    def live(self) -> LiveOutput | None:
        """Return what a running command has printed so far."""
        if self._terminal:
            return self._terminal.live()
        if self.kind != "execute" or self._profile.title_is_command or not self._text:
            return None
        capture, text = Capture(self._new_file, self.redactor.fork()), _unfenced(self._text)
        capture.feed(text[-LIVE_CHARS:].encode())
        return LiveOutput(capture.live().tail, len(text.splitlines()))

    def result(self, call: Call) -> Result:
        """Return the result of a call that has ended, without its secrets. It blocks."""
        result = self._masked_result(call)
        has_secrets = self.redactor.has_masked
        return with_mask_note(result, self._profile.name) if has_secrets else result

    def _masked_result(self, call: Call) -> Result:
        text = self._raw_output if isinstance(self._raw_output, str) else _unfenced(self._text)
        text = text or fields.text(self._raw_output, "output")
        is_command, code = call.name == "bash", self._exit_code
        if is_command:
            text = _PADDING.sub("", text) if self._profile.title_is_command else text
            if code is None and (said := _SILENT_EXIT.fullmatch(text.strip())):
                text, code = "", int(said[1])
            text = "" if text == "(no output)" else text
        if (capture := self._terminal) is None or self.ending is not Ending.REPORTED:
            capture = Capture(self._new_file, self.redactor)
            # After an interrupt, an agent puts its words for the model in place of the output.
            capture.feed((self._terminal.unread() if self._terminal else text).encode())
        printed = capture.take()
        status, error = self._outcome(printed.text, code if is_command else None)
        answer = None
        if is_command and code == 1 and status is Status.FAILED:
            answer = answer_of_exit_one(call.arguments["command"], has_output=bool(printed.text))
            status = Status.SUCCEEDED if answer else status
        is_done = status is Status.SUCCEEDED and self.ending is Ending.REPORTED
        is_done &= not call.arguments.get("run_in_background")
        lacks = {"exit code": is_command and code is None, "text": call.name == "read" and not text}
        facts = Facts(
            exit_code=code,
            exit_answer=answer,
            total_lines=printed.total_lines if is_command else None,
            is_partial=printed.is_partial,
            job_running=self.ending is Ending.LEFT_RUNNING,
            unreported=next((what for what, is_so in lacks.items() if is_so and is_done), ""),
        )
        if not is_command:
            return Result(status, printed.text, facts, output_file=printed.output_file, error=error)
        result = Result(
            status,
            printed.text,
            facts,
            output=printed.output,
            output_file=printed.output_file,
            error=error,
        )
        folders = self.cwd, self._workspace.root
        checks = read_checks(result, call.arguments["command"], folders, lambda: None)
        return evolve(result, facts=evolve(facts, checks=checks))

    def _outcome(self, text: str, exit_code: int | None) -> tuple[Status, str]:
        name = self._profile.name
        if self.ending is Ending.INTERRUPTED:
            return Status.CANCELLED, "interrupted"
        if self.ending is Ending.LOST:
            return Status.INTERRUPTED, f"{name} did not say how it ended"
        if exit_code is not None:
            always_completes = self._profile.asks_once_started or self._profile.title_is_command
            is_answer = self.status == "completed" and not always_completes
            return Status.SUCCEEDED if is_answer or not exit_code else Status.FAILED, ""
        if self.status == "failed":
            cause = fields.first_line(re.sub(r"</?tool_use_error>|^```\w*", "", text))
            return Status.FAILED, cause or f"{name} gave no cause"
        return Status.SUCCEEDED, ""

    @property
    def _text(self) -> str:
        return "\n".join(
            filter(None, (fields.text(each, "content", "text") for each in self._content))
        )

    @property
    def _command(self) -> str:
        command = self.input.get("command")
        if isinstance(command, list):
            return shlex.join(map(str, command))
        return command if isinstance(command, str) else self._title * self._profile.title_is_command

    def _file_call(self, given: Json) -> tuple[str, Json] | None:
        diff = self.diffs[0] if self.diffs else {}
        path = fields.text(given, "file_path") or fields.text(diff, "path")
        path = path or next(iter(self._locations), "")
        if self.kind == "read" and path:
            return "read", {"file_path": path, **_only(given, "offset", "limit", "pages")}
        if self.kind != "edit":
            return None
        if _PATCH_PATH.search(
            patch := fields.text(given, "command") or fields.text(given, "patchText")
        ):
            return "apply_patch", {"input": patch}
        if path and {"old_string", "new_string"} <= given.keys():
            return "edit", {
                "file_path": path,
                **_only(given, "old_string", "new_string", "replace_all"),
            }
        old, new = fields.text(diff, "oldText"), fields.text(diff, "newText")
        if path and ("content" in given or (diff and not old)):
            return "write", {"file_path": path, "content": fields.text(given, "content") or new}
        return ("edit", {"file_path": path, "old_string": old, "new_string": new}) if diff else None

    def _other_call(self, given: Json) -> tuple[str, Json] | None:
        if self.kind == "search" and "pattern" in given:
            return "glob" if self._tool.lower() == "glob" else "grep", given
        if self.kind == "fetch" and fields.text(given, "url"):
            return "web_fetch", given
        if self.kind == "fetch" and fields.text(given, "query"):
            return "web_search", given
        if self.kind == "think" and {"description", "prompt"} <= given.keys():
            return "task", given
        return ("todo_write", given) if self._tool == "todowrite" else None

    def _paths(self, arguments: Json) -> tuple[Path, ...]:
        keys = "path", "file_path", *(key for key, ours in _OUR_KEYS.items() if ours == "file_path")
        named = [fields.text(given, key) for given in (arguments, self.input) for key in keys]
        named += _PATCH_PATH.findall(fields.text(arguments, "input"))
        named += [fields.text(diff, "path") for diff in self.diffs]
        named += self._locations if self.kind == "edit" or not any(named) else []
        return tuple(dict.fromkeys(self._resolve(name, self.cwd) for name in named if name))

    def _resolve(self, name: str, start: Path | None = None) -> Path:
        name = name.replace("\0", "")
        return self._workspace.resolve(name if name[:1] in "~" or not start else str(start / name))


def _only(arguments: Json, *keys: str) -> Json:
    return {key: arguments[key] for key in keys if key in arguments}


def _unfenced(text: str) -> str:
    """Return the inside of text that is one code block, as an agent writes output for an editor."""
    return found[2] if (found := _FENCED.fullmatch(text)) else text
