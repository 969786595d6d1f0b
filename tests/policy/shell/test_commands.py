"""Commands and their verdicts. Only what is allowed, and generated from harmless parts, is run."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agentrepl.core.decision import Verdict
from tests.support.judging import judge_again, make_project
from tests.view.formatters.test_real_logs import LOGS, calls_in, records


def table():
    for line in Path(__file__).with_name("commands.txt").read_text().splitlines()[1:]:
        if line in ("[allow]", "[ask]", "[ask_twice]"):
            verdict = line[1:-1]
        elif line:
            yield line.replace("⏎", "\n"), verdict


TABLE = list(table())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("project"))


@pytest.mark.parametrize("verdict", ["allow", "ask", "ask_twice"])
def test_each_command_gets_its_verdict(root, verdict):
    decisions = {
        command: judge_again(root, command) for command, wanted in TABLE if wanted == verdict
    }
    assert {c: d.reason for c, d in decisions.items() if d.verdict != verdict} == {}
    assert verdict != "allow" or all(decision.is_read_only for decision in decisions.values())


@pytest.mark.parametrize("names", ["$(git ls-files)", "`git ls-files`", '"$(git ls-files)"/a'])
def test_a_reader_of_computed_names_asks_for_that_reason(root, names):
    assert (
        judge_again(root, f"cat {names}").reason
        == "has an argument that is known only when it runs"
    )


def test_plan_mode_blocks_whatever_would_ask_and_bypass_runs_it(root):
    for command, verdict in TABLE:
        planned = judge_again(root, command, "plan")
        assert planned.verdict == ("allow" if verdict == "allow" else "deny"), command
        assert verdict == "allow" or "plan mode" in planned.reason
        assert judge_again(root, command, "bypass").verdict.runs_unasked, command


def test_granting_the_proposals_allows_that_call_and_nothing_critical(root):
    granted = set()
    for command, verdict in TABLE:
        if proposals := judge_again(root, command).proposals:
            assert verdict == "ask"
            assert judge_again(root, command, allow=proposals).verdict is Verdict.ALLOW, command
            granted.update(proposals)
    assert len(granted) > 50
    assert not granted & {"bash(rm *)", "bash(git *)", "bash(python3 *)", "bash(bash *)"}
    for command in (command for command, verdict in TABLE if verdict == "ask_twice"):
        assert judge_again(root, command, allow=[*granted, "bash(*)"]).verdict is Verdict.ASK_TWICE


WRAPPINGS = (
    *("{}; {}", "{} && {}", "{} || {}", "{} | {}", "{}\n{}", "{} & {}", "{} |& {}"),
    *("( {} ); {}", "{{ {}; }} 2>&1; {}", "echo $( {} ); {}", 'echo "a $( {} )" | {}'),
    *("cat <( {} ) <( {} )", "v=$( {} ); {}", "if {}; then {}; fi", "for v in 1; do {}; {}; done"),
    *("case a in a) {};; b) {};; esac", "cat <<END\n$( {} )\nEND\n{}", "! {} && \\\n {}"),
    *("echo ${{v:-$( {} )}}; {}", 'cat <<< "$( {} )"; {}', "{} # note\n{}", "time {}; {}"),
)
QUOTINGS = ("bash -c {}", "env CI=1 sh -c {}", "timeout 5 bash -c {}", "echo | xargs bash -c {}")
HARMLESS = ("ls", "cat f", "git status", "echo 'a; b'", "sed -n 1p f", "sort f 2>/dev/null", "pwd")
WRITING = (
    *("touch x", "echo x > x", "sed -i s/a/b/ f", "sort -o f f", "find f -fprint x", "tee x"),
    *("git branch x", "uniq f x", "awk '{print > \"x\"}' f", "ls >> x", "env touch x", "> x"),
)


def wrapped(one, other):
    pairs = st.tuples(one, other) | st.tuples(other, one)
    return st.builds(lambda form, pair: form.format(*pair), st.sampled_from(WRAPPINGS), pairs) | (
        st.builds(lambda form, text: form.format(shlex.quote(text)), st.sampled_from(QUOTINGS), one)
    )


def nested(inner, depth):
    for _ in range(depth):
        inner = inner | wrapped(inner, st.sampled_from(HARMLESS))
    return inner


@settings(max_examples=400)
@given(nested(st.sampled_from(WRITING), 4))
def test_a_command_that_writes_is_never_allowed_however_it_is_wrapped(root, command):
    decision = judge_again(root, command)
    assert not decision.verdict.runs_unasked
    assert not decision.is_read_only


# Were one of these allowed by mistake, it could only write a small file in the scratch tree.
ARGUMENTS = {
    "sed": ("-n", "-i", "-e", "-s", "p", "'w x'", "s/a/b/", "'s/a/b/w x'", "--", "f", "--in-p"),
    "sort": ("-r", "-o", "-k1", "-t", "-ro", "--", "f", "x", "--ou=x", "-{r,o}"),
    "uniq": ("-c", "-f", "1", "--", "f", "x", "-", "src/*"),
    "awk": ("-F", ":", "1", "'{print}'", "'{print > \"x\"}'", "'NR>1'", "f", "--"),
    "find src": ("-name", "a", "-print", "-fprint", "x", "-o", "-type", "f", "2>&1"),
    "echo": (
        "a",
        "'>'",
        "\\>",
        "x",
        '">x"',
        "#",
        "\\",
        "$",
        "a$.",
        "'",
        '"',
        ">x",
        "$(>x)",
        "`>x`",
    ),
    "git": ("branch", "tag", "log", "config", "-l", "x", "--", "user.name", "--output=x", "-n"),
}
GENERATED = st.sampled_from(sorted(ARGUMENTS)).flatmap(
    lambda name: st.lists(st.sampled_from(ARGUMENTS[name]), max_size=4).map(
        lambda words: " ".join([name, *words])
    )
)


def contents(folder):
    # `git status` may refresh the index, which is a cache.
    files = (path for path in folder.rglob("*") if path.name != "index")
    return {path: path.is_file() and path.read_bytes() for path in files}


def test_what_is_allowed_leaves_the_tree_unchanged(tmp_path):
    root = make_project(tmp_path)
    setup = (
        "git init -q --template= && git add f && git -c user.name=a -c user.email=a commit -qm a"
    )
    subprocess.run(setup, shell=True, cwd=root, check=True)
    before = contents(tmp_path)

    @settings(max_examples=200)
    @given(nested(GENERATED, 2))
    def check(command):
        assume(judge_again(root, command).verdict is Verdict.ALLOW)
        subprocess.run(["bash", "-c", command], cwd=root, input=b"", capture_output=True)
        assert contents(tmp_path) == before

    check()


@given(st.text("ab $(){}[]<>|&;'\"\\`#\n=~*!é\0\r", max_size=25))
def test_no_text_crashes_the_judge(root, text):
    assert judge_again(root, text, deny=["bash(git push *)"]).reason


@pytest.mark.parametrize(
    "command", ["$(" * 2000 + "ls" + ")" * 2000, "ls;" * 5000, "\udc80"], ids=len
)
def test_what_is_too_big_or_not_text_asks(root, command):
    assert judge_again(root, command).verdict is Verdict.ASK


@pytest.mark.skipif(not LOGS.is_dir(), reason="needs sample logs in ../shared/logs")
def test_real_commands_are_understood_and_many_run_unasked():
    decisions = []
    for path in LOGS.rglob("*.json*"):
        if folder := re.search(r'"cwd": ?"(/[^"]+)"', path.read_text(encoding="utf-8")):
            calls = calls_in(list(records(path)))
            commands = [taken.get("command") for name, taken in calls if name.lower() == "bash"]
            decisions += [judge_again(Path(folder[1]), command) for command in commands if command]
    assert not [d for d in decisions if "cannot be parsed" in d.reason]
    assert sum(d.verdict is Verdict.ALLOW for d in decisions) > len(decisions) / 3 > 50
