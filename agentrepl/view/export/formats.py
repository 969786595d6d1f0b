"""This module lists the export formats, and runs one.

Each format is a module with `write(document) -> str`.
"""

from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentrepl.view.export.document import ExportDocument


# By name: its module, which is imported on first use, and its suffixes, the usual one first.
FORMATS = {
    "md": ("markdown", (".md", ".markdown")),
    "html": ("html.page", (".html", ".htm")),
    "json": ("json", (".json",)),
    "text": ("text", (".txt", ".text")),
}


def format_for(file_name: str) -> str:
    suffix = PurePath(file_name).suffix.lower()
    return next((name for name, (_, suffixes) in FORMATS.items() if suffix in suffixes), "md")


def suffix_of(name: str) -> str:
    return FORMATS[name][1][0]


def export(document: "ExportDocument", name: str, *, masks: bool = True) -> bytes:
    """Return a document in the named format, as UTF-8 with no controls but newline and tab.

    This blocks, so call it in a thread.
    """
    from agentrepl.view.export.document import prepare

    module = import_module(f"agentrepl.view.export.{FORMATS[name][0]}")
    text: str = module.write(prepare(document, masks=masks))
    return text.encode()
