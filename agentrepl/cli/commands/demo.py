"""`agentrepl demo` runs the scripted tour, with the user's looks and none of their files."""

import tempfile
from pathlib import Path

from agentrepl.agent.services import AgentSpec
from agentrepl.cli.demo.project import scratch_project
from agentrepl.cli.demo.story import OPENING_PROMPT, WELCOME, demo_model
from agentrepl.cli.layouts import full_appearance, run_layout
from agentrepl.cli.wiring import SpecSource
from agentrepl.core.config.loading import load
from agentrepl.core.config.rule_files import ProjectFile
from agentrepl.core.config.settings import Layout
from agentrepl.core.config.trust import TrustStore
from agentrepl.core.decision import Mode
from agentrepl.core.events import Noticed
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Permissions
from agentrepl.tools.registry import BUILT_IN_TOOLS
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
            rule_file = ProjectFile(folder, TrustStore(Path(state, "trust")))
            spec = AgentSpec(
                model=model,
                workspace=Workspace(folder),
                tools=BUILT_IN_TOOLS,
                mode=Mode.ASK,
                permissions=Permissions(project=rule_file),
                preview="auto",
                audit=AuditLog(Path(state, "audit.jsonl")),
            )
            backlog = Backlog(lambda: [*notices, Noticed(WELCOME)])
            return run_layout(SpecSource(spec, backlog), appearance, OPENING_PROMPT)
