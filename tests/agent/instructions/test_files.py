import hashlib
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.agent.instructions.agents_md import folders_with_instructions, read_instruction_files
from agentrepl.agent.instructions.commands import PromptTemplate, find_templates
from agentrepl.agent.instructions.rules import find_rules
from agentrepl.agent.instructions.sources import SourceReader
from agentrepl.agent.instructions.subagents import find_subagents
from agentrepl.core.config.command_trust import find_command_grants
from agentrepl.core.config.front_matter import split_front_matter
from agentrepl.core.config.markdown_files import MAX_CHARACTERS
from agentrepl.core.fs.folders import state_folder
from tests.support.files import write
from tests.support.released import V1


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def sources(tmp_path, warnings):
    root = tmp_path.resolve() / "repo"
    root.mkdir()
    return SourceReader(root, root, lambda path: path.name == "denied.md", warnings.append)


def guides(sources):
    return {sources.shown(path): text for path, text in read_instruction_files(sources).items()}


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_any_usual_encoding_and_line_ending_is_read(sources, codec):
    (sources.workspace / "AGENTS.md").write_bytes("café\r\ntwo\r\n".encode(codec))
    assert guides(sources) == {"AGENTS.md": "café\ntwo"}


def test_the_paths_of_all_rules_together_have_a_limit(sources, warnings):
    text = f"---\npaths: {'{a,b}' * 9}\n---\nBe kind."
    write(sources.workspace, {f".claude/rules/{n:02}.md": text for n in range(20)})
    assert len(find_rules(sources)) == 19
    assert warnings == [
        ".claude/rules/19.md was left out: the rules have over 10,000 `paths` in all."
    ]


def test_imports_are_followed_once_and_not_from_code(sources, warnings):
    text = "See @docs/a.md. Ask @someone, not `x @b.md ` or\n```\n@b.md\n```"
    files = {"CLAUDE.md": text, "docs/a.md": "@../CLAUDE.md @c.md", "docs/c.md": "C", "b.md": "B"}
    write(sources.workspace, files)
    assert (list(guides(sources)), warnings) == (["CLAUDE.md", "docs/a.md", "docs/c.md"], [])


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("../outside.md", "outside the repository"),
        (".env", "may hold secrets"),
        (".git/config", "may hold secrets"),
        ("denied.md", "a rule guards it"),
    ],
)
def test_a_secret_or_outside_file_is_not_sent(sources, warnings, is_link, name, why):
    write(sources.workspace, {name: "PRIVATE"})
    if is_link:
        (sources.workspace / "AGENTS.md").symlink_to(name)
    else:
        write(sources.workspace, {"AGENTS.md": f"@{name}"})
    assert "PRIVATE" not in str(guides(sources))
    assert why in warnings[0]


def test_size_is_bounded_for_one_file_and_for_all(sources, warnings):
    write(sources.workspace, {"AGENTS.md": "@a @b @c"} | dict.fromkeys("abc", "é" * 200_000))
    found = guides(sources)
    assert (list(found), found["a"].count("é")) == (["AGENTS.md", "a", "b"], MAX_CHARACTERS)
    assert warnings[0].startswith("a is long")
    assert warnings[-1].startswith("c was left out")


def test_a_pipe_is_not_waited_for(sources, warnings):
    os.mkfifo(sources.workspace / "AGENTS.md")
    assert (guides(sources), warnings) == ({}, ["AGENTS.md was left out: not a regular file."])


def test_a_dependency_gives_no_instructions(tmp_path):
    write(tmp_path, {"node_modules/x/AGENTS.md": "A", "src/CLAUDE.md": "B"})
    paths = [tmp_path / "node_modules/x/a.js", tmp_path / "src/deep/a.js"]
    assert folders_with_instructions(tmp_path, paths) == {tmp_path / "src"}


def test_front_matter_takes_what_people_write():
    text = "---\na: [x] [y]\nb: >-\n  Use: this\n  too\n# note\nc: 'it''s'\nd:\n- e\n---\nBody"
    values = {"a": "[x] [y]", "b": "Use: this too", "c": "it's", "d": "- e"}
    front, body = split_front_matter(text)
    assert ({key: front.text(key) for key in front.lines}, body) == (values, "Body")


@pytest.mark.parametrize(
    "value",
    [
        "Read, Bash(git add:*, x), a{b,c}",
        "Read Bash(git add:*, x) a{b,c}  # three",
        '"Read, Bash(git add:*, x), a{b,c}"',
        "\n  - Read\n  # a note\n  - 'Bash(git add:*, x)'\n- a{b,c}",
        '[\n"Read",\n  "Bash(git add:*, x)", a{b,c},\n]',
        '\n  [\n    "Read",\n    "Bash(git add:*, x)",\n    "a{b,c}"\n  ]',
        ">-\n  Read,\n  Bash(git add:*, x), a{b,c}",
    ],
)
def test_a_list_is_read_in_each_of_its_spellings(value):
    front, _ = split_front_matter(f"---\ntools: {value}\nmodel: x\n---")
    assert (front.items("tools"), front.text("model")) == (
        ["Read", "Bash(git add:*, x)", "a{b,c}"],
        "x",
    )


@pytest.mark.parametrize(
    ("body", "arguments", "sent"),
    [
        ("$2, $1, $3.", 'a "b c"', "b c, a, ."),
        ("$ARGUMENTS for $1.50", "it's $2", "it's $2 for $1.50"),
        ("Go.", "now", "Go.\n\nArguments: now"),
        ("awk '{print $2}' $ARGUMENTS", "", "awk '{print $2}' "),
        (r"\$1 is $1, \$HOME", "a", r"$1 is a, \$HOME"),
        ("Move $0 from $1 to $2, $3", "a b c", "Move a from b to c, $3"),
        ("$ARGUMENTS[1] $1 $ARGUMENTS[2].", "a b", "b b ."),
        ("修复$ARGUMENTS中的问题", "a", "修复a中的问题"),
    ],
)
def test_arguments_are_put_in_once(body, arguments, sent):
    assert PromptTemplate("x", "", body).text(arguments) == sent


def test_the_project_wins_and_each_malformed_file_is_named(sources, warnings):
    write(Path.home(), {".claude/commands/a.md": "own", ".config/agentrepl/commands/b.md": "own"})
    bad = {
        ".claude/commands/open.md": "---\ndescription: x\n",
        ".claude/commands/two words.md": "x",
        ".claude/skills/bare/SKILL.md": "---\nname: bare\n---\n",
    }
    write(sources.workspace, {".agents/commands/a.md": "ours", ".claude/commands/git/pr.md": "x"})
    write(sources.workspace, bad)
    found = {name: each.body for name, each in find_templates(sources).items()}
    assert found == {"a": "ours", "b": "own", "git:pr": "x"}
    assert {warning.partition(" was left out")[0] for warning in warnings} == set(bad)


def skill(sources, lines):
    text = f"---\ndescription: Fix #12\n{lines}\n---\nBody"
    write(sources.workspace, {".claude/skills/ship/SKILL.md": text})
    return find_templates(sources).get("ship")


@pytest.mark.parametrize(
    ("lines", "is_for_model", "is_for_user"),
    [
        ("disable-model-invocation: true  # by hand only", False, True),
        ("disable-model-invocation: 'True' # by hand", False, True),
        ("disable-model-invocation: # by hand\n  yes\n  # really", False, True),
        ("disable_model_invocation: ON", False, True),
        ("disableModelInvocation: true", False, True),
        ("disable-model-invocation: false # true", True, True),
        ("user-invocable: No # background", True, False),
    ],
)
def test_a_switch_is_read_as_yaml_reads_it(sources, warnings, lines, is_for_model, is_for_user):
    found = skill(sources, lines)
    assert (found.is_for_model, found.is_for_user) == (is_for_model, is_for_user)
    assert (found.description, warnings) == ("Fix #12", [])


@pytest.mark.parametrize(
    "lines",
    [
        "disable-model-invocation: ture",
        "disable-model-invokation: true",
        "metadata:\n  disable-model-invocation: true",
    ],
)
def test_a_skill_with_a_slip_in_its_switch_is_left_out_and_named(sources, warnings, lines):
    assert skill(sources, lines) is None
    assert "ship/SKILL.md was left out" in warnings[0] and "disable-model-invocation" in warnings[0]


def test_a_limit_that_is_not_enforced_is_named_once(sources, warnings):
    text = "---\ntools:\n  - Read\n---\nLook."
    write(sources.workspace, {f".claude/commands/{name}.md": text for name in "abcde"})
    assert len(find_templates(sources)) == 5
    (warning,) = warnings
    assert warning.startswith("`tools` limits nothing in .claude/commands/a.md, ")
    assert "and 2 more" in warning


def test_odd_names_and_a_bare_skill_load(sources, warnings):
    bare = "---\narguments: [who]\n---\n# Greets\nRun ${CLAUDE_SKILL_DIR}/hi $who"
    files = {"commands/team.review.md": "x", "commands/समीक्षा.md": "x", "skills/hi/SKILL.md": bare}
    write(sources.workspace / ".claude", files)
    write(Path.home(), {".agents/skills/own/SKILL.md": "Mine."})
    found = find_templates(sources)
    assert (set(found), warnings) == ({"team.review", "समीक्षा", "hi", "own"}, [])
    assert found["hi"].description == "Greets"
    assert f"Run {sources.workspace}/.claude/skills/hi/hi Ann\n" in found["hi"].text("Ann")


def test_shell_lines_are_those_that_the_file_marks():
    body = "- Now: !`git log $ARGUMENTS`\nKEY=!`no` and `!` `no`\n```!\na $1\nb\n```\n```\nno\n```"
    lines = PromptTemplate("x", "", body).shell_lines("-3 !`no`")
    assert lines == ["git log -3 '!`no`'", "a -3\nb"]


@given(st.text("a $`\"'\\;(){}#*\n", min_size=1, max_size=12))
def test_an_argument_is_never_shell_syntax(tmp_path_factory, word):
    template = PromptTemplate("x", "", """!`printf '%s|' $1 "<$1>" '<$1>'`""")
    (line,) = template.shell_lines(shlex.quote(word))
    done = subprocess.run(
        ["sh", "-c", line],
        capture_output=True,
        text=True,
        check=True,
        cwd=tmp_path_factory.getbasetemp(),
    )
    assert done.stdout == f"{word}|<{word}>|<{word}>|"


@pytest.mark.parametrize(
    ("files", "sent"),
    [
        ({"AGENTS.md": "a", "CLAUDE.md": "@AGENTS.md\nMore."}, ["AGENTS.md", "CLAUDE.md"]),
        (
            {"AGENTS.md": "a", "CLAUDE.md": "c", "CLAUDE.local.md": "l"},
            ["AGENTS.md", "CLAUDE.local.md"],
        ),
        ({"AGENTS.md": "a", "AGENTS.override.md": "o"}, ["AGENTS.override.md"]),
        ({"AGENTS.md": "a", "AGENTS.override.md": "\n"}, ["AGENTS.md"]),
        ({"CLAUDE.md": "c", ".claude/CLAUDE.md": "d"}, ["CLAUDE.md", ".claude/CLAUDE.md"]),
        (
            {"CLAUDE.md": "See (@d/b.md), 见@c.md。", "d/b.md": "b", "c.md": "c"},
            ["CLAUDE.md", "d/b.md", "c.md"],
        ),
    ],
)
def test_which_files_of_a_folder_are_sent(sources, files, sent):
    write(Path.home(), {".codex/AGENTS.md": "mine"})
    write(sources.workspace, files)
    assert list(guides(sources)) == ["~/.codex/AGENTS.md", *sent]


@pytest.mark.parametrize(
    ("paths", "covered"),
    [
        ("paths: src/**/*.{ts,tsx}, docs/**", ["src/a.ts", "src/b/c.tsx", "docs/a.md"]),
        ('paths:\n  - "*.md"\n  - "[broken"', ["docs/a.md", "a.md"]),
        ("paths: **/*.ts", ["src/a.ts"]),
        ("globs: ./a.md", ["a.md"]),
        ("paths: '**'", None),
        ("globs: a.md\nalwaysApply: true", None),
    ],
)
def test_a_rules_paths_match_as_in_a_gitignore(sources, paths, covered):
    write(sources.workspace, {".claude/rules/web/r.md": f"---\n{paths}\n---\nRule."})
    (rule,) = find_rules(sources)
    names = ["src/a.ts", "src/b/c.tsx", "docs/a.md", "a.md", "b.py"]
    found = [name for name in names if rule.covers([sources.workspace / name])]
    assert (found if rule.patterns else None) == covered


def test_rules_past_a_limit_are_named_in_one_notice(sources, warnings):
    files = {f"{number}.md": "x" * 39_000 for number in range(9)}
    write(
        sources.workspace / ".claude/rules", files | {"b.md": f"---\npaths: {'{a,b}' * 40}\n---\nx"}
    )
    (sources.workspace / ".claude/rules/loop").symlink_to(".")
    assert len(read_instruction_files(sources, (), find_rules(sources))) == 3
    assert len(warnings) == 2
    assert "b.md was left out: its `paths` are too many" in warnings[0]
    assert "5.md and 3 more were left out" in warnings[1]


def test_a_subagent_gets_the_tools_that_it_names_and_a_bad_one_is_named(sources, warnings):
    story = 'description: Use it: now. Examples:\n\n<example>\nContext: x\nuser: "y"\n</example>'
    files = {
        "team/one.md": f"---\nname: Fixer\n{story}\ntools: Edit, docker, mcp__shop\n---\nFix.",
        "two.md": "---\ndescription: d\ndisallowedTools: [Bash, mcp__shop__buy]\nisolation: x\n---",
        "README.md": "About these.",
        "bare.md": "No front matter.",
        "lost.md": "---\ndescription: d\ntools: docker\n---\nx",
        "slip.md": "---\ndescription: d\ntool: Read\n---\nx",
    }
    write(sources.workspace / ".claude/agents", files)
    found = find_subagents(sources)
    names = ["read", "multi_edit", "bash_input", "mcp__shop__buy", "mcp__shops__a", "call_mcp_tool"]
    assert [*filter(found["fixer"].has_tool, names)] == [names[1], names[3], names[5]]
    assert [*filter(found["two"].has_tool, names)] == names[:2] + names[4:]
    assert found["fixer"].description.endswith('Context: x user: "y" </example>')
    causes = "bare.md was left out", "known here: docker", "spelled `tools`", "`isolation` limits"
    assert all(cause in warning for cause, warning in zip(causes, warnings, strict=True))


def test_stored_trust_covers_the_files_that_it_names_and_your_own_need_none(sources):
    text, place = (
        "---\nallowed-tools: Bash(make *)\n---\nBuild it.\n",
        sources.workspace / ".claude",
    )
    record = f"command-trust/{hashlib.sha256(bytes(place)).hexdigest()}.json"
    write(state_folder(), {record: (V1 / "command-trust.json").read_text()})
    write(place, {"commands/old.md": text})
    write(Path.home(), {".config/agentrepl/commands/own.md": text + "Mine."})
    assert [each.is_waiting for each in find_command_grants(sources.workspace)] == [False]
    write(place, {"commands/new.md": text + "More."})
    assert [each.is_waiting for each in find_command_grants(sources.workspace)] == [True]
    trusted = {name for name, each in find_templates(sources).items() if each.is_trusted}
    assert trusted == {"old", "own"}
