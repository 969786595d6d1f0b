"""`/cost`: tokens by kind, and money by what it was spent on."""

from collections import Counter, defaultdict

from agentrepl.core.calls import Call
from agentrepl.core.events import ResponseFinished
from agentrepl.core.humanize import duration, plural
from agentrepl.core.session import Charge, Session, UsageCapability
from agentrepl.core.text import clean
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.view.rows.headers import short_path
from agentrepl.view.text.blocks import Block, Styled, Text
from agentrepl.view.text.cells import clip_middle, line_width, pad
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.transcript import Transcript

_NAME_CELLS = 48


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


def cost_commands(session: Session, console: Console) -> list[Command]:
    if (usage := session.usage) is None:
        return []
    return [Command("cost", "tokens and money spent so far", lambda _: _cost(usage, console))]


def _cost(usage: UsageCapability, console: Console) -> None:
    by_purpose: defaultdict[str, list[Charge]] = defaultdict(list)
    for purpose, charge in usage.charges():
        by_purpose[purpose].append(charge)
    every = [charge for charges in by_purpose.values() for charge in charges]
    if not every:
        raise CommandError("Nothing has been spent yet.")
    rows = [
        [name, f"{len(charges):,}", _money(charges)]
        for name, charges in [*by_purpose.items(), ("all", every)]
    ]
    tokens = Counter[str]()
    for charge in every:
        charge.usage.add_to(tokens)
    kinds = [[kind, f"{count:,}"] for kind, count in tokens.items()]
    blocks: list[Block] = [table(["spent on", "requests", "cost"], rows)]
    blocks.append(table(["tokens", ""], kinds))
    if searches := sum(charge.usage.web_searches for charge in every):
        blocks.append(Text(f"\nWeb searches: {searches:,}"))
    if unpriced := _unpriced(every):
        models = {each.model for each in unpriced if isinstance(each, ResponseFinished)}
        names = ", ".join(sorted(filter(None, models))) or "the model"
        left_out = f"so the cost leaves out {plural(len(unpriced), 'request')}"
        blocks.append(Text(f"\nThe prices of {names} are not known, {left_out}.", "class:warning"))
    else:
        blocks.append(Text("\nAt list prices. Your bill may differ.", "class:muted"))
    console.open_page("Cost", blocks)


def _unpriced(charges: list[Charge]) -> list[Charge]:
    return [each for each in charges if each.cost_usd is None and each.usage.prompt_tokens]


def _money(charges: list[Charge]) -> str:
    known = [charge.cost_usd for charge in charges if charge.cost_usd is not None]
    return f"${sum(known):,.4f}{'+' * bool(_unpriced(charges))}" if known else "unknown"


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
    edits, added, removed = Counter[str](), Counter[str](), Counter[str]()
    for row in transcript.rows.values():
        for change in row.call.facts.changes:
            path = short_path(change.path, transcript.workspace)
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
    used = transcript.usage.tokens_by_kind
    rows = [[kind, f"{count:,}"] for kind, count in used.items()]
    return [table(["tokens", ""], rows)] if any(used.values()) else []
