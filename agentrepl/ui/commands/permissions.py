"""`/mode`, `/accept`, `/permissions` and `/audit`."""

from agentrepl.agent.session import LocalSession
from agentrepl.core.decision import Mode
from agentrepl.policy.audit import describe
from agentrepl.policy.permissions import RulesNotSaved
from agentrepl.ui.commands.table import Command, CommandError, Console, confirm
from agentrepl.view.text.blocks import Styled, Text
from agentrepl.view.text.clean import reveal

MODES = {
    Mode.ASK: "reads run, and everything else asks",
    Mode.EDITS: "reads and edits in the workspace run",
    Mode.PLAN: "reads run, and everything else is blocked",
    Mode.AUTO: "edits run, and commands do in the sandbox",
    Mode.BYPASS: "everything runs, except what a rule denies",
}
PLAN_ACCEPTED = "I accept the plan. Carry it out."
_AUDIT_ENTRIES = 500


def permission_commands(agent: LocalSession, console: Console) -> list[Command]:
    return [
        Command("mode", "show or set what runs unasked", lambda name: _mode(agent, console, name)),
        Command(
            "accept", "accept the plan, and go on in a mode", lambda name: _accept(agent, name)
        ),
        Command(
            "permissions",
            "list the rules; remove N takes one away",
            lambda words: _permissions(agent, console, words),
        ),
        Command(
            "audit", "show the log of decisions", lambda _: console.start(_audit(agent, console))
        ),
    ]


async def switch_mode(agent: LocalSession, console: Console, mode: Mode) -> None:
    """Giving up every question takes one last question."""
    if mode is Mode.BYPASS and agent.mode is not mode:
        text = "Every command and edit will run unasked, with no sandbox. Deny rules still hold."
        if not await confirm(console, "Bypass Permissions", text, "bypass"):
            return
    agent.set_mode(mode)
    console.say(f"{mode}: {MODES[mode]}")


def accept_plan(agent: LocalSession, mode: Mode) -> None:
    agent.set_mode(mode)
    agent.submit(PLAN_ACCEPTED)


def _named(name: str, modes: list[Mode]) -> Mode:
    if name not in modes:
        raise CommandError(f"No mode {name} here. There are: {', '.join(modes)}.")
    return Mode(name)


def _mode(agent: LocalSession, console: Console, name: str) -> None:
    if name:
        console.start(switch_mode(agent, console, _named(name, list(Mode))))
        return
    lines = [
        [("class:key", f"{mode:8}"), ("", does), ("class:accent", " (now)" * (mode is agent.mode))]
        for mode, does in MODES.items()
    ]
    console.show("Modes", [Styled(lines), Text("\n/mode NAME sets one.", "class:muted")])


def _accept(agent: LocalSession, name: str) -> None:
    if agent.mode is not Mode.PLAN:
        raise CommandError("There is no plan to accept. /mode plan has the model make one.")
    accept_plan(agent, _named(name or Mode.ASK, [Mode.ASK, Mode.EDITS, Mode.AUTO]))


def _permissions(agent: LocalSession, console: Console, words: str) -> None:
    entries = agent.permissions.entries()
    numbered = {str(number): entry for number, entry in enumerate(entries, 1)}

    async def remove(number: str) -> None:
        entry = numbered[number]
        try:
            await agent.permissions.remove(entry)
        except RulesNotSaved as error:
            raise CommandError(str(error)) from error
        console.say(f"Removed {entry.kind} {entry.text}")

    match words.split():
        case ["remove", number] if number in numbered:
            console.start(remove(number))
        case [] if entries:
            column = min(40, max(len(entry.text) for entry in entries)) + 2
            lines = [
                [
                    ("class:key", f"{number:>2}  "),
                    (
                        "class:success" if entry.kind == "allow" else "class:warning",
                        f"{entry.kind:8}",
                    ),
                    ("", f"{reveal(entry.text)}  ".ljust(column)),
                    ("class:muted", reveal(agent.permissions.source_of(entry))),
                ]
                for number, entry in numbered.items()
            ]
            how = Text("\n/permissions remove N takes one away.", "class:muted")
            console.show("Rules", [Styled(lines), how])
        case []:
            console.say("No rules yet. In a dialog, a or A adds one.")
        case _:
            raise CommandError("Type /permissions to list the rules, then /permissions remove N.")


async def _audit(agent: LocalSession, console: Console) -> None:
    try:
        entries = await agent.audit_trail(_AUDIT_ENTRIES)
    except OSError as error:
        raise CommandError(f"Cannot read the audit log: {error.strerror}.") from error
    if entries:
        console.show("Audit", [Text("\n".join(describe(entries)))])
    else:
        console.say("Nothing has been decided yet.")
