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
from agentrepl.ui.canvas import Canvas, Picture
from agentrepl.ui.terminal import Terminal
from tests.support.screen import ENTER, on_screen, paste
from tests.support.stories import numbered

WIDTH, HEIGHT = 24, 4
FAMILY, WARNING = "👩\u200d👩\u200d👧", "⚠\ufe0f"
CELLS = {"a": 1, "b": 1, " ": 1, "e\u0301": 1, "日": 2, WARNING: 2, FAMILY: 2}
STYLES = ["", "reverse", "bold"]

runs = st.tuples(
    st.sampled_from(STYLES), st.sampled_from(list(CELLS)), st.sampled_from([1, 1, 2, 3, 13])
)
lines = st.lists(st.lists(runs, max_size=5), max_size=HEIGHT)
floats = st.none() | st.tuples(st.integers(0, 11), st.integers(0, 2), st.integers(1, 13), lines)
cursors = st.none() | st.builds(Point, st.integers(0, WIDTH - 1), st.integers(0, HEIGHT - 1))


class Emulator(pyte.Screen):
    """pyte measures code points. This one draws each cluster as a single one of its width."""

    def draw(self, data):
        super().draw(as_one_code_point(data))


def as_one_code_point(text):
    return unicodedata.normalize("NFC", text.replace(FAMILY, "家").replace(WARNING, "警"))


def cells_of(line, width):
    """(style, cluster) for each column. A wide cluster's second column is empty."""
    cells = [
        (style, part)
        for style, cluster, count in line
        for part in [as_one_code_point(cluster), ""][: CELLS[cluster]] * count
    ]
    return piece(cells + [("", " ")] * (width + 1), 0, width)


def piece(cells, start, stop):
    """Half a wide cluster is a space."""
    part = cells[start:stop]
    if part and part[0][1] == "":
        part[0] = part[0][0], " "
    if part and stop < len(cells) and cells[stop][1] == "":
        part[-1] = part[-1][0], " "
    return part


def picture(drawn, cursor=None):
    return Picture(
        [[(style, text * count) for style, text, count in line] for line in drawn], cursor
    )


def expected(beneath, over):
    grid = [cells_of(line, WIDTH) for line in (beneath + [[]] * HEIGHT)[:HEIGHT]]
    if over:
        left, top, width, drawn = over
        for y, line in enumerate((drawn + [[]] * 2)[:2], top):
            row = grid[y]
            grid[y] = piece(row, 0, left) + cells_of(line, width) + piece(row, left + width, WIDTH)
    return grid


def shown(screen):
    rows = ([screen.buffer[y][x] for x in range(WIDTH)] for y in range(HEIGHT))
    return [
        [("reverse" if cell.reverse else "bold" if cell.bold else "", cell.data) for cell in row]
        for row in rows
    ]


@settings(max_examples=60)
@given(st.lists(st.tuples(lines, floats, cursors), min_size=2, max_size=6))
def test_after_any_frames_the_screen_is_what_was_drawn_last(frames):
    screen, now = Emulator(WIDTH, HEIGHT), SimpleNamespace()
    tty = SimpleNamespace(write=pyte.Stream(screen).feed, flush=lambda: None)
    box, window = Float(Canvas(lambda *_: picture(now.over)), height=2), Window()
    container = FloatContainer(Canvas(lambda *_: picture(now.beneath, now.cursor), [window]), [])
    terminal = Terminal(tty, lambda: Size(HEIGHT, WIDTH), "xterm-256color")
    app = Application(Layout(container), full_screen=True, input=DummyInput(), output=terminal)
    with set_app(app):
        for now.beneath, over, now.cursor in frames:
            container.floats = [box] if over else []
            if over:
                box.left, box.top, box.width, now.over = over
            app.renderer.render(app, app.layout)
            assert shown(screen) == expected(now.beneath, over)
            assert screen.cursor.hidden == bool(over or not now.cursor)
            if not screen.cursor.hidden:
                assert Point(screen.cursor.x, screen.cursor.y) == now.cursor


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
