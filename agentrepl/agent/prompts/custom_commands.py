"""Carries out a prompt of the form `/name arguments`, for a custom command or a skill."""

from collections.abc import Iterator

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.instructions.commands import PromptTemplate
from agentrepl.agent.instructions.library import InstructionLibrary
from agentrepl.agent.mention_syntax import mentioned_names, without_code
from agentrepl.agent.prompts.user_calls import UserCalls
from agentrepl.core.config.settings import RuleKind
from agentrepl.core.events import Attachment, Event, TurnEnded
from agentrepl.core.rules import BadRule
from agentrepl.model.protocol import ModelError
from agentrepl.policy.claude_rules import parse_either
from agentrepl.policy.permissions import Origin, RuleEntry, SessionPermissions

_MAX_SHELL_LINES = 20
_AT_API = "that tool runs at the API, where only a deny rule in your settings switches it off"


class CustomCommands:
    """Expands a command, runs its shell lines, and gives its turn its rules and its model."""

    def __init__(
        self,
        conversation: Conversation,
        library: InstructionLibrary,
        permissions: SessionPermissions,
        calls: UserCalls,
    ) -> None:
        self._conversation = conversation
        self._library = library
        self._permissions = permissions
        self._calls = calls

    @property
    def _has_shell(self) -> bool:
        return "bash" in self._conversation.tools  # `--tools` may have taken it away

    def attachments(self, prompt: str) -> tuple[Attachment, ...]:
        """Return the text that a prompt stands for, if it is a command."""
        if not (found := self._library.command(prompt)):
            return ()
        template, arguments = found
        text = template.with_fork_note(template.text(arguments, runs_shell_lines=self._has_shell))
        return (Attachment(f"the instructions of /{template.name}", text, command=template.name),)

    def mentions(self, prompt: str) -> list[str]:
        """Return the names after each `@` in a command's text."""
        found = self._library.command(prompt)
        if not found or "@" not in found[0].body:
            return []
        return mentioned_names(without_code(found[0].text(found[1])))

    def needs_own_turn(self, prompt: str) -> bool:
        """Say whether a prompt is a command that does more than add words to a turn."""
        if not (found := self._library.command(prompt)):
            return False
        template = found[0]
        return (
            bool(template.model or template.effort or template.allowed or template.denied)
            or template.has_shell_lines
        )

    async def begin(self, prompt: str) -> None:
        """Set up the turn of a command that has just been sent, and run its shell lines.

        Raises `ModelError` if the user refuses one, which hands the prompt back.
        """
        if not (found := self._library.command(prompt)):
            return
        template, arguments = found
        self._conversation.wanted_model = template.model
        self._conversation.wanted_effort = template.effort
        self._permissions.set_for_turn(list(self._rules(template)))
        lines = template.shell_lines(arguments) if self._has_shell else []
        if len(lines) > _MAX_SHELL_LINES:
            cause = f"{template.source} has over {_MAX_SHELL_LINES} commands marked with !"
            raise ModelError(cause, "Put them in one ```! block.")
        for line in lines:
            if await self._calls.run_shell_line(line, template.name):
                raise ModelError(f"/{template.name} was not sent", "A command of it was refused.")

    def on_event(self, event: Event) -> None:
        if type(event) is TurnEnded:
            self._conversation.wanted_model = self._conversation.wanted_effort = ""
            self._permissions.set_for_turn([])

    def _rules(self, template: PromptTemplate) -> Iterator[RuleEntry]:
        written: dict[RuleKind, tuple[str, ...]] = {"deny": template.denied}
        if template.is_trusted:
            written["allow"] = template.allowed
        elif template.allowed:
            ignored = f"Ignored in {template.source}: allowed-tools."
            self._library.warn(f"{ignored} To trust the file: agentrepl trust")
        at_api = [
            name for name, tool in self._conversation.tools.items() if tool.server_declaration
        ]
        for kind, texts in written.items():
            for text in map(template.with_folders, texts):
                try:
                    rules = parse_either(text, kind, template.project)
                except BadRule as error:
                    self._library.warn(f"{text} does not hold in {template.source}: {error.cause}.")
                    continue
                if kind == "deny" and any(rule.is_for(*at_api) for rule in rules):
                    self._library.warn(f"{text} does not hold in {template.source}: {_AT_API}.")
                if rules:
                    yield RuleEntry(kind, text, Origin.COMMAND, parsed=rules)
