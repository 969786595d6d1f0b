"""This module chooses the layout and the looks, and starts that layout's front end.

Only the front end that is chosen is imported.
"""

import codecs
import os
import sys
from collections.abc import Sequence

from attrs import evolve

from agentrepl.core.config.loading import Configuration
from agentrepl.core.config.settings import Layout, UiSettings
from agentrepl.core.events import Level, Noticed
from agentrepl.core.fs.folders import config_folder
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.event_loop import run_at_terminal
from agentrepl.core.runtime.type_ahead import TYPE_AHEAD
from agentrepl.store.index import LogListing
from agentrepl.ui.source import SessionSource
from agentrepl.view.formatters.plugins import load_plugins
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.themes import load_theme


def bare_appearance(configuration: Configuration, layout: Layout | None) -> Appearance:
    """Return the looks that the settings and the terminal allow, without the user's formatters."""
    settings = configuration.settings
    with configuration.checked():
        theme = load_theme(settings.ui.theme, config_folder() / "themes")
    return Appearance(evolve(settings, ui=_fitted_to_terminal(settings.ui, layout)), theme=theme)


def full_appearance(
    configuration: Configuration, layout: Layout | None
) -> tuple[Appearance, list[Noticed]]:
    """Return the looks with the user's formatters, and a warning for all that did not load."""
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


def run_layout(source: SessionSource, appearance: Appearance, prompt: str) -> int:
    """Hold the source's conversations in the chosen layout, and return the exit code."""
    if appearance.settings.ui.layout == "plain":
        from agentrepl.ui.plain import run as plain

        return run_at_terminal(plain.converse(source, appearance, prompt))

    with TYPE_AHEAD.across_screens():
        TYPE_AHEAD.stop_echo()  # what is typed during this import must not be echoed
        from agentrepl.ui.screen import run as screen

        return run_at_terminal(screen.run_screen(source, appearance, prompt))


def pick(listings: Sequence[LogListing], verb: str, appearance: Appearance) -> LogListing | None:
    """Let the user choose a conversation before any is open. `verb` is what choosing does."""
    if appearance.settings.ui.layout == "plain":
        from agentrepl.ui.plain import picker as plain

        return plain.pick(listings, verb)

    from agentrepl.ui.screen.standalone import picker as screen

    return screen.pick(listings, verb, appearance)
