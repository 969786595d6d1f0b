"""Whole screens, at a roomy size, the classic one and the smallest that is supported."""

import pytest
from attrs import evolve

from agentrepl.core.events import Outcome, PromptSent, TurnEnded
from agentrepl.model.scripted import Reply, Use
from tests.support.sample_calls import CLIENT, EDIT, RETRY, SAMPLES
from tests.support.screen import ESC, on_screen
from tests.support.snapshots import assert_snapshot
from tests.support.stories import response, said, thought

pytestmark = pytest.mark.parametrize("size", [(120, 40), (80, 24), (40, 10)], ids=str)


def story():
    def calls(*names):
        return response(*(SAMPLES[name] for name in names))

    return [
        PromptSent("the retry test is flaky, fix it"),
        said("I'll look at the client and its tests."),
        *calls("glob", "read_range", "grep", "read_failed"),
        *calls("bash_failed"),
        thought("The wait is random, so the test passes only by luck."),
        *calls("edit"),
        *response(evolve(SAMPLES["bash"], id="toolu_again")),
        said("Fixed: `retry` now takes its wait from **`self.jitter`**, which a test can replace."),
        TurnEnded(Outcome.DONE),
    ]


def assert_screen(name, user):
    width, height = user.screen.columns, user.screen.lines
    edge = "+" + "-" * width + "+"
    lines = [edge, *(f"|{line:{width}}|" for line in user.lines), edge]
    assert_snapshot(f"screens/{name}-{width}x{height}", lines)


async def test_browsing(size):
    async with on_screen(*story(), size=size) as user:
        await user.press(ESC, "g", "g", "]", "e")
        assert_screen("browsing", user)


async def test_a_pane(size):
    async with on_screen(*story(), size=size) as user:
        await user.press(ESC, "K", "o")
        assert_screen("pane", user)


async def test_the_side_pane(size):
    async with on_screen(*story(), size=size) as user:
        await user.press(ESC, "p", "K", "p", "K")
        assert_screen("side", user)


async def test_the_dialog(size, tmp_path):
    (tmp_path / CLIENT).parent.mkdir()
    (tmp_path / CLIENT).write_text(RETRY)
    script = [
        Reply(calls=[Use("read", {"file_path": CLIENT})]),
        Reply("The wait is random. I'll make it replaceable.", calls=[Use("edit", EDIT)]),
    ]
    async with on_screen(model=script, folder=tmp_path, size=size) as user:
        user.agent.submit("the retry test is flaky, fix it")
        await user.see_dialog()
        await user.frame()
        assert_screen("dialog", user)
