"""The real application with tabs: stored conversations, against a mock that obeys its prompts.

The last line of a prompt says what the model does: `$ COMMAND`, `write FILE WORD...` (a line for
each word), `stall` or `fail`. Anything else is echoed.
"""

import re
from contextlib import asynccontextmanager

from agentrepl.cli.options import Options
from agentrepl.cli.project import open_project
from agentrepl.cli.tabs import TabSource, closing_tabs
from agentrepl.store.log import Log
from agentrepl.ui.screen import tab as tab_module
from agentrepl.ui.screen.dialog.dialog import Dialog
from agentrepl.ui.screen.dialog.guard import DEAF_SECONDS, SETTLE_SECONDS
from tests.support.clock import FakeClock
from tests.support.mock_api import Gate, HttpError, MockApi, Reply, Text, Use, last_blocks
from tests.support.screen import ENTER, ESC, STILL, TAB, on_screen


def alt(number):
    return f"{ESC}{number}"


def obey(body):
    blocks = last_blocks(body)
    said = [each["text"] for each in blocks if each["type"] == "text" and each["text"][:1] != "<"]
    prompt = said[-1].splitlines()[-1] if said else ""
    match prompt.split():
        case []:
            return Reply("Finished.")
        case ["$", *_]:
            return Reply(Use("bash", {"command": prompt[2:]}))
        case ["write", name, *words]:
            content = "".join(f"{word}\n" for word in words)
            return Reply(Use("write", {"file_path": name, "content": content}))
        case ["stall"]:
            return Reply(Text("Stalling.\n\n", Gate()))
        case ["fail"]:
            return HttpError(400, "It cannot be done")
    return Reply(f"Heard {prompt}")


class TabUser:
    """A `User` with tabs. All dialogs share `clock`, which moves when it is told to."""

    def __init__(self, user, api, sources, clock):
        self._user, self.api, self.sources, self.clock = user, api, sources, clock

    def __getattr__(self, name):
        return getattr(self._user, name)

    @property
    def tabs(self):
        return self.window.tabs

    @property
    def number(self):
        return self.tabs.index(self.tab) + 1

    @property
    def asked(self):
        """The number in the open dialog's title, which is that of its tab."""
        found = re.search(r"╭─ (\d) ", self.text)
        return found and int(found[1])

    async def loaded(self):
        await self.until(lambda: not self.window.keys.is_holding, "the keys released")
        await self.frame()

    async def command(self, line):
        await self.press(line, ENTER)
        await self.loaded()

    async def wait(self, seconds):
        self.clock.advance(seconds)
        await self.frame()

    async def answer(self, letter="y"):
        """Open the first question of the queue, and answer it. Return the number of its tab."""
        await self.press(TAB)
        number = self.asked
        await self.wait(DEAF_SECONDS)
        await self.press(letter)
        await self.wait(SETTLE_SECONDS)
        return number


@asynccontextmanager
async def with_tabs(folder, monkeypatch, size=(120, 30), appearance=STILL, **flags):
    clock = FakeClock()

    def dialog(focus, draft, look, _clock, *rest):
        return Dialog(focus, draft, look, clock, *rest)

    monkeypatch.setattr(tab_module, "Dialog", dialog)
    with MockApi(otherwise=obey) as api:
        for name, value in api.environment.items():
            monkeypatch.setenv(name, value)
        options, project = Options(**flags), open_project(folder=folder)
        source = TabSource(options, project, Log(), project.mode(options.mode))
        with closing_tabs(source, options) as sources:
            async with on_screen(source=source, size=size, appearance=appearance) as user:
                user.tab.dialog.clock = clock
                yield TabUser(user, api, sources, clock)
