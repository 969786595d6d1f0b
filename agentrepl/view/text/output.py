"""The sheet for what a program printed."""

import os
from functools import lru_cache

from agentrepl.view.text.blocks import Location, Output
from agentrepl.view.text.escapes import coloured, drop_sequences, last_written, sequence_end
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.sheet import Frame, LineIndex, Piece, cluster_start

MAX_BYTES = 16 * 1024 * 1024
_TAB_CELLS = 8


def read_output(output: Output) -> tuple[str, str]:
    """The raw text, and a note if that is not all there was."""
    if output.file is None:
        return output.text, ""
    try:
        status = os.stat(output.file)
        size = status.st_size
        text = _read(output.file, min(size, MAX_BYTES), status.st_mtime_ns)
    except (OSError, ValueError):
        return output.text, "The full output is no longer on disk. This is what was kept."
    note = f"This is the first 16 MB. The rest is in {output.file}" if size > MAX_BYTES else ""
    return text, note


@lru_cache(maxsize=1)  # each new width lays the open output out again
def _read(path: str, size: int, _modified_at: int) -> str:
    # A pipe in the file's place must not hold up the screen.
    with open(path, "rb", opener=_open_without_waiting) as file:
        return file.read(size).decode(errors="replace")


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


class OutputSheet:
    """A note, if there is one, is the last part. It has no source."""

    def __init__(self, text: str, note: str, frame: Frame) -> None:
        self._text = text
        self._note = note
        self._frame = frame
        self._index = LineIndex(text, frame.part_size, self._written_length)

    def __len__(self) -> int:
        return len(self._index) + bool(self._note)

    def lines(self, part: int) -> list[Line]:
        frame = self._frame
        if self._is_note(part):
            return frame.fit([("class:muted", self._note)], words=True)
        start, stop = self._span(self._index.piece(part))
        if frame.strict:
            return frame.fit([("", self._text[start:stop])], tab_cells=_TAB_CELLS)
        if not frame.wraps:
            stop = min(stop, sequence_end(self._text, start + frame.reach))
        return frame.fit(coloured(self._text, start, stop), tab_cells=_TAB_CELLS)

    def source(self, part: int) -> str:
        if self._is_note(part):
            return ""
        piece = self._index.piece(part)
        text = self._text[slice(*self._span(piece))]
        ends_line = piece.index == piece.count - 1 and piece.end < len(self._text)
        return (text if self._frame.strict else drop_sequences(text)) + "\n" * ends_line

    def location(self, part: int) -> Location | None:
        return None

    def _is_note(self, part: int) -> bool:
        return range(len(self))[part] == len(self._index)

    def _written(self, start: int, end: int) -> tuple[int, int]:
        return (start, end) if self._frame.strict else last_written(self._text, start, end)

    def _written_length(self, start: int, end: int) -> int:
        start, end = self._written(start, end)
        return end - start

    def _span(self, piece: Piece) -> tuple[int, int]:
        start, end = self._written(piece.start, piece.end)
        if piece.count == 1 or not (size := self._frame.part_size):
            return start, end

        def edge(index: int) -> int:
            if index == piece.count:
                return end
            return sequence_end(self._text, cluster_start(self._text, start + index * size, start))

        return edge(piece.index), edge(piece.index + 1)
