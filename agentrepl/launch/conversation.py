"""From options to a running conversation, on the screen or without it."""

import asyncio
import difflib
import os
import sys
from collections.abc import Sequence

from attrs import frozen

from agentrepl import headless
from agentrepl.agent.approval import Approver
from agentrepl.agent.loop import Agent
from agentrepl.config.mistakes import Mistake
from agentrepl.config.settings import Layout, Settings
from agentrepl.events import Emit
from agentrepl.faults import UsageError, tell
from agentrepl.launch.interface import full_appearance, show
from agentrepl.launch.settings import open_project
from agentrepl.launch.trust import offer_trust
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.claude import BadBaseUrl, ClaudeModel
from agentrepl.model.credentials import has_credentials
from agentrepl.policy.audit import AuditLog
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.registry import BUILT_IN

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


def converse(options: Options) -> int:
    tools, project = _chosen_tools(options.tools), open_project()
    if not has_credentials():
        tell(_NO_KEY)
        return _offer_demo(options)
    if not options.prints:
        project = offer_trust(project, options.layout)
    configuration, workspace = project.configuration, project.workspace
    with configuration.checked():
        model, mode = _claude(options, configuration.settings), project.mode(options.mode)

        def make_agent(approver: Approver | None, emit: Emit) -> Agent:
            return Agent(
                model=model,
                workspace=workspace,
                tools=tools,
                mode=mode,
                approver=approver,
                emit=emit,
                system=options.system,
                permissions=project.permissions,
                audit=AuditLog(),
                confirm_timeout_seconds=configuration.settings.permissions.confirm_timeout,
            )

        if options.prints:
            for notice in configuration.notices:
                tell(notice)
            prompt = headless.read_prompt(options.prompt)
            return asyncio.run(headless.answer(lambda emit: make_agent(None, emit), prompt))
        appearance, notices = full_appearance(configuration, options.layout)
        # With --plain, what is piped in is the user's side of the dialogue, a line at a time.
        is_dialogue = options.layout == "plain"
        prompt = options.prompt if is_dialogue else headless.read_prompt(options.prompt)
        return show(make_agent, model, mode, workspace, appearance, prompt, notices)


def _claude(options: Options, settings: Settings) -> ClaudeModel:
    name = options.model or settings.model or DEFAULT_MODEL
    is_overridden = options.base_url or os.environ.get("ANTHROPIC_BASE_URL", "").strip()
    try:
        return ClaudeModel(name, base_url=options.base_url if is_overridden else settings.base_url)
    except BadBaseUrl as error:
        if is_overridden:
            raise UsageError(str(error)) from error
        raise Mistake(
            ("base_url",), "should look like https://HOST or http://HOST:PORT."
        ) from error


def _chosen_tools(names: str | None) -> Sequence[ToolSpec]:
    if names is None:
        return BUILT_IN
    known = [spec.name for spec in BUILT_IN]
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
    if options.prints or not _wants_demo():
        return 2
    from agentrepl.launch.demo import demo

    return demo(options.layout)


def _wants_demo() -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        return input("\nRun the demo now? [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        return False
