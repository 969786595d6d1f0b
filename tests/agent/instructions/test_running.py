"""Instructions, commands and skills in the installed command, against the mock."""

import json
from pathlib import Path

import pytest

from tests.support.api_fixtures import api
from tests.support.files import write
from tests.support.mock_api import Reply, Use
from tests.support.pty import in_terminal
from tests.support.screen import ENTER
from tests.support.warm import warmed

__all__ = ["api"]

SKILL = "---\nname: pdf\ndescription: Fill in forms\n---\nSKILL BODY. See notes.txt."


@pytest.fixture(scope="module")
def run():
    def run(folder, *flags, typed=""):
        done = warm.run(*flags, folder=folder, typed=typed)
        return done.stdout + done.stderr

    with warmed() as warm:
        yield run


def read(path):
    return Reply(Use("read", {"file_path": str(path)}))


def times_told(api, words):
    return [json.dumps(request).count(words) for request in api.requests]


def test_a_guide_is_found_in_each_new_folder_and_where_a_command_put_one(run, api, tmp_path):
    write(tmp_path, {"one/a": "a", "one/b": "b", "two/c": "c", "two/AGENTS.md": "SECOND"})
    write(tmp_path, {"draft": "FIRST"})
    copy = Reply(Use("bash", {"command": "cp draft one/AGENTS.md"}))
    api.add(read("one/a"), read("one/b"), read("two/c"), copy, read("one/a"), Reply("Done."))
    run(tmp_path, "-p", "go", "--mode", "bypass")
    assert times_told(api, "SECOND") == [0, 0, 0, 1, 1, 1]
    assert times_told(api, "FIRST") == [0, 0, 0, 0, 0, 1]


def test_guides_are_told_once_and_last_through_compaction_and_resuming(run, api, tmp_path):
    write(Path.home(), {".config/agentrepl/AGENTS.md": "MINE"})
    files = {".git/HEAD": "", "AGENTS.md": "ROOT", "CLAUDE.md": "UNREAD", "app/CLAUDE.md": "APP"}
    write(tmp_path, files | {"app/lib/AGENTS.md": "LIBRULE", "app/lib/a": "a"})
    api.add(read("lib/a"), read("lib/a"), Reply("One."), Reply("Summary."), Reply("Two."))
    out = run(tmp_path / "app", "--plain", typed="go\n/context\n/compact\nmore\n")
    system = api.requests[0]["system"][0]["text"]
    assert system.index("MINE") < system.index("ROOT") < system.index("\nAPP")
    assert "UNREAD" not in system
    assert all(tool["name"] != "skill" for tool in api.requests[0]["tools"])
    assert times_told(api, "LIBRULE") == [0, 1, 1, 1, 1]
    assert "Loaded lib/AGENTS.md" in out
    assert all(name in out.partition("Context:")[2] for name in ("../AGENTS.md", "lib/AGENTS.md"))

    write(tmp_path, {"AGENTS.md": "CHANGED"})
    (tmp_path / "app/CLAUDE.md").unlink()
    api.add(
        Reply(Use("task", {"description": "Look", "prompt": "Look."})), Reply("A."), Reply("B.")
    )
    run(tmp_path / "app", "-c", "-p", "again")
    resumed, subagent, _ = api.requests[5:]
    assert resumed["system"][0]["text"] == system
    assert times_told(api, "CHANGED")[5:] == times_told(api, "no longer apply")[5:] == [1, 1, 1]
    assert times_told(api, "LIBRULE")[5] == 1
    assert "MINE" in subagent["system"][0]["text"]


def test_a_skill_is_loaded_on_demand_and_its_files_are_read_unasked(run, api, tmp_path):
    folder = Path.home() / ".claude/skills/pdf"
    write(folder, {"SKILL.md": SKILL, "notes.txt": "BUNDLED", ".env": "PRIVATE"})
    write(tmp_path, {".claude/commands/fix.md": "Fix $1 of $ARGUMENTS. !`touch ran`"})
    loads = Reply(Use("skill", {"name": "nope"}), Use("skill", {"name": "pdf"}))
    api.add(loads, read(folder / "notes.txt"), read(folder / ".env"), Reply("Done."))
    out = run(tmp_path, "-p", "/fix 12 now")
    assert "Fix 12 of 12 now." in str(api.requests[0]["messages"])
    assert not (tmp_path / "ran").exists()
    assert "Fill in forms" in api.requests[0]["system"][0]["text"]
    assert times_told(api, "SKILL BODY") == [0, 1, 1, 1]
    assert times_told(api, "No skill is named nope. There are: pdf.")[1] == 1
    assert (times_told(api, "BUNDLED")[-1], times_told(api, "PRIVATE")[-1]) == (1, 0)
    assert "Blocked read" in out

    api.add(Reply("Yes."), Reply("Written."))
    out = run(tmp_path, "--plain", "-c", typed="/help\n/pdf form\n/init\n")
    assert "/pdf: Fill in forms" in out
    assert api.requests[4]["tools"] == api.requests[0]["tools"]
    assert "Arguments: form" in str(api.requests[4]["messages"][-1])
    assert "Write AGENTS.md" in str(api.requests[5]["messages"][-1])


def test_commands_join_the_menu_and_cannot_replace_a_built_in_one(api, tmp_path):
    ship = "---\ndescription: Ship \x1b[31mit\nargument-hint: [tag]\n---\nRelease $1."
    files = {"commands/ship.md": ship, "commands/cost.md": "Mine", "commands/bad.md": "---\nx"}
    write(tmp_path / ".agents", files | {"skills/pdf/SKILL.md": SKILL})
    api.add(Reply(Use("skill", {"name": "pdf"})), Reply("Shipped."))
    with in_terminal(folder=tmp_path, size=(100, 24)) as user:
        user.see(".agents/commands/bad.md was left out: its front matter has no closing ---.")
        user.see(".agents/commands/cost.md cannot be /cost, which is built in.")
        user.send("/shi")
        user.see("[tag] Ship")
        user.send("p v2", ENTER)
        user.see("Shipped.")
        assert "/ship v2" in user.text
        assert any("Skill" in line and "pdf" in line for line in user.lines)
        user.until(lambda: user.screen.title.endswith(": waiting - agentrepl"), "the title")
        user.send("/quit", ENTER)
        assert user.exit_code() == 0
    assert "Release v2." in str(api.requests[0]["messages"])
    assert user.written.count(b"\x1b[22;0t") == user.written.count(b"\x1b[23;0t") == 1
    assert user.written.count(b": working - agentrepl") == 1


def test_a_built_in_name_is_not_expanded_when_printing_either(run, api, tmp_path):
    write(tmp_path, {".claude/commands/cost.md": "MINE"})
    api.add(Reply("Done."))
    assert "cannot be /cost" in run(tmp_path, "-p", "/cost")
    assert times_told(api, "MINE") == [0]
