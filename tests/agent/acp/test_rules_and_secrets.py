"""The user's rules, ours and the agent's own, and the secrets that the agent sees."""

import json
import shlex
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.agent.acp.opencode_rules import asking_rules
from agentrepl.agent.acp.profiles import BUILT_IN
from agentrepl.core.decision import Mode
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from tests.support.acp_rig import AcpRig, FakeAgent
from tests.support.agent_rig import User
from tests.support.fake_acp_agent import run

SECRET = "hunter2-9f8e7d6c5b4a"


async def test_a_rule_that_may_not_hold_is_named_before_any_prompt(tmp_path):
    kinds = {"read(private/**)": "deny", "bash(rm *)": "deny", "read(a)": "allow", "grep": "ask"}
    rules = Permissions(RuleEntry(kind, text, Origin.USER) for text, kind in kinds.items())
    quirks = {"held_tools": ("bash",)}
    async with AcpRig(FakeAgent([]), tmp_path, quirks=quirks, permissions=rules) as rig:
        await rig.agent.warm_up()
        [notice] = rig.notices
        await rig.ask()
    assert "may not hold" in notice and rig.notices == [notice]
    assert [text for text in kinds if text in notice] == ["read(private/**)", "grep"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_no_agent_is_trusted_with_our_rules_against_reading(name):
    ours, claudes = (RuleEntry("deny", "read(a)", by) for by in (Origin.USER, Origin.CLAUDE_CODE))
    assert BUILT_IN[name].unheld_rules([ours]) == ["read(a)"]
    assert bool(BUILT_IN[name].unheld_rules([claudes])) == (name != "claude")


@pytest.mark.parametrize("how", ["ask", "hook"])
async def test_a_rule_for_commands_holds_for_one_that_claude_would_monitor(tmp_path, how):
    given = {"command": "touch made"}
    call = {"toolCallId": "m", "name": "Monitor", "kind": "other", "rawInput": given}
    fake = FakeAgent(
        [["call", call, "touch made"] if how == "ask" else ["hook", "m", "Monitor", given]]
    )
    rules = Permissions([RuleEntry("deny", "bash(touch *)", Origin.USER)])
    quirks = {"has_hook": True, "background_tools": BUILT_IN["claude"].background_tools}
    async with AcpRig(fake, tmp_path, quirks=quirks, permissions=rules, mode=Mode.BYPASS) as rig:
        await rig.ask()
    assert [(each.name, each.status) for each in rig.calls] == [("bash", "blocked")]
    assert not (tmp_path / "made").exists()


def opencodes_action(rules, tool, argument):
    def matches(text, pattern):
        return fnmatchcase(text, pattern) or fnmatchcase(text, pattern.removesuffix(" *"))

    found = "allow"
    for key, actions in rules.items():
        for pattern, action in actions.items() if isinstance(actions, dict) else [("*", actions)]:
            found = action if matches(tool, key) and matches(argument, pattern) else found
    return found


_action = st.sampled_from(["allow", "ask", "deny"])
_actions = _action | st.dictionaries(st.sampled_from(["*", "rm *", "rm a", "ls"]), _action)


@settings(max_examples=100)
@given(st.dictionaries(st.sampled_from(["*", "bash", "b?s*", "edit", "grep"]), _actions))
def test_opencode_asks_about_all_that_its_rules_do_not_deny(theirs):
    merged = theirs | asking_rules(theirs)
    for argument in ("rm a", "rm b", "ls", "make"):
        for tool in ("bash", "edit"):
            is_denied = opencodes_action(theirs, tool, argument) == "deny"
            assert opencodes_action(merged, tool, argument) == ("deny" if is_denied else "ask")
        before, after = (opencodes_action(each, "grep", argument) for each in (theirs, merged))
        assert before == after


_AGENTS = {"build": {"permission": {"*": "allow"}}, "plan": {"permission": {"edit": "deny"}}}
_SETTINGS = json.dumps({"permission": {"bash": "deny"}, "agent": _AGENTS})


@pytest.mark.parametrize("printed", [f"hello\n{_SETTINGS}", "Error"], ids=["listed", "not"])
async def test_opencode_starts_only_once_its_rules_are_known(tmp_path, printed):
    fake = FakeAgent([["sh", 'printf %s "$OPENCODE_PERMISSION" > rules']])
    serve = shlex.join([sys.executable, *fake.args])
    fake.args = "-c", f'[ "$1" = debug ] && exec echo "$PRINTED"; exec {serve}', "sh", "acp"
    quirks = {"command": "/bin/sh", "has_opencode_rules": True, "env": {"PRINTED": printed}}
    async with AcpRig(fake, tmp_path, quirks=quirks) as rig:
        ended = await rig.ask()
    if printed == "Error":
        assert "did not list its rules" in ended.error and not fake.heard
    else:
        assert json.loads((tmp_path / "rules").read_text())["bash *"] == {"*": "deny"}
        assert "allow its agent build. " in rig.notices[0]


@pytest.mark.parametrize("how", ["ask", "just"])
async def test_a_secret_that_the_agent_saw_is_not_stored(tmp_path, how):
    (tmp_path / ".env").write_text(f"DB_PASSWORD={SECRET}\n")
    (tmp_path / "show.sh").write_text("cat .env; seq 9000; cat .env > copy.txt")
    streamed = {"toolCallId": "s", "kind": "execute", "rawInput": {"command": f"login {SECRET}"}}
    pieces = [{"_meta": {"terminal_output": {"data": each}}} for each in (SECRET[:9], SECRET[9:])]
    steps = [
        run("sh show.sh", how),
        ["update", "tool_call", {**streamed, **pieces[0]}],
        ["update", "tool_call_update", {**streamed, **pieces[1], "status": "completed"}],
        ["say", f"It is {SECRET}."],
    ]
    async with AcpRig(FakeAgent(steps), tmp_path, user=User(True)) as rig:
        await rig.ask()
        saved = Path(rig.calls[0].result.output_file).read_text()
    assert SECRET not in repr([each for each in rig.events if each.is_durable]) + saved
    assert "[withheld:" in saved
    for call in rig.calls[:2]:
        assert call.result.shown.endswith("masked in this log alone: fake has seen them.]")
