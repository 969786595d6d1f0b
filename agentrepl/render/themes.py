"""Themes: the colours and attributes of each role, as prompt_toolkit style strings."""

from collections.abc import Mapping

from attrs import evolve, field, frozen

Theme = Mapping[str, str]

SYNTAX = ("keyword", "string", "number", "comment", "function", "type", "builtin", "operator")


@frozen
class ThemeChoice:
    """A built-in theme or `auto`, and the roles that the user's own file changes."""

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
    "thought": "dim italic",
    "heading": "bold",
    "strong": "bold",
    "emphasis": "italic",
    "strike": "strike",
    "link": "underline",
    "quote": "italic",
    "code.inline": "bold",
    **{f"code.{token}": "" for token in SYNTAX},
    "diff.added": "",
    "diff.removed": "",
    "diff.added-word": "reverse",
    "diff.removed-word": "reverse",
    "hit": "bold underline",
    "found": "nodim reverse",
    "found-here": "nodim reverse bold underline",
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
    **{f"diff.added code.{token}": "ansigreen nodim" for token in SYNTAX},
    **{f"diff.removed code.{token}": "ansired nodim" for token in SYNTAX},
    "box": "ansiblue",
}


@frozen(kw_only=True)
class _Palette:
    text: str  # where a background of ours makes the terminal's own foreground unsafe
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
    text="#f2f2f2",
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
    text="#16181d",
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
        "thought": f"{colours.muted} italic",
        "heading": f"{colours.accent} bold",
        "link": f"{colours.accent} underline",
        "quote": f"{colours.muted} italic",
        "code.inline": colours.cyan,
        "code.keyword": colours.purple,
        "code.string": colours.green,
        "code.number": colours.orange,
        "code.comment": colours.muted,
        "code.function": colours.accent,
        "code.type": colours.yellow,
        "code.builtin": colours.cyan,
        "diff.added": f"bg:{colours.added}",
        "diff.removed": f"bg:{colours.removed}",
        **{
            f"diff.{side}-word{token}": f"{colours.text} bg:{background}"
            for side, background in (
                ("added", colours.added_word),
                ("removed", colours.removed_word),
            )
            for token in ("", *(f" code.{token}" for token in SYNTAX))
        },
        "hit": f"{colours.yellow} bold",
        "found": f"{colours.inverse} bg:{colours.yellow}",
        "found-here": f"{colours.inverse} bg:{colours.orange} bold underline",
        "current": f"bg:{colours.current}",
        "chosen": f"bg:{colours.chosen}",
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

# The nearest of 256 colours to a faint tint is a grey, so these name their backgrounds exactly.
THEMES_256: Mapping[str, Theme] = {
    "dark": _theme(
        evolve(
            _DARK,
            muted="#bcbcbc",
            current="#303030",
            chosen="#3a3a3a",
            added="#262626",
            added_word="#005f00",
            removed="#5f0000",
            removed_word="#af0000",
        )
    ),
    "light": _theme(
        evolve(
            _LIGHT,
            muted="#585858",
            current="#eeeeee",
            chosen="#e4e4e4",
            added="#d7ffd7",
            added_word="#87ff87",
            removed="#ffd7d7",
            removed_word="#ffafaf",
        )
    ),
}
