"""Builds a hook's input and reads its answer, in Claude Code's terms wherever they fit."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from signal import SIGABRT, SIGKILL, SIGSEGV, SIGTERM

from agentrepl.agent.hooks.process import HookExit
from agentrepl.core.calls import Call, HookRun, Result
from agentrepl.core.config.hook_matchers import (
    covers,
)
from agentrepl.core.config.settings import CLAUDE_NAMES, HookSettings, Moment
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json

_VERSION = 1
_MAX_CHARS = 10_000
_OBJECTING_EXIT_CODE = 2
_CANNOT_RUN = (126, 127)  # the shell's exit codes
_KILLED = [128 + signal for signal in (SIGABRT, SIGKILL, SIGSEGV, SIGTERM)]
_EVENTS = {"before": "PreToolUse", "after": "PostToolUse", "end": "Stop"}
_MODES = {"ask": "default", "edits": "acceptEdits", "bypass": "bypassPermissions"}
_TOOLS = {ours: theirs[0] for ours, theirs in CLAUDE_NAMES.items()}
_DECISIONS = (None, "", "allow", "approve", "defer", "ask", "deny", "block")
_OBJECTION = re.compile(r"""(permissionD|\bd)ecision['"]?\s*:\s*['"]?(deny|block|ask)\b""")


def select_hooks(
    hooks: Mapping[str, HookSettings], when: Moment, tool: str = ""
) -> dict[str, HookSettings]:
    """Pick the hooks that run at this moment for this tool."""
    return {
        name: hook
        for name, hook in hooks.items()
        if hook.when == when and (when == "end" or any(covers(each, tool) for each in hook.tools))
    }


def common_fields(when: Moment, conversation_id: str, cwd: Path, mode: str) -> Json:
    """Return the fields that every hook's input has."""
    return {
        "version": _VERSION,
        "hook_event_name": _EVENTS[when],
        "session_id": conversation_id,
        "cwd": str(cwd),
        "permission_mode": _MODES.get(mode, mode),
    }


def call_fields(call: Call, effects: Effects) -> Json:
    """Describe a call. A file goes by the path that the tool opens, whatever the model wrote."""
    given, paths = dict(call.arguments), (*effects.reads, *effects.writes)
    if call.name in _TOOLS and paths and given.get("file_path") is not None:
        given["file_path"] = str(paths[0])
    name = _TOOLS.get(call.name, call.name)
    return {"tool_name": name, "tool_input": given, "tool_use_id": call.id}


def result_fields(result: Result, root: Path) -> Json:
    changed = [str(root / change.path) for change in result.facts.changes]
    return {"tool_response": {"stdout": result.text, "changed_files": changed}}


@frozen
class HookReply:
    """Holds what a hook's answer means for the call or the turn."""

    run: HookRun
    objects: bool = False  # it blocks the call, or sends the model back to work
    asks: bool = False
    is_missing: bool = False  # it gave no answer at all


def parse_reply(name: str, when: Moment, ended: HookExit) -> HookReply:
    """Work out what a hook meant from its exit code and its output."""

    def run(outcome: str, said: str, *, is_failure: bool = False) -> HookRun:
        cut = said if len(said) <= _MAX_CHARS else f"{said[:_MAX_CHARS]}\n[cut short]"
        return HookRun(name, when, outcome, cut, is_failure)

    said = "\n".join(filter(None, (ended.stdout, ended.stderr)))
    objection = "blocked the call" if when == "before" else "objected"
    if ended.code is None or ended.code in _CANNOT_RUN:
        outcome = ended.trouble or f"could not be run (exit {ended.code})"
        return HookReply(run(outcome, said, is_failure=True), is_missing=True)
    if ended.code in _KILLED:
        return HookReply(run("was killed", said, is_failure=True), is_missing=True)
    if ended.code == _OBJECTING_EXIT_CODE:
        return HookReply(run(objection, ended.stderr or ended.stdout), objects=True)
    if (answer := _answer(ended)) is None:
        outcome = "gave an answer that is over 1 MB or nested too deeply"
        return HookReply(run(outcome, said, is_failure=True), is_missing=True)
    decision = answer.get("permissionDecision") or answer.get("decision")
    is_garbled = decision not in _DECISIONS if answer else _OBJECTION.search(ended.stdout)
    if when == "before" and is_garbled and answer.get("continue") is not False:
        outcome = "gave a decision that cannot be understood; print one JSON object alone"
        return HookReply(run(outcome, said, is_failure=True), is_missing=True)
    keys = ("permissionDecisionReason", "reason", "stopReason", "additionalContext")
    words = "\n".join(text for key in keys if isinstance(text := answer.get(key), str))
    if decision in ("deny", "block") or (when == "before" and answer.get("continue") is False):
        return HookReply(run(objection, words), objects=True)
    if decision == "ask":
        return HookReply(run("asked for your approval", words), asks=True)
    if ended.code:
        return HookReply(run(f"failed (exit {ended.code})", said, is_failure=True))
    if "updatedInput" in answer:
        return HookReply(run("gave updatedInput, which is ignored", words, is_failure=True))
    is_answer = answer.keys() & {"hookSpecificOutput", "decision", "continue", "suppressOutput"}
    return HookReply(run("ran", words if is_answer or ended.stdout == "{}" else said))


def _answer(ended: HookExit) -> Json | None:
    """Parse a hook's JSON object, with the fields of its `hookSpecificOutput` beside its own.

    Return None for one that is past a limit, which may have been a refusal.
    """
    try:
        answer = json.loads(ended.stdout)
    except (ValueError, RecursionError) as error:
        is_past_limit = ended.is_cut or isinstance(error, RecursionError)
        return None if is_past_limit and ended.stdout.startswith("{") else {}
    if not isinstance(answer, dict):
        return {}
    inner = answer.get("hookSpecificOutput")
    whole = {**answer, **(inner if isinstance(inner, dict) else {})}
    # An escape in JSON can name half a character, which no log or request could hold.
    return {
        key: value.encode(errors="replace").decode() if isinstance(value, str) else value
        for key, value in whole.items()
    }
