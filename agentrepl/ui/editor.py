"""Handing the terminal to the user's editor."""

import asyncio
import os
import shlex
import signal
from collections.abc import Mapping

from prompt_toolkit.application import get_app, in_terminal

from agentrepl.render.blocks import Location
from agentrepl.transcript.transcript import Transcript
from agentrepl.ui.painter import Flash

_PLUS_LINE = {"vi", "vim", "nvim", "view", "nano", "pico", "emacs", "emacsclient", "micro", "kak"}
_PLUS_LINE |= {"gvim", "mvim", "joe", "mg", "gedit", "editor"}
_COLON_LINE = {"hx", "helix", "subl", "zed"}
_GOTO_LINE = {"code", "codium", "code-insiders", "cursor", "windsurf"}


def editor_command(editor: str, path: str, line: int | None) -> list[str]:
    """An editor that is not known to take a line gets the path alone."""
    words = shlex.split(editor)
    name = os.path.basename(words[0])
    if line and name in _PLUS_LINE:
        return [*words, f"+{line}", path]
    if line and name in _COLON_LINE | _GOTO_LINE:
        return [*words, *["--goto"] * (name in _GOTO_LINE), f"{path}:{line}"]
    return [*words, path]


class Editor:
    def __init__(
        self, environment: Mapping[str, str], transcript: Transcript, flash: Flash
    ) -> None:
        self._environment = environment
        self._transcript = transcript
        self._flash = flash

    def open(self, location: Location | None) -> None:
        if location is None:
            self._flash.warn("There is no file here to open")
            return
        # Absolute, so that no name can pass for an option or an editor's command.
        path = os.path.join(self._transcript.workspace, os.path.expanduser(location.path))
        if os.path.exists(path):
            get_app().create_background_task(self._edit(os.path.abspath(path), location.line))
        else:
            self._flash.warn(f"{location.path} does not exist")

    async def _edit(self, path: str, line: int | None) -> None:
        given = self._environment.get
        editor = given("VISUAL", "").strip() or given("EDITOR", "").strip() or "vi"
        try:
            command = editor_command(editor, path, line)
            async with in_terminal():
                await self._run(command)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self._flash.warn(f"Cannot run {editor}: {cause}. Set EDITOR to your editor.")

    async def _run(self, command: list[str]) -> None:
        # The terminal is cooked meanwhile, and its Ctrl-C is meant for the editor alone.
        loop, app = asyncio.get_running_loop(), get_app()
        was_handled = loop.remove_signal_handler(signal.SIGINT)
        if was_handled:
            loop.add_signal_handler(signal.SIGINT, lambda: None)
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=app.input.fileno(), env=self._environment
            )
            await process.wait()
        finally:
            if was_handled:
                loop.add_signal_handler(signal.SIGINT, app.key_processor.send_sigint)
