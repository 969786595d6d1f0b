"""A command's long output is in a file, which is not read until its row is opened."""

import builtins
from pathlib import Path

import pytest

from agentrepl.core.decision import Mode
from agentrepl.core.events import CallFinished, PromptSent
from agentrepl.model.scripted import Reply, Use
from agentrepl.tools.shell.capture import HEAD_CHARS, TAIL_CHARS
from tests.support.screen import ENTER, ESC, on_screen
from tests.support.stored import events_in, path_of, store
from tests.support.stories import response


@pytest.fixture
def opened(monkeypatch):
    paths, real = [], builtins.open

    def spy(path, mode="r", *rest, **options):
        if "r" in mode:
            paths.append(str(path))
        return real(path, mode, *rest, **options)

    monkeypatch.setattr(builtins, "open", spy)
    return paths


async def opens_from_disk(user, result, opened, words):
    await user.press(ESC, "zM", "zi", "k", "j")
    assert max(len(result.text), len(result.output)) < HEAD_CHARS + TAIL_CHARS + 500
    assert result.output_file not in opened
    Path(result.output_file).write_text(f"{words}\n")
    await user.press("K", "J", ENTER)
    await user.see(words)
    assert result.output_file in opened
    opened.clear()


async def test_it_stays_on_disk_until_opened_both_live_and_resumed(tmp_path, opened):
    script = [Reply(calls=[Use("bash", {"command": "seq 200000"})]), Reply("Counted.")]
    async with on_screen(model=script, folder=tmp_path, mode=Mode.BYPASS) as user:
        await user.press("go", ENTER)
        await user.see("Counted.")
        [row] = user.tab.transcript.rows.values()
        assert Path(row.call.result.output_file).stat().st_size > 1_000_000
        await opens_from_disk(user, row.call.result, opened, "read while live")

        log = path_of(store(tmp_path, PromptSent("go"), *response(row.call)))
        assert log.stat().st_size < 100_000
        [finished] = events_in(log, CallFinished)
        async with on_screen(*events_in(log), folder=tmp_path) as later:
            await opens_from_disk(later, finished.result, opened, "read once resumed")
