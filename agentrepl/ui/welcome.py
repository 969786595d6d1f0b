"""What stands where a conversation has yet to begin."""

from agentrepl import __version__
from agentrepl.render.cells import clip, clip_middle
from agentrepl.render.clean import clean, clean_line
from agentrepl.render.fragments import Line
from agentrepl.render.glyphs import Glyphs


def heading(folder: str, width: int, glyphs: Glyphs) -> list[Line]:
    folder = clip_middle(" ".join(clean(folder).split("\n")), width - 3, glyphs.ellipsis)
    lines: list[Line] = [
        (),
        [("class:heading", "  agentrepl"), ("class:muted", f" {__version__}")],
        clean_line([("class:muted", f"  {folder}")]),
    ]
    return [clip(line, width, glyphs.ellipsis) for line in lines]


def invitation(width: int, glyphs: Glyphs) -> list[Line]:
    return [(), clip([("", "  Say what you want done.")], width, glyphs.ellipsis)]
