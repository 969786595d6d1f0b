"""The demo: the user's looks, and nothing of theirs that it could change."""

import tempfile
from pathlib import Path

from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli.demo.story import OPENING_PROMPT, WELCOME, demo_model, scratch_project
from agentrepl.cli.layouts import full_appearance, show
from agentrepl.core.approval import Approver
from agentrepl.core.config.loading import load
from agentrepl.core.config.rule_files import ProjectFile
from agentrepl.core.config.settings import Layout
from agentrepl.core.config.trust import TrustStore
from agentrepl.core.decision import Mode
from agentrepl.core.events import Emit, Noticed
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Permissions
from agentrepl.tools.registry import BUILT_IN
from agentrepl.view.transcript.backlog import Backlog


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

            def make_agent(approver: Approver, emit: Emit) -> LocalSession:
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
                return LocalSession(spec, approver, emit)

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
