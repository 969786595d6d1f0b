"""A message of any shape, from an agent or from an editor, costs no more than itself."""

import asyncio
import base64
import json
from contextlib import suppress

from agentrepl.agent.acp.profiles import BUILT_IN
from agentrepl.core.decision import Mode
from agentrepl.core.events import Outcome
from agentrepl.core.json_rpc import ErrorCode, RpcError
from tests.support.acp_rig import AcpRig, FakeAgent
from tests.support.agent_rig import User
from tests.support.api_fixtures import api
from tests.support.editor import editing
from tests.support.fake_acp_agent import OPTIONS
from tests.support.fuzzing import assert_storable, no_crash_is_logged, seeds, spoiled
from tests.support.media import image
from tests.support.mock_api import Reply, Use, last_blocks

__all__ = ["api", "no_crash_is_logged"]

TEXT = {"type": "text", "text": "Words."}
MENU = {"id": "m", "category": "model", "currentValue": "a", "options": [{"value": "a"}]}
OPENING = {
    "initialize": {"agentCapabilities": {"sessionCapabilities": {"resume": {}}}},
    "session/new": {
        "modes": {"currentModeId": "default", "availableModes": [{"id": "default"}]},
        "configOptions": [MENU, {**MENU, "category": "thought_level"}],
    },
}
CALLS = [
    ("execute", {"command": "pytest -q", "cwd": ".", "description": "Test"}),
    ("execute", {"command": ["cat", "a.py"], "run_in_background": True}),
    ("edit", {"file_path": "a.py", "old_string": "a", "new_string": "b"}),
    ("edit", {"patchText": "*** Begin Patch\n*** Add File: b.py\n+b\n*** End Patch"}),
    ("edit", {}),
    ("read", {"filePath": "a.py", "offset": 1, "limit": 2}),
    ("search", {"pattern": "a", "path": "."}),
    ("fetch", {"url": "https://a.example/"}),
    ("think", {"description": "Look", "prompt": "Look around"}),
    ("other", {"todos": [{"content": "Do", "status": "pending"}]}),
]
UPDATES = [
    ["agent_message_chunk", {"content": TEXT, "messageId": "m"}],
    ["agent_thought_chunk", {"content": TEXT}],
    ["plan", {"entries": [{"content": "Do", "status": "pending"}]}],
    ["usage_update", {"used": 5, "size": 9, "cost": {"amount": 0.5, "currency": "USD"}}],
    ["available_commands_update", {"availableCommands": [{"name": "a", "input": {"hint": "b"}}]}],
    ["config_option_update", {"configOptions": [MENU]}],
    ["current_mode_update", {"currentModeId": "plan"}],
]


def turn(number, random):
    """Return an agent's steps. It only reports its calls, and runs none."""
    kind, given = random.choice(CALLS)
    content = [
        {"type": "content", "content": TEXT},
        {"type": "diff", "path": "a.py", "oldText": "a", "newText": "b"},
    ]
    call = {"toolCallId": f"c{number}", "kind": kind, "title": "A call", "rawInput": given}
    call |= {"name": random.choice(["", "todowrite", "mcp__a__b"]), "locations": [{"path": "a.py"}]}
    meta = {"terminal_output": {"data": "1 passed in 0.01s\n"}, "terminal_exit": {"exit_code": 1}}
    end = {"status": "completed", "content": content, "rawOutput": {"output": "a"}, "_meta": meta}
    usage = {"inputTokens": 1, "outputTokens": 2, "cachedReadTokens": 3}
    call = spoiled(call, random, 2)
    began, ended = {**call, "status": "in_progress"}, {**call, **spoiled(end, random, 2)}
    question = {"toolCall": call, "options": random.choice([OPTIONS, spoiled(OPTIONS, random)])}
    return [
        *(["update", kind, spoiled(fields, random, 2)] for kind, fields in UPDATES),
        ["update", "tool_call", began],
        *[["request", "session/request_permission", question]] * random.randrange(2),
        ["update", "tool_call_update", ended],
        ["end_with", spoiled({"stopReason": "end_turn", "usage": usage}, random)],
    ]


def finite(value, random):
    """Spoil what goes through our own connection, which refuses to send NaN."""
    while True:
        with suppress(ValueError):
            json.dumps(changed := spoiled(value, random), allow_nan=False)
            return changed


@seeds(2)
async def test_an_agent_may_send_anything(random, tmp_path):
    (tmp_path / "a.py").write_text("a\n")
    replies = {method: spoiled(reply, random) for method, reply in OPENING.items()}
    fake = FakeAgent(*(turn(n, random) for n in range(10)), [["say", "Fine."]], replies=replies)
    like = random.choice(list(BUILT_IN.values()))
    quirks = {name: getattr(like, name) for name in ("asks_once_started", "title_is_command")}
    user, mode = User(*[True] * 99), random.choice([Mode.ASK, Mode.BYPASS])
    async with AcpRig(fake, tmp_path, user=user, mode=mode, quirks=quirks) as rig:
        fake.check_messages = lambda: None  # our answers repeat its odd ids
        for _ in range(10):
            await rig.ask()
        assert (await rig.ask()).outcome is Outcome.DONE
    assert_storable(rig.events)


def requests(session, folder):
    uri, data = (folder / "a.py").as_uri(), base64.b64encode(image()).decode()
    blocks = [
        TEXT,
        {"type": "resource_link", "uri": f"{uri}#L1:2", "name": "a.py"},
        {"type": "resource", "resource": {"uri": uri, "text": "b\n"}},
        {"type": "resource", "resource": {"uri": uri, "blob": data, "mimeType": "image/png"}},
        {"type": "image", "data": data, "mimeType": "image/png"},
    ]
    server = {"name": "a", "args": ["a"], "env": [{"name": "A", "value": "b"}]}
    opening = {"cwd": str(folder), "mcpServers": [server], "additionalDirectories": [str(folder)]}
    return [
        *[("session/prompt", {"sessionId": session, "prompt": blocks})] * 5,
        ("session/new", opening),
        ("session/load", {"sessionId": "0123456789ab", **opening}),
        ("session/list", {"cwd": str(folder), "cursor": "0"}),
        ("session/set_mode", {"sessionId": session, "modeId": "ask"}),
        ("session/set_config_option", {"sessionId": session, "configId": "effort", "value": "low"}),
    ]


@seeds(1)
async def test_an_editor_may_send_anything(random, api, tmp_path):
    def answer(body):
        is_prompt = all(block["type"] != "tool_result" for block in last_blocks(body))
        return Reply(Use("write", {"file_path": "b", "content": ""}) if is_prompt else "Fine.")

    (tmp_path / "a.py").write_text("a\n")
    api.otherwise(answer)
    allow = {"outcome": {"outcome": "selected", "optionId": "allow_once"}}
    async with editing() as editor, asyncio.timeout(100):
        session = await editor.new(tmp_path)
        for method, params in random.choices(requests(session, tmp_path), k=25):
            editor.answers.append(finite(allow, random))
            try:
                await editor.connection.request(method, finite(params, random))
            except RpcError as error:
                assert error.code != ErrorCode.INTERNAL, error
        api.otherwise(Reply("Fine."))
        assert await editor.prompt(session, "Go") == "end_turn"
