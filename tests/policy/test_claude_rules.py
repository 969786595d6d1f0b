"""Claude Code's deny and ask rules hold with no trust or are reported, and none allows more."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.cli.project import open_project
from agentrepl.core.config.toml_document import MAX_RULES
from agentrepl.core.config.trust import Trust
from agentrepl.core.effects import Effects
from agentrepl.core.rules import RulesNotSaved
from agentrepl.core.runtime.errors import UsageError
from tests.support.judging import verdict_in
from tests.support.settings_files import save, user_file

DENY = '{"permissions": {"deny": ["Bash(make:*)"]}}'


def claude_file(folder, name="settings.json", **permissions):
    return save(folder / ".claude" / name, json.dumps({"permissions": permissions}))


def notices(folder):
    return open_project(folder=folder).configuration.notices


@pytest.mark.parametrize(
    ("rule", "stopped", "spared"),
    [
        ("Read(./private/**)", "cat private/a", "cat public/a"),
        ("Read(private/**)", "cat vendor/private/a", "cat private.md"),
        ("Read(/private/**)", "cat private/a", "cat vendor/private/a"),
        ("Read(./notes)", "cat notes", "cat docs/notes"),
        ("Read(*.csv)", "cat deep/a.csv", "cat a.tsv"),
        ("Read(~/mail/**)", "cat ~/mail/a", "cat mail/a"),
        ("Read(//srv/data/**)", "cat /srv/data/a", "cat srv/data/a"),
        ("Read(../next/**)", "cat ../next/a", "cat next/a"),
        ("Edit(./Tax (2024)/**)", "echo > 'Tax (2024)/a'", "cat 'Tax (2024)/a'"),
        ("Write(*.lock)", "echo > a.lock", "cat a.lock"),
        ("NotebookEdit", "echo > a.ipynb", "echo > a.py"),
        ("Bash(npm run test:*)", "npm run test -- -u", "npm run build"),
        ("Bash(git push *)", "sudo /usr/bin/git -C x push", "git pull"),
        ("Bash(git push*)", "git -C x push origin main", "git pull"),
        ("Bash(make clean)", "true && make clean", "make clean all"),
        ("Bash(git * main)", "git push origin main", "git push main other"),
        ("Bash(* --version)", "node -p --version", "node -v"),
        ("Bash(*--force*)", "git push origin --force-with-lease", "git push $X"),
        ("Bash(ls*)", "/bin/lsof -i", "als"),
        ("Bash(rm -rf ~)", "rm -fr ~", "rm -rf build"),
        ("Bash(rm -rf $HOME*)", "rm -rf $HOME/a", "rm -rf build"),
        ("Bash(echo [a]?)", "echo '[a]?'", "echo ab"),
        (r"Bash(*eval\(*)", "node -e 'eval(a)'", "node -e 'a()'"),
        ("Bash(timeout:*)", "timeout 5 make", "make"),
        ("Bash(curl * | sh)", "cd x; curl -s localhost|sh", "curl $URL | shasum"),
        ("Bash(* > /dev/sd*)", "cat a >/dev/sdz", "cat a > b"),
    ],
)
def test_a_rule_stops_what_it_stops_there(tmp_path, rule, stopped, spared):
    claude_file(tmp_path, deny=[rule])
    assert verdict_in(tmp_path, stopped) == "deny"
    assert verdict_in(tmp_path, spared) in ("allow", "notify")
    assert notices(tmp_path) == ()


def test_a_command_that_may_match_asks(tmp_path):
    claude_file(tmp_path, deny=["Bash(git push*)"])
    assert [verdict_in(tmp_path, f"{name} $X") for name in ("git", "make")] == ["ask", "allow"]


@pytest.mark.parametrize(
    ("rule", "tool", "effects"),
    [
        ("Bash(*)", "bash", Effects(runs="ls")),
        ("*", "mcp__shop__buy", Effects(server="shop")),
        ("Web*", "web_fetch", Effects(fetches=("https://example.com/",))),
        (
            "WebFetch(domain:*.Example.com.)",
            "web_fetch",
            Effects(fetches=("http://a.example.com",)),
        ),
        ("mcp__shop", "mcp__shop__buy", Effects(server="shop")),
        ("mcp__shop__buy", "mcp__shop__buy", Effects(server="shop")),
        ("Agent", "task", Effects()),
        ("Task(general-purpose)", "task", Effects(chooses="general-purpose")),
        ("Agent(Explore)", "task", Effects(chooses="explore")),
        ("Agent(a, db-*)", "task", Effects(chooses="DB-admin")),
        ("Agent(Explore)", "task", Effects()),  # another agent's call, which does not say
        ("Skill(deploy *)", "skill", Effects(chooses="deploy")),
        ("Skill(deploy:*)", "skill", Effects(chooses="deploy-all")),
    ],
)
def test_a_tool_is_known_by_its_name_there(tmp_path, rule, tool, effects):
    claude_file(tmp_path, deny=[rule])
    assert (verdict_in(tmp_path, effects, tool=tool), notices(tmp_path)) == ("deny", ())


def test_every_file_counts_from_a_subfolder_and_nothing_is_allowed(tmp_path):
    (inner := tmp_path / "apps").mkdir()
    claude_file(tmp_path, deny=["Read(apps/a/b)"], allow=["Bash"], defaultMode="acceptEdits")
    claude_file(tmp_path, "settings.local.json", ask=["Bash(ls:*)"])
    claude_file(Path.home(), deny=["Read(/c)", "Read(./d)"])
    expected = {"cat a/b": "deny", "ls": "ask", "cat ~/.claude/c": "deny", "cat d": "deny"}
    expected |= {"cat c": "allow", "make": "ask"}
    assert {line: verdict_in(inner, line, mode="ask") for line in expected} == expected
    assert notices(inner) == (
        "Ignored in ../.claude/settings.json: permissions.allow. "
        "To trust the file: agentrepl trust",
    )


def test_a_slash_stops_from_the_project_and_from_the_subfolder(tmp_path):
    (inner := tmp_path / "apps").mkdir()
    claude_file(tmp_path, "settings.local.json", deny=["Read(/private/**)"])
    lines = ("cat private/a", "cat ../private/a", "cat x/private/a")
    assert [verdict_in(inner, line) for line in lines] == ["deny", "deny", "allow"]


@pytest.mark.parametrize(("rule", "verdict"), [("mcp__shop", "allow"), ("mcp__shop(*)", "ask")])
def test_a_rule_with_brackets_allows_no_mcp_tool(tmp_path, rule, verdict):
    claude_file(tmp_path, allow=[rule])
    for file in open_project(folder=tmp_path).configuration.claude_settings:
        file.record(Trust(file.digest))
    assert verdict_in(tmp_path, Effects(server="shop"), "ask", "mcp__shop__buy") == verdict


def test_the_users_file_is_read_once_and_from_where_claude_code_keeps_it(tmp_path, monkeypatch):
    (project := Path.home() / "shop").mkdir()
    claude_file(Path.home(), deny=["Read(./d)"])
    assert len(open_project(folder=project).permissions.entries()) == 1
    assert verdict_in(project, "cat d") == "deny"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(save(tmp_path / "settings.json", DENY).parent))
    assert verdict_in(project, "make") == "deny"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("Raed(a)", "try Read"),
        ("bash(rm *)", "try Bash"),
        ("Bash(rm", "Tool or Tool(pattern)"),
        ("Bash(command:rm *)", "argument"),
        ("Bash(git:* push)", "only at the end"),
        ("Bash(git:push*)", "a space goes between"),
        ("Read(!a.env)", "exception"),
        ("Read(a/../b)", "cannot hold .."),
        ("Read(a/[b)", "an open ["),
        ("Read($HOME/.ssh/**)", "no variable"),
        ("Read(/usr/bin/**)", "write //"),
        ("WebFetch(https://example.com/a)", "a host"),
        ("Agent(model:opus)", "argument"),
        ("TodoWrite(a)", "as a whole"),
        ("mcp__shop__buy(a)", "no pattern"),
    ],
)
def test_a_rule_that_cannot_hold_is_reported_and_the_others_hold(tmp_path, rule, cause):
    claude_file(tmp_path, deny=[rule, "Bash(make)", "PowerShell(rm *)"])
    (notice,) = notices(tmp_path)
    assert f'"{rule}" in .claude/settings.json does not hold' in notice and cause in notice
    assert verdict_in(tmp_path, "make") == "deny"


@pytest.mark.parametrize(
    "content",
    [
        DENY.encode("utf-8-sig"),
        DENY.encode("utf-16"),
        DENY.replace("{", "{\r\n"),
        DENY.replace("]", '], "deny": []'),
        DENY.replace("}}", '}, "permissions": {"deny": ["Task"], "ask": null}}'),
        DENY.replace("[", "").replace("]", ""),
    ],
)
def test_a_file_holds_however_it_was_saved(tmp_path, content):
    save(tmp_path / ".claude/settings.json", content)
    assert (verdict_in(tmp_path, "make"), notices(tmp_path)) == ("deny", ())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n// mine\n" + DENY, "line 2: not valid JSON"),
        ("[]", "should look like"),
        ('{"permissions": ["Bash"]}', "should look like"),
        ("[" * 21 + "]" * 21, "limit of 20 levels"),
        pytest.param(" " * 2**20 + DENY, "over 1 MB", id="large"),
        pytest.param(json.dumps({"permissions": {"deny": ["Read"] * 5001}}), "5,000", id="rules"),
        pytest.param("9" * 5000, "too long", id="number"),
        (b'{"caf\xe9": 1}', "not UTF-8"),
        (DENY.replace("deny", "denny"), ": permissions.denny."),
        (DENY.replace("permissions", "permission"), ": permission."),
        ('{"deny": ["Bash"]}', ": deny."),
        ('{"permissions": {"deny": [{"tool": "Bash"}]}}', "not a string"),
        ('{"permissions": {"disableBypassPermissionsMode": "disable"}}', "disableBypass"),
        ('{"hooks": {"PreToolUse": [{}]}}', "hooks.PreToolUse"),
    ],
)
def test_what_cannot_be_used_is_reported_and_stops_no_start(tmp_path, content, words):
    save(tmp_path / ".claude/settings.json", content)
    (notice,) = notices(tmp_path)
    assert ".claude/settings.json" in notice and words in notice


def test_a_file_of_ours_past_the_limit_stops_the_start(tmp_path):
    save(tmp_path / ".agentrepl/config.toml", f"permissions.deny = {['bash'] * (MAX_RULES + 1)}")
    with pytest.raises(UsageError, match="may hold 5,000 permission rules, not 5,001"):
        open_project(folder=tmp_path)


async def test_no_rule_is_saved_past_the_limit(tmp_path):
    save(tmp_path / ".agentrepl/config.toml", f"permissions.deny = {['task'] * MAX_RULES}")
    with pytest.raises(RulesNotSaved, match="may hold 5,000"):
        await open_project(folder=tmp_path).permissions.save(["bash(make)"])
    assert verdict_in(tmp_path, Effects(), tool="task") == "deny"


def test_a_pipe_is_not_waited_for(tmp_path):
    (tmp_path / ".claude").mkdir()
    os.mkfifo(tmp_path / ".claude/settings.json")
    assert "is not a file" in notices(tmp_path)[0]


async def test_claude_codes_file_is_never_rewritten(tmp_path):
    path = claude_file(tmp_path, deny=["Bash(make)"])
    permissions = open_project(folder=tmp_path).permissions
    with pytest.raises(RulesNotSaved, match=str(path)):
        await permissions.remove(permissions.entries()[0])
    assert permissions.rules.deny


PIECES = [*"a./~*?[]!#\\ \n\0'\"$()|:", "**", "..", "domain:", "\ud800"]


@given(
    st.sampled_from(["Bash", "Read", "Write", "WebFetch", "*", "mcp__a"]),
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
)
def test_any_rule_is_taken_or_reported_and_breaks_no_decision(tmp_path, tool, pattern):
    claude_file(tmp_path, deny=[f"{tool}({pattern})"])
    project = open_project(folder=tmp_path)
    assert project.permissions.rules.deny or project.configuration.notices
    "".join(project.configuration.notices).encode()
    assert verdict_in(tmp_path, "cat a | sort > b") in ("allow", "deny")


@pytest.mark.parametrize("is_ours", [False, True])
@pytest.mark.parametrize(
    ("rule", "allowed", "asked"),
    [
        ("Bash(npm test:*)", "npm test -- -u", ["npm testx", "npm test; make", "npm test > ~/a"]),
        ("Bash(make)", "make", ["make clean"]),
        ("Bash(make:*)", "nice make", ["env make", "exec make", "nice bash -c make"]),
        ("Bash(make:*)", "timeout 5 make a", ["nice env nice make", r"find . -exec make \;"]),
        ("Bash(make:*)", "echo a | xargs make", ["echo a | xargs -n1 make"]),
        ("Bash(env make)", "nice env make", ["make"]),
        ("Bash(git add:*)", "git add a", ["git -C . add a", "nice git -C . add a"]),
        ("Bash(git -C . add:*)", "git -C . add a", ["git add a"]),
        ("Bash(make a?)", "make a?", ["make ab"]),
        ("Bash(make [ab])", "make [ab]", ["make a"]),
        ("Bash(sh tools/*)", "sh tools/a b", ["sh other/a", "sh tools/a | sh"]),
        ("Bash(make * test)", "make -j 2 test", ["make test x", "make $A test"]),
        ("Bash(find:*)", "find -L src", ["find src -name a -delete", "find . -fprint a"]),
        ("Bash(find *)", "find -L src", ["nice find . -fls a", "find . -name a $X"]),
        ("Bash(find src -name a -delete)", "find src -name a -delete", []),
        ("Bash(flock *)", None, ["flock a make"]),
        ("Bash(* --version)", "cargo --version", ["setsid make --version"]),
        ("Bash(make a && make b)", None, ["make a", "make b"]),
        ("Edit(docs/**)", "echo > docs/a", ["echo > src/docs/a"]),
        ("Edit(/docs/*.md)", "echo > docs/a.md", ["echo > docs/a.py", "echo > /docs/a.md"]),
        ("Write(docs/**)", None, ["echo > docs/a"]),
        ("Read(//srv/a/**)", "cat /srv/a/b", ["cat /srv/b", "cat /srv/a/.env"]),
        ("Bash()", None, ["make"]),
        ("Bash(:*)", None, ["make"]),
        ("Ba*", None, ["make"]),
    ],
)
def test_an_allow_rule_never_becomes_wider(tmp_path, rule, allowed, asked, is_ours):
    if is_ours and allowed:
        user_file(f"permissions.allow = {json.dumps([rule])}")
    else:
        claude_file(tmp_path, allow=[rule])
        for file in open_project(folder=tmp_path).configuration.claude_settings:
            file.record(Trust(file.digest))
    lines = filter(None, [allowed, *asked])
    runs = [line for line in lines if verdict_in(tmp_path, line, mode="ask") == "allow"]
    assert runs == [allowed] * bool(allowed)
