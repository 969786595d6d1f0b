"""`/stats`: what the transcript adds up to. It needs no agent."""

from collections import Counter, defaultdict

from agentrepl.calls import Call
from agentrepl.commands.console import Console
from agentrepl.commands.figures import table
from agentrepl.commands.table import Command
from agentrepl.drawing.headers import relative
from agentrepl.render.blocks import Block, Text
from agentrepl.transcript.transcript import Transcript
from agentrepl.words import duration, plural


def stats_command(console: Console) -> Command:
    return Command("stats", "calls, failures, time, files and tokens", lambda _: _stats(console))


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
    edits, added, removed = Counter[str](), Counter[str](), Counter[str]()
    for row in transcript.rows.values():
        for change in row.call.facts.changes:
            path = relative(change.path, transcript.workspace)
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
