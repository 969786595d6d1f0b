"""This module holds what the command line, or a Python caller, asks of a conversation."""

from collections.abc import Sequence

from agentrepl.cli.args import Output
from agentrepl.core.config.settings import Layout
from agentrepl.core.frozen import frozen
from agentrepl.model.providers.table import DEFAULT_PROVIDER


@frozen(kw_only=True)
class Options:
    """Holds what the command line asked of a conversation."""

    prompt: str = ""
    prints: bool = False
    model: str | None = None
    agent: str | None = None  # another one than ours
    base_url: str | None = None
    base_url_for: str = DEFAULT_PROVIDER  # the provider that --model named at the start
    mode: str | None = None
    tools: str | None = None
    system: str | None = None
    append_system: str | None = None
    effort: str | None = None
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    add_dir: Sequence[str] = ()
    layout: Layout | None = None
    continues: bool = False
    resume: str | None = None  # an id or its start, another agent's log, or "" to choose one
    fork: bool = False
    worktree: bool = False
    output: Output | None = None
    output_schema: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
