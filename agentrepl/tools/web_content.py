"""What was downloaded, as a result: by its type, and bounded for the model."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.calls import Facts, Result, Status
from agentrepl.cancelling import Checkpoint
from agentrepl.tools import textfile
from agentrepl.tools.images import is_image, read_image
from agentrepl.tools.paths import valid_text
from agentrepl.tools.pdfs import PDF, Report, read_pdf
from agentrepl.tools.reading import MAX_LINE_CHARS

if TYPE_CHECKING:
    from agentrepl.tools.downloading import Download

MAX_CHARS = 40_000
_MAX_ERROR_CHARS = 2000
_HTML = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_DECLARED = re.compile(
    rb"""<(?:meta[^>]*charset|\?xml[^>]*encoding)=["']?([\w-]+)""", re.IGNORECASE
)
_LONG_LINE = re.compile(rf"^.{{{MAX_LINE_CHARS + 1},}}", re.MULTILINE)


def interpret(
    got: "Download", url: str, pages: str, report: Report, checkpoint: Checkpoint
) -> Result:
    """It blocks, and raises `ToolError`. The text is not bounded yet."""
    facts = Facts(
        media_type=got.media_type or None, size_bytes=len(got.body), http_status=got.status
    )
    if not 200 <= got.status < 300:
        said = (_text(got, url, checkpoint) or "")[:_MAX_ERROR_CHARS]
        message = f"{url} answered with HTTP {got.status}.\n{said}".strip()
        return Result(Status.FAILED, message, facts, error=f"HTTP {got.status}")
    if textfile.media_type(got.body) == PDF:
        result = read_pdf(io.BytesIO(got.body), url, pages, report, checkpoint)
    elif is_image(got.body):
        result = read_image(got.body, url)
    elif (text := _text(got, url, checkpoint)) is None:
        kind = got.media_type or textfile.media_type(got.body)
        text = f"{url} is binary ({kind}, {len(got.body):,} bytes), so it cannot be shown as text."
        return Result.succeeded(text, facts)
    else:
        return Result.succeeded(text.strip("\r\n") or "(the page has no text)", facts)
    return evolve(result, facts=evolve(result.facts, http_status=got.status))


def cut(result: Result, path: Path) -> Result:
    """It blocks. The whole goes to `path`, in lines that `read` does not clip."""
    whole = _LONG_LINE.sub(lambda line: _folded(line[0]), result.text)
    head = whole[: whole.rfind("\n", 0, MAX_CHARS + 1)]
    lines, total = head.count("\n") + 1, whole.count("\n") + 1
    try:
        path.write_bytes(whole.encode())
        saved, rest = str(path), f"For the rest, grep {path} or read it with offset {lines + 1}"
    except OSError as error:
        saved, rest = None, f"The rest could not be saved: {error.strerror}"
    text = f"{head}\n[Lines 1-{lines} of {total}. {rest}.]"
    return evolve(result, text=text, output=head, output_file=saved)


def _folded(line: str) -> str:
    return "\n".join(line[at : at + MAX_LINE_CHARS] for at in range(0, len(line), MAX_LINE_CHARS))


def _text(got: "Download", url: str, checkpoint: Checkpoint) -> str | None:
    text = _decoded(got.body, got.charset)
    if text and (got.media_type in _HTML or (not got.media_type and _LOOKS_LIKE_HTML.match(text))):
        from agentrepl.tools.webpages import to_markdown

        text = to_markdown(text, url, checkpoint)
    return text and valid_text(text)


def _decoded(body: bytes, charset: str) -> str | None:
    """A byte order mark counts first, then the header, then the page's own word, then a guess."""
    guess = textfile.detect(body)
    if guess and guess.bom:
        return body[len(guess.bom) :].decode(guess.codec, "replace")
    if guess is None and not charset.startswith(("utf-16", "utf-32")):
        return None
    declared = _DECLARED.search(body[:2048])
    for name in (charset, declared[1].decode() if declared else ""):
        # As in a browser, Latin-1 stands for Windows' extension of it.
        with suppress(LookupError, ValueError):
            return body.decode("cp1252" if name.lower() == "iso-8859-1" else name, "replace")
    return body.decode("utf-8" if guess and guess.codec == "utf-8" else "cp1252", "replace")
