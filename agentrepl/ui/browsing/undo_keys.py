"""The browse keys that take things back."""

from collections.abc import Awaitable, Callable

from agentrepl.agent.agent import Agent
from agentrepl.commands.console import Console
from agentrepl.commands.rewind import rewind
from agentrepl.commands.table import CommandError
from agentrepl.commands.undo import beneath, redo, undo
from agentrepl.transcript.items import Entry, Item, order
from agentrepl.ui.input.keys import Key
from agentrepl.ui.parts import Parts


def undo_keys(agent: Agent, parts: Parts, console: Console) -> list[Key]:
    def key(name: str, press: str, does: str, work: Callable[[Entry], Awaitable[None]]) -> Key:
        def run() -> None:
            if cursor := parts.viewport.cursor:
                parts.viewport.point_at(cursor)
                console.start(work(cursor))

        return Key(name, (press,), does, run)

    def chosen(cursor: Entry) -> list[Item]:
        if parts.browser.selected_from:
            return parts.browser.take_selection()
        return beneath(cursor, parts.transcript)

    async def take_back(cursor: Entry) -> None:
        await undo(agent, console, chosen(cursor))

    async def go_back(cursor: Entry) -> None:
        earlier = [each for each in parts.transcript.prompts if order(each) <= order(cursor)]
        if not earlier:
            raise CommandError("There is no prompt above to go back to")
        await rewind(agent, console, earlier[-1])

    return [
        key("undo", "u", "undo a call's changes, or all beneath a stack or prompt", take_back),
        key(
            "redo",
            "ctrl-r",
            "redo this, or the last undo",
            lambda at: redo(agent, console, chosen(at)),
        ),
        key("rewind", "R", "rewind to this prompt: files, conversation or both", go_back),
    ]
