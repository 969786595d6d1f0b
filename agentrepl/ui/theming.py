"""`/theme`: listing the themes, and switching to one."""

import asyncio

from agentrepl.commands.console import Console
from agentrepl.commands.table import Command, CommandError
from agentrepl.config.theme_files import load_theme, theme_names
from agentrepl.drawing.appearance import Appearance
from agentrepl.faults import UsageError
from agentrepl.folders import config_folder
from agentrepl.render.blocks import Styled, Text
from agentrepl.ui.painting.colours import Colours


def theme_command(colours: Colours, console: Console, appearance: Appearance) -> Command:
    switched, folder = appearance.switched, config_folder() / "themes"

    async def switch(name: str, names: list[str]) -> None:
        if name not in names:
            raise CommandError(f"No theme {name[:40]}. There are: {', '.join(names)}.")
        try:
            theme = await asyncio.to_thread(load_theme, name, folder)
        except UsageError as error:
            console.show("Theme", [Text(f"\n{error}", "class:warning")])
            return
        switched.clear()
        switched[name] = theme
        colours.switch(theme)
        console.say(f'To keep it: theme = "{name}" under [ui] in config.toml')

    async def run(name: str) -> None:
        names = await asyncio.to_thread(theme_names, folder)
        if name:
            await switch(name, names)
            return
        current = next(iter(switched), appearance.settings.ui.theme.removesuffix(".toml"))
        lines = [[("class:key", each), ("", "  in use" * (each == current))] for each in names]
        advice = (
            f'\n/theme NAME switches. To keep one, put theme = "NAME" under [ui] in '
            f"{config_folder() / 'config.toml'}. Your own go in {folder}."
        )
        console.show("Themes", [Styled([(), *lines]), Text(advice, "class:muted")])

    return Command(
        "theme", "list the themes; add a name to switch", lambda n: console.start(run(n))
    )
