"""The demo: the user's looks, and nothing of theirs that it could change."""

import tempfile
from pathlib import Path

from agentrepl.agent.agent import Agent
from agentrepl.agent.approval import Approver
from agentrepl.agent.spec import AgentSpec
from agentrepl.config.loading import load
from agentrepl.config.rule_files import ProjectFile
from agentrepl.config.settings import Layout
from agentrepl.config.trust import TrustStore
from agentrepl.demo import OPENING_PROMPT, WELCOME, demo_model, scratch_project
from agentrepl.events import Emit, Noticed
from agentrepl.launch.interface import full_appearance, show
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.decision import Mode
from agentrepl.policy.permissions import Permissions
from agentrepl.tools.registry import BUILT_IN
from agentrepl.tools.workspace import Workspace
from agentrepl.transcript.backlog import Backlog


def demo(layout: Layout | None) -> int:
    configuration = load(None)
    with configuration.checked():
        appearance, notices = full_appearance(configuration, layout)
        with (
            scratch_project() as folder,
            tempfile.TemporaryDirectory(prefix="agentrepl-demo-") as state,
        ):
            model = demo_model(is_plain=appearance.settings.ui.layout == "plain")
            workspace = Workspace(folder)

            def make_agent(approver: Approver, emit: Emit) -> Agent:
                spec = AgentSpec(
                    model=model,
                    workspace=workspace,
                    tools=BUILT_IN,
                    mode=Mode.ASK,
                    permissions=Permissions(
                        project=ProjectFile(folder, TrustStore(Path(state, "trust")))
                    ),
                    audit=AuditLog(Path(state, "audit.jsonl")),
                )
                return Agent(spec, approver, emit)

            notices.append(Noticed(WELCOME))
            return show(
                lambda: make_agent,
                model.name,
                Mode.ASK,
                workspace,
                appearance,
                OPENING_PROMPT,
                Backlog(lambda: notices),
            )
