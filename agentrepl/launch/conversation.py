"""From options to a running conversation, on the screen or without it."""

import asyncio
import difflib
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.agent.agent import Agent
from agentrepl.agent.approval import Approver
from agentrepl.changes.retention import project_objects
from agentrepl.config.settings import Layout, Settings
from agentrepl.events import Emit, Noticed
from agentrepl.faults import UsageError, tell
from agentrepl.headless.streams import read_prompt
from agentrepl.launch import sequels, stored
from agentrepl.launch.interface import full_appearance, show
from agentrepl.launch.models import chosen_cloud, claude_model, server_tools
from agentrepl.launch.settings import Project, open_project
from agentrepl.launch.trust import offer_trust
from agentrepl.line_question import agrees
from agentrepl.model.claude import ClaudeModel
from agentrepl.model.credentials import has_credentials
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.decision import Mode
from agentrepl.records import frozen
from agentrepl.servers.declaring import declared
from agentrepl.servers.server import servers_of
from agentrepl.store.log import Log
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.registry import BUILT_IN
from agentrepl.tools.server import SERVER_TOOLS

if TYPE_CHECKING:
    from agentrepl.headless.printing import Output

_NO_KEY = """No API key was found. Make one at https://platform.claude.com and set it:

    export ANTHROPIC_API_KEY=...

Or look around first with `agentrepl demo`, which needs no key."""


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


def converse(options: Options) -> int:
    try:
        return _converse(options)
    except UsageError as error:
        from agentrepl.headless.printing import print_refusal

        print_refusal(options.output, str(error))
        raise


def _converse(options: Options) -> int:
    _check(options)
    project = open_project()
    if not (chosen_cloud(project.configuration.settings) or has_credentials()):
        if options.prints:
            raise UsageError(_NO_KEY)
        tell(_NO_KEY)
        return _offer_demo(options)
    if not options.prints:
        project = offer_trust(project, options.layout)
    with project.configuration.checked():
        _claude(options, project.configuration.settings)  # a bad URL stops it before any fork
        return _print(options, project) if options.prints else _show(options, project)


def _check(options: Options) -> None:
    _chosen_tools(options.tools)
    if options.fork and not options.continues and options.resume is None:
        raise UsageError("--fork needs a conversation to copy. Add -c, or -r ID.")
    if options.prints and options.resume == "":
        raise UsageError("With -p, -r needs an id. `agentrepl list` shows them.")


def _print(options: Options, project: Project) -> int:
    from agentrepl.headless.printing import answer

    for notice in project.configuration.notices:
        tell(notice)
    prompt = read_prompt(options.prompt)
    log = _first_log(options, project, options.resume)
    try:
        mode, notices = _first_mode(options, project, log)
        for each in (*stored.notices(log, project.workspace.root), *notices):
            tell(each.text)
        for unsent in stored.unsent(log):
            tell(f"Not sent last time: {unsent}")
        opened = _Opened(options, project, log, mode)
        opened.piped = prompt.removeprefix(options.prompt)
        how = options.output or "text", options.max_turns, options.max_cost
        return asyncio.run(answer(lambda emit: opened.make_agent(None, emit), prompt, *how))
    finally:
        stored.close(log)


def _show(options: Options, project: Project) -> int:
    workspace, start = project.workspace, options.resume
    appearance, notices = full_appearance(project.configuration, options.layout)
    layout = appearance.settings.ui.layout
    # With --plain, what is piped in is the user's side of the dialogue, a line at a time.
    is_dialogue = options.layout == "plain"
    prompt = options.prompt if is_dialogue else read_prompt(options.prompt)
    if start == "" and (start := stored.choose(workspace.root, appearance)) is None:
        return 0
    log = _first_log(options, project, start)
    mode, about_mode = _first_mode(options, project, log)
    notices += about_mode
    # A pipe is read ahead, so the lines after a /clear would be lost.
    can_switch = layout != "plain" or bool(sys.stdin and sys.stdin.isatty())
    while True:
        opened = _Opened(options, project, log, mode, can_switch)
        opened.piped = prompt.removeprefix(options.prompt)
        past = stored.replay(log)
        opening = [*past, *stored.notices(log, workspace.root), *notices]
        try:
            code = show(
                opened.make_agent, opened.model, mode, workspace, appearance, prompt, opening
            )
        finally:
            stored.close(log)
        if code or opened.agent is None or opened.agent.sequel is None:
            if log.is_stored and sys.stderr and sys.stderr.isatty():  # not after a hang-up
                tell(f"To resume: agentrepl -r {log.id}")
            return code
        prompt, mode = "", opened.agent.mode
        log, notices = sequels.follow(log, opened.agent.sequel, project, appearance)
        if opened.agent.switching and opened.agent.switching.has_switched:
            options = evolve(options, model=None)  # /model has the last word
        if not log.about.model:
            log.about = evolve(log.about, model=opened.model.name)


def _first_log(options: Options, project: Project, start: str | None) -> Log:
    folder = project.workspace.root
    if options.continues:
        start = stored.latest(folder)
    if start is None:
        return Log()
    return stored.open_stored(start, folder, forks=options.fork, may_ask=not options.prints)


def _first_mode(options: Options, project: Project, log: Log) -> tuple[Mode, list[Noticed]]:
    kept = log.about.mode
    may_return = kept in list(Mode) and kept != Mode.BYPASS
    mode = project.mode(options.mode or (kept if may_return else None))
    if kept == Mode.BYPASS and mode is not Mode.BYPASS and not options.mode:
        return mode, [Noticed(f"The mode is {mode}: bypass comes back only with --mode bypass.")]
    return mode, []


class _Opened:
    """One conversation, and its agent once an interface has asked for it."""

    def __init__(
        self, options: Options, project: Project, log: Log, mode: Mode, can_switch: bool = False
    ) -> None:
        self.agent: Agent | None = None
        self.piped = ""  # the part of the first prompt that came from stdin
        self.model = _claude(options, project.configuration.settings, log.about.model)
        self._options, self._project, self._log = options, project, log
        self._mode, self._can_switch = mode, can_switch

    def make_agent(self, approver: Approver | None, emit: Emit) -> Agent:
        options, project, log = self._options, self._project, self._log
        if log.past.events:
            stored.spare_the_replay()
        servers = declared(project.configuration) if options.tools is None else []
        kept, settings = stored.tool_names(log), project.configuration.settings
        remote = server_tools(settings, project.permissions, self.model, options.tools, kept)
        self.agent = Agent(
            model=self.model,
            workspace=project.workspace,
            tools=[*_chosen_tools(options.tools, kept), *remote],
            mode=self._mode,
            approver=approver,
            emit=emit,
            system=options.system,
            permissions=project.permissions,
            audit=AuditLog(),
            snapshots=project_objects(project.workspace.root),
            confirm_timeout_seconds=project.configuration.settings.permissions.confirm_timeout,
            log=log,
            can_switch=self._can_switch,
            reads_instructions=True,
            servers=servers_of(servers, project.workspace.root),
            hooks=project.configuration.settings.hooks,
        )
        self.agent.prompts.mentions.take_literally(self.piped)
        return self.agent


def _claude(options: Options, settings: Settings, kept: str = "") -> ClaudeModel:
    return claude_model(settings, options.model or kept, options.base_url)


def _chosen_tools(names: str | None, kept: Collection[str] | None = None) -> Sequence[ToolSpec]:
    if names is None:
        return [spec for spec in BUILT_IN if kept is None or spec.name in kept]
    known = [spec.name for spec in (*BUILT_IN, *SERVER_TOOLS)]
    wanted = names.replace(",", " ").split()
    for name in wanted:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            advice = f"Did you mean {close[0]}? " if close else ""
            raise UsageError(
                f"--tools: no tool is named {name}. {advice}There are: {', '.join(known)}."
            )
    return [spec for spec in BUILT_IN if spec.name in wanted]


def _offer_demo(options: Options) -> int:
    if not agrees("\nRun the demo now?", by_default=True):
        return 2
    from agentrepl.launch.demo import demo

    return demo(options.layout)
