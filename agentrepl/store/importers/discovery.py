"""This module lists the logs that other agents have left on this machine, by their ends alone."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from attrs import define

from agentrepl.core.json_data import Json, at
from agentrepl.store.importers import claude_code, codex, fields, gemini, pi
from agentrepl.store.importers.json_records import Unreadable
from agentrepl.store.importers.record_source import HEAD_BYTES, first_records
from agentrepl.store.index import LogListing

_TAIL_BYTES = 32 * 1024
_TITLE = re.compile(rb'"(?:custom-title|ai-title|thread_name_updated|session_info|summary)"')


@define
class _LogSummary:
    id: str = ""
    folder: str = ""
    folder_hash: str = ""
    prompt: str = ""
    title: str = ""
    is_named: bool = False  # by the user
    is_subagent: bool = False
    has_response: bool = False


def discover(folder: Path) -> list[LogListing]:
    """List other agents' conversations: first those that worked in `folder`, then by recency."""
    here = {str(folder), str(folder.resolve())}
    hashes = {gemini.folder_hash(name): name for name in here}
    listings = (_listing(agent, path, summarize, hashes) for agent, path, summarize in _logs())
    return sorted(filter(None, listings), key=lambda x: (x.folder not in here, -x.modified, x.path))


_Summarizer = Callable[[_LogSummary, Json], None]


def _logs() -> Iterator[tuple[str, Path, _Summarizer]]:
    claude = _home("CLAUDE_CONFIG_DIR", "~/.claude")
    codex_home = _home("CODEX_HOME", "~/.codex")
    gemini_home = _home("GEMINI_CLI_HOME", "~") / ".gemini"
    pi_home = _home("PI_CODING_AGENT_DIR", "~/.pi/agent")
    places = (
        (claude_code.FORMAT, _claude_code, claude, "projects/*/*.jsonl"),
        (codex.FORMAT, _codex, codex_home, "sessions/**/rollout-*.jsonl*"),
        (codex.FORMAT, _codex, codex_home, "archived_sessions/**/rollout-*.jsonl*"),
        (gemini.FORMAT, _gemini, gemini_home, "tmp/*/chats/session-*.json"),
        (gemini.FORMAT, _gemini, gemini_home, "tmp/*/chats/session-*.jsonl"),
        (pi.FORMAT, _pi, pi_home, "sessions/*/*.jsonl"),
    )
    for log_format, summarize, home, pattern in places:
        with suppress(OSError):
            yield from ((log_format.agent, path, summarize) for path in home.glob(pattern))


def _home(variable: str, default: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def _listing(
    agent: str, path: Path, summarize: _Summarizer, hashes: dict[str, str]
) -> LogListing | None:
    summary = _LogSummary(is_subagent=path.name.startswith("agent-"))
    try:
        status = path.stat()
        if summary.is_subagent or not stat.S_ISREG(status.st_mode):
            return None
        for record in first_records(path):
            summarize(summary, record)
            if summary.prompt or summary.is_subagent:
                break
        for record in _titles(path, status.st_size):
            summarize(summary, record)
    except OSError:
        return None
    except Unreadable:
        summary.prompt = path.name if status.st_size and path.suffix == ".zst" else summary.prompt
    is_empty = not (summary.prompt or summary.has_response) and status.st_size < HEAD_BYTES
    if summary.is_subagent or is_empty:
        return None
    folder = summary.folder or hashes.get(summary.folder_hash) or gemini.workspace(path)
    return LogListing(
        agent=agent,
        id=summary.id or path.stem,
        path=path,
        title=fields.first_line(
            " ".join((summary.title or summary.prompt or path.stem)[:400].split())
        ),
        folder=folder,
        modified=status.st_mtime,
        size_bytes=status.st_size,
    )


def _titles(path: Path, size: int) -> Iterator[Json]:
    """Yield the title records near a log's end. A title is appended whenever it changes."""
    with path.open("rb") as file:
        file.seek(max(0, size - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).split(b"\n")
    for line in lines:
        if len(line) < 1000 and _TITLE.search(line):
            yield fields.mapping(fields.decoded(line.decode(errors="replace")))


def _claude_code(summary: _LogSummary, record: Json) -> None:
    kind = fields.text(record, "type")
    summary.folder = summary.folder or fields.text(record, "cwd")
    summary.has_response |= kind == "assistant"
    summary.is_subagent |= record.get("isSidechain") is True and not summary.prompt
    if kind == "user" and not (record.get("isMeta") or record.get("isCompactSummary")):
        text = claude_code.own_words(fields.parts(at(record, "message", "content")))
        if not text.startswith(("<command-", "<local-command-", "<bash-", "[Request interr")):
            summary.prompt = summary.prompt or text
    elif kind in claude_code.TITLES and (kind == "custom-title" or not summary.is_named):
        summary.title = fields.text(record, claude_code.TITLES[kind])
        summary.is_named = kind == "custom-title"


def _codex(summary: _LogSummary, record: Json) -> None:
    payload = fields.mapping(record, "payload") or record
    if record.get("type") == "session_meta" and not summary.id:
        summary.id, summary.folder = fields.text(payload, "id"), fields.text(payload, "cwd")
        is_spawned = "subagent" in fields.mapping(payload, "source")
        summary.is_subagent = is_spawned or bool(payload.get("parent_thread_id"))
    elif payload.get("type") == "thread_name_updated":
        summary.title = fields.text(payload, "thread_name")
    elif payload.get("type") == "user_message":
        summary.prompt = summary.prompt or codex.request(fields.text(payload, "message"))
    elif payload.get("role") == "user":
        summary.prompt = summary.prompt or codex.request(codex.prompt_text(payload.get("content")))


def _gemini(summary: _LogSummary, record: Json) -> None:
    header = fields.mapping(record, "$set") or record
    summary.id = summary.id or fields.text(header, "sessionId")
    summary.folder_hash = summary.folder_hash or fields.text(header, "projectHash")
    summary.title = fields.text(header, "summary") or summary.title
    summary.is_subagent |= header.get("kind") == "subagent"
    if record.get("type") == "user":
        summary.prompt = summary.prompt or gemini.prompt_text(record)


def _pi(summary: _LogSummary, record: Json) -> None:
    if record.get("type") == "session":
        summary.id, summary.folder = fields.text(record, "id"), fields.text(record, "cwd")
    elif record.get("type") == "session_info":
        summary.title = fields.text(record, "name")
    elif fields.text(record, "message", "role") == "user":
        summary.prompt = summary.prompt or fields.prose(at(record, "message", "content"))
