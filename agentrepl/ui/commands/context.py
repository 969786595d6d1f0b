"""`/compact`, `/context` and `x`: seeing what fills the model's window, and making room in it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from agentrepl.core.calls import Call
from agentrepl.core.capabilities import ContextCapability, ContextReport
from agentrepl.core.config.settings import API_TOOLS
from agentrepl.core.humanize import percent, plural
from agentrepl.core.session import Session
from agentrepl.core.text import clean
from agentrepl.ui.commands.table import Command, CommandError, Console, check_idle
from agentrepl.ui.commands.usage import table
from agentrepl.view.text.blocks import Block, Styled, Text
from agentrepl.view.text.cells import clip, clip_middle
from agentrepl.view.text.fragments import Line, plain
from agentrepl.view.transcript.items import Item, Row

_PRINTED_RESULTS = 20
_LABEL_CELLS = 60
_NOTHING_SENT = "Nothing has been sent to the model yet."
_NUMBERS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


class ContextPage(NamedTuple):
    """Holds what `/context` shows. There is one of the `lines` for each of the `rows`."""

    above: list[Block]
    rows: Sequence[Row]
    lines: list[Line]
    below: list[Block]


def context_commands(
    session: Session, console: Console, open_pane: Callable[[], None] | None
) -> list[Command]:
    if (context := session.context) is None:
        return []

    def run(numbers: str) -> None:
        if numbers:
            toggle_results(context, console, _numbered(console, numbers))
        elif open_pane:
            open_pane()
        else:
            page = context_page(session, context, console, _PRINTED_RESULTS)
            advice = "\n/context N leaves the result of call N out, or puts it back."
            results: list[Block] = [Styled(page.lines), Text(advice, "class:muted")]
            console.open_page(
                "Context", [*page.above, *(results if page.rows else ()), *page.below]
            )

    return [
        Command(
            "compact",
            "summarise, to make room; add what to focus on",
            lambda focus: _compact(session, context, focus),
        ),
        Command("context", "what fills the model's window; add N to leave call N out", run),
    ]


def _compact(session: Session, context: ContextCapability, focus: str) -> None:
    check_idle(session)
    if not context.can_compact:
        raise CommandError("There is nothing to compact yet.")
    context.compact(focus)


def toggle_results(context: ContextCapability, console: Console, items: Iterable[Item]) -> None:
    """Leave the results among these items out of the context, or put them back if all are out.

    Raises `CommandError`.
    """
    rows = [item for item in items if isinstance(item, Row)]
    calls = [row.call for row in rows if context.holds(row.call.id)]
    if not calls:
        raise CommandError(_why_not(rows[0]) if rows else "There is no result here to leave out")
    if sent := [call.id for call in calls if not call.is_left_out]:
        context.leave_out(sent)
        console.flash(f"Left {plural(len(sent), 'result')} out of the context")
    else:
        context.put_back([call.id for call in calls])
        console.flash(f"Put {plural(len(calls), 'result')} back in the context")


def _why_not(row: Row) -> str:
    if row.parent:
        return "Only a subagent's answer is in the context. Choose its task"
    if row.call.status.is_open:
        return "It has not finished yet"
    if row.call.name in API_TOOLS:
        return "The API ran this call, so only /compact takes its result out"
    return "The model is no longer sent this result by itself"


def _numbered(console: Console, numbers: str) -> list[Row]:
    """Return the calls that a list such as `3 7-9` names."""
    rows, chosen = console.numbered, dict[Row, None]()
    for word in numbers.replace(",", " ").split():
        match = _NUMBERS.fullmatch(word)
        if not match:
            raise CommandError("/context takes the numbers of calls, such as 3 or 7-9.")
        first, last = sorted((int(match[1]), int(match[2] or match[1])))
        if first < 1 or last > len(rows):
            raise CommandError(f"There is no call {first and last}. /context lists the largest.")
        chosen.update(dict.fromkeys(rows[first - 1 : last]))
    return list(chosen)


def context_page(
    session: Session, context: ContextCapability, console: Console, listed: int | Sequence[Row]
) -> ContextPage:
    """Measure the context, listing so many of the largest results, or else these rows.

    Raises `CommandError` if there is nothing to show.
    """
    loaded = _loaded(session, context)
    if (report := context.report()) is None:
        if not loaded:
            raise CommandError(_NOTHING_SENT)
        return ContextPage([Text(_NOTHING_SENT)], [], [], loaded)
    by_kind, sizes = Counter(report.bytes_by_kind), Counter(report.bytes_by_result)
    whole, known = by_kind.total() or 1, console.transcript.rows

    def figures(size: int) -> list[str]:
        return [f"{round(size * report.tokens / whole):,}", percent(size / whole)]

    kinds = [[kind, *figures(size)] for kind, size in by_kind.most_common() if size]
    above: list[Block] = [*_headline(report), table(["kind", "~tokens", "share"], kinds)]
    if isinstance(listed, int):
        largest = sorted(
            (known[id_] for id_ in sizes if id_ in known),
            key=lambda row: (-sizes[row.call.id], row.number),
        )
        listed = largest[:listed]
    numbers = {row: number for number, row in enumerate(console.numbered, 1)}
    lines: list[Line] = []
    for row in listed:
        tokens, share = figures(sizes[row.call.id])
        is_out = row.call.is_left_out
        cells = f"{numbers.get(row, ''):>4} {tokens:>8} {'' if is_out else share:>5}  "
        mark = [("class:badge", "not in context"), ("", "  ")] * is_out
        lines.append([("", cells), *mark, ("class:muted" * is_out, _label(row.call, console))])
    if listed:
        above.append(Styled([(), [("class:muted", "call  ~tokens share  largest results")]]))
    by_tool, counts = Counter[str](), Counter[str]()
    for call_id in report.bytes_by_call.keys() & known.keys():
        by_tool[known[call_id].call.name] += report.bytes_by_call[call_id]
        counts[known[call_id].call.name] += 1
    tools = [
        [f"{name} ({plural(counts[name], 'call')})", *figures(size)]
        for name, size in sorted(by_tool.items(), key=lambda each: (-each[1], each[0]))
    ]
    below: list[Block] = [table(["tool", "~tokens", "share"], tools)] if tools else []
    return ContextPage(above, listed, lines, [*below, *loaded])


def _loaded(session: Session, context: ContextCapability) -> list[Block]:
    """List the instructions, skills and custom commands that were read from files."""
    custom = session.commands.entries() if session.commands else []
    guides = [[name, f"{tokens:,}"] for name, tokens in context.instruction_tokens().items()]
    blocks: list[Block] = [table(["instructions", "~tokens"], guides)] if guides else []
    for heading, are_skills in (("skills", True), ("commands", False)):
        lines = [
            [("", f"{each.name}  "), ("class:muted", each.source)]
            for each in custom
            if each.source and each.is_skill == are_skills
        ]
        if lines:
            blocks.append(Styled([(), [("class:muted", heading)], *lines]))
    return blocks


def _headline(report: ContextReport) -> list[Block]:
    tokens, window = report.tokens, report.window_tokens
    if window:
        share = f"of {window:,} tokens ({percent(tokens / window)})"
        fill = f"About {tokens:,} {share}. It compacts at {report.compacts_at_tokens:,}."
    else:
        fill = f"About {tokens:,} tokens. This model's window is not known."
    basis = "scaled to the API's last count" if report.is_counted else "not yet counted"
    return [Text(fill), Text(f"Estimates by size, {basis}.", "class:muted")]


def _label(call: Call, console: Console) -> str:
    words = plain(console.registry.view(call).argument)[:1000].split()
    text = clean(" ".join(words))
    # A command keeps its start, and a path its end.
    if words[1:]:
        text = plain(clip([("", text)], _LABEL_CELLS, "..."))
    else:
        text = clip_middle(text, _LABEL_CELLS, "...")
    return f"{clean(call.name)} {text}".rstrip()
