"""This module chooses which theme and how many colours this terminal gets."""

import re
from collections.abc import Mapping

from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style

from agentrepl.view.text.themes import THEMES, THEMES_256, ThemeChoice

_AUTO = ThemeChoice()
_BACKGROUND = re.compile(r"\x1b\]11;rgba?:([0-9a-f]{1,4})/([0-9a-f]{1,4})/([0-9a-f]{1,4})", re.I)
_ALWAYS = (("strong", "bold"), ("strike", "strike"))  # beneath whatever a theme says


class Colours:
    """Holds the style and colour depth in use.

    Until the background is known, `auto` uses the terminal's own 16 colours, which are sure to
    show.
    """

    def __init__(self, environment: Mapping[str, str], theme: ThemeChoice = _AUTO) -> None:
        self.switched_to = ""  # the name that /theme last chose
        self._theme = theme
        self.depth = _depth(environment)
        self._background = _hinted_background(environment)
        self.style = self._style(self._background)

    def switch(self, name: str, theme: ThemeChoice) -> None:
        self.switched_to, self._theme = name, theme
        self.style = self._style(self._background)

    def read_report(self, report: str) -> bool:
        """Take the theme from the terminal's answer about its background, if this is one."""
        match = _BACKGROUND.match(report)
        if match:
            red, green, blue = (int(part, 16) / (16 ** len(part) - 1) for part in match.groups())
            is_light = 0.299 * red + 0.587 * green + 0.114 * blue > 0.5
            self._background = "light" if is_light else "dark"
            self.style = self._style(self._background)
        return match is not None

    def _style(self, automatic: str) -> Style:
        if self.depth is ColorDepth.MONOCHROME:
            return Style.from_dict(dict(THEMES["mono"]))
        name = automatic if self._theme.base == "auto" else self._theme.base
        if self.depth is ColorDepth.ANSI_COLORS_ONLY and name != "mono":
            name = "ansi"
        exact = THEMES_256 if self.depth is ColorDepth.DEPTH_8_BIT else THEMES
        return Style([*_ALWAYS, *self._theme.over(exact.get(name, THEMES[name])).items()])


def _depth(environment: Mapping[str, str]) -> ColorDepth:
    term = environment.get("TERM", "")
    if environment.get("NO_COLOR"):
        return ColorDepth.MONOCHROME
    if environment.get("COLORTERM") in ("truecolor", "24bit") or term.endswith("direct"):
        return ColorDepth.TRUE_COLOR
    if re.search("256|kitty|ghostty|alacritty|foot|wezterm", term):
        return ColorDepth.DEPTH_8_BIT
    return ColorDepth.ANSI_COLORS_ONLY


def _hinted_background(environment: Mapping[str, str]) -> str:
    number = environment.get("COLORFGBG", "").rpartition(";")[2]
    return {"0": "dark", "8": "dark", "7": "light", "15": "light"}.get(number, "ansi")
