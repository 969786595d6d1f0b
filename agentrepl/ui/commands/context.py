"""`/compact` and `/context`: making room in the model's window, and seeing what fills it."""

from collections import Counter
from collections.abc import Iterator

from agentrepl.agent.session import LocalSession
from agentrepl.core.calls import Call
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import percent, plural
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.history import is_summary
from agentrepl.model.protocol import Message, ModelRequest, encode
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.ui.commands.usage import table
from agentrepl.view.text.blocks import Block, Styled, Text
from agentrepl.view.text.fragments import plain

_LARGEST_CALLS = 10
_KINDS = {"tool_use": "calls", "tool_result": "results", "redacted_thinking": "thinking"}


def context_commands(agent: LocalSession, console: Console) -> list[Command]:
    return [
        Command(
            "compact",
            "summarise, to make room; add what to focus on",
            lambda focus: _compact(agent, focus),
        ),
        Command("context", "what fills the model's window", lambda _: _context(agent, console)),
    ]


def _compact(agent: LocalSession, focus: str) -> None:
    if agent.busy:
        raise CommandError("The agent is working. Wait, or stop it with Ctrl-C, then /compact.")
    if not agent.history.can_compact:
        raise CommandError("There is nothing to compact yet.")
    agent.compact(focus)


@frozen
class _Piece:
    kind: str
    size: int  # in bytes
    call_id: str = ""


def _pieces(request: ModelRequest) -> Iterator[_Piece]:
    yield _Piece("system prompt", len(request.system.encode()))
    yield _Piece("tool definitions", sum(len(encode(tool)) for tool in request.tools))
    for message in request.messages:
        for block in message.blocks:
            kind = _KINDS.get(block["type"], block["type"].replace("_", " "))
            if kind == "text" and message.role == "user":
                kind = "summary" if is_summary(block["text"]) else "prompts and notes"
            call_id = block.get("tool_use_id") or block.get("id", "")
            yield _Piece("answers" if kind == "text" else kind, Message("", (block,)).size, call_id)


def _context(agent: LocalSession, console: Console) -> None:
    if not agent.history.has_started:
        if not (loaded := _loaded(agent)):
            raise CommandError("Nothing has been sent to the model yet.")
        console.show("Context", [Text("Nothing has been sent to the model yet."), *loaded])
        return
    by_kind, by_call = Counter[str](), Counter[str]()
    for piece in _pieces(agent.history.request()):
        by_kind[piece.kind] += piece.size
        if piece.call_id:
            by_call[piece.call_id] += piece.size
    tokens, whole = agent.history.tokens, by_kind.total() or 1

    def figures(size: int) -> list[str]:
        return [f"{round(size * tokens / whole):,}", percent(size / whole)]

    kinds = [[kind, *figures(size)] for kind, size in by_kind.most_common() if size]
    blocks: list[Block] = [*_headline(agent), table(["kind", "~tokens", "share"], kinds)]
    blocks += _loaded(agent)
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
    console.show("Context", blocks)


def _loaded(agent: LocalSession) -> list[Block]:
    library = agent.library
    guides = [[name, f"{len(text) // BYTES_PER_TOKEN:,}"] for name, text in library.guides.items()]
    blocks: list[Block] = [table(["instructions", "~tokens"], guides)] if guides else []
    for heading, are_skills in (("skills", True), ("commands", False)):
        lines = [
            [("", f"{each.name}  "), ("class:muted", each.source)]
            for each in library.recipes.values()
            if each.path and bool(each.folder) == are_skills
        ]
        if lines:
            blocks.append(Styled([(), [("class:muted", heading)], *lines]))
    return blocks


def _headline(agent: LocalSession) -> list[Block]:
    tokens, window = agent.history.tokens, agent.window
    if window.tokens:
        share = f"of {window.tokens:,} tokens ({percent(tokens / window.tokens)})"
        fill = f"About {tokens:,} {share}. It compacts at {window.compacts_at:,}."
    else:
        fill = f"About {tokens:,} tokens. This model's window is not known."
    basis = "scaled to the API's last count" if agent.history.is_counted else "not yet counted"
    return [Text(fill), Text(f"Estimates by size, {basis}.", "class:muted")]


def _label(call: Call, console: Console) -> str:
    argument = plain(console.registry.view(call).argument)[:1000]
    return " ".join([call.name, *argument.split()])
