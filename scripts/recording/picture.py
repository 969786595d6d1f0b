"""A film in a window, as one SVG. It needs no script and no font file, so GitHub shows it."""

from html import escape

from scripts.recording.cells import BACKGROUND, FONT_SIZE, FOREGROUND, HEIGHT, WIDTH, draw
from scripts.recording.film import Cells, Frame

_MARGIN, _BAR = 16, 40
_MUTED, _EDGE, _BAR_COLOUR = "#9ba3af", "#333a46", "#1e222a"
_FONTS = 'ui-monospace,"SF Mono",Menlo,"Cascadia Mono","JetBrains Mono",Consolas,monospace'


def picture(frames: list[Frame], still: Frame, title: str) -> str:
    """The frames lie side by side, and slide past. `still` is for readers who want no motion."""
    width = len(still.rows[0]) * WIDTH + 2 * _MARGIN
    height = len(still.rows) * HEIGHT + _BAR + _MARGIN + 8
    rows: dict[Cells, int] = {}
    strip = "\n".join(
        f'<g transform="translate({number * width})">{_screen(frame, rows)}'
        f"{_caption(*frame.caption, width)}</g>"
        for number, frame in enumerate(frames)
    )
    total, elapsed, steps = sum(frame.seconds for frame in frames), 0.0, []
    for number, frame in enumerate(frames):
        steps.append(f"{elapsed / total:.3%}{{transform:translateX({-number * width}px)}}")
        elapsed += frame.seconds
    lights = "".join(f'<circle cx="{x}" cy="20" r="6" fill="#3f4754"/>' for x in (24, 44, 64))
    drawn = "\n".join(f'<g id="r{number}">{draw(cells)}</g>' for cells, number in rows.items())
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" \
viewBox="0 0 {width} {height}" role="img">
<title>{escape(title)}</title>
<style>
text{{font:{FONT_SIZE}px {_FONTS};font-variant-ligatures:none}}
path{{fill:none}}rect:not([rx]){{shape-rendering:crispEdges}}
.b{{font-weight:700}}.i{{font-style:italic}}.small{{font-size:13px}}
.u{{text-decoration:underline}}.s{{text-decoration:line-through}}
#film{{transform:translateX({-frames.index(still) * width}px);\
animation:film {total:.2f}s step-end infinite}}
@media(prefers-reduced-motion:reduce){{#film{{animation:none}}}}
@keyframes film{{{"".join(steps)}}}
</style>
<defs>
<clipPath id="window"><rect width="{width}" height="{height}" rx="10"/></clipPath>
{drawn}
</defs>
<g clip-path="url(#window)">
<rect width="{width}" height="{height}" fill="{BACKGROUND}"/>
<rect width="{width}" height="{_BAR}" fill="{_BAR_COLOUR}"/>{lights}
<text class="small" x="{width // 2}" y="25" text-anchor="middle" fill="{_MUTED}">\
{escape(title)}</text>
<g id="film">
{strip}
</g>
</g>
<rect x=".5" y=".5" width="{width - 1}" height="{height - 1}" rx="10" fill="none" stroke="{_EDGE}"/>
</svg>
"""


def _screen(frame: Frame, rows: dict[Cells, int]) -> str:
    """Each distinct row is drawn once, and numbered in `rows`."""
    parts = [
        f'<use href="#r{rows.setdefault(cells, len(rows))}" y="{y * HEIGHT}"/>'
        for y, cells in enumerate(frame.rows)
        if draw(cells)
    ]
    if frame.cursor:
        x, y = frame.cursor
        parts.append(f'<path d="M{x * WIDTH + 1} {y * HEIGHT + 2}v16" stroke="{FOREGROUND}"/>')
    return f'<g transform="translate({_MARGIN} {_BAR + 12})">{"".join(parts)}</g>'


def _caption(key: str, does: str, width: int) -> str:
    if not key:
        return ""
    cap = len(key) * 8 + 16
    x = width - _MARGIN - cap
    return (
        f'<text class="small" x="{x - 10}" y="25" text-anchor="end" fill="{FOREGROUND}">'
        f'{escape(does)}</text><rect x="{x}" y="9" width="{cap}" height="22" rx="5" '
        f'fill="#82b1ff"/><text class="small b" x="{x + cap // 2}" y="25" text-anchor="middle" '
        f'fill="{BACKGROUND}">{escape(key)}</text>'
    )
