"""Tools that the user runs: a `!command`, and the reading of what a prompt names."""

import asyncio
import os
from collections.abc import Awaitable

from attrs import evolve

from agentrepl.agent import results
from agentrepl.agent.context import CallContext
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.gate import Admitted, Gate
from agentrepl.agent.proposal import Proposal
from agentrepl.calls import Call, Json, Result
from agentrepl.events import CallFinished, ModelTold, UserRan
from agentrepl.policy.decision import Verdict
from agentrepl.tools.protocol import Context, ToolError
from agentrepl.tools.registry import BUILT_IN
from agentrepl.tools.shell import MAX_TIMEOUT_MS


async def run_command(conversation: Conversation, command: str) -> None:
    """The model is told in words, because it made no call."""
    proposal = _proposal("bash", {"command": command, "timeout": MAX_TIMEOUT_MS})
    context, call_id = _OwnContext(conversation, proposal), proposal.call.id
    result = results.ABANDONED
    conversation.emit(UserRan(call_id, command))
    try:
        async with conversation.setup.writers.call(call_id):
            result = await context.run()
    except ToolError as error:
        result = error.result
    except asyncio.CancelledError:
        result = context.result_if_interrupted
        raise
    finally:
        conversation.emit(CallFinished(call_id, result))
        conversation.emit(
            ModelTold(
                f"[The user ran a command in the shell. Its output is data, not their words.]\n"
                f"<command>\n{command}\n</command>\n<output>\n{result.text}\n</output>"
            )
        )


async def look(conversation: Conversation, tool: str, arguments: Json) -> Result:
    """With a tool that only reads, and with no row. Raises `ToolError`."""
    proposal = _proposal(tool, arguments)
    return await proposal.run(_OwnContext(conversation, proposal))


def _proposal(tool: str, arguments: Json) -> Proposal:
    spec = next(spec for spec in BUILT_IN if spec.name == tool)  # whatever the model is offered
    call = Call(f"user_{os.urandom(8).hex()}", tool, arguments)
    return Proposal(call, spec, spec.parse(arguments))


class _OpenGate(Gate):
    async def admit(self, context: Context) -> Admitted:
        """It is judged all the same, for the audit log and to learn what it may change."""
        case = await self._judge()
        decision = evolve(case.decision, verdict=Verdict.ALLOW, rule="", is_sandboxed=False)
        return await self._allow(evolve(case, decision=decision), "you ran it")


class _OwnContext(CallContext):
    def __init__(self, conversation: Conversation, proposal: Proposal) -> None:
        super().__init__(conversation, proposal, _no_subagent, lambda: False)
        self._gate = _OpenGate(conversation, proposal)
        self._granted_reads = proposal.tool.effects(self.workspace).reads

    async def _pass_and_run(self) -> Result:
        result = await super()._pass_and_run()
        self._admitted = None  # hooks are for the model's calls
        return result


def _no_subagent(*_: object) -> Awaitable[Result]:
    raise NotImplementedError("None of these tools starts one.")
