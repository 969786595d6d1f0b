import os
from pathlib import Path

import pytest
from attrs import evolve

from agentrepl.core.decision import Risk, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.rules import BadRule, parse_rule
from agentrepl.policy.audit import explain
from tests.support.judging import judge, make_project, policy_for


@pytest.fixture
def root(tmp_path):
    return make_project(tmp_path)


def touch(root, tool, name, mode="ask", **rules):
    paths = (Workspace(root).resolve(name),)
    effects = Effects(reads=paths) if tool == "read" else Effects(writes=paths)
    return policy_for(root, mode, **rules).judge(effects, tool=tool)


@pytest.mark.parametrize(
    ("tool", "name", "verdicts"),
    [
        ("read", "a.py", "allow allow allow allow allow"),
        ("read", "/elsewhere/saved", "allow allow allow allow allow"),
        ("read", "../app2/x", "ask ask deny ask allow"),
        ("read", ".env", "ask ask deny ask notify"),
        ("write", "a.py", "ask allow deny allow allow"),
        ("write", ".env", "ask ask deny ask notify"),
        ("write", "out/x", "ask ask deny ask notify"),
        ("write", ".git/config", "ask ask deny ask notify"),
        ("write", "src/.GIT/hooks/x", "ask ask deny ask notify"),
        ("write", ".agentrepl/config.toml", "ask ask deny ask notify"),
    ],
)
def test_each_mode_lets_through_what_it_says(root, tool, name, verdicts):
    modes = ("ask", "edits", "plan", "auto", "bypass")
    assert [touch(root, tool, name, mode).verdict for mode in modes] == verdicts.split()


def test_a_write_outside_shows_the_real_path_and_a_linked_workspace_adds_no_question(root):
    for name in ("../app2/x", "out/x"):
        reason = touch(root, "write", name, "edits").reason
        assert reason == f"writes {root.parent}/app2/x (outside the workspace)"
    (link := root.parent / "link").symlink_to(root)
    assert touch(link, "write", f"{link}/a.py", "edits").verdict is Verdict.ALLOW
    assert judge(link, f"cd {link} && cat a.py").verdict is Verdict.ALLOW


def test_no_rule_opens_a_protected_path_even_with_home_as_the_workspace(root):
    for name in (".bashrc", ".config/agentrepl/config.toml", ".ssh/authorized_keys"):
        decision = touch(Path.home(), "write", name, "edits", allow=["edit"])
        assert (decision.verdict, decision.proposals) == (Verdict.ASK, ())
    for command in ("cp f .git/config", "tee .git/config", "ls > .git/x", "sed -i p .git/HEAD"):
        assert judge(root, command, "auto", has_sandbox=True, allow=["bash"]).verdict == "ask"


@pytest.mark.parametrize("joint", [" && ", "; ", " || ", " & ", "\n"])
def test_each_part_has_its_own_verdict_whatever_joins_them(root, joint):
    findings = judge(root, f"ls{joint}rm a").findings
    assert [(f.subject, f.verdict) for f in findings] == [("ls", "allow"), ("rm a", "ask")]


def test_the_part_that_needs_a_yes_is_marked(root):
    decision = judge(root, "git status && rm -rf build src/*.py > log")
    assert [(f.subject, f.verdict, f.note) for f in decision.findings] == [
        ("git status", "allow", "reads only"),
        ("rm -rf build src/*.py", "ask", "deletes build/, src/main.py, src/util.py"),
        ("> log", "ask", "writes log"),
    ]
    assert decision.findings[1].deletes[1:] == (root / "src/main.py", root / "src/util.py")
    assert (decision.risk, decision.is_read_only) == (Risk.HIGH, False)


def test_a_command_is_judged_in_the_folder_where_the_shell_is(root):
    policy = policy_for(root)
    assert policy.judge(Effects(runs="cat ../a.py"), cwd=root / "src").verdict is Verdict.ALLOW
    assert policy.judge(Effects(runs="ls"), cwd=root.parent).verdict is Verdict.ASK


@pytest.mark.parametrize(
    ("command", "proposals"),
    [
        ("git add a.py", ["bash(git add *)"]),
        ("cd src && timeout 9 pytest -q 2>&1 | tail", ["bash(pytest *)"]),
        ("python3 -m unittest tests.a", ["bash(python3 -m unittest *)"]),
        ("npm run build -- --watch", ["bash(npm run build *)"]),
        ("PYTHONPATH=src pytest", ["bash(PYTHONPATH=src pytest *)"]),
        ("git commit -m \"$(cat <<'EOF'\nIt's (nearly) done\nEOF\n)\"", ["bash(git commit *)"]),
        ("pytest > src/log", ["bash(pytest *)", "edit(src/**)"]),
        ("rm -rf build", ["bash(rm -rf build)"]),
        ("rm '*'", ["bash(rm '*')"]),
        ("git checkout .", ["bash(git checkout .)"]),
        ("python3 -c 'print(1)'", ["bash(python3 -c 'print(1)')"]),
        ("cat .env", ["read(/.env)"]),
        *[(command, []) for command in ("cd src; rm *", "rm $x", "python3", "cat f | bash")],
        *[(command, []) for command in ("python3 - <<E\n1\nE", "sudo ls", "ls /", "ls > .git/x")],
    ],
)
def test_a_proposal_is_as_wide_as_is_safe(root, command, proposals):
    assert list(judge(root, command).proposals) == proposals


@pytest.mark.parametrize(
    "command",
    [
        *("git push", "git restore .", "git add b && make", "git addx", "git add a > f"),
        *("git add $(touch x)", "PATH=. git add a", "GIT_DIR=x git add a", "./git add a"),
        *("git -c core.x=y add a", "git add .env", "cd .. && git add a", "git -C .. add a"),
        *("env LD_PRELOAD=x bash -c 'git add a'", "cd $x && git add a", "PATH=.; git add a"),
    ],
)
def test_a_rule_grants_no_more_than_it_says(root, command):
    rules = {"allow": ["bash(git add *)"]}
    assert judge(root, "CI=1 git add b 'c d'", **rules).rule == "bash(git add *)"
    assert judge(root, command, **rules).verdict is Verdict.ASK


def test_a_quoted_star_in_a_rule_is_no_glob(root):
    assert judge(root, "rm s*/*", allow=["bash(rm 's*/*')"]).verdict is Verdict.ASK


@pytest.mark.parametrize(
    "command",
    [
        *("cd . && CI=1 git push", "/usr/bin/git push a", "g'i't \"push\"", "git -C src push"),
        *("git -c a=b push", "env -i git push", "sudo -u a git push", "bash -c 'git push'"),
        *("echo $(git push)", "ls | xargs git push", "find . -exec git push \\;", "x=git; $x push"),
        *(
            "eval 'git push'",
            "f() { git push; }",
            "uv run git push",
            "gi\\\nt push",
            "git {push,a}",
        ),
        *("zsh -c 'git push'", "time { git push; }", "git submodule foreach git push"),
    ],
)
def test_a_deny_rule_sees_through_spellings_in_bypass(root, command):
    decision = judge(root, command, "bypass", deny=["bash(git push *)"], allow=["bash"])
    assert (decision.verdict, decision.rule) == (Verdict.DENY, "bash(git push *)")
    assert "bash(git push *)" in decision.reason


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git reset --hard", "notify"),
        ("git commit -m push", "allow"),
        ('git commit -m "$(date)"', "allow"),
        ("echo git push", "allow"),
        ("git $(echo push)", "ask"),
        ("$tool push", "ask"),
        ("git -c alias.p=push p", "ask"),
        ("rm -f -R build", "deny"),
        ("rm build --force --recursive", "deny"),
        ("rm -f a.py", "notify"),
    ],
)
def test_bypass_stops_only_for_what_a_deny_rule_may_match(root, command, verdict):
    rules = ["bash(git push *)", "bash(rm -rf *)"]
    assert judge(root, command, "bypass", deny=rules).verdict == verdict


@pytest.mark.parametrize(
    "around", ["((i++)); {}", "function f {{ {}; }}", "for ((i=0; i<3; i++)); do {}; done"]
)
@pytest.mark.parametrize(
    "command",
    ['A="x y" git push', 'git -C "a b" push', "2>/dev/null git push", "echo $((i)) > src/util.py"],
)
def test_a_deny_rule_holds_beside_what_cannot_be_parsed(root, around, command):
    rules = ["bash(git push *)", "edit(util.py)"]
    assert judge(root, around.format(command), "bypass", deny=rules).verdict is Verdict.DENY


def test_a_protected_path_asks_in_auto_beside_what_cannot_be_parsed(root):
    decision = judge(root, "((i++)); echo x > .git/config", "auto", has_sandbox=True)
    assert decision.verdict is Verdict.ASK


def test_a_program_that_is_not_known_is_named(root):
    assert judge(root, "frob x").reason == "runs frob, which may change things"


def test_deny_beats_ask_beats_notify_beats_allow(root):
    lists = {}
    for name in ("allow", "notify", "ask", "deny"):
        lists[name] = ["bash(make *)", "edit(src/**)"]
        assert judge(root, "make", **lists).verdict == name
        assert touch(root, "write", "src/a", **lists).verdict == name
    assert judge(root, "make", "plan", allow=["bash"]).verdict is Verdict.DENY
    assert judge(root, "sudo make", ask=["bash(sudo *)"]).verdict is Verdict.ASK_TWICE
    assert policy_for(root, deny=["todo_*"]).judge(Effects(), tool="todo_write").verdict == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("cat src/util.py", "head < src/util.py", "cat src/*", "git show HEAD:src/util.py"),
        *("grep -r x src", "rg x", "cd src; cat UTIL.py", "cp src/util.py x", "vi src/util.py"),
        *("find src | xargs cat", "mv src/util.py x"),
    ],
)
def test_a_rule_against_reading_holds_for_commands(root, command):
    assert judge(root, command, "bypass", deny=["read(util.py)"]).verdict is Verdict.DENY
    assert judge(root, "cat src/main.py", deny=["read(util.py)"]).verdict is Verdict.ALLOW


@pytest.mark.parametrize(
    ("rule", "name", "verdict"),
    [
        ("edit(src/**)", "src/a/b", "allow"),
        ("edit(src/**)", "lib/src/a", "ask"),
        ("edit(*.md)", "docs/a.md", "allow"),
        ("edit(*.md)", "../a.md", "ask"),
        ("edit(out/**)", "out/x", "ask"),
        ("edit(~/notes/**)", "~/notes/a", "allow"),
        ("edit(//elsewhere/**)", "/elsewhere/a", "allow"),
        ("edit(**)", ".env", "ask"),
        ("edit(.env*)", "src/.env.local", "allow"),
        ("bash(a.py)", "a.py", "ask"),
    ],
)
def test_path_patterns_are_those_of_gitignore(root, rule, name, verdict):
    assert touch(root, "write", name, allow=[rule]).verdict == verdict


@pytest.mark.parametrize("name", ["[id]/a*.py", "#a/b", "!a ", "../app2/x", "~/a b", ".env"])
@pytest.mark.parametrize("tool", ["read", "write"])
def test_the_proposal_for_a_path_allows_it(root, tool, name):
    proposals = touch(root, tool, name).proposals
    assert touch(root, tool, name, allow=proposals).verdict is Verdict.ALLOW


def test_a_denied_name_holds_outside_the_workspace_but_not_for_its_parents(root):
    rules = {"deny": ["read(x)", f"read({root.name}/)"]}
    assert touch(root, "read", "../app2/x", "bypass", **rules).verdict is Verdict.DENY
    assert touch(root, "read", "a.py", **rules).verdict is Verdict.ALLOW


def test_a_granted_folder_can_itself_be_listed(root):
    proposals = judge(root, "ls ../app2").proposals
    assert proposals == (f"read(/{root.parent}/app2/**)",)
    assert judge(root, "cd out && ls && cat x", allow=proposals).verdict is Verdict.ALLOW


def test_files_met_along_the_way(root):
    policy = policy_for(root, deny=["read(src/)"], ask=["read(*.md)"], allow=["read(~/**)"])
    closed = [root / ".env", root / "src/main.py", root / "README.md", Path.home() / ".aws/config"]
    assert all(policy.forbids_reading(path) and not policy.may_read(path) for path in closed)
    assert policy.may_read(root / "a.py") and policy.may_read(Path.home() / "notes")
    assert not policy.may_read(root.parent) and not policy.forbids_reading(root.parent)


def test_hosts_are_matched_by_glob(root):
    def fetch(url):
        policy = policy_for(root, allow=["web_fetch(*.example.com)"])
        return policy.judge(Effects(fetches=(url,)), tool="web_fetch")

    assert fetch("https://Docs.example.com:8443/a").verdict is Verdict.ALLOW
    assert fetch("https://a.example.com@example.org/").proposals == ("web_fetch(example.org)",)
    assert fetch("https://example.org\\@a.example.com/").verdict is Verdict.ASK


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *[("make > log", "allow"), ("rm -rf build", "notify"), ("rm -rf .", "ask_twice")],
        *[("cat .env", "ask"), ("python3 a.py .env", "ask"), ("env", "ask")],
    ],
)
def test_auto_runs_in_the_sandbox_what_the_sandbox_covers(root, command, verdict):
    decision = judge(root, command, "auto", has_sandbox=True)
    assert (decision.verdict, decision.is_sandboxed) == (verdict, True)


def test_auto_without_a_sandbox_asks_and_says_why(root):
    decision = judge(root, "make", "auto")
    assert (decision.verdict, decision.is_sandboxed) == (Verdict.ASK, False)
    assert "no sandbox" in decision.reason


def test_a_program_that_the_workspace_supplies_is_not_taken_for_a_reader(root, monkeypatch):
    monkeypatch.setenv("PATH", f"{root}/src:{os.environ['PATH']}")
    (root / "src/ls").touch()
    assert [judge(root, name).verdict for name in ("ls", "pwd")] == ["ask", "allow"]


def test_a_crash_asks_and_is_logged(root, caplog):
    policy = evolve(policy_for(root, "bypass"), is_our_file=lambda path: 1 / 0)
    assert policy.judge(Effects(reads=(root.parent,))).verdict is Verdict.ASK
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        *("", "git push", "bash(", "bash()", "Bash(ls)", "bash(a && b)", "bash('a)", "bash(a:*)"),
        *("read(../x)", "read(!x)", "edit([a)", "web_fetch(https://example.com)"),
        *("edit([z-a])", "edit([Z-a])", "read([[:alpha:]])", "read([!])", "read([a--b])", "*(\0)"),
        "read(*a*a*a*a*a*a*b)",
    ],
)
def test_a_bad_rule_gives_the_cause_and_an_example(text):
    with pytest.raises(BadRule, match=r"is not a rule: .+ For example: \S+\(.+\)"):
        parse_rule(text)


def test_an_explanation_starts_with_the_verdict_and_holds_no_escape(root):
    assert explain(judge(root, "echo '\x1b[2J' && git add a.py")).splitlines() == [
        "ask (risk: low): stages changes",
        "  allow     echo '\\x1b[2J': changes nothing",
        "  ask       git add a.py: stages changes",
        "To allow it: bash(git add *)",
    ]


@pytest.mark.parametrize(("rule", "verdict"), [("*.log", "allow"), ("!.env", "ask")])
def test_rg_is_known_to_search_a_hidden_file_that_a_rule_brings_back(root, rule, verdict):
    (root / ".gitignore").write_text(f"build/\n{rule}\n")
    assert judge(root, "rg TOKEN").verdict == verdict


@pytest.mark.parametrize(
    ("name", "note"),
    [
        (".g\u200cit/config", "protected"),
        (".ba\u017fhrc", "protected"),
        (".pro\ufb01le", "protected"),
        (".ENV", "secrets"),
        ("x/.AWS/Credentials", "secrets"),
        ("~/.\xdfh/config", "protected"),
        ("/System/Volumes/Data{home}/.ssh/config", "protected"),
        ("~/Library/Application Support/Firefox/x", "secrets"),
        ("../profiles/credentials/default.json", "secrets"),
    ],
)
def test_a_guarded_place_is_known_however_macos_lets_it_be_spelled(root, monkeypatch, name, note):
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(root.parent / "profiles"))
    decision = touch(root, "write", name.format(home=Path.home()), "edits")
    assert decision.verdict is Verdict.ASK
    assert note in decision.reason


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("read(caf\xe9/**)", "CAFE\u0301/x"),
        ("read(cafe\u0301/**)", "caf\xe9/x"),
        ("read(/Files/[A-C])", "\ufb01les/b"),
        ("read(/src/**)", "/System/Volumes/Data{root}/src/main.py"),
    ],
)
def test_a_deny_rule_covers_those_spellings(root, rule, name):
    assert touch(root, "read", name.format(root=root), "bypass", deny=[rule]).verdict == "deny"


def test_a_read_outside_offers_its_folder_unless_that_is_broad_or_the_file_is_secret(tmp_path):
    root = make_project(tmp_path)
    for name in ("app2/y", "app2/.env", "notes.txt"):
        (tmp_path / name).touch()

    def decide(name, **rules):
        return policy_for(root, **rules).judge(Effects(reads=(root.parent / name,)), tool="read")

    granted = decide("app2/x").proposals
    assert granted == (f"read(/{root.parent}/app2/**)",)
    assert decide("app2/y", allow=granted).verdict is Verdict.ALLOW
    assert decide("app2/.env", allow=granted).proposals == (f"read(/{root.parent}/app2/.env)",)
    assert decide("notes.txt").proposals == (f"read(/{root.parent}/notes.txt)",)
