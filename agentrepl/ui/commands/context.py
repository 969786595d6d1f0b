"""`/compact` and `/context`: making room in the model's window, and seeing what fills it."""

from collections import Counter

from agentrepl.core.calls import Call
from agentrepl.core.capabilities import ContextCapability, ContextReport
from agentrepl.core.humanize import percent, plural
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.ui.commands.usage import table
from agentrepl.view.text.blocks import Block, Styled, Text
from agentrepl.view.text.fragments import plain

_LARGEST_CALLS = 10


def context_commands(session: Session, console: Console) -> list[Command]:
    if (context := session.context) is None:
        return []
    return [
        Command(
            "compact",
            "summarise, to make room; add what to focus on",
            lambda focus: _compact(session, context, focus),
        ),
        Command(
            "context", "what fills the model's window", lambda _: _show(session, context, console)
        ),
    ]


def _compact(session: Session, context: ContextCapability, focus: str) -> None:
    if session.info.busy:
        raise CommandError("The agent is working. Wait, or stop it with Ctrl-C, then /compact.")
    if not context.can_compact:
        raise CommandError("There is nothing to compact yet.")
    context.compact(focus)


def _show(session: Session, context: ContextCapability, console: Console) -> None:
    loaded = _loaded(session, context)
    if (report := context.report()) is None:
        if not loaded:
            raise CommandError("Nothing has been sent to the model yet.")
        console.open_page("Context", [Text("Nothing has been sent to the model yet."), *loaded])
        return
    by_kind, by_call = Counter(report.bytes_by_kind), Counter(report.bytes_by_call)
    tokens, whole = report.tokens, by_kind.total() or 1

    def figures(size: int) -> list[str]:
        return [f"{round(size * tokens / whole):,}", percent(size / whole)]

    kinds = [[kind, *figures(size)] for kind, size in by_kind.most_common() if size]
    blocks: list[Block] = [*_headline(report), table(["kind", "~tokens", "share"], kinds), *loaded]
    rows = console.transcript.rows
    calls = [(rows[id_].call, size) for id_, size in by_call.most_common() if id_ in rows]
    if calls:
        by_tool, counts = Counter[str](), Counter(call.name for call, _ in calls)
        for call, size in calls:
            by_tool[call.name] += size
        tools = [
            [f"{name} ({plural(counts[name], 'call')})", *figures(size)]
            for name, size in by_tool.most_common()
        ]
        largest = [[_label(call, console), *figures(size)] for call, size in calls[:_LARGEST_CALLS]]
        blocks.append(table(["tool", "~tokens", "share"], tools))
        blocks.append(table(["largest calls", "~tokens", "share"], largest))
    console.open_page("Context", blocks)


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
    argument = plain(console.registry.view(call).argument)[:1000]
    return " ".join([call.name, *argument.split()])
