"""From options to a running conversation, on the screen or without it."""

import asyncio
import codecs
import difflib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve, frozen

from agentrepl import headless
from agentrepl.agent.approval import Approver
from agentrepl.agent.loop import Agent
from agentrepl.config.loading import Configuration, load
from agentrepl.config.mistakes import check_choice
from agentrepl.config.settings import Layout, UiSettings
from agentrepl.events import Emit, Event, Level, Noticed
from agentrepl.faults import UsageError, tell
from agentrepl.folders import config_folder
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.claude import BadBaseUrl, ClaudeModel
from agentrepl.model.credentials import has_credentials
from agentrepl.model.protocol import Model
from agentrepl.policy.decision import Mode
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.registry import BUILT_IN
from agentrepl.tools.workspace import Workspace

if TYPE_CHECKING:
    from agentrepl.drawing.appearance import Appearance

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
    tools, workspace = _chosen_tools(options.tools), Workspace(_working_folder())
    configuration = load(workspace.root)
    with configuration.checked():
        settings = configuration.settings
        check_choice(("mode",), settings.mode or Mode.ASK, list(Mode))
        mode = Mode(options.mode or settings.mode or Mode.ASK)
        model = _claude(options.model or settings.model or DEFAULT_MODEL, options.base_url)
        if not has_credentials():
            tell(_NO_KEY)
            return demo(options.layout) if not options.prints and _wants_demo() else 2
        make_agent = _agent_maker(model, workspace, tools, mode, options.system)
        if options.prints:
            for notice in configuration.notices:
                tell(notice)
            prompt = headless.read_prompt(options.prompt)
            return asyncio.run(headless.answer(lambda emit: make_agent(None, emit), prompt))
        appearance, notices = _appearance(configuration, options.layout)
        # With --plain, what is piped in is the user's side of the dialogue, a line at a time.
        is_dialogue = options.layout == "plain"
        prompt = options.prompt if is_dialogue else headless.read_prompt(options.prompt)
        return _show(make_agent, model, mode, workspace, appearance, prompt, notices)


def demo(layout: Layout | None = None) -> int:
    from agentrepl.demo import OPENING_PROMPT, WELCOME, demo_model, scratch_project

    configuration = load(None)
    with configuration.checked():
        appearance, notices = _appearance(configuration, layout)
        with scratch_project() as folder:
            model, workspace = demo_model(), Workspace(folder)
            make_agent = _agent_maker(model, workspace, BUILT_IN, Mode.ASK, None)
            notices.append(Noticed(WELCOME))
            return _show(
                make_agent, model, Mode.ASK, workspace, appearance, OPENING_PROMPT, notices
            )


def _claude(name: str, base_url: str | None) -> ClaudeModel:
    try:
        return ClaudeModel(name, base_url=base_url)
    except BadBaseUrl as error:
        raise UsageError(str(error)) from error


def _appearance(
    configuration: Configuration, layout: Layout | None
) -> tuple["Appearance", list[Event]]:
    from agentrepl.config.theme_files import load_theme
    from agentrepl.drawing.appearance import Appearance
    from agentrepl.formatters.plugins import load_plugins
    from agentrepl.formatters.registry import Registry

    settings = configuration.settings
    theme = load_theme(settings.ui.theme, config_folder() / "themes")
    plugins, failures = load_plugins(config_folder() / "formatters")
    registry = Registry(plugins, settings.tools, settings.ui.verbosity)
    notices = [*configuration.notices, *failures, *registry.check_settings()]
    settings = evolve(settings, ui=_fitted_to_terminal(settings.ui, layout))
    return Appearance(settings, registry, theme), [Noticed(n, Level.WARNING) for n in notices]


def _fitted_to_terminal(ui: UiSettings, flag: Layout | None) -> UiSettings:
    is_dumb = os.environ.get("TERM") == "dumb"
    layout = flag or ("plain" if is_dumb else ui.layout)
    if sys.stdout is None or (flag != "plain" and not sys.stdout.isatty()):
        raise UsageError(
            'The screen needs a terminal. Without one, use --plain or: agentrepl -p "PROMPT"'
        )
    if is_dumb and layout != "plain":
        raise UsageError(f"TERM=dumb cannot show --{layout}. Use --plain.")
    is_utf8 = codecs.lookup(sys.stdout.encoding).name == "utf-8"
    return evolve(ui, layout=layout, glyphs=ui.glyphs if is_utf8 else "ascii")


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
    appearance: "Appearance",
    prompt: str,
    opening: Sequence[Event],
) -> int:
    if appearance.settings.ui.layout == "plain":
        from agentrepl import plain

        return asyncio.run(plain.converse(make_agent, appearance, prompt, opening))

    from agentrepl.ui import run
    from agentrepl.ui.parts import Labels

    labels = Labels(model=model.name, mode=mode.value, folder=str(workspace.root))
    return asyncio.run(run.converse(make_agent, labels, prompt, opening, appearance=appearance))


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


def _wants_demo() -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        return input("\nRun the demo now? [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        return False
