"""Another agent's words, choices and faults, and resuming with it."""

import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.agent.acp import client, turn
from agentrepl.agent.acp.calls import AgentCall, Ending
from agentrepl.agent.acp.profiles import BUILT_IN, HOOK_COMMAND
from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallStarted,
    Noticed,
    Outcome,
    PromptSent,
    ResponseFinished,
    TextDelta,
)
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.session import ShellCommand
from agentrepl.policy.secrets.redactor import Redactor
from agentrepl.store.index import Metadata
from agentrepl.store.log import Log
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.rows.headers import HeaderBuilder
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.glyphs import UNICODE
from tests.support.acp_rig import AcpRig, FakeAgent
from tests.support.fake_acp_agent import run


def select(category, *values):
    options = [{"value": each, "name": each} for each in values]
    fields = {"id": f"its-{category}", "category": category, "currentValue": values[0]}
    return {**fields, "name": category, "type": "select", "options": options}


def usage(dollars):
    cost = {"amount": dollars, "currency": "USD"}
    return ["update", "usage_update", {"used": 500, "size": 1000, "cost": cost}]


async def test_text_plans_checks_and_usage_take_their_usual_places(tmp_path):
    plan = ["update", "plan", {"entries": [{"content": "Fix it", "status": "pending"}]}]
    tests = run("echo '=== 1 failed, 2 passed in 0.12s ==='; exit 1 # pytest")
    tokens = ["end_with", {"usage": {"inputTokens": 70, "outputTokens": 7}}]
    first = [["say", "Hel"], ["say", "lo"], plan, plan, tests, usage(0.25), tokens]
    fake = FakeAgent(first, [usage(0.75), ["say", "Bye"]])
    async with AcpRig(fake, tmp_path, mode=Mode.BYPASS) as rig:
        await rig.ask()
        await rig.ask()
    responses = rig.of(ResponseFinished)
    assert [each.text for each in responses] == ["Hello", "", "", "Bye"]
    assert (responses[-1].usage.input_tokens, responses[-1].context_window) == (500, 1000)
    todos, command = rig.calls
    assert (todos.name, todos.arguments["todos"][0]["content"]) == ("todo_write", "Fix it")
    assert command.status is Status.FAILED and command.facts.checks[0].failed == 1
    total = rig.agent.usage.breakdown().total
    assert (total.requests, total.input_tokens, total.cost_usd) == (2, 70, 0.75)


async def test_cached_tokens_count_once_whether_or_not_the_input_includes_them(tmp_path):
    counts = {"outputTokens": 7, "cachedReadTokens": 60, "totalTokens": 107}
    turns = ([["end_with", {"usage": {**counts, "inputTokens": n}}]] for n in (100, 40))
    async with AcpRig(FakeAgent(*turns), tmp_path) as rig:
        await rig.ask()
        await rig.ask()
    total = rig.agent.usage.breakdown().total
    assert (total.input_tokens, total.cache_read_tokens) == (80, 120)


async def test_choices_reach_the_agent_and_a_command_goes_alone(tmp_path):
    options = [select("model", "a", "b"), select("mode", "yolo", "asks", "plan")]
    options += [select("thought_level", "low", "high")]
    commands = {"availableCommands": [{"name": "compact", "description": "Shorten"}]}
    fake = FakeAgent(
        [["update", "available_commands_update", commands]],
        [],
        [],
        replies={"session/new": {"configOptions": options}},
    )
    async with AcpRig(fake, tmp_path, quirks={"asking_mode": "asks"}) as rig:
        session = rig.agent
        await rig.ask()
        assert [each.name for each in (await session.models.list_models())[0]] == ["a", "b"]
        session.models.set_model("b")
        session.models.set_effort("high")
        session.modes.set_mode(Mode.PLAN)
        await rig.ask(ShellCommand("echo mine"))
        await rig.ask("/compact now")
        await rig.ask("/agent-mode")
        await rig.ask("next")
    chosen = [each["value"] for each in fake.params_of("session/set_config_option")]
    assert chosen == ["asks", "b", "high", "plan"] and session.info.model == "fake:b"
    assert fake.prompts[1] == ["/compact now"]
    assert all(words in "".join(fake.prompts[2]) for words in ("plan mode on", "echo mine", "next"))
    assert rig.notices[-1] == "fake's own mode is plan. It has: yolo, asks, plan."


async def test_a_model_that_the_agent_lacks_sends_no_prompt(tmp_path):
    replies = {
        "session/new": {"configOptions": [select("model", "a", "b")]},
        "session/set_config_option": {"error": {"code": -32602, "message": "No"}},
    }
    async with AcpRig(fake := FakeAgent(replies=replies), tmp_path, model="c") as rig:
        ended = await rig.ask("hello")
    assert ended.error == "fake did not take the model c. It has a, b."
    assert (ended.unsent, fake.prompts) == (("hello",), [])


async def test_a_resumed_conversation_keeps_its_session_and_a_fork_gets_a_recap(tmp_path):
    fake, log = FakeAgent([["say", "Noted."], usage(1)], [usage(3)], []), Log()
    async with AcpRig(fake, tmp_path, log=log) as rig:
        await rig.ask("remember 42")
    log.close()
    for again in (lambda: Log.resume(log.id), lambda: Log.fork(log.id, tmp_path)):
        async with AcpRig(fake, tmp_path, log=(later := again())) as rig:
            await rig.ask("and?")
        later.close()
        assert not rig.of(TextDelta) and rig.agent.usage.breakdown().total.cost_usd == 3
    first, resumed, forked = (each["sessionId"] for each in fake.params_of("session/prompt"))
    assert first == resumed != forked and fake.prompts[1] == ["and?"]
    assert "user: remember 42\nassistant: Noted." in fake.prompts[2][0]


async def test_an_agent_that_dies_is_one_line_and_is_started_again(tmp_path):
    dying = [["ask", run("rm a")[1]], ["sh", "rm a"], ["die", "Error: out of memory"]]
    (tmp_path / "a").write_text("mine")
    fake = FakeAgent(dying, [["print", "Loading..."], ["print", "more"], ["say", "Back."]])
    async with AcpRig(fake, tmp_path, mode=Mode.BYPASS) as rig:
        ended = await rig.ask()
        assert ended.error.startswith("fake stopped: it exited with code 3: Error: out of memory.")
        assert rig.calls[0].status is Status.INTERRUPTED
        await rig.undo(rig.calls[0])
        assert (await rig.ask()).outcome is Outcome.DONE
    assert (tmp_path / "a").read_text() == "mine" and len(fake.params_of("session/load")) == 1
    [notice] = rig.notices
    assert "not the protocol" in notice


async def test_between_turns_words_are_a_notice_and_a_call_is_refused(tmp_path):
    later = ["later", ["say", "The build is done."], ["ask", run("touch b")[1]]]
    async with AcpRig(fake := FakeAgent([later]), tmp_path, mode=Mode.BYPASS) as rig:
        await rig.ask()
        (fake.folder / "now").touch()
        await rig.see(Noticed)
        while not fake.answers:
            await asyncio.sleep(0.01)
    assert fake.answers == ["cancelled"] and not rig.calls
    assert "fake, between turns: The build is done." in rig.notices


async def test_a_sign_in_is_one_line_and_the_prompt_comes_back(tmp_path):
    fake = FakeAgent(replies={"session/new": {"error": {"code": -32000, "message": "Auth"}}})
    async with AcpRig(fake, tmp_path, quirks={"sign_in": "fake login"}) as rig:
        ended = await rig.ask("hello")
    assert ended.error.startswith("fake needs you to sign in. Run `fake login` in another terminal")
    assert ended.unsent == ("hello",)


async def test_an_agent_that_hangs_is_named_and_is_ended_by_an_interrupt(tmp_path, monkeypatch):
    monkeypatch.setattr(turn, "SILENT_SECONDS", 0.1)
    monkeypatch.setattr(turn, "CANCEL_SECONDS", 0.1)
    async with AcpRig(FakeAgent([["say", "Hm"], ["hang"]], []), tmp_path) as rig:
        rig.agent.submit("go")
        await rig.see(TextDelta)
        assert "has said nothing" in (await rig.see(Noticed)).text
        assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
        assert "did not stop, so it was ended" in rig.notices[-1]
        assert (await rig.ask()).outcome is Outcome.DONE


async def test_a_program_that_never_answers_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.1)
    monkeypatch.setattr(client, "_CLOSING_SECONDS", 0.05)
    fake = FakeAgent()
    fake.args = ("-I", "-S", "-c", "import time; time.sleep(100)")
    async with AcpRig(fake, tmp_path) as rig:
        assert "did not answer in 0.1 s" in (await rig.ask()).error


async def test_an_interrupted_command_has_its_changes(tmp_path):
    cancelled = ["update", "tool_call_update", {"toolCallId": "call", "status": "completed"}]
    steps = ["ask", run("make")[1]], ["wait_for_cancel"], ["sh", "touch half"], cancelled
    async with AcpRig(FakeAgent(steps), tmp_path, mode=Mode.BYPASS) as rig:
        rig.agent.submit("go")
        await rig.see(CallStarted)
        while not rig.fake.answers:
            await asyncio.sleep(0.01)
        await rig.interrupt()
    [call] = rig.calls
    assert (call.status, call.facts.changes[0].path) == (Status.CANCELLED, "half")


async def test_codex_is_trusted_only_when_the_user_says_so(tmp_path):
    hook = {"key": "k", "currentHash": "h", "command": HOOK_COMMAND, "trustStatus": "untrusted"}
    other = {**hook, "key": "theirs", "command": "other"}
    fake = FakeAgent([], replies={"_codex/hooks/list": {"hooks": [other, hook]}})
    async with AcpRig(fake, tmp_path, quirks={"hook_needs_trust": True}) as rig:
        await rig.agent.warm_up()
        await rig.ask()
        [notice] = rig.notices
        assert "/trust-hook" in notice and not fake.params_of("_codex/hooks/trust")
        assert "will not run our hook" in (await rig.ask("/trust-hook")).error
    assert fake.params_of("_codex/hooks/trust")[0]["hooks"] == [{"key": "k", "currentHash": "h"}]


def test_our_variables_keep_what_the_user_has_set():
    theirs = {"CODEX_CONFIG": '{"model": "m", "hooks": {"PreToolUse": ["mine"]}}'}
    merged = json.loads(BUILT_IN["codex"].environment(theirs)["CODEX_CONFIG"])
    assert (merged["model"], merged["hooks"]["PreToolUse"][1:]) == ("m", ["mine"])


async def test_todos_with_fields_of_the_agents_own_end_their_row(tmp_path):
    todos = {"todos": [{"content": "Fix it", "status": "cancelled", "priority": "high"}, 1]}
    fake = FakeAgent([["call", {"toolCallId": "t", "name": "todowrite", "rawInput": todos}]])
    async with AcpRig(fake, tmp_path) as rig:
        await rig.ask()
    assert [(call.name, call.status) for call in rig.calls] == [("todo_write", Status.SUCCEEDED)]


async def test_an_edit_that_could_not_be_made_fails_and_is_not_said_to_have_run(tmp_path):
    began = {"toolCallId": "e", "kind": "edit", "title": "edit", "status": "in_progress"}
    ended = {"toolCallId": "e", "title": "Invalid Tool", "status": "completed"}
    fake = FakeAgent([["update", "tool_call", began], ["update", "tool_call_update", ended]])
    async with AcpRig(fake, tmp_path, quirks={"unknown_tool_title": "Invalid Tool"}) as rig:
        await rig.ask()
    assert [(call.status, call.permit) for call in rig.calls] == [(Status.FAILED, None)]


def test_a_command_to_us_is_not_kept_as_the_title():
    note = Metadata().after(PromptSent("/trust-hook")).after(PromptSent("Fix it"))
    assert note.title == "Fix it"


async def test_a_command_without_its_exit_code_is_not_said_to_have_succeeded(tmp_path):
    def ran(call_id, text):
        content = [{"type": "content", "content": {"type": "text", "text": text}}]
        call = {"toolCallId": call_id, "kind": "execute", "title": "ls " * 40, "content": content}
        return ["update", "tool_call", {**call, "status": "completed"}]

    todos = ["call", {"toolCallId": "write_todos__write_todos_1_0", "kind": "other"}]
    fake = FakeAgent([ran("1", "broke"), ran("2", "Command exited with code: 3"), todos])
    async with AcpRig(fake, tmp_path, quirks={"title_is_command": True}) as rig:
        await rig.ask()
    unknown, silent, _ = rig.calls
    header = HeaderBuilder(UNICODE, "").call(unknown, Registry().view(unknown), 50, 0)
    assert (unknown.outcome, plain(header.line)[0]) == ("ended", "·")
    assert "exit code not reported" in plain(header.line)
    assert (silent.status, silent.facts.exit_code) == (Status.FAILED, 3)
    assert fake.answers == ["allow_once"]


_WORDS = (
    "kind title name status rawInput rawOutput content locations path text type diff oldText "
    "newText command file_path content execute edit read search fetch url completed failed cwd"
)
_word = st.sampled_from([*_WORDS.split(), "", "\0", "~nobody/x"])
_value = st.recursive(
    _word | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_word, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.sampled_from(sorted(BUILT_IN)), st.lists(st.dictionaries(_word, _value), max_size=2))
def test_any_report_gives_a_call_with_effects_and_a_result(tmp_path, name, updates):
    workspace, redactor = Workspace(tmp_path), Redactor(str)
    call = AgentCall("id", BUILT_IN[name], workspace, lambda: tmp_path / "output", redactor)
    for update in updates:
        call.take_report(update)
        call.live()
    call.end(Ending.REPORTED)
    shown = call.as_call()
    assert not call.result(shown).status.is_open
    assert call.kind in ("read", "search", "fetch") or not call.effects(shown).spares_files
