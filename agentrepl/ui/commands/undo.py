"""Asks about and carries out undo, redo and rewind, for the keys and the commands alike."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from attrs import evolve

from agentrepl.core.calls import MERGE_WORKTREE, ChangeKind, FileChange
from agentrepl.core.capabilities import UndoCapability
from agentrepl.core.humanize import plural
from agentrepl.core.session import Session
from agentrepl.core.undo_plans import CannotUndo, CutShort, Direction, Plan
from agentrepl.ui.commands.conversations import idle_navigator
from agentrepl.ui.commands.table import Command, CommandError, Console, as_command_error, check_idle
from agentrepl.ui.questions.question import ALLOW, REFUSE
from agentrepl.view.formatters.changes import Folder, change_blocks, change_list
from agentrepl.view.rows.source_text import heading_of
from agentrepl.view.text.blocks import Block, Styled, Text
from agentrepl.view.transcript.items import (
    Item,
    Row,
    changers,
    with_nested,
)
from agentrepl.view.transcript.renames import count_files, join_renames
from agentrepl.view.transcript.standing import own_changes, standing_changes
from agentrepl.view.transcript.transcript import Transcript

_DONE = {Direction.UNDO: "Undone", Direction.REDO: "Redone", Direction.REVERT: "Reverted"}
_ALL, _PICK, _LEAVE = "a", "h", "l"
_GAP = Styled([()])
_WILL = {
    ChangeKind.CREATED: "bring back",
    ChangeKind.MODIFIED: "change",
    ChangeKind.DELETED: "remove",
}
_WAS = {
    ChangeKind.CREATED: "appeared",
    ChangeKind.MODIFIED: "was changed",
    ChangeKind.DELETED: "was deleted",
}
_STAYS = "cannot be taken back"
_BOTH, _FILES, _CONVERSATION = "b", "f", "c"


def undo_commands(
    session: Session, console: Console, review: Callable[[], None] | None
) -> list[Command]:
    if (service := session.undo) is None:
        return []

    async def undo_last() -> None:
        await undo(service, console, [_last_change(console.transcript)])

    def undo_one(number: str) -> None:
        console.start(
            undo(service, console, [_numbered(console, number)]) if number else undo_last()
        )

    return [
        Command("undo", "take back the last change to files, or call N's", undo_one),
        Command(
            "redo", "put back what was last undone", lambda _: console.start(redo(service, console))
        ),
        Command(
            "diff",
            "review all that has changed",
            lambda _: review() if review else console.start(_diff(service, console)),
        ),
        _rewind_command(session, service, console),
    ]


def caveats_of(items: Iterable[Item]) -> list[str]:
    """Return what the calls among these items did that no undo takes back."""
    calls = [row.call for row in with_nested(items) if isinstance(row, Row)]
    parts = [part for c in calls if not c.is_undone for part in c.facts.uncovered.split("; ")]
    if remote := sum(call.name.startswith("mcp__") and bool(call.permit) for call in calls):
        parts.append(f"whatever {plural(remote, 'call')} to an MCP server did")
    return list(dict.fromkeys(filter(None, parts)))


async def undo(
    service: UndoCapability, console: Console, items: Iterable[Item], but: Sequence[Row] = ()
) -> bool:
    """Offer to undo the calls among these items, `but` for some, and say whether the user agreed.

    Raises `CommandError`.
    """
    items = list(items)
    rows, caveats = changers(items), caveats_of(items)
    if not rows:
        calls = [row.call for row in with_nested(items) if isinstance(row, Row)]
        if any(call.status.is_open or call.facts.awaits_snapshot for call in calls):
            raise CommandError("It has not finished yet")
        raise CommandError(
            f"This {_STAYS}: {caveats[0]}"
            if caveats
            else "Nothing to undo: no change to files was seen here"
        )
    ids = [row.call.id for row in rows if _stands(row) and row not in but]
    if not ids:
        raise CommandError("It is undone already. Ctrl-R or /redo puts it back")
    with _explaining(console):
        try:
            plan = await service.plan_undo(ids)
        except CannotUndo as refusal:
            later = await _in_the_way(service, console, ids, refusal)
            if not later:
                raise
            is_agreed = await _offer_together(console, refusal, later, len(ids))
            return is_agreed and await undo(service, console, [*items, *later], but)
        plan = evolve(plan, caveats=tuple(caveats))
        key = await _ask(console, plan)
        if key in (_ALL, _PICK):
            paths = [change.path for change in plan.uncertain]
            included = paths if key == _ALL else await _pick(console, plan.uncertain)
            if included is None:
                return False
            plan = await service.plan_undo(ids, included)
        elif key != ALLOW:
            return False
        await _apply(service, console, plan)
        return True
    return False


async def _in_the_way(
    service: UndoCapability, console: Console, ids: Sequence[str], refusal: CannotUndo
) -> list[Row]:
    """Return the later calls with which an undo would work, or none if it still would not."""
    later: dict[str, Row] = {}
    call_id = refusal.call_id
    while (row := console.transcript.rows.get(call_id or "")) and row.call.id not in later:
        later[row.call.id] = row
        try:
            await service.plan_undo([*ids, *later])
        except CannotUndo as error:
            call_id = error.call_id
        else:
            return list(later.values())
    return []


async def _offer_together(
    console: Console, refusal: CannotUndo, later: Sequence[Row], asked: int
) -> bool:
    total = asked + len(later)
    choices = {_BOTH: "undo both" if total == 2 else f"undo all {total}", REFUSE: "close"}
    blocks = [Text(str(refusal)), *(_obstacle(console, row) for row in later)]
    return await console.ask("Nothing Was Changed", blocks, choices) == _BOTH


def _obstacle(console: Console, row: Row) -> Block:
    heading = heading_of(console.registry.view(row.call))[:300]
    return Text(f"In the way is call {console.numbered.index(row) + 1}: {heading}", "class:strong")


async def redo(service: UndoCapability, console: Console, items: Iterable[Item] = ()) -> None:
    """Offer to redo these items if any is undone, or else the last undo or revert."""
    undone = [row.call.id for row in changers(items) if row.call.is_undone]
    if not service.can_redo:
        raise CommandError("Nothing has been undone")
    ids = undone or service.last_undone
    await carry_out(service, console, service.plan_redo(ids))


async def carry_out(service: UndoCapability, console: Console, planning: Awaitable[Plan]) -> bool:
    """Show what a plan would do to the files, and apply it after a yes."""
    with _explaining(console):
        plan = await planning
        if await _ask(console, plan) == ALLOW:
            await _apply(service, console, plan)
            return True
    return False


async def _ask(console: Console, plan: Plan) -> str | None:
    """Show the files, then what cannot be taken back, and then the diffs."""
    changes = join_renames(plan.changes)
    verb, counts = plan.direction.value, {"call": plan.call_ids, "file": changes}
    several = ", ".join(plural(len(each), noun) for noun, each in counts.items() if each[1:])
    what = f"partial {verb}" if plan.caveats else verb
    title = (f"{what}: {several}" if several else what).title()
    sections: list[list[Block]] = []
    choices, main = {ALLOW: verb, REFUSE: "cancel"}, _main_checkout(console.transcript, plan)
    if plan.uncertain:
        heading = Text("Changed meanwhile, perhaps by you. y leaves these alone:", "class:warning")
        sections.append([heading, change_list(plan.uncertain, _WAS)])
        choices[ALLOW] = f"{verb} the rest" if plan.changes else "leave them"
        choices |= {_ALL: "all (these too)", _PICK: "pick"}
    is_one_diff = len(changes) == 1 and changes[0].hunks
    if plan.changes and (plan.uncertain or plan.caveats or not is_one_diff):
        heading = Text(f"To {verb}:", "class:strong")
        listed = change_list(plan.changes, _WILL, main)
        sections.append([*[heading] * bool(plan.uncertain), listed])
    if plan.caveats:
        lines = (f"{_STAYS}: {caveat}" for caveat in plan.caveats)
        sections.append([Text("\n".join(lines), "class:warning")])
    if diffs := [change for change in changes if change.hunks]:
        sections.append(change_blocks(diffs, named=True, folder=main))
    if diffs := [change for change in plan.uncertain if change.hunks]:
        heading = Text(f"If you press a (all), the {verb} also does this:", "class:warning")
        sections.append([heading, *change_blocks(diffs, named=True)])
    # In a small window the lists push the caveats out of sight, and a warning stays in it.
    is_far = plan.caveats and (plan.uncertain or changes[2:])
    warnings = [f"{plural(len(plan.caveats), 'thing')} {_STAYS}"] if is_far else []
    blocks = [block for section in sections for block in (_GAP, *section)][1:]
    blocks = blocks or [Text("The files are that way already.")]
    return await console.ask(title, blocks, choices, warnings)


def _main_checkout(transcript: Transcript, plan: Plan) -> Folder | None:
    """Return the folder that a merge wrote to, if the plan undoes or redoes one."""
    calls = (row.call for row in map(transcript.rows.get, plan.call_ids) if row)
    top = next((c.arguments.get("folder") for c in calls if c.name == MERGE_WORKTREE), None)
    return Folder(str(top), "the main checkout") if top else None


async def _pick(console: Console, changes: Sequence[FileChange]) -> list[str] | None:
    """Ask about each file in turn, and return those to undo. None if the user gives up."""
    chosen = []
    for number, change in enumerate(changes, 1):
        title, blocks = (
            f"What Changed Meanwhile: File {number} of {len(changes)}",
            change_blocks([change], named=True),
        )
        key = await console.ask(
            title, blocks, {ALLOW: "undo this change", _LEAVE: "leave it", REFUSE: "cancel"}
        )
        if key not in (ALLOW, _LEAVE):
            return None
        chosen += [change.path] * (key == ALLOW)
    return chosen


async def _apply(service: UndoCapability, console: Console, plan: Plan) -> None:
    left = f"{plural(len(plan.uncertain), 'file')} left alone" * bool(plan.uncertain)
    if console.transcript.is_a_call_running:
        console.flash("Waiting for the running call to finish")
    if plan.changes or not plan.finishes or plan.call_ids != plan.finishes:
        await service.apply(plan)
    done = f"{_DONE[plan.direction]}: {plural(count_files(plan.changes), 'file')}"
    if left and not plan.changes:
        done = "Nothing was undone"
    console.flash(", ".join(filter(None, [done, left])))


@contextmanager
def _explaining(console: Console) -> Iterator[None]:
    try:
        yield
    except CannotUndo as error:
        _explain(console, error)


def _explain(console: Console, error: CannotUndo) -> None:
    blocks: list[Block] = [Text(str(error))]
    if row := console.transcript.rows.get(error.call_id or ""):
        blocks.append(_obstacle(console, row))
    elif console.transcript.is_a_call_running:  # what it has written is not known until it ends
        blocks.append(Text("That may be the running call's work. Try again after it."))
    is_partial = isinstance(error, CutShort)
    console.alert("Some Files Have Changed" if is_partial else "Nothing Was Changed", blocks)


def _stands(row: Row) -> bool:
    """Say whether some of a call's changes have not been taken back."""
    return not row.call.is_undone or bool(row.call.left_paths)


def _last_change(transcript: Transcript) -> Row:
    """Return the last call that is not undone or, failing that, the last that is undone in part."""
    standing = list(filter(_stands, changers(transcript.changers)))
    if not standing:
        beyond = caveats_of(transcript.items)[-1:]
        why = "No change to files is left to undo."
        if not transcript.prompts:  # as after /clear
            why = "Nothing to undo here. /resume a conversation to undo its changes."
        raise CommandError(why + "".join(f" This {_STAYS}: {c}" for c in beyond))
    return [*standing, *(row for row in standing if not row.call.is_undone)][-1]


def _numbered(console: Console, number: str) -> Item:
    rows = {str(each): row for each, row in enumerate(console.numbered, 1)}
    if number not in rows:
        raise CommandError(
            f"There is no call {number}. Without a number, /undo takes the last change."
        )
    return rows[number]


async def _diff(service: UndoCapability, console: Console) -> None:
    with as_command_error(CannotUndo):
        changes = [net.change for net in await service.net_changes()]
    if not changes:
        raise CommandError("No file has been changed.")
    console.open_page("Changes", change_blocks(changes, named=True))


def _rewind_command(session: Session, service: UndoCapability, console: Console) -> Command:
    def run(steps: str) -> None:
        prompts = console.transcript.prompts
        back = {str(number): prompt for number, prompt in enumerate(reversed(prompts), 1)}
        if (prompt := back.get(steps or "1")) is None:
            raise CommandError(
                f"Type /rewind and how many prompts to go back, {len(prompts)} at most."
                if prompts
                else "There is no prompt to go back to."
            )
        console.start(rewind(session, service, console, prompt))

    return Command("rewind", "go back to the last prompt, or N prompts back", run)


async def rewind(session: Session, service: UndoCapability, console: Console, prompt: Item) -> None:
    """Offer to go back to a prompt with the files, the conversation or both.

    The conversation goes on in a fork, so that what is left behind can still be resumed.
    """
    check_idle(session)
    since = console.transcript.items[prompt.index :]
    unkept = [row for row in changers(since) if not any(c.is_kept for c in row.call.facts.changes)]
    standing = [row for row in changers(since) if _stands(row) and row not in unkept]
    can_fork = bool(session.storage and session.storage.is_stored and console.navigator)
    offered = {
        _BOTH: "both" * (can_fork and bool(standing)),
        _FILES: "files" * bool(standing),
        _CONVERSATION: "conversation" * can_fork,
    }
    choices = {key: words for key, words in offered.items() if words}
    if not choices:
        raise CommandError("No file has changed since, and this conversation is not stored.")
    # As in the undo that follows, what was reverted or may be another's work does not count.
    files = plural(count_files(own_changes(standing) or standing_changes(standing)), "file")
    about = [f"files: undo {plural(len(standing), 'call')}, in {files}"] * bool(standing)
    about += ["conversation: go on from before it; this one stays resumable"] * can_fork
    blocks = [
        Text(prompt.text[:300].strip() + "\n\n", "class:user"),
        Text("\n".join(about), "class:muted"),
    ]
    warnings = [f"{_STAYS}: {caveat}" for caveat in caveats_of(since)]
    if unkept:
        warnings.append(f"{_STAYS}: what {plural(len(unkept), 'call')} changed with no snapshot")
    choices[REFUSE] = "cancel"
    key = await console.ask("Rewind to This Prompt", blocks, choices, warnings)
    if key in (_BOTH, _FILES) and not await undo(service, console, since, unkept):
        return
    if key in (_BOTH, _CONVERSATION):
        seq = int(prompt.key)
        carried = await service.left_behind(seq, {row.call.id for row in changers(since)})
        idle_navigator(session, console).switch(lambda to: to.rewind(seq, carried, prompt.text))
    elif key == _FILES:
        console.prefill(prompt.text)
