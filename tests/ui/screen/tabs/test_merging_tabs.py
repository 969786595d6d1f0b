"""Tabs in worktrees, through the running application."""

import threading
from functools import partial

import pytest

from agentrepl.agent.worktrees import lifecycle
from agentrepl.store import index
from tests.support.files import write
from tests.support.repositories import contents, git, repository
from tests.support.screen import CTRL_C, ENTER, ESC
from tests.support.tabs import alt, with_tabs

EDIT = "/new --worktree $ sed -i s/{}/ list"


@pytest.fixture
def main(tmp_path):
    return repository(tmp_path / "app", {"list": "a\nb\nc\nd\ne\n"})


@pytest.fixture
def screen(main, monkeypatch):
    return partial(with_tabs, main, monkeypatch)


async def merge(user, number):
    await user.press(alt(number))
    await user.command("/merge")
    await user.see("y merge")
    await user.press("y")
    await user.see("Merged 1 file")


async def test_three_tabs_work_at_once_two_merge_one_conflicts_and_a_merge_is_undone(screen, main):
    def listed():
        return (main / "list").read_text().split()

    (main / "list").write_text("a\nb\nmine\nd\ne\n")
    async with screen() as user:
        for count, change in enumerate(("a/first", "e/last", "a/rival"), 1):
            await user.command(EDIT.format(change))
            await user.see("lacks the main checkout's uncommitted changes: list.")
            await user.until(lambda count=count: user.lines[0].count("? waiting") == count)
        assert [await user.answer() for _ in range(3)] == [4, 2, 3]
        await user.until(lambda: user.lines[0].count("✓ +1 −1") == 3)
        assert listed() == ["a", "b", "mine", "d", "e"]

        await merge(user, 2)
        await merge(user, 3)
        assert "list" in [line.strip(" ┃+") for line in user.lines]  # and no absolute path
        assert listed() == ["first", "b", "mine", "d", "last"]
        assert user.lines[0].count("✓ +1 −1") == 3  # a merge is not counted again

        await user.press(alt(4))
        await user.command("/merge")
        await user.see("conflict: changed on both sides")
        await user.press("y")
        await user.see("Nothing is merged while there is a conflict")
        await user.press("a")
        await user.see("Heard Resolve each conflict")
        assert "rival\n||||||| base" in (user.agent.info.workspace / "list").read_text()
        assert listed() == ["first", "b", "mine", "d", "last"]

        await user.press(alt(2), ESC, "u")
        await user.see("y undo")
        await user.wait(1)
        await user.press("y", ENTER)
        await user.see("Undone: 1 file")
        assert listed() == ["a", "b", "mine", "d", "last"]

        undone, merged = (tab.session.info for tab in user.tabs[1:3])
        await user.press("i")
        await user.command("/close")
        await user.see("The worktree is kept")
        await user.press(alt(2))
        await user.command("/close")
        await user.see("The worktree is removed")
        assert (undone.workspace.exists(), merged.workspace.exists()) == (True, False)
        assert len(index.listings(main, with_worktrees=True)) == 3

        await user.command(f"/resume {undone.id}")
        assert user.agent.info.workspace == undone.workspace
        await merge(user, 1)
        await user.command("/new")
        assert user.agent.info.workspace == main
    assert listed() == ["first", "b", "mine", "d", "last"]
    assert (set(contents(main)), git(main, "rev-list", "--count", "HEAD")) == ({"list"}, "1")


async def work_in_a_worktree(user, command):
    await user.command(f"/new --worktree $ {command}")
    await user.press(alt(1))
    await user.until(lambda: "? waiting" in user.lines[0])
    await user.answer()
    await user.until(lambda: "✓ +" in user.lines[0])
    await user.press(alt(2))


@pytest.mark.parametrize(("mine", "hint"), [("a", "y merge"), ("mine", "a have the agent resolve")])
async def test_a_narrow_merge_pane_names_the_key_that_it_waits_for(screen, main, mine, hint):
    async with screen() as user:
        await work_in_a_worktree(user, "sed -i s/a/first/ list")
        (main / "list").write_text(f"{mine}\nb\nc\nd\ne\n")
        await user.command("/merge")
        await user.see(hint)
        await user.resize(40, 10)
        assert hint in user.lines[-1]


async def test_undoing_a_merge_names_its_files_from_the_main_checkout(screen, main):
    async with screen() as user:
        await work_in_a_worktree(user, "sed -i s/a/first/ list; echo new > added")
        await user.command("/merge")
        await user.see("y merge")
        await user.press("y")
        await user.see("Merged 2 files")
        await user.command("/undo")
        await user.see("y undo")
        assert "added in the main checkout  remove" in user.text
        assert user.text.count("list in the main checkout") == 2  # listed, and over its diff
        assert f"{main.name}/list" not in user.text


async def test_outside_a_repository_it_says_why_and_hands_the_line_back(tmp_path, monkeypatch):
    async with with_tabs(tmp_path, monkeypatch) as user:
        await user.command("/merge")
        await user.see("This is no worktree")
        await user.press("\x15")
        await user.command("/new -w try it")
        await user.see("A worktree needs a git repository")
        assert (len(user.tabs), user.tab.draft.buffer.text) == (1, "/new -w try it")


async def test_a_custom_merge_command_still_applies_outside_worktrees(screen, main):
    write(main, {".claude/commands/merge.md": "my own way"})
    async with screen() as user:
        await user.press("/mer")
        await user.see("my own way")
        await user.command("ge")
        await user.until(lambda: user.tab.transcript.prompts)
        assert user.tab.transcript.prompts[0].text == "/merge"


@pytest.fixture
def checkout_may_end(monkeypatch):
    """Makes a worktree take until this event is set."""
    event, create = threading.Event(), lifecycle.create
    monkeypatch.setattr(lifecycle, "create", lambda *given: event.wait(60) and create(*given))
    yield event
    event.set()


async def open_slow_worktree(user):
    user.send(f"/new -w slow{ENTER}")
    await user.see("Ctrl-C cancels")


async def test_a_slow_worktree_opens_behind_a_user_who_leaves(screen, checkout_may_end):
    async with screen() as user:
        await user.command("/new")
        await open_slow_worktree(user)
        user.send(f"ahead{alt(1)}home")
        await user.see("❯ home")
        checkout_may_end.set()
        await user.see("3 slow ✓")
        await user.press("!")
        assert [tab.draft.buffer.text for tab in user.tabs] == ["home!", "", "ahead"]
        await user.press(alt(3), ENTER)
        await user.see("Heard ahead")
        assert (user.number, bool(user.agent.worktree)) == (3, True)


async def test_control_c_cancels_a_slow_worktree_and_nothing_is_left(
    screen, main, checkout_may_end
):
    async with screen() as user:
        await open_slow_worktree(user)
        user.send(CTRL_C)
        await user.see("The tab was not opened. You stopped it.")
        assert user.tab.draft.buffer.text == "/new -w slow"
        checkout_may_end.set()
        await user.see("The worktree is removed")
        assert (len(user.tabs), git(main, "branch", "--list", "agentrepl/*")) == (1, "")
