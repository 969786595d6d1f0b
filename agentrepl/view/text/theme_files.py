"""This module finds a theme by name: a built-in one, or a file in the user's `themes/`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import field

from agentrepl.core.config.schema import Mistake, advice, check_choice, nearest, quoted, structure
from agentrepl.core.config.toml_document import read_document
from agentrepl.core.frozen import frozen
from agentrepl.view.text.fragments import STYLE_WORDS, unknown_style_word
from agentrepl.view.text.themes import MONO, THEMES, ThemeChoice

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
        raise Mistake(("ui", "theme"), f"{problem} {advice(name, theme_names(folder))}")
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
    """Yield each role with its checked style, and raise `Mistake` for a wrong one.

    Unquoted, `code.string` is a key in a table `code`. It means the same role.
    """
    for name, style in table.items():
        key, role = ("styles", *above, name), ".".join((*above, name))
        if isinstance(style, dict):
            yield from _styles(style, (*above, name))
        elif role not in MONO:
            raise Mistake(key, f"no such role. {advice(role, MONO)}")
        elif not isinstance(style, str):
            raise Mistake(key, 'should be text in quotes, such as "#ff8800 bold".')
        elif word := unknown_style_word(style, roles=False):
            close = nearest(word, STYLE_WORDS, cutoff=0.55)
            hint = f"Did you mean {close}?" if close else "Some that are: #ff8800, ansired, bold."
            raise Mistake(key, f"{quoted(word)} is not a colour or an attribute. {hint}")
        else:
            yield role, style or " "  # empty text is a mistake in other settings
