"""Reads the blocks of an editor's prompt as the text that the user might have typed.

A file or an image becomes an `@` mention, so the rules and limits for those hold here too.
"""

import base64
import mimetypes
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agentrepl.agent.prompts.mentions import Mentions
from agentrepl.core.runtime.errors import UsageError
from agentrepl.view.export.markdown import fenced

_LINES = re.compile(r"L?(\d{1,9})(?:[:-]L?(\d{1,9}))?")  # Zed writes #L10:20


class PromptReader:
    """Reads one prompt. `literals` are then the parts of it in which `@` names no file."""

    def __init__(self, mentions: Mentions, scratch_folder: Callable[[], Path]) -> None:
        self.literals: list[str] = []
        self._mentions = mentions
        self._scratch_folder = scratch_folder

    def read(self, blocks: Sequence[object]) -> str:
        """Return the prompt, or raise `UsageError`. It uses files, so call it in a thread."""
        text = ""
        for part in filter(None, map(self._part, blocks)):
            is_joined = text and not (text[-1].isspace() or part[0].isspace())
            text += " " * bool(is_joined) + part
        return "\n\n".join([text, *self.literals])

    def _part(self, block: object) -> str:
        match block:
            case {"type": "text", "text": str(text)}:
                return text
            case {"type": "resource_link", "uri": str(uri)}:
                path, lines = _place(uri)
                return self._mention(path, lines) if path else uri
            case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}}:
                return self._embedded(uri, text)
            case {"type": "resource", "resource": {"blob": str(data)} as holder}:
                return self._saved(data, holder.get("mimeType"))
            case {"type": "image", "data": str(data), "mimeType": media_type}:
                return self._saved(data, media_type)
        raise UsageError("A prompt can hold text, files and images. Send it without the rest.")

    def _embedded(self, uri: str, text: str) -> str:
        """Attach a file that is on the disk as it is here. Quote a selection or unsaved text."""
        path, lines = _place(uri)
        if path and (self._mentions.refuses(path) or _holds(path, text)):
            return self._mention(path, lines)
        name = f"{self._mentions.workspace.display(path)}{lines}" if path else uri
        self.literals.append(f"{name}, from the editor:\n{fenced(text)}")
        return name

    def _saved(self, data: str, media_type: object) -> str:
        suffix = mimetypes.guess_extension(str(media_type)) or ""
        try:
            content = base64.b64decode(data)
            descriptor, name = tempfile.mkstemp(suffix, "pasted-", self._scratch_folder())
            with open(descriptor, "wb") as file:
                file.write(content)
        except ValueError:
            raise UsageError("An attachment is not valid base64. Attach it again.") from None
        except OSError as error:
            raise UsageError(f"Cannot save an attachment: {error.strerror}.") from error
        return self._mention(Path(name), "")

    def _mention(self, path: Path, lines: str) -> str:
        name = self._mentions.workspace.display(path)
        name = f"./{name}" if name.startswith("~") else name
        return f"@{name}{lines}" if re.fullmatch(r"[\w./-]+", name) else f'@"{name}"{lines}'


def _place(uri: str) -> tuple[Path | None, str]:
    """Return the file that an address names, if it is one, and its lines as in `:10-20`."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None, ""
    path = unquote(parts.path)
    if parts.scheme not in ("file", "") or not path.startswith("/") or "\0" in path:
        return None, ""
    lines = _LINES.fullmatch(parts.fragment)
    return Path(os.path.realpath(path)), f":{lines[1]}-{lines[2] or lines[1]}" if lines else ""


def _holds(path: Path, text: str) -> bool:
    data = text.encode()
    try:
        is_alike = path.is_file() and path.stat().st_size <= 2 * len(data)
        return is_alike and data in (found := path.read_bytes(), found.replace(b"\r\n", b"\n"))
    except OSError:
        return False
