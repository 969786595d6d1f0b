"""Reads some pages of a PDF: as a document of their own for the model, and as text for the user."""

import asyncio
import base64
import io
import logging
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from agentrepl.core.calls import Facts, Media, Progress, Result, Status, ToolError
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.core.text import valid_text
from agentrepl.tools.protocol import Context

if TYPE_CHECKING:
    from pypdf import PageObject

PDF = "application/pdf"
MAX_FILE_BYTES = 256_000_000
MAX_PAGES = 20
MAX_SENT_BYTES = 10_000_000
ABOUT_PAGES = f'For a PDF: the pages, such as "3", "1-5" or "2,7-9". At most {MAX_PAGES}.'
_MAX_PAGE_CHARS = 20_000
_MAX_DRAWING_BYTES = 4_000_000  # of a page: finding its text takes a hundred times that in memory
_RANGE = re.compile(r"(\d{1,9})(?:(-)(\d{1,9})?)?")

ProgressCallback = Callable[[Progress], None]

# Without a handler, its warnings would be printed over the screen.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def progress_callback(context: Context) -> ProgressCallback:
    """Return a way for a thread to show progress. Call this on the event loop."""
    loop = asyncio.get_running_loop()

    def report(progress: Progress) -> None:
        loop.call_soon_threadsafe(context.show_progress, progress)

    return report


def read_pdf(
    file: BinaryIO, name: str, pages: str, report: ProgressCallback, checkpoint: Checkpoint
) -> Result:
    """Make the result that holds the chosen pages. It blocks, and raises `ToolError`."""
    from pypdf import PdfReader, PdfWriter
    from pypdf.errors import DependencyError, FileNotDecryptedError

    size, sent, texts = file.seek(0, io.SEEK_END), io.BytesIO(), list[str]()
    if size > MAX_FILE_BYTES:
        raise ToolError(
            f"{name} is over {MAX_FILE_BYTES:,} bytes. Split it with qpdf, and read a part.",
            "the PDF is too large",
        )
    try:
        reader = PdfReader(file)
        chosen = _choose(pages, total := len(reader.pages), name)
        for number in chosen:
            checkpoint()
            report(Progress(len(texts), len(chosen), "pages"))
            texts.append(f"[Page {number}]\n{_text(reader.pages[number - 1], checkpoint)}")
        writer = PdfWriter()
        writer.append(reader, pages=[number - 1 for number in chosen], import_outline=False)
        checkpoint()
        writer.write(sent)
    except ToolError:
        raise
    except (FileNotDecryptedError, DependencyError) as error:
        raise ToolError(
            f"{name} is encrypted. Ask the user for an unlocked copy; qpdf --decrypt makes one.",
            "the PDF is encrypted",
        ) from error
    except Exception as error:  # a damaged file may raise anything
        raise ToolError(
            f"{name} is a damaged PDF. Get it again, or try to mend a copy with qpdf.",
            "the PDF is damaged",
        ) from error
    facts = Facts(media_type=PDF, size_bytes=size, page_count=total)
    head, output = f"{name}: pages {pages or f'1-{total}'} of {total}", "\n\n".join(texts)
    if sent.tell() <= MAX_SENT_BYTES:
        media = Media(PDF, base64.b64encode(sent.getvalue()).decode(), pages=len(chosen))
        return Result(Status.SUCCEEDED, f"{head}.", facts, output=output, media=(media,))
    if len(chosen) > 1:
        raise ToolError(
            f"These pages of {name} take over {MAX_SENT_BYTES:,} bytes. Ask for fewer `pages`.",
            "the pages are too large",
        )
    text = f"{head}. The page is too large to send, so this is its text alone.\n{output}"
    return Result.succeeded(text, facts, output=output)


def _text(page: "PageObject", checkpoint: Checkpoint) -> str:
    try:
        drawing = page.get_contents()
        if drawing is not None and len(drawing.get_data()) > _MAX_DRAWING_BYTES:
            return "(it has too much drawing for its text to be read)"
        text = page.extract_text(visitor_operand_before=lambda *_: checkpoint())
    except Exception:  # noqa: BLE001  # the model can still be shown a page with an odd font
        return "(its text could not be read)"
    clipped = "… [clipped]" * (len(text) > _MAX_PAGE_CHARS)
    return valid_text(text[:_MAX_PAGE_CHARS].strip()) + clipped or "(no text)"


def _choose(pages: str, total: int, name: str) -> list[int]:
    if not total:
        raise ToolError(f"{name} has no pages. Get it again.", "the PDF has no pages")
    chosen: set[int] = set()
    for part in (pages.replace(" ", "") or "1-").split(","):
        found = _RANGE.fullmatch(part)
        first = int(found[1]) if found else 0
        last = int(found[3] or max(total, first)) if found and found[2] else first
        if not 1 <= first <= last:
            raise ToolError('`pages` must be like "3", "1-5" or "2,7-9".', "not a range of pages")
        if first > total:
            raise ToolError(f"{name} ends at page {total}.", "past the last page")
        chosen.update(range(first, min(last, total) + 1))
    if len(chosen) > MAX_PAGES:
        raise ToolError(
            f"{name} has {total} pages, and one call reads at most {MAX_PAGES}. "
            f'Choose some with `pages`, such as "1-{MAX_PAGES}".',
            f"over {MAX_PAGES} pages",
        )
    return sorted(chosen)
