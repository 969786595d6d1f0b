"""The conversations that other agents have left on this machine, known by their ends alone."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from attrs import define

from agentrepl.core.json_data import Json
from agentrepl.store.importers import claude_code, codex, fields, gemini, pi
from agentrepl.store.importers.json_records import Unreadable
from agentrepl.store.importers.source import HEAD_BYTES, head
from agentrepl.store.index import Listing

_TAIL_BYTES = 32 * 1024
_TITLE = re.compile(rb'"(?:custom-title|ai-title|thread_name_updated|session_info|summary)"')


@define
class _Gist:
    id: str = ""
    folder: str = ""
    folder_hash: str = ""
    prompt: str = ""
    title: str = ""
    is_named: bool = False  # by the user
    is_subagent: bool = False
    has_response: bool = False


def discover(folder: Path) -> list[Listing]:
    """Those that worked in `folder` come first, and then the newest."""
    here = {str(folder), str(folder.resolve())}
    hashes = {gemini.folder_hash(name): name for name in here}
    listings = (_listing(agent, path, note, hashes) for agent, path, note in _logs())
    return sorted(filter(None, listings), key=lambda x: (x.folder not in here, -x.modified, x.path))


_Note = Callable[[_Gist, Json], None]


def _logs() -> Iterator[tuple[str, Path, _Note]]:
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
    for form, note, home, pattern in places:
        with suppress(OSError):
            yield from ((form.agent, path, note) for path in home.glob(pattern))


def _home(variable: str, default: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def _listing(agent: str, path: Path, note: _Note, hashes: dict[str, str]) -> Listing | None:
    gist = _Gist(is_subagent=path.name.startswith("agent-"))
    try:
        status = path.stat()
        if gist.is_subagent or not stat.S_ISREG(status.st_mode):
            return None
        for record in head(path):
            note(gist, record)
            if gist.prompt or gist.is_subagent:
                break
        for record in _titles(path, status.st_size):
            note(gist, record)
    except OSError:
        return None
    except Unreadable:
        gist.prompt = path.name if status.st_size and path.suffix == ".zst" else gist.prompt
    is_empty = not (gist.prompt or gist.has_response) and status.st_size < HEAD_BYTES
    if gist.is_subagent or is_empty:
        return None
    folder = gist.folder or hashes.get(gist.folder_hash) or gemini.workspace(path)
    return Listing(
        agent=agent,
        id=gist.id or path.stem,
        path=path,
        title=fields.first_line(" ".join((gist.title or gist.prompt or path.stem)[:400].split())),
        folder=folder,
        modified=status.st_mtime,
        size_bytes=status.st_size,
    )


def _titles(path: Path, size: int) -> Iterator[Json]:
    """A title is appended whenever it changes."""
    with path.open("rb") as file:
        file.seek(max(0, size - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).split(b"\n")
    for line in lines:
        if len(line) < 1000 and _TITLE.search(line):
            yield fields.mapping(fields.decoded(line.decode(errors="replace")))


def _claude_code(gist: _Gist, record: Json) -> None:
    kind = fields.text(record, "type")
    gist.folder = gist.folder or fields.text(record, "cwd")
    gist.has_response |= kind == "assistant"
    gist.is_subagent |= record.get("isSidechain") is True and not gist.prompt
    if kind == "user" and not (record.get("isMeta") or record.get("isCompactSummary")):
        text = claude_code.own_words(fields.parts(fields.at(record, "message", "content")))
        if not text.startswith(("<command-", "<local-command-", "<bash-", "[Request interr")):
            gist.prompt = gist.prompt or text
    elif kind in claude_code.TITLES and (kind == "custom-title" or not gist.is_named):
        gist.title = fields.text(record, claude_code.TITLES[kind])
        gist.is_named = kind == "custom-title"


def _codex(gist: _Gist, record: Json) -> None:
    payload = fields.mapping(record, "payload") or record
    if record.get("type") == "session_meta" and not gist.id:
        gist.id, gist.folder = fields.text(payload, "id"), fields.text(payload, "cwd")
        is_spawned = "subagent" in fields.mapping(payload, "source")
        gist.is_subagent = is_spawned or bool(payload.get("parent_thread_id"))
    elif payload.get("type") == "thread_name_updated":
        gist.title = fields.text(payload, "thread_name")
    elif payload.get("type") == "user_message":
        gist.prompt = gist.prompt or codex.request(fields.text(payload, "message"))
    elif payload.get("role") == "user":
        gist.prompt = gist.prompt or codex.request(codex.prompt_text(payload.get("content")))


def _gemini(gist: _Gist, record: Json) -> None:
    header = fields.mapping(record, "$set") or record
    gist.id = gist.id or fields.text(header, "sessionId")
    gist.folder_hash = gist.folder_hash or fields.text(header, "projectHash")
    gist.title = fields.text(header, "summary") or gist.title
    gist.is_subagent |= header.get("kind") == "subagent"
    if record.get("type") == "user":
        gist.prompt = gist.prompt or gemini.prompt_text(record)


def _pi(gist: _Gist, record: Json) -> None:
    if record.get("type") == "session":
        gist.id, gist.folder = fields.text(record, "id"), fields.text(record, "cwd")
    elif record.get("type") == "session_info":
        gist.title = fields.text(record, "name")
    elif fields.text(record, "message", "role") == "user":
        gist.prompt = gist.prompt or fields.prose(fields.at(record, "message", "content"))
