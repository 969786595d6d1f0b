"""What the command line asked for, and a conversation that has been opened for it."""

from typing import TYPE_CHECKING

from agentrepl.cli.project import Project, claude_model
from agentrepl.core.config.settings import Layout
from agentrepl.core.decision import Mode
from agentrepl.core.frozen import frozen
from agentrepl.store.log import Log

if TYPE_CHECKING:
    from agentrepl.agent.session import LocalSession
    from agentrepl.cli.headless import Output


@frozen(kw_only=True)
class Options:
    prompt: str = ""
    prints: bool = False
    model: str | None = None
    base_url: str | None = None
    mode: str | None = None
    tools: str | None = None
    system: str | None = None
    layout: Layout | None = None
    continues: bool = False
    resume: str | None = None  # an id or its start, or "" to choose one
    fork: bool = False
    output: "Output | None" = None
    max_turns: int | None = None
    max_cost: float | None = None


class Opened:
    """It has an `agent` once an interface has asked for one."""

    def __init__(
        self, options: Options, project: Project, log: Log, mode: Mode, prompt: str
    ) -> None:
        self.options, self.project, self.log, self.mode = options, project, log, mode
        self.agent: LocalSession | None = None
        self.can_switch = False  # whether another conversation may follow it
        self.piped = prompt.removeprefix(options.prompt)  # what came from stdin
        settings = project.configuration.settings
        self.model = claude_model(settings, options.model or log.metadata.model, options.base_url)
