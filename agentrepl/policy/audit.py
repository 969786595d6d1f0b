"""Keeps the log of every decision about a call, and words decisions for the user.

docs/formats.md has the format.
"""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from agentrepl.core.decision import Decision, Mode, Risk, Verdict
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.fs.locks import lock
from agentrepl.core.json_data import Json, is_newer
from agentrepl.core.masking import mask, mask_json

_APPENDING = os.O_RDWR | os.O_APPEND | os.O_CREAT
_VERSION = 1
_MAX_VALUE_CHARS = 8_000
_MAX_ARGUMENTS_CHARS = 64_000
_MASK_MARGIN_CHARS = 4_000  # a secret that straddles the cut must still be recognised
_MAX_DEPTH = 20
_BLOCK_BYTES = 256 * 1024

_SUBJECT_CHARS = 100
_SUBJECT_KEYS = ("command", "file_path", "url", "pattern", "path")


class DecidedBy(StrEnum):
    POLICY = "policy"
    RULE = "rule"
    MODE = "mode"
    USER = "user"
    TIMEOUT = "timeout"
    NOBODY = "nobody"
    HOOK = "hook"


class AuditOutcome(StrEnum):
    ALLOWED = "allowed"
    REFUSED = "refused"
    BLOCKED = "blocked"
    EDITED = "edited"
    WITHDRAWN = "withdrawn"


@frozen
class AuditEntry:
    """Records one decision about a call, who made it and what came of it."""

    time: float  # seconds since the epoch
    conversation: str
    workspace: str
    call_id: str
    tool: str
    arguments: Json
    verdict: Verdict
    risk: Risk
    reason: str
    rule: str
    mode: Mode
    decided_by: DecidedBy
    outcome: AuditOutcome
    sandboxed: bool


class AuditLog:
    """Appends entries with their secrets masked, and reads them.

    It blocks, and raises `OSError`.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or state_folder() / "audit.jsonl"
        self.has_met_newer = False  # `recent` passed over a line of a later version

    def record(self, entry: AuditEntry) -> None:
        line = json.dumps(_encode(entry), ensure_ascii=False).encode(errors="replace") + b"\n"
        try:
            fd = os.open(self.path, _APPENDING, 0o600)
        except FileNotFoundError:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            fd = os.open(self.path, _APPENDING, 0o600)
        try:
            lock(fd)  # so that nobody tears a line between look and write
            found = os.fstat(fd)
            if found.st_mode & 0o077:
                os.fchmod(fd, 0o600)
            is_torn = found.st_size > 0 and os.pread(fd, 1, found.st_size - 1) != b"\n"
            unwritten = b"\n" + line if is_torn else line
            while unwritten:
                unwritten = unwritten[os.write(fd, unwritten) :]
        finally:
            os.close(fd)

    def recent(self, limit: int, *, conversation: str | None = None) -> list[AuditEntry]:
        """Return the last entries, oldest first."""
        # Most lines are of other conversations, and are not worth parsing.
        needle = json.dumps(conversation, ensure_ascii=False).encode() if conversation else b""
        try:
            with open(self.path, "rb") as file:
                found = (self._entry(line) for line in _lines_backwards(file) if needle in line)
                wanted = (e for e in found if e and conversation in (None, e.conversation))
                return list(islice(wanted, limit))[::-1]
        except FileNotFoundError:
            return []

    def _entry(self, line: bytes) -> AuditEntry | None:
        with suppress(ValueError, RecursionError):
            data = json.loads(line.lstrip(b"\0"))  # a crash can leave NULs where a line was
            self.has_met_newer |= is_newer(data, _VERSION)
            return _decode(data)
        return None


def _encode(entry: AuditEntry) -> dict[str, Any]:
    return {
        "version": _VERSION,
        "time": datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="milliseconds"),
        "conversation": entry.conversation,
        "workspace": entry.workspace,
        "call_id": entry.call_id,
        "tool": _start(entry.tool),
        "arguments": _arguments(entry.arguments),
        "verdict": entry.verdict,
        "risk": entry.risk.name.lower(),
        "reason": _start(entry.reason),
        "rule": _start(entry.rule),
        "mode": entry.mode,
        "decided_by": entry.decided_by,
        "outcome": entry.outcome,
        "sandboxed": entry.sandboxed,
    }


def _decode(data: Any) -> AuditEntry | None:
    try:
        texts = {
            name: data[name]
            for name in ("conversation", "workspace", "call_id", "tool", "reason", "rule")
        }
        is_whole = all(isinstance(text, str) for text in texts.values())
        if data["version"] != _VERSION or not is_whole:
            return None
        return AuditEntry(
            time=datetime.fromisoformat(data["time"]).timestamp(),
            arguments={**data["arguments"]},
            verdict=Verdict(data["verdict"]),
            risk=Risk[str(data["risk"]).upper()],
            mode=Mode(data["mode"]),
            decided_by=DecidedBy(data["decided_by"]),
            outcome=AuditOutcome(data["outcome"]),
            sandboxed=data["sandboxed"] is True,
            **texts,
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _arguments(arguments: Json) -> Any:
    stored = mask_json(_storable(arguments))
    text = json.dumps(stored, ensure_ascii=False)
    return stored if len(text) <= _MAX_ARGUMENTS_CHARS else _cut(text)


def _storable(value: object, depth: int = 0) -> Any:
    """Return a copy that strict JSON can carry, with long strings cut."""
    if isinstance(value, str):
        return value if len(value) <= _MAX_VALUE_CHARS else _cut(value)
    if depth > _MAX_DEPTH:
        return "[nested too deeply]"
    if isinstance(value, Mapping):
        return {str(key): _storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item, depth + 1) for item in value]
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if value is None or is_number else _storable(str(value))


def _cut(text: str) -> dict[str, Any]:
    data = text.encode(errors="replace")
    return {"cut": _start(text), "bytes": len(data), "sha256": sha256(data).hexdigest()}


def _start(text: str) -> str:
    return mask(text[: _MAX_VALUE_CHARS + _MASK_MARGIN_CHARS])[:_MAX_VALUE_CHARS]


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    end, rest = file.seek(0, os.SEEK_END), b""
    while end > 0:
        start = file.seek(max(0, end - _BLOCK_BYTES))
        rest, *lines = (file.read(end - start) + rest).split(b"\n")
        yield from reversed(lines)
        end = start
    yield rest


def explain(decision: Decision) -> str:
    """Word a decision, with its verdict first. Nothing in the text can act on a terminal."""
    lines = [f"{decision.verdict} (risk: {decision.risk.name.lower()}): {decision.reason}"]
    for finding in decision.findings:
        rule = f" [{finding.rule}]" if finding.rule and finding.rule not in finding.note else ""
        lines.append(f"  {finding.verdict:<9} {finding.subject}: {finding.note}{rule}")
    if decision.is_sandboxed:
        lines.append("It runs inside the sandbox.")
    if decision.proposals:
        lines.append(f"To allow it: {', '.join(decision.proposals)}")
    return "\n".join(_visible(line) for line in lines)


def describe(entries: Sequence[AuditEntry]) -> list[str]:
    """Return two lines for each entry: what was called, and why it went as it did."""
    lines = []
    for entry in entries:
        when = datetime.fromtimestamp(entry.time).strftime("%b %d %H:%M:%S")
        call = _one_line(f"{entry.tool} {_subject(entry.arguments)}")
        lines += [f"{when}  {entry.outcome:<9}  {call}", f"  {_one_line(_why(entry))}"]
    return lines


def _why(entry: AuditEntry) -> str:
    who = {
        DecidedBy.POLICY: "by the policy",
        DecidedBy.RULE: f"by the rule {entry.rule}",
        DecidedBy.MODE: f"by {entry.mode} mode",
        DecidedBy.USER: "by you",
        DecidedBy.HOOK: "by a hook",
        DecidedBy.TIMEOUT: "no answer in time",
        DecidedBy.NOBODY: "nobody answered",
    }[entry.decided_by]
    if entry.sandboxed:
        who += ", sandboxed"
    return f"{who}: {entry.reason}" if entry.reason else who


def _subject(arguments: Json) -> str:
    value = next((arguments[key] for key in _SUBJECT_KEYS if key in arguments), arguments)
    if isinstance(value, Mapping) and "cut" in value:
        value = value["cut"]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _one_line(text: str) -> str:
    text = " ".join(text.strip().replace("\n", " ⏎ ").split())
    if len(text) > _SUBJECT_CHARS:
        text = text[: _SUBJECT_CHARS - 1] + "…"
    return _visible(text)


def _visible(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
