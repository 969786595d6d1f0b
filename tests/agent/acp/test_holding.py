"""Another agent's calls under our policy, our questions and our undo."""

import asyncio
import os

import pytest

from agentrepl.agent.acp import holder
from agentrepl.agent.acp.hook_server import HookServer
from agentrepl.agent.acp.profiles import HOOK_COMMAND
from agentrepl.core.approval import Answer
from agentrepl.core.calls import TURN_CHANGES, Status
from agentrepl.core.config.settings import HookSettings
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallAmended, CallConfirming, Outcome
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from agentrepl.ui.questions.approval import about_call
from agentrepl.view.text.blocks import Diff
from agentrepl.view.text.glyphs import UNICODE
from tests.support.acp_rig import AcpRig, FakeAgent
from tests.support.agent_rig import User
from tests.support.fake_acp_agent import OPTIONS, read, run

HOOKED = {"has_hook": True}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    return tmp_path.resolve()


def changed(call):
    return [(change.path, change.kind.value) for change in call.facts.changes]


async def test_a_removal_waits_is_undone_and_the_agent_is_told(root):
    def allow(request):
        assert (root / "a.txt").exists()
        return True

    fake, user = FakeAgent([run("rm a.txt")], [run("rm a.txt")]), User(allow, False)
    async with AcpRig(fake, root, user=user) as rig:
        await rig.ask("first")
        assert changed(rig.calls[0]) == [("a.txt", "deleted")]
        await rig.undo(rig.calls[0])
        assert (await rig.ask("second")).outcome is Outcome.REFUSED
    assert (root / "a.txt").read_text() == "one\ntwo\n"
    assert fake.answers == ["allow_once", "reject_once"]
    note, prompt = fake.prompts[1]
    assert "a.txt (created)" in note and prompt == "second"
    assert not any("only the agent" in check.text for check in user.requests[1].checks)


async def test_an_edit_shows_its_real_diff_and_only_the_keys_that_work(root):
    diff = {"type": "diff", "path": str(root / "a.txt"), "oldText": "two", "newText": "2"}
    edit = ["call", {"toolCallId": "e", "kind": "edit", "content": [diff]}, "echo 'one\n2!' >a.txt"]
    user = User(True, True)
    async with AcpRig(FakeAgent([edit, run("touch b")]), root, user=user) as rig:
        await rig.ask()
    assert user.requests[0].changes[0].hunks[0].lines == (" one", "-two", "+2")
    assert rig.calls[0].facts.changes[0].hunks[0].lines == (" one", "-two", "+2!")
    for request in user.requests:
        assert set(about_call(request, UNICODE).choices) == {"y", "n", "a", "A"}
    notes = [note.text for note in about_call(user.requests[1], UNICODE).notes]
    assert notes[-1] == "fake runs it in the workspace, outside our sandbox"


async def test_commands_that_ask_at_once_run_one_at_a_time(root):
    steps = [run(f"mkdir busy && touch {n} && sleep 0.05 && rmdir busy", call_id=n) for n in "xy"]
    async with AcpRig(FakeAgent([["together", *steps]]), root, mode=Mode.BYPASS) as rig:
        await rig.ask()
    assert {call.id: changed(call) for call in rig.calls} == {n: [(n, "created")] for n in "xy"}


async def test_with_nobody_to_ask_only_what_the_policy_allows_runs(root):
    (root / ".env").write_text("KEY=1")
    unknown = ["call", {"toolCallId": "u", "kind": "other"}, "touch unknown"]
    outside = run("cat passwd", call_id="elsewhere", cwd="/etc")
    steps = read(root / "a.txt"), read(root / ".env"), run("touch b"), unknown, outside
    fake = FakeAgent(steps)
    async with AcpRig(fake, root, mode=Mode.AUTO) as rig:
        await rig.ask()
    assert fake.answers == ["allow_once", "reject_once", "allow_once", *["reject_once"] * 2]
    assert not any(call.permit and call.permit.is_sandboxed for call in rig.calls)
    assert "no sandbox" in rig.notices[0] and "fake runs them itself" in rig.notices[0]


async def test_a_call_that_can_only_be_allowed_for_always_is_not(root):
    fake = FakeAgent([["ask", run("ls")[1], OPTIONS[:1]]])
    async with AcpRig(fake, root, mode=Mode.BYPASS) as rig:
        await rig.ask()
    assert (fake.answers, rig.calls[0].status) == (["cancelled"], Status.BLOCKED)


async def test_a_second_question_is_judged_only_if_it_asks_for_more(root):
    first, other = run("touch b")[1], run("rm a.txt")[1]
    end = ["update", "tool_call_update", {"toolCallId": "call", "status": "completed"}]
    fake, user = FakeAgent([["ask", first], ["ask", first], ["ask", other], end]), User(True, False)
    async with AcpRig(fake, root, user=user) as rig:
        await rig.ask()
    assert [request.effects.runs for request in user.requests] == ["touch b", "rm a.txt"]
    assert fake.answers == ["allow_once", "allow_once", "reject_once"]


async def test_a_question_that_overtakes_its_arguments_waits_for_them(root):
    call = {"toolCallId": "e", "title": "edit", "kind": "edit"}
    given = {"filePath": "a.txt", "oldString": "two", "newString": "2"}
    late = ["update", "tool_call_update", {**call, "status": "in_progress", "rawInput": given}]
    question = ["ask", {**call, "rawInput": {"filepath": "a.txt"}}]
    both = ["together", question, ["steps", ["sh", "sleep 0.1"], late]]
    fake, user = FakeAgent([["update", "tool_call", call], both]), User(False)
    async with AcpRig(fake, root, user=user, quirks={"asks_once_started": True}) as rig:
        await rig.ask()
    assert user.requests[0].changes[0].hunks[0].lines == (" one", "-two", "+2")


async def test_an_agent_that_ignores_a_refusal_is_found_out(root):
    ran = ["update", "tool_call_update", {"toolCallId": "call", "status": "completed"}]
    fake = FakeAgent([["ask", run("rm a.txt")[1]], ["sh", "rm a.txt"], ran])
    async with AcpRig(fake, root) as rig:
        await rig.ask()
    assert changed(rig.calls[-1]) == [("a.txt", "deleted")]


async def test_no_match_is_an_answer_and_a_call_with_no_name_offers_no_rule(root):
    nameless = ["call", {"toolCallId": "n", "title": "Send the mail", "kind": "other"}]
    steps = run("cd . && grep three a.txt"), run("false && grep one a.txt"), nameless
    async with AcpRig(FakeAgent(steps), root, user=(user := User(True))) as rig:
        await rig.ask()
    assert rig.summaries[:2] == ["no matches", "exit 1"]
    assert set(about_call(user.requests[0], UNICODE).choices) == {"y", "n"}


async def test_a_hook_carries_a_reason_and_an_edited_command(root):
    user = User(Answer(False, reason="keep it"), Answer(False, edited="touch mine"), True)
    fake = FakeAgent([run("rm a.txt", "hook"), run("touch theirs", "hook", "second")])
    async with AcpRig(fake, root, user=user, quirks=HOOKED) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert {"r", "e"} <= set(about_call(user.requests[0], UNICODE).choices)
    (code, reason), (_, edit) = fake.hook_replies
    assert code == 2 and "keep it" in reason and "The user edited your command" in edit
    assert sorted(path.name for path in root.iterdir()) == ["a.txt", "mine"]
    assert rig.calls[1].arguments["command"] == "touch mine"


async def test_a_patch_is_shown_by_file_and_judged_by_every_path(root):
    def patch(call_id, *lines):
        text = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
        return ["hook", call_id, "apply_patch", {"command": text}]

    moving = patch("1", "*** Update File: a.txt", "*** Move to: locked/a.txt", "@" * 2, "-one")
    fake = FakeAgent([moving, patch("2", "*** Delete File: a.txt", "*** Add File: b", "+new")])
    permissions = Permissions([RuleEntry("deny", "edit(locked/**)", Origin.USER)])
    async with AcpRig(
        fake, root, user=(user := User(False)), quirks=HOOKED, permissions=permissions
    ) as rig:
        await rig.ask()
    assert rig.calls[0].status is Status.BLOCKED
    blocks = about_call(user.requests[0], UNICODE).blocks
    shown = [(each.change.path, each.change.kind) for each in blocks if isinstance(each, Diff)]
    assert shown == [("a.txt", "deleted"), ("b", "created")]


async def test_a_hook_that_cannot_reach_us_refuses(root):
    fake = FakeAgent([run("rm a.txt", "hook")])
    async with AcpRig(fake, root, mode=Mode.BYPASS) as rig:
        await rig.ask()
    assert fake.hook_replies[0][0] == 2 and (root / "a.txt").exists()


async def test_a_hook_refuses_when_we_go_while_it_waits():
    asked = asyncio.Event()

    async def hold(event):
        asked.set()
        await asyncio.Future()

    server = HookServer(hold)
    environment = {"PATH": os.defpath, **server.start()}
    hook = await asyncio.create_subprocess_shell(
        f"echo '{{\"a\": 1}}' | {HOOK_COMMAND}", env=environment
    )
    await asked.wait()
    await server.aclose()
    assert await hook.wait() == 2


async def test_our_own_hooks_guard_its_calls(root):
    hooks = {"guard": HookSettings(when="before", command="exit 2", tools=("bash",))}
    async with AcpRig(FakeAgent([run("rm a.txt")]), root, mode=Mode.BYPASS, hooks=hooks) as rig:
        await rig.ask()
    assert (root / "a.txt").exists() and rig.calls[0].status is Status.BLOCKED


async def test_a_hook_is_not_said_to_replace_output_that_the_agent_already_has(root):
    command = """echo '{"hookSpecificOutput": {"updatedToolOutput": "[hidden]"}}'"""
    hooks = {"mask": HookSettings(when="after", command=command, tools=("bash",))}
    async with AcpRig(FakeAgent([run("touch b")]), root, mode=Mode.BYPASS, hooks=hooks) as rig:
        await rig.ask()
    [ran] = rig.calls[0].facts.hooks
    assert ran.is_failure and ran.outcome.startswith("could not replace")


async def test_what_was_not_held_is_marked_and_undone_for_the_turn(root):
    steps = run("ls", "just", "0"), run("rm a.txt", "just", "1"), run("touch held", call_id="2")
    fake = FakeAgent([["sh", "echo mine > edited"], *steps, ["say", "Done."]])
    async with AcpRig(fake, root, mode=Mode.BYPASS) as rig:
        await rig.ask()
        assert ["not held" in each for each in rig.summaries] == [False, True, False, False]
        whole = rig.calls[-1]
        assert whole.name == TURN_CHANGES
        found = {change.path: change.is_uncertain for change in whole.facts.changes}
        assert found == {"a.txt": False, "edited": True}
        await rig.undo(whole)
    assert sorted(path.name for path in root.iterdir()) == ["a.txt", "edited", "held"]


async def test_an_unheld_write_outside_the_workspace_is_said_to_be_beyond_undo(root):
    (inner := root / "project").mkdir()
    async with AcpRig(FakeAgent([run("rm ../a.txt", "just")]), inner) as rig:
        await rig.ask()
    assert "a.txt (outside the workspace)" in rig.calls[-1].facts.uncovered


async def test_an_interrupt_withdraws_the_question(root):
    fake = FakeAgent([run("rm a.txt"), run("rm a.txt", call_id="late"), ["wait_for_cancel"]])
    async with AcpRig(fake, root, user=User()) as rig:
        rig.agent.submit("go")
        await rig.see(CallConfirming)
        assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
    assert fake.answers == ["cancelled"] * 2 and (root / "a.txt").exists()
    assert [call.status for call in rig.calls] == [Status.CANCELLED] * len(rig.calls)


async def test_the_next_call_does_not_wait_for_ever_on_one_that_is_left(root, monkeypatch):
    monkeypatch.setattr(holder, "REPORT_SECONDS", 0.5)
    monkeypatch.setattr(holder, "YIELD_SECONDS", 0.6)
    server = {"toolCallId": "server", "title": "", "kind": "execute", "status": "in_progress"}
    ended = {"toolCallId": "server", "status": "failed", "rawOutput": {"exit_code": 9}}
    fake = FakeAgent(
        [
            ["hook", "blocked", "Bash", {"command": "touch /usr/x"}],
            ["hook", "server", "Bash", {"command": "npm start"}],
            ["update", "tool_call", server],
            run("touch b", "hook"),
        ],
        [["sh", "touch later"], ["update", "tool_call_update", ended]],
    )
    quirks = {**HOOKED, "leaves_commands": True}
    async with AcpRig(fake, root, mode=Mode.BYPASS, quirks=quirks) as rig:
        await rig.ask()
        assert rig.calls[0].result.error == "fake did not say how it ended"
        assert "background" in rig.summaries[1] and "no undo: its later changes" in rig.summaries[1]
        assert changed(rig.calls[2]) == [("b", "created")]
        await rig.ask()
    assert rig.of(CallAmended)[-1].result.facts.exit_code == 9
    assert changed(rig.calls[-1]) == [("later", "created")]
