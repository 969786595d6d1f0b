"""`Editor` hands the terminal to the user's editor, for a file or for a piece of text."""

import asyncio
import os
import shlex
import signal
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from prompt_toolkit.application import get_app, in_terminal

from agentrepl.ui.screen.footer.status import Flash
from agentrepl.view.text.blocks import Location

_PLUS_LINE = {"vi", "vim", "nvim", "view", "nano", "pico", "emacs", "emacsclient", "micro", "kak"}
_PLUS_LINE |= {"gvim", "mvim", "joe", "mg", "gedit", "editor"}
_COLON_LINE = {"hx", "helix", "subl", "zed"}
_GOTO_LINE = {"code", "codium", "code-insiders", "cursor", "windsurf"}


def editor_command(editor: str, path: str, line: int | None) -> list[str]:
    """Return the command that opens a file at a line.

    An editor that is not known to take a line gets the path alone.
    """
    words = shlex.split(editor)
    name = os.path.basename(words[0])
    if line and name in _PLUS_LINE:
        return [*words, f"+{line}", path]
    if line and name in _COLON_LINE | _GOTO_LINE:
        return [*words, *["--goto"] * (name in _GOTO_LINE), f"{path}:{line}"]
    return [*words, path]


class Editor:
    """Runs $VISUAL, $EDITOR or vi. `workspace` gives the folder that relative paths start from."""

    def __init__(
        self, environment: Mapping[str, str], workspace: Callable[[], str], flash: Flash
    ) -> None:
        self._environment = environment
        self._workspace = workspace
        self._flash = flash

    def open(self, location: Location | None, then: Callable[[], None] = lambda: None) -> None:
        """Open a file in the editor, and call `then` once that has quit."""
        if location is None:
            self._flash.warn("There is no file here to open")
            return
        # Absolute, so that no name can pass for an option or an editor's command.
        path = os.path.join(self._workspace(), os.path.expanduser(location.path))
        if os.path.exists(path):
            get_app().create_background_task(self._open(os.path.abspath(path), location.line, then))
        else:
            self._flash.warn(f"{location.path} does not exist")

    def edit_text(self, text: str, file_name: str, then: Callable[[str | None], None]) -> None:
        """Let the user edit text in a temporary file of that name.

        `then` gets the edited text, or None if the editor failed or was quit with an error.
        """

        async def edit() -> None:
            edited = None
            try:
                with tempfile.TemporaryDirectory(prefix="agentrepl-") as folder:
                    path = Path(folder, file_name)
                    await asyncio.to_thread(path.write_bytes, text.encode(errors="surrogateescape"))
                    if await self._edit(str(path), None):
                        data = await asyncio.to_thread(path.read_bytes)
                        edited = data.decode(errors="surrogateescape")
            except OSError as error:
                self._flash.warn(f"Cannot use a temporary file: {error.strerror}")
            then(edited)

        get_app().create_background_task(edit())

    async def _open(self, path: str, line: int | None, then: Callable[[], None]) -> None:
        await self._edit(path, line)
        then()

    async def _edit(self, path: str, line: int | None) -> bool:
        given = self._environment.get
        editor = given("VISUAL", "").strip() or given("EDITOR", "").strip() or "vi"
        try:
            command = editor_command(editor, path, line)
            async with in_terminal():
                return await self._run(command) == 0
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self._flash.warn(f"Cannot run {editor}: {cause}. Set EDITOR to your editor.")
            return False

    async def _run(self, command: list[str]) -> int:
        # The terminal is cooked meanwhile, and its Ctrl-C is meant for the editor alone.
        loop, app = asyncio.get_running_loop(), get_app()
        was_handled = loop.remove_signal_handler(signal.SIGINT)
        if was_handled:
            loop.add_signal_handler(signal.SIGINT, lambda: None)
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=app.input.fileno(), env=self._environment
            )
            return await process.wait()
        finally:
            if was_handled:
                loop.add_signal_handler(signal.SIGINT, app.key_processor.send_sigint)
