"""Taking changes back: what is asked and said, for the keys and for the commands alike."""

from collections.abc import Awaitable, Callable, Iterable

from agentrepl.agent.agent import Agent
from agentrepl.calls import MIXED_UP
from agentrepl.changes.plan import CannotUndo, CutShort, Direction, Plan
from agentrepl.commands.console import Console
from agentrepl.commands.table import Command, CommandError
from agentrepl.drawing.sources import heading_of
from agentrepl.formatters.changes import change_blocks
from agentrepl.questions.question import ALLOW, REFUSE
from agentrepl.render.blocks import Block, Text
from agentrepl.transcript.items import Entry, Item, Prompt, Row, Stack, with_nested
from agentrepl.transcript.transcript import Transcript
from agentrepl.words import plural

_DONE = {Direction.UNDO: "Undone", Direction.REDO: "Redone", Direction.REVERT: "Reverted"}


def undo_commands(
    agent: Agent, console: Console, review: Callable[[], None] | None
) -> list[Command]:
    def undo_one(number: str) -> None:
        console.start(undo(agent, console, [_numbered(console, number)]))

    return [
        Command("undo", "take back the last change to files, or call N's", undo_one),
        Command(
            "redo", "put back what was last undone", lambda _: console.start(redo(agent, console))
        ),
        Command(
            "diff",
            "review all that has changed",
            lambda _: review() if review else console.start(_diff(agent, console)),
        ),
    ]


def beneath(entry: Entry, transcript: Transcript) -> list[Item]:
    """What an entry stands for: a stack its members, and a prompt all up to the next."""
    if isinstance(entry, Stack):
        return entry.members
    if isinstance(entry, Prompt) and entry.parent is None:
        later = (prompt.index for prompt in transcript.prompts if prompt.index > entry.index)
        return transcript.items[entry.index : next(later, None)]
    return [entry]


def changers(items: Iterable[Item]) -> list[Row]:
    return [row for row in with_nested(items) if isinstance(row, Row) and row.call.facts.changes]


async def undo(agent: Agent, console: Console, items: Iterable[Item]) -> bool:
    """Whether it was done. Raises `CommandError`."""
    items = list(items)
    rows = changers(items)
    if not rows:
        calls = [row.call for row in with_nested(items) if isinstance(row, Row)]
        if any(call.status.is_open for call in calls):
            raise CommandError("It has not finished yet")
        uncovered = next((call.facts.uncovered for call in calls if call.facts.uncovered), "")
        raise CommandError(
            f"Undo cannot restore: {uncovered}"
            if uncovered
            else "Nothing to undo: no change to files was seen here"
        )
    ids = [row.call.id for row in rows if not row.call.is_undone]
    if not ids:
        raise CommandError("It is undone already. Ctrl-R or /redo puts it back")
    return await carry_out(agent, console, agent.undoing.plan_undo(ids))


async def redo(agent: Agent, console: Console, items: Iterable[Item] = ()) -> None:
    """Of these items if any is undone, else of the last undo or revert."""
    undone = [row.call.id for row in changers(items) if row.call.is_undone]
    if not agent.undoing.can_redo:
        raise CommandError("Nothing has been undone")
    ids = undone or agent.undoing.last_undone
    await carry_out(agent, console, agent.undoing.plan_redo(ids))


async def carry_out(agent: Agent, console: Console, planning: Awaitable[Plan]) -> bool:
    """Show what a plan would do to the files, and apply it after a yes."""
    try:
        plan = await planning
        verb, counts = plan.direction.value, {"call": plan.call_ids, "file": plan.changes}
        # The dialog may have room for the first file alone.
        several = ", ".join(plural(len(each), noun) for noun, each in counts.items() if each[1:])
        caveats = dict.fromkeys(part for each in plan.caveats for part in each.split("; "))
        gaps = [caveat for caveat in caveats if caveat != MIXED_UP]
        what = f"partial {verb}" if gaps else verb
        title = (f"{what}: {several}" if several else what).title()
        warnings = [f"undo cannot restore: {caveat}" for caveat in gaps]
        warnings += [MIXED_UP] * (MIXED_UP in caveats)
        blocks = change_blocks(plan.changes, named=True) or [
            Text("The files are that way already.")
        ]
        choices = {ALLOW: verb, REFUSE: "cancel"}
        if await console.ask(title, blocks, choices, warnings=warnings) != ALLOW:
            return False
        if console.transcript.is_a_call_running:
            console.say("Waiting for the running call to finish")
        await agent.undoing.apply(plan)
    except CannotUndo as error:
        _explain(console, error)
        return False
    console.say(f"{_DONE[plan.direction]}: {plural(len(plan.changes), 'file')}")
    return True


def _explain(console: Console, error: CannotUndo) -> None:
    blocks: list[Block] = [Text(str(error))]
    if row := console.transcript.rows.get(error.call_id or ""):
        heading = heading_of(console.registry.view(row.call))[:300]
        number = console.numbered.index(row) + 1
        blocks.append(Text(f"In the way is call {number}: {heading}", "class:strong"))
    elif console.transcript.is_a_call_running:  # what it has written is not known until it ends
        blocks.append(Text("That may be the running call's work. Try again after it."))
    is_partial = isinstance(error, CutShort)
    console.tell("Some Files Have Changed" if is_partial else "Nothing Was Changed", blocks)


def _numbered(console: Console, number: str) -> Item:
    if not number:
        standing = [row for row in changers(console.transcript.changers) if not row.call.is_undone]
        if not standing:
            raise CommandError("No change to files is left to undo.")
        return standing[-1]
    rows = {str(each): row for each, row in enumerate(console.numbered, 1)}
    if number not in rows:
        raise CommandError(
            f"There is no call {number}. Without a number, /undo takes the last change."
        )
    return rows[number]


async def _diff(agent: Agent, console: Console) -> None:
    try:
        changes = [net.change for net in await agent.undoing.net_changes()]
    except CannotUndo as error:
        raise CommandError(str(error)) from error
    if not changes:
        raise CommandError("No file has been changed.")
    console.show("Changes", change_blocks(changes, named=True))
