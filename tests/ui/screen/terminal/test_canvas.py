"""What reaches the terminal is what was drawn, in few bytes."""

import asyncio
import re
import unicodedata
from types import SimpleNamespace

import pyte
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prompt_toolkit.application import Application
from prompt_toolkit.application.current import set_app
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.input import DummyInput
from prompt_toolkit.layout import Float, FloatContainer, Layout, Window

from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.ui.screen.terminal.canvas import Canvas, Picture
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.ui.screen.terminal.renderer import LineRenderer
from tests.support.screen import ENTER, on_screen, paste
from tests.support.stories import numbered

FAMILY, WARNING = "👩\u200d👩\u200d👧", "⚠\ufe0f"
CELLS = {"a": 1, "b": 1, " ": 1, "─": 1, "e\u0301": 1, "日": 2, WARNING: 2, FAMILY: 2}
STYLES = ["", "reverse", "bold"]

runs = st.tuples(
    st.sampled_from(STYLES), st.sampled_from(list(CELLS)), st.sampled_from([1, 1, 2, 3, 13])
)
lines = st.lists(runs, max_size=5)
frames = st.fixed_dictionaries(
    {
        "top": st.integers(0, 4),
        "changed": st.dictionaries(st.integers(0, 11), lines, max_size=2),
        "thumb": st.sets(st.integers(0, 7)),
        "over": st.none() | st.tuples(st.integers(0, 7), lines),
        "cursor": st.none() | st.builds(Point, st.integers(0, 8), st.integers(0, 1)),
        "size": st.sampled_from([(24, 8)] * 6 + [(9, 8), (25, 2)]),
    }
)


class Emulator(pyte.Screen):
    """pyte measures code points. This one draws each cluster as a single one of its width."""

    def draw(self, data):
        super().draw(as_one_code_point(data))


class Display:
    """A renderer, with a picture and a float of one line to paint."""

    def __init__(self, width, height):
        self.screen, self.sent = Emulator(width, height), ""
        self._stream = pyte.Stream(self.screen)
        self._float = Float(Canvas(lambda *_: Picture([self._over])), left=0, right=0, height=1)
        self._container = FloatContainer(Canvas(lambda *_: self._picture, [Window()]), [])
        terminal = Terminal(
            SimpleNamespace(write=self._write, flush=lambda: None),
            lambda: Size(self.screen.lines, self.screen.columns),
            "xterm-256color",
        )
        self._app = Application(Layout(self._container), input=DummyInput(), output=terminal)
        self._renderer = LineRenderer(self._app.renderer)

    def paint(self, lines, cursor=None, over=None):
        self._picture, self.sent = Picture(lines, cursor), ""
        self._container.floats = [self._float] if over else []
        if over:
            self._float.top, self._over = over
        with set_app(self._app):
            self._renderer.render(self._app, self._app.layout)

    def resize(self, width, height):
        """What a terminal keeps of its screen then is anyone's guess."""
        self.screen.resize(height, width)
        self.screen.alignment_display()

    def cells(self):
        columns = range(self.screen.columns)
        rows = ([self.screen.buffer[y][x] for x in columns] for y in range(self.screen.lines))
        return [
            [look("reverse" if c.reverse else "bold" if c.bold else "", c.data) for c in row]
            for row in rows
        ]

    def _write(self, data):
        self.sent += data
        self._stream.feed(data)


def as_one_code_point(text):
    return unicodedata.normalize("NFC", text.replace(FAMILY, "家").replace(WARNING, "警"))


def look(style, text):
    return ("", " ") if (style, text) == ("bold", " ") else (style, text)


def fitted(line, width):
    """Clusters that fill the width exactly. Half a wide one is a space."""
    kept = []
    for style, cluster, count in [*line, ("", " ", width)]:
        for _ in range(count):
            if width:
                kept.append((style, cluster if CELLS[cluster] <= width else " ", 1))
                width -= CELLS[kept[-1][1]]
    return kept


def cells_of(line, width):
    """(style, cluster) for each column. A wide cluster's second column is empty."""
    return [
        look(style, part)
        for style, cluster, _ in fitted(line, width)
        for part in [as_one_code_point(cluster), ""][: CELLS[cluster]]
    ]


def drawn(line):
    return [(style, text * count) for style, text, count in line]


@settings(max_examples=60)
@given(st.lists(lines, min_size=12, max_size=12), st.lists(frames, min_size=3, max_size=7))
def test_after_any_frames_the_screen_is_what_was_drawn_last(text, frames):
    display = Display(24, 8)
    for frame in frames:
        (width, height), cursor, over = frame["size"], frame["cursor"], frame["over"]
        if (width, height) != (display.screen.columns, display.screen.lines):
            display.resize(width, height)
        text = [frame["changed"].get(y, line) for y, line in enumerate(text)]
        page = [*text[frame["top"] :][: height - 1], [("", "─", width)]]
        for y in frame["thumb"].intersection(range(height)):
            page[y] = [*fitted(page[y], width - 1), ("bold", "b", 1)]
        over = over and (over[0] % height, over[1])
        display.paint([drawn(line) for line in page], cursor, over and (over[0], drawn(over[1])))
        if over:
            page[over[0]] = over[1]
        assert display.cells() == [cells_of(line, width) for line in page]
        at = display.screen.cursor
        assert (None if at.hidden else Point(at.x, at.y)) == (None if over else cursor)
        assert display.screen.margins is None


@pytest.mark.parametrize("by", [1, 7, -1, -7])
def test_lines_that_only_moved_are_not_sent_again_whatever_the_scrollbar_does(by):
    def page(top, thumb):
        lines = [[("", f"line {top + y} ".ljust(29, "."))] for y in range(18)]
        lines[thumb].append(("bold", "|"))
        return [*lines, [("", "the prompt")]]

    display, fresh = Display(30, 19), Display(30, 19)
    display.paint(page(20, 9))
    display.paint(page(20 + by, 10))
    fresh.paint(page(20 + by, 10))
    assert display.cells() == fresh.cells()
    assert display.sent.count("...\x1b") + display.sent.endswith("...") == abs(by)
    assert "prompt" not in display.sent


@pytest.mark.parametrize("by", [0, 2])
def test_a_last_line_that_grows_as_it_scrolls_is_not_sent_again_nor_is_an_indent(by):
    text = [[("", f"line {y} ".ljust(29, "."))] for y in range(7)]
    grown = [*text, [("", "the last words go on")], [("", "        indented")], []]
    display, fresh = Display(30, 9), Display(30, 9)
    display.paint([*text, [("", "the last words")]])
    display.paint(grown[by:][:9])
    fresh.paint(grown[by:][:9])
    assert display.cells() == fresh.cells()
    assert "last" not in display.sent and "  " not in display.sent


@pytest.mark.parametrize("style", ["", "#00ff00", "#00ff00 bold"])
@pytest.mark.parametrize("before", ["", "#ff0000", "#ff0000 underline", "#ff0000 bg:#0000ff"])
def test_nothing_of_one_style_is_left_in_the_next(before, style):
    together, alone = Display(4, 1), Display(4, 1)
    together.paint([[(before, "a"), (style, "a")]])
    alone.paint([[(style, "a")]])
    assert together.screen.buffer[0][1] == alone.screen.buffer[0][0]


def test_a_wide_character_takes_the_last_column_from_the_scrollbar_and_gives_it_back():
    display = Display(4, 2)
    for line in ([("", "a", 4)], [("", "日", 2)], [("", " ", 3), ("", "b", 1)], []):
        display.paint([drawn(line)])
        assert display.cells()[0] == cells_of(line, 4)


def test_an_escape_that_was_not_cleaned_is_never_sent():
    display = Display(30, 2)
    display.paint([[("", "a\x1b[31mb")]])
    assert display.screen.display[0].rstrip() == "a?[31mb"


async def test_ctrl_l_covers_what_another_program_wrote_and_stays_on_its_screen():
    async with on_screen() as user:
        before = user.text
        user.screen.alignment_display()
        user.written.clear()
        await user.press("\x0c")
        assert user.text == before
        assert not re.search(r"\x1b\[([0-3]?J|\?1049)", "".join(user.written))


async def test_a_long_answer_streams_in_synchronized_frames_and_then_nothing_is_written():
    model = ScriptedModel([Reply(numbered("- item", 120))], pace_seconds=0.005)
    async with on_screen(model=model) as user:
        user.written.clear()
        await user.press("x", ENTER)
        await user.idle()
        assert "item 120" in user.text
        frames = list(user.written)
        assert len(frames) > 2
        assert all(re.fullmatch(r"(?s)\x1b\[\?2026h.*\x1b\[\?2026l", frame) for frame in frames)
        assert not re.search(r"\x1b\[[0-3]?J", "".join(frames))
        await asyncio.sleep(0.3)  # longer than the spinner's step: there is nothing to wait on
        assert user.written == frames


@pytest.mark.parametrize(
    ("text", "cells"), [("日本語", 6), ("e\u0301", 1), (WARNING, 2), (FAMILY, 2), ("\t", 4)]
)
async def test_the_cursor_and_the_borders_line_up_after_any_cluster(text, cells, tmp_path):
    model = [Reply(calls=[Use("bash", {"command": f"touch a{text * 25}"})])]
    async with on_screen(model=model, folder=tmp_path, size=(41, 20)) as user:
        await user.press(paste(text + "x"))
        assert user.screen.buffer[18][2 + cells].data == "x"
        assert user.screen.cursor.x == 3 + cells
        await user.press(ENTER)
        await user.see("y allow")
        for y in range(user.y_of("╭") + 1, user.y_of("╰")):
            assert user.screen.buffer[y][0].data == user.screen.buffer[y][40].data == "│"
