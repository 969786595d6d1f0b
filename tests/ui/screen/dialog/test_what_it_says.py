"""The dialog says what matters about a call, and hides nothing that an answer would grant."""

import pytest

from agentrepl.model.scripted import Reply, Use
from tests.support.clock import FakeClock
from tests.support.desk import shell
from tests.support.screen import ENTER, on_screen

COMMIT = "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a"


def script(*calls):
    return [*(Reply(calls=[call]) for call in calls), Reply("Done.")]


def edit(old, new):
    return Use("edit", {"file_path": "a.txt", "old_string": old, "new_string": new})


@pytest.mark.parametrize(
    ("before", "between", "is_own"),
    [
        (COMMIT, ":", True),
        (f"{COMMIT}; echo mine >> a.txt", ":", False),
        (COMMIT, "echo mine >> a.txt", False),
    ],
)
async def test_only_the_users_uncommitted_changes_are_warned_of(
    tmp_path, monkeypatch, before, between, is_own
):
    monkeypatch.setattr("agentrepl.policy.disk_checks._BUDGET_SECONDS", 30)
    shell(tmp_path, f"echo one > a.txt; {before}")
    read = Use("read", {"file_path": "a.txt"})
    model = [*script(read, edit("one", "two")), *script(read, edit("two", "three"))]
    async with on_screen(model=model, folder=tmp_path) as user:
        user.tab.dialog.clock = clock = FakeClock()
        await user.press("go", ENTER)
        await user.until(lambda: user.tab.dialog.box)
        user.tab.dialog.reply("y")
        await user.idle()
        shell(tmp_path, between)
        await user.press("again", ENTER)
        await user.until(lambda: user.tab.dialog.box)
        clock.advance(1)
        await user.see("y allow")
        assert ("only the agent has changed a.txt" in user.text) == is_own
        assert ("uncommitted changes" in user.text) != is_own


async def ask(user):
    user.tab.dialog.clock = clock = FakeClock()
    await user.press("go", ENTER)
    await user.until(lambda: user.tab.dialog.box)
    clock.advance(1)
    await user.see("y allow")
    return "\n".join(line.strip(" │") for line in user.lines if line.strip().startswith("│"))


async def test_a_read_outside_the_workspace_shows_its_path(tmp_path):
    (tmp_path / "project").mkdir()
    call = Use("read", {"file_path": "../notes.txt", "limit": 5})
    async with on_screen(model=script(call), folder=tmp_path / "project") as user:
        assert (await ask(user)).startswith("../notes.txt\nlimit: 5\n")


async def test_plain_files_are_not_counted_and_folders_are(tmp_path, monkeypatch):
    monkeypatch.setattr("agentrepl.policy.disk_checks._BUDGET_SECONDS", 30)
    shell(tmp_path, "mkdir build; touch a.txt b.txt build/x build/y")
    call = Use("bash", {"command": "rm -r a.txt b.txt build"})
    async with on_screen(model=script(call), folder=tmp_path, size=(100, 40)) as user:
        said = await ask(user)
        assert "build/: 2 files" in said
        assert "1 file" not in said
        assert said.count("git") == 1


@pytest.mark.parametrize(("size", "listed"), [((80, 24), 4), ((40, 10), 0)])
async def test_the_rules_that_always_grants_are_listed_whole_or_not_at_all(tmp_path, size, listed):
    command = "npm run build && cargo test --all && python -m pytest -q && docker compose build"
    async with on_screen(
        model=script(Use("bash", {"command": command})), folder=tmp_path, size=size
    ) as user:
        choices = (await ask(user)).partition("y allow")[2]
        assert choices.count("bash(") == choices.count(")") == listed
        assert "…" not in choices
