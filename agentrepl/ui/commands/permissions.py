"""`/mode`, `/accept`, `/permissions` and `/audit`: what may run unasked, and what was decided."""

from functools import partial

from agentrepl.core.capabilities import AuditCapability, ModeCapability, RuleCapability
from agentrepl.core.decision import Mode
from agentrepl.core.rules import RulesNotSaved
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Command, CommandError, Console, as_command_error, confirm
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


def describe_mode(mode: Mode, agent: str) -> str:
    """Say what runs unasked in a mode. `agent` is the other agent that answers, if one does."""
    if agent and mode is Mode.AUTO:
        return f"edits run, and commands ask: {agent} is outside our sandbox"
    return MODES[mode]


def permission_commands(session: Session, console: Console) -> list[Command]:
    commands = []
    if modes := session.modes:
        mode, accept = partial(_mode, session, modes, console), partial(_accept, session, modes)
        commands.append(Command("mode", "show or set what runs unasked", mode))
        commands.append(Command("accept", "accept the plan, and go on in a mode", accept))
    if rules := session.rules:
        does = "list the rules; remove N takes one away"
        commands.append(Command("permissions", does, partial(_permissions, rules, console)))
    if audit := session.audit:
        does = "show the log of decisions"
        commands.append(Command("audit", does, lambda _: console.start(_audit(audit, console))))
    return commands


async def switch_mode(
    session: Session, modes: ModeCapability, console: Console, mode: Mode
) -> None:
    """Set the mode. Bypass, which gives up every question, takes one last question."""
    if mode is Mode.BYPASS and session.info.mode is not mode:
        text = "Every command and edit will run unasked, with no sandbox. Deny rules still hold"
        text += f" for the calls that {agent} waits on." if (agent := session.info.agent) else "."
        if not await confirm(console, "Bypass Permissions", text, "bypass"):
            return
    _set_mode(session, modes, console, mode)


def _set_mode(session: Session, modes: ModeCapability, console: Console, mode: Mode) -> None:
    modes.set_mode(mode)
    console.flash(f"{mode}: {describe_mode(mode, session.info.agent)}")


def accept_plan(session: Session, modes: ModeCapability, mode: Mode) -> None:
    modes.set_mode(mode)
    session.submit(PLAN_ACCEPTED)


def _named(name: str, modes: list[Mode]) -> Mode:
    if name not in modes:
        raise CommandError(f"No mode {name} here. There are: {', '.join(modes)}.")
    return Mode(name)


def _mode(session: Session, modes: ModeCapability, console: Console, name: str) -> None:
    if name == Mode.BYPASS:
        console.start(switch_mode(session, modes, console, Mode.BYPASS))
        return
    if name:  # at once, since a prompt may have been typed right behind the command
        _set_mode(session, modes, console, _named(name, list(Mode)))
        return
    lines = [
        [
            ("class:key", f"{mode:8}"),
            ("", describe_mode(mode, session.info.agent)),
            ("class:accent", " (now)" * (mode is session.info.mode)),
        ]
        for mode in MODES
    ]
    console.open_page("Modes", [Styled(lines), Text("\n/mode NAME sets one.", "class:muted")])


def _accept(session: Session, modes: ModeCapability, name: str) -> None:
    if session.info.mode is not Mode.PLAN:
        raise CommandError("There is no plan to accept. /mode plan has the model make one.")
    accept_plan(session, modes, _named(name or Mode.ASK, [Mode.ASK, Mode.EDITS, Mode.AUTO]))


def _permissions(rules: RuleCapability, console: Console, words: str) -> None:
    entries = rules.entries()
    numbered = {str(number): entry for number, entry in enumerate(entries, 1)}

    async def remove(number: str) -> None:
        entry = numbered[number]
        with as_command_error(RulesNotSaved):
            await rules.remove(entry)
        console.flash(f"Removed {entry.kind} {entry.text}")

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
                    ("class:muted", reveal(entry.source)),
                ]
                for number, entry in numbered.items()
            ]
            how = Text("\n/permissions remove N takes one away.", "class:muted")
            console.open_page("Rules", [Styled(lines), how])
        case []:
            console.flash("No rules yet. In a dialog, a or A adds one.")
        case _:
            raise CommandError("Type /permissions to list the rules, then /permissions remove N.")


async def _audit(audit: AuditCapability, console: Console) -> None:
    try:
        lines = await audit.lines(_AUDIT_ENTRIES)
    except OSError as error:
        raise CommandError(f"Cannot read the audit log: {error.strerror}.") from error
    if lines:
        console.open_page("Audit", [Text("\n".join(lines))])
    else:
        console.flash("Nothing has been decided yet.")
