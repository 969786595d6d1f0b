"""This module copies with the system's clipboard tool, or failing that through the terminal."""

import asyncio
import base64
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from prompt_toolkit.application import get_app

from agentrepl.core.humanize import plural, size
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.view.export.markdown import as_markdown, fenced, quoted
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.rows.source_text import heading_of, output_of
from agentrepl.view.text.blocks import Diff
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.markdown.document import code_blocks
from agentrepl.view.transcript.items import Entry, Item, Row, Stack

MAX_TERMINAL_BYTES = 750_000  # 1 MB in base64; terminals drop longer requests without a word
_TOOL_SECONDS = 3.0
_UTF_8 = "en_US.UTF-8"
# Each with the variable that says that it has a clipboard to reach.
_TOOLS = (
    ("", ("pbcopy",)),
    ("WAYLAND_DISPLAY", ("wl-copy",)),
    ("DISPLAY", ("xclip", "-selection", "clipboard")),
    ("DISPLAY", ("xsel", "--clipboard", "--input")),
    ("TERMUX_VERSION", ("termux-clipboard-set",)),
)

_QUOTED_LINES = 20
_QUOTED_CHARACTERS = 4000


def is_remote(environment: Mapping[str, str]) -> bool:
    return bool(environment.get("SSH_CONNECTION") or environment.get("SSH_TTY"))


def tools_to_try(environment: Mapping[str, str]) -> list[Sequence[str]]:
    """Return the clipboard commands that may work here.

    There are none over SSH, where they would reach the wrong machine's clipboard.
    """
    usable = (tool for variable, tool in _TOOLS if not variable or environment.get(variable))
    return [] if is_remote(environment) else list(usable)


class Clipboard:
    """Copies text, and says on the status line how that went."""

    def __init__(self, environment: Mapping[str, str], flash: Flash) -> None:
        self._environment = environment
        self._flash = flash

    def copy(self, text: str, what: str) -> None:
        """Copy text in the background. `what` names it in the notice: "output", "3 items"."""
        if text.strip():
            get_app().create_background_task(self._copy(text, what))
        else:
            self._flash.warn(f"No {what} to copy")

    async def _copy(self, text: str, what: str) -> None:
        lines = text.rstrip("\n").count("\n") + 1
        if lines > 1 and not what.endswith("lines"):
            what += f" ({plural(lines, 'line')})"
        data = text.encode(errors="replace")
        for command in tools_to_try(self._environment):
            if await self._run(command, data):
                self._flash.say(f"Copied {what}")
                return
        if len(data) > MAX_TERMINAL_BYTES:
            self._flash.warn(
                f"{size(len(data))} is too much for the terminal. Select a part in the pane"
            )
            return
        output = get_app().output
        output.write_raw(f"\x1b]52;c;{base64.b64encode(data).decode()}\x07")
        output.flush()
        # By default tmux passes on its own requests, and not a program's.
        if self._environment.get("TMUX"):
            await self._run(("tmux", "load-buffer", "-w", "-"), data)
        self._flash.say(f"{what[0].upper()}{what[1:]} sent to the terminal's clipboard")

    async def _run(self, command: Sequence[str], data: bytes) -> bool:
        program = shutil.which(command[0], path=self._environment.get("PATH", ""))
        if program is None:
            return False
        # pbcopy reads its input in the locale's encoding, which is Mac Roman without one.
        locale = {"LANG": _UTF_8, "LC_ALL": _UTF_8} if command[0] == "pbcopy" else {}
        try:
            process = await asyncio.create_subprocess_exec(
                program,
                *command[1:],
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={**self._environment, **locale},
                start_new_session=True,  # xclip stays to serve the text, and must outlive us
            )
        except OSError:
            return False
        try:
            await asyncio.wait_for(process.communicate(data), _TOOL_SECONDS)
        except TimeoutError:
            return False
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        return process.returncode == 0


class Copier:
    """Chooses the text that copying or quoting an entry gives."""

    def __init__(self, pages: PageCache, clipboard: Clipboard, flash: Flash) -> None:
        self.clipboard = clipboard
        self._pages = pages
        self._flash = flash

    def output(self, entry: Entry) -> None:
        if isinstance(entry, Stack):
            self.items(entry.members)
        elif isinstance(entry, Row):
            view = self._pages.view(entry)
            is_diff = view.body and all(isinstance(block, Diff) for block in view.body)
            self.clipboard.copy(output_of(entry.call, view), "diff" if is_diff else "output")
        else:
            self.clipboard.copy(entry.text, "message")

    def subject(self, entry: Entry) -> None:
        if not isinstance(entry, Row):
            self.output(entry)
            return
        view = self._pages.view(entry)
        styles = " ".join(style for style, _ in view.argument)
        text = view.subject or plain(view.argument)
        is_path = "class:path" in styles and view.location and view.location.path == text
        self.clipboard.copy(text, "command" if view.sigil else "path" if is_path else "argument")

    def items(self, items: Sequence[Item]) -> None:
        text = as_markdown(items, self._pages.registry)
        self.clipboard.copy(text, f"{plural(len(items), 'item')} as markdown")

    def code(self, entry: Entry, number: int) -> None:
        blocks = [] if isinstance(entry, Row | Stack) else code_blocks(entry.text)
        if not blocks:
            self._flash.warn("No code block here")
        elif number > len(blocks):
            self._flash.warn(f"This message has {plural(len(blocks), 'code block')}")
        else:
            which = f" {number} of {len(blocks)}" if len(blocks) > 1 else ""
            self.clipboard.copy(blocks[number - 1].source, f"code block{which}")

    def quote(self, items: Sequence[Item]) -> str:
        """Quote just enough of each item for the model, which has seen the whole, to know it."""
        return "".join(quoted(self._gist(item)) + "\n\n" for item in items)

    def _gist(self, item: Item) -> str:
        if not isinstance(item, Row):
            return _start_of(item.text)
        view = self._pages.view(item)
        output = output_of(item.call, view).strip("\n")
        return "\n".join([heading_of(view), *[fenced(_start_of(output))] * bool(output)])


def _start_of(text: str) -> str:
    start = "\n".join(text[:_QUOTED_CHARACTERS].split("\n")[:_QUOTED_LINES])
    return start if start == text else f"{start}\n[...]"
