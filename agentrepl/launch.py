"""From options to a running conversation, on the screen or without it."""

import asyncio
import difflib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import frozen

from agentrepl import headless
from agentrepl.agent.approval import Approver
from agentrepl.agent.loop import Agent
from agentrepl.events import Emit, Event, Noticed
from agentrepl.faults import UsageError, tell
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.claude import BadBaseUrl, ClaudeModel
from agentrepl.model.credentials import has_credentials
from agentrepl.model.protocol import Model
from agentrepl.policy.decision import Mode
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.registry import BUILT_IN
from agentrepl.tools.workspace import Workspace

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


def converse(options: Options) -> int:
    tools = _chosen_tools(options.tools)
    try:
        model = ClaudeModel(options.model or DEFAULT_MODEL, base_url=options.base_url)
    except BadBaseUrl as error:
        raise UsageError(str(error)) from error
    if not has_credentials():
        tell(_NO_KEY)
        return demo() if not options.prints and _wants_demo() else 2
    workspace, mode = Workspace(_working_folder()), Mode(options.mode or Mode.ASK)
    make_agent = _agent_maker(model, workspace, tools, mode, options.system)
    if options.prints:
        prompt = headless.read_prompt(options.prompt)
        return asyncio.run(headless.answer(lambda emit: make_agent(None, emit), prompt))
    _require_terminal()
    return _show(make_agent, model, mode, workspace, headless.read_prompt(options.prompt))


def demo() -> int:
    from agentrepl.demo import OPENING_PROMPT, WELCOME, demo_model, scratch_project

    _require_terminal()
    with scratch_project() as folder:
        model, workspace = demo_model(), Workspace(folder)
        make_agent = _agent_maker(model, workspace, BUILT_IN, Mode.ASK, None)
        return _show(make_agent, model, Mode.ASK, workspace, OPENING_PROMPT, [Noticed(WELCOME)])


def _agent_maker(
    model: Model, workspace: Workspace, tools: Sequence[ToolSpec], mode: Mode, system: str | None
) -> Callable[[Approver | None, Emit], Agent]:
    return lambda approver, emit: Agent(
        model=model,
        workspace=workspace,
        tools=tools,
        mode=mode,
        approver=approver,
        emit=emit,
        system=system,
    )


def _show(
    make_agent: Callable[[Approver, Emit], Agent],
    model: Model,
    mode: Mode,
    workspace: Workspace,
    prompt: str,
    opening: Sequence[Event] = (),
) -> int:
    from agentrepl.ui import run
    from agentrepl.ui.parts import Labels

    labels = Labels(model=model.name, mode=mode.value, folder=str(workspace.root))
    return asyncio.run(run.converse(make_agent, labels, prompt, opening))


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


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Change to one that does.") from None


def _require_terminal() -> None:
    if not sys.stdout.isatty():
        raise UsageError('The screen needs a terminal. Without one, use: agentrepl -p "PROMPT"')
    if os.environ.get("TERM") == "dumb":
        raise UsageError('TERM=dumb cannot show the screen. Use: agentrepl -p "PROMPT"')


def _wants_demo() -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        return input("\nRun the demo now? [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        return False
