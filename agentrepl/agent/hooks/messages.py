"""Builds a hook's input and reads its answer, in Claude Code's terms wherever they fit."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from signal import SIGABRT, SIGKILL, SIGSEGV, SIGTERM

from attrs import evolve

from agentrepl.agent.hooks.process import HookExit
from agentrepl.agent.instructions.subagents import GENERAL
from agentrepl.core.calls import Call, HookRun, Result
from agentrepl.core.config.hook_matchers import covers
from agentrepl.core.config.settings import (
    CLAUDE_NAMES,
    HOOK_EVENTS,
    TOOL_MOMENTS,
    ClaudeHook,
    HookSettings,
    Moment,
)
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json, parse_finite
from agentrepl.core.text import scrub_json

_VERSION = 1
_MAX_CHARS = 10_000
_OBJECTING_EXIT_CODE = 2
_CANNOT_RUN = (126, 127)  # the shell's exit codes
_KILLED = [128 + signal for signal in (SIGABRT, SIGKILL, SIGSEGV, SIGTERM)]
_BLOCKS: Mapping[Moment, str] = {"before": "blocked the call", "prompt": "blocked the prompt"}
_ENDS: tuple[Moment, ...] = ("end", "subagent_end")
_ANSWER_KEYS = {"hookSpecificOutput", "decision", "continue", "suppressOutput", "systemMessage"}
_MODES = {"ask": "default", "edits": "acceptEdits", "bypass": "bypassPermissions"}
_TOOLS = {ours: theirs[0] for ours, theirs in CLAUDE_NAMES.items()}
_DECISIONS = (None, "", "allow", "approve", "defer", "ask", "deny", "block")
_OBJECTION = re.compile(r"""(permissionD|\bd)ecision['"]?\s*:\s*['"]?(deny|block|ask)\b""")


def select_hooks(
    hooks: Mapping[str, HookSettings], when: Moment, subject: str = ""
) -> dict[str, HookSettings]:
    """Pick the hooks for a moment. `subject` is its tool, source, trigger, type or reason."""

    def is_for_subject(hook: HookSettings) -> bool:
        if when in TOOL_MOMENTS:
            return any(covers(each, subject) for each in hook.tools)
        if not (subject and isinstance(hook, ClaudeHook)):
            return True
        # Our subagents' names are in lower case, where Claude Code has `Explore`.
        return covers(hook.matcher, subject) or covers(hook.matcher.lower(), subject)

    return {name: h for name, h in hooks.items() if h.when == when and is_for_subject(h)}


def common_fields(when: Moment, conversation_id: str, cwd: Path, mode: str) -> Json:
    """Return the fields that every hook's input has."""
    return {
        "version": _VERSION,
        "hook_event_name": HOOK_EVENTS[when],
        "session_id": conversation_id,
        "cwd": str(cwd),
        "permission_mode": _MODES.get(mode, mode),
    }


def call_fields(call: Call, effects: Effects) -> Json:
    """Describe a call. A file goes by the path that the tool opens, whatever the model wrote."""
    given, paths = dict(call.arguments), (*effects.reads, *effects.writes)
    if call.name in _TOOLS and paths and given.get("file_path") is not None:
        given["file_path"] = str(paths[0])
    if call.name == "task":
        given["subagent_type"] = given.get("agent") or GENERAL.name
    if call.name == "skill":
        given["skill"] = given.get("name")
    name = _TOOLS.get(call.name, call.name)
    return {"tool_name": name, "tool_input": given, "tool_use_id": call.id}


def result_fields(result: Result, root: Path) -> Json:
    changed = [str(root / change.path) for change in result.facts.changes]
    theirs = {"stderr": "", "success": True, "filePath": next(iter(changed), None)}
    return {"tool_response": {"stdout": result.text, "changed_files": changed, **theirs}}


@frozen
class HookReply:
    """Holds what a hook's answer means for the call or the turn."""

    run: HookRun
    objects: bool = False  # it blocks the call, or sends the model back to work
    asks: bool = False
    is_missing: bool = False  # it gave no answer at all
    context: str = ""  # for the model
    message: str = ""  # for the user
    new_input: Json | None = None  # arguments to change in the call
    new_output: str | None = None  # for the model, in place of the call's
    ends_turn: bool = False


def parse_reply(name: str, hook: HookSettings, ended: HookExit) -> HookReply:
    """Work out what a hook meant from its exit code and its output."""
    when, said = hook.when, "\n".join(filter(None, (ended.stdout, ended.stderr)))
    is_claudes = isinstance(hook, ClaudeHook)
    is_strict = isinstance(hook, ClaudeHook) and hook.blocks_on_failure

    def failure(outcome: str, *, is_missing: bool = True) -> HookReply:
        return HookReply(HookRun(name, when, outcome, _cut(said), True), is_missing=is_missing)

    objection = _BLOCKS.get(when, "objected")
    if ended.code is None or ended.code in _KILLED:
        return failure(ended.trouble or "was killed")
    if ended.code in _CANNOT_RUN:
        # A project's hook may need a program that this user lacks, and Claude Code then goes on.
        is_missing = is_strict or not is_claudes
        return failure(f"could not be run (exit {ended.code})", is_missing=is_missing)
    if ended.code == _OBJECTING_EXIT_CODE:
        run = HookRun(name, when, objection, _cut(ended.stderr or ended.stdout))
        return HookReply(run, objects=True)
    if (answer := _answer(ended)) is None:
        return failure("gave an answer that is over 1 MB or nested too deeply")
    decision = answer.get("permissionDecision") or answer.get("decision")
    stops, new_input = answer.get("continue") is False, answer.get("updatedInput")
    is_garbled = decision not in _DECISIONS if answer else _OBJECTION.search(ended.stdout)
    if when == "before" and (is_garbled or not isinstance(new_input, dict | None)) and not stops:
        return failure("gave a decision that cannot be understood; print one JSON object alone")
    words = _texts(answer, "permissionDecisionReason", "reason", "stopReason", "additionalContext")
    reply = HookReply(
        HookRun(name, when, objection, words),
        message=_texts(answer, "systemMessage"),
        new_output=_new_output(answer) if when == "after" else None,
        ends_turn=stops and is_claudes and when in TOOL_MOMENTS,
    )
    # To stop is to block a call or a prompt, and at the end it wins over sending the model back.
    if when in _BLOCKS if stops else decision in ("deny", "block"):
        return evolve(reply, objects=True)
    if ended.code and decision != "ask":
        return failure(f"failed (exit {ended.code})", is_missing=is_strict)
    if is_claudes and when in _ENDS and _texts(answer, "additionalContext") and not stops:
        return evolve(reply, run=HookRun(name, when, "has more to say", words), objects=True)
    is_answer = answer.keys() & _ANSWER_KEYS or ended.stdout == "{}"
    output = words if is_answer or decision == "ask" else _cut(said)
    if when == "after" and not is_claudes:
        context = output
    elif when in ("start", "prompt") and not is_answer:
        context = _cut(ended.stdout)
    else:
        context = words if decision == "block" else _texts(answer, "additionalContext")
    outcome = "asked for your approval" if decision == "ask" else "ran"
    return evolve(
        reply,
        run=HookRun(name, when, outcome, output),
        asks=decision == "ask",
        context=context,
        new_input=scrub_json(new_input) if when == "before" and new_input else None,
    )


def _new_output(answer: Json) -> str | None:
    """Return the text that is to replace a call's output. A shape that has none is sent as JSON."""
    given = answer.get("updatedToolOutput", answer.get("updatedMCPToolOutput"))
    match given := scrub_json({"output": given})["output"]:
        case None | str():
            return given
        case {"stdout": str(text), "stderr": str(errors)}:
            return "\n".join(filter(None, (text, errors)))
        case {"stdout": str(text)} | [{"type": "text", "text": str(text)}]:
            return text
    return json.dumps(given, ensure_ascii=False)


def _texts(answer: Json, *keys: str) -> str:
    return _cut("\n".join(text for key in keys if isinstance(text := answer.get(key), str)))


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_CHARS else f"{text[:_MAX_CHARS]}\n[cut short]"


def _answer(ended: HookExit) -> Json | None:
    """Parse a hook's JSON object, with the fields of its `hookSpecificOutput` beside its own.

    Return None for one that is past a limit, which may have been a refusal.
    """
    try:
        answer = parse_finite(ended.stdout)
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
