"""Runs the user's hooks at their moments, and tells the user and the model what they said."""

import asyncio
import contextlib
import textwrap
from collections.abc import Coroutine, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from attrs import evolve

from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks import messages
from agentrepl.agent.hooks.messages import HookReply
from agentrepl.agent.hooks.process import run_command
from agentrepl.core.calls import Call, HookRun
from agentrepl.core.config.settings import ClaudeHook, HookSettings, Moment
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.events import Level, ModelTold, Noticed
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.core.rules import Rules
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.policy.claude_rules import RuleRoots, Untranslatable, translate

SILENT_SECONDS = 2.0  # the end of a turn has no row, so a slow hook gets a line
_MAX_STOP_OBJECTIONS = 3
_CLOSING_SECONDS = 1.0
_LINE_CHARS = 200

_T = TypeVar("_T")


@frozen
class HookContext:
    """Holds where a conversation's hooks run, and what they are told of it."""

    folders: Mapping[str, Path]  # by the hook's name; any other runs in the workspace
    variables: Mapping[str, str]
    conversation_id: str
    transcript_path: str


class HookRunner:
    """Picks and runs the user's hooks, and owns those that nothing waits for."""

    def __init__(
        self,
        hooks: Mapping[str, HookSettings],
        context: HookContext,
        policy: LivePolicy,
    ) -> None:
        self._hooks = hooks
        self._context = context
        self._policy = policy
        self._tasks = TaskSet()

    async def run_stop_hooks(self, conversation: Conversation, answer: str, times: int) -> bool:
        """Run the hooks for the end of a turn or of a subagent's task. Say whether it must go on.

        They have sent the model back so many `times` already.
        """
        about: Json = {"stop_hook_active": times > 0, "last_assistant_message": answer}
        if conversation.parent_id is None:
            replies = await self.run_all(conversation, "end", about)
        else:
            agent = conversation.subagent.name
            replies = await self.run_all(conversation, "subagent_end", about, agent)
        for reply in replies:
            if reply.run.output or reply.objects or reply.run.is_failure:
                conversation.emit(notice(reply.run))
        objections = [for_model(reply.run) for reply in replies if reply.objects]
        if objections and times >= _MAX_STOP_OBJECTIONS:
            text = f"Hooks have sent the model back {times} times, so the turn ends here."
            conversation.emit(Noticed(text, Level.WARNING))
            return False
        if objections:
            conversation.emit(ModelTold("\n".join([*objections, "[Deal with this, then finish.]"])))
        return bool(objections)

    def select(self, when: Moment, subject: str = "") -> dict[str, HookSettings]:
        """Return the hooks that run at this moment for this tool or other subject, by name."""
        return messages.select_hooks(self._hooks, when, subject)

    async def is_for(self, name: str, call: Call, effects: Effects, cwd: Path) -> bool:
        """Tell whether a call meets a hook's condition. One that only may do so counts."""
        hook = self._hooks[name]
        if not (isinstance(hook, ClaudeHook) and hook.condition):
            return True
        root = self._context.folders.get(name)
        try:
            rules = translate(hook.condition, "deny", RuleRoots(root, root, root))
        except Untranslatable:  # the start has said so
            return False
        family = "edit" if effects.writes else "read" if effects.reads else ""
        rules = tuple(rule for rule in rules if rule.is_for(call.name, family))
        policy = evolve(self._policy.current, mode=Mode.BYPASS, rules=Rules(deny=rules))
        decision = await asyncio.to_thread(policy.judge, effects, tool=call.name, cwd=cwd)
        return not decision.verdict.runs_unasked

    async def run_all(
        self,
        conversation: Conversation,
        when: Moment,
        about: Json,
        subject: str = "",
        *,
        is_quiet: bool = False,
    ) -> list[HookReply]:
        """Run the hooks of a moment that has no row. Unless `is_quiet`, a slow one gets a line."""
        replies, is_quiet = [], is_quiet or when == "notification"
        for name, hook in self.select(when, subject).items():
            with contextlib.nullcontext() if is_quiet else self.named_if_slow(conversation, name):
                replies.append(await self.run(conversation, name, hook, about))
        return replies

    @contextlib.contextmanager
    def named_if_slow(self, conversation: Conversation, name: str) -> Iterator[None]:
        waiting = Noticed(f"Waiting for hook {name}.")
        timer = asyncio.get_running_loop().call_later(SILENT_SECONDS, conversation.emit, waiting)
        try:
            yield
        finally:
            timer.cancel()

    async def run(
        self, conversation: Conversation, name: str, hook: HookSettings, about: Json
    ) -> HookReply:
        """Run one hook, with these fields in its input beside the common ones."""
        context, cwd, mode = self._context, conversation.state.cwd, self._policy.current.mode.value
        common = messages.common_fields(hook.when, context.conversation_id, cwd, mode)
        message = {**common, "transcript_path": context.transcript_path, **about}
        if conversation.parent_id is not None:
            message |= {
                "agent_id": conversation.parent_id,
                "agent_type": conversation.subagent.name,
            }
        folder = context.folders.get(name, conversation.workspace.root)
        start = partial(
            run_command, hook, message, folder, context.variables, conversation.state.stopping
        )

        async def in_background() -> None:
            if (reply := messages.parse_reply(name, hook, await start())).run.is_failure:
                conversation.emit(notice(reply.run))

        if isinstance(hook, ClaudeHook) and hook.is_background:
            self.spawn(in_background())
            return HookReply(HookRun(name, hook.when, "was started in the background"))
        reply = messages.parse_reply(name, hook, await start())
        if reply.message:
            conversation.emit(notice(evolve(reply.run, outcome="says", output=reply.message)))
        return reply

    def spawn(self, work: Coroutine[Any, Any, _T]) -> "asyncio.Task[_T]":
        """Start work that an interrupt does not reach, and that `aclose` ends."""
        return self._tasks.start(work)

    async def aclose(self) -> None:
        """Give the hooks that still run a moment to finish, and then end them."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSING_SECONDS)
        while running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running)


def for_model(run: HookRun, text: str | None = None) -> str:
    """Word a hook's outcome for the model, with this `text` or else all that it printed."""
    said = run.output if text is None else text
    return f"[The user's hook {run.name} {run.outcome}.]\n{said}".rstrip()


def notice(run: HookRun) -> Noticed:
    text = f"Hook {run.name} {run.outcome}" + f": {one_line(run.output)}" * bool(run.output)
    detail = "" if run.output in text else textwrap.indent(run.output, "    ")
    return Noticed(text, Level.WARNING if run.is_failure else Level.INFO, detail=detail)


def one_line(text: str) -> str:
    return " ".join(text.split())[:_LINE_CHARS]
