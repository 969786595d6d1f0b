"""`/new` and `/close`, which open and close tabs."""

import re
from functools import partial

from attrs import evolve

from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.session import Session, running_work
from agentrepl.ui.commands.table import Command, CommandError, Console, as_command_error, confirm
from agentrepl.ui.source import TabHost, TabRequest

_USAGE = "/new [--worktree] [--model NAME] [--with AGENT] [PROMPT]"
_FIELDS = {"--model": "model", "--with": "agent"}  # of `TabRequest`, by their flags
_FLAG = re.compile(r"(--[\w-]*|-w)(?:=|\s+|$)")


def tab_commands(session: Session, console: Console, tabs: TabHost | None) -> list[Command]:
    """Return the commands. In a layout that has no `tabs`, they say so."""
    return [
        Command("new", "open a tab: " + _USAGE.removeprefix("/new "), partial(_new, tabs)),
        Command(
            "close",
            "close this tab; its conversation is kept",
            lambda _: _close(session, console, _host(tabs)),
        ),
    ]


def parse_request(arguments: str) -> TabRequest:
    """Read the flags of `/new`. The rest is the prompt, word for word. Raises `CommandError`."""
    request, rest = TabRequest(), arguments
    while found := _FLAG.match(rest):
        flag, rest = found[1], rest[found.end() :]
        if flag == "--":
            break
        if flag in ("--worktree", "-w"):
            request = evolve(request, worktree=True)
            continue
        if flag not in _FIELDS:
            raise CommandError(f"No option {flag[:40]}. Type: {_USAGE}")
        value, rest = [*rest.split(maxsplit=1), "", ""][:2]
        if not value or value.startswith("--"):
            raise CommandError(f"{flag} needs a name. Type: {_USAGE}")
        request = evolve(request, **{_FIELDS[flag]: value})  # type: ignore[arg-type]
    return evolve(request, prompt=rest)


def _host(tabs: TabHost | None) -> TabHost:
    if tabs is None:
        raise CommandError("Tabs need the full screen, and not the inline or plain layout.")
    return tabs


def _new(tabs: TabHost | None, arguments: str) -> None:
    with as_command_error(UsageError):
        _host(tabs).open(parse_request(arguments), f"/new {arguments}".rstrip())


def _close(session: Session, console: Console, tabs: TabHost) -> None:
    def close() -> None:
        with as_command_error(UsageError):
            tabs.close(session)

    async def ask_first(work: str) -> None:
        text = f"Closing this tab stops what runs in it: {work}."
        if await confirm(console, "Close Tab", text, "stop it and close"):
            close()

    if len(tabs) == 1:
        raise CommandError("This is the only tab. /quit leaves, and /clear starts afresh.")
    if work := running_work(session):
        console.start(ask_first(work))
    else:
        close()
