"""A decision, and entries of the audit log, as plain text."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from agentrepl.calls import Json
from agentrepl.policy.audit import AuditEntry, DecidedBy
from agentrepl.policy.decision import Decision

_SUBJECT_CHARS = 100
_SUBJECT_KEYS = ("command", "file_path", "url", "pattern", "path")


def explain(decision: Decision) -> str:
    """The first word is the verdict. Nothing in the text can act on a terminal."""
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
    """Two lines for each entry: what was called, and why it went as it did."""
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
