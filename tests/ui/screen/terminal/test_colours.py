import io
from functools import cache

import pyte
import pytest
from prompt_toolkit.data_structures import Size
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import default_ui_style, merge_styles

from agentrepl.core.calls import FileChange, Hunk
from agentrepl.ui.screen.terminal.colours import Colours
from agentrepl.view.text.blocks import Diff
from agentrepl.view.text.fragments import STYLE_WORDS, unknown_style_word
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look
from agentrepl.view.text.themes import MONO, THEMES, THEMES_256, ThemeChoice

TRUE = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
INDEXED, SIXTEEN = {"TERM": "xterm-256color"}, {"TERM": "xterm"}
# Black, VS Code, One Dark, Dracula, Nord, Solarized, Ubuntu; white, Solarized, Latte, Gruvbox.
BACKGROUNDS = {
    "dark": ("000000", "1e1e1e", "282c34", "282a36", "2e3440", "002b36", "300a24"),
    "light": ("ffffff", "fdf6e3", "eff1f5", "fbf1c7"),
}
WHITE_REPORT = "\x1b]11;rgb:ffff/ffff/ffff\x07"


def cell(colours, style):
    """What a terminal makes of the bytes that prompt_toolkit sends for a style."""
    sent, screen = io.StringIO(), pyte.Screen(2, 1)
    output = Vt100_Output(sent, lambda: Size(1, 2))
    output.set_attributes(attributes(colours, style), colours.depth)
    output.write("x")
    output.flush()
    pyte.Stream(screen).feed(sent.getvalue())
    return screen.buffer[0][0]


def attributes(colours, style):
    return merged(colours.style).get_attrs_for_style_str(style)


@cache
def merged(style):
    return merge_styles([default_ui_style(), style])


def contrast(*colours):
    def luminance(colour):
        channels = (byte / 255 for byte in bytes.fromhex(colour))
        r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@cache
def diff_styles():
    code = ("class A:", "    def f(self):", "        return len('a') + 1  # why", "x = 1")
    lines = [f"-{line}" for line in code] + [f"+{line}" for line in code[:3]] + ["+x = 2"]
    sheet = lay_out(Diff(FileChange("a.py", (Hunk(1, 1, tuple(lines)),))), 80, Look())
    drawn = (line for part in range(len(sheet)) for line in sheet.lines(part))
    styles = {style for line in drawn for style, text in line if text.strip()}
    assert all(any(role in style for style in styles) for role in ("added_word", "code.comment"))
    return styles


@pytest.mark.parametrize("environment", [TRUE, INDEXED], ids=["true", "256"])
@pytest.mark.parametrize("theme", BACKGROUNDS)
def test_all_text_has_a_contrast_of_four_and_a_half(theme, environment):
    colours, faint = Colours(environment, ThemeChoice(theme)), {}
    roles = [f"class:{role}" for role in MONO if role != "rule"]  # which draws lines, not words
    styles = {*roles, *diff_styles()}
    styles |= {f"class:{under} {style}" for under in ("current", "chosen") for style in styles}
    marks = ("found", "found_here", "chosen")
    styles |= {f"{style} class:{over}" for over in marks for style in (*roles, *diff_styles())}
    for style in styles:
        shown = cell(colours, style)
        assert not attributes(colours, style).dim
        if shown.fg == "default":
            assert shown.bg == "default", f"{style} leaves its text to chance"
            continue
        behind = BACKGROUNDS[theme] if shown.bg == "default" else [shown.bg]
        if (least := min(contrast(shown.fg, each) for each in behind)) < 4.5:
            faint[shown.fg, shown.bg] = style, round(least, 2)
    assert faint == {}


@pytest.mark.parametrize("environment", [TRUE, INDEXED], ids=["true", "256"])
@pytest.mark.parametrize("theme", BACKGROUNDS)
def test_added_lines_are_green_and_removed_ones_red(theme, environment):
    colours = Colours(environment, ThemeChoice(theme))
    for side, channel in (("added", 1), ("removed", 0)):
        line, word = (cell(colours, f"class:diff.{side}{end}").bg for end in ("", "_word"))
        assert line != word
        for channels in map(bytes.fromhex, (line, word)):
            assert channels[channel] > max(channels[1 - channel], channels[2])


def test_auto_is_ansi_until_the_background_is_known_and_a_named_theme_stays():
    auto, dark = Colours(TRUE), Colours(TRUE, ThemeChoice("dark"))
    assert cell(auto, "class:error").fg == "red"
    assert auto.read_report(WHITE_REPORT) and dark.read_report(WHITE_REPORT)
    hinted = Colours({**TRUE, "COLORFGBG": "0;15"})
    shown = [f"#{cell(each, 'class:error').fg}" for each in (auto, hinted, dark)]
    assert shown == [THEMES[name]["error"] for name in ("light", "light", "dark")]


@pytest.mark.parametrize("theme", ["auto", "dark", "light"])
def test_sixteen_colours_paint_no_background_and_use_no_colour_that_white_hides(theme):
    colours = Colours(SIXTEEN, ThemeChoice(theme))
    for style in (*diff_styles(), *(f"class:{role}" for role in MONO)):
        shown = cell(colours, style)
        assert shown.bg == "default"
        assert shown.fg in ("default", "red", "green", "blue", "magenta")
        selected = cell(colours, f"class:chosen {style}")
        assert (selected.fg, selected.reverse) == ("default", True)


def test_no_color_wins_over_a_theme_and_marks_still_show():
    colours = Colours({**TRUE, "NO_COLOR": "1"}, ThemeChoice("dark", {"chosen": "bg:#ff0000"}))
    assert colours.depth is ColorDepth.MONOCHROME
    for role in ("chosen", "found"):
        shown = cell(colours, f"class:{role}")
        assert (shown.fg, shown.bg, shown.reverse) == ("default", "default", True)
    changed = cell(colours, "class:diff.added_word")
    assert (changed.fg, changed.underscore, changed.reverse) == ("default", True, False)


def test_with_sixteen_colours_a_changed_word_is_not_brightened_by_bold():
    changed = cell(Colours({"TERM": "xterm"}), "class:diff.added class:diff.added_word")
    assert (changed.fg, changed.underscore, changed.bold) == ("green", True, False)


def test_a_users_role_wins_inside_a_diff_too():
    colours = Colours(INDEXED, ThemeChoice("dark", {"code.string": "#ff8700"}))
    assert cell(colours, "class:diff.added class:code.string").fg == "ff8700"


def test_every_theme_has_the_same_roles_and_prompt_toolkit_takes_every_word_we_allow():
    for theme in (*THEMES.values(), *THEMES_256.values()):
        assert set(" ".join(theme).split()) == set(MONO)
        assert not any(map(unknown_style_word, theme.values()))
    assert attributes(Colours(TRUE), " ".join([*STYLE_WORDS, "#abc"])).color == "aabbcc"
