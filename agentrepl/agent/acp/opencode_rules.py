"""Makes opencode ask before a call, without weakening what the user's settings of it deny.

Of opencode's rules the last that matches wins, and a key of ours replaces the user's key of that
name. So we ask it for its rules, and add ours after them, with each `deny` repeated.
"""

import asyncio
import json
import os
import re
import signal
from asyncio.subprocess import DEVNULL
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agentrepl.core.fs.nameless import nameless_file
from agentrepl.core.json_data import Json
from agentrepl.store.importers import fields

VARIABLE = "OPENCODE_PERMISSION"
_ASKED_TOOLS = "edit", "bash", "read", "webfetch"
_MAX_SETTINGS_BYTES = 16 * 1024 * 1024


def asking_rules(theirs: Json) -> Json:
    """Return the rules to add to the user's, under which a call asks unless those deny it."""
    # It passes on no question of a subagent, which would then wait for ever. A command of its own
    # that starts a subagent still does, until Ctrl-C.
    ours: dict[str, object] = {_last_key("task"): "deny"}
    for tool in _ASKED_TOOLS:
        actions = {"*": "ask"}
        for given in (given for key, given in theirs.items() if _is_for(key, tool)):
            for pattern, action in given.items() if isinstance(given, dict) else [("*", given)]:
                actions.pop(pattern, None)  # so that it takes the later place
                actions[pattern] = "deny" if action == "deny" else "ask"
        ours[_last_key(tool)] = actions
    return ours


def agents_that_allow(settings: Json) -> list[str]:
    """Name opencode's agents whose own rules, which come after ours, let such a call run."""
    return [
        name
        for name, agent in fields.mapping(settings, "agent").items()
        for key, given in fields.mapping(agent, "permission").items()
        if any(_is_for(key, tool) for tool in _ASKED_TOOLS)
        and "allow" in (given.values() if isinstance(given, dict) else [given])
    ]


async def read_settings(argv: Sequence[str], folder: Path, variables: Mapping[str, str]) -> Json:
    """Have the opencode that `argv` serves print its settings. Raises `OSError` or `ValueError`."""
    program = argv[: argv.index("acp", 1)] if "acp" in argv[1:] else argv
    with nameless_file() as file:  # it exits before a pipe has taken all
        process = await asyncio.create_subprocess_exec(
            *(*program, "debug", "config"),
            cwd=folder,
            env=variables,
            stdin=DEVNULL,
            stdout=file,
            stderr=DEVNULL,
            start_new_session=True,
        )
        try:
            await process.wait()
        except asyncio.CancelledError:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        file.seek(0)
        printed = file.read(_MAX_SETTINGS_BYTES)
    start = re.search(rb"^\{", printed, re.M)  # a plug-in may print first
    text = printed[start.start() :].decode() if start else ""
    settings: Json = json.JSONDecoder().raw_decode(text)[0]
    return settings


def _last_key(tool: str) -> str:
    """Return a new key for a tool, which so comes last. To opencode a final ` *` is optional."""
    return f"{tool} *"


def _is_for(key: str, tool: str) -> bool:
    pattern = re.escape(key.removesuffix(" *")).replace(r"\*", ".*").replace(r"\?", ".")
    return bool(re.fullmatch(pattern, tool))
