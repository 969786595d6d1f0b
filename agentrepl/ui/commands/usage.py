"""`/cost` and `/stats`: the tokens and money spent, and the calls made and files changed."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from attrs import evolve

from agentrepl.core.calls import Call
from agentrepl.core.capabilities import UsageCapability
from agentrepl.core.humanize import duration, plural
from agentrepl.core.session import Session
from agentrepl.core.text import clean
from agentrepl.core.usage import CacheMiss, UsageTotals
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.view.rows.headers import short_path
from agentrepl.view.text.blocks import Block, Styled, Text
from agentrepl.view.text.cells import clip_middle, line_width, pad
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.net_changes import net_changes
from agentrepl.view.transcript.renames import join_renames
from agentrepl.view.transcript.standing import own_changes
from agentrepl.view.transcript.transcript import Transcript

_NAME_CELLS = 48


def table(heading: list[str], rows: list[list[str]]) -> Styled:
    """Lay out a table with names on the left, and figures aligned on the right."""
    named = (
        [clip_middle(clean(name), _NAME_CELLS, "..."), *figures]
        for name, *figures in (heading, *rows)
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


def cost_commands(session: Session, console: Console) -> list[Command]:
    if (usage := session.usage) is None:
        return []
    return [
        Command("cost", "tokens and money spent, and cache misses", lambda _: _cost(usage, console))
    ]


def _cost(usage: UsageCapability, console: Console) -> None:
    spent = usage.breakdown()
    total = spent.total
    if not total.requests:
        raise CommandError("Nothing has been spent yet.")
    rows = [
        [name, f"{totals.requests:,}", _money(totals)]
        for name, totals in [*spent.by_purpose.items(), ("all", total)]
    ]
    blocks: list[Block] = [table(["spent on", "requests", "cost"], rows), _token_table(total)]
    if total.web_searches:
        blocks.append(Text(f"\nWeb searches: {total.web_searches:,}"))
    if total.unpriced_requests:
        names = ", ".join(sorted(total.unpriced_models)) or "the model"
        left_out = f"so the cost leaves out {plural(total.unpriced_requests, 'request')}"
        blocks.append(Text(f"\nThe prices of {names} are not known, {left_out}.", "class:warning"))
    else:
        blocks.append(Text("\nAt list prices. Your bill may differ.", "class:muted"))
    console.open_page("Cost", [*blocks, *_cache(total, usage.cache_misses())])


def _cache(total: UsageTotals, misses: Sequence[CacheMiss]) -> list[Block]:
    """Say how well the provider's cache has served, and why each miss came about."""
    if not total.cache_read_tokens and not total.cache_write_tokens:
        return [Text("\nThe server has reported no use of a cache.", "class:muted")]
    rate = total.cache_read_tokens * 100 // total.prompt_tokens
    count = plural(len(misses), "miss") if misses else "no misses"
    blocks: list[Block] = [Text(f"\nCache hit rate: {rate}% of input tokens, with {count}.")]
    rows = [
        [miss.cause, f"{miss.tokens:,}", time.strftime("%b %d %H:%M", time.localtime(miss.time))]
        for miss in misses
    ]
    return [*blocks, table(["missed after", "tokens", "when"], rows)] if rows else blocks


def _token_table(totals: UsageTotals) -> Styled:
    rows = [[kind, f"{count:,}"] for kind, count in totals.tokens_by_kind.items()]
    return table(["tokens", ""], rows)


def _money(totals: UsageTotals) -> str:
    if totals.cost_usd is None:
        return "unknown"
    return f"${totals.cost_usd:,.4f}{'+' * bool(totals.unpriced_requests)}"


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
    console.open_page("Stats", [*blocks, *_files(transcript), *_tokens(transcript)])


def _tally(calls: list[Call]) -> list[str]:
    seconds = sum(call.duration_seconds or 0 for call in calls)
    failed = sum(call.status.is_failure for call in calls)
    return [f"{len(calls):,}", f"{failed:,}", duration(seconds) if seconds else "-"]


def _files(transcript: Transcript) -> list[Block]:
    changes = [
        evolve(change, path=short_path(change.path, transcript.workspace))
        for change in own_changes(transcript.rows.values())
    ]
    edits = Counter(change.path for change in changes)
    rows = [
        [each.path, f"{edits[each.path]:,}", f"+{each.added:,}", f"-{each.removed:,}"]
        for each in sorted(join_renames(net_changes(changes)), key=lambda each: -edits[each.path])
    ]
    heading = [f"{plural(len(rows), 'file')} changed", "calls", "added", "removed"]
    return [table(heading, rows) if rows else Text("\nNo file was changed.")]


def _tokens(transcript: Transcript) -> list[Block]:
    usage = transcript.usage
    return [_token_table(usage)] if usage.prompt_tokens or usage.output_tokens else []
