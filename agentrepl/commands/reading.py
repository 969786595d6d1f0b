"""Commands about the transcript, which need no agent: `/stats` and `/export`."""

from collections import Counter, defaultdict

from agentrepl.calls import Call
from agentrepl.commands.console import Console
from agentrepl.commands.export import export_command
from agentrepl.commands.table import Command
from agentrepl.drawing.headers import Headers
from agentrepl.formatters.words import duration, plural
from agentrepl.render.blocks import Block, Styled, Text
from agentrepl.render.cells import clip_middle, line_width, pad
from agentrepl.render.clean import clean
from agentrepl.render.fragments import Line
from agentrepl.render.glyphs import ASCII
from agentrepl.transcript.transcript import Transcript

_NAME_CELLS = 48


def transcript_commands(console: Console) -> list[Command]:
    stats = Command("stats", "calls, failures, time, files and tokens", lambda _: _stats(console))
    return [stats, export_command(console)]


def table(heading: list[str], rows: list[list[str]]) -> Styled:
    """Names on the left, and figures aligned on the right."""
    named = (
        [clip_middle(clean(name), _NAME_CELLS), *figures] for name, *figures in (heading, *rows)
    )
    cells = [[[("", text)] for text in row] for row in named]
    widths = [max(map(line_width, column)) for column in zip(*cells, strict=True)]
    lines: list[Line] = []
    for index, (name, *figures) in enumerate(cells):
        line = pad(name, widths[0])
        for figure, width in zip(figures, widths[1:], strict=True):
            line += [("", " " * (width - line_width(figure) + 2)), *figure]
        lines.append([("" if index else "class:muted", text) for _, text in line])
    return Styled([(), *lines])


def _stats(console: Console) -> None:
    transcript = console.transcript
    calls = [row.call for row in transcript.rows.values()]
    by_tool: defaultdict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_tool[console.registry.canonical(call.name) or "(orphan)"].append(call)
    tools = sorted(by_tool.items(), key=lambda each: -len(each[1]))
    rows = [[name, *_tally(of_tool)] for name, of_tool in [*tools, ("all", calls)]]
    blocks: list[Block] = [
        Text(plural(len(transcript.prompts), "prompt")),
        table(["tool", "calls", "failed", "time"], rows),
    ]
    console.show("Stats", [*blocks, *_files(transcript), *_tokens(transcript)])


def _tally(calls: list[Call]) -> list[str]:
    seconds = sum(call.duration_seconds or 0 for call in calls)
    failed = sum(call.status.is_failure for call in calls)
    return [f"{len(calls):,}", f"{failed:,}", duration(seconds) if seconds else "-"]


def _files(transcript: Transcript) -> list[Block]:
    relative = Headers(ASCII, transcript.workspace).relative
    edits, added, removed = Counter[str](), Counter[str](), Counter[str]()
    for row in transcript.rows.values():
        for change in row.call.facts.changes:
            path = relative(change.path)
            edits[path] += 1
            added[path] += change.added
            removed[path] += change.removed
    rows = [
        [path, f"{n:,}", f"+{added[path]:,}", f"-{removed[path]:,}"]
        for path, n in edits.most_common()
    ]
    heading = [f"{plural(len(rows), 'file')} changed", "calls", "added", "removed"]
    return [table(heading, rows) if rows else Text("\nNo file was changed.")]


def _tokens(transcript: Transcript) -> list[Block]:
    used = transcript.tokens
    return [table(["tokens", ""], [[kind, f"{n:,}"] for kind, n in used.items()])] if used else []
