"""Styled text as HTML, and the terminal's two themes as CSS."""

import html
import re

from agentrepl.render.clean import clean
from agentrepl.render.fragments import Line
from agentrepl.render.themes import THEMES

_COLOUR = re.compile(r"(fg:|bg:)?(#[0-9a-fA-F]{3,6}|ansi[a-z]+|default)")
_ATTRIBUTES = {
    "bold": "font-weight:600",
    "dim": "opacity:.7",
    "italic": "font-style:italic",
    "underline": "text-decoration:underline",
    "strike": "text-decoration:line-through",
}


def escape(text: str) -> str:
    return html.escape(clean(text), quote=False)


class Styles:
    """Gives each look a class, since the page's policy forbids `style` attributes."""

    def __init__(self) -> None:
        self._by_style: dict[str, str] = {"": ""}
        self._by_rule: dict[str, str] = {"": ""}

    def line(self, line: Line) -> str:
        return "".join([self.span(style, text) for style, text in line if text])

    def span(self, style: str, text: str) -> str:
        name = self._by_style.get(style)
        if name is None:
            name = self._by_rule.setdefault(_declarations(style), f"s{len(self._by_rule)}")
            self._by_style[style] = name
        return f"<span class={name}>{escape(text)}</span>" if name else escape(text)

    def css(self) -> str:
        """For the classes that have been given out."""
        rules = "".join(f".{name}{{{rule}}}" for rule, name in self._by_rule.items() if name)
        dark = f"@media screen and (prefers-color-scheme:dark){{:root{{{_variables('dark')}}}}}"
        return f":root{{{_variables('light')}}}\n{dark}\n{rules}\n"


def _variable(role: str, side: str | None) -> str:
    return f"--{role.replace('.', '-')}{'-bg' * (side == 'bg:')}"


def _variables(theme: str) -> str:
    return "".join(
        f"{_variable(role, colour[1])}:{colour[2]};"
        for role, style in THEMES[theme].items()
        for colour in map(_COLOUR.fullmatch, style.split())
        if colour
    )


def _words(style: str) -> list[tuple[str, str]]:
    """Each word with the role that it came from, if any. `a.b` has the words of `a` too."""
    words: list[tuple[str, str]] = []
    for word in style.split():
        if not word.startswith("class:"):
            words.append((word, ""))
            continue
        for name in word.removeprefix("class:").split(","):
            for role in (name.partition(".")[0], name):
                words += [(each, role) for each in THEMES["light"].get(role, "").split()]
    return words


def _declarations(style: str) -> str:
    colours: dict[bool, str] = {}
    attributes: set[str] = set()
    for word, role in _words(style):
        if not (colour := _COLOUR.fullmatch(word)):
            attributes = (attributes | {word}) - {word[2:] if word.startswith("no") else ""}
        elif role:
            colours[colour[1] == "bg:"] = f"var({_variable(role, colour[1])})"
        elif colour[2] == "default":
            colours.pop(colour[1] == "bg:", None)
        else:
            colours[colour[1] == "bg:"] = colour[2] if "#" in word else f"var(--{colour[2]})"
    text, back = colours.get(False, ""), colours.get(True, "")
    if "reverse" in attributes:
        text, back = back or "var(--page)", text or "var(--text)"
    elif "ansi" in back:
        text = "var(--page)"  # the named colours are chosen to stand out from the page alone
    rules = [text and f"color:{text}", back and f"background:{back}"]
    return ";".join(
        filter(None, rules + [_ATTRIBUTES.get(each, "") for each in sorted(attributes)])
    )
