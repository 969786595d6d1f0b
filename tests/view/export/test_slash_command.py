"""`/export`, typed on the screen."""

import asyncio
import json
import threading
from pathlib import Path

import pytest

from agentrepl.core.events import PromptSent
from agentrepl.ui.commands import conversations as command
from tests.support.screen import ENTER, on_screen
from tests.support.stories import ran, response, said

TOKEN = "ghp_" + "a1B2" * 9
STORY = [PromptSent("why?"), *response(ran("env", TOKEN))]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_a_format_alone_names_its_own_file():
    async with on_screen(*STORY, folder=Path.cwd()) as user:
        await user.press("/export html", ENTER)
        await user.see("Exported to conversation-")
    [file] = Path().glob("conversation-*.html")
    assert "[masked]" in file.read_text() and TOKEN not in file.read_text()


async def test_a_file_is_replaced_only_after_a_yes():
    file = Path("my chat.txt")
    file.write_text("mine")
    async with on_screen(*STORY, folder=Path.cwd()) as user:
        await user.press("/export my chat.txt", ENTER)
        await user.see_dialog()
        await user.press("n")
        await user.see("Nothing was exported")
        assert file.read_text() == "mine"
        await user.press("/export my chat.txt --no-mask", ENTER)
        await user.see_dialog()
        await user.press("y")
        await user.see("Exported to my chat.txt")
    assert file.read_text().startswith("User:") and TOKEN in file.read_text()


async def test_the_screen_goes_on_and_the_export_is_of_the_moment_it_was_asked_for(monkeypatch):
    begun, may_go_on, export = threading.Event(), threading.Event(), command.export

    def held(*arguments, **options):
        begun.set()
        may_go_on.wait(30)
        return export(*arguments, **options)

    monkeypatch.setattr(command, "export", held)
    async with on_screen(*STORY, folder=Path.cwd()) as user:
        await user.press("/export a.json", ENTER)
        await asyncio.to_thread(begun.wait, 30)
        await user.show(said("Later."))
        await user.see("Later.")
        may_go_on.set()
        await user.see("Exported to a.json")
    items = json.loads(Path("a.json").read_text())["items"]
    assert [item["type"] for item in items] == ["prompt", "call"]


@pytest.mark.parametrize(
    ("story", "typed", "message"),
    [(STORY, "pdf", "No format pdf"), (STORY, "a/b.md", "no folder a"), ([], "md", "nothing to")],
)
async def test_a_mistake_is_explained_and_writes_nothing(story, typed, message):
    async with on_screen(*story, folder=Path.cwd()) as user:
        await user.press(f"/export {typed}", ENTER)
        await user.see(message)
    assert not list(Path().iterdir())
