"""This module encodes a line for the terminal: runs of text, each with its column and code."""

import io
from functools import lru_cache
from typing import NamedTuple

from prompt_toolkit.data_structures import Size
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import BaseStyle

from agentrepl.view.text.cells import clusters, cut, is_narrow, width
from agentrepl.view.text.fragments import Fragment

PLAIN = "\x1b[m"
_REMEMBERED_LINES = 512

Run = tuple[int, int, str, str]  # its first column, the one after its last, its code, its text


class Runs(NamedTuple):
    """Holds one encoded line.

    The last column is kept apart, since a scrollbar there does not move with the text.
    """

    body: tuple[Run, ...] = ()  # with no gap, and without the blanks at the end
    edge: tuple[str, str] | None = None  # its code and its text
    key: str = ""  # equal if the bodies are, and about as long as their bytes
    is_unsure: bool = False  # it has a cluster whose width terminals disagree about

    @property
    def end(self) -> int:
        return self.body[-1][1] if self.body else 0


class Encoder:
    """Turns lines into `Runs`, for one width, style and colour depth."""

    def __init__(self, columns: int, style: BaseStyle, depth: ColorDepth) -> None:
        self.runs = lru_cache(_REMEMBERED_LINES)(self._runs)
        self._columns = columns
        self._style = style
        self._depth = depth
        self._codes: dict[str, str] = {}
        self._showing: set[str] = set()  # the codes that show on a space

    def _runs(self, line: tuple[Fragment, ...]) -> Runs:
        whole = "".join([text for _, text in line])
        is_simple = is_narrow(whole)
        if not is_simple or len(whole) > self._columns:
            line = tuple(cut(line, 0, self._columns))
        body: list[Run] = []
        column, is_unsure = 0, False
        for code, text in self._merged(line):
            if is_simple:
                body.append((column, column := column + len(text), code, text))
                continue
            for piece in _pieces(text):
                body.append((column, column := column + width(piece), code, piece))
                is_unsure = is_unsure or _is_joined(piece)
        edge = None
        if body and column == self._columns and (is_simple or _ends_narrow(body[-1][3])):
            start, stop, code, text = body.pop()
            edge = code, text[-1]
            if text[:-1]:
                body.append((start, stop - 1, code, text[:-1]))
        self._trim(body)
        if edge and edge[1] == " " and edge[0] not in self._showing:
            edge = None
        return Runs(tuple(body), edge, "".join([run[2] + run[3] for run in body]), is_unsure)

    def _merged(self, line: tuple[Fragment, ...]) -> list[tuple[str, str]]:
        """Join neighbouring fragments that have the same code.

        Spaces that look the same in either style go on in the one before them.
        """
        merged: list[tuple[str, str]] = []
        last, last_shows = "", True
        for style, text in line:
            if not text:
                continue
            code = self._codes.get(style) or self._code(style)
            shows, text = code in self._showing, text.replace("\x1b", "?")
            if code == last or not (shows or last_shows or text.strip(" ")):
                merged[-1] = last, merged[-1][1] + text
            else:
                merged.append((code, text))
                last, last_shows = code, shows
        return merged

    def _trim(self, body: list[Run]) -> None:
        while body and body[-1][3][-1] == " " and body[-1][2] not in self._showing:
            start, stop, code, text = body.pop()
            if kept := text.rstrip(" "):
                body.append((start, stop - len(text) + len(kept), code, kept))

    def _code(self, style: str) -> str:
        attrs, sent = self._style.get_attrs_for_style_str(style), io.StringIO()
        output = Vt100_Output(sent, lambda: Size(1, 1))
        output.set_attributes(attrs, self._depth)
        output.flush()
        code = self._codes[style] = sent.getvalue().replace("\x1b[0m", PLAIN)
        if code != PLAIN and (attrs.bgcolor or attrs.reverse or attrs.underline or attrs.strike):
            self._showing.add(code)
        return code


def _is_joined(text: str) -> bool:
    """Return whether a run is one cluster of several code points, such as a joined emoji."""
    return not is_narrow(text) and len(next(iter(clusters(text)))[0]) > 1


def _ends_narrow(text: str) -> bool:
    return not _is_joined(text) and width(text[-1]) == 1


def _pieces(text: str) -> list[str]:
    """Split text so that each joined cluster is a piece of its own."""
    pieces = [""]
    for cluster, _ in clusters(text):
        if len(cluster) == 1:
            pieces[-1] += cluster
        else:
            pieces += [cluster, ""]
    return [piece for piece in pieces if piece]
