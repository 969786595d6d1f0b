"""An `AcpSession` with the fake agent behind it. All that we send is checked against the schema."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from agentrepl.agent.acp.profiles import HOOK_COMMAND, Profile
from agentrepl.agent.acp.session import AcpSession, AgentsModel
from agentrepl.agent.services import AgentSpec
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallFinished, Noticed, ResponseFinished
from agentrepl.core.fs.workspace import Workspace
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.fragments import plain
from agentrepl.view.transcript.transcript import Transcript
from tests.support import fake_acp_agent
from tests.support.agent_rig import Rig

_SCHEMAS = {
    "initialize": "InitializeRequest",
    "session/new": "NewSessionRequest",
    "session/load": "LoadSessionRequest",
    "session/resume": "ResumeSessionRequest",
    "session/prompt": "PromptRequest",
    "session/cancel": "CancelNotification",
    "session/set_mode": "SetSessionModeRequest",
    "session/set_config_option": "SetSessionConfigOptionSelectRequest",
}


class FakeAgent:
    def __init__(self, *turns, replies=None):
        self.folder = Path(tempfile.mkdtemp())
        script = {"turns": turns, "replies": replies or {}, "hook": HOOK_COMMAND}
        (self.folder / "script.json").write_text(json.dumps(script))
        self.args = ("-I", "-S", fake_acp_agent.__file__, str(self.folder / "script.json"))

    @property
    def settings(self):
        return (
            f"[acp.fake]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps(self.args)}\n"
        )

    @property
    def heard(self):
        file = self.folder / "heard.jsonl"
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

    def params_of(self, method):
        return [each["params"] for each in self.heard if each.get("method") == method]

    @property
    def prompts(self):
        sent = self.params_of("session/prompt")
        return [[block.get("text") for block in each["prompt"]] for each in sent]

    @property
    def answers(self):
        outcomes = [each["result"]["outcome"] for each in self.heard if "result" in each]
        return [each.get("optionId", "cancelled") for each in outcomes]

    @property
    def hook_replies(self):
        return [each["hook"] for each in self.heard if "hook" in each]

    def check_messages(self):
        from acp import schema

        for message in self.heard:
            if name := _SCHEMAS.get(message.get("method")):
                getattr(schema, name).model_validate(message["params"], strict=False)
            elif "result" in message:
                schema.RequestPermissionResponse.model_validate(message["result"])
        assert "allow_always" not in self.answers


class AcpRig(Rig):
    def __init__(self, fake, root, *, user=None, mode=Mode.ASK, quirks=None, model="", **more):
        self.events, self.on_event, self.fake = [], None, fake
        self._changed = asyncio.Event()
        profile = Profile(
            name="fake", args=fake.args, **{"command": sys.executable, **(quirks or {})}
        )
        model = AgentsModel(profile, model, "")
        spec = AgentSpec(model=model, workspace=Workspace(root), tools=(), mode=mode, **more)
        self.agent = AcpSession(spec, user)
        self.agent.subscribe(self._on_event)

    @property
    def notices(self):
        return [each.text for each in self.of(Noticed)]

    @property
    def calls(self):
        transcript = Transcript(lambda _: False)
        for event in self.events:
            transcript.apply(event)
        return [row.call for row in transcript.rows.values()]

    @property
    def summaries(self):
        return [plain(Registry().view(call).summary) for call in self.calls]

    async def undo(self, call, *included):
        await self.agent.undo.apply(await self.agent.undo.plan_undo([call.id], included))

    def _check(self):
        self.fake.check_messages()
        made = [call.id for each in self.of(ResponseFinished) for call in each.calls]
        ended = [each.call_id for each in self.of(CallFinished)]
        assert sorted(made) == sorted(each for each in ended if not each.startswith("user_"))
        assert len(set(made)) == len(made)
