"""A project's `.mcp.json`, which is trusted as its settings are, and on its own."""

from collections.abc import Mapping
from pathlib import Path

from agentrepl.config.discovery import shown_path
from agentrepl.config.trust import Trust, TrustStore
from agentrepl.faults import UsageError
from agentrepl.folders import state_folder
from agentrepl.records import frozen

NAME = ".mcp.json"
_MAX_BYTES = 1024 * 1024


@frozen
class ServerFile:
    path: Path
    text: str
    is_trusted: bool

    def record_trust(self) -> None:
        """Raises `UsageError`."""
        _store().put(self.path.parent, Trust.of(self.text))


def read_server_file(
    folder: Path, workspace: Path, accepted: Mapping[Path, Trust]
) -> tuple[ServerFile | None, tuple[str, ...]]:
    """With notices. Other programs own this file too, so a fault in it never stops a start."""
    path = folder / NAME
    try:
        text = _read(path)
    except UsageError as error:
        return None, (f"Ignored: {shown_path(path, workspace)}, which {error}.",)
    if not text.strip():
        return None, ()
    if (accepted.get(path) or _store().get(folder)).digest == Trust.of(text).digest:
        return ServerFile(path, text, True), ()
    ignored = f"Ignored: the servers in {shown_path(path, workspace)}."
    return ServerFile(path, text, False), (f"{ignored} To trust the file: agentrepl trust",)


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError("is over 1 MB")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("is not UTF-8") from None


def _store() -> TrustStore:
    return TrustStore(state_folder() / "mcp-trust")
