"""The application's own tables of keys, commands and settings."""

from collections.abc import Mapping
from types import SimpleNamespace, UnionType
from typing import Union, get_args, get_origin

import attrs
import pytest

from agentrepl.core.config.settings import Settings
from agentrepl.ui.commands.conversations import conversation_commands
from agentrepl.ui.commands.models import model_commands
from agentrepl.ui.screen.input.key_table import key_table
from tests.support.screen import on_screen


async def keys_and_commands():
    keys = {}

    def kept(*arguments):
        keys.update(key_table(*arguments))
        return keys

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agentrepl.ui.screen.input.key_table.key_table", kept)
        async with on_screen() as user:
            commands = list(user.tab.commands.table)
    # These need a real model or a stored conversation, which that screen lacks.
    agent = SimpleNamespace(models=True, storage=True)
    return keys, [*commands, *model_commands(agent, None), *conversation_commands(agent, None)]


def setting_tables():
    """Each table's name, which is empty for the top, with its class and its plain fields."""
    kinds = {"": Settings}
    for field in attrs.fields(Settings):
        if attrs.has(field.type):
            kinds[field.name] = field.type
        elif get_origin(field.type) is Mapping and attrs.has(inner := get_args(field.type)[1]):
            kinds[f"{field.name}.NAME"] = inner
    tables = {"keys", *(name.partition(".")[0] for name in kinds)}
    return [
        (name, kind, [each for each in attrs.fields(kind) if name or each.name not in tables])
        for name, kind in kinds.items()
    ]


def without_none(hint):
    return get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint
