"""Offers as a `Session` a conversation whose prompts another agent answers."""

from attrs import evolve

from agentrepl.agent.acp.choices import AGENT_MODE, TRUST_HOOK, AgentChoices
from agentrepl.agent.acp.client import AgentClient
from agentrepl.agent.acp.holder import CallHolder, RelayApprover
from agentrepl.agent.acp.profiles import Profile
from agentrepl.agent.acp.relay import Relay
from agentrepl.agent.acp.turn import AgentTurns
from agentrepl.agent.acp.turn_watch import TurnWatch
from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.core.approval import Approver
from agentrepl.core.events import Level, ModelChanged, Noticed, Outcome, PromptSent
from agentrepl.core.humanize import some_of
from agentrepl.core.session import SessionInfo
from agentrepl.model.deltas import OnDelta
from agentrepl.model.history import HistoryRules
from agentrepl.model.protocol import ModelError
from agentrepl.model.request import ModelRequest

_NOT_HELD = (
    "{0} does not wait for agentrepl yet, so our rules and questions do not apply to it, and undo "
    "is for a whole turn. /" + TRUST_HOOK + " changes that, by one line in {0}'s own settings."
)
_RULES_NOT_HELD = (
    "These rules may not hold, as {0} does not wait for agentrepl before every such call: {1}. "
    "Put them in {0}'s own settings too."
)
_MAX_NAMED_RULES = 20


class AgentsModel:
    """Stands in an `AgentSpec` for the other agent's model, which we never ask ourselves."""

    choice = None
    history_rules = HistoryRules()

    def __init__(self, profile: Profile, wanted: str, effort: str) -> None:
        self.name = profile.name
        self.profile = profile
        self.wanted = wanted  # by the agent's own name for it, or "" for its usual one
        self.effort = effort

    async def warm_up(self) -> None:
        return

    async def stream(self, request: ModelRequest, on_delta: OnDelta) -> None:
        raise ModelError(f"Only {self.name} can ask its model", "Send it a prompt instead.")

    async def aclose(self) -> None:
        return


class AcpSession(LocalSession):
    """Runs the agent of `spec.model`, an `AgentsModel`. Its context and servers are its own."""

    def __init__(self, spec: AgentSpec, approver: Approver | None) -> None:
        assert isinstance(spec.model, AgentsModel)
        profile, workspace = spec.model.profile, spec.workspace
        relayed = RelayApprover(approver, profile.name, workspace) if approver else None
        super().__init__(spec, relayed)
        services, conversation = self._services, self._conversation
        policy, stored = services.live_policy, services.stored.events
        policy.rule_out_sandbox(f"{profile.name} runs them itself")
        services.library.templates.clear()  # a command is the agent's to expand

        watch = TurnWatch(services.tracker)
        holder = CallHolder(
            profile, conversation, services.calls, services.write_lock, services.tracker
        )
        relay = Relay(profile, conversation, policy, services.ids, holder, watch)
        client = AgentClient(profile, workspace, services.library.warn)
        choices = AgentChoices(
            profile,
            client,
            policy,
            conversation.emit,
            spec.model.wanted,
            spec.model.effort,
            services.stored.control_events,
        )
        turns = AgentTurns(
            profile,
            conversation,
            client,
            relay,
            watch,
            choices,
            services.hooks,
            services.conversation_id,
            stored,
        )
        client.listener, client.on_change, choices.connect = relay, self._on_change, turns.connect
        if relayed:
            relayed.holds = relay.holds
        services.stream.folds += watch.on_event, turns.outbox.on_event
        self._turns.delegate(self._describe, self._answer)

        self.models = self.commands = choices
        self.context = self.mcp = None
        self._shared_rules = spec.permissions
        self._profile, self._label = profile, choices.label
        self._client, self._relay, self._choices, self._agent = client, relay, choices, turns

    @property
    def info(self) -> SessionInfo:
        info = super().info
        is_stopping = info.is_stopping or self._agent.is_cancelling
        return evolve(
            info, model=self._choices.label, is_stopping=is_stopping, agent=self._profile.name
        )

    def kill_stopping(self) -> None:
        super().kill_stopping()
        if self._agent.is_cancelling:
            self._client.kill()

    async def warm_up(self) -> None:
        self._services.tracker.warm_up()
        try:
            await self._connect()
        except ModelError as error:
            if not self.info.busy:  # or the turn reports it
                self._publish(Noticed(str(error), Level.ERROR))
        await self._fold_stored()

    async def aclose(self) -> None:
        try:
            await super().aclose()
        finally:
            await self._client.aclose()
            self._relay.writer.show_aside()

    def _describe(self) -> None:
        if self.log:
            info = self.info
            model, mode = self._choices.stored_name, str(info.mode)
            self.log.describe(info.workspace, model, mode, self._profile.name)

    async def _connect(self) -> None:
        if rules := self._profile.unheld_rules(self._shared_rules.entries()):
            named = some_of(list(dict.fromkeys(rules)), _MAX_NAMED_RULES)
            self._services.library.warn(_RULES_NOT_HELD.format(self._profile.name, named))
        await self._agent.connect()
        if self._client.untrusted_hooks:
            self._services.library.warn(_NOT_HELD.format(self._profile.name))

    async def _answer(self) -> Outcome:
        await self._conversation.load_history()
        outbox = self._agent.outbox
        prompts = [each for each in outbox.waiting if type(each) is PromptSent]
        for prompt in prompts:
            name, _, argument = prompt.text.strip().partition(" ")
            if name in (f"/{TRUST_HOOK}", f"/{AGENT_MODE}") and self._choices.is_command(name):
                await self._agent.connect()
                is_mode = name == f"/{AGENT_MODE}"
                said = (
                    self._choices.set_agent_mode(argument.strip())
                    if is_mode
                    else await self._trust()
                )
                outbox.waiting.remove(prompt)
                self._conversation.emit(Noticed(said))
        if not outbox.has_prompt and prompts:
            self._conversation.keep_unanswered()
            return Outcome.DONE
        await self._connect()
        self.budget.requests += 1
        outcome = await self._agent.answer()
        self._conversation.keep_unanswered()  # the agent has had it, even if it said nothing
        return outcome

    async def _trust(self) -> str:
        client, name = self._client, self._profile.name
        if client.untrusted_hooks and all(each["key"] for each in client.untrusted_hooks):
            await client.trust_hook()
            await self._agent.connect()
        if client.untrusted_hooks:
            advice = (
                f"Update it, and see that its settings allow hooks. {self._profile.install_advice}"
            )
            raise ModelError(f"{name} will not run our hook", advice)
        return f"{name} now waits for agentrepl before each command and edit."

    def _on_change(self) -> None:
        self._choices.on_load()
        if (label := self._choices.label) != self._label:
            self._label = label
            # For the status line alone: what is stored is what the user chose.
            self._publish(ModelChanged(label, self._relay.writer.context_window, 0, False, ()))
