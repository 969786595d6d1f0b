"""Turns a response's bytes into text: it decodes them as a browser does, and converts HTML."""

import re
import subprocess
import sys
from contextlib import suppress

from agentrepl.core.calls import ToolError
from agentrepl.core.fs import encodings
from agentrepl.core.fs.nameless import nameless_file
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.core.text import valid_text

MAX_TAGS = 200_000  # each can take two kilobytes of memory
_HTML = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_DECLARED = re.compile(
    rb"""<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*["']?([\w:.-]+)""", re.IGNORECASE
)
_POLL_SECONDS = 0.02


def page_text(
    body: bytes, media_type: str, charset: str, url: str, checkpoint: Checkpoint
) -> str | None:
    """Return a body's text, or None if it is binary. It blocks, and raises `ToolError`."""
    text = _decoded(body, charset)
    if text and (media_type in _HTML or (not media_type and _LOOKS_LIKE_HTML.match(text))):
        text = _converted(valid_text(text), url, checkpoint)
    return text and valid_text(text)


def _decoded(body: bytes, charset: str) -> str | None:
    """Take the byte order mark first, then the header, then the page's own word, then a guess."""
    import webencodings

    guess = encodings.detect(body)
    if guess and guess.bom:
        return guess.decode_lossy(body)
    named = webencodings.lookup(charset)
    if guess is None and not (named and named.name.startswith("utf-16")):
        return None
    if not named and (declared := _DECLARED.search(body[:2048])):
        named = webencodings.lookup(declared[1].decode())
        if named and named.name.startswith("utf-16"):  # which could not have been read as ASCII
            named = webencodings.UTF8
    if named and named.name == "gbk":  # browsers decode it as its superset
        named = webencodings.lookup("gb18030")
    fallback = "utf-8" if guess and guess.codec == "utf-8" else "windows-1252"
    return webencodings.decode(body, named or fallback)[0]


def _converted(html: str, url: str, checkpoint: Checkpoint) -> str:
    """Have `html` convert a page in a process of its own, which a cancellation kills."""
    advice = "If you need it, download it with bash."
    if html.count("<") > MAX_TAGS:
        raise ToolError(f"{url} has over {MAX_TAGS:,} tags. {advice}", "the page has too many tags")
    argv = [sys.executable, "-P", "-m", "agentrepl.tools.web.html"]
    with (
        nameless_file(f"{url}\n{html}".encode()) as page,
        subprocess.Popen(
            argv,
            cwd="/",  # which keeps the workspace's own modules from being imported
            stdin=page,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process,
    ):
        try:
            markdown = _output(process, checkpoint)
        finally:
            process.kill()
    if process.returncode:
        raise ToolError(f"{url} is too tangled to convert. {advice}", "could not convert the page")
    return markdown.decode()


def _output(process: subprocess.Popen[bytes], checkpoint: Checkpoint) -> bytes:
    while True:
        checkpoint()
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_SECONDS)[0]
