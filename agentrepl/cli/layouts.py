"""Choosing the layout and the looks, and opening a conversation in them."""

import codecs
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.core.config.loading import Configuration
from agentrepl.core.config.settings import Layout, UiSettings
from agentrepl.core.decision import Mode
from agentrepl.core.events import Emit, Level, Noticed
from agentrepl.core.fs.folders import config_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.event_loop import run_at_terminal
from agentrepl.core.runtime.gc_tuning import without_collecting
from agentrepl.core.runtime.type_ahead import TYPE_AHEAD
from agentrepl.view.transcript.backlog import Backlog

if TYPE_CHECKING:
    from agentrepl.agent.session import LocalSession
    from agentrepl.core.approval import Approver
    from agentrepl.view.rows.appearance import Appearance

    MakeAgent = Callable[[Approver, Emit], LocalSession]


def bare_appearance(configuration: Configuration, layout: Layout | None) -> "Appearance":
    """Without the user's formatters."""
    from agentrepl.view.rows.appearance import Appearance
    from agentrepl.view.text.themes import load_theme

    settings = configuration.settings
    with configuration.checked():
        theme = load_theme(settings.ui.theme, config_folder() / "themes")
    return Appearance(evolve(settings, ui=_fitted_to_terminal(settings.ui, layout)), theme=theme)


def full_appearance(
    configuration: Configuration, layout: Layout | None
) -> tuple["Appearance", list[Noticed]]:
    from agentrepl.view.formatters.plugins import load_plugins
    from agentrepl.view.formatters.registry import Registry

    settings = configuration.settings
    plugins, failures = load_plugins(config_folder() / "formatters")
    registry = Registry(plugins, settings.tools, settings.ui.verbosity)
    notices = [*configuration.notices, *failures, *registry.check_settings()]
    appearance = evolve(bare_appearance(configuration, layout), registry=registry)
    return appearance, [Noticed(notice, Level.WARNING) for notice in notices]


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


def show(
    load: "Callable[[], MakeAgent]",
    model: str,
    mode: Mode,
    workspace: Workspace,
    appearance: "Appearance",
    prompt: str,
    opening: Backlog,
) -> int:
    """`load` imports what the agent needs, which the first frame does not wait for."""
    if appearance.settings.ui.layout == "plain":
        from agentrepl.ui.plain.run import converse

        return run_at_terminal(converse(load(), appearance, prompt, list(opening.events())))

    with TYPE_AHEAD.across_screens():
        TYPE_AHEAD.quieten()
        with without_collecting():
            from agentrepl.ui.screen import run
            from agentrepl.ui.screen.parts import Labels

        labels = Labels(model=model, mode=mode.value, folder=str(workspace.root))
        return run_at_terminal(run.converse(load, labels, prompt, opening, appearance=appearance))
