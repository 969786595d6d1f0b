"""A theme gives each role its colours and attributes, as prompt_toolkit style strings.

The built-in themes come first. `load_theme` finds one by name, or reads a file in the user's
`themes/`.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, field

from agentrepl.core.config.schema import (
    SettingError,
    check_choice,
    nearest,
    quoted,
    structure,
    suggest_choice,
)
from agentrepl.core.config.toml_document import read_document
from agentrepl.core.frozen import frozen
from agentrepl.view.text.fragments import STYLE_WORDS, unknown_style_word

Theme = Mapping[str, str]

_SYNTAX = ("keyword", "string", "number", "comment", "function", "type", "builtin", "operator")


@frozen
class ThemeChoice:
    """Names a built-in theme or `auto`, with the roles that the user's own file changes."""

    base: str = "auto"
    styles: Theme = field(factory=dict)

    def over(self, base: Theme) -> Theme:
        # A rule for a pair of roles would win over the user's for one of them.
        kept = {rule: base[rule] for rule in base if self.styles.keys().isdisjoint(rule.split())}
        return {**kept, **self.styles}


# What holds without any colour. The other themes add to it.
MONO: Theme = {
    "accent": "bold",
    "muted": "dim",
    "gutter": "dim",
    "rule": "dim",
    "error": "bold",
    "warning": "bold",
    "success": "",
    "added": "",
    "removed": "",
    "badge": "italic",
    "call.title": "bold",
    "path": "",
    "command": "",
    "user": "bold",
    "thinking": "dim italic",
    "heading": "bold",
    "strong": "bold",
    "emphasis": "italic",
    "strike": "strike",
    "link": "underline",
    "quote": "italic",
    "code.inline": "bold",
    **{f"code.{token}": "" for token in _SYNTAX},
    "diff.added": "",
    "diff.removed": "",
    "diff.added_word": "bold underline",
    "diff.removed_word": "bold underline",
    "hit": "bold underline",
    "found": "nodim reverse",
    "found_here": "nodim reverse bold underline",
    "current": "",
    "chosen": "reverse",
    "key": "nodim bold",
    "mode": "reverse bold",
    "box": "",
}

ANSI: Theme = {
    **MONO,
    "accent": "ansiblue bold",
    "error": "ansired nodim",
    "warning": "ansimagenta nodim",
    "success": "ansigreen",
    "added": "ansigreen nodim",
    "removed": "ansired nodim",
    "code.inline": "ansimagenta",
    "code.keyword": "ansimagenta",
    "code.string": "ansigreen",
    "code.number": "ansired",
    "code.comment": "dim",
    "code.function": "ansiblue",
    "code.type": "ansiblue",
    # The terminal's background is unknown, so a change is told by its text's colour alone.
    "diff.added": "ansigreen",
    "diff.removed": "ansired",
    # Bold would also brighten the colour in xterm, and bright green is lost on white.
    "diff.added_word": "underline",
    "diff.removed_word": "underline",
    **{f"diff.added code.{token}": "ansigreen nodim" for token in _SYNTAX},
    **{f"diff.removed code.{token}": "ansired nodim" for token in _SYNTAX},
    "box": "ansiblue",
    # Reversed, each colour would be a patch of its own.
    **{f"chosen {role}": "fg:default nodim" for role in MONO if role != "chosen"},
}


@frozen(kw_only=True)
class _Palette:
    text: str  # where a background of ours makes the terminal's own foreground unsafe
    strong: str  # on a changed word
    inverse: str
    muted: str
    faint: str  # for rules and bars, never for words
    accent: str
    red: str
    green: str
    yellow: str
    purple: str
    cyan: str
    orange: str
    current: str
    chosen: str
    added: str
    added_word: str
    removed: str
    removed_word: str


_DARK = _Palette(
    text="#e3e6eb",
    strong="#ffffff",
    inverse="#101216",
    muted="#9ba3af",
    faint="#505866",
    accent="#82b1ff",
    red="#ff8b8b",
    green="#87d787",
    yellow="#e8c468",
    purple="#d3a6ff",
    cyan="#76d4dd",
    orange="#ffb07a",
    current="#292d36",
    chosen="#273650",
    added="#16301f",
    added_word="#22633a",
    removed="#3d1c21",
    removed_word="#852f39",
)
_LIGHT = _Palette(
    text="#1f2328",
    strong="#000000",
    inverse="#ffffff",
    muted="#59616d",
    faint="#b9bfc8",
    accent="#0b57c9",
    red="#b81d28",
    green="#146c2e",
    yellow="#805600",
    purple="#7534c4",
    cyan="#00667a",
    orange="#9a4300",
    current="#eef0f4",
    chosen="#dce8fc",
    added="#e2f8e6",
    added_word="#a6ebb5",
    removed="#ffebeb",
    removed_word="#ffbcbc",
)


def _syntax(colours: _Palette) -> Theme:
    return {
        "code.keyword": colours.purple,
        "code.string": colours.green,
        "code.number": colours.orange,
        "code.comment": colours.muted,
        "code.function": colours.accent,
        "code.type": colours.yellow,
        "code.builtin": colours.cyan,
    }


def _theme(colours: _Palette) -> Theme:
    return {
        **MONO,
        "accent": colours.accent,
        "muted": colours.muted,
        "gutter": colours.muted,
        "rule": colours.faint,
        "error": colours.red,
        "warning": colours.yellow,
        "success": colours.green,
        "added": colours.green,
        "removed": colours.red,
        "badge": colours.yellow,
        "thinking": f"{colours.muted} italic",
        "heading": f"{colours.accent} bold",
        "link": f"{colours.accent} underline",
        "quote": f"{colours.muted} italic",
        "code.inline": colours.cyan,
        **_syntax(colours),
        "diff.added": f"{colours.text} bg:{colours.added}",
        "diff.removed": f"{colours.text} bg:{colours.removed}",
        "diff.added_word": f"{colours.strong} bg:{colours.added_word}",
        "diff.removed_word": f"{colours.strong} bg:{colours.removed_word}",
        "hit": f"{colours.yellow} bold",
        "found": f"{colours.inverse} bg:{colours.yellow}",
        "found_here": f"{colours.inverse} bg:{colours.orange} bold underline",
        "current": f"{colours.text} bg:{colours.current}",
        "chosen": f"{colours.text} bg:{colours.chosen}",
        "key": f"{colours.accent} bold",
        "mode": f"{colours.inverse} bg:{colours.accent} bold",
        "box": colours.accent,
    }


THEMES: Mapping[str, Theme] = {
    "dark": _theme(_DARK),
    "light": _theme(_LIGHT),
    "ansi": ANSI,
    "mono": MONO,
}

# The nearest of 256 colours to a tint is often a grey or too pale, so these are named exactly.
_DARK_256 = evolve(
    _DARK,
    muted="#b2b2b2",
    yellow="#ffd787",
    current="#303030",
    chosen="#00005f",
    added="#005f00",
    added_word="#008700",
    removed="#5f0000",
    removed_word="#af0000",
)
# Their darkest green is bright, so the text on it is paler.
_ON_GREEN_256 = evolve(
    _DARK_256,
    muted="#c6c6c6",
    accent="#afd7ff",
    green="#afffaf",
    purple="#ffafff",
    cyan="#87ffff",
    orange="#ffd7af",
)
_LIGHT_256 = evolve(
    _LIGHT,
    muted="#585858",
    accent="#0000d7",
    red="#af0000",
    green="#005f00",
    yellow="#5f5f00",
    purple="#8700af",
    cyan="#005f87",
    orange="#870000",
    current="#eeeeee",
    chosen="#d7d7ff",
    added="#d7ffd7",
    added_word="#87ff87",
    removed="#ffd7d7",
    removed_word="#ffafaf",
)
THEMES_256: Mapping[str, Theme] = {
    "dark": {
        **_theme(_DARK_256),
        **{f"diff.added {role}": colour for role, colour in _syntax(_ON_GREEN_256).items()},
        "diff.added muted": _ON_GREEN_256.muted,
    },
    "light": _theme(_LIGHT_256),
}

_BUILT_IN = ("auto", *THEMES)


@frozen(kw_only=True)
class _ThemeFile:
    base: str = "auto"
    styles: Mapping[str, str] = field(factory=dict)


def theme_names(folder: Path) -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *_files(folder)]))


def load_theme(name: str, folder: Path) -> ThemeChoice:
    if name in _BUILT_IN:
        return ThemeChoice(name)
    # A project may choose the name, so it is looked up among the files and never made a path.
    path = _files(folder).get(name.removesuffix(".toml"))
    document = read_document(path) if path else None
    if document is None:
        problem = f"{quoted(name)} is not built in, nor a file in {folder}."
        raise SettingError(
            ("ui", "theme"), f"{problem} {suggest_choice(name, theme_names(folder))}"
        )
    with document.checked():
        values = dict(document.values)
        if isinstance(values.get("styles"), dict):
            values["styles"] = dict(_styles(values["styles"], ()))
        theme = structure(_ThemeFile, values)
        check_choice(("base",), theme.base, _BUILT_IN)
    return ThemeChoice(theme.base, theme.styles)


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _styles(table: Mapping[str, Any], above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each role with its checked style, and raise `SettingError` for a wrong one.

    Unquoted, `code.string` is a key in a table `code`. It means the same role.
    """
    for name, style in table.items():
        key, role = ("styles", *above, name), ".".join((*above, name))
        if isinstance(style, dict):
            yield from _styles(style, (*above, name))
        elif role not in MONO:
            raise SettingError(key, f"no such role. {suggest_choice(role, MONO)}")
        elif not isinstance(style, str):
            raise SettingError(key, 'should be text in quotes, such as "#ff8800 bold".')
        elif word := unknown_style_word(style, roles=False):
            close = nearest(word, STYLE_WORDS, cutoff=0.55)
            hint = f"Did you mean {close}?" if close else "Some that are: #ff8800, ansired, bold."
            raise SettingError(key, f"{quoted(word)} is not a colour or an attribute. {hint}")
        else:
            yield role, style or " "  # empty text is a mistake in other settings
