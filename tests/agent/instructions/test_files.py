import os
from pathlib import Path

import pytest

from agentrepl.agent.instructions import commands
from agentrepl.agent.instructions.agents_md import folders_with_instructions, read_instruction_files
from agentrepl.agent.instructions.commands import PromptTemplate, find_templates
from agentrepl.agent.instructions.sources import MAX_CHARACTERS, SourceReader
from tests.support.files import write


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
    assert commands.split_front_matter(text) == (values, "Body")


@pytest.mark.parametrize(
    ("body", "arguments", "sent"),
    [
        ("$2, $1, $3.", 'a "b c"', "b c, a, ."),
        ("$ARGUMENTS for $1.50", "it's $2", "it's $2 for $1.50"),
        ("Go.", "now", "Go.\n\nArguments: now"),
    ],
)
def test_arguments_are_put_in_once(body, arguments, sent):
    assert PromptTemplate("x", "", body).text(arguments) == sent


def test_the_project_wins_and_each_malformed_file_is_named(sources, warnings):
    write(Path.home(), {".claude/commands/a.md": "own", ".config/agentrepl/commands/b.md": "own"})
    bad = {
        ".claude/commands/open.md": "---\ndescription: x\n",
        ".claude/commands/two words.md": "x",
        ".claude/skills/bare/SKILL.md": "No description.",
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
    text = "---\nallowed-tools:\n  - Read\n---\nLook."
    write(sources.workspace, {f".claude/commands/{name}.md": text for name in "abcde"})
    assert len(find_templates(sources)) == 5
    (warning,) = warnings
    assert warning.startswith("`allowed-tools` limits nothing in .claude/commands/a.md, ")
    assert "and 2 more" in warning
