import os

import pytest

from agentrepl.agent.context.system_prompt import PLAN_BEGINS, PLAN_ENDS
from agentrepl.core.approval import Answer
from agentrepl.core.calls import Permit, Status
from agentrepl.core.config.loading import load, trust_store
from agentrepl.core.config.rule_files import ProjectFile
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.events import (
    CallConfirming,
    CallRevised,
    CallStarted,
    ModeChanged,
    ModelTold,
    Noticed,
    Outcome,
)
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.rules import RulesNotSaved
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from agentrepl.tools.registry import BUILT_IN_TOOLS
from tests.support.agent_rig import User, tool
from tests.support.mock_api import Reply, Use, last_blocks
from tests.support.settings_files import project_file, save, user_file

LINES = "".join(f"line {n}\n" for n in range(30))
BOTH_ENDS = LINES.replace("line 1\n", "first\n").replace("line 28\n", "last\n")
DONE = Reply("Done.")


def bash(command):
    return Use("bash", {"command": command})


def read(name="a.txt"):
    return Use("read", {"file_path": name})


def write(content, name="a.txt"):
    return Use("write", {"file_path": name, "content": content})


def rules(**lists):
    return Permissions(RuleEntry(k, text, Origin.USER) for k in lists for text in lists[k])


def stored(folder):
    return Permissions.of(load(folder), ProjectFile(folder, trust_store()))


def statuses(rig):
    return [result.status for result in rig.results]


async def trail(rig):
    return [f"{entry.outcome} by {entry.decided_by}" for entry in await rig.agent.audit.entries(20)]


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


async def test_each_decision_is_logged_before_the_call_runs_and_explained(start):
    audit = AuditLog()

    async def count(context):
        return len(audit.recent(20))

    calls = Use("count"), bash("touch a"), write("x", "b"), bash("mkdir c"), bash("rmdir c")
    async with start(
        Reply(*calls, bash("ln -s a d"), bash("cp a e")),
        tools=[*BUILT_IN_TOOLS, tool("count", count)],
        mode=Mode.EDITS,
        user=User(True, False),
        audit=audit,
        permissions=rules(
            allow=["bash(touch *)"], notify=["bash(mkdir *)"], deny=["bash(rmdir *)"]
        ),
    ) as rig:
        await rig.ask()
    assert rig.results[0].text == "1"
    assert [event.permit for event in rig.of(CallStarted)][1:] == [
        Permit("rule bash(touch *)"),
        Permit("edits mode"),
        Permit("rule bash(mkdir *)", is_marked=True),
        Permit("you allowed it"),
    ]
    assert await trail(rig) == [
        *(f"allowed by {who}" for who in ("policy", "rule", "mode", "rule")),
        "blocked by rule",
        "allowed by user",
        "refused by user",
    ]


async def test_a_log_that_cannot_be_written_is_one_notice(start, tmp_path):
    audit = AuditLog(save(tmp_path / "a.txt", "x") / "audit.jsonl")
    async with start(Reply(read(), read()), DONE, audit=audit) as rig:
        await rig.ask()
    assert statuses(rig) == ["succeeded"] * 2
    [notice] = rig.of(Noticed)
    assert str(audit.path) in notice.text


async def test_a_deny_rule_holds_in_bypass_and_is_named(start, api, tmp_path):
    calls = Reply(bash("cd . && CI=1 touch a"), bash("mkdir b"))
    permissions = rules(deny=["bash(touch *)"])
    async with start(calls, DONE, mode=Mode.BYPASS, permissions=permissions) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert (statuses(rig), os.listdir(tmp_path)) == (["blocked", "succeeded"], ["b"])
    assert rig.results[0].error == "denied by rule bash(touch *)"
    assert "bash(touch *)" in last_blocks(api.requests[1])[0]["content"]


async def test_after_a_reason_the_rest_is_skipped_and_the_model_goes_on(start, api, tmp_path):
    save(tmp_path / "a.txt", "x")
    user = User(Answer(False, reason="use make"))
    async with start(Reply(bash("touch b"), bash("touch c"), read()), DONE, user=user) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert statuses(rig) == ["cancelled", "cancelled", "succeeded"]
    assert "use make" in last_blocks(api.requests[1])[0]["content"]


async def test_a_timeout_ends_the_turn_and_is_not_put_down_to_the_user(start):
    user = User(Answer(False, timed_out=True))
    options = {"user": user, "confirm_timeout_seconds": 5, "audit": AuditLog()}
    async with start(Reply(bash("touch b"), bash("touch c")), **options) as rig:
        assert (await rig.ask()).outcome is Outcome.REFUSED
    assert (user.requests[0].timeout_seconds, await trail(rig)) == (5, ["refused by timeout"])
    assert rig.results[0].error == "no answer in time"
    assert not any("user refused" in result.text for result in rig.results)


async def test_an_interrupted_question_is_logged_as_withdrawn(start):
    async with start(Reply(bash("touch b")), user=User(), audit=AuditLog()) as rig:
        rig.agent.submit("go")
        await rig.see(CallConfirming)
        await rig.interrupt()
    assert await trail(rig) == ["withdrawn by nobody"]


@pytest.mark.parametrize("saves", [True, False])
async def test_a_granted_rule_covers_what_it_says_and_no_more(start, tmp_path, saves):
    user = User(Answer(True, rules=("bash(touch *)",), saves_rules=saves), False)
    calls = Reply(bash("touch a"), bash("touch b"), bash("touch c && mkdir d"))
    async with start(calls, user=user, permissions=stored(tmp_path)) as rig:
        await rig.ask()
    assert (statuses(rig), len(user.requests)) == (["succeeded", "succeeded", "cancelled"], 2)
    entry = RuleEntry("allow", "bash(touch *)", "project" if saves else "conversation")
    assert rig.agent.permissions.entries() == [entry]
    assert stored(tmp_path).entries() == [entry] * saves


@pytest.mark.parametrize("saves", [True, False])
async def test_sessions_on_one_project_share_saved_rules_and_no_grants(start, tmp_path, saves):
    shared = stored(tmp_path)
    user = User(Answer(True, rules=("bash(touch *)",), saves_rules=saves))
    first = start(Reply(bash("touch a"), bash("touch b")), DONE, user=user, permissions=shared)
    second = start(Reply(bash("touch c")), DONE, permissions=shared)
    async with first, second:
        await first.ask()
        await second.ask()
    async with start(Reply(bash("touch d")), DONE, permissions=shared) as later:
        await later.ask()
    assert statuses(first) == ["succeeded"] * 2
    assert statuses(second) == statuses(later) == ["succeeded" if saves else "blocked"]
    assert len(second.agent.rules.entries()) == len(shared.entries()) == saves


async def test_a_rule_removed_in_one_session_stops_holding_in_another(start, tmp_path):
    user_file("permissions.allow = ['bash(touch *)']")
    shared = stored(tmp_path)
    first = start(permissions=shared)
    second = start(Reply(bash("touch a")), DONE, permissions=shared)
    async with first, second:
        await first.agent.rules.remove(*first.agent.rules.entries())
        await second.ask()
    assert statuses(second) == ["blocked"]


async def test_a_rule_that_cannot_be_saved_holds_for_now(start, tmp_path):
    permissions = stored(tmp_path)
    project_file(tmp_path, 'model = "open')
    user = User(Answer(True, rules=("bash(touch *)",), saves_rules=True))
    calls = Reply(bash("touch a"), bash("touch b"))
    async with start(calls, DONE, user=user, permissions=permissions) as rig:
        await rig.ask()
    assert statuses(rig) == ["succeeded"] * 2
    assert "not saved" in rig.of(Noticed)[0].text and "line 1" in rig.of(Noticed)[0].text
    assert rig.agent.permissions.entries()[0].origin is Origin.CONVERSATION


async def test_a_removed_rule_leaves_its_file_or_stays_in_force(start, tmp_path):
    path = user_file("permissions.allow = ['bash(touch *)', 'bash(mkdir *)']")
    calls = Reply(bash("touch a"), bash("mkdir b"))
    async with start(calls, DONE, permissions=stored(tmp_path)) as rig:
        touch, mkdir = rig.agent.permissions.entries()
        await rig.agent.permissions.remove(touch)
        assert stored(tmp_path).entries() == [mkdir]
        path.write_text("[")
        with pytest.raises(RulesNotSaved, match="line 1"):
            await rig.agent.permissions.remove(mkdir)
        await rig.ask()
    assert statuses(rig) == ["blocked", "succeeded"]


async def test_a_new_rule_settles_the_questions_behind_it(start, outside):
    paths = [str(save(outside / name, name)) for name in "abc"]
    user = User(Answer(True, rules=(f"read(/{outside}/**)",)))
    async with start(Reply(*map(read, paths)), DONE, user=user) as rig:
        await rig.ask()
    assert statuses(rig) == ["succeeded"] * 3
    assert [event.permit.why for event in rig.of(CallStarted)].count("you allowed it") == 1


@pytest.mark.parametrize(("mode", "error"), [(Mode.EDITS, ""), (Mode.PLAN, "denied by plan mode")])
async def test_a_new_mode_settles_a_waiting_question(start, tmp_path, mode, error):
    async with start(Reply(write("x")), DONE, user=User()) as rig:
        rig.agent.submit("go")
        await rig.see(CallConfirming)
        rig.agent.modes.set_mode(mode)
        await rig.idle()
    assert (rig.results[0].error, (tmp_path / "a.txt").exists()) == (error, not error)


async def test_a_question_that_a_new_mode_does_not_settle_stays_as_it_is(start, tmp_path):
    def answer(request):
        rig.agent.modes.set_mode(Mode.EDITS)
        return True

    async with start(Reply(bash("touch a")), DONE, user=User(answer)) as rig:
        await rig.ask()
    assert (statuses(rig), len(rig.of(CallConfirming))) == (["succeeded"], 1)


async def test_the_model_hears_once_of_plan_mode_with_its_next_message(start, api):
    async with start(DONE, DONE, DONE, mode=Mode.PLAN) as rig:
        await rig.ask("one")
        for mode in (Mode.ASK, Mode.PLAN, Mode.PLAN):
            rig.agent.modes.set_mode(mode)
        await rig.ask("two")
        for mode in (Mode.ASK, Mode.PLAN, Mode.EDITS):
            rig.agent.modes.set_mode(mode)
        await rig.ask("three")
    said = [[block["text"] for block in last_blocks(request)] for request in api.requests]
    assert said == [[PLAN_BEGINS, "one"], ["two"], [PLAN_ENDS, "three"]]
    assert (len(rig.of(ModeChanged)), rig.agent.info.mode) == (5, Mode.EDITS)


@pytest.mark.parametrize(
    ("command", "asked", "status"),
    [("echo hi", 1, "succeeded"), ("touch b", 2, "succeeded"), ("mkdir b", 1, "blocked")],
)
async def test_an_edited_command_is_judged_again(start, api, tmp_path, command, asked, status):
    user = User(Answer(False, edited=command), True)
    permissions = rules(deny=["bash(mkdir *)"])
    async with start(Reply(bash("touch a")), DONE, user=user, permissions=permissions) as rig:
        await rig.ask()
    assert [request.editable for request in user.requests] == ["touch a", command][:asked]
    assert (statuses(rig), (tmp_path / "a").exists()) == ([status], False)
    assert rig.of(CallRevised)[0].arguments == {"command": command}
    assert all(event.permit.is_revised for event in rig.of(CallStarted))
    assert f"theirs:\n{command}\n" in last_blocks(api.requests[1])[0]["content"]
    assert "edited" not in rig.results[0].shown


@pytest.mark.parametrize(
    ("answers", "text", "told"),
    [
        ([Answer(True, hunks=frozenset({1}))], LINES.replace("line 28", "last"), "-first\n+line 1"),
        ([Answer(False, edited=BOTH_ENDS + "mine\n"), True], BOTH_ENDS + "mine\n", "+mine"),
    ],
)
async def test_a_revised_change_is_written_told_and_must_be_read(
    start, api, tmp_path, answers, text, told
):
    file = save(tmp_path / "a.txt", LINES.replace("\n", "\r\n"))
    user = User(*answers)
    async with start(Reply(read(), write(BOTH_ENDS), write("over")), DONE, user=user) as rig:
        await rig.ask()
    assert file.read_bytes() == text.replace("\n", "\r\n").encode()
    assert told in last_blocks(api.requests[1])[1]["content"]
    assert rig.results[2].error == "changed since it was read"
    assert rig.of(CallStarted)[1].permit.is_revised
    if len(answers) > 1:
        first, second = (request.changes[0].hunks for request in user.requests[:2])
        assert second == rig.results[1].facts.changes[0].hunks != first


@pytest.mark.parametrize(("chosen", "text"), [({0, 1}, BOTH_ENDS), (set(), LINES)])
async def test_every_hunk_is_a_yes_and_none_is_a_no(start, tmp_path, chosen, text):
    file = save(tmp_path / "a.txt", LINES)
    user = User(Answer(True, hunks=frozenset(chosen)))
    async with start(Reply(read(), write(BOTH_ENDS)), DONE, user=user) as rig:
        assert (await rig.ask()).outcome is (Outcome.DONE if chosen else Outcome.REFUSED)
    assert file.read_text() == text
    assert "hunks" not in rig.results[1].text


@pytest.mark.parametrize("before", ["old", "", None])
async def test_a_file_that_changed_during_the_question_is_kept(start, tmp_path, before):
    if before is not None:
        save(tmp_path / "a.txt", before)
    user = User(lambda _: bool(save(tmp_path / "a.txt", "theirs")))
    async with start(Reply(read(), write("new")), DONE, user=user) as rig:
        await rig.ask()
    assert (rig.results[1].status, (tmp_path / "a.txt").read_text()) == ("failed", "theirs")


@pytest.mark.parametrize("mishap", ["changed", "moved", "unencodable"])
async def test_an_edit_that_cannot_be_written_is_kept_and_its_place_is_named(
    start, tmp_path, mishap
):
    def edit(_):
        if mishap == "changed":
            file.write_text("theirs")
        elif mishap == "moved":
            file.symlink_to(file.rename(tmp_path / "b.txt"))
        return Answer(False, edited="mine ✓\n")

    file = save(tmp_path / "a.txt", b"caf\xe9\n" if mishap == "unencodable" else "old\n")
    async with start(Reply(read(), write("new\n")), DONE, user=User(edit, True)) as rig:
        await rig.ask()
    [kept] = state_folder().glob("edits/*/a.txt")
    assert kept.read_text() == "mine ✓\n" and b"mine" not in file.read_bytes()
    assert str(kept) in rig.results[1].error and not kept.parent.stat().st_mode & 0o077


@pytest.mark.parametrize(
    "calls", [[write("x", "sub/a")], [bash("echo x > sub/a")], [bash("cd sub"), bash("./make")]]
)
async def test_a_folder_that_came_to_lead_elsewhere_is_left_alone(start, tmp_path, outside, calls):
    def swap(request):
        (tmp_path / "sub").rmdir()
        (tmp_path / "sub").symlink_to(outside)
        return True

    (tmp_path / "sub").mkdir()
    async with start(Reply(*calls), DONE, user=User(swap)) as rig:
        await rig.ask()
    assert (rig.results[-1].error, os.listdir(outside)) == ("a path changed while it waited", [])


async def test_searches_keep_out_of_secrets_and_denied_files_but_name_links(
    start, tmp_path, outside
):
    for folder in (tmp_path, outside):
        for name in (".env", "plain", "denied.txt"):
            save(folder / name, f"needle in {name}")
    (tmp_path / "link").symlink_to(outside)
    searches = [Use("grep", {"pattern": "needle", "path": p}) for p in (".", str(outside), ".env")]
    permissions = rules(deny=["read(denied.txt)", f"read(/{outside}/denied.txt)"])
    calls = Reply(*searches, Use("list_dir"), Use("glob", {"pattern": "*"}))
    async with start(calls, DONE, user=User(True, True), permissions=permissions) as rig:
        await rig.ask()
    assert all(result.status is Status.SUCCEEDED for result in rig.results)
    names = [
        [name for name in (".env", "plain", "denied.txt", "link") if name in result.shown]
        for result in rig.results
    ]
    assert names == [["plain"], ["plain"], [".env"], *[[".env", "plain", "link"]] * 2]


async def test_a_reason_given_in_mid_call_reaches_the_model(start, outside):
    async def widen(context):
        return await context.authorize(Effects(reads=(outside,)))

    user = User(Answer(False, reason="private"))
    async with start(Reply(Use("widen")), DONE, tools=[tool("widen", widen)], user=user) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert "private" in rig.of(ModelTold)[0].text
